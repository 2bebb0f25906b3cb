//! The engine's shape, which the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::{REPOSITORY, contents};

#[test]
fn no_modules_of_the_engine_import_each_other_in_a_circle() {
    let import = regex::bytes::Regex::new(r"\bcrate::([a-z_]+)::").unwrap();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, (_, text)) in contents(&Path::new(REPOSITORY).join("crates/engine/src")) {
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let used = import
            .captures_iter(&text)
            .map(|found| String::from_utf8_lossy(&found[1]).into_owned());
        imports
            .entry(module.into())
            .or_default()
            .extend(used.filter(|used| used != module && used != "testing"));
    }
    assert!(imports["views"].contains("state"));
    while let Some((leaf, _)) =
        imports.iter().find(|(_, used)| !used.iter().any(|used| imports.contains_key(used)))
    {
        imports.remove(&leaf.clone());
    }
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn the_engine_does_not_depend_on_fuse() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo
        .args(["tree", "--offline", "--edges=normal", "--package=lensfs-engine"])
        .current_dir(REPOSITORY);
    let tree = String::from_utf8(cargo.output().unwrap().stdout).unwrap();
    assert!(tree.contains("lensfs-tree") && !tree.contains("fuser"), "{tree}");
}

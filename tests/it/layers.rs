//! The crates' shape, which the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::{REPOSITORY, contents};

#[test]
fn no_modules_import_each_other_in_a_circle() {
    has_no_circle("crates/engine/src", ["views", "state"]);
    has_no_circle("crates/syntax/src", ["parser", "languages"]);
}

/// `user` imports `used`, which shows that imports are found.
fn has_no_circle(dir: &str, [user, used]: [&str; 2]) {
    let import = regex::bytes::Regex::new(r"\bcrate::([a-z_]+)::").unwrap();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, (_, text)) in contents(&Path::new(REPOSITORY).join(dir)) {
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let used = import
            .captures_iter(&text)
            .map(|found| String::from_utf8_lossy(&found[1]).into_owned());
        imports
            .entry(module.into())
            .or_default()
            .extend(used.filter(|used| used != module && !used.starts_with("test")));
    }
    assert!(imports[user].contains(used));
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

//! The crates' shape, which the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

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

/// The source files of each crate of the product, without their tests.
fn product() -> Vec<Vec<(PathBuf, String)>> {
    let root = Path::new(REPOSITORY);
    let libraries = std::fs::read_dir(root.join("crates")).unwrap().map(|it| it.unwrap().path());
    let sources = |dir: PathBuf| {
        let is_product = |path: &Path| {
            path.extension().is_some_and(|it| it == "rs")
                && !path.iter().any(|name| name == "tests" || name == "tests.rs")
        };
        let files = contents(&dir.join("src")).into_iter().filter(|(path, _)| is_product(path));
        let code =
            |text: String| text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        files
            .map(|(path, (_, text))| (dir.join("src").join(path), code(text.to_string())))
            .collect()
    };
    libraries.chain([root.join("mount"), root.into()]).map(sources).collect()
}

#[test]
fn no_crate_holds_more_than_a_quarter_of_the_code() {
    let lines = |files: &Vec<(PathBuf, String)>| files.iter().map(|it| it.1.lines().count()).sum();
    let sizes: Vec<usize> = product().iter().map(lines).collect();
    let all: usize = sizes.iter().sum();
    assert!(sizes.iter().all(|size| (1..=all / 4).contains(size)), "{sizes:?}");
}

/// But for `Result`, which a crate may define for its own error.
#[test]
fn no_two_types_have_one_name() {
    let definition =
        regex::Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut places: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for (path, text) in product().into_iter().flatten() {
        for found in definition.captures_iter(&text) {
            places.entry(found[1].into()).or_default().push(path.clone());
        }
    }
    places.retain(|_, paths| paths.len() > 1);
    assert_eq!(Vec::from_iter(places.keys()), ["Result"], "{places:#?}");
}

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new(files: &[&str]) -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        for path in files.iter().map(|file| scratch.at(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        scratch
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn hiding(&self, globs: &[&str]) -> Result<Policy, BadGlob> {
        let globs: Vec<String> = globs.iter().map(|&glob| glob.into()).collect();
        Policy::new(&Tree::new(self.0.path()).unwrap(), Path::new("/mnt/project"), &globs, &[])
    }
}

#[track_caller]
fn check(policy: &Policy, hidden: &str, shown: &str) {
    let all = hidden.split_whitespace().chain(shown.split_whitespace());
    let found: Vec<&str> = all.filter(|path| policy.hides(Path::new(path))).collect();
    assert_eq!(found.join(" "), hidden);
}

#[test]
fn the_last_glob_that_fits_a_path_or_a_directory_above_it_decides() {
    let hiding = |globs| Scratch::new(&[]).hiding(globs).unwrap();
    check(&hiding(&[".env*", "!.env.example"]), ".env a/.env.local", "a/.env.example env");
    check(&hiding(&["keys", "!README"]), "keys keys/a a/keys/b/c", "keys/README keys.rs");
    check(&hiding(&["keys/"]), "keys/a a/keys/b", "keys");
    check(&hiding(&["*.pem", "!tests/", "tests/own.pem"]), "a.pem tests/own.pem", "tests/a/b.pem");
    check(
        &hiding(&["a/*.key", "/b", "./c", "/mnt/project/d"]),
        "a/1.key b c d",
        "a/x/1.key x/b x/c x/d",
    );
    check(&hiding(&["*.{key,p12}", "#a#", r"\!b", "c//d"]), "x.p12 #a# !b c/d", "x.pem b");
    check(&hiding(&["/{src/,}*.key", ".env{,.local}"]), "a.key src/a.key .env", "lib/a.key");
    check(&hiding(&["**", "!src"]), "a .b/c", "src/a");
}

#[test]
fn a_glob_that_would_guard_nothing_is_refused() {
    let scratch = Scratch::new(&["real/key"]);
    symlink("real", scratch.at("link")).unwrap();
    for glob in
        ["", "/", ".", "[a", "{a,b", "a\\", "!a", "../a", "~/.ssh", "/etc/passwd", "link/key"]
    {
        assert_eq!(scratch.hiding(&[glob]).err().map(|bad| bad.glob).as_deref(), Some(glob));
    }
    assert!(scratch.hiding(&["a", "!"]).is_err() && scratch.hiding(&["{a/,b}"]).is_err());
}

#[test]
fn hard_links_are_found_whenever_they_were_made() {
    let scratch = Scratch::new(&["a/key", "plain"]);
    let link = |from, to| fs::hard_link(scratch.at(from), scratch.at(to)).unwrap();
    link("a/key", "early");
    link("plain", "twin");
    let policy = scratch.hiding(&["key"]).unwrap();
    check(&policy, "early", "plain twin");
    link("a/key", "late");
    link("plain", "key");
    check(&policy, "early late plain twin", "");
    fs::remove_file(scratch.at("key")).unwrap();
    check(&policy, "early late", "plain twin");
}

#[test]
fn a_guarded_link_guards_its_target_for_as_long_as_it_leads_there() {
    let scratch = Scratch::new(&["conf/prod", "conf/dev", "vault/a", "sample"]);
    fs::hard_link(scratch.at("conf/prod"), scratch.at("twin")).unwrap();
    for (target, link) in
        [("conf/prod", "key"), ("vault", "keys"), ("sample", "key2"), (".", "key3")]
    {
        symlink(target, scratch.at(link)).unwrap();
    }
    let policy = scratch.hiding(&["key*", "!sample"]).unwrap();
    check(&policy, "conf/prod twin vault/a vault/new", "conf/dev sample");
    fs::remove_file(scratch.at("key")).unwrap();
    symlink("conf/dev", scratch.at("key")).unwrap();
    policy.check_link(Path::new("key"), Path::new("conf/dev")).unwrap();
    check(&policy, "conf/dev", "conf/prod twin");
    for target in ["../elsewhere", "/elsewhere", "conf/../../elsewhere"] {
        assert!(policy.check_link(Path::new("key"), Path::new(target)).is_err(), "{target}");
    }
}

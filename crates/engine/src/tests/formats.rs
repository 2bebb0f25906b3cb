//! Requests whose meaning depends on the files.

use crate::testing::Scratch;

#[test]
fn an_empty_file_is_deleted_only_while_it_is_empty() {
    let delete = |text, hash| {
        let diff = format!("diff --git a/f b/f\ndeleted file mode 100644\nindex {hash}..0000000\n");
        Scratch::new(&[("f", text)]).write(".@edit", &diff)
    };
    for hash in ["e69de29", "473a0f4"] {
        assert!(delete("a\n", hash).unwrap_err().message().contains("it has changed"));
        delete("", hash).unwrap();
    }
    delete("a\n", "7898192").unwrap();
}

#[test]
fn of_two_names_the_longer_is_the_file_if_it_alone_exists() {
    let edited = |files: &[(&str, &str)]| {
        let scratch = Scratch::new(files);
        scratch.write(".@edit", "--- a.t\n+++ a.txt\n@@\n-a\n+b\n").unwrap();
        scratch.read("a.txt.@full").unwrap()
    };
    assert!(edited(&[("a.txt", "a\n")]).ends_with("1\tb\n"));
    assert!(edited(&[("a.txt", "a\n"), ("a.t", "a\n")]).ends_with("1\ta\n"));
}

const BLOCK: &str = "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE\n";

#[test]
fn a_block_under_another_files_name_is_not_for_the_file_before() {
    let write = |words: &str| {
        let files = [("d/f.txt", "a\nc\n"), ("f.txt", "c\n"), ("g.py", "c\n"), ("d/h.py", "c\n")];
        let second = BLOCK.replace("\na\n", "\nc\n");
        Scratch::new(&files).write(".@edit", &format!("d/f.txt\n{BLOCK}{words}\n{second}"))
    };
    for words in [
        "```python {g.py}",
        "Then <g.py>:",
        "Update `src/g.py`:",
        "Update `h.py`:",
        "Now in **missing.py**:",
        "Now in missing.txt:",
        "Now in `f.txt`:",
    ] {
        assert!(write(words).unwrap_err().message().contains("could be for"), "{words}");
    }
    for words in ["Use `os.path` and/or v1.2, e.g. so:", "In d/f.txt, as h.py does:", "```py"] {
        write(words).unwrap();
    }
}

#[test]
fn the_guard_sees_only_the_end_of_a_series() {
    let scratch = Scratch::new(&[("a.rs", "fn a() {}\n")]);
    let step = |old: &str, new: &str| format!("--- a.rs\n+++ a.rs\n@@\n-{old}\n+{new}\n");
    let series = |last| step("fn a() {}", "fn b() {") + &step("fn b() {", last);
    let refusal = scratch.write(".@edit", &series("fn c() {")).unwrap_err();
    assert!(refusal.message().contains("would break it at line 1"), "{refusal}");
    assert!(scratch.write(".@edit", &series("fn c() {}")).unwrap().contains("+fn c() {}"));
}

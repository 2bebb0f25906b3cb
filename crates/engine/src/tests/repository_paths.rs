//! Paths in a patch that start at the repository above the workspace.

use crate::testing::Scratch;

#[test]
fn new_files_inside_and_outside_the_workspace_are_refused() {
    let scratch = Scratch::new(&[("../.git/HEAD", "")]);
    let add = |path| format!("diff --git a/{path} b/{path}\nnew file mode 100644\n");
    let refusal = scratch.write(".@edit", &(add("source/x") + &add("top"))).unwrap_err();
    assert!(refusal.message().contains("top is outside the workspace"), "{refusal}");
    scratch.write(".@edit", &add("source/x")).unwrap();
    assert!(scratch.read("x.@full").unwrap().starts_with("x: text, 0 lines"));
}

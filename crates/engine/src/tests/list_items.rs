//! Edits of one item in a list.

use crate::testing::Scratch;

#[test]
fn a_list_stays_sound_without_an_item() {
    for (file, before, name, after) in [
        ("a.dart", "enum E { a, b, c }", "b", "enum E { a, c }"),
        ("a.dart", "enum E { a, b, c }", "c", "enum E { a, b }"),
        ("a.java", "enum E {\n  A,\n  B;\n  int x;\n}", "B", "enum E {\n  A;\n  int x;\n}"),
        ("a.rs", "struct S { a: u8, b: u8 }", "a", "struct S { b: u8 }"),
        ("a.rs", "enum E {\n  A,\n  B,\n}", "B", "enum E {\n  A,\n}"),
        ("a.json", "{\r\n \"a\": 1,\r\n \"b\": 2\r\n}", "b", "{\r\n \"a\": 1\r\n}"),
        ("a.json", "{\"a\": [1, 2, 3]}", "a.2", "{\"a\": [1, 2]}"),
        ("a.toml", "t = { a = 1, b = 2 }", "t.a", "t = { b = 2 }"),
        (
            "a.sql",
            "CREATE TABLE t (\n a int, -- A\n b int\n);",
            "b",
            "CREATE TABLE t (\n a int -- A\n);",
        ),
    ] {
        let scratch = Scratch::new(&[(file, before)]);
        let request = format!(r#"{{"op":"delete","file":"{file}","symbol":"{name}"}}"#);
        scratch.write(".@edit", &request).unwrap();
        assert_eq!(std::fs::read_to_string(scratch.tree.path().join(file)).unwrap(), after);
    }
}

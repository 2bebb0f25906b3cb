use lensfs_syntax::MOST_MEMBERS;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::testing::{Scratch, seeded};

fn values() -> impl Strategy<Value = Value> {
    let word = || prop::sample::select(vec!["a", "b", "name", "id", "7", "c@2", "d e"]);
    let scalar = prop_oneof![word().prop_map(Value::from), (0..3).prop_map(Value::from)];
    scalar.prop_recursive(4, 24, 4, move |inner| {
        let keys = prop::collection::vec((word(), inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            keys.prop_map(Value::from_iter),
        ]
    })
}

fn read_json(scratch: &Scratch, path: &str) -> Value {
    serde_json::from_str(&scratch.read(path).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn every_listed_name_reaches_its_own_lines(value in values()) {
        let scratch = Scratch::new(&[("a.json", &format!("{value:#}"))]);
        for row in read_json(&scratch, "a.json.@outline,fields,json")["symbols"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            let found = read_json(&scratch, &format!("a.json.@symbol,json/{name}"));
            prop_assert_eq!((&found["start"], &found["end"]), (&row["start"], &row["end"]), "{}", name);
        }
    }

    #[test]
    fn a_cell_holds_what_was_written_and_nothing_else_changes(
        old in prop::sample::select(vec![json!([]), json!(""), json!("a\nb"), json!(["a\n", "b"])]),
        new in "[a\"\\\\\n\té😀\\[\\],]{0,12}z",
        is_pretty: bool,
    ) {
        let notebook = |source: &Value| {
            json!({"cells": [{"cell_type": "raw", "outputs": [{"source": ["x"]}], "source": source}]})
        };
        let text = if is_pretty { format!("{:#}", notebook(&old)) } else { notebook(&old).to_string() };
        let scratch = Scratch::new(&[("a.ipynb", &text)]);
        scratch.write("a.ipynb.@symbol/cells.0", &format!("{new}\n")).unwrap();
        prop_assert_eq!(&scratch.read("a.ipynb.@symbol/cells.0").unwrap(), &new);
        let source = if old.is_array() { new.split_inclusive('\n').collect() } else { json!(new) };
        prop_assert_eq!(read_json(&scratch, "a.ipynb.@lines/1-"), notebook(&source));
    }
}

#[test]
fn past_the_limit_only_whole_paths_resolve_and_the_outline_stays_short() {
    let rows: Value = (0..MOST_MEMBERS * 2 / 3).map(|id| json!({"id": id})).collect();
    let scratch = Scratch::new(&[("a.json", &json!({"rows": rows}).to_string())]);
    assert_eq!(scratch.read("a.json.@symbol/rows.9.id").unwrap(), r#""id":9"#);
    assert_eq!(scratch.read("a.json.@symbol/rows.60000").unwrap(), r#"{"id":60000}"#);
    for path in ["rows.60000.id", "9.id"] {
        let failure = scratch.read(&format!("a.json.@symbol/{path}")).unwrap_err();
        assert!(failure.to_string().contains("shallowest"), "{}", failure.message());
    }
    assert_eq!(scratch.read("a.json.@outline").unwrap().lines().count(), 23);
}

#[test]
fn a_partial_outline_says_where_and_why() {
    for (path, text, words) in [
        ("a.yaml", "a: 1\nb:\n\tc: 2\n", "partial (line 3: YAML cannot be indented with a tab)"),
        (
            "a.py",
            "def f(): pass\nx = = 1\n",
            "partial (line 2: syntax error: expected an expression)",
        ),
    ] {
        let outline = Scratch::new(&[(path, text)]).read(&format!("{path}.@outline")).unwrap();
        assert!(outline.contains(words), "{outline}");
    }
}

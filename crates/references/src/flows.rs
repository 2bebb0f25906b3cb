//! Members of unrelated types that one use may reach, because values flow from one to the other.

use lensfs_search::{Pattern, Syntax};
use lensfs_syntax::bindings::{BindingKind, Ecosystem, Flow, Term};
use lensfs_text::words::is_name_byte;

use super::candidates::Candidates;
use super::resolve::{Declaration, File, Open, Program, Value, Values};

/// The groups of `namesakes` that stand in for each other. `target` is one of them.
pub fn stand_ins(
    program: &Program<'_>,
    target: &Declaration,
    namesakes: &[Declaration],
) -> Vec<Vec<Declaration>> {
    let members_of = |values: &Values| -> Vec<Declaration> {
        let member = |value: &Value| match value {
            Value::Instance(body) | Value::Type(body) => {
                program.members(body, target.word(), target.binding().space).declarations
            }
            _ => Vec::new(),
        };
        values.all.iter().flat_map(member).collect()
    };
    let (mut groups, fields) = (Vec::new(), program.untyped_fields.borrow().clone());
    let stored = fields.iter().map(String::as_str);
    for file in files_with(program, r"\.", stored, r"\s*=([^=]|$)") {
        for flow in &file.bindings.flows {
            let Flow::Store { place, value } = *flow else { continue };
            let Term::Member { word, .. } = file.bindings[place] else { continue };
            let field = &file.bindings[word];
            let mut group = if fields.contains(field) {
                members_of(&program.value(&file, value))
            } else {
                continue;
            };
            // A place that is not known may be the field that holds the target's type.
            if program.meaning(&file, place).open != Open::No {
                group.push(target.clone());
            }
            group.extend(members_of(&program.value(&file, place)));
            groups.push(group);
        }
    }
    if target.file.ecosystem == Ecosystem::EcmaScript
        && target.binding().kind == BindingKind::Variable
    {
        let fields: Vec<&Declaration> = namesakes.iter().filter(|it| it.is_member()).collect();
        let holders: Vec<_> = fields.iter().map(|it| it.holder()).collect();
        let owners = holders.iter().filter_map(|it| it.name()).chain([target.word()]);
        // What a copy is used as is seldom written beside it, so it may be any type with that field.
        for file in files_with(program, r"\b", owners, r"\b") {
            for flow in &file.bindings.flows {
                let Flow::Spread(source) = *flow else { continue };
                for copied in members_of(&program.value(&file, source)) {
                    groups.extend(fields.iter().map(|it| vec![copied.clone(), (*it).clone()]));
                }
            }
        }
    }
    groups
}

/// The files that have one of the words between two patterns.
fn files_with<'w>(
    program: &Program<'_>,
    before: &str,
    words: impl Iterator<Item = &'w str>,
    after: &str,
) -> Vec<File> {
    let words = words.filter(|it| !it.is_empty() && it.bytes().all(|byte| is_name_byte(&byte)));
    let words: Vec<String> = words.map(|it| it.replace('$', r"\$")).collect();
    let text = format!("{before}({}){after}", words.join("|"));
    let pattern = Pattern::new(text.as_bytes(), Syntax { regex: true, ..Syntax::default() });
    let Some(pattern) = pattern.ok().filter(|_| !words.is_empty()) else { return Vec::new() };
    let found = Candidates::matching(program, program.query, &pattern).files;
    found.iter().filter_map(|(path, _)| program.file(path)).collect()
}

//! Runs the `console` blocks of Markdown files, in order, in one shell inside a mount.
//!
//! `$ ` starts a command, which takes in its here-document. What follows is its output, in which
//! `[..]` stands for any text, then `[exit N]` if it fails. `BLESS=1` writes differing output back.

use std::path::Path;

use crate::support::{Project, REPOSITORY};

const SEPARATOR: &str = "\u{1e}";

struct Step {
    /// The file's text up to this step's output.
    before: String,
    command: String,
    expected: String,
}

fn parse(text: &str) -> (Vec<Step>, String) {
    let (mut steps, mut before, mut fence) = (Vec::new(), String::new(), None);
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        before += line;
        match (fence, line.strip_prefix("$ ")) {
            (None, _) => {
                fence = line.strip_suffix("console\n").filter(|ticks| ticks.starts_with("```"))
            }
            (Some(_), None) => fence = None,
            (Some(ticks), Some(first)) => {
                let mut command = first.to_owned();
                while first.contains("<<'END'") && !command.ends_with("\nEND\n") {
                    let line = lines.next().expect("a here-document without END");
                    (command, before) = (command + line, before + line);
                }
                let is_output = |line: &&str| !line.starts_with("$ ") && line.trim_end() != ticks;
                let expected = std::iter::from_fn(|| lines.next_if(is_output)).collect();
                steps.push(Step { before: std::mem::take(&mut before), command, expected });
            }
        }
    }
    (steps, before)
}

fn fits(expected: &str, actual: &str) -> bool {
    let pattern = regex::escape(expected).replace(r"\[\.\.\]", ".*");
    regex::Regex::new(&format!("^{pattern}$")).unwrap().is_match(actual)
}

/// Runs `file` on a copy of `fixture`, mounted with the default settings.
fn check(file: &str, fixture: &str) {
    let project = Project::from_fixture(fixture).mounted();
    let path = Path::new(REPOSITORY).join(file);
    let (steps, tail) = parse(&std::fs::read_to_string(&path).unwrap());
    assert!(!steps.is_empty());
    let script: String = steps
        .iter()
        .map(|step| format!("{}printf '{SEPARATOR}%s{SEPARATOR}' $?\n", step.command))
        .collect();
    let output = project
        .command("bash")
        .args(["-c", &format!("exec 2>&1\n{script}")])
        .output()
        .unwrap()
        .stdout;
    let output = String::from_utf8_lossy(&output).replace(project.home().to_str().unwrap(), "~");
    let output = regex::Regex::new(r"bash: line \d+: ").unwrap().replace_all(&output, "bash: ");
    let parts: Vec<&str> = output.split(SEPARATOR).collect();
    assert_eq!(parts.len(), 2 * steps.len() + 1, "the shell ended early:\n{output}");
    let (mut blessed, mut differences) = (String::new(), String::new());
    for (step, result) in steps.iter().zip(parts.chunks(2)) {
        let mut actual: String =
            result[0].lines().map(|line| line.trim_end().to_owned() + "\n").collect();
        actual.extend((result[1] != "0").then(|| format!("[exit {}]\n", result[1])));
        let is_right = fits(&step.expected, &actual);
        differences.extend((!is_right).then(|| {
            format!("$ {}--- expected\n{}--- actual\n{actual}\n", step.command, step.expected)
        }));
        blessed += &(step.before.clone() + if is_right { &step.expected } else { &actual });
    }
    match std::env::var_os("BLESS") {
        Some(_) => std::fs::write(path, blessed + &tail).unwrap(),
        None => assert!(differences.is_empty(), "{file}\n{differences}"),
    }
}

macro_rules! transcripts {
    ($fixture:literal: $($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(concat!("tests/transcripts/", stringify!($name), ".md"), $fixture);
        }
    )*};
}

transcripts!("languages": languages);
transcripts!("data": members);
transcripts!("project":
    brief,
    commands,
    git,
    guard,
    history,
    json_edits,
    names,
    passages,
    patches,
    reading,
    references,
    scanned,
    search,
    spans,
    timeline,
    warnings
);

#[test]
fn checks() {
    check("tests/transcripts/check.md", "project");
}

#[test]
fn readme() {
    check("README.md", "project");
}

#[test]
fn forks_guide() {
    check("docs/forks.md", "project");
}

#[test]
fn guide() {
    check("docs/guide.md", "project");
}

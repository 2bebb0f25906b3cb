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

fn check(file: &str, project: Project) {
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

/// These number their edits, and would have to count every command that sets up a file too.
macro_rules! transcripts {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(concat!("tests/transcripts/", stringify!($name), ".md"), Project::from_fixture("project").mounted_with("--no-record"));
        }
    )*};
}

transcripts!(
    names, reading, warnings, search, json_edits, patches, spans, guard, history, commands,
    passages, brief, scanned, references
);

#[test]
fn languages() {
    check(
        "tests/transcripts/languages.md",
        Project::from_fixture("languages").mounted_with("--no-record"),
    );
}

#[test]
fn members() {
    check(
        "tests/transcripts/members.md",
        Project::from_fixture("data").mounted_with("--no-record"),
    );
}

#[test]
fn timeline() {
    check("tests/transcripts/timeline.md", Project::from_fixture("project").mounted());
}

#[test]
fn checks() {
    check("tests/transcripts/check.md", Project::from_fixture("project").mounted());
}

#[test]
fn git() {
    check("tests/transcripts/git.md", Project::from_fixture("project").mounted());
}

#[test]
fn readme() {
    check("README.md", Project::from_fixture("project").mounted());
}

#[test]
fn guide() {
    check("docs/guide.md", Project::from_fixture("project").mounted());
}

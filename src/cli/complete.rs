//! Completion in the shell. The script only calls lensfs back, which looks at the workspace.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::engine::ValueCompleter;
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate as Candidate, PathCompleter, Shell};

use super::arguments::{Arguments, WorkspaceArguments};
use super::client::{Client, Follower};
use super::project;
use super::session::{CliSession, RUNS, items, text};

const VARIABLE: &str = "LENSFS_COMPLETE";
/// Bash cuts words at `@`, `=` and `:`, all of which views have in their names.
const BASH: &str = r#"
_lensfs() {
    local line=${COMP_LINE:0:COMP_POINT} COMP_WORDS COMP_CWORD
    read -a COMP_WORDS <<< "$line"
    [[ $line != *[^\\]' ' ]] || COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    local word=${COMP_WORDS[COMP_CWORD]}
    _clap_complete_lensfs "$1" "$word" "$3"
    [[ $word != *"$2" ]] || COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}
complete -o nospace -o bashdefault -o nosort -F _lensfs lensfs
"#;

/// Exits if a shell has asked for completions.
pub fn answer_if_asked() {
    CompleteEnv::with_factory(Arguments::command).var(VARIABLE).complete();
}

pub fn script(shell: Shell) -> Result<Vec<u8>> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("that shell is not supported")?;
    completer.write_registration(VARIABLE, "lensfs", "lensfs", "lensfs", &mut script)?;
    if shell == Shell::Bash {
        script.extend(BASH.as_bytes());
    } else if shell == Shell::Zsh {
        // Installed as `_lensfs`, the file is itself what the first completion runs.
        script.extend(
            b"\nif [[ $funcstack[1] = _lensfs ]]; then _clap_dynamic_completer_lensfs; fi\n",
        );
    }
    Ok(script)
}

/// That of the command line which is being completed.
fn place() -> WorkspaceArguments {
    let after = |flag: &str| std::env::args_os().skip_while(|word| word != flag).nth(1);
    let fork = after("--fork").and_then(|name| name.into_string().ok());
    WorkspaceArguments { dir: after("-C").map(Into::into), fork, ..WorkspaceArguments::default() }
}

/// Words, each with its help. A workspace that cannot be read offers none.
fn offer(
    typed: &OsStr,
    find: impl Fn(&CliSession) -> Result<Vec<(String, String)>>,
) -> Vec<Candidate> {
    let all = CliSession::open(&place()).and_then(|session| find(&session)).unwrap_or_default();
    let fitting =
        all.into_iter().filter(|(word, _)| word.as_bytes().starts_with(typed.as_encoded_bytes()));
    fitting
        .map(|(word, help)| Candidate::new(word).help((!help.is_empty()).then(|| help.into())))
        .collect()
}

fn points(session: &CliSession) -> Result<Vec<(String, String)>> {
    let marks = session.json(".@checkpoint,json")?;
    let names =
        items(&marks["checkpoints"]).iter().map(|mark| (text(&mark["name"]), "a checkpoint"));
    let usual = [("start", "when the latest run began"), ("prompt", "the latest prompt")];
    Ok(usual.into_iter().chain(names).map(|(name, help)| (name.into(), help.into())).collect())
}

fn steps(session: &CliSession) -> Result<Vec<(String, String)>> {
    let timeline = session.json(".@timeline,json")?;
    let step = |step: &serde_json::Value| {
        (step["id"].to_string(), step["command"].as_str().unwrap_or("edit").into())
    };
    Ok(items(&timeline["steps"]).iter().map(step).collect())
}

pub fn point(typed: &OsStr) -> Vec<Candidate> {
    offer(typed, points)
}

pub fn point_or_step(typed: &OsStr) -> Vec<Candidate> {
    offer(typed, |session| Ok([points(session)?, steps(session)?].concat()))
}

pub fn undo(typed: &OsStr) -> Vec<Candidate> {
    let words: Vec<OsString> = std::env::args_os().collect();
    if typed != "since" && words.iter().any(|word| word == "since") {
        return point(typed);
    }
    let requests = ["latest", "back", "since"].map(|word| (word.into(), String::new()));
    offer(typed, |session| Ok([requests.to_vec(), steps(session)?].concat()))
}

pub fn caller(typed: &OsStr) -> Vec<Candidate> {
    offer(typed, |session| {
        let (status, timeline) = (session.json(RUNS)?, session.json(".@timeline,json")?);
        let runs = items(&status["runs"]);
        let named = runs.iter().chain(items(&timeline["steps"])).map(|it| text(&it["caller"]));
        let names: std::collections::BTreeSet<&str> = items(&status["started"])
            .iter()
            .map(|run| text(&run["program"]))
            .chain(named)
            .collect();
        Ok(names.into_iter().map(|name| (name.into(), String::new())).collect())
    })
}

pub fn fork(typed: &OsStr) -> Vec<Candidate> {
    let all = || anyhow::Ok(project::forks_of(project::reach(&place().locate()?.root)?).all()?);
    let names = all().unwrap_or_default().into_iter().map(|fork| fork.name);
    names
        .filter(|name| name.as_bytes().starts_with(typed.as_encoded_bytes()))
        .map(Candidate::new)
        .collect()
}

/// Real paths until `.@` has been typed, and then the views or their arguments.
pub fn view(typed: &OsStr) -> Vec<Candidate> {
    let Some((subject, rest)) = typed.to_str().and_then(|typed| typed.rsplit_once(".@")) else {
        return PathCompleter::any().complete(typed);
    };
    let (listed, start) = match rest.rsplit_once('/') {
        Some((view, _)) => (format!("{subject}.@{view}"), format!("{subject}.@{view}/")),
        None => (format!("{subject}.@"), format!("{subject}.@")),
    };
    let client = Client::for_one_command(&place()).ok();
    let names = client.and_then(|client| client.read(Path::new(&listed), Follower::NONE).ok());
    let names = String::from_utf8(names.unwrap_or_default()).unwrap_or_default();
    let words =
        names.lines().filter(|name| !name.contains(' ')).map(|name| format!("{start}{name}"));
    words
        .filter(|word| word.as_bytes().starts_with(typed.as_encoded_bytes()))
        .map(Candidate::new)
        .collect()
}

//! `lensfs fork`

use std::ffi::OsStr;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use lensfs_forks::{Direction, Fork, ListedFork, MergeReport, Merger};
use lensfs_workspace::document::Documents;
use serde_json::{Value, json};

use super::arguments::{ForkCommand, ForkOptions, NamedFork, WorkspaceArguments};
use super::location::Location;
use super::progress::with_budget;
use super::{parser, print, project, tell};
use crate::caller::caller_of;

pub fn fork(command: &ForkCommand) -> Result<ExitCode> {
    match command {
        ForkCommand::List(options) => {
            let all = listed(&project::forks_of(project::reach(&locate(options)?.root)?).all()?)?;
            print(
                match options.json {
                    true => format!(
                        "{}\n",
                        json!({ "forks": all.iter().map(ListedFork::json).collect::<Value>() })
                    ),
                    false => all.iter().map(ListedFork::text).collect(),
                }
                .as_bytes(),
            )?;
        }
        ForkCommand::Merge { fork, dry_run, check } => {
            return merge(fork, *dry_run, check.as_deref());
        }
        ForkCommand::Update(named) => {
            let report =
                with_merger(&open(named)?, "updating", |it| it.land(Direction::Update, None))?;
            return answer(&report, &named.options);
        }
        ForkCommand::Drop { fork, force } => {
            with_merger(&open(fork)?, "dropping", |it| it.drop_fork(*force))?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn listed(forks: &[Fork]) -> Result<Vec<ListedFork>> {
    forks.iter().map(|fork| with_merger(fork, "comparing", |it| it.listed())).collect()
}

fn merge(named: &NamedFork, dry_run: bool, check: Option<&OsStr>) -> Result<ExitCode> {
    let (fork, options) = (open(named)?, &named.options);
    let Some(check) = check else {
        let merge = |it: Merger<'_>| {
            if dry_run { it.plan(Direction::Merge) } else { it.land(Direction::Merge, None) }
        };
        return answer(&with_merger(&fork, "merging", merge)?, options);
    };
    let trial = with_merger(&fork, "trying out", |it| it.try_out())?;
    let has_passed = trial.report.has_conflicts() || passes(check, &trial.scratch.name, options)?;
    let (report, tried) = trial.end();
    if !has_passed {
        tell("not merged: the check has failed on the merged result");
        if options.json {
            answer(&report, options)?;
        }
        return Ok(ExitCode::FAILURE);
    }
    if dry_run || report.has_conflicts() {
        return answer(&report, options);
    }
    answer(&with_merger(&fork, "merging", |it| it.land(Direction::Merge, Some(&tried)))?, options)
}

/// Runs a shell command in a fork, from where the user stands.
fn passes(check: &OsStr, fork: &str, options: &ForkOptions) -> Result<bool> {
    let mut run = Command::new(std::env::current_exe()?);
    run.arg("run").args(options.dir.iter().flat_map(|dir| ["-C".as_ref(), dir.as_os_str()]));
    run.args(["--no-record", "--fork", fork, "--", "sh", "-c"]).arg(check);
    // Standard output is for the receipt alone.
    Ok(run
        .stdout(Stdio::from(std::io::stderr()))
        .status()
        .context("cannot run the check")?
        .success())
}

fn answer(report: &MergeReport, options: &ForkOptions) -> Result<ExitCode> {
    print(if options.json { format!("{}\n", report.json()) } else { report.text() }.as_bytes())?;
    Ok(if report.has_conflicts() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn locate(options: &ForkOptions) -> Result<Location> {
    WorkspaceArguments { dir: options.dir.clone(), ..WorkspaceArguments::default() }.locate()
}

fn open(NamedFork { name, options }: &NamedFork) -> Result<Fork> {
    Ok(project::forks_of(project::reach(&locate(options)?.root)?).require(name)?)
}

fn with_merger<T>(
    fork: &Fork,
    doing: &str,
    work: impl FnOnce(Merger<'_>) -> lensfs_engine::Result<T>,
) -> Result<T> {
    let (documents, caller) =
        (Arc::new(Documents::new(parser::workers())), &caller_of(std::process::id()));
    Ok(with_budget(format!("{doing} {}", fork.name), |budget| {
        work(Merger { fork, documents, caller, budget })
    })?)
}

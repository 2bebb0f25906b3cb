//! Showing on a terminal that long work is going on.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use lensfs_engine::{Progress, Request};
use lensfs_workspace::budget::Budget;

use super::client::Follower;

const QUIET_FOR: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// For work that has no limit of time.
pub fn with_budget<T>(label: String, work: impl FnOnce(&Budget<'_>) -> T) -> T {
    while_waiting(label, |Follower { progress, .. }| {
        work(&Budget::for_request(
            &Request { progress, ..Request::new(&String::new) },
            Duration::MAX,
        ))
    })
}

pub fn while_waiting<T>(label: String, work: impl FnOnce(Follower<'_>) -> T) -> T {
    let progress = &Progress::default();
    let work = || work(Follower { is_cancelled: &|| false, progress: Some(progress) });
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = channel::<()>();
    let show = move || {
        let style = |template| ProgressStyle::with_template(template).expect("a constant template");
        let (bar, mut wait) = (
            ProgressBar::no_length().with_style(style("{spinner} {elapsed} {wide_msg}")),
            QUIET_FOR,
        );
        while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            if let Some((begun, all)) = progress.files() {
                bar.set_style(style("{bar:30} {pos}/{len} files {elapsed} {wide_msg}"));
                bar.set_length(all as u64);
                bar.set_position(begun as u64);
            }
            bar.set_message(label.clone());
            wait = TICK;
        }
        if wait == TICK {
            bar.finish_and_clear();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(show);
        let result = work();
        drop(working);
        result
    })
}

//! Limits and failures of the whole engine. A request that arrived long ago stands in for a wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_syntax::{Facts, InProcess, Job, ParseError, Parser};
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::Request;
use crate::testing::{Scratch, request};
use lensfs_workspace::limits::{LOCK_TIME, MIB, QUERY_TIME, VIEW_MEMORY};

fn overdue(limit: Duration) -> Request<'static> {
    Request { arrived: Instant::now() - limit - Duration::from_millis(1), ..request() }
}

/// Fails on the texts that hold `BAD`, for as long as it has a failure.
#[derive(Default)]
struct Failing {
    failure: Mutex<Option<ParseError>>,
    real: InProcess,
}

impl Parser for Failing {
    fn parse(&self, job: Job<'_>, give_up: &dyn Fn() -> bool) -> Result<Facts, ParseError> {
        let failure = self
            .failure
            .lock()
            .clone()
            .filter(|_| memchr::memmem::find(job.text, b"BAD").is_some());
        failure.map_or_else(|| self.real.parse(job, give_up), Err)
    }
}

fn failing(failure: ParseError) -> (Scratch, Arc<Failing>) {
    let parser = Arc::new(Failing { failure: Some(failure).into(), ..Failing::default() });
    let files = [("bad.rs", "fn BAD() { f() }\n"), ("good.rs", "fn f() {}\n")];
    (Scratch::with_parser(&files, parser.clone()), parser)
}

#[test]
fn only_a_failure_that_is_the_files_own_is_remembered() {
    for (failure, errno, is_remembered) in [
        (ParseError::Crashed, Errno::NOTSUP, true),
        (ParseError::TooSlow { seconds: 5 }, Errno::FBIG, true),
        (ParseError::Abandoned, Errno::BUSY, false),
        (ParseError::Unavailable("killed".into()), Errno::BUSY, false),
    ] {
        let (scratch, parser) = failing(failure);
        assert_eq!(scratch.read("bad.rs.@outline").unwrap_err().errno(), errno);
        parser.failure.lock().take();
        assert_eq!(scratch.read("bad.rs.@outline").is_err(), is_remembered);
    }
}

#[test]
fn a_sweep_names_the_file_that_could_not_be_parsed() {
    let (scratch, _) = failing(ParseError::Crashed);
    for view in [".@outline", ".@def/f", ".@refs/f"] {
        let answer = scratch.read(view).unwrap();
        assert!(answer.contains("skipped 1 not parsed (bad.rs)"), "{answer}");
    }
}

#[test]
fn an_edit_that_ends_a_files_parsing_is_refused() {
    let (scratch, _) = failing(ParseError::Crashed);
    let refusal = scratch.write("good.rs.@lines/1", "fn BAD() {}").unwrap_err();
    assert!(
        refusal.message().contains("would not after the edit: the parser crashed on it"),
        "{refusal}"
    );
    assert_eq!(scratch.read("good.rs").unwrap(), "fn f() {}\n");
    assert!(scratch.write("good.rs.@lines,force/1", "fn BAD() {}").is_ok());
    assert!(scratch.write("bad.rs.@lines/1", "fn (").unwrap().contains("unguarded"));
}

#[test]
fn a_busy_machine_never_lets_an_edit_pass_unguarded() {
    let (scratch, _) = failing(ParseError::Abandoned);
    assert_eq!(scratch.write("bad.rs.@lines/1", "fn (").unwrap_err().errno(), Errno::BUSY);
    assert_eq!(scratch.write("good.rs.@lines/1", "fn BAD(").unwrap_err().errno(), Errno::BUSY);
}

#[test]
fn the_wait_for_the_edit_lock_counts_from_the_arrival() {
    let scratch = Scratch::new(&[("a", "old\n")]);
    let holder = std::fs::File::open(scratch.tree.path()).unwrap();
    holder.lock().unwrap();
    let nearly_overdue = LOCK_TIME - Duration::from_millis(100);
    std::thread::scope(|scope| {
        let edit = || scratch.write_as("a.@lines/1", "new", &overdue(nearly_overdue)).unwrap_err();
        for edit in [(); 3].map(|()| scope.spawn(edit)) {
            assert!(edit.join().unwrap().message().ends_with("for 60 s"));
        }
    });
    let cancelled = Request { is_cancelled: &|| true, ..request() };
    drop(holder);
    assert_eq!(scratch.write_as("a.@lines/1", "new", &cancelled).unwrap_err().errno(), Errno::INTR);
    assert_eq!(scratch.read("a").unwrap(), "old\n");
}

#[test]
fn a_query_that_runs_out_of_time_says_so() {
    let scratch = Scratch::new(&[("a.rs", "fn a() {}\n")]);
    for view in
        [".@search/a", ".@def/a", ".@refs/a", ".@find/a", ".@tree", ".@outline", ".@warnings"]
    {
        let answer = scratch.read_as(view, &overdue(QUERY_TIME)).unwrap();
        assert!(answer.contains("cut after 15 s"), "{view}: {answer}");
    }
    assert_eq!(
        scratch.read_as(".@search,files/a", &overdue(QUERY_TIME)).unwrap_err().errno(),
        Errno::FBIG
    );
}

#[test]
fn views_share_one_budget_of_memory() {
    let many = "x\n".repeat(MIB / 4);
    let scratch = Scratch::new(&[("large", &"x".repeat(MIB)), ("many1", &many), ("small", "x\n")]);
    let others = scratch.engine.state.memory.hold(VIEW_MEMORY);
    let refusal = scratch.read_as("large.@full", &overdue(QUERY_TIME)).unwrap_err();
    assert!(refusal.message().contains("other views have held all 512 MiB"), "{refusal}");
    assert!(scratch.read("small.@full").is_ok());
    let uncapped = ".@search,glob=many*,limit=0,per-file=0/x";
    assert!(
        scratch
            .read(uncapped)
            .unwrap()
            .ends_with("cut at 512 MiB of memory, so ask a smaller directory\n")
    );
    drop(others);
    assert!(scratch.read("large.@full").is_ok());
    assert!(scratch.read(uncapped).unwrap().ends_with("262144 matches in 1 file\n"));
}

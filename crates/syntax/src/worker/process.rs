//! One worker as its parent sees it: started, asked, kept within its caps, and killed.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use lensfs_tree::procfs::{ProcessStat, read_file};
use rustix::process::Signal;

use super::protocol::{WorkerReply, WorkerRequest, receive, send, send_frame};
use crate::error::ParseError;
use crate::languages::Language;
use crate::parser::Job;

/// How often a busy worker is looked at. Most parses end sooner.
pub const CHECK_EVERY: Duration = Duration::from_millis(20);
/// A process seldom gives memory back, so one that has grown past this is replaced.
const MOST_IDLE_BYTES: usize = 128 << 20;

/// What one parse may take.
#[derive(Clone, Copy)]
pub struct Caps {
    /// Time on a processor. Waiting for one is not the text's fault, and does not count.
    pub processor_time: Duration,
    pub memory_bytes: usize,
}

pub struct Worker {
    child: Child,
    socket: UnixStream,
    /// False once it is dead, bloated or in the middle of a message.
    pub is_reusable: bool,
}

struct WorkerUsage {
    processor_time: Duration,
    memory_bytes: usize,
}

impl Worker {
    /// The worker has the priority of the calling thread.
    pub fn start(mut command: Command) -> io::Result<Worker> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(CHECK_EVERY))?;
        socket.set_write_timeout(Some(CHECK_EVERY))?;
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // It must keep no mount busy, and take no signal that a terminal sends.
        let child = command.current_dir("/").process_group(0).spawn()?;
        tracing::debug!(pid = child.id(), "started a parser");
        Ok(Worker { child, socket, is_reusable: true })
    }

    pub fn prepare(&mut self, language: &Language) {
        let request = WorkerRequest::Prepare { language: language.id.into() };
        self.is_reusable = send(&mut &self.socket, &request).is_ok();
    }

    pub fn parse(&mut self, job: Job<'_>, caps: Caps, give_up: &dyn Fn() -> bool) -> WorkerReply {
        self.is_reusable = false;
        let mut line =
            Supervised { worker: self, caps, give_up, time_at_start: None, verdict: None };
        let (outcome, was_slow) = (exchange(&mut line, job), line.time_at_start.is_some());
        match (outcome, line.verdict) {
            (Ok(reply), _) => {
                let is_bloated =
                    || self.usage().is_some_and(|now| now.memory_bytes > MOST_IDLE_BYTES);
                self.is_reusable = !(was_slow && is_bloated());
                reply
            }
            (Err(_), Some(verdict)) => Err(verdict),
            (Err(_), None) => Err(self.cause_of_death()),
        }
    }

    /// For a worker that has hung up. Whoever killed it from outside says nothing of the text.
    fn cause_of_death(&mut self) -> ParseError {
        const PANICKED: i32 = 101;
        let _ = self.child.kill();
        let faults =
            [Signal::ABORT, Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE, Signal::TRAP];
        let is_fault = |signal| faults.iter().any(|fault| fault.as_raw() == signal);
        match self.child.wait() {
            Ok(status)
                if status.signal().is_some_and(is_fault) || status.code() == Some(PANICKED) =>
            {
                ParseError::Crashed
            }
            Ok(status) => ParseError::Unavailable(status.to_string()),
            Err(error) => ParseError::Unavailable(error.to_string()),
        }
    }

    /// The time is that of the thread that parses.
    fn usage(&self) -> Option<WorkerUsage> {
        let stat = read_file(&format!("/proc/{0}/task/{0}/stat", self.child.id()))?;
        let stat = ProcessStat::parse(&stat)?;
        Some(WorkerUsage { processor_time: stat.processor_time, memory_bytes: stat.resident_bytes })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Either fails only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn exchange(line: &mut Supervised<'_>, job: Job<'_>) -> io::Result<WorkerReply> {
    let mut out = BufWriter::new(&mut *line);
    send(&mut out, &WorkerRequest::Parse { language: job.language.id.into(), detail: job.detail })?;
    send_frame(&mut out, job.text)?;
    out.flush()?;
    drop(out);
    receive(&mut BufReader::new(line))
}

/// The worker's socket. Whenever a call on it times out, the caps are checked before the next.
struct Supervised<'a> {
    worker: &'a Worker,
    caps: Caps,
    give_up: &'a dyn Fn() -> bool,
    /// Taken at the first check, so that a quick parse costs no look into `/proc`.
    time_at_start: Option<Duration>,
    verdict: Option<ParseError>,
}

impl Supervised<'_> {
    fn patiently(
        &mut self,
        mut call: impl FnMut(&UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        while self.verdict.is_none() {
            match call(&self.worker.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.verdict = self.check()
                }
                result => return result,
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn check(&mut self) -> Option<ParseError> {
        let Caps { processor_time, memory_bytes } = self.caps;
        if let Some(usage) = self.worker.usage() {
            let start = *self.time_at_start.get_or_insert(usage.processor_time);
            if usage.memory_bytes > memory_bytes {
                return Some(ParseError::TooHungry { mebibytes: memory_bytes >> 20 });
            }
            if usage.processor_time.saturating_sub(start) > processor_time {
                return Some(ParseError::TooSlow { seconds: processor_time.as_secs() });
            }
        }
        (self.give_up)().then_some(ParseError::Abandoned)
    }
}

impl Read for Supervised<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|mut socket| socket.read(buffer))
    }
}

impl Write for Supervised<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

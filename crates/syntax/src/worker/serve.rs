//! The life of a worker process.

use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};

use super::protocol::{WorkerRequest, receive, receive_frame, send};
use crate::languages::Language;
use crate::parser::{InProcess, Job, Parser};

/// For parsers that recurse. The kernel leaves at least 128 MiB free below the main stack.
const STACK_BYTES: u64 = 96 << 20;

/// Answers requests on standard input, which is a socket, until its other end is closed.
pub fn serve() -> io::Result<()> {
    // Each of these is a courtesy, and parsing works without it.
    let _ = rustix::thread::set_name(c"lensfs-parser");
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = setrlimit(
        Resource::Stack,
        Rlimit { current: Some(STACK_BYTES), ..getrlimit(Resource::Stack) },
    );
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    exit_on_hangup(socket.try_clone()?)?;
    let (mut input, mut output) = (BufReader::new(&socket), BufWriter::new(&socket));
    let parser = InProcess::default();
    let named = |name: &str| Language::by_id(name).ok_or(io::ErrorKind::InvalidData);
    loop {
        match receive(&mut input)? {
            WorkerRequest::Parse { language, detail } => {
                let (language, text) = (named(&language)?, receive_frame(&mut input)?);
                send(&mut output, &parser.parse(Job { language, text: &text, detail }, &|| false))?;
                output.flush()?;
            }
            WorkerRequest::Prepare { language } => prepare_in_background(named(&language)?)?,
        }
    }
}

/// Ends the worker with its parent, even in the middle of a parse that never returns.
/// `PR_SET_PDEATHSIG` would end it with the parent's thread that happened to start it.
fn exit_on_hangup(socket: UnixStream) -> io::Result<()> {
    let watch = move || {
        while poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], None).is_err() {}
        std::process::exit(0)
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

fn prepare_in_background(language: &'static Language) -> io::Result<()> {
    let prepare = || {
        let _ = setpriority_process(Some(rustix::thread::gettid()), 19);
        language.prepare();
    };
    std::thread::Builder::new().spawn(prepare).map(drop)
}

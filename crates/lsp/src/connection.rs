//! One server's process, and messages to and from it. Threads of its own do all that could block.
//!
//! Headers are read here, since `lsp-server` allocates whatever length a peer claims.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use lsp_server::{Message, Notification, Request, RequestId};
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde_json::Value;

use super::inbox::{Inbox, ServerReply, read_message};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result};

/// How often a wait looks whether its reader has been interrupted.
pub const CHECK_EVERY: Duration = Duration::from_millis(25);
/// A server that leaves this many messages unread is ended.
const MOST_UNREAD: usize = 4096;
/// A server must answer an unknown request with an error, which shows that it has come so far.
const PING: &str = "$/lensfs/ping";

/// The ids of the sessions that servers run in.
pub type ServerSessions = Arc<RwLock<Vec<u32>>>;

/// How long one view waits, for all servers together.
#[derive(Clone, Copy)]
pub struct ServerPatience<'a> {
    pub until: Instant,
    /// As it is stated to the user.
    pub timeout: Duration,
    pub budget: &'a Budget<'a>,
}

impl ServerPatience<'_> {
    pub fn check(&self) -> Result<()> {
        match () {
            _ if self.budget.is_cancelled() => Err(Failure::new(Errno::INTR, "interrupted")),
            _ if Instant::now() < self.until => Ok(()),
            _ => Err(Failure::new(
                Errno::TIMEDOUT,
                format!("no answer in {} s; try again", self.timeout.as_secs()),
            )),
        }
    }
}

pub struct Connection {
    /// Of the supervisor, which leads the server's session and process group.
    pub pid: u32,
    /// The server's input. When it closes, the supervisor ends the server and all its children.
    input: UnixStream,
    outbox: SyncSender<Vec<u8>>,
    inbox: Mutex<Inbox>,
    news: Condvar,
    last_id: AtomicI32,
}

impl Connection {
    /// `command` is the supervisor's. `settings` and `folders` answer what the server may ask.
    pub fn start(
        mut command: Command,
        (settings, folders): (Value, Value),
        sessions: &ServerSessions,
    ) -> std::io::Result<Arc<Connection>> {
        let ((input, theirs), (outbox, queued)) = (UnixStream::pair()?, sync_channel(MOST_UNREAD));
        let (writer, (output, to_output), (errors, to_errors)) =
            (input.try_clone()?, std::io::pipe()?, std::io::pipe()?);
        command.stdin(Stdio::from(OwnedFd::from(theirs))).stdout(to_output).stderr(to_errors);
        // Not in the project, where a version manager's shim would let a file choose the program.
        let child = command.current_dir("/").spawn()?;
        drop(command);
        let (pid, inbox, news) = (child.id(), Mutex::default(), Condvar::new());
        sessions.write().push(pid);
        let connection =
            Arc::new(Connection { pid, input, outbox, inbox, news, last_id: 0.into() });
        let (reading, reaping, sessions) =
            (connection.clone(), connection.clone(), sessions.clone());
        let (tell, last_words) = sync_channel(1);
        let spawn = |work: Box<dyn FnOnce() + Send>| {
            std::thread::Builder::new()
                .name("lsp".into())
                .spawn(work)
                .inspect_err(|_| connection.stop())
        };
        spawn(Box::new(move || reaping.reap(child, &last_words, &sessions)))?;
        spawn(Box::new(move || drop(tell.send(most_telling_line(errors)))))?;
        spawn(Box::new(move || reading.listen(output, &settings, &folders)))?;
        spawn(Box::new(move || {
            drop(queued.iter().try_for_each(|bytes| (&writer).write_all(&bytes)))
        }))?;
        Ok(connection)
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock()
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(Notification { method: method.into(), params }.into());
    }

    /// [`Connection::answer`] gives what comes of it.
    pub fn ask(&self, method: &str, params: Value) -> RequestId {
        let id = RequestId::from(self.last_id.fetch_add(1, Relaxed));
        self.inbox().answers.insert(id.clone(), None);
        self.send(Request { id: id.clone(), method: method.into(), params }.into());
        id
    }

    pub fn answer(&self, id: &RequestId, patience: ServerPatience<'_>) -> Result<ServerReply> {
        self.wait(patience, |inbox| {
            let answer = inbox.answers.get_mut(id)?.take()?;
            inbox.answers.remove(id);
            Some(answer)
        })
    }

    /// Returns once the server has read all that was sent.
    pub fn ping(&self, patience: ServerPatience<'_>) -> Result<()> {
        self.answer(&self.ask(PING, Value::Null), patience).map(drop)
    }

    /// Waits until `find` finds something.
    pub fn wait<T>(
        &self,
        patience: ServerPatience<'_>,
        mut find: impl FnMut(&mut Inbox) -> Option<T>,
    ) -> Result<T> {
        let (mut inbox, mut has_waited) = (self.inbox(), false);
        loop {
            if let Some(found) = find(&mut inbox) {
                return Ok(found);
            }
            if let Some(why) = &inbox.ended {
                return Err(Failure::new(Errno::IO, why));
            }
            if let Err(failure) = patience.check() {
                if failure.errno() == Errno::TIMEDOUT && has_waited && inbox.silent_since.is_none()
                {
                    inbox.silent_since = Some(Instant::now());
                    drop(inbox);
                    self.ask(PING, Value::Null);
                }
                return Err(failure);
            }
            self.news.wait_for(&mut inbox, CHECK_EVERY);
            has_waited = true;
        }
    }

    /// Ends the server, and does not wait for that.
    pub fn stop(&self) {
        // It fails only if the other end has gone already.
        let _ = self.input.shutdown(Shutdown::Both);
    }

    pub fn wait_until_reaped(&self, until: Instant) {
        self.news.wait_while_until(&mut self.inbox(), |inbox| !inbox.is_reaped, until);
    }

    fn send(&self, message: Message) {
        let mut bytes = Vec::new();
        // A closed outbox belongs to a server that has gone, and how it went is told elsewhere.
        if message.write(&mut bytes).is_ok()
            && let Err(std::sync::mpsc::TrySendError::Full(_)) = self.outbox.try_send(bytes)
        {
            self.give_up("it does not read what is sent".into());
        }
    }

    pub fn give_up(&self, why: String) -> Failure {
        let failure = Failure::new(Errno::IO, &*self.inbox().ended.get_or_insert(why));
        self.news.notify_all();
        self.stop();
        failure
    }

    fn listen(&self, output: impl Read, settings: &Value, folders: &Value) {
        let mut output = BufReader::with_capacity(1 << 16, output);
        let nonsense = loop {
            match read_message(&mut output) {
                Ok(Some(Message::Response(response))) => self.inbox().take_answer(response),
                Ok(Some(Message::Notification(notice))) => {
                    if self.inbox().take_notice(notice).is_err() {
                        break "diagnostics of an unknown form".into();
                    }
                }
                Ok(Some(Message::Request(request))) => {
                    let reply = self.inbox().reply(request, settings, folders);
                    self.send(reply.into());
                }
                Err(error) if error.kind() == ErrorKind::InvalidData => break error.to_string(),
                Ok(None) | Err(_) => return self.stop(),
            }
            self.news.notify_all();
        };
        self.give_up(format!("it sent {nonsense}"));
    }

    fn reap(&self, mut child: Child, last_words: &Receiver<String>, sessions: &ServerSessions) {
        // If the supervisor was killed, the rest of its group is still there. Until it is reaped,
        // no other process can have its id.
        let (pid, exited) =
            (Pid::from_child(&child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        if rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), exited)).is_ok() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
        sessions.write().retain(|session| *session != self.pid);
        let status =
            child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let words = last_words.recv_timeout(4 * CHECK_EVERY).unwrap_or_default();
        self.inbox().is_reaped = true;
        let colon = if words.is_empty() { "" } else { ": " };
        self.give_up(format!("it ended ({}){colon}{words}", status.replace(':', "")));
    }
}

/// Reads a server's standard error to its end. An error says more than the trace that follows it.
fn most_telling_line(errors: impl Read) -> String {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    let (mut last, mut last_error) = (String::new(), None);
    while errors.by_ref().take(4096).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if !line[0].is_ascii_whitespace() {
            last = lensfs_syntax::shorten(String::from_utf8_lossy(&line).trim_end(), 200);
            if ["error", "panic", "fatal"].iter().any(|word| last.to_lowercase().contains(word)) {
                last_error = Some(last.clone());
            }
        }
        line.clear();
    }
    last_error.unwrap_or(last)
}

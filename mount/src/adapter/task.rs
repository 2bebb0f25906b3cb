//! Where a request runs, and how it ends if it is interrupted or late.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::{Errno, Result};
use tracing::Span;

use super::leader_followers::LeaderFollowers;
use super::monitor::Monitor;
use super::pool::{Lane, PoolJob, ThreadPool};
use super::replies::Respond;
use crate::process::has_fatal_signal;
use crate::router::Router;
use crate::views::{Call, ViewCost};
use crate::virt::{Blocking, MUST_WAIT};

/// A signal that the reader handles, such as `SIGCHLD`, must not fail a view that is soon done.
const UNINTERRUPTED_FOR: Duration = Duration::from_millis(250);
const CHECK_SIGNALS_EVERY: Duration = Duration::from_millis(50);
const FIRST_LOCK_RETRY: Duration = Duration::from_millis(2);
const LONGEST_LOCK_RETRY: Duration = Duration::from_millis(20);
const MOST_LOCK_WAITERS: usize = 16_384;

pub struct Dispatcher {
    pub router: Arc<Router>,
    pub workers: Arc<LeaderFollowers>,
    pub pool: ThreadPool,
    pub monitor: Monitor,
}

/// One request, on the FUSE worker that has read it.
pub struct Task<'a> {
    pub dispatcher: &'a Dispatcher,
    pub id: u64,
    pub call: Call,
    pub span: Span,
}

/// A request that is answered after its handler has returned, by the thread that takes `reply`.
struct Deferred<R> {
    router: Arc<Router>,
    monitor: Monitor,
    id: u64,
    call: Call,
    span: Span,
    reply: Mutex<Option<R>>,
}

fn send<T>(reply: impl Respond<T>, result: Result<T>, call: &Call) {
    let error = result.as_ref().err().map(tracing::field::display);
    tracing::debug!(error, took = ?call.arrived.elapsed(), "replied");
    reply.answer(result);
}

impl Task<'_> {
    /// For work that is sure to be short, and that sends its own reply.
    pub fn run(self, handler: impl FnOnce(&Router, &Call)) {
        let Task { dispatcher, call, span, .. } = self;
        dispatcher.workers.serve(|| span.in_scope(|| handler(&dispatcher.router, &call)));
    }

    /// For work that is sure to be short.
    pub fn inline<T>(self, reply: impl Respond<T>, work: impl FnOnce(&Router, &Call) -> Result<T>) {
        self.run(|router, call| send(reply, work(router, call), call));
    }

    /// For work that must be done however long it takes. With a full queue, this worker does it.
    pub fn queued<T>(
        self,
        lane: Lane,
        reply: impl Respond<T> + Send + 'static,
        work: impl FnOnce(&Router, &Call) -> Result<T> + Send + 'static,
    ) {
        self.defer(reply, |dispatcher, request| {
            let job =
                request.job(|request| drop(request.finish(work(&request.router, &request.call))));
            dispatcher.pool.submit(lane, job).unwrap_or_else(|job| job());
        });
    }

    /// For reading `node`. The reader gets its answer when it is interrupted or out of time, even
    /// if `work` goes on; `unused` then disposes of the result.
    pub fn reading<T: 'static>(
        self,
        node: u64,
        reply: impl Respond<T> + Send + 'static,
        work: impl FnOnce(&Router, &Call) -> Result<T> + Send + 'static,
        unused: fn(&Router, T),
    ) {
        let lane = match self.dispatcher.router.virt.cost(node) {
            ViewCost::Instant => return self.inline(reply, work),
            ViewCost::Files | ViewCost::Directory => Lane::Views,
            ViewCost::Walk => Lane::Walks,
            ViewCost::Server => Lane::Servers,
        };
        self.defer(reply, |dispatcher, request| {
            let (limit, watched) = (dispatcher.router.views.time_limit(), request.clone());
            let check = move |is_interrupted| {
                let age = watched.call.arrived.elapsed();
                match is_interrupted {
                    _ if age >= limit => watched.abandon(node, Errno::TIMEDOUT),
                    true if age >= UNINTERRUPTED_FOR || has_fatal_signal(watched.call.pid) => {
                        watched.abandon(node, Errno::INTR)
                    }
                    true => return Some(CHECK_SIGNALS_EVERY),
                    false => return Some(limit - age),
                }
                None
            };
            dispatcher.monitor.watch(request.id, limit, Arc::new(check));
            let job = request.job(move |request| {
                if !request.call.is_cancelled()
                    && let Some(Ok(result)) = request.finish(work(&request.router, &request.call))
                {
                    unused(&request.router, result);
                }
            });
            if dispatcher.pool.submit(lane, job).is_err() {
                request.abandon(node, Errno::BUSY);
                dispatcher.monitor.unwatch(request.id);
            }
        });
    }

    /// For one call in a write to a view. It is first tried without blocking, so that only a call
    /// which needs the edit lock queues behind the edits that wait for it.
    pub fn writing<T>(
        self,
        reply: impl Respond<T> + Send + 'static,
        mut work: impl FnMut(&Router, &Call, Blocking) -> Result<T> + Send + 'static,
    ) {
        self.defer(reply, |dispatcher, request| {
            // `close` cannot be tried again, so only a writer that is being killed gives up.
            let watched = request.clone();
            let check = move |is_interrupted: bool| match is_interrupted
                && has_fatal_signal(watched.call.pid)
            {
                true => {
                    watched.call.cancel();
                    None
                }
                false => Some(CHECK_SIGNALS_EVERY),
            };
            dispatcher.monitor.watch(request.id, Duration::from_secs(1), Arc::new(check));
            let pool = dispatcher.pool.clone();
            let job = request.job(move |request| {
                match work(&request.router, &request.call, Blocking::Forbidden) {
                    Err(MUST_WAIT) => {
                        let job = request.job(move |request| {
                            drop(request.finish(work(
                                &request.router,
                                &request.call,
                                Blocking::Allowed,
                            )));
                        });
                        pool.submit(Lane::Edits, job).unwrap_or_else(|job| job());
                    }
                    result => drop(request.finish(result)),
                }
            });
            dispatcher.pool.submit(Lane::Drafts, job).unwrap_or_else(|job| job());
        });
    }

    /// Retries a busy lock on a timer, which can be interrupted and occupies no thread. A
    /// non-blocking caller gets a second try too: the kernel reports a last close late, so the
    /// holder may already be gone.
    pub fn locking(
        self,
        block: bool,
        reply: impl Respond<()> + Send + 'static,
        attempt: impl Fn(&Router) -> Result<()> + Send + Sync + 'static,
    ) {
        self.defer(reply, |dispatcher, request| {
            let first = match attempt(&request.router) {
                Err(Errno::AGAIN) if dispatcher.monitor.count() >= MOST_LOCK_WAITERS => {
                    Err(Errno::NOLCK)
                }
                result => result,
            };
            if first != Err(Errno::AGAIN) {
                request.finish(first);
                return;
            }
            let id = request.id;
            let retry = move |is_interrupted| {
                let result = match attempt(&request.router) {
                    Err(Errno::AGAIN) if block && is_interrupted => Err(Errno::INTR),
                    Err(Errno::AGAIN) if block => {
                        return Some(request.call.arrived.elapsed().min(LONGEST_LOCK_RETRY));
                    }
                    result => result,
                };
                request.span.in_scope(|| request.finish(result));
                None
            };
            dispatcher.monitor.watch(id, FIRST_LOCK_RETRY, Arc::new(retry));
        });
    }

    fn defer<R>(self, reply: R, start: impl FnOnce(&Dispatcher, Arc<Deferred<R>>)) {
        let Task { dispatcher, id, call, span } = self;
        let (router, monitor) = (dispatcher.router.clone(), dispatcher.monitor.clone());
        let request = Deferred {
            router,
            monitor,
            id,
            call,
            span: span.clone(),
            reply: Mutex::new(Some(reply)),
        };
        dispatcher.workers.serve(|| span.in_scope(|| start(dispatcher, Arc::new(request))));
    }
}

impl<R: Send + 'static> Deferred<R> {
    fn job(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> PoolJob {
        let request = self.clone();
        Box::new(move || {
            let _guard = UnwatchOnPanic(&request.monitor, request.id);
            request.span.in_scope(|| work(&request));
        })
    }

    /// Gives the result back if the request has been answered already.
    fn finish<T>(&self, result: Result<T>) -> Option<Result<T>>
    where
        R: Respond<T>,
    {
        let Some(reply) = self.reply.lock().take() else { return Some(result) };
        send(reply, result, &self.call);
        self.monitor.unwatch(self.id);
        None
    }

    fn abandon<T>(&self, node: u64, cause: Errno)
    where
        R: Respond<T>,
    {
        let Some(reply) = self.reply.lock().take() else { return };
        let _entered = self.span.enter();
        if let Ok(path) = self.router.virt.path(node) {
            self.router.views.abandoned(&path, &self.call, cause);
        }
        self.call.cancel();
        send(reply, Err(cause), &self.call);
    }
}

/// After a panic, makes the monitor let go of the request. Dropping its reply then sends `EIO`.
struct UnwatchOnPanic<'a>(&'a Monitor, u64);

impl Drop for UnwatchOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.unwatch(self.1);
        }
    }
}

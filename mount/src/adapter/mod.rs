//! The FUSE protocol: takes each request from the kernel, runs it on a suitable thread, and replies.
//!
//! `requests` is the entry point. Requests that need more than one call go on to `nodes` or
//! `contents`. `task` has the ways to run one: on the FUSE worker that read it, or in the `pool`
//! while the `monitor` watches for interrupts and deadlines.

mod contents;
mod handshake;
mod leader_followers;
mod monitor;
mod nodes;
mod pool;
mod replies;
mod requests;
mod task;

use std::sync::Arc;

use fuser::Request;

pub use leader_followers::{LeaderFollowers, WORKERS};

use crate::router::Router;
use crate::views::Call;
use task::{Dispatcher, Task};

pub struct Adapter(Dispatcher);

impl Adapter {
    pub fn new(router: Router, workers: Arc<LeaderFollowers>) -> Adapter {
        Adapter(Dispatcher {
            router: Arc::new(router),
            workers,
            pool: Default::default(),
            monitor: Default::default(),
        })
    }

    fn task(&self, req: &Request, op: &'static str) -> Task<'_> {
        let (id, pid) = (req.request_id().0, req.pid());
        let span = tracing::debug_span!("request", id, op, pid);
        Task { dispatcher: &self.0, id, call: Call::new(pid, req.uid().unwrap_or(u32::MAX)), span }
    }
}

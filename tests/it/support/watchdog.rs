//! Kills a daemon that outlives its test's time, so that a hang is a failure and not a wait.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

pub struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    pub fn start(daemon: u32) -> Watchdog {
        let daemon =
            pidfd_open(Pid::from_raw(daemon as i32).unwrap(), PidfdFlags::empty()).unwrap();
        let (alive, ended) = channel();
        std::thread::spawn(move || {
            if ended.recv_timeout(Duration::from_secs(240)) == Err(RecvTimeoutError::Timeout) {
                let _ = pidfd_send_signal(daemon, Signal::KILL);
            }
        });
        Watchdog { _alive: alive }
    }
}

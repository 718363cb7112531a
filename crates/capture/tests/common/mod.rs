//! Real sockets in a cgroup of the test's own, under the real probe. It needs root.
//!
//! The test process stands for the daemon. Its clients stay outside the cgroup, like users.

#![allow(dead_code, unused_imports, reason = "each test file uses a part")]

mod cgroup;
mod netns;
mod sockets;
mod watch;

use std::time::{Duration, Instant};

pub use cgroup::{Cgroup, FIXTURE, Nginx, Process, free_address, run};
pub use netns::Netns;
pub use sockets::{GET, OK, Pair, call, get, read_reply, reset};
pub use watch::{POLL_MARK, Seen, Watch, target};

/// Generous, since the tests also run on an emulated machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// `vm-test` says so. There a handshake takes longer than servers allow, if many come at once.
pub fn is_emulated() -> bool {
    std::env::var_os("EMULATED").is_some()
}

/// Whether the condition came true in time.
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// One watched service named `web`, whose both ends the test plays itself.
pub struct Stage {
    pub watch: Watch,
    pub listener: std::net::TcpListener,
    pub cgroup: Cgroup,
}

impl Stage {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut sre_capture::Target)) -> Self {
        let cgroup = Cgroup::new();
        let listener = cgroup.listen("127.0.0.1:0");
        let mut web = target("web", listener.local_addr().unwrap());
        configure(&mut web);
        Self {
            watch: Watch::start(&cgroup, vec![web]),
            listener,
            cgroup,
        }
    }

    pub fn connect(&self) -> Pair {
        Pair::open(&self.listener, self.listener.local_addr().unwrap())
    }
}

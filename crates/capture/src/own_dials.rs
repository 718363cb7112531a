//! The connections that this process is about to open, which are no traffic of the service's. The
//! probe can tell them by itself only if the daemon runs within the probed cgroup.

use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};

use crate::host::{SECOND, now_ns};

static DIALS: Mutex<Vec<(SocketAddr, u64)>> = Mutex::new(Vec::new());

/// Call it between `bind` and `connect`.
pub fn note_own_dial(from: SocketAddr) {
    let (now_ns, mut dials) = (
        now_ns(),
        DIALS.lock().unwrap_or_else(PoisonError::into_inner),
    );
    dials.retain(|&(_, at_ns)| now_ns.saturating_sub(at_ns) < 2 * SECOND);
    dials.push((from, now_ns));
}

/// Whether a SYN at this time was one of them.
pub fn claim(from: SocketAddr, syn_ns: u64) -> bool {
    let mut dials = DIALS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_it = |&(own, at_ns): &(SocketAddr, u64)| own == from && syn_ns.abs_diff(at_ns) < SECOND;
    let at = dials.iter().position(is_it);
    at.map(|at| dials.swap_remove(at)).is_some()
}

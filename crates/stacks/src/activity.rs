//! Whether a thread runs, waits in the middle of its work, or waits for work.

use std::collections::BTreeMap;

use nix::libc;
use procfs::process::{Process, Task};
use sre_model::{Frame, Origin, Thread, ThreadState};

use crate::Trace;

const MAX_THREADS: usize = 2000;

/// Servers wait in these for a client, a signal or a child.
const IDLE_CALLS: &[libc::c_long] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_pselect6,
    libc::SYS_rt_sigsuspend,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_wait4,
    libc::SYS_waitid,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_pause,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
];

/// Parts of the frames in which pools keep their workers. The kernel sees only a futex or a `poll`.
const IDLE_FRAMES: [&str; 13] = [
    "pthread_cond_",
    "pthread_join",
    "pthread_clockjoin",
    "Condvar",
    "Parker",
    "thread::park",
    "runtime.notesleep",
    "runtime.notetsleep",
    "runtime.sysmon",
    "ThreadPoolExecutor.getTask",
    "ForkJoinPool.awaitWork",
    "idleJobPoll",
    "/selectors.py",
];

/// A worker waits on a queue or a condition in its own loop. A request does so deeper down, as for
/// a connection of a pool.
const QUEUE_FRAMES: [&str; 5] = [
    "/threading.py",
    "ConditionObject.await",
    "CountDownLatch.await",
    "java.lang.Object.wait",
    "java.lang.Thread.sleep",
];

pub struct Activity {
    /// As this host knows it.
    pub tid: i32,
    pub state: ThreadState,
    /// It would not stop before its disk has answered.
    pub is_uninterruptible: bool,
    /// Its stack pointer and program counter, unless it runs.
    pub resting_at: Option<(u64, u64)>,
}

/// By [`Trace::tid`].
pub struct Activities(pub BTreeMap<i32, Activity>);

impl Activities {
    pub fn of(process: &Process) -> Self {
        let tasks = process.tasks().into_iter().flatten().flatten();
        Self(
            tasks
                .take(MAX_THREADS)
                .filter_map(|it| activity(&it))
                .collect(),
        )
    }

    pub fn judge(&self, traces: Vec<Trace>) -> Vec<Thread> {
        let threads = traces.into_iter().map(|Trace { tid, frames }| {
            let state = match tid.and_then(|it| self.0.get(&it)).map(|it| it.state) {
                Some(ThreadState::Waiting) | None if awaits_work(&frames) => ThreadState::Idle,
                state => state.unwrap_or(ThreadState::Waiting),
            };
            Thread { state, frames }
        });
        threads.filter(|it| !it.frames.is_empty()).collect()
    }

    /// For a process of one thread that has frames only while it serves a request.
    pub fn at_work(&self, frames: Vec<Frame>) -> Vec<Thread> {
        let state = match self.0.values().next().map(|it| it.state) {
            Some(ThreadState::Running) => ThreadState::Running,
            _ => ThreadState::Waiting,
        };
        Vec::from_iter((!frames.is_empty()).then_some(Thread { state, frames }))
    }
}

fn activity(task: &Task) -> Option<(i32, Activity)> {
    let status = task.status().ok()?;
    let path = format!("/proc/{}/task/{}/syscall", task.pid, task.tid);
    // The call's number, its arguments, which are passed over, and the two pointers.
    let call = std::fs::read_to_string(path).ok()?;
    let number = call.split(' ').next().and_then(|it| it.parse().ok());
    let mut pointers = (call.split_whitespace().rev())
        .map_while(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    let (pc, sp) = (pointers.next(), pointers.next());
    let activity = Activity {
        tid: task.tid,
        state: match number {
            None => ThreadState::Running,
            Some(number) if IDLE_CALLS.contains(&number) => ThreadState::Idle,
            Some(_) => ThreadState::Waiting,
        },
        is_uninterruptible: status.state.starts_with('D'),
        resting_at: sp.zip(pc),
    };
    Some((
        status.nspid.and_then(|mut it| it.pop()).unwrap_or(task.tid),
        activity,
    ))
}

fn awaits_work(frames: &[Frame]) -> bool {
    let is_among = |frame: &Frame, parts: &[&str]| {
        let frame = frame.to_string();
        parts.iter().any(|it| frame.contains(it))
    };
    let mut below = frames
        .iter()
        .take_while(|it| it.origin != Origin::Application);
    let depth = frames
        .iter()
        .filter(|it| it.origin != Origin::Runtime)
        .count();
    depth == 0
        || below.any(|it| is_among(it, &IDLE_FRAMES) || depth == 1 && is_among(it, &QUEUE_FRAMES))
}

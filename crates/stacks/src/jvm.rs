//! HotSpot, through the socket on which `jstack` asks it for a thread dump.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{OFlag, open, openat};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::stat::Mode;
use nix::unistd::{Gid, Pid, Uid, UnlinkatFlags, getegid, geteuid, setegid, seteuid, unlinkat};
use procfs::process::{Process, Status};
use sre_model::{Frame, Origin};

use crate::Trace;

const PATIENCE: Duration = Duration::from_secs(1);
const MAX_DUMP_BYTES: u64 = 32 << 20;
/// The protocol's version, the command, and three empty arguments.
const THREAD_DUMP: &[u8] = b"1\0threaddump\0\0\0\0";

const RUNTIME: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
const LIBRARIES: [&str; 12] = [
    "com.mysql.",
    "com.zaxxer.",
    "io.netty.",
    "io.undertow.",
    "jakarta.",
    "kotlin",
    "org.apache.",
    "org.eclipse.",
    "org.hibernate.",
    "org.postgresql.",
    "org.springframework.",
    "scala.",
];

pub fn traces(process: &Process) -> Result<Vec<Trace>> {
    let status = process.status()?;
    ensure!(!status.state.starts_with(['T', 't']), "it is stopped");
    // A link in a container's root would lead to this host's files.
    let tmp = open(
        format!("/proc/{}/root/tmp", process.pid).as_str(),
        OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW,
        Mode::empty(),
    )?;
    // The folder is the service's, and an older JVM answers only its own user.
    let own = (geteuid(), getegid());
    let socket = setegid(Gid::from_raw(status.egid))
        .and_then(|()| seteuid(Uid::from_raw(status.euid)))
        .map_err(anyhow::Error::from)
        .and_then(|()| attach(&tmp, &status));
    seteuid(own.0).and_then(|()| setegid(own.1))?;

    let mut socket = socket?;
    let peer = getsockopt(&socket, sockopt::PeerCredentials)?;
    ensure!(peer.pid() == process.pid, "another process has its socket");
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(THREAD_DUMP)?;
    let mut dump = Vec::new();
    socket.take(MAX_DUMP_BYTES).read_to_end(&mut dump)?;
    Ok(parse(&String::from_utf8_lossy(&dump)))
}

/// The JVM opens its socket when it gets SIGQUIT and finds a file of this name.
fn attach(tmp: &OwnedFd, status: &Status) -> Result<UnixStream> {
    let own_pid = (status.nspid.as_ref().and_then(|it| it.last())).unwrap_or(&status.pid);
    let path = format!("/proc/self/fd/{}/.java_pid{own_pid}", tmp.as_raw_fd());
    if let Ok(socket) = UnixStream::connect(&path) {
        return Ok(socket);
    }
    let catches_quit = status.sigcgt >> (Signal::SIGQUIT as u32 - 1) & 1 == 1;
    ensure!(catches_quit, "SIGQUIT would end it");
    let request = format!(".attach_pid{own_pid}");
    let flags = OFlag::O_CREAT | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    openat(tmp, request.as_str(), flags, Mode::S_IRUSR)?;
    let (signalled, began) = (
        kill(Pid::from_raw(status.pid), Signal::SIGQUIT),
        Instant::now(),
    );
    let mut socket = None;
    while signalled.is_ok() && socket.is_none() && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
        socket = UnixStream::connect(&path).ok();
    }
    unlinkat(tmp, request.as_str(), UnlinkatFlags::NoRemoveDir).ok();
    socket.context("it opens no socket")
}

/// A thread's name may hold a request's URL, so it is dropped. The report of deadlocks repeats
/// stacks, with no `nid`.
fn parse(dump: &str) -> Vec<Trace> {
    let traces = dump.split("\n\n").filter_map(|thread| {
        let id = thread.rsplit_once(" nid=")?.1.split(' ').next()?;
        let lines = thread.lines().filter_map(|it| it.strip_prefix("\tat "));
        Some(Trace {
            tid: match id.strip_prefix("0x") {
                Some(digits) => i32::from_str_radix(digits, 16).ok(),
                None => id.parse().ok(),
            },
            frames: lines.filter_map(frame).collect(),
        })
    });
    traces.collect()
}

/// From `java.lang.Thread.run(java.base@17/Thread.java:840)`.
fn frame(text: &str) -> Option<Frame> {
    let (function, source) = text.strip_suffix(')')?.rsplit_once('(')?;
    let source = source.rsplit('/').next()?.split_once(':');
    let is_in = |packages: &[&str]| packages.iter().any(|it| function.starts_with(it));
    // A lambda's class is generated, and has its address in its name.
    (!function.contains("$$Lambda")).then(|| {
        let origin = match (is_in(&RUNTIME), is_in(&LIBRARIES)) {
            (true, _) => Origin::Runtime,
            (_, true) => Origin::Library,
            _ => Origin::Application,
        };
        let line = source.and_then(|it| it.1.parse().ok());
        Frame::new(function, source.map(|it| it.0), line, origin)
    })
}

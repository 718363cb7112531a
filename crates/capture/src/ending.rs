//! How a process ends that is no child of ours.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;
use procfs::process::Process;
use sre_model::Ending;

pub struct ExitWatch {
    process: Process,
    pidfd: OwnedFd,
}

#[allow(unsafe_code, reason = "nix has no pidfd")]
impl ExitWatch {
    pub fn of(pid: i32) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        // SAFETY: the call takes two numbers.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
        // SAFETY: the descriptor is new, and nothing else owns it.
        let pidfd = (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as i32) })?;
        Some(Self { process, pidfd })
    }

    /// Before Linux 6.15 that is known only until its parent has collected it.
    pub fn ending(&self) -> Option<Ending> {
        let zombie = self
            .process
            .stat()
            .ok()
            .filter(|it| it.state == 'Z' && it.num_threads <= 1);
        let code = zombie
            .and_then(|it| it.exit_code)
            .or_else(|| self.collected())?;
        match WaitStatus::from_raw(Pid::from_raw(self.process.pid), code).ok()? {
            WaitStatus::Exited(_, status) => Some(Ending::Status(status)),
            WaitStatus::Signaled(_, signal, _) => Some(Ending::Signal(Signal::as_str(signal))),
            _ => None,
        }
    }

    fn collected(&self) -> Option<i32> {
        // SAFETY: it holds only numbers.
        let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
        info.mask = libc::PIDFD_INFO_EXIT.into();
        // SAFETY: the request names the size of `info`.
        let result =
            unsafe { libc::ioctl(self.pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) };
        (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_status_and_a_signal_are_told_apart() {
        for (script, expected) in [
            ("exit 3", Ending::Status(3)),
            ("kill $$", Ending::Signal("SIGTERM")),
        ] {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("read line; {script}")]);
            let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
            let witness = ExitWatch::of(child.id() as i32).unwrap();
            assert_eq!(witness.ending(), None);
            drop(child.stdin.take());
            while crate::processes::is_running(child.id()) {
                std::thread::yield_now();
            }
            assert_eq!(witness.ending(), Some(expected));
            child.wait().unwrap();
            let is_kept = crate::host::kernel_version().unwrap() >= (6, 15, 0);
            assert_eq!(witness.ending(), is_kept.then_some(expected));
        }
    }
}

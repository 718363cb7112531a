use std::io;
use std::path::PathBuf;

use crate::host::MINIMUM_KERNEL;

/// A verifier's log has thousands of lines, and ends with its reason.
const LAST_LINES: usize = 8;

/// Why the probe cannot run. Each message ends with its remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the probe lacks {}: run as root, or grant that with systemd's AmbientCapabilities= or with setcap",
        .0.join(", ")
    )]
    Rights(Vec<&'static str>),

    #[error(
        "the probe needs the features of Linux {major}.{minor}, and this is {}.{}, which refused to {step} ({cause}): upgrade the kernel",
        version.0, version.1, major = MINIMUM_KERNEL.0, minor = MINIMUM_KERNEL.1
    )]
    Kernel {
        version: (u8, u8),
        step: String,
        cause: String,
    },

    #[error("no cgroup v2 is mounted ({0}): run `mount -t cgroup2 none DIR`")]
    NoCgroups(io::Error),

    #[error(
        "cannot use {path} as a cgroup ({source}): set probe.cgroup to a directory under the cgroup v2 mount, or leave it out"
    )]
    Cgroup { path: PathBuf, source: io::Error },

    #[error(
        "the kernel refused to {step} ({cause}): it needs CONFIG_BPF_SYSCALL and CONFIG_CGROUP_BPF, and no container, seccomp filter or lockdown may forbid bpf()"
    )]
    Refused { step: String, cause: String },

    #[error(
        "cannot list sockets ({0}): load the tcp_diag and unix_diag modules, and allow AF_NETLINK"
    )]
    Sockets(io::Error),

    #[error("the probe watches at most {0} services: split them among several daemons")]
    TooManyTargets(u32),

    #[error(
        "cannot {step} ({source}): check that /proc is mounted, and the limits on files and threads"
    )]
    System {
        step: &'static str,
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn refused<E: std::error::Error>(step: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::Refused {
            step: step.to_owned(),
            cause: Self::describe(&error),
        }
    }

    /// The whole chain of causes on one line, since aya puts the errno last.
    pub(crate) fn describe(error: &impl std::error::Error) -> String {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let text = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
        let mut lines: Vec<&str> = text.lines().collect();
        // Newer verifiers follow their reason with figures for each function.
        lines.retain(|line| !line.starts_with("subprog "));
        if lines.len() > LAST_LINES + 1 {
            lines.drain(1..lines.len() - LAST_LINES);
        }
        lines.join(" | ")
    }

    pub(crate) fn system<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |source| Self::System {
            step,
            source: source.into(),
        }
    }
}

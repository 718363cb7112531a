//! Keeps uprobes on the libssl of every process of an `https` service, and of no other.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use aya::maps::{HashMap as KernelMap, MapData};
use aya::programs::ProgramError;
use aya::programs::uprobe::{UProbeLink, UProbeScope};
use foldhash::{HashMap, HashSet};
use procfs::process::{MMPermissions, MMapPath, Process};
use sre_ebpf::Session;
use sre_wire::Protocol;

use crate::probe::Probe;
use crate::topology::{ServiceId, Topology};
use crate::{Error, host, processes};

/// Programs and their functions. A connection is opened from inside one of the last five, so
/// those come last: nothing is opened that could not be followed to its end.
const HOOKS: [(&str, &str); 11] = [
    ("sre_free", "SSL_free"),
    ("sre_return", "SSL_do_handshake"),
    ("sre_return", "SSL_read"),
    ("sre_return", "SSL_read_ex"),
    ("sre_return", "SSL_write"),
    ("sre_return", "SSL_write_ex"),
    ("sre_write", "SSL_write"),
    ("sre_write_ex", "SSL_write_ex"),
    ("sre_read", "SSL_read"),
    ("sre_read_ex", "SSL_read_ex"),
    ("sre_handshake", "SSL_do_handshake"),
];

pub const ENDANGERED: &str = "Its TLS is timed by turns only, because on this kernel a return \
    probe can kill a process under seccomp: upgrade to Linux 6.12.14, 6.13.3 or later";

pub fn would_endanger(pid: u32) -> bool {
    let is_safe = host::kernel_version().is_ok_and(|v| !host::return_probes_trip_seccomp(v));
    !is_safe && processes::is_sandboxed(pid)
}

enum State {
    Unrelated,
    /// It may still load the library.
    WithoutLibrary,
    /// Empty if attaching failed, or was unsafe.
    Probed(#[allow(dead_code, reason = "dropping them detaches")] Vec<UProbeLink>),
}

pub struct Uprobes {
    processes: HashMap<u32, State>,
    sessions: KernelMap<MapData, [u64; 2], [u8; size_of::<Session>()]>,
    probe: Probe,
    has_warned_of_seccomp: bool,
}

impl Uprobes {
    pub fn new(mut probe: Probe) -> Result<Self, Error> {
        Ok(Self {
            processes: HashMap::default(),
            sessions: probe.take_map("SESSIONS")?,
            probe,
            has_warned_of_seccomp: false,
        })
    }

    /// Only new processes are examined, unless `reconsider` is set.
    pub fn follow(&mut self, topology: &Topology, reconsider: bool) {
        let https = topology
            .sites
            .iter()
            .filter(|site| site.target.protocol == Protocol::Https);
        let https: HashSet<ServiceId> = https.map(|site| site.id).collect();
        let running: HashSet<u32> = if https.is_empty() || !host::sees_host_processes() {
            HashSet::default()
        } else {
            processes::all().collect()
        };
        let serves_https = |pid| {
            topology
                .services_of(pid)
                .iter()
                .any(|id| https.contains(id))
        };

        // A process keeps its probes while it lives, since its connections rely on them.
        let stale: Vec<(u32, State)> = (self.processes)
            .extract_if(|pid, state| {
                !running.contains(pid) || reconsider && !matches!(state, State::Probed(_))
            })
            .collect();
        for pid in running {
            let state = match self.processes.get(&pid) {
                None if !serves_https(pid) => State::Unrelated,
                None | Some(State::WithoutLibrary) => self.examine(pid),
                Some(_) => continue,
            };
            self.processes.insert(pid, state);
        }
        // Detaching is slow, so it comes after the new processes have been served.
        if stale
            .iter()
            .any(|(_, state)| matches!(state, State::Probed(_)))
        {
            drop(stale);
            self.forget_orphaned_sessions();
        }
    }

    fn examine(&mut self, pid: u32) -> State {
        let Some(library) = libssl(pid) else {
            return State::WithoutLibrary;
        };
        if would_endanger(pid) {
            if !std::mem::replace(&mut self.has_warned_of_seccomp, true) {
                tracing::warn!(pid, "a service's libssl is left alone. {ENDANGERED}");
            }
            return State::Probed(Vec::new());
        }
        let links = HOOKS
            .iter()
            .map(|&hook| self.attach(hook, &library, pid))
            .collect();
        State::Probed(match links {
            Ok(links) => links,
            Err(error) => {
                if processes::is_running(pid) {
                    let error = Error::describe(&error);
                    tracing::warn!(
                        pid,
                        error,
                        "cannot probe libssl, so TLS is timed by turns only: \
                         that takes CAP_SYS_ADMIN, CONFIG_UPROBE_EVENTS and OpenSSL 1.1.1 or later"
                    );
                }
                Vec::new()
            }
        })
    }

    fn attach(
        &mut self,
        (program, function): (&str, &str),
        library: &Path,
        pid: u32,
    ) -> Result<UProbeLink, ProgramError> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid).expect("/proc has no process 0"));
        let program = self.probe.uprobe(program)?;
        let link = program.attach(function, library, scope)?;
        program.take_link(link)
    }

    /// A process that is killed frees nothing.
    fn forget_orphaned_sessions(&mut self) {
        let is_orphan = |&[pid, _]: &[u64; 2]| !self.processes.contains_key(&(pid as u32));
        let orphans: Vec<[u64; 2]> = self.sessions.keys().flatten().filter(is_orphan).collect();
        for key in orphans {
            // It can only be missing already.
            let _ = self.sessions.remove(&key);
        }
    }
}

/// The very file that the process has mapped, even in a container or after an upgrade.
fn libssl(pid: u32) -> Option<PathBuf> {
    let maps = Process::new(pid as i32).ok()?.maps().ok()?;
    let code = maps.into_iter().find(|map| {
        let MMapPath::Path(path) = &map.pathname else {
            return false;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Python's wheels add a hash to the name. NSS's libssl3.so is another library.
        (name.starts_with("libssl.so") || name.starts_with("libssl-"))
            && map.perms.contains(MMPermissions::EXECUTE)
    })?;
    let (start, end) = code.address;
    Some(format!("/proc/{pid}/map_files/{start:x}-{end:x}").into())
}

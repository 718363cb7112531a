//! Keeps uprobes on the TLS library of every process of an `https` service, and of no other.

mod go;
mod go_function;
mod hooks;
mod openssl;

use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aya::maps::{HashMap as KernelMap, MapData};
use aya::programs::ProgramError;
use aya::programs::uprobe::{UProbeLink, UProbeScope};
use foldhash::{HashMap, HashSet};
use procfs::process::{MMPermissions, MMapPath, Process};
use sre_ebpf::{Session, hint};
use sre_wire::Protocol;

use self::hooks::Hook;
use crate::probe::Probe;
use crate::topology::{ServiceId, Topology};
use crate::{Error, host, processes};

const MAX_KNOWN_FILES: usize = 256;

pub const ENDANGERED: &str = "Its TLS is timed by turns only, because on this kernel a return \
    probe can kill a process under seccomp: upgrade to Linux 6.12.14, 6.13.3 or later";

pub fn would_endanger(pid: u32) -> bool {
    let is_safe = host::kernel_version().is_ok_and(|v| !host::return_probes_trip_seccomp(v));
    !is_safe && processes::is_sandboxed(pid)
}

/// Device, inode and time of change.
type FileVersion = (u64, u64, i64);

enum State {
    Unrelated,
    /// It may still load the library.
    WithoutLibrary,
    /// Empty if attaching failed, or was unsafe.
    Probed(#[allow(dead_code, reason = "dropping them detaches")] Vec<UProbeLink>),
}

pub struct Uprobes {
    services: HashSet<ServiceId>,
    processes: HashMap<u32, State>,
    sessions: KernelMap<MapData, [u64; 2], [u8; size_of::<Session>()]>,
    files: HashMap<FileVersion, Option<Arc<[Hook]>>>,
    probe: Probe,
    has_warned_of_seccomp: bool,
}

impl Uprobes {
    pub fn new(mut probe: Probe) -> Result<Self, Error> {
        Ok(Self {
            services: HashSet::default(),
            processes: HashMap::default(),
            sessions: probe.take_map("SESSIONS")?,
            files: HashMap::default(),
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
        let affordable = https.filter(|site| site.skimmed < hint::PARTS);
        let https: HashSet<ServiceId> = affordable.map(|site| site.id).collect();
        let has_others = https != self.services;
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

        // A process keeps its probes while its service wants them, since its connections rely on them.
        let stale: Vec<(u32, State)> = (self.processes)
            .extract_if(|pid, state| {
                !running.contains(pid)
                    || match state {
                        State::Probed(_) => has_others && !serves_https(*pid),
                        _ => reconsider || has_others,
                    }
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
        self.services = https;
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
        let program = PathBuf::from(format!("/proc/{pid}/exe"));
        let Some((library, hooks)) =
            (self.hooks_in(program)).or_else(|| self.hooks_in(libssl(pid)?))
        else {
            return State::WithoutLibrary;
        };
        if hooks.iter().any(Hook::is_return_probe) && would_endanger(pid) {
            if !std::mem::replace(&mut self.has_warned_of_seccomp, true) {
                tracing::warn!(pid, "a service's OpenSSL is left alone. {ENDANGERED}");
            }
            return State::Probed(Vec::new());
        }
        let links = hooks
            .iter()
            .map(|hook| self.attach(hook, &library, pid))
            .collect();
        State::Probed(match links {
            Ok(links) => links,
            Err(error) => {
                if processes::is_running(pid) {
                    let error = Error::describe(&error);
                    tracing::warn!(
                        pid,
                        error,
                        "cannot probe its TLS library, so TLS is timed by turns only: \
                         that takes CAP_SYS_ADMIN and CONFIG_UPROBE_EVENTS"
                    );
                }
                Vec::new()
            }
        })
    }

    fn hooks_in(&mut self, path: PathBuf) -> Option<(PathBuf, Arc<[Hook]>)> {
        let file = path.metadata().ok()?;
        if self.files.len() == MAX_KNOWN_FILES {
            self.files.clear();
        }
        let known = self.files.entry((file.dev(), file.ino(), file.ctime()));
        let hooks = known.or_insert_with(|| hooks::find(&path).map(Arc::from));
        Some((path, hooks.clone()?))
    }

    fn attach(
        &mut self,
        hook: &Hook,
        library: &Path,
        pid: u32,
    ) -> Result<UProbeLink, ProgramError> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid).expect("/proc has no process 0"));
        let program = self.probe.uprobe(hook.program)?;
        let link = program.attach(hook.offset, library, scope)?;
        program.take_link(link)
    }

    /// A process that is killed frees nothing.
    fn forget_orphaned_sessions(&mut self) {
        let is_orphan = |&[pid, _]: &[u64; 2]| {
            !matches!(self.processes.get(&(pid as u32)), Some(State::Probed(_)))
        };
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

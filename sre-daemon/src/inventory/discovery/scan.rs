//! What runs inside a cgroup at one moment, as services.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use procfs::process::Process;
use sre_capture::Address;

use super::binding::workload_of;
use crate::config::Handle;
use crate::inventory::process::usable_name;
use crate::inventory::{HostProcess, Socket};
use crate::runtimes::Runtimes;

/// A master process, with its workers.
#[derive(Clone, Debug)]
pub struct Discovered {
    /// What its owner would call it.
    pub label: String,
    /// That is its runtime's, and not its program's.
    pub has_owners_label: bool,
    /// Names that are already stored go by this: its container's own name, or else its unit or program.
    pub plain_label: String,
    pub runtime: Option<Handle>,
    /// Further names that it answers to, its program's first.
    pub aliases: Vec<String>,
    pub master: HostProcess,
    /// Of a server: a digest of how it was started.
    pub launch: Option<u64>,
    pub pids: Vec<u32>,
    /// A worker has none.
    pub addresses: Vec<Address>,
    pub netns: Option<PathBuf>,
}

impl Discovered {
    fn new(master: HostProcess, runtimes: &Runtimes) -> Self {
        let (of_owner, program) = (master.owner_label(), master.program_label());
        let workload = workload_of(&master, runtimes);
        let has_owners_label = of_owner.is_some() || workload.is_some();
        let label = of_owner.unwrap_or_else(|| usable_name(&program));
        let common = master.program.common_name().map(String::from);
        let unit = master
            .owner
            .as_ref()
            .and_then(|it| it.unit())
            .map(String::from);
        let is_the_units = unit.as_ref().is_some_and(|it| it.starts_with(&label));
        let plain_label = match &workload {
            Some(it) if it.id.is_some() => usable_name(&it.own_name),
            _ => (common.clone().filter(|_| label == program && !is_the_units)).unwrap_or(label),
        };
        let of_container = workload
            .iter()
            .filter(|it| it.id.is_some())
            .map(|it| it.own_name.clone());
        Self {
            label: (workload.as_ref())
                .map_or_else(|| plain_label.clone(), |it| usable_name(&it.name)),
            has_owners_label,
            plain_label,
            runtime: (workload.as_ref()).map(|it| it.parent.clone().unwrap_or(it.handle.clone())),
            launch: None,
            aliases: [program]
                .into_iter()
                .chain(common)
                .chain(unit)
                .chain(of_container)
                .collect(),
            pids: vec![master.pid.unsigned_abs()],
            addresses: Vec::new(),
            netns: None,
            master,
        }
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.label == name || self.aliases.iter().any(|it| it == name)
    }
}

/// Replicas differ in at least one of these. Should a new build hash otherwise, each service is
/// still known by its address.
fn launch_of(pid: i32) -> Option<u64> {
    let mut digest = DefaultHasher::new();
    for file in ["cgroup", "cmdline", "environ"] {
        std::fs::read(format!("/proc/{pid}/{file}"))
            .ok()?
            .hash(&mut digest);
    }
    std::fs::read_link(format!("/proc/{pid}/cwd"))
        .ok()?
        .hash(&mut digest);
    Some(digest.finish())
}

/// The listeners of one master are one service, as are those of several that share an address.
pub fn servers(sockets: &[Socket], runtimes: &Runtimes) -> Vec<Discovered> {
    let mut servers: Vec<Discovered> = Vec::new();
    for socket in sockets
        .iter()
        .filter(|it| !it.holder.program.is_infrastructure())
    {
        let master = socket.holder.clone().master();
        let is_same = |it: &Discovered| {
            it.master.pid == master.pid
                || it.addresses.contains(&socket.address)
                    && is_same_namespace(&it.netns, &socket.netns)
        };
        let at = servers.iter().position(is_same).unwrap_or_else(|| {
            servers.push(Discovered {
                netns: socket.netns.clone(),
                launch: launch_of(master.pid),
                ..Discovered::new(master.clone(), runtimes)
            });
            servers.len() - 1
        });
        if !servers[at]
            .addresses
            .iter()
            .any(|it| overlap(it, &socket.address))
        {
            servers[at].addresses.push(socket.address.clone());
        }
    }
    servers
}

/// Whether a client of one may reach the other.
pub fn overlap(one: &Address, other: &Address) -> bool {
    match (one, other) {
        (Address::Tcp(one), Address::Tcp(other)) => {
            one == other
                || one.port() == other.port()
                    && (one.ip().is_unspecified() || other.ip().is_unspecified())
        }
        (Address::Unix(one), Address::Unix(other)) => {
            one == other
                || one
                    .canonicalize()
                    .is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
        }
        _ => false,
    }
}

pub fn is_same_namespace(one: &Option<PathBuf>, other: &Option<PathBuf>) -> bool {
    let inode = |path: &Option<PathBuf>| {
        let path = path.as_deref().unwrap_or("/proc/self/ns/net".as_ref());
        path.metadata().ok().map(|it| it.ino())
    };
    one == other || inode(one).is_some_and(|one| Some(one) == inode(other))
}

/// The processes that belong to no server and to nobody's terminal, and that `is_worker` picks.
/// Those with one name are one service.
pub fn workers(
    pids: &[i32],
    servers: &[Discovered],
    runtimes: &Runtimes,
    mut is_worker: impl FnMut(&HostProcess) -> bool,
) -> Vec<Discovered> {
    let masters: HashSet<i32> = servers.iter().map(|it| it.master.pid).collect();
    let processes_of = HostProcess::all_of(pids.iter().copied());
    let parents: HashMap<i32, i32> = processes_of.iter().map(|it| (it.pid, it.parent)).collect();
    let mut workers: BTreeMap<String, Discovered> = BTreeMap::new();
    for resident in processes_of {
        let lineage = std::iter::successors(Some(resident.pid), |pid| parents.get(pid).copied());
        if resident.has_terminal
            || resident.program.is_infrastructure()
            || lineage
                .take(parents.len() + 1)
                .any(|pid| masters.contains(&pid))
            || !is_worker(&resident)
        {
            continue;
        }
        let worker = Discovered::new(resident.master(), runtimes);
        let (pid, known) = (
            worker.pids[0],
            workers.entry(worker.label.clone()).or_insert(worker),
        );
        if !known.pids.contains(&pid) {
            known.pids.push(pid);
        }
    }
    workers.into_values().collect()
}

/// Tells whether a process holds a connection to one of these listeners.
pub fn is_client_of(sockets: &[Socket]) -> impl FnMut(&HostProcess) -> bool {
    let sockets = Vec::from_iter(
        sockets
            .iter()
            .filter(|it| !it.holder.program.is_infrastructure()),
    );
    let ports: HashSet<u16> = sockets.iter().filter_map(|it| it.port()).collect();
    let files = Vec::from_iter(sockets.iter().map(|it| it.inode));
    let mut clients: HashSet<u64> = sre_capture::unix_clients(&files)
        .into_iter()
        .flatten()
        .collect();
    let mut namespaces = HashSet::new();
    move |resident| {
        let held = Vec::from_iter(sre_capture::sockets_of(resident.pid as u32).map(|it| it.1));
        if !held.is_empty()
            && let Ok(process) = Process::new(resident.pid)
            && namespaces.insert(std::fs::read_link(format!("/proc/{}/ns/net", resident.pid)).ok())
        {
            let connections = [process.tcp(), process.tcp6()]
                .into_iter()
                .flatten()
                .flatten();
            clients.extend(
                connections
                    .filter(|it| ports.contains(&it.remote_address.port()))
                    .map(|it| it.inode),
            );
        }
        held.iter().any(|inode| clients.contains(inode))
    }
}

//! Takes one look at the Unix listeners and their clients.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::listing::{self, Binding, UnixListener};
use super::ownership::Ownership;
use crate::host::{self, MILLISECOND, SECOND};
use crate::namespace::Namespace;
use crate::topology::{ServiceId, Topology};

/// A connection that lasts for one request is seldom caught. So samples come often for a while
/// after a listener or a service appears, as far as their cost allows.
const EAGER_FOR_NS: u64 = 60 * SECOND;
const EAGER_EVERY_NS: u64 = 20 * MILLISECOND;
const REST: u64 = 100;

/// The journal, syslog, D-Bus and name services, which any process may be connected to.
const AMBIENT: [&str; 9] = [
    "run/systemd",
    "run/dbus",
    "run/nscd",
    "run/avahi-daemon",
    "run/samba/winbindd",
    "run/nslcd",
    "dev/log",
    "lib/sss",
    "@/tmp/dbus",
];

#[derive(Clone, Copy, Default)]
pub struct Queue {
    pub waiting: u32,
    pub oldest_ns: u64,
}

impl Queue {
    pub fn add(&mut self, other: Self) {
        if other.waiting > 0 {
            self.waiting += other.waiting;
            self.oldest_ns = self.oldest_ns.max(other.oldest_ns);
        }
    }

    /// Where requests are read, most of the queue is among those that are known to wait.
    pub fn with(&self, known: u32, is_read: bool) -> u32 {
        if is_read {
            known.max(self.waiting)
        } else {
            known + self.waiting
        }
    }

    pub fn oldest_ms(&self) -> Option<f64> {
        (self.waiting > 0).then(|| self.oldest_ns as f64 / 1e6)
    }
}

/// One listener at one moment.
pub struct Sighting {
    pub name: PathBuf,
    pub service: Option<ServiceId>,
    /// The hooks report its requests.
    pub is_read: bool,
    /// Of all its clients.
    pub queue: Queue,
    /// The part of the backlog whose clients have given up, and so can't be named.
    pub abandoned: Queue,
    pub is_full: bool,
    pub callers: HashMap<ServiceId, Queue>,
}

/// How long each queue has gone without shrinking, by inode.
#[derive(Default)]
struct Ages(HashMap<u64, (u32, u64)>);

impl Ages {
    fn carry(&mut self, before: &Self, inode: u64, length: u32, now_ns: u64) -> u64 {
        let unrelieved = before.0.get(&inode).filter(|(was, _)| *was <= length);
        let since_ns = unrelieved.map_or(now_ns, |&(_, since_ns)| since_ns);
        if length > 0 {
            self.0.insert(inode, (length, since_ns));
        }
        now_ns - since_ns
    }
}

pub struct Sampler {
    ownership: Ownership,
    topology: Arc<Topology>,
    ages: Ages,
    listeners: HashSet<u64>,
    eager_until_ns: u64,
    cost_ns: u64,
}

impl Sampler {
    pub fn new(cgroup: PathBuf) -> Self {
        Self {
            ownership: Ownership::new(cgroup),
            topology: Arc::default(),
            ages: Ages::default(),
            listeners: HashSet::default(),
            eager_until_ns: 0,
            cost_ns: 0,
        }
    }

    /// When to sample again, if sooner than the next survey will do.
    pub fn eagerness(&self) -> Option<Duration> {
        let is_eager = host::now_ns() < self.eager_until_ns && !self.listeners.is_empty();
        is_eager.then(|| Duration::from_nanos(EAGER_EVERY_NS.max(REST * self.cost_ns)))
    }

    pub fn sample(
        &mut self,
        namespaces: &[&Namespace],
        topology: &Arc<Topology>,
    ) -> io::Result<Vec<Sighting>> {
        let (now_ns, started_ns) = (host::now_ns(), host::thread_time_ns());
        let target_at = |listener: &UnixListener| {
            let mut sites = topology.sites.iter();
            sites
                .find(|site| site.inodes.contains(&listener.inode))
                .map(|site| site.id)
        };
        let mut listeners = listing::listeners(namespaces)?;
        listeners.retain(|listener| !is_ambient(&listener.name) || target_at(listener).is_some());
        self.follow(&listeners, topology, now_ns);
        let clients = clients_of(&listeners, namespaces)?;
        self.cost_ns = host::thread_time_ns() - started_ns;

        let in_use = listeners
            .iter()
            .filter(|l| clients.contains_key(&l.binding));
        let connected = clients.values().flatten().map(|client| client.inode);
        let wanted: Vec<u64> = in_use.map(|l| l.inode).chain(connected).collect();
        let open = wanted.iter().chain(&self.listeners).copied().collect();
        self.ownership.update(&wanted, &open, topology);

        let before = std::mem::take(&mut self.ages);
        let sight = |listener: UnixListener| {
            let holding = self.ownership.of(listener.inode);
            let mut sighting = Sighting {
                service: target_at(&listener).or(holding.and_then(|holding| holding.owner)),
                is_read: topology.unix_server(listener.cookie).is_some(),
                queue: Queue::default(),
                abandoned: Queue {
                    waiting: listener.pending,
                    oldest_ns: (self.ages).carry(&before, listener.inode, listener.pending, now_ns),
                },
                is_full: listener.is_full,
                callers: HashMap::default(),
                name: listener.name,
            };
            for client in clients.get(&listener.binding).into_iter().flatten() {
                let length = client.unread.unwrap_or(1);
                let queue = Queue {
                    waiting: (length > 0).into(),
                    oldest_ns: self.ages.carry(&before, client.inode, length, now_ns),
                };
                let abandoned = &mut sighting.abandoned.waiting;
                *abandoned = abandoned.saturating_sub(client.unread.is_none().into());
                sighting.queue.add(queue);
                let caller = self
                    .ownership
                    .of(client.inode)
                    .and_then(|h| h.services.first());
                if let Some((caller, holding)) = caller.zip(holding)
                    && !holding.services.contains(caller)
                    && sighting.service != Some(*caller)
                {
                    sighting.callers.entry(*caller).or_default().add(queue);
                }
            }
            sighting.queue.add(sighting.abandoned);
            sighting
        };
        Ok(listeners.into_iter().map(sight).collect())
    }

    fn follow(&mut self, listeners: &[UnixListener], topology: &Arc<Topology>, now_ns: u64) {
        let inodes: HashSet<u64> = listeners.iter().map(|listener| listener.inode).collect();
        let new_owners = !topology.has_same_owners(&self.topology);
        if new_owners {
            self.ownership.forget();
        }
        if new_owners || !inodes.is_subset(&self.listeners) {
            self.eager_until_ns = now_ns + EAGER_FOR_NS;
        }
        (self.listeners, self.topology) = (inodes, topology.clone());
    }
}

struct UnixClient {
    inode: u64,
    /// What it has sent that the listener's end has not read. None until it is accepted.
    unread: Option<u32>,
}

fn clients_of(
    listeners: &[UnixListener],
    namespaces: &[&Namespace],
) -> io::Result<HashMap<Binding, Vec<UnixClient>>> {
    let mut clients: HashMap<Binding, Vec<UnixClient>> = HashMap::default();
    if listeners.iter().any(|listener| listener.pending > 0) {
        let backlogs = listing::backlogs(namespaces);
        for listener in listeners {
            for &inode in backlogs.get(&listener.inode).into_iter().flatten() {
                let client = UnixClient {
                    inode,
                    unread: None,
                };
                clients
                    .entry(listener.binding.clone())
                    .or_default()
                    .push(client);
            }
        }
    }
    if !listeners.is_empty() {
        let bindings: HashSet<&Binding> = listeners.iter().map(|l| &l.binding).collect();
        for accepted in listing::accepted(namespaces)? {
            if bindings.contains(&accepted.binding) {
                let (inode, unread) = (accepted.client, Some(accepted.unread));
                clients
                    .entry(accepted.binding)
                    .or_default()
                    .push(UnixClient { inode, unread });
            }
        }
    }
    Ok(clients)
}

fn is_ambient(name: &Path) -> bool {
    let name = name.to_string_lossy();
    let name = name
        .strip_prefix("/var")
        .unwrap_or(&name)
        .trim_start_matches('/');
    let is_a_users_own =
        name.starts_with("run/user/") && (name.ends_with("/bus") || name.contains("/systemd/"));
    is_a_users_own || AMBIENT.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_every_process_is_connected_to_is_no_dependency() {
        for name in [
            "/run/systemd/journal/stdout",
            "/var/run/nscd/socket",
            "/dev/log",
            "/run/user/7/bus",
        ] {
            assert!(is_ambient(Path::new(name)), "{name}");
        }
        for name in [
            "/run/php/php-fpm.sock",
            "/var/run/postgresql/.s.PGSQL.5432",
            "/run/user/7/app.sock",
        ] {
            assert!(!is_ambient(Path::new(name)), "{name}");
        }
    }
}

//! Drains every source into one tick.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sre_capture::{ServiceLoad, Traffic};
use sre_model::{CauseKind, Change, Now, Poll, Resource, Sample, Signal, Tick};

use super::certificate::Validity;
use super::files::WatchedFiles;
use super::host::HostReader;
use super::inbox::{Inbox, Received};
use super::merge::Merger;
use super::network::Network;
use super::ping::Ping;
use super::presence::Presence;
use super::probe::Probe;
use super::processes::{Around, ServiceProcesses, Unheard, unheard_around};
use super::runtime::RuntimeWatch;
use super::visibility::Visibility;
use crate::config::{Balancer, Handle, Service};
use crate::inventory::Inventory;
use crate::inventory::readers::{DEADLINE, Readers, Source};
use crate::sources::logs::{LogSource, Logs};
use crate::support::locked;

/// A discovered worker that ends sooner may have been a job.
const LONGEST_JOB: Duration = Duration::from_hours(1);

/// What the deciding half knows of a service that bears on how it is sampled.
#[derive(Clone, Copy)]
pub struct Handling {
    pub drained: bool,
    /// The daemon has only just started its process, so it is not down.
    pub launching: bool,
    pub in_doubt: bool,
}

/// What is kept of a service from tick to tick.
#[derive(Default)]
pub struct Sampled {
    /// The latest value of each signal that is one number.
    pub readings: BTreeMap<Signal, f64>,
    pub warning: Option<String>,
    pub processes: ServiceProcesses,
    pub visibility: Visibility,
    presence: Presence,
    runtime: RuntimeWatch,
    network: Network,
    was_in_doubt: bool,
    certificate: Option<Validity>,
}

pub struct Sampler {
    pub probe: Probe,
    pub merger: Merger,
    /// The latest.
    pub tick: Tick,
    pub services: HashMap<String, Sampled>,
    /// The processes that the inventory names may have been replaced since.
    pub is_inventory_late: bool,
    readers: Readers,
    host: HostReader,
    files: WatchedFiles,
    unheard: Source<(), Unheard>,
}

impl Sampler {
    pub fn start(inventory: &Inventory, poll_mark: &str) -> anyhow::Result<Self> {
        Ok(Self {
            probe: Probe::start(inventory, poll_mark)?,
            merger: Merger::default(),
            tick: Tick::default(),
            services: HashMap::new(),
            is_inventory_late: false,
            readers: Readers::default(),
            host: HostReader::new(&inventory.config.data_dir),
            files: WatchedFiles::default(),
            unheard: Source::default(),
        })
    }

    /// Makes the next tick.
    pub fn sample(
        &mut self,
        inventory: &Inventory,
        (now, at): (Now, Duration),
        (traffic, received): (&Traffic, &Received),
        (inbox, logs): (&Inbox, &Logs),
        handling: impl Fn(&str) -> Handling,
    ) -> Vec<Change> {
        let interval = at.saturating_sub(self.tick.at);
        let mut samples =
            self.merger
                .samples(inventory, (now.wall, interval), traffic, received, |name| {
                    handling(name).drained
                });
        self.hear(traffic);
        let loads: HashMap<&String, &ServiceLoad> = traffic
            .services
            .iter()
            .map(|it| (&it.service, it))
            .collect();
        let warnings: HashMap<&String, &String> = received
            .warnings
            .iter()
            .map(|((name, _), it)| (name, it))
            .collect();
        let mut changes = self.hear_runtimes(inventory);
        self.read_host(inventory, &loads, &samples, |name| handling(name).in_doubt);
        let changed = self.files.changed(inventory).into_iter();
        changes.extend(changed.map(|(name, what)| Change::version(&name, &what)));
        let (mut logged, mut is_doubt_new) = (logs.take_readings(), false);
        for service in inventory.services() {
            let (name, handling) = (&service.name, handling(&service.name));
            let Some(sample) = samples.get_mut(name) else {
                continue;
            };
            sample
                .readings
                .extend(logged.remove(name).into_iter().flatten());
            sample.lock = received
                .locks
                .get(name)
                .filter(|_| handling.in_doubt)
                .cloned();
            let sampled = self.services.entry(name.clone()).or_default();
            let own = sampled.observe(service, loads.get(name).copied(), handling, sample);
            let is_present = sampled.presence.present.unwrap_or(sample.up);
            (sampled.runtime).add_to(sample, service, is_present, inventory.grace_of(service));
            (sampled.runtime).ask_again(handling.in_doubt, &inventory.runtimes);
            sampled.certificate = received
                .certificates
                .get(name)
                .copied()
                .or(sampled.certificate);
            // A service's limits come all in one sample.
            if let Some(validity) = sampled
                .certificate
                .filter(|_| !sample.limits.is_empty() || sampled.processes.master().is_none())
            {
                validity.add_to(sample, now.wall);
            }
            if sample.processes.is_some_and(|it| !it.alive) {
                sampled.readings.clear();
            }
            sampled.readings.extend(&sample.readings);
            let warning = warnings.get(name).map(|&it| it.clone());
            sampled.warn(
                service,
                warning.or_else(|| self.files.warning(service)),
                handling.launching || sample.intent.is_planned(),
            );
            is_doubt_new |= !std::mem::replace(&mut sampled.was_in_doubt, handling.in_doubt)
                && handling.in_doubt
                || !own.is_empty();
            changes.extend(own);
        }
        let doubted = self.services.iter().filter(|(_, it)| it.was_in_doubt);
        *locked(&inbox.doubted) = doubted.map(|(name, _)| name.clone()).collect();
        if is_doubt_new {
            inbox.doubt.send_replace(());
        }
        self.tell_of_each_disk_once(inventory, &mut samples, |name| handling(name).in_doubt);
        logs.follow(inventory.services().iter().map(|service| {
            LogSource::of(
                service,
                self.services
                    .get(&service.name)
                    .and_then(|it| it.processes.master()),
                inventory,
            )
        }));
        self.tick = Tick {
            at,
            services: samples,
            host: self.host.read(interval),
        };
        changes
    }

    /// It only reads what the runtimes' threads have last written.
    fn hear_runtimes(&mut self, inventory: &Inventory) -> Vec<Change> {
        let changes = inventory.services().iter().flat_map(|service| {
            let sampled = self.services.entry(service.name.clone()).or_default();
            let answer = service
                .found
                .runtime
                .as_ref()
                .map(|it| inventory.runtimes.latest(it));
            sampled.presence.is_used |= service.is_granted();
            (sampled.runtime).hear(&service.name, answer.unwrap_or_default())
        });
        changes.collect()
    }

    /// Asks for all that takes a look at files or processes, and waits for it until the deadline.
    fn read_host(
        &mut self,
        inventory: &Inventory,
        loads: &HashMap<&String, &ServiceLoad>,
        samples: &BTreeMap<String, Sample>,
        in_doubt: impl Fn(&str) -> bool,
    ) {
        let around = Arc::new(Around {
            shared_cgroups: self.shared_cgroups(),
            unheard: self.unheard.take_fresh().unwrap_or_default(),
            watched_cgroup: inventory.config.probe.cgroup.clone(),
        });
        self.host.ask(&self.readers);
        self.files.ask(inventory, &self.readers);
        let mut doubted = Vec::new();
        for service in inventory.services() {
            let name = &service.name;
            let Sampled {
                presence,
                processes,
                runtime,
                ..
            } = self.services.entry(name.clone()).or_default();
            let found = service.found.pids.as_ref();
            presence.update(
                found.filter(|_| !self.is_inventory_late),
                loads.get(name).copied(),
            );
            processes.is_read_closely = in_doubt(name)
                || samples.get(name).and_then(|it| it.poll) > Some(Poll::Healthy)
                || presence.present == Some(false)
                || processes.is_stopped();
            processes.is_full = samples
                .get(name)
                .is_some_and(|it| it.failures.of_connections > 0.0);
            processes.main_pid = runtime.workload.as_ref().and_then(|it| it.main_pid);
            processes.ask(service, &presence.pids, &around, &self.readers);
            doubted.extend(processes.master().filter(|_| processes.is_read_closely));
        }
        if !doubted.is_empty() {
            (self.unheard).ask(&self.readers, move |()| unheard_around(&doubted));
        }
        self.readers.run(DEADLINE);
    }

    fn hear(&mut self, traffic: &Traffic) {
        for route in &traffic.routes {
            if let Some(sampled) = self.services.get_mut(&route.service) {
                sampled.visibility.hear(route);
                sampled.presence.is_used = true;
            }
        }
        for edge in &traffic.edges {
            (self.services.get_mut(&edge.callee).into_iter())
                .for_each(|it| it.presence.is_used = true);
        }
    }

    fn shared_cgroups(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let repeated = self
            .services
            .values()
            .filter_map(|it| it.processes.cgroup())
            .filter(|&it| !seen.insert(it));
        BTreeSet::from_iter(repeated)
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// A disk that fills is one warning: of the service that can do something about it, or else of
    /// the one with most to lose. It still explains the trouble of any other.
    fn tell_of_each_disk_once(
        &self,
        inventory: &Inventory,
        samples: &mut BTreeMap<String, Sample>,
        in_doubt: impl Fn(&str) -> bool,
    ) {
        let disk = |it: &sre_model::Limit| {
            matches!(it.resource, Resource::Disk | Resource::Inodes)
                .then(|| (it.generation, it.place.clone()))
        };
        let mut keepers = HashMap::new();
        for service in inventory.services() {
            let can_act = service
                .remedies
                .runbooks
                .iter()
                .any(|it| it.when.contains(&CauseKind::DiskFull));
            let claim = (
                can_act,
                samples
                    .get(&service.name)
                    .is_some_and(|it| it.role.holds_data()),
                &service.name,
            );
            for disk in self
                .services
                .get(&service.name)
                .iter()
                .flat_map(|it| &it.processes.limits)
                .filter_map(disk)
            {
                let keeper = keepers.entry(disk).or_insert(claim);
                *keeper = claim.max(*keeper);
            }
        }
        for (name, sample) in samples.iter_mut().filter(|(name, _)| !in_doubt(name)) {
            sample.limits.retain(|it| {
                disk(it)
                    .and_then(|disk| keepers.get(&disk))
                    .is_none_or(|keeper| keeper.2 == name)
            });
        }
    }

    /// The processes that hold its listener, or last did, with their start times.
    pub fn holders(&self, service: &str) -> Vec<(i32, u64)> {
        (self.services.get(service)).map_or_else(Vec::new, |it| it.processes.holders())
    }

    /// The services that would be missed.
    pub fn used(&self) -> BTreeSet<String> {
        self.services
            .iter()
            .filter(|(_, it)| it.presence.is_used)
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn forget(&mut self, service: &str) {
        self.services.remove(service);
        self.merger.forget(service);
    }
}

impl Sampled {
    fn observe(
        &mut self,
        service: &Service,
        load: Option<&ServiceLoad>,
        handling: Handling,
        sample: &mut Sample,
    ) -> Vec<Change> {
        let started = self.presence.has_started;
        sample.has_started = started;
        let (changed, has_new_workers) = self.processes.take(&self.presence.pids, sample);
        // The daemon reloads this one itself, to steer it.
        let is_steered = matches!(service.balancing.balancer, Some(Balancer::Nginx(_)));
        let reloaded = has_new_workers && !started && !is_steered;
        self.presence.is_used |=
            service.place.address.is_none() && self.processes.age() >= LONGEST_JOB;
        if let Some(load) = load {
            self.visibility.update(service, load);
            self.network.add(load);
            // Stored only as often as the processes are read.
            if !sample.limits.is_empty() {
                self.network.read(load, &mut sample.readings);
            }
        }

        // One that has vanished fails its poll, whatever a poll of another port says.
        let is_asked =
            service.polls.is_checked() || Ping::of(service).is_some_and(|it| it.is_answered());
        let presence = self.presence.as_poll(service, self.processes.is_stopped());
        sample.poll = sample
            .poll
            .max(presence.filter(|&poll| !is_asked || poll > Poll::Healthy));
        let is_there = self.presence.present == Some(true) && presence <= Some(Poll::Healthy);
        // Where no reply can be seen, one that keeps its queue empty is all that there is to go by.
        let is_unread = service.place.address.is_none() || sample.unread;
        if is_unread && !is_asked && is_there && !sample.is_active() {
            (sample.up, sample.poll) = (true, sample.poll.or(Some(Poll::Healthy)));
        }
        sample.up &= presence <= Some(Poll::Healthy);
        if handling.launching {
            sample.poll = sample.poll.filter(|&poll| poll <= Poll::Healthy);
        }
        let (name, is_told) = (&service.name, self.runtime.has_told_of_change);
        let changes = [
            changed
                .filter(|_| !is_told)
                .map(|what| Change::version(name, &what)),
            started.then(|| Change {
                is_deploy: !self.runtime.has_restarted(),
                ..Change::start(name)
            }),
            reloaded.then(|| Change::reload(name)),
        ];
        changes.into_iter().flatten().collect()
    }

    fn warn(&mut self, service: &Service, of_sources: Option<String>, may_be_away: bool) {
        let is_missed = !may_be_away && (self.presence.is_used || !service.found.only_discovered);
        let absence = (self.presence.present == Some(false) && is_missed).then(|| {
            match service.place.address {
                Some(_) => "nothing listens on its address".to_owned(),
                None => "its process is not running".to_owned(),
            }
        });
        // Otherwise nothing is lost without its runtime.
        let needs_runtime = service.place.container.is_some()
            || service
                .remedies
                .restart
                .as_ref()
                .is_some_and(Handle::is_watched);
        let warning = (self.runtime.trouble.clone().filter(|_| needs_runtime))
            .or(service.found.trouble.clone().filter(|_| !may_be_away))
            .or(absence)
            .or(of_sources)
            .or_else(|| {
                (self.processes.is_late()).then(|| "its processes can't be read in time".into())
            });
        if let Some(warning) = warning.as_ref().filter(|_| warning != self.warning) {
            tracing::warn!(service = service.name, "{warning}");
        }
        self.warning = warning;
    }
}

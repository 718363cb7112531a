//! Follows the process of a service that has a `pidfile`, or a `run` and no address.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::readers::{DEADLINE, Readers, Source};
use super::{HostProcess, Inventory, Provider};
use crate::config::{Config, Service};
use crate::runtimes::Identity;

/// Between the clock that dates files and the one that dates processes.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Workers {
    /// A service is left out while nothing tells whether it runs.
    processes: BTreeMap<String, Option<HostProcess>>,
    /// Each is read by itself, since it may lie on a mount that hangs.
    pidfiles: BTreeMap<PathBuf, Source<(), Option<HostProcess>>>,
    readers: Readers,
    /// The services whose file does not answer.
    late: BTreeSet<String>,
}

impl Provider for Workers {
    fn look(&mut self, known: &Inventory, _: &BTreeSet<String>) -> bool {
        let config = &known.config;
        let named = self.read_pidfiles(config);
        let mut late = BTreeSet::new();
        let found = config.services.iter().filter_map(|service| {
            let process = match &service.place.pidfile {
                Some(path) => {
                    let is_late = self.pidfiles.get(path).is_some_and(Source::is_late);
                    late.extend(is_late.then(|| service.name.clone()));
                    self.by_pidfile(&service.name, named.get(path))?
                }
                None if service.remedies.run.is_some()
                    && service.place.address.is_none()
                    && !service.place.is_followed() =>
                {
                    let recorded = Identity::recorded(config, &service.name);
                    recorded
                        .filter(Identity::is_running)
                        .and_then(|it| HostProcess::of(it.pid))
                }
                None => return None,
            };
            Some((service.name.clone(), process))
        });
        let found = found.collect();
        let has_changed = !pids(&found).eq(pids(&self.processes)) || late != self.late;
        (self.processes, self.late) = (found, late);
        has_changed
    }

    fn provide(&self, _: &Config, services: &mut Vec<Service>) {
        for service in services {
            if let Some(process) = self.processes.get(&service.name) {
                service.found.pids = Some(Vec::from_iter(
                    process.as_ref().map(|it| it.pid.unsigned_abs()),
                ));
                service.found.moves = true;
            }
            if self.late.contains(&service.name) {
                service.found.trouble = Some("its pidfile's file system does not answer".into());
            }
        }
    }
}

fn pids(
    processes: &BTreeMap<String, Option<HostProcess>>,
) -> impl Iterator<Item = (&String, Option<i32>)> {
    (processes.iter()).map(|(name, process)| (name, process.as_ref().map(|it| it.pid)))
}

impl Workers {
    /// What each file names, of those that were read in time.
    fn read_pidfiles(&mut self, config: &Config) -> BTreeMap<PathBuf, Option<HostProcess>> {
        let paths = BTreeSet::from_iter(config.services.iter().flat_map(|it| &it.place.pidfile));
        self.pidfiles.retain(|path, _| paths.contains(path));
        for path in paths {
            let file = config.folder().join(path);
            (self.pidfiles.entry(path.clone()).or_default())
                .ask(&self.readers, move |()| named_in(&file));
        }
        self.readers.run(DEADLINE);
        (self.pidfiles.iter_mut())
            .filter_map(|(path, source)| Some((path.clone(), source.take_fresh()?)))
            .collect()
    }

    /// A process that still runs is not gone because its file is. None if that is unknown.
    fn by_pidfile(
        &self,
        service: &str,
        named: Option<&Option<HostProcess>>,
    ) -> Option<Option<HostProcess>> {
        let process = named.cloned().flatten().or_else(|| {
            let last = self.processes.get(service)?.as_ref()?;
            HostProcess::of(last.pid).filter(|it| it.is(last))
        });
        (process.is_some() || named.is_some()).then_some(process)
    }
}

/// A process that is younger than the file has only been given the same id.
fn named_in(path: &Path) -> Option<HostProcess> {
    let about = path.metadata().ok().filter(|it| it.is_file())?;
    let mut text = String::new();
    File::open(path)
        .ok()?
        .take(4096)
        .read_to_string(&mut text)
        .ok()?;
    let process = HostProcess::of(text.split_whitespace().next()?.parse().ok()?)?;
    let written = about.modified().ok()?.elapsed().unwrap_or_default();
    (written <= process.age() + SLACK).then_some(process)
}

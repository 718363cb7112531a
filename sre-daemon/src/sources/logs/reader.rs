//! The thread that finds and reads the logs, once a second.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use procfs::process::Process;
use sre_model::{LogLevel, LogPattern, Signal};

use super::book::PatternBook;
use super::journal::Journal;
use super::record::LogRecord;
use super::tail::{Tails, file_id};
use super::{LogInterest, LogSource, Logs};
use crate::config::Handle;
use crate::inventory::Owner;
use crate::support::clock::until_millisecond;
use crate::support::locked;

/// For each service. Further lines are only counted.
const LINES_A_SECOND: u64 = 2000;
const LOOKS_A_READING: u64 = 5;
/// An incident's patterns are those of its beginning.
const KEPT_OF_INCIDENT: Duration = Duration::from_mins(5);

#[derive(Default)]
struct Followed {
    tails: Tails,
    master: Option<i32>,
    owner: Option<Owner>,
    /// Its entries in the journal, as `journalctl` matches them.
    journal: Option<String>,
    has_looked: bool,
    /// Lines that may yet be read in this look.
    budget: u64,
    counts: BTreeMap<Signal, f64>,
}

pub fn run(logs: &Logs) {
    logs.kept.clean_old_files();
    let (mut followed, mut journal, mut written) = (
        HashMap::<String, Followed>::new(),
        Journal::default(),
        HashMap::new(),
    );
    for look in 1_u64.. {
        // Just before a tick.
        std::thread::sleep(until_millisecond(900));
        let (sources, interests) = {
            let exchange = locked(&logs.exchange);
            (exchange.sources.clone(), exchange.interests.clone())
        };
        let now = Timestamp::now().as_second();
        let mut before = std::mem::take(&mut followed);
        let outputs = own_outputs(&sources);
        for source in &sources {
            let mut it = before.remove(&source.service).unwrap_or_default();
            it.find(
                source,
                outputs.get(&source.service).into_iter().flatten().cloned(),
            );
            it.read(
                locked(&logs.books)
                    .entry(source.service.clone())
                    .or_insert_with(|| PatternBook::open(now)),
                now,
            );
            followed.insert(source.service.clone(), it);
        }
        locked(&logs.books).retain(|name, _| followed.contains_key(name));
        read_journal(logs, &mut journal, &mut followed, now);
        if look.is_multiple_of(LOOKS_A_READING) {
            let read = followed.iter_mut().filter(|(_, it)| it.has_log());
            locked(&logs.exchange).readings = read
                .map(|(name, it)| (name.clone(), it.take_rates()))
                .collect();
        }
        let read_since =
            (followed.iter().filter(|(_, it)| it.has_log())).filter_map(|(name, _)| {
                let begins = locked(&logs.books).get(name)?.begins(now);
                Some((name.clone(), Timestamp::from_second(begins).ok()?))
            });
        let read_since = read_since.collect();
        locked(&logs.exchange).read_since = read_since;
        keep(logs, &interests, &mut written, now);
    }
}

/// By service, its standard output and error. A file that several write to is nobody's.
fn own_outputs(sources: &[LogSource]) -> HashMap<String, Vec<PathBuf>> {
    let mut writers: HashMap<_, Option<(&String, PathBuf)>> = HashMap::new();
    for source in sources {
        for path in source
            .master
            .iter()
            .flat_map(|pid| [1, 2].map(|fd| PathBuf::from(format!("/proc/{pid}/fd/{fd}"))))
        {
            if let Some(about) = path.metadata().ok().filter(|it| it.is_file()) {
                let writer = writers
                    .entry(file_id(&about))
                    .or_insert(Some((&source.service, path)));
                writer.take_if(|it| *it.0 != source.service);
            }
        }
    }
    let mut outputs: HashMap<String, Vec<PathBuf>> = HashMap::new();
    writers
        .into_values()
        .flatten()
        .for_each(|(name, path)| outputs.entry(name.clone()).or_default().push(path));
    outputs
}

fn read_journal(
    logs: &Logs,
    journal: &mut Journal,
    followed: &mut HashMap<String, Followed>,
    now: i64,
) {
    let mut services: HashMap<String, Option<String>> = HashMap::new();
    for (name, wanted) in followed
        .iter()
        .filter_map(|(name, it)| Some((name, it.journal.clone()?)))
    {
        services
            .entry(wanted)
            .and_modify(|shared| *shared = None)
            .or_insert(Some(name.clone()));
    }
    services.retain(|_, name| name.is_some());
    for entry in journal.entries() {
        if let Some(Some(name)) = entry.matches().find_map(|it| services.get(&it))
            && let (Some(it), Some(book)) =
                (followed.get_mut(name), locked(&logs.books).get_mut(name))
        {
            it.take(&entry.text(), entry.level(), book, now);
        }
    }
    journal.follow(services.into_keys().collect());
}

fn keep(
    logs: &Logs,
    interests: &[LogInterest],
    written: &mut HashMap<u64, Vec<LogPattern>>,
    now: i64,
) {
    written.retain(|id, _| interests.iter().any(|it| it.incident == *id));
    for interest in interests
        .iter()
        .filter(|it| (it.since + KEPT_OF_INCIDENT).as_second() > now)
    {
        let risen = locked(&logs.books)
            .get(&interest.service)
            .map(|it| it.risen(interest.since.as_second(), now));
        let risen = risen.unwrap_or_default();
        if *written.entry(interest.incident).or_default() != risen {
            // On a full disk it is tried again at the next look.
            if logs.kept.write(interest.incident, risen.clone()).is_ok() {
                written.insert(interest.incident, risen);
            }
        }
    }
}

impl Followed {
    fn has_log(&self) -> bool {
        !self.tails.is_empty() || self.journal.is_some()
    }

    fn find(&mut self, source: &LogSource, outputs: impl Iterator<Item = PathBuf>) {
        if std::mem::replace(&mut self.master, source.master) != source.master {
            // A process in the daemon's own unit was started by the daemon.
            self.owner = source
                .master
                .and_then(|pid| Owner::of(&Process::new(pid).ok()?))
                .filter(|it| !it.is_ours());
        }
        let of_owner = |it: &Owner| Some(Handle::Container(it.container()?.into()));
        let handle = (source.runtime.clone()).or_else(|| of_owner(self.owner.as_ref()?));
        let workload = handle.and_then(|it| source.runtimes.latest(&it).workload);
        let of_unit = || Some(format!("_SYSTEMD_UNIT={}", self.owner.as_ref()?.unit()?));
        self.journal = (workload.as_ref().and_then(|it| it.journal.clone())).or_else(of_unit);
        let of_runtime = workload.iter().flat_map(|it| it.log_files.clone());
        let named = source
            .patterns
            .iter()
            .filter_map(|it| glob::glob(it.to_str()?).ok())
            .flatten()
            .flatten();
        let is_first = !std::mem::replace(&mut self.has_looked, true);
        self.tails
            .follow(outputs.chain(of_runtime).chain(named).collect(), is_first);
    }

    fn read(&mut self, book: &mut PatternBook, now: i64) {
        self.budget = LINES_A_SECOND;
        let mut tails = std::mem::take(&mut self.tails);
        tails.read(|lines| {
            if self.budget == 0 {
                return self.skip(lines.iter().filter(|&&it| it == b'\n').count() as f64);
            }
            for line in String::from_utf8_lossy(lines).lines() {
                let of_docker = line
                    .starts_with("{\"log\":")
                    .then(|| serde_json::from_str::<serde_json::Value>(line).ok())
                    .flatten();
                let line = of_docker
                    .as_ref()
                    .and_then(|it| it["log"].as_str())
                    .unwrap_or(line);
                self.take(line, None, book, now);
            }
        });
        self.tails = tails;
    }

    /// Without a `level`, the line's own words say it.
    fn take(&mut self, line: &str, level: Option<LogLevel>, book: &mut PatternBook, now: i64) {
        let Some(left) = self.budget.checked_sub(1) else {
            return self.skip(1.0);
        };
        self.budget = left;
        let mut record = LogRecord::read(line);
        record.level = level.unwrap_or(record.level);
        book.add(&record, now);
        self.count(Signal::LogLines, 1.0);
        match record.level {
            LogLevel::Error => self.count(Signal::LogErrors, 1.0),
            LogLevel::Warning => self.count(Signal::LogWarnings, 1.0),
            LogLevel::Info => {}
        }
    }

    fn skip(&mut self, lines: f64) {
        self.count(Signal::LogLines, lines);
        self.count(Signal::LogSkipped, lines);
    }

    fn count(&mut self, signal: Signal, lines: f64) {
        *self.counts.entry(signal).or_default() += lines;
    }

    fn take_rates(&mut self) -> BTreeMap<Signal, f64> {
        [Signal::LogLines, Signal::LogErrors, Signal::LogWarnings]
            .into_iter()
            .for_each(|it| self.count(it, 0.0));
        let rates = self
            .counts
            .iter_mut()
            .map(|(&signal, count)| (signal, std::mem::take(count) / LOOKS_A_READING as f64));
        rates.collect()
    }
}

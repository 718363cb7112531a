//! Gives each discovered service a name, and keeps the name for it. A table grants remedies by
//! name, so a name that passed to another process would take those along.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sre_capture::Address;

use super::scan::{Discovered, overlap};
use crate::config::Config;
use crate::inventory::process::usable_name;

const MAX_REMEMBERED: usize = 2000;

/// What a name stands for, as that was last seen.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    label: String,
    aliases: Vec<String>,
    /// A worker has none.
    addresses: Vec<String>,
    launch: Option<u64>,
    /// The tables that have meant it by one of its aliases.
    tables: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Whole(Record),
    LabelAndAddress(String),
}

impl From<Stored> for Record {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Whole(record) => record,
            Stored::LabelAndAddress(text) => {
                let mut parts = text.trim_end().splitn(2, ' ').map(String::from);
                Self {
                    label: parts.next().unwrap_or_default(),
                    addresses: parts.collect(),
                    ..Self::default()
                }
            }
        }
    }
}

impl Record {
    fn answers_to(&self, name: &str) -> bool {
        self.label == name || self.aliases.iter().any(|it| it == name)
    }

    fn is_kind_of(&self, discovered: &Discovered) -> bool {
        [&discovered.label, &discovered.plain_label].contains(&&self.label)
            && self.addresses.is_empty() == discovered.addresses.is_empty()
    }

    fn is_at(&self, discovered: &Discovered) -> bool {
        let mut own = self.addresses.iter().filter_map(|it| it.parse().ok());
        // Namespaces have no lasting names, and each may have the same address.
        let is_same_network = discovered.netns.is_none()
            || discovered.has_owners_label
            || self.launch.is_none_or(|it| Some(it) == discovered.launch);
        self.addresses.is_empty()
            || is_same_network
                && own.any(|own| discovered.addresses.iter().any(|it| overlap(&own, it)))
    }
}

/// What a table that has only a name stands for.
#[derive(Clone, PartialEq)]
pub enum TableMatch {
    /// The service of this name, and where it was last seen.
    One(String, String),
    /// Each with its name and its place.
    Several(Vec<String>),
}

pub struct Names {
    file: PathBuf,
    given: BTreeMap<String, Record>,
    /// What the file holds.
    saved: BTreeMap<String, Record>,
}

impl Names {
    pub fn read(data_dir: &Path) -> Self {
        let file = data_dir.join("discovered.json");
        let stored: Option<BTreeMap<String, Stored>> =
            (fs::read(&file).ok()).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let stored = stored.into_iter().flatten();
        let given: BTreeMap<_, _> = stored.map(|(name, it)| (name, it.into())).collect();
        Self {
            file,
            saved: given.clone(),
            given,
        }
    }

    /// A write that fails, as on a full disk, leaves the old file, and the next call tries again.
    pub fn save(&mut self) {
        if self.given != self.saved {
            let draft = self.file.with_extension("new");
            let written = fs::write(&draft, serde_json::json!(self.given).to_string());
            if written.and_then(|()| fs::rename(draft, &self.file)).is_ok() {
                self.saved.clone_from(&self.given);
            }
        }
    }

    /// The name that it has had. `all` is everything that runs now, itself included.
    ///
    /// A service is the same program at the same address. It may have moved only if nothing else
    /// that is known was started in the same way, or else if it is all that its unit or container
    /// has ever served.
    pub fn recall(
        &self,
        discovered: &Discovered,
        all: &[Discovered],
        is_in_use: impl Fn(&str) -> bool,
    ) -> Option<&String> {
        let kin = Vec::from_iter(self.given.iter().filter(|it| it.1.is_kind_of(discovered)));
        let here = (kin.iter()).filter(|it| it.1.is_at(discovered) && !is_in_use(it.0));
        let moved = |is_like: &dyn Fn(Option<u64>) -> bool| {
            let &(name, record) = only(kin.iter().filter(|it| is_like(it.1.launch)))?;
            let running = all.iter().filter(|it| record.is_kind_of(it));
            only(running.clone().filter(|it| is_like(it.launch)))?;
            (!is_in_use(name) && !running.clone().any(|it| record.is_at(it))).then_some(name)
        };
        (here
            .max_by_key(|it| it.1.launch == discovered.launch)
            .map(|it| it.0))
        .or_else(|| moved(&|launch| launch.is_some() && launch == discovered.launch))
        .or_else(|| moved(&|_| discovered.has_owners_label))
    }

    /// Its old name, or else its label, with its port or its file's name if that is another's.
    pub fn give(
        &mut self,
        discovered: &Discovered,
        all: &[Discovered],
        config: &Config,
        is_in_use: impl Fn(&str) -> bool,
    ) -> String {
        let name = (self.recall(discovered, all, &is_in_use).cloned())
            .unwrap_or_else(|| self.invent(discovered, all, config));
        if self.given.len() >= MAX_REMEMBERED {
            let is_written = |name: &String| config.services.iter().any(|it| it.name == *name);
            self.given.retain(|name, record| {
                is_in_use(name) || is_written(name) || record.tables.iter().any(is_written)
            });
        }
        self.note(&name, discovered);
        name
    }

    fn invent(&self, discovered: &Discovered, all: &[Discovered], config: &Config) -> String {
        let label = &discovered.label;
        // The first to be seen must not get a table that may have been written for another.
        let is_contested = bare_tables(config).any(|it| it == label)
            && (self.given.values().any(|it| it.answers_to(label))
                || all.iter().filter(|it| it.answers_to(label)).count() > 1);
        let place = discovered.addresses.first().map(|address| match address {
            Address::Tcp(address) => address.port().to_string(),
            Address::Unix(path) => {
                usable_name(&path.file_stem().unwrap_or_default().to_string_lossy())
            }
        });
        let suffixes = (place.into_iter()).chain((2..).map(|number: u32| number.to_string()));
        let mut wishes = ((!is_contested).then(|| label.clone()).into_iter())
            .chain(suffixes.map(|suffix| format!("{label}-{suffix}")));
        (wishes.find(|name| self.bound_to(name).is_none())).unwrap_or_default()
    }

    pub fn note(&mut self, name: &str, discovered: &Discovered) {
        let record = self.given.entry(name.into()).or_default();
        *record = Record {
            label: discovered.label.clone(),
            aliases: discovered.aliases.clone(),
            addresses: discovered
                .addresses
                .iter()
                .map(Address::to_string)
                .collect(),
            launch: discovered.launch,
            tables: std::mem::take(&mut record.tables),
        };
    }

    fn bound_to(&self, name: &str) -> Option<(&String, &Record)> {
        let has_table = |it: &(_, &Record)| it.1.tables.iter().any(|table| table == name);
        (self.given.get_key_value(name)).or_else(|| self.given.iter().find(has_table))
    }

    /// An alias that only one service has ever had becomes that one's for good. It waits while one
    /// of the `unnamed` has it too.
    pub fn meaning(&mut self, table: &str, unnamed: &[Discovered]) -> Option<TableMatch> {
        let place = |record: &Record| match record.addresses.first() {
            Some(address) => format!("at {address}"),
            None => "as a worker".into(),
        };
        if let Some((name, record)) = self.bound_to(table) {
            return Some(TableMatch::One(name.clone(), place(record)));
        }
        let answering = self.given.iter_mut().filter(|it| it.1.answers_to(table));
        match &mut Vec::from_iter(answering)[..] {
            [] => None,
            [_] if unnamed.iter().any(|it| it.answers_to(table)) => None,
            [(name, record)] => {
                record.tables.push(table.into());
                Some(TableMatch::One(name.clone(), place(record)))
            }
            several => Some(TableMatch::Several(Vec::from_iter(
                (several.iter()).map(|(name, record)| format!("`{name}` {}", place(record))),
            ))),
        }
    }
}

/// The names of the tables that don't say where their service is.
pub fn bare_tables(config: &Config) -> impl Iterator<Item = &String> {
    let bare = config.services.iter().filter(|it| !it.has_place());
    bare.map(|it| &it.name)
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::HostProcess;

    fn gitea(port: u16, launch: u64) -> Discovered {
        Discovered {
            label: "gitea".into(),
            has_owners_label: false,
            plain_label: "gitea".into(),
            runtime: None,
            aliases: vec!["forge".into()],
            master: HostProcess::of(std::process::id() as i32).unwrap(),
            launch: Some(launch),
            pids: Vec::new(),
            addresses: vec![Address::Tcp(([127, 0, 0, 1], port).into())],
            netns: None,
        }
    }

    /// One run of the daemon, in which these run.
    fn run(folder: &Path, all: &[Discovered]) -> (Names, Vec<String>) {
        let (mut names, mut given) = (Names::read(folder), Vec::<String>::new());
        for discovered in all {
            let is_in_use = |name: &str| given.iter().any(|it| it == name);
            given.push(names.give(discovered, all, &Config::default(), is_in_use));
        }
        names.save();
        (names, given)
    }

    #[test]
    fn a_name_follows_its_service_to_a_new_port_only_if_no_other_can_be_meant() {
        let folder = tempfile::tempdir().unwrap();
        for (running, expected) in [
            (vec![gitea(1, 10)], "gitea"),
            (vec![gitea(2, 10)], "gitea"),
            (vec![gitea(2, 11)], "gitea"),
            (vec![gitea(3, 12)], "gitea-3"),
            (vec![gitea(4, 11), gitea(5, 11)], "gitea-4 gitea-5"),
            (vec![gitea(6, 11)], "gitea-6"),
            (vec![gitea(2, 13), gitea(7, 12)], "gitea gitea-3"),
        ] {
            assert_eq!(run(folder.path(), &running).1.join(" "), expected);
        }
    }

    #[test]
    fn an_alias_stays_with_the_first_that_it_meant() {
        let folder = tempfile::tempdir().unwrap();
        let mut names = run(folder.path(), &[gitea(1, 10)]).0;
        assert!(names.meaning("forge", &[gitea(2, 11)]).is_none());
        let first = names.meaning("forge", &[]);
        names.save();
        assert!(matches!(&first, Some(TableMatch::One(name, _)) if name == "gitea"));
        assert!(run(folder.path(), &[gitea(2, 11)]).0.meaning("forge", &[]) == first);
    }

    #[test]
    fn the_names_that_an_earlier_release_stored_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let stored =
            r#"{"gitea": "gitea 127.0.0.1:2", "gitea-1": "gitea 127.0.0.1:1", "jobs": "jobs "}"#;
        fs::write(folder.path().join("discovered.json"), stored).unwrap();
        let worker = Discovered {
            label: "jobs".into(),
            addresses: Vec::new(),
            ..gitea(0, 0)
        };
        let given = run(folder.path(), &[gitea(1, 10), gitea(2, 11), worker]).1;
        assert_eq!(given, ["gitea-1", "gitea", "jobs"]);
    }
}

//! One `journalctl` that follows all the services' units and containers.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde::Deserialize;
use sre_model::LogLevel;

/// Between two looks. `journalctl` then waits.
const MAX_ENTRIES: usize = 5000;

#[derive(Deserialize)]
pub struct JournalEntry {
    #[serde(rename = "_SYSTEMD_UNIT", default)]
    unit: String,
    #[serde(rename = "MESSAGE")]
    message: EntryText,
    #[serde(rename = "PRIORITY")]
    priority: Option<String>,
    #[serde(rename = "CONTAINER_ID_FULL")]
    container: Option<String>,
}

/// One with a colour code, or that is not UTF-8, comes as bytes.
#[derive(Deserialize)]
#[serde(untagged)]
enum EntryText {
    Text(String),
    Bytes(Vec<u8>),
}

impl JournalEntry {
    /// Those that it would be followed by, the narrowest first.
    pub fn matches(&self) -> impl Iterator<Item = String> {
        let container = self
            .container
            .iter()
            .map(|id| format!("CONTAINER_ID_FULL={id}"));
        container.chain([format!("_SYSTEMD_UNIT={}", self.unit)])
    }

    /// None where the priority was not the writer's choice. Plain output has 6, and Podman and
    /// Docker give 3 to all of a container's standard error.
    pub fn level(&self) -> Option<LogLevel> {
        match self.priority.as_deref()? {
            "3" if self.container.is_some() => None,
            "0" | "1" | "2" | "3" => Some(LogLevel::Error),
            "4" => Some(LogLevel::Warning),
            _ => None,
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match &self.message {
            EntryText::Text(text) => text.into(),
            EntryText::Bytes(bytes) => String::from_utf8_lossy(bytes),
        }
    }
}

#[derive(Default)]
pub struct Journal {
    matches: BTreeSet<String>,
    running: Option<(Child, mpsc::Receiver<JournalEntry>)>,
}

impl Journal {
    pub fn follow(&mut self, matches: BTreeSet<String>) {
        let was_killed = self.running.as_mut().is_some_and(|it| {
            it.0.try_wait()
                .is_ok_and(|status| status.is_some_and(|it| it.code().is_none()))
        });
        if matches == self.matches && !was_killed {
            return;
        }
        if let Some((mut child, _)) = self.running.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
        self.matches = matches;
        if !self.matches.is_empty() {
            self.running = self
                .start()
                .inspect_err(|error| tracing::warn!("cannot read the journal: {error}"))
                .ok();
        }
    }

    /// It ends by itself with the daemon, when its pipe closes.
    fn start(&self) -> std::io::Result<(Child, mpsc::Receiver<JournalEntry>)> {
        let mut child = Command::new("journalctl")
            .args([
                "--follow",
                "--since=now",
                "--all",
                "--output=json",
                "--output-fields=MESSAGE,PRIORITY,_SYSTEMD_UNIT,CONTAINER_ID_FULL",
            ])
            .args(self.matches.iter().flat_map(|it| ["+", it]).skip(1))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (output, (sender, entries)) = (child.stdout.take(), mpsc::sync_channel(MAX_ENTRIES));
        std::thread::Builder::new()
            .name("journal".into())
            .spawn(move || {
                let lines = output
                    .into_iter()
                    .flat_map(|it| BufReader::new(it).lines())
                    .map_while(Result::ok);
                lines
                    .filter_map(|line| serde_json::from_str(&line).ok())
                    .try_for_each(|it| sender.send(it))
                    .ok();
            })?;
        Ok((child, entries))
    }

    pub fn entries(&self) -> impl Iterator<Item = JournalEntry> {
        self.running
            .iter()
            .flat_map(|it| it.1.try_iter().take(MAX_ENTRIES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_standard_error_is_no_error_in_itself() {
        let entry = r#"{"_SYSTEMD_UNIT":"shop.service","MESSAGE":"ready","PRIORITY":"3","CONTAINER_ID_FULL":"b367"}"#;
        assert_eq!(
            serde_json::from_str::<JournalEntry>(entry).unwrap().level(),
            None
        );
    }
}

#[cfg(test)]
mod as_root {
    use std::time::{Duration, Instant};

    use nix::sched::{CloneFlags, unshare};

    use super::*;

    /// A real journald, in mounts that only this thread and its children see.
    #[test]
    fn a_units_entries_are_read_whatever_bytes_they_hold() {
        let sh = |script: &str| {
            assert!(
                Command::new("sh")
                    .args(["-c", script])
                    .status()
                    .unwrap()
                    .success(),
                "{script}"
            )
        };
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        sh("mount --make-rprivate / && mount -t tmpfs none /run && mount -t tmpfs none /var/log && mkdir -p /run/systemd/journal &&
            mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
            systemd-id128 new >/run/id && mount --bind /run/id /etc/machine-id &&
            printf '[Journal]\nReadKMsg=no\nAudit=\n' >/run/conf && mount --bind /run/conf /etc/systemd/journald.conf");
        let mut journald = Command::new("/lib/systemd/systemd-journald")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut journal, unit) = (
            Journal::default(),
            format!("sre-test-{:x}.service", fastrand::u64(..)),
        );
        sh(&format!(
            "mkdir /sys/fs/cgroup/{unit} && until echo ready | systemd-cat && journalctl --sync; do sleep 0.1; done"
        ));
        journal.follow([format!("_SYSTEMD_UNIT={unit}")].into());
        let began = Instant::now();
        let entry = std::iter::repeat_with(|| {
            sh("echo another | systemd-cat");
            sh(&format!(
                "echo $$ >/sys/fs/cgroup/{unit}/cgroup.procs && systemd-cat -p err sh -c 'printf \"\\033[31mred\\n\"; sleep 0.2'"
            ));
            journal.entries().next()
        });
        let entry = entry
            .take_while(|_| began.elapsed() < Duration::from_mins(1))
            .flatten()
            .next();
        journal.follow(BTreeSet::new());
        journald.kill().and_then(|()| journald.wait()).unwrap();
        sh(&format!("rmdir /sys/fs/cgroup/{unit}"));
        let entry = entry.unwrap();
        assert_eq!(
            (&entry.unit, &*entry.text(), entry.level()),
            (&unit, "\u{1b}[31mred", Some(LogLevel::Error))
        );
    }
}

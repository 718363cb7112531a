//! Reads the file, and places each complaint on its line.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::validate::{self, Problem};
use super::{Config, DEFAULT_CONFIG, SYSTEM_DATA_DIR, Service};

const MAX_FILE_BYTES: u64 = 4 << 20;

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&Self::read(path)?, &std::path::absolute(path)?)
    }

    /// For commands that only talk to the daemon, which keeps its old configuration while the file
    /// has a mistake. `pause` must work then too, so this takes only `data_dir`, and returns the mistake.
    pub fn load_leniently(path: &Path) -> anyhow::Result<(Self, Option<anyhow::Error>)> {
        let (text, path) = (Self::read(path)?, std::path::absolute(path)?);
        Self::parse(&text, &path)
            .map(|it| (it, None))
            .or_else(|mistake| {
                let (table, _) = DeTable::parse_recoverable(&text);
                let value = table.get_ref().get("data_dir");
                let line = value.map(|it| format!("data_dir = {}", &text[it.span()]));
                match Self::parse(&line.unwrap_or_default(), &path) {
                    Ok(config) => Ok((config, Some(mistake))),
                    Err(_) => Err(mistake),
                }
            })
    }

    fn read(path: &Path) -> anyhow::Result<String> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .with_context(|| {
                format!(
                    "cannot read {} as UTF-8 text; name your configuration with --config, or write one with `sre-daemon init`",
                    path.display()
                )
            })?;
        ensure!(
            text.len() as u64 <= MAX_FILE_BYTES,
            "{} is over the limit of 4 MiB",
            path.display()
        );
        Ok(text)
    }

    pub fn parse(text: &str, path: &Path) -> anyhow::Result<Self> {
        let complain = |offset: usize, message: &str| {
            let line = text
                .bytes()
                .take(offset)
                .filter(|&byte| byte == b'\n')
                .count()
                + 1;
            anyhow!("{}:{line}: {message}", path.display())
        };
        let mut config: Self = toml::from_str(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            complain(
                faulty_key(text, offset, error.message()).unwrap_or(offset),
                &with_remedy(error.message()),
            )
        })?;
        if let Err(problem) = validate::check(&config) {
            return Err(complain(offset_of(text, &problem), &problem.message));
        }
        config.path = path.into();
        let folder = config.folder().to_owned();
        let is_set = DeTable::parse(text).is_ok_and(|it| it.get_ref().contains_key("data_dir"));
        // In the default file, `data` has always meant the default.
        let says_default =
            path == Path::new(DEFAULT_CONFIG) && config.data_dir == Self::default().data_dir;
        config.data_dir = match is_set && !says_default {
            true => folder.join(&config.data_dir),
            false => default_data_dir(path),
        };
        config.store.archive_dir = config.store.archive_dir.map(|dir| folder.join(dir));
        Ok(config)
    }

    /// Root runs the commands of a file only if no other user can change it.
    pub fn require_trusted(&self) -> anyhow::Result<()> {
        match self.path.exists() {
            true => sre_store::require_trusted(&self.path),
            false => Ok(()),
        }
    }

    /// Relative paths start here, and commands run here.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }
}

/// For a configuration file that names none. It is where the history is, so that a first file hides nothing.
pub fn default_data_dir(file: &Path) -> PathBuf {
    choose_data_dir(file, Path::new(SYSTEM_DATA_DIR))
}

fn choose_data_dir(file: &Path, system: &Path) -> PathBuf {
    let beside = file.with_file_name(Config::default().data_dir);
    // Only its owner can look into `db`, so another user's history doesn't count.
    let has_history = |folder: &Path| folder.join("db/lock").exists();
    match !has_history(&beside) && (file == Path::new(DEFAULT_CONFIG) || has_history(system)) {
        true => system.into(),
        false => beside,
    }
}

/// serde places a mistake in a service's grouped keys on the whole table, so each key is tried alone.
fn faulty_key(text: &str, table_offset: usize, message: &str) -> Option<usize> {
    let root = DeTable::parse(text).ok()?.into_inner();
    let mut services = root.get("service")?.get_ref().as_array()?.iter();
    let service = services.find(|it| it.span().start == table_offset)?;
    let table = service.get_ref().as_table()?;
    let faulty = table.keys().find(|&key| {
        let alone = table
            .iter()
            .filter(|it| it.0 == key || it.0.get_ref() == "name");
        let alone = DeValue::Table(alone.map(|it| (it.0.clone(), it.1.clone())).collect());
        Service::deserialize(Spanned::new(service.span(), alone).into_deserializer())
            .is_err_and(|it| it.message() == message && table.contains_key("name"))
    });
    Some(faulty?.span().start)
}

/// serde's errors have no kinds, only their text.
fn with_remedy(message: &str) -> String {
    let remedy = if message.contains("socket address") {
        "write an IP address and a port, such as \"127.0.0.1:8003\" or \"[::1]:8003\""
    } else if message.contains("a duration") {
        "write a number and a unit in quotes, such as \"10s\" or \"5m\""
    } else if message.starts_with("unknown field") {
        "correct or remove the key"
    } else if message.starts_with("missing field") {
        "add the key to this table"
    } else {
        "see the configuration page of the manual"
    };
    format!("{message}; {remedy}")
}

/// Where the problem's key stands, or else its nearest enclosing table.
fn offset_of(text: &str, problem: &Problem) -> usize {
    let Ok(root) = DeTable::parse(text) else {
        return 0;
    };
    let root = DeValue::Table(root.into_inner());
    let (mut value, mut offset) = (&root, 0);
    for step in problem.key.split('.') {
        let next = step
            .parse::<usize>()
            .map_or_else(|_| value.get(step), |index| value.get(index));
        let Some(next) = next else { break };
        (value, offset) = (next.get_ref(), next.span().start);
    }
    offset
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(text: &str) -> String {
        Config::parse(text, Path::new("/etc/sre.toml"))
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn every_complaint_has_file_line_and_remedy() {
        let web = "[[service]]\nname = 'web'\naddress = '127.0.0.1:80'\n";
        let cases = [
            (
                "mode = 'auto'\nlisten_on = 1".into(),
                ":2: unknown field `listen_on`",
                "correct or remove",
            ),
            (
                "[[service]]\nname = 'a'\naddress = 'localhost'".into(),
                ":3: ",
                "an IP address and a port",
            ),
            (
                "[policy]\ncooldown = 10".into(),
                ":2: ",
                "a number and a unit",
            ),
            (format!("{web}\nhelth = '/'"), ":5: ", "correct or remove"),
            (
                format!("{web}ping = true\ngrace = 5"),
                ":5: ",
                "a number and a unit",
            ),
            (format!("{web}{web}"), ":5: ", "another name"),
            (format!("{web}health = 'health'"), ":4: ", "begin it with /"),
            (
                format!("{web}\nrestart = {{ command = [] }}"),
                ":5: ",
                "name a program",
            ),
            (
                format!("{web}depends_on = ['db']"),
                ":4: ",
                "add a [[service]]",
            ),
            (
                format!("{web}detect = {{ max_error_rate = 30 }}"),
                ":4: ",
                "from 0 to 1",
            ),
        ];
        for (text, place, remedy) in cases {
            let complaint = complaint(&text);
            assert!(
                complaint.starts_with(&format!("/etc/sre.toml{place}")),
                "{complaint}"
            );
            assert!(complaint.contains(remedy), "{complaint}");
        }
    }

    #[test]
    fn a_file_without_data_dir_uses_the_history_that_there_is() {
        let folder = tempfile::tempdir().unwrap();
        let [file, beside, system] =
            ["sre.toml", "data", "system"].map(|it| folder.path().join(it));
        assert_eq!(choose_data_dir(&file, &system), beside);
        for history in [&system, &beside] {
            std::fs::create_dir_all(history.join("db")).unwrap();
            std::fs::write(history.join("db/lock"), "").unwrap();
            assert_eq!(&choose_data_dir(&file, &system), history);
        }
    }

    #[test]
    fn a_service_overrides_the_shared_detector_settings() {
        let text = "data_dir = 'data'\n[detect]\nk = 2\nmax_p95_ms = 900\n[[service]]\nname = 'a'\ndetect = { k = 2.5 }";
        let config = Config::parse(text, Path::new("/etc/sre.toml")).unwrap();
        let settings = config.services[0]
            .detect
            .over(config.detect.over(Default::default()));
        assert_eq!(
            (settings.k, settings.max_p95_ms, settings.max_error_rate),
            (2.5, 900.0, 0.3)
        );
        assert_eq!(config.data_dir, Path::new("/etc/data"));
    }
}

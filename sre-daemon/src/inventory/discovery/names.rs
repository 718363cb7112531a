//! Gives each discovered service a name, and the same one after a restart of the daemon.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sre_capture::Address;

use super::census::Sighted;
use crate::inventory::resident::usable_name;

const MAX_REMEMBERED: usize = 2000;

/// By name, the label and address of the service that last had it.
pub struct Names {
    file: PathBuf,
    given: BTreeMap<String, String>,
}

fn key(sighted: &Sighted) -> String {
    let address = sighted.addresses.first().map(Address::to_string);
    format!("{} {}", sighted.label, address.unwrap_or_default())
}

impl Names {
    pub fn read(data_dir: &Path) -> Self {
        let file = data_dir.join("discovered.json");
        let given = fs::read(&file)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self {
            file,
            given: given.unwrap_or_default(),
        }
    }

    pub fn remembered(&self, sighted: &Sighted) -> Option<&String> {
        let key = key(sighted);
        self.given
            .iter()
            .find(|(_, known)| **known == key)
            .map(|(name, _)| name)
    }

    /// Its label, with its port or its file's name if that is taken.
    pub fn give(&mut self, sighted: &Sighted, is_taken: impl Fn(&str) -> bool) -> String {
        let place = sighted.addresses.first().map(|address| match address {
            Address::Tcp(address) => address.port().to_string(),
            Address::Unix(path) => {
                usable_name(&path.file_stem().unwrap_or_default().to_string_lossy())
            }
        });
        let suffixes = place
            .into_iter()
            .chain((2..).map(|number: u32| number.to_string()));
        let wishes = self
            .remembered(sighted)
            .cloned()
            .into_iter()
            .chain([sighted.label.clone()]);
        let mut wishes = wishes.chain(suffixes.map(|suffix| format!("{}-{suffix}", sighted.label)));
        let name = wishes.find(|name| !is_taken(name)).unwrap_or_default();
        if self.given.len() >= MAX_REMEMBERED {
            self.given.retain(|name, _| is_taken(name));
        }
        if self.given.insert(name.clone(), key(sighted)) != Some(key(sighted)) {
            // Without the file, two services of one program may swap names at the next start.
            fs::write(&self.file, serde_json::json!(self.given).to_string()).ok();
        }
        name
    }
}

//! The records that DuckDB has yet to take.

use std::collections::BTreeMap;

use duckdb::{Connection, params};
use serde::{Deserialize, Serialize};
use sre_model::{Case, Change, Incident, KChange};

use crate::QueuedNotice;

/// What must never be lost. It is kept and tried again until it is written.
pub enum Record {
    Incident(Box<Incident>),
    State(&'static str, serde_json::Value),
    KChange(KChange),
    Change(Change),
    Notice {
        receiver: String,
        body: serde_json::Value,
    },
    Delivered(String),
}

/// Only the latest version of each record is kept, which bounds them in an outage.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    pub incidents: BTreeMap<u64, Incident>,
    pub states: BTreeMap<String, serde_json::Value>,
    /// Each with its receiver, oldest first.
    pub notices: Vec<(String, QueuedNotice)>,
    /// Notices that are still in DuckDB's outbox.
    pub delivered: Vec<String>,
    k_changes: Vec<KChange>,
    changes: Vec<Change>,
}

impl Backlog {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Incident(incident) => drop(self.incidents.insert(incident.id, *incident)),
            Record::State(key, value) => drop(self.states.insert(key.into(), value)),
            Record::KChange(change) => self.k_changes.push(change),
            Record::Change(change) => self.changes.push(change),
            Record::Notice { receiver, body } => {
                let (id, body) = (new_uuid(), body.to_string());
                self.notices.push((receiver, QueuedNotice { id, body }));
            }
            Record::Delivered(id) => match self.notices.iter().position(|it| it.1.id == id) {
                Some(at) => drop(self.notices.remove(at)),
                None => self.delivered.push(id),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.incidents.is_empty()
            && self.states.is_empty()
            && self.notices.is_empty()
            && self.delivered.is_empty()
            && self.k_changes.is_empty()
            && self.changes.is_empty()
    }

    /// What keeps an action from running twice.
    pub fn only_actions(&self) -> Self {
        Self {
            incidents: self.incidents.clone(),
            states: self.states.clone(),
            ..Self::default()
        }
    }

    pub fn write(&self, connection: &Connection) -> anyhow::Result<()> {
        for incident in self.incidents.values() {
            write_incident(connection, incident)?;
        }
        for (key, value) in &self.states {
            connection.execute(
                "INSERT OR REPLACE INTO daemon_state VALUES (?, ?)",
                params![key, value.to_string()],
            )?;
        }
        for (receiver, QueuedNotice { id, body }) in &self.notices {
            connection.execute(
                "INSERT INTO outbox (id, queued_at, receiver, body) VALUES (?, now(), ?, ?)",
                [id, receiver, body],
            )?;
        }
        for id in &self.delivered {
            connection.execute("DELETE FROM outbox WHERE id = ?", [id])?;
        }
        for change in &self.k_changes {
            connection.execute(
                "INSERT INTO k_history VALUES (?, ?, ?, ?, ?, ?)",
                params![
                    change.time.to_string(),
                    change.service,
                    change.old_k,
                    change.k,
                    change.incident,
                    change.reason
                ],
            )?;
        }
        for change in &self.changes {
            connection.execute(
                "INSERT INTO change_records VALUES (?, ?, ?, ?, ?)",
                params![
                    change.time.to_string(),
                    change.service,
                    change.what,
                    change.kind.to_string(),
                    change.is_deploy
                ],
            )?;
        }
        Ok(())
    }
}

/// Spelled as DuckDB gives it back.
fn new_uuid() -> String {
    let groups = [8, 4, 4, 4, 12].map(|digits| {
        String::from_iter(std::iter::repeat_with(|| fastrand::digit(16)).take(digits))
    });
    groups.join("-")
}

fn write_incident(connection: &Connection, incident: &Incident) -> anyhow::Result<()> {
    let case = Case::of(incident);
    connection.execute(
        "INSERT OR REPLACE INTO incident_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            incident.id,
            incident.service,
            incident.root_cause,
            incident.state.to_string(),
            incident.opened_at.to_string(),
            incident.closed_at.map(|time| time.to_string()),
            incident.diagnosed_by.to_string(),
            case.symptoms.main().to_string(),
            incident.detect_seconds,
            incident.verdict.map(|it| it.to_string()),
            serde_json::to_string(&incident.affected)?,
            serde_json::to_string(&case)?,
            serde_json::to_string(incident)?,
        ],
    )?;
    Ok(())
}

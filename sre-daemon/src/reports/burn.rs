//! Tells people when an error budget burns too fast, over a long and a short time together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{BURN_RULES, BurnRule, Incident, Objective, Severity, between};
use sre_store::{Record, Store};

use super::notices::{Notice, Outbox};
use super::status::Overview;
use crate::config::Config;

const STATE_KEY: &str = "burns";
pub const CHECK_EVERY: Duration = Duration::from_secs(10);
/// On a quiet service a single failure is a fast burn.
const FEWEST_BAD: f64 = 10.0;

/// What people have been told of a burn that goes on.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Told {
    severity: Severity,
    since: Timestamp,
}

pub struct Burns {
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub outbox: Outbox,
}

impl Burns {
    /// The notices that are due, with the state that keeps them from being repeated. It blocks.
    pub fn review(
        &self,
        overview: &Overview,
        closed: &BTreeMap<u64, Incident>,
    ) -> anyhow::Result<Vec<Record>> {
        let before: BTreeMap<String, Told> = self.store.state(STATE_KEY)?.unwrap_or_default();
        let (mut told, mut records, now) = (BTreeMap::new(), Vec::new(), Timestamp::now());
        let mut tell = |notice: Notice| records.extend(self.outbox.records(&notice));
        for service in &self.config.services {
            let (name, earlier) = (&service.name, before.get(&service.name));
            let Some(objective) = &service.slo else {
                continue;
            };
            let Some((rule, rate)) = self.burn(name, objective, now)? else {
                continue;
            };
            let (long, short) = rule.times(objective);
            let severity = match is_answered_for(name, short, overview, closed) {
                true => Severity::Warning,
                false => rule.severity,
            };
            let is_silenced = overview
                .services
                .iter()
                .any(|it| it.name == *name && it.silenced);
            if is_silenced || earlier.is_some_and(|it| it.severity >= severity) {
                told.extend(earlier.map(|&it| (name.clone(), it)));
                continue;
            }
            let since = earlier.map_or(now, |it| it.since);
            let left =
                self.store
                    .availability_of(name, (objective.window, now), objective.latency)?;
            let title = format!(
                "The error budget of {name} on {} burns {rate:.1} times as fast as it may, over the last {}. {:.0}% of it is left",
                self.config.host(),
                humantime_serde::re::humantime::format_duration(Duration::from_secs(
                    long.as_secs()
                )),
                100.0 * (1.0 - objective.burn_rate(&left).unwrap_or(0.0)).max(0.0),
            );
            tell(Notice {
                since,
                ..Notice::plain("burn", severity, Some(name), title, &self.config)
            });
            told.insert(name.clone(), Told { severity, since });
        }
        for (name, earlier) in before.iter().filter(|it| !told.contains_key(it.0)) {
            let title = format!(
                "The error budget of {name} on {} no longer burns too fast",
                self.config.host()
            );
            tell(Notice {
                since: earlier.since,
                ends: Some(earlier.severity),
                ..Notice::plain(
                    "burn_ended",
                    Severity::Info,
                    Some(name),
                    title,
                    &self.config,
                )
            });
        }
        if told != before {
            records.push(Record::State(STATE_KEY, serde_json::to_value(told)?));
        }
        Ok(records)
    }

    /// The most urgent rule that fires, with the rate over its long time.
    fn burn(
        &self,
        service: &str,
        objective: &Objective,
        now: Timestamp,
    ) -> anyhow::Result<Option<(BurnRule, f64)>> {
        let over = |time| {
            self.store
                .availability_of(service, (time, now), objective.latency)
        };
        for rule in BURN_RULES {
            let (long, short) = rule.times(objective);
            if objective.burn_rate(&over(short)?) < Some(rule.rate) {
                continue;
            }
            let served = over(long)?;
            // Time that was not seen counts as well, or else a daemon's first minute would stand for an hour.
            let seen = (served.seen_seconds / long.as_secs_f64()).min(1.0);
            let rate = objective.burn_rate(&served).unwrap_or(0.0) * seen;
            let bad = served
                .failed
                .max(served.requests * (1.0 - served.fast.unwrap_or(1.0)));
            if rate >= rule.rate && (bad >= FEWEST_BAD || served.requests == 0.0) {
                return Ok(Some((rule, rate)));
            }
        }
        Ok(None)
    }
}

/// An incident has paged for it already, is still being healed, or has just ended.
fn is_answered_for(
    service: &String,
    lately: Duration,
    overview: &Overview,
    closed: &BTreeMap<u64, Incident>,
) -> bool {
    let incidents = overview.open_incidents.iter().chain(closed.values());
    let mut own =
        incidents.filter(|it| it.affected.contains(service) || it.impact.contains_key(service));
    own.any(|it| {
        let goes_on = it.closed_at.is_none() || overview.still_broken.contains(&it.id);
        goes_on && it.paged_as.is_some()
            || between(it.closed_at.unwrap_or(it.opened_at), overview.time) < lately
    })
}

//! Users' own rules, as SQL over the stored series.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use tokio::time::MissedTickBehavior;

use super::Inbox;
use crate::blocking;
use crate::config::Rule;
use sre_model::{Signal, Trigger};
use sre_store::Store;

const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Row {
    service: String,
    value: Option<f64>,
}

fn evaluate(rule: &Rule, store: &Store) -> anyhow::Result<Vec<Trigger>> {
    let rows: Vec<Row> = (store.query(&rule.sql, DEADLINE)?.deserialize())
        .context("its rows need a text column `service`, and may have a number `value`")?;
    let by_service: std::collections::BTreeMap<_, _> = rows
        .into_iter()
        .map(|row| (row.service, row.value))
        .collect();
    let trigger = |(service, value): (String, Option<f64>)| Trigger {
        service,
        route: Some(rule.name.clone()),
        signal: Signal::Rule,
        value: value.unwrap_or(1.0),
        baseline: None,
        score: None,
        threshold: 0.0,
    };
    Ok(by_service.into_iter().map(trigger).collect())
}

/// While a rule can't run, its last rows stand: a failure is no recovery.
pub async fn watch(rule: Rule, store: Arc<Store>, inbox: Arc<Inbox>) {
    let mut interval = tokio::time::interval(rule.every);
    interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut failing = false;
    loop {
        interval.tick().await;
        let (copy, store) = (rule.clone(), store.clone());
        let triggers = blocking(move || evaluate(&copy, &store)).await;
        if let (Err(error), false) = (&triggers, failing) {
            tracing::error!(rule = rule.name, "the rule can't run: {error:#}");
        }
        failing = triggers.is_err();
        if let Ok(triggers) = triggers {
            inbox.put(|received| drop(received.rules.insert(rule.name.clone(), triggers)));
        }
    }
}

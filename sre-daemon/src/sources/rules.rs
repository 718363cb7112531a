//! Users' own rules, as SQL over the stored series.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::MissedTickBehavior;

use super::Inbox;
use crate::config::Rule;
use sre_model::{Signal, Trigger};
use sre_store::{Query, SqlFormat, Store};

const DEADLINE: Duration = Duration::from_secs(2);

/// Each is a process with memory of its own, so rules run one at a time.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Deserialize)]
struct Row {
    service: String,
    value: Option<f64>,
}

async fn evaluate(rule: &Rule, store: &Arc<Store>) -> anyhow::Result<Vec<Trigger>> {
    let _turn = TURN.lock().await;
    let query = Query {
        deadline: DEADLINE,
        ..Query::new(&rule.sql, SqlFormat::Json)
    };
    let rows: Vec<Row> = serde_json::from_slice(&store.query(query).await?)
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
        let triggers = evaluate(&rule, &store).await;
        if let (Err(error), false) = (&triggers, failing) {
            tracing::error!(rule = rule.name, "the rule can't run: {error:#}");
        }
        failing = triggers.is_err();
        if let Ok(triggers) = triggers {
            inbox.put(|received| drop(received.rules.insert(rule.name.clone(), triggers)));
        }
    }
}

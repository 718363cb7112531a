//! What a model adds to the evidence. Each incident has the diagnoses of both.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::watch::{WARM_UP, calm};
use crate::{Mode, Options, Programs, Stack, wait_until};

const PATIENCE: Duration = Duration::from_secs(180);
/// Each with its kind of cause, if it has one.
const CASES: [(&str, Mode, Option<&str>); 8] = [
    ("inventory", Mode::Latency, None),
    ("notification", Mode::Errors, None),
    ("orders-1", Mode::Degraded, None),
    ("inventory", Mode::Hang, Some("hung")),
    ("notification", Mode::Crash, Some("crash")),
    ("orders-2", Mode::Crash, Some("crash")),
    ("inventory", Mode::BadRelease, Some("bad_change")),
    ("notification", Mode::FullDisk, Some("disk_full")),
];

pub(super) async fn compare(programs: &Programs, options: Options, only: &str) -> Result<()> {
    let stack = Stack::start(programs, options).await?;
    let (mut rows, mut seen) = (Vec::new(), 0);
    for (service, mode, kind) in CASES
        .into_iter()
        .filter(|it| format!("{} {}", it.0, it.1).contains(only))
    {
        stack.warm_up(WARM_UP).await?;
        seen = stack
            .incidents()
            .await?
            .first()
            .and_then(|it| it["id"].as_u64())
            .unwrap_or(seen);
        stack.inject(service, mode).await?;
        let answered = async || {
            let first = stack
                .get(&format!("/incidents/{}", seen + 1))
                .await?
                .json::<Value>()?;
            Ok((first["closed_at"].is_string() && first["model"].is_object()).then_some(first))
        };
        let incident = wait_until("the model's answer", PATIENCE, answered).await?;
        let (model, answer) = (&incident["model"], &incident["model"]["answer"]);
        println!(
            "{service} {mode}: the evidence says {} {}, the model {} {} ({} lookups, {} tokens)",
            incident["root_cause"],
            incident["cause"]["kind"],
            answer["root_cause"],
            answer["cause"],
            model["steps"].as_array().map_or(0, Vec::len),
            model["tokens"]
        );
        let is_kind = |named: &Value| u64::from(kind.is_some_and(|kind| named == kind));
        rows.push([
            u64::from(incident["root_cause"] == service),
            u64::from(answer["root_cause"] == service),
            u64::from(kind.is_some()),
            is_kind(&incident["cause"]["kind"]),
            is_kind(&answer["cause"]),
            model["tokens"].as_u64().unwrap_or(0),
        ]);
        calm(&stack, PATIENCE).await?;
    }
    let [service, by_model, kinds, kind, kind_by_model, tokens] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at]).sum::<u64>());
    println!(
        "\nThe right service in {} cases: {service} without the model, {by_model} by the model.",
        rows.len()
    );
    println!(
        "The right kind of cause in {kinds}: {kind} without the model, {kind_by_model} by the model. It spent {tokens} tokens."
    );
    Ok(())
}

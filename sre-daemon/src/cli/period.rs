//! `sre-daemon report`: a period's availability and incidents, and each remedy's record.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use sre_model::{Action, Report};
use sre_store::output::table;

use super::data::Source;
use super::report::figure;
use crate::config::Config;
use crate::inventory::Providers;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// How far back
    #[arg(long, default_value = "7d", value_parser = humantime_serde::re::humantime::parse_duration)]
    since: Duration,
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &ReportArgs, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let to = Timestamp::now();
    let from = to
        .checked_sub(args.since)
        .context("--since goes back too far")?
        .max(Timestamp::UNIX_EPOCH);
    let report: Report = match Source::open(config).await? {
        Source::Running(client) => client.get(&format!("/report?from={from}")).await?,
        Source::Stopped(store) => {
            let inventory = Providers::written().survey(config.clone().into());
            crate::reports::period::report(&store, (from, to), &inventory)?
        }
    };
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
    }
    let services = report.availability.iter().map(|it| {
        vec![
            it.service.clone(),
            it.availability
                .map_or("-".into(), |it| format!("{:.3}", 100.0 * it)),
            format!("{:.0}", it.requests),
            format!("{:.0}", it.failed),
            format!("{:.0}", it.down_seconds),
            format!("{:.1}", it.seen_seconds / 3600.0),
            figure(it.p50_ms),
            figure(it.p99_ms),
        ]
    });
    if !report.availability.is_empty() {
        let titles = [
            "service",
            "available %",
            "requests",
            "failed",
            "down s",
            "seen h",
            "p50 ms",
            "p99 ms",
        ];
        writeln!(out, "{}", table(titles, services))?;
    }
    if report.cases.is_empty() {
        return Ok(writeln!(out, "No incidents since {from:.0}.")?);
    }
    let named = |action: Action, runbook: &Option<String>| {
        runbook.clone().unwrap_or_else(|| action.name().into())
    };
    let cases = report.cases.iter().map(|case| {
        let remedies = case.remedies.iter().map(|it| {
            let outcome = it.outcome.to_string().replace('_', " ");
            format!(
                "{} of {} ({outcome})",
                named(it.action, &it.runbook),
                it.service
            )
        });
        vec![
            case.id.to_string(),
            format!("{:.0}", case.opened_at),
            case.root_cause.clone(),
            case.cause.kind.to_string(),
            Vec::from_iter(remedies).join(", "),
            case.outcome.to_string().replace('_', " "),
        ]
    });
    writeln!(
        out,
        "{}",
        table(
            ["id", "opened", "root cause", "cause", "remedies", "outcome"],
            cases
        )
    )?;
    let remedies = report.remedies.iter().map(|it| {
        let names = [
            it.service.clone(),
            named(it.action, &it.runbook),
            it.mode.map(|it| it.to_string()).unwrap_or_default(),
        ];
        let counts = [it.tried, it.worked, it.not_run, it.needless].map(|count| count.to_string());
        names
            .into_iter()
            .chain(counts)
            .chain([if it.earned_auto { "yes" } else { "no" }.into()])
            .collect()
    });
    writeln!(
        out,
        "{}",
        table(
            [
                "service",
                "remedy",
                "mode",
                "tried",
                "worked",
                "not run",
                "needless",
                "earned auto"
            ],
            remedies
        )
    )?;
    for (service, line) in &report.suggestions {
        writeln!(
            out,
            "To run what has earned it without approval, give {service}: {line}"
        )?;
    }
    Ok(())
}

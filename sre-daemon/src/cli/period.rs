//! `sre-daemon report`: a period's incidents, and each remedy's record.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use sre_model::{Action, Report, name_of};
use sre_store::output::table;

use super::data::Source;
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
            sre_control::report(
                &store.incidents_between(from, to)?,
                (from, to),
                |name, action| inventory.mode_for(name, action),
            )
        }
    };
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
    }
    if report.cases.is_empty() {
        return Ok(writeln!(out, "No incidents since {from:.0}.")?);
    }
    let named = |action: Action, runbook: &Option<String>| {
        runbook.clone().unwrap_or_else(|| action.name().into())
    };
    let cases = report.cases.iter().map(|case| {
        let remedies = case.remedies.iter().map(|it| {
            format!(
                "{} ({})",
                named(it.action, &it.runbook),
                name_of(&it.outcome).replace('_', " ")
            )
        });
        let ending = if case.passed_by_itself {
            "passed by itself".into()
        } else {
            name_of(&case.state)
        };
        vec![
            case.id.to_string(),
            format!("{:.0}", case.opened_at),
            case.root_cause.clone(),
            name_of(&case.cause.kind),
            Vec::from_iter(remedies).join(", "),
            ending,
        ]
    });
    writeln!(
        out,
        "{}",
        table(
            ["id", "opened", "root cause", "cause", "remedies", "ending"],
            cases
        )
    )?;
    let remedies = report.remedies.iter().map(|it| {
        let names = [
            it.service.clone(),
            named(it.action, &it.runbook),
            it.mode.as_ref().map(name_of).unwrap_or_default(),
        ];
        let counts = [it.ran, it.worked, it.not_run, it.needless].map(|count| count.to_string());
        names
            .into_iter()
            .chain(counts)
            .chain([if it.earned_auto { "yes" } else { "no" }.into()])
            .collect()
    });
    Ok(writeln!(
        out,
        "{}",
        table(
            [
                "service",
                "remedy",
                "mode",
                "ran",
                "worked",
                "not run",
                "needless",
                "earned auto"
            ],
            remedies
        )
    )?)
}

//! The state and the incidents, for a terminal.

use std::io::Write;

use anyhow::Context;
use jiff::Timestamp;

use super::client::Client;
use super::data::Source;
use crate::config::Config;
use crate::reports::status::{Overview, ServiceStatus};
use crate::sources::logs::Logs;
use sre_control::postmortem;
use sre_model::Incident;
use sre_store::IncidentFilter;
use sre_store::output::{printable, table};

#[derive(clap::Args)]
pub struct StatusArgs {
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct IncidentsArgs {
    /// Show this incident in full
    id: Option<u64>,
    #[arg(long, default_value_t = 20)]
    limit: usize,
    #[arg(long)]
    json: bool,
}

pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}"))
}

fn remarks(service: &ServiceStatus) -> String {
    let is_failing = service.state == sre_model::Health::Failing;
    let waiting = service.waiting.filter(|&it| is_failing && it > 0);
    let remarks = [
        // Its other figures are of the requests that it did answer, and may look well.
        waiting.map(|count| format!("{count} waiting")),
        service.drained.then(|| "drained".into()),
        service
            .limit_per_second
            .map(|rate| format!("limited to {rate}/s")),
        service.silenced.then(|| "silenced".into()),
        service.warning.clone(),
        service.shortage.as_ref().map(ToString::to_string),
        service.hidden.clone(),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub async fn status(args: &StatusArgs, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let client = Client::new(config)?;
    let overview: Overview = client.get("/overview").await?;
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&overview)?)?);
    }
    let Overview {
        mode,
        paused,
        probe,
        ..
    } = &overview;
    let paused = if *paused { ", paused" } else { "" };
    writeln!(
        out,
        "Mode {}{paused}. Probe {}, {} events lost.",
        mode, probe.state, probe.lost_events
    )?;
    let model_error = overview
        .model
        .as_ref()
        .and_then(|model| model.error.as_ref());
    for (part, trouble) in [
        ("Probe", probe.detail.as_ref()),
        ("DuckDB", overview.store_error.as_ref()),
        ("DuckDB", overview.store_damage.as_ref()),
        ("Model", model_error),
        (
            "Alone",
            overview.fleet.as_ref().and_then(|it| it.trouble.as_ref()),
        ),
    ] {
        trouble
            .iter()
            .try_for_each(|trouble| writeln!(out, "{part}: {}", printable(trouble)))?;
    }
    for failing in &overview.failing_receivers {
        writeln!(
            out,
            "Receiver {}: {}",
            failing.receiver,
            printable(&failing.error)
        )?;
    }
    let rows = overview.services.iter().map(|service| {
        let figures = &service.figures;
        vec![
            service.name.clone(),
            service.state.to_string(),
            figure(figures.requests),
            figure(figures.error_rate.map(|rate| rate * 100.0)),
            figure(figures.p50_ms),
            figure(figures.p95_ms),
            service.calls.join(", "),
            remarks(service),
        ]
    });
    let titles = [
        "service", "state", "req/s", "errors %", "p50 ms", "p95 ms", "calls", "",
    ];
    match overview.services.is_empty() {
        true => writeln!(
            out,
            "No services yet. One is found once it has listened for three seconds."
        )?,
        false => writeln!(out, "{}", table(titles, rows))?,
    }
    for silence in &overview.silences {
        let service = silence.service.as_deref().unwrap_or("all services");
        writeln!(
            out,
            "Silence {} on {service} until {:.0}. {}",
            silence.id,
            silence.until,
            printable(&silence.reason)
        )?;
    }
    for id in &overview.still_broken {
        let incident: Incident = client.get(&format!("/incidents/{id}")).await?;
        let text = format!(
            "Incident {id}, in {}, is unresolved, and its fault is still there.\n  Cause: {}.\n  {}.\n  \
             Once you have mended what was in the way, `sre-daemon retry {id}` tries again.",
            incident.root_cause, incident.cause.summary, incident.status
        );
        writeln!(out, "\n{}", printable(&text))?;
    }
    if overview.open_incidents.is_empty() && overview.still_broken.is_empty() {
        writeln!(out, "No open incidents.")?;
    }
    for incident in &overview.open_incidents {
        writeln!(out, "\n{}", printable(&account(incident)))?;
    }
    Ok(())
}

/// What is broken, what is being done, and what comes next.
fn account(incident: &Incident) -> String {
    let Incident {
        id,
        root_cause,
        opened_at,
        requests_lost,
        status,
        ..
    } = incident;
    let mut lines = vec![
        format!(
            "Incident {id}, in {root_cause}, opened {opened_at:.0}. Requests lost so far: {requests_lost}."
        ),
        format!("Cause: {}.", incident.cause.summary),
        match incident.hold {
            Some(hold) => format!("{status} (hold: {}).", hold),
            None => format!("{status}."),
        },
    ];
    match (
        incident.proposal().filter(|it| !it.approved),
        &incident.next,
    ) {
        (Some(proposal), _) => {
            lines.extend(proposal.preview.iter().map(|it| it.in_words()));
            lines.push(format!(
                "Run `sre-daemon approve {id}`, or `sre-daemon reject {id}`."
            ));
        }
        (None, Some(next)) if next.at > Timestamp::now() => {
            lines.push(format!("Next, at {:.0}: {}.", next.at, next.what))
        }
        _ => {}
    }
    lines.extend((incident.suggestion.iter()).map(|it| {
        format!(
            "To let it heal this, configure:\n    {}",
            it.replace('\n', "\n    ")
        )
    }));
    lines.join("\n  ")
}

fn list(incidents: &[Incident]) -> String {
    let rows = incidents.iter().map(|incident| {
        let Incident {
            id,
            opened_at,
            root_cause,
            diagnosed_by,
            status,
            ..
        } = incident;
        vec![
            id.to_string(),
            format!("{opened_at:.0}"),
            root_cause.clone(),
            diagnosed_by.to_string(),
            status.clone(),
        ]
    });
    table(
        ["id", "opened", "root cause", "diagnosed by", "status"],
        rows,
    )
}

pub async fn incidents(
    args: &IncidentsArgs,
    config: &Config,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let source = Source::open(config).await?;
    let text = if let Some(id) = args.id {
        let incident = match source {
            Source::Stopped(store) => Incident {
                logs: Logs::stopped(&config.data_dir).of_incident(id),
                ..store
                    .incident(id)?
                    .with_context(|| format!("there is no incident {id}"))?
            },
            Source::Running(client) => client.get(&format!("/incidents/{id}")).await?,
        };
        if args.json {
            serde_json::to_string(&incident)?
        } else {
            postmortem::write(&incident)
        }
    } else {
        let incidents = match source {
            Source::Stopped(store) => store.incidents(&IncidentFilter::default(), args.limit)?,
            Source::Running(client) => {
                client
                    .get(&format!("/incidents?limit={}", args.limit))
                    .await?
            }
        };
        if args.json {
            serde_json::to_string(&incidents)?
        } else {
            list(&incidents)
        }
    };
    Ok(writeln!(out, "{text}")?)
}

//! `sre-daemon top`: live rate, errors and latency, by service and by route.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::ensure;
use tokio::signal::unix::{SignalKind, signal};

use super::client::Client;
use super::report::figure;
use crate::config::Config;
use crate::fleet::FleetHost;
use crate::reports::status::{Overview, ServiceStatus};
use sre_model::{Figures, route_label};
use sre_store::RouteFigures;
use sre_store::output::{printable, table};

const REDRAW_EVERY: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(10);
/// The newest second may not be stored yet. Half a tick leaves it out, and no other.
const STORE_LAG: Duration = Duration::from_millis(500);
/// Each costs the daemon a query at every redraw.
const SERVICES_WITH_ROUTES: usize = 8;
const ROUTES_OF_EACH: usize = 5;

/// The alternate screen, with no cursor and no wrapping; and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

#[derive(clap::Args)]
pub struct TopArgs {
    /// Show only this service, with all its routes
    service: Option<String>,
    /// Print the figures once, as happens when the output is no terminal
    #[arg(long)]
    once: bool,
}

pub async fn run(args: &TopArgs, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut client = Client::new(config)?;
    let mut text = frame(&client, args).await?;
    if args.once || !std::io::stdout().is_terminal() {
        return Ok(writeln!(out, "{text}")?);
    }
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    write!(out, "{ENTER}")?;
    loop {
        // Moving down never scrolls, so what doesn't fit is cut off and the top stays.
        let lines = text.replace('\n', "\x1b[E\x1b[2K");
        write!(
            out,
            "\x1b[H\x1b[2K{lines}\x1b[E\x1b[JCtrl-C ends. `top SERVICE` shows all its routes."
        )?;
        out.flush()?;
        let next = async {
            tokio::time::sleep(REDRAW_EVERY).await;
            if let Ok(text) = frame(&client, args).await {
                return Ok(text);
            }
            // A daemon that was restarted has a new token.
            client = Client::new(config)?;
            frame(&client, args).await
        };
        tokio::select! {
            next = next => text = next.unwrap_or_else(|error| printable(&format!("{error:#}"))),
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    write!(out, "{LEAVE}")?;
    Ok(out.flush()?)
}

async fn frame(client: &Client, args: &TopArgs) -> anyhow::Result<String> {
    let mut overview: Overview = client.get("/overview").await?;
    let mut most_routes = ROUTES_OF_EACH;
    if let Some(name) = &args.service {
        overview.services.retain(|service| service.name == *name);
        ensure!(
            !overview.services.is_empty(),
            "no service is called {name}; `sre-daemon status` lists them"
        );
        most_routes = usize::MAX;
    }
    let rate = |service: &ServiceStatus| service.figures.requests.unwrap_or(0.0);
    let mut busiest: Vec<&ServiceStatus> = overview.services.iter().collect();
    busiest.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    busiest.truncate(SERVICES_WITH_ROUTES);

    let to = overview.time - STORE_LAG;
    let range = format!("from={}&to={to}", to - WINDOW);
    let mut rows = Vec::new();
    for service in &overview.services {
        rows.push(row(
            service.name.clone(),
            service.state.to_string(),
            service.figures.clone(),
        ));
        if busiest.iter().any(|busy| busy.name == service.name) {
            let path = format!("/services/{}/routes?{range}", service.name);
            let routes: Vec<RouteFigures> = client.get(&path).await?;
            rows.extend(routes.iter().take(most_routes).map(route_row));
        }
    }
    let header = [
        "service", "state", "req/s", "errors %", "p50 ms", "p95 ms", "p99 ms",
    ];
    let hosts = match overview.fleet.as_ref().filter(|_| args.service.is_none()) {
        Some(_) => other_hosts(&client.get::<Vec<FleetHost>>("/fleet").await?),
        None => String::new(),
    };
    Ok(format!(
        "{}\n{}{hosts}",
        heading(&overview),
        table(header, rows)
    ))
}

fn other_hosts(hosts: &[FleetHost]) -> String {
    let services = hosts
        .iter()
        .skip(1)
        .flat_map(|host| host.services.iter().map(|it| (it, host.silent)));
    let mut services = Vec::from_iter(services);
    services.sort_by_key(|(it, silent)| !silent && it.incident.is_none());
    let rows = services.into_iter().map(|(it, silent)| {
        let calls = it.calls.iter().map(|call| {
            call.host.as_ref().map_or(call.callee.clone(), |host| {
                format!("{}@{host}", call.callee)
            })
        });
        let incident = it
            .incident
            .iter()
            .filter(|it| it.is_open)
            .map(|it| format!("{} on {}: {}", it.id, it.host, it.cause.summary));
        let state = if silent {
            "silent".into()
        } else {
            it.health.to_string()
        };
        vec![
            it.host.clone(),
            it.service.clone(),
            state,
            figure(it.mean_ms),
            Vec::from_iter(calls).join(", "),
            incident.collect(),
        ]
    });
    format!(
        "\n{}",
        table(
            ["host", "service", "state", "mean ms", "calls", "incident"],
            rows
        )
    )
}

fn heading(overview: &Overview) -> String {
    let mut lines = vec![format!(
        "{:.0}, the last {WINDOW:?}. Mode {}{}. Probe {}.",
        overview.time,
        overview.mode.to_string(),
        if overview.paused { ", paused" } else { "" },
        overview.probe.state.to_string(),
    )];
    lines.extend(overview.probe.detail.clone());
    lines.extend(
        overview
            .fleet
            .iter()
            .filter_map(|it| Some(format!("Alone: {}", it.trouble.as_ref()?))),
    );
    lines.extend(overview.open_incidents.iter().map(|incident| {
        format!(
            "Incident {}, {}: {}",
            incident.id, incident.root_cause, incident.status
        )
    }));
    lines.extend(
        overview
            .services
            .iter()
            .filter_map(|service| Some(format!("{}: {}", service.name, service.warning.as_ref()?))),
    );
    printable(&lines.join("\n"))
}

fn route_row(route: &RouteFigures) -> Vec<String> {
    let requests = route.requests as f64;
    let figures = Figures {
        requests: Some(requests / WINDOW.as_secs_f64()),
        error_rate: (requests > 0.0).then(|| route.errors as f64 / requests),
        mean_ms: route.mean_ms,
        p50_ms: route.p50_ms,
        p95_ms: route.p95_ms,
        p99_ms: route.p99_ms,
        histogram: None,
    };
    row(
        format!("  {:.80}", route_label(&route.method, &route.route)),
        String::new(),
        figures,
    )
}

fn row(label: String, state: String, figures: Figures) -> Vec<String> {
    let errors = figures.error_rate.map(|rate| rate * 100.0);
    let numbers = [
        figures.requests,
        errors,
        figures.p50_ms,
        figures.p95_ms,
        figures.p99_ms,
    ];
    // A fixed width keeps the columns still between redraws.
    let numbers = numbers.map(|number| format!("{:>7}", figure(number)));
    [label, state].into_iter().chain(numbers).collect()
}

//! The shop under the daemon, breaking itself on a schedule, until Ctrl-C.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::flags::Demo;
use crate::hosts::{self, Programme};
use crate::stack::prepare_to_keep;
use crate::watch::{WARM_UP, calm, incidents_after};
use crate::{Mode, Options, Ports, Programs, SERVICES, Stack, wait_until};

/// Few kinds, so that each recurs and there is learning to look at.
const HISTORY: [(&str, Mode); 4] = [
    ("inventory", Mode::Latency),
    ("notification", Mode::Errors),
    ("orders-1", Mode::Degraded),
    ("inventory", Mode::Crash),
];
const PATIENCE: Duration = Duration::from_secs(120);
const TICK: Duration = Duration::from_millis(500);

/// SIGUSR1 restarts the daemon alone.
pub async fn run(programs: &Programs, settings: Demo) -> Result<()> {
    if settings.hosts.is_some() {
        let calm =
            (settings.break_every > 0).then(|| Duration::from_secs(settings.break_every.into()));
        return hosts::run(
            programs,
            &Programme::Demo(calm, settings.mode),
            settings.free_ports,
        );
    }
    settings
        .common
        .keep
        .as_deref()
        .map(prepare_to_keep)
        .transpose()?;
    let options = Options {
        ports: if settings.free_ports {
            Ports::Free
        } else {
            Ports::Fixed
        },
        mode: settings.mode.clone(),
        extra_toml: settings.extra_toml.clone(),
        ollama: settings.common.ollama.clone(),
        ..Options::default()
    };
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut restart = signal(SignalKind::user_defined1())?;
    println!("Starting the daemon, the gateway, the shop and its customers...");
    let mut stack = tokio::select! {
        stack = Stack::start(programs, options) => stack?,
        _ = interrupt.recv() => return Ok(()),
        _ = terminate.recv() => return Ok(()),
    };
    println!(
        "\n    {}\n",
        stack.url(&format!("/#token={}", stack.token()))
    );
    println!(
        "The shop is at http://{}/checkout.",
        stack.address("gateway")
    );
    println!(
        "The configuration and the logs are in {}.",
        stack.folder().display()
    );
    println!("Ctrl-C stops everything and cleans up.\n");

    let mut faults_made = 0;
    let mut told = BTreeMap::new();
    let outcome = loop {
        tokio::select! {
            _ = interrupt.recv() => break Ok(()),
            _ = terminate.recv() => break Ok(()),
            _ = restart.recv() => {}
            outcome = keep_breaking(&stack, &settings, &mut faults_made) => break outcome,
            Err(error) = narrate(&stack, &mut told) => break Err(stack.with_log(error)),
        }
        stack.stop_daemon().await?;
        stack.start_daemon().await?;
        println!("The daemon is back.");
    };
    if let Some(folder) = &settings.common.keep {
        stack.keep(folder).await?;
        println!("Kept the record in {}.", folder.display());
    }
    outcome
}

async fn keep_breaking(stack: &Stack, settings: &Demo, faults_made: &mut usize) -> Result<()> {
    loop {
        let (pause, (service, mode)) = if *faults_made < settings.history {
            (0, HISTORY[*faults_made % HISTORY.len()])
        } else if settings.history_only {
            return Ok(());
        } else if settings.break_every > 0 {
            let service = SERVICES[fastrand::usize(..SERVICES.len())];
            (
                settings.break_every,
                (service, Mode::ALL[fastrand::usize(..Mode::ALL.len())]),
            )
        } else {
            return pending().await;
        };
        sleep(Duration::from_secs(pause.into())).await;
        match break_and_wait(stack, service, mode).await {
            Ok(()) => *faults_made += 1,
            Err(error) if settings.history_only => return Err(stack.with_log(error)),
            Err(error) => {
                println!("No further fault yet: {error:#}");
                sleep(TICK).await;
                continue;
            }
        }
        if *faults_made == settings.history {
            println!("The history is filled.");
        }
    }
}

async fn break_and_wait(stack: &Stack, service: &str, mode: Mode) -> Result<()> {
    stack.warm_up(WARM_UP).await?;
    calm(stack, PATIENCE).await?;
    let latest = incidents_after(stack, 0)
        .await?
        .last()
        .map_or(0, |incident| incident.id);
    let fault = json!({ "service": service, "mode": mode });
    // The daemon limits how often this may be asked.
    wait_until("/break-it", PATIENCE, async || {
        let reply = stack
            .post("/break-it", &fault)
            .await
            .and_then(|reply| reply.success());
        if reply.is_err() {
            sleep(Duration::from_secs(2)).await;
        }
        reply.map(Some)
    })
    .await?;
    println!("Broke {service}: {mode}");
    let opened = async || Ok(incidents_after(stack, latest).await?.pop());
    wait_until("an incident", PATIENCE, opened).await?;
    calm(stack, PATIENCE).await
}

/// Prints each change in an incident. Fails when the daemon has stopped answering.
async fn narrate(stack: &Stack, told: &mut BTreeMap<u64, String>) -> Result<Infallible> {
    loop {
        let ask = async || incidents_after(stack, 0).await.map(Some);
        let Ok(incidents) = wait_until("the daemon", Duration::from_secs(10), ask).await else {
            bail!("the daemon has stopped answering");
        };
        for incident in incidents {
            let mut line = format!(
                "{}, blames {}",
                incident.state.replace('_', " "),
                incident.root_cause
            );
            if incident.state != "diagnosing" {
                line += &format!(" (by {})", incident.diagnosed_by);
            }
            for remedy in incident.remedies() {
                line += &format!(", {} {}", remedy.action, remedy.service);
            }
            if told.get(&incident.id) != Some(&line) {
                println!("  incident {}: {line}", incident.id);
                told.insert(incident.id, line);
            }
        }
        sleep(TICK).await;
    }
}

//! Breaks the shop on one host, and reads what every host made of it.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::network::{HOSTS, Network, host_of};
use crate::targets::judge;
use crate::watch::WARM_UP;
use crate::{Mode, SERVICES, wait_until};

const PATIENCE: Duration = Duration::from_secs(120);
/// Longer than a host goes on announcing an incident that has closed.
const GAP: Duration = Duration::from_secs(16);
const CASES: [(&str, Mode); 10] = [
    ("inventory", Mode::Crash),
    ("notification", Mode::Errors),
    ("orders-1", Mode::Crash),
    ("inventory", Mode::Latency),
    ("orders-2", Mode::Errors),
    ("notification", Mode::Hang),
    ("inventory", Mode::Errors),
    ("orders-1", Mode::Hang),
    ("notification", Mode::Crash),
    ("inventory", Mode::Hang),
];

struct Drill {
    /// Every host that had an incident ended by naming the service and its host.
    is_right: bool,
    notices: usize,
    needless_restarts: usize,
    /// From the culprit's host naming it to the last of the others doing so.
    lag: Duration,
}

async fn play(network: &Network, (service, mode): (&str, Mode)) -> Result<Drill> {
    let (home, starts) = (host_of(service), network.starts());
    let mut seen = Vec::new();
    for host in &HOSTS {
        seen.push(network.get(host, "/incidents").await?[0]["id"].as_u64());
    }
    network.inject(service, mode).await?;
    let (mut named_at, mut is_right) = ([None; HOSTS.len()], true);
    wait_until("the fault to be healed", PATIENCE, async || {
        let mut is_calm = true;
        is_right = true;
        for ((host, seen), named_at) in HOSTS.iter().zip(&seen).zip(&mut named_at) {
            let incidents = network.get(host, "/incidents?limit=5").await?;
            for incident in incidents
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["id"].as_u64() > *seen)
            {
                let names_it =
                    incident["root_cause"] == service && incident["root_cause_host"] == home.name;
                is_right &= names_it;
                *named_at = named_at.or((names_it
                    && (host.name == home.name || incident["owner"].is_object()))
                .then(Instant::now));
            }
            is_calm &= network.is_calm(host).await?;
        }
        Ok((is_calm && named_at.iter().any(Option::is_some)).then_some(()))
    })
    .await?;
    sleep(GAP).await;
    let times = || named_at.into_iter().flatten();
    let restarts = SERVICES
        .into_iter()
        .zip(network.starts())
        .zip(starts)
        .map(|((name, now), before)| (now - before).saturating_sub((name == service).into()));
    let drill = Drill {
        is_right,
        notices: network
            .notices
            .try_iter()
            .filter(|it| it["event"] == "opened")
            .count(),
        needless_restarts: restarts.sum(),
        lag: times()
            .max()
            .zip(times().min())
            .map_or(Duration::ZERO, |(last, first)| last - first),
    };
    println!(
        "{service} on {}, {mode}: {} by {} hosts within {:.1?}, {} notices, {} needless restarts",
        home.name,
        if is_right { "named" } else { "MISNAMED" },
        times().count(),
        drill.lag,
        drill.notices,
        drill.needless_restarts
    );
    Ok(drill)
}

pub async fn for_ever(network: &Network, calm: Duration) -> Result<()> {
    for case in CASES.into_iter().cycle() {
        sleep(calm.max(WARM_UP)).await;
        // A visitor may have broken something meanwhile.
        if let Err(error) = play(network, case).await {
            println!("{error:#}");
        }
    }
    Ok(())
}

pub async fn score(network: &Network) -> Result<()> {
    sleep(WARM_UP).await;
    let mut drills = Vec::new();
    for case in CASES {
        drills.push(play(network, case).await?);
    }
    let (right, told_once) = (
        drills.iter().filter(|it| it.is_right).count(),
        drills.iter().filter(|it| it.notices == 1).count(),
    );
    let needless: usize = drills.iter().map(|it| it.needless_restarts).sum();
    let lag = drills.iter().map(|it| it.lag).max().unwrap_or_default();
    println!();
    judge(&[
        (
            right == CASES.len(),
            format!(
                "the right host and service in {right} of {} (all)",
                CASES.len()
            ),
        ),
        (
            told_once == CASES.len(),
            format!("exactly one notice in {told_once} (all)"),
        ),
        (
            needless == 0,
            format!("{needless} needless restarts (none)"),
        ),
        (
            lag <= Duration::from_secs(2),
            format!("a caller's host named the cause at most {lag:.1?} after its own (2 s)"),
        ),
    ])
}

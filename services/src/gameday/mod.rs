//! Injects faults into a running stack and scores the daemon. The method is in
//! `docs/measurements/healing.md`.

mod cases;
mod learning;
mod model;
mod real;
pub(crate) mod report;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::cases::{Case, Round};
use self::report::{median, median_recovery, seconds};
use self::trial::Trial;
use crate::flags::Gameday;
use crate::hosts::{self, Programme};
use crate::stack::{REDIS, prepare_to_keep};
use crate::targets::judge;
use crate::traffic::Counts;
use crate::watch::{Incident, WARM_UP};
use crate::{Options, Programs, Stack};

/// The floor to which learning can lower the z-score's threshold.
const LOWEST_K: f64 = 1.5;
const RIGHT_PERCENT: usize = 95;
/// A first restart of a live process waits out its patience.
const MEDIAN_RECOVERY: Duration = Duration::from_secs(15);

pub async fn run(programs: &Programs, settings: Gameday) -> Result<()> {
    if settings.hosts.is_some() {
        return hosts::run(programs, &Programme::Gameday, true);
    }
    let keep = settings.common.keep.as_deref();
    keep.map(prepare_to_keep).transpose()?;
    let only = settings.only.as_deref().unwrap_or("");
    if settings.real {
        let [calm, harmless] = [settings.calm, settings.harmless]
            .map(|minutes| minutes.map(|it| Duration::from_mins(it.into())));
        return real::run(programs, only, calm, harmless, keep).await;
    }
    let base = Options {
        rate: settings.rate,
        ..Options::default()
    };
    let day = async {
        if let Some(minutes) = settings.calm {
            no_fault(programs, &base, minutes, keep).await
        } else if settings.common.ollama.is_some() {
            let extra_toml = format!("learning.enabled = false\n{}", settings.extra_toml);
            model::compare(
                programs,
                Options {
                    ollama: settings.common.ollama.clone(),
                    extra_toml,
                    ..base.clone()
                },
                only,
            )
            .await
        } else if settings.learning {
            learning::compare(programs, &base, keep).await
        } else {
            every_fault(programs, &base, only, keep).await
        }
    };
    tokio::select! {
        outcome = day => outcome,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}

async fn every_fault(
    programs: &Programs,
    base: &Options,
    only: &str,
    keep: Option<&Path>,
) -> Result<()> {
    let mut rounds = cases::rounds();
    for round in &mut rounds {
        round.cases.retain(|case| case.name().contains(only));
    }
    rounds.retain(|round| !round.cases.is_empty());
    let cases: usize = rounds.iter().map(|round| round.cases.len()).sum();
    ensure!(
        cases > 0,
        "no case has {only:?} in its name; try \"inventory\" or \"hang\""
    );
    println!("{cases} cases, with no model, in two stacks at a time.\n");
    report::print_heading();

    let lane = async |rounds: &[Round]| {
        let mut scores = Vec::new();
        for round in rounds {
            let options = Options {
                bottleneck: round.bottleneck,
                redis: round.name == REDIS,
                ..base.clone()
            };
            let keep = keep.map(|folder| folder.join(round.name));
            let plan = Plan {
                label: "",
                cases: &round.cases,
                afterwards: Duration::ZERO,
                keep,
            };
            scores.push(play(programs, options, plan).await?);
        }
        anyhow::Ok(scores)
    };
    let (left, right) = rounds.split_at(rounds.len() / 2);
    let (mut scores, more) = tokio::try_join!(lane(left), lane(right))?;
    scores.extend(more);

    let trials = || scores.iter().flat_map(|score| &score.trials);
    let sum = |figure: fn(&Score) -> usize| scores.iter().map(figure).sum::<usize>();
    let right = trials().filter(|trial| trial.blamed_rightly()).count();
    let needless = sum(|score| score.needless_restarts);
    let recovery = median_recovery(trials());
    println!(
        "\nMedian time to detect {}, to act {}. Orders lost: {}. False incidents: {}.\n",
        seconds(median(trials().map(|trial| trial.detected))),
        seconds(median(trials().map(|trial| trial.acted))),
        trials().map(|trial| trial.lost).sum::<u64>(),
        sum(|score| score.false_incidents),
    );
    judge(&[
        (
            trials().count() == cases,
            format!("{} of {cases} cases ran", trials().count()),
        ),
        (
            100 * right >= RIGHT_PERCENT * cases,
            format!("right culprit in {right} of {cases} cases (at least {RIGHT_PERCENT}%)"),
        ),
        (
            needless == 0,
            format!("{needless} restarts of a healthy service (none)"),
        ),
        (
            recovery.is_some_and(|median| median <= MEDIAN_RECOVERY),
            format!(
                "median recovery {} (at most {MEDIAN_RECOVERY:?})",
                seconds(recovery)
            ),
        ),
    ])
}

async fn no_fault(
    programs: &Programs,
    base: &Options,
    minutes: u32,
    keep: Option<&Path>,
) -> Result<()> {
    println!("{minutes} minutes of bursty traffic with no fault, at k = {LOWEST_K}.\n");
    // With learning on, a false incident would raise k and make the rest of the run easier.
    let extra_toml = format!("detect.k = {LOWEST_K}\nlearning.enabled = false");
    let options = Options {
        extra_toml,
        bursty: true,
        ..base.clone()
    };
    let afterwards = Duration::from_mins(minutes.into());
    let plan = Plan {
        label: "",
        cases: &[],
        afterwards,
        keep: keep.map(|folder| folder.join("calm")),
    };
    let Score {
        false_incidents,
        needless_restarts,
        orders,
        ..
    } = play(programs, options, plan).await?;
    println!(
        "{} of {} orders were served well.\n",
        orders.ok,
        orders.sent - orders.in_flight
    );
    judge(&[
        (
            false_incidents == 0,
            format!("{false_incidents} incidents (none)"),
        ),
        (
            needless_restarts == 0,
            format!("{needless_restarts} restarts (none)"),
        ),
    ])
}

struct Plan<'a> {
    /// Begins each printed row.
    label: &'a str,
    cases: &'a [Case],
    /// Time with no fault after the last case, in which any incident is false.
    afterwards: Duration,
    keep: Option<PathBuf>,
}

struct Score {
    trials: Vec<Trial>,
    /// Incidents that opened with no fault in place, or that blamed a service without one.
    false_incidents: usize,
    needless_restarts: usize,
    orders: Counts,
}

async fn play(programs: &Programs, options: Options, plan: Plan<'_>) -> Result<Score> {
    let mut stack = Stack::start(programs, options).await?;
    stack
        .warm_up(WARM_UP)
        .await
        .map_err(|error| stack.with_log(error))?;
    let mut trials = Vec::new();
    for case in plan.cases {
        match trial::run(&stack, case).await {
            Ok(trial) => {
                report::print_row(plan.label, &trial);
                trials.push(trial);
            }
            Err(error) => {
                println!(
                    "{}{}: this stack cannot go on: {error:#}",
                    plan.label,
                    case.name()
                );
                break;
            }
        }
    }
    tokio::time::sleep(plan.afterwards).await;

    let score = score(&stack, trials, plan.label)
        .await
        .map_err(|error| stack.with_log(error));
    if let Some(folder) = plan.keep {
        stack.keep(&folder).await?;
    }
    score
}

/// Counts over the stack's whole life, so that harm between the cases shows too.
async fn score(stack: &Stack, trials: Vec<Trial>, label: &str) -> Result<Score> {
    let incidents: Vec<Incident> = stack.get("/incidents").await?.json()?;
    let is_true = |incident: &Incident| {
        trials.iter().any(|trial| {
            trial.is_culprit(&incident.root_cause)
                && trial.incidents.iter().any(|i| i.id == incident.id)
        })
    };
    let false_incidents: Vec<&Incident> = incidents.iter().filter(|i| !is_true(i)).collect();
    for incident in &false_incidents {
        println!(
            "{label}false incident {}: {}",
            incident.id,
            report::story(incident)
        );
    }
    let remedies = incidents.iter().flat_map(Incident::remedies);
    let of_gateway = remedies
        .filter(|r| r.action == "restart" && r.service == "gateway")
        .count();
    let restarts = of_gateway + trial::restarts(stack)?.iter().sum::<usize>();
    let warranted: usize = trials.iter().map(Trial::warranted_restarts).sum();
    Ok(Score {
        false_incidents: false_incidents.len(),
        needless_restarts: restarts - warranted,
        orders: stack.traffic().await?,
        trials,
    })
}

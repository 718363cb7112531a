//! The game day on three stacks of Debian's own servers, beside Monit. The method is in
//! `docs/measurements/healing.md`.
//!
//! Each stack has a thread, which lives in that stack's namespaces. Its files are in `services/real`.

mod plan;
mod play;
mod sandbox;
mod score;
mod visitors;
mod watchers;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio::task::LocalSet;

use self::plan::{Event, Script};
use self::play::{MENDING, Stage, WELL};
use self::sandbox::Sandbox;
use self::score::Played;
use self::visitors::Visitors;
use self::watchers::Watchers;
use crate::{Programs, wait_until};

/// Plays the cases whose name contains `only`, or with `calm` nothing for that long, or with
/// `harmless` those that are no fault, again and again for that long.
pub(super) async fn run(
    programs: &Programs,
    only: &str,
    calm: Option<Duration>,
    harmless: Option<Duration>,
    keep: Option<&Path>,
) -> Result<()> {
    let mut scripts = plan::load()?;
    for script in &mut scripts {
        script
            .events
            .retain(|event| calm.is_none() && event.name.contains(only));
        (script.events).retain(|event| harmless.is_none() || event.fault.is_none());
    }
    scripts.retain(|script| calm.is_some() || !script.events.is_empty());
    ensure!(
        !scripts.is_empty(),
        "no case has {only:?} in its name; try \"site\" or \"frozen\""
    );
    let mut planned: Vec<Event> = scripts.iter().flat_map(|s| s.events.clone()).collect();
    println!(
        "{} cases on Debian's own servers, beside Monit.\n",
        planned.len()
    );

    let machine = RwLock::new(());
    let mut lanes = Vec::new();
    for script in &scripts {
        lanes.push(Lane {
            programs,
            script,
            calm: calm.unwrap_or_default(),
            repeat_for: harmless.unwrap_or_default(),
            keep,
            machine: &machine,
            needs_quiet: Some(machine.read().await),
            cases: Vec::new(),
            ordinary: Vec::new(),
        });
    }
    let outcomes: Vec<Result<()>> = thread::scope(|scope| {
        let threads: Vec<_> = lanes
            .iter_mut()
            .map(|lane| scope.spawn(|| lane.run()))
            .collect();
        let ends = threads.into_iter().map(|thread| thread.join());
        ends.map(|end| {
            end.map_err(|_| anyhow!("a stack's thread panicked"))
                .flatten()
        })
        .collect()
    });
    let (mut cases, mut ordinary) = (Vec::new(), Vec::new());
    for (lane, outcome) in lanes.into_iter().zip(outcomes) {
        outcome.with_context(|| format!("in the stack `{}`", lane.script.stack))?;
        cases.extend(lane.cases);
        ordinary.extend(lane.ordinary);
    }
    if harmless.is_some() {
        planned = cases.iter().map(|it| it.event.clone()).collect();
    }
    score::conclude(&planned, &cases, &ordinary)
}

/// One stack's part of the day.
struct Lane<'a> {
    programs: &'a Programs,
    script: &'a Script,
    calm: Duration,
    repeat_for: Duration,
    keep: Option<&'a Path>,
    /// Each lane holds it for reading until only the cases that disturb the machine are left.
    machine: &'a RwLock<()>,
    needs_quiet: Option<RwLockReadGuard<'a, ()>>,
    cases: Vec<Played>,
    ordinary: Vec<Played>,
}

impl Lane<'_> {
    fn run(&mut self) -> Result<()> {
        let outcome = self.in_sandbox();
        self.needs_quiet = None;
        outcome
    }

    fn in_sandbox(&mut self) -> Result<()> {
        let sandbox = Sandbox::enter(&self.programs.shop, self.script.stack)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = LocalSet::new().block_on(&runtime, async {
            tokio::select! {
                outcome = self.day(&sandbox) => outcome,
                _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            }
        });
        let kept = self
            .keep
            .map(|folder| sandbox.keep(&folder.join(self.script.stack)));
        outcome.and(kept.unwrap_or(Ok(())))
    }

    async fn day(&mut self, sandbox: &Sandbox) -> Result<()> {
        let set_up = sandbox.run("setup", "ip link set lo up; etc/setup").await;
        set_up.context("cannot set it up")?;
        let visitors = Visitors::start(self.script.rate, &self.script.routes);
        tokio::time::sleep(WELL).await;
        let served = async || Ok(visitors.served_for(WELL).then_some(()));
        wait_until("the stack to serve", MENDING, served).await?;

        let began = SystemTime::now();
        let watchers = Watchers::start(sandbox, &self.programs.daemon).await?;
        let mut stage = Stage {
            front: &self.script.front,
            sandbox,
            visitors,
            watchers,
            counted: (began, Default::default()),
        };
        tokio::time::sleep(self.calm).await;
        self.note_ordinary(&mut stage, began).await?;

        let (last, first): (Vec<_>, Vec<_>) = self.script.events.iter().partition(|e| e.last);
        let began = Instant::now();
        while began.elapsed() < self.repeat_for {
            let has_lasted = self.play_all(&mut stage, &first).await?;
            ensure!(has_lasted, "it ended after {:.0?}", began.elapsed());
        }
        if !self.repeat_for.is_zero() || self.play_all(&mut stage, &first).await? {
            self.needs_quiet = None;
            if !last.is_empty() {
                let began = SystemTime::now();
                drop(self.machine.write().await);
                self.note_ordinary(&mut stage, began).await?;
                self.play_all(&mut stage, &last).await?;
            }
        }
        stage.watchers.stop_daemon().await
    }

    /// Whether the stack lasted through them all.
    async fn play_all(&mut self, stage: &mut Stage<'_>, events: &[&Event]) -> Result<bool> {
        for event in events {
            if self.cases.last().is_some_and(|played| played.left_open) {
                let began = SystemTime::now();
                stage.watchers.start_new_daemon().await?;
                self.note_ordinary(stage, began).await?;
            }
            match stage.play(event).await {
                Ok(played) => {
                    self.publish(stage.sandbox, &played)?;
                    self.cases.push(played);
                }
                Err(error) => {
                    println!("{}: this stack cannot go on: {error:#}", event.name);
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    async fn note_ordinary(&mut self, stage: &mut Stage<'_>, began: SystemTime) -> Result<()> {
        let played = Played {
            began,
            requests: stage.visitors.bad_since(began),
            deeds: stage.watchers.collect().await?,
            ..Played::new(Event {
                name: format!("{}: ordinary traffic", self.script.stack),
                ..Event::default()
            })
        };
        self.publish(stage.sandbox, &played)?;
        self.ordinary.push(played);
        stage.begin_counting();
        Ok(())
    }

    /// Prints a case, and saves its incidents whole among the logs.
    fn publish(&self, sandbox: &Sandbox, played: &Played) -> Result<()> {
        println!("{played}");
        let record = json!({
            "case": played.event.name,
            "began": played.began.duration_since(SystemTime::UNIX_EPOCH)?.as_secs_f64(),
            "incidents_meanwhile": played.meanwhile,
            "incidents": played.deeds.incidents,
        });
        let number = self.cases.len() + self.ordinary.len();
        let file = sandbox.folder.join(format!("logs/case-{number:02}.json"));
        Ok(fs::write(file, format!("{record:#}"))?)
    }
}

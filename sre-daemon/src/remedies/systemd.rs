//! Restarts a unit, unless someone else has a hand on it.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::time::ClockId;
use sre_model::Failure;

use super::failed;
use crate::config::Config;
use crate::config::command;

const PROPERTIES: &str = "--property=ActiveState,Job,Result,NRestarts,\
    ActiveEnterTimestampMonotonic,ActiveExitTimestampMonotonic,\
    ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic";

/// A unit that has been active for less than `grace` counts as starting.
pub async fn restart(unit: &str, grace: Duration, config: &Config) -> Result<(), Failure> {
    restart_by(&["systemctl"], unit, grace, config).await
}

/// The units that systemd restarts together with this one.
pub async fn dependents(unit: &str, config: &Config) -> Vec<String> {
    dependents_by(&["systemctl"], unit, config).await
}

async fn dependents_by(systemctl: &[&str], unit: &str, config: &Config) -> Vec<String> {
    let words = [
        systemctl,
        &[
            "show",
            "--value",
            "--property=RequiredBy,BoundBy,ConsistsOf",
            "--",
            unit,
        ],
    ]
    .concat();
    let shown = command::run(&words, config).await.unwrap_or_default();
    shown
        .split_whitespace()
        .filter(|it| it.ends_with(".service"))
        .map(String::from)
        .collect()
}

async fn restart_by(
    systemctl: &[&str],
    unit: &str,
    grace: Duration,
    config: &Config,
) -> Result<(), Failure> {
    let words = |verb: &[&'static str]| [systemctl, verb, &["--", unit]].concat();
    let shown = command::run(&words(&["show", PROPERTIES]), config)
        .await
        .map_err(failed)?;
    let state = UnitState(
        shown
            .lines()
            .filter_map(|line| line.split_once('='))
            .collect(),
    );
    let uptime = ClockId::CLOCK_MONOTONIC
        .now()
        .map_err(|error| failed(error.into()))?;
    if let Some(why) = state.reason_to_leave(uptime.into(), grace) {
        return Err(Failure::Declined(format!("{unit} {why}")));
    }
    if state.get("ActiveState") == "failed" {
        // A unit that hit its start limit refuses to start until this is cleared.
        command::run(&words(&["reset-failed"]), config)
            .await
            .map_err(failed)?;
    }
    // `fail` leaves alone a stop that was queued since the look. The job ends by the unit's own
    // timeouts, and would go on if the wait for it were cut short.
    let restart = words(&["restart", "--job-mode=fail"]);
    command::run_within(Duration::MAX, &restart, config)
        .await
        .map_err(|error| failed(error.into()))?;
    Ok(())
}

struct UnitState<'a>(BTreeMap<&'a str, &'a str>);

impl UnitState<'_> {
    fn get(&self, property: &str) -> &str {
        self.0.get(property).unwrap_or(&"")
    }

    /// Since the boot, and zero for never.
    fn time(&self, event: &str) -> Duration {
        let micros = self.get(&format!("{event}TimestampMonotonic")).parse();
        Duration::from_micros(micros.unwrap_or(0))
    }

    fn reason_to_leave(&self, uptime: Duration, grace: Duration) -> Option<&'static str> {
        match self.get("ActiveState") {
            "inactive" => Some("was stopped on purpose, or does not exist"),
            "deactivating" => Some("is stopping"),
            "active" | "failed" if !self.get("Job").is_empty() => Some("has a job queued"),
            "active" if uptime.saturating_sub(self.time("ActiveEnter")) >= grace => None,
            "failed" => self.reason_to_leave_failed(),
            _ => Some("is starting or reloading"),
        }
    }

    /// A requested stop ends in `failed` too, whenever the program exits badly or has to be killed.
    /// systemd forgets the job, but keeps the order of events: a stop takes the unit out of `active`
    /// while its process still runs, and a crash only afterwards.
    fn reason_to_leave_failed(&self) -> Option<&'static str> {
        let was_running = self.time("ActiveEnter") >= self.time("ExecMainStart");
        match self.get("Result") {
            // systemd's own verdicts on the process.
            "watchdog" | "oom-kill" | "start-limit-hit" => None,
            _ if was_running => {
                let exit = self.time("ExecMainExit");
                let died_first = !exit.is_zero() && exit <= self.time("ActiveExit");
                (!died_first).then_some("was stopped on purpose")
            }
            // It never became ready. Only if systemd was itself trying again is that surely a fault.
            _ => matches!(self.get("NRestarts"), "" | "0")
                .then_some("failed to start, or was stopped while it started"),
        }
    }
}

#[cfg(test)]
mod as_root;

//! Restarts a unit, unless someone else has a hand on it.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::time::ClockId;

use super::{Failure, command};
use crate::config::Config;

const PROPERTIES: &str =
    "--property=ActiveState,Result,ExecMainStatus,ActiveEnterTimestampMonotonic";

/// A unit that has been active for less than `grace` counts as starting.
pub async fn restart(unit: &str, grace: Duration, config: &Config) -> Result<(), Failure> {
    let systemctl = async |arguments: &[&str]| {
        command::run(&[&["systemctl"], arguments, &["--", unit]].concat(), config).await
    };
    let shown = systemctl(&["show", PROPERTIES]).await?;
    let state = UnitState(
        shown
            .lines()
            .filter_map(|line| line.split_once('='))
            .collect(),
    );
    let uptime = ClockId::CLOCK_MONOTONIC
        .now()
        .map_err(anyhow::Error::from)?;
    if let Some(why) = state.reason_to_leave(uptime.into(), grace) {
        return Err(Failure::Declined(format!("{unit} {why}")));
    }
    if state.get("ActiveState") == "failed" {
        // A unit that hit its start limit refuses to start until this is cleared.
        systemctl(&["reset-failed"]).await?;
    }
    systemctl(&["restart"]).await?;
    Ok(())
}

struct UnitState<'a>(BTreeMap<&'a str, &'a str>);

impl UnitState<'_> {
    fn get(&self, property: &str) -> &str {
        self.0.get(property).unwrap_or(&"")
    }

    fn reason_to_leave(&self, uptime: Duration, grace: Duration) -> Option<&'static str> {
        let active_since = Duration::from_micros(
            self.get("ActiveEnterTimestampMonotonic")
                .parse()
                .unwrap_or(0),
        );
        // `systemctl stop` also ends in `failed`: when it times out, and for programs,
        // such as Java's, that answer SIGTERM with status 143.
        let stopped_badly = self.get("Result") == "timeout" || self.get("ExecMainStatus") == "143";
        match self.get("ActiveState") {
            "active" if uptime.saturating_sub(active_since) < grace => {
                Some("is starting or reloading")
            }
            "failed" if stopped_badly => Some("may have been stopped on purpose"),
            "active" | "failed" => None,
            "inactive" => Some("was stopped on purpose, or does not exist"),
            "deactivating" => Some("is stopping"),
            _ => Some("is starting or reloading"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unit_that_runs_or_has_crashed_is_restarted() {
        let restarts = |state, detail: (&str, &str)| {
            let unit = UnitState([("ActiveState", state), detail].into());
            unit.reason_to_leave(Duration::from_secs(100), Duration::from_secs(30))
                .is_none()
        };
        assert!(restarts(
            "active",
            ("ActiveEnterTimestampMonotonic", "60000000")
        ));
        assert!(!restarts(
            "active",
            ("ActiveEnterTimestampMonotonic", "90000000")
        ));
        assert!(restarts("failed", ("Result", "signal")));
        assert!(!restarts("failed", ("ExecMainStatus", "143")));
        assert!(!restarts("failed", ("Result", "timeout")));
        for state in ["inactive", "activating", "deactivating", "reloading"] {
            assert!(!restarts(state, ("Result", "success")));
        }
    }
}

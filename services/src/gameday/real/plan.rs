//! A stack's traffic and cases, as its `stack.toml` gives them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

/// The stacks' scripts and configuration, which are read from the checkout.
pub(super) const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/real");
const STACKS: [&str; 3] = ["site", "api", "threads"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Script {
    #[serde(skip)]
    pub(super) stack: &'static str,
    /// The service that clients reach.
    pub(super) front: String,
    /// Requests a second, on average.
    pub(super) rate: f64,
    #[serde(rename = "route")]
    pub(super) routes: Vec<Page>,
    #[serde(rename = "case")]
    pub(super) events: Vec<Event>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    pub(super) weight: usize,
    /// A `%` becomes two digits, from 01 to 50.
    pub(super) path: String,
    /// Text that a good reply holds.
    pub(super) expect: String,
    #[serde(default)]
    pub(super) post: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Event {
    pub(super) name: String,
    /// Without one, the event is harmless and lasts as long as `run`.
    pub(super) fault: Option<Defect>,
    /// The kinds of cause that are right for it.
    #[serde(default)]
    pub(super) causes: Vec<String>,
    /// The function that the cause's summary must name.
    pub(super) function: Option<String>,
    /// The action that the configuration has for it, where no restart cures it.
    pub(super) remedy: Option<String>,
    /// Bash, with the functions of `common.sh`. It fails if it did not have its effect.
    pub(super) run: String,
    /// Runs at the end, once whatever `run` left in the background has been ended.
    pub(super) undo: Option<String>,
    /// The clients must notice it, as they must any fault.
    #[serde(default)]
    pub(super) hurts: bool,
    /// It disturbs the whole machine, so it waits until all stacks have had their other cases.
    #[serde(default)]
    pub(super) last: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Defect {
    #[serde(rename = "in")]
    pub(super) service: String,
    pub(super) restart_cures: bool,
}

impl Event {
    /// By a remedy that the configuration has.
    pub(super) fn is_curable(&self) -> bool {
        self.cured_by_restarting().is_some() || self.remedy.is_some()
    }

    /// The one service whose restart is not needless.
    pub(super) fn cured_by_restarting(&self) -> Option<&str> {
        let fault = self.fault.as_ref()?;
        fault.restart_cures.then_some(&fault.service)
    }
}

/// Each case's name begins with its stack's.
pub(super) fn load() -> Result<Vec<Script>> {
    let read = |stack| {
        let file = Path::new(FILES).join(stack).join("stack.toml");
        let parse = || anyhow::Ok(toml::from_str(&fs::read_to_string(&file)?)?);
        let mut script: Script = parse().with_context(|| format!("in {}", file.display()))?;
        script.stack = stack;
        for event in &mut script.events {
            event.name = format!("{stack}: {}", event.name);
        }
        Ok(script)
    };
    STACKS.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fault_is_in_a_service_that_both_tools_watch() {
        for script in load().unwrap() {
            let read = |name| fs::read_to_string(format!("{FILES}/{}/{name}", script.stack));
            let (daemon, monit) = (read("services.toml"), read("checks.monit"));
            let (daemon, monit) = (daemon.unwrap(), monit.unwrap());
            for fault in script
                .events
                .iter()
                .filter_map(|event| event.fault.as_ref())
            {
                let name = &fault.service;
                assert!(
                    daemon.contains(&format!("restart\", \"{name}\"]")),
                    "{name}"
                );
                assert!(monit.contains(&format!("record monit {name}\"")), "{name}");
            }
        }
    }
}

//! What the user allows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use sre_model::{Action, CauseKind, Fact, Findings, Mode, Order, Recurring};

#[derive(Clone, Debug)]
pub struct Rules {
    pub policy: Policy,
    pub services: BTreeMap<String, Managed>,
    pub silences: Vec<Recurring>,
    /// Of the recurring silences.
    pub zone: TimeZone,
    /// The user's SQL rules that may lead to a remedy.
    pub healing_rules: BTreeSet<String>,
    pub learning: bool,
    pub has_model: bool,
    /// This host's name.
    pub host: String,
}

/// A service of the inventory, as far as policy needs to know it.
#[derive(Clone, Debug)]
pub struct Managed {
    pub mode: Mode,
    /// For single remedies, in place of `mode`.
    pub modes: BTreeMap<Action, Mode>,
    pub grace: Duration,
    /// As configured, before any tuning.
    pub k: f64,
    /// Those that are allowed, and that have the means to run.
    pub remedies: BTreeSet<Action>,
    /// What each of them runs, for people to read.
    pub means: BTreeMap<Action, Means>,
    pub runbooks: Vec<RunbookRule>,
    /// It may be restarted before it runs out of memory or descriptors.
    pub plans_restarts: bool,
    /// The other services that do the same job.
    pub replicas: Vec<String>,
    /// It can turn load away.
    pub is_gateway: bool,
    /// Requests a second to let through in an overload.
    pub shed_to: Option<u32>,
    /// systemd, Docker or the like runs it, so one line would allow its restart.
    pub has_runtime: bool,
    pub has_health: bool,
    /// Polls stand in for its traffic while it is drained.
    pub has_checks: bool,
    /// Its mitigations can be ordered twice without harm.
    pub takes_repeats: bool,
}

/// How a remedy is carried out: by a command, or by the daemon itself.
#[derive(Clone, Debug)]
pub struct Means {
    /// The command, or words that read on from "it will".
    pub text: String,
    pub is_built_in: bool,
    /// What restarts together with the service.
    pub disturbs: Vec<String>,
    /// It has to be told which image to go back to.
    pub takes_image: bool,
}

impl Means {
    pub fn command(text: impl ToString) -> Self {
        Self {
            text: text.to_string(),
            is_built_in: false,
            disturbs: Vec::new(),
            takes_image: false,
        }
    }

    pub fn built_in(text: impl ToString) -> Self {
        Self {
            is_built_in: true,
            ..Self::command(text)
        }
    }
}

/// A runbook, as far as policy needs to know it.
#[derive(Clone, Debug)]
pub struct RunbookRule {
    pub name: String,
    pub when: Vec<CauseKind>,
    pub command: String,
    pub has_undo: bool,
}

impl Managed {
    /// With no remedy.
    pub fn new(mode: Mode, grace: Duration, k: f64) -> Self {
        Self {
            mode,
            grace,
            k,
            modes: BTreeMap::new(),
            remedies: BTreeSet::new(),
            means: BTreeMap::new(),
            runbooks: Vec::new(),
            plans_restarts: false,
            replicas: Vec::new(),
            is_gateway: false,
            shed_to: None,
            has_runtime: false,
            has_health: false,
            has_checks: false,
            takes_repeats: false,
        }
    }

    pub fn mode_of(&self, action: Action) -> Mode {
        self.modes.get(&action).copied().unwrap_or(self.mode)
    }
}

impl Rules {
    /// With learning, and no silence, rule or model.
    pub fn new(policy: Policy, services: BTreeMap<String, Managed>) -> Self {
        Self {
            policy,
            services,
            silences: Vec::new(),
            zone: TimeZone::UTC,
            healing_rules: BTreeSet::new(),
            learning: true,
            has_model: false,
            host: "localhost".into(),
        }
    }

    /// A rule that may heal is the user's word that users are hurt.
    pub fn let_rules_heal(&self, findings: &mut Findings) {
        for evidence in findings.outages.iter_mut().map(|it| &mut it.evidence) {
            if evidence
                .rules
                .iter()
                .any(|it| self.healing_rules.contains(it))
            {
                evidence.facts.remove(&Fact::OnlyRule);
            }
        }
    }

    pub fn runbook(&self, order: &Order) -> Option<&RunbookRule> {
        let runbooks = &self.services.get(&order.target)?.runbooks;
        runbooks
            .iter()
            .find(|it| Some(&it.name) == order.runbook.as_ref())
    }

    pub fn grace_of(&self, name: &str) -> Duration {
        (self.services.get(name)).map_or(self.policy.grace, |service| service.grace)
    }

    pub fn replicas_of(&self, name: &str) -> &[String] {
        (self.services.get(name)).map_or(&[], |service| &service.replicas)
    }
}

/// The `[policy]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The least that trouble must last before a live process is first restarted.
    #[serde(with = "humantime_serde")]
    pub patience: Duration,
    /// The wait before a first restart, where something unseen may be at fault.
    #[serde(with = "humantime_serde")]
    pub doubt: Duration,
    /// Remedies in one incident, from 1 to 3.
    pub max_attempts: usize,
    /// The budget of each service.
    pub restarts_per_hour: usize,
    /// The budget of all services together. The default is three times `restarts_per_hour`.
    pub host_restarts_per_hour: Option<usize>,
    /// The pause after a failed restart.
    #[serde(with = "humantime_serde")]
    pub cooldown: Duration,
    /// How long a service may take to come up.
    #[serde(with = "humantime_serde")]
    pub grace: Duration,
    /// How long an action has to show its effect.
    #[serde(with = "humantime_serde")]
    pub verify: Duration,
    /// For a command or a call. A runtime's own time for a stop comes on top.
    #[serde(with = "humantime_serde")]
    pub action_timeout: Duration,
    /// Trouble this soon after a deploy is put down to it.
    #[serde(with = "humantime_serde")]
    pub deploy_window: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(10),
            doubt: Duration::from_mins(1),
            host_restarts_per_hour: None,
            max_attempts: 3,
            restarts_per_hour: 6,
            cooldown: Duration::from_secs(10),
            grace: Duration::from_secs(30),
            verify: Duration::from_secs(10),
            action_timeout: Duration::from_secs(60),
            deploy_window: Duration::from_secs(300),
        }
    }
}

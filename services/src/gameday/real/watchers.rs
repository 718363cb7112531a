//! The daemon and Monit in a real stack, and the record of what each has done.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::plan::FILES;
use super::sandbox::Sandbox;
use crate::http::Client;
use crate::wait_until;
use crate::watch::WARM_UP;

const API: &str = "http://127.0.0.1:7070";
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(super) struct Restart {
    pub(super) at: SystemTime,
    pub(super) service: String,
}

/// What the two tools did in a stretch of time.
#[derive(Default)]
pub(super) struct Deeds {
    pub(super) incidents: Vec<Value>,
    pub(super) by_daemon: Vec<Restart>,
    pub(super) by_monit: Vec<Restart>,
}

pub(super) struct Watchers<'a> {
    sandbox: &'a Sandbox,
    program: &'a Path,
    client: Client,
    daemon: Option<Child>,
    /// How many daemons have run. Each has its own data folder.
    daemons: usize,
    /// The time of the last restart that was collected, and the id of the last incident.
    collected: (SystemTime, u64),
}

impl<'a> Watchers<'a> {
    pub(super) async fn start(sandbox: &'a Sandbox, program: &'a Path) -> Result<Self> {
        // Without -v, it may not log a failed check before the third.
        sandbox.spawn("monit", "exec monit -v -I -c monitrc", &[])?;
        let mut watchers = Self {
            sandbox,
            program,
            client: Client::new(DEADLINE),
            daemon: None,
            daemons: 0,
            collected: (SystemTime::now(), 0),
        };
        watchers.start_new_daemon().await?;
        // A Monit that never ran would have a perfect record.
        let runs = "[[ -n $(pids monit) ]]";
        let checked = sandbox.run("case", runs).await;
        checked.with_context(|| format!("Monit has ended: {}", sandbox.log("monit")))?;
        Ok(watchers)
    }

    /// Returns once a daemon with no history has its baselines.
    pub(super) async fn start_new_daemon(&mut self) -> Result<()> {
        self.stop_daemon().await?;
        self.daemons += 1;
        self.collected.1 = 0;
        let Sandbox { folder, cgroup } = self.sandbox;
        let data = format!("data/{}", self.daemons);
        let config = fs::read_to_string(Path::new(FILES).join("sre.toml"))?
            .replace("@DATA@", &data)
            .replace("@CGROUP@", &cgroup.path.to_string_lossy())
            + &fs::read_to_string(folder.join("etc/services.toml"))?;
        fs::write(folder.join("sre.toml"), config)?;
        let run = r#"exec "$1" run --config /run/stack/sre.toml"#;
        self.daemon = Some(self.sandbox.spawn("daemon", run, &[self.program])?);
        let answers = async || self.get("/health").await.map(Some);
        let started = wait_until("the daemon to start", DEADLINE, answers).await;
        started.with_context(|| self.sandbox.log("daemon"))?;
        let token = fs::read_to_string(folder.join(&data).join("read-token"))?;
        self.client = Client::new(DEADLINE).with_bearer(&token);
        sleep(WARM_UP).await;
        Ok(())
    }

    pub(super) async fn stop_daemon(&mut self) -> Result<()> {
        let Some(mut daemon) = self.daemon.take() else {
            return Ok(());
        };
        if let Some(pid) = daemon.id() {
            self.sandbox.run("case", &format!("kill {pid}")).await?;
        }
        let stopped = timeout(DEADLINE, daemon.wait()).await;
        Ok(stopped.context("the daemon does not stop")?.map(drop)?)
    }

    async fn get(&self, path: &str) -> Result<Value> {
        self.client.get(&format!("{API}{path}")).await?.json()
    }

    /// The same two counts as [`super::visitors::Visitors::failed_since`], by the daemon.
    pub(super) async fn failed_since(&self, service: &str, time: SystemTime) -> Result<[f64; 2]> {
        let from = jiff::Timestamp::try_from(time)?;
        let level = self
            .get(&format!("/services/{service}/slo?from={from}"))
            .await?;
        Ok(["failed", "requests"].map(|it| level[it].as_f64().unwrap_or_default()))
    }

    /// The same for the front's other clients so far: Monit's checks, and the cases' scripts.
    pub(super) fn failed_of_others(&self) -> [f64; 2] {
        let (monit, scripts) = (self.sandbox.log("monit"), self.sandbox.log("statuses"));
        let checks = monit
            .lines()
            .filter(|it| it.contains("[HTTP] at [127.0.0.1]:8080"));
        let checks = checks.map(|it| it.contains("' failed") && !it.contains("status 4"));
        let statuses = scripts.lines().filter_map(|it| it.parse::<u16>().ok());
        let all = Vec::from_iter(checks.chain(statuses.map(|it| !(100..500).contains(&it))));
        [all.iter().filter(|failed| **failed).count(), all.len()].map(|it| it as f64)
    }

    /// Whether the daemon holds every incident, and the fault behind it, to be over.
    pub(super) async fn daemon_is_calm(&self) -> Result<bool> {
        let overview = self.get("/overview").await?;
        let is_empty = |list| overview[list].as_array().is_some_and(Vec::is_empty);
        Ok(is_empty("open_incidents") && is_empty("still_broken"))
    }

    /// The incidents since the last collection, oldest first.
    pub(super) async fn incidents(&self) -> Result<Vec<Value>> {
        let mut incidents: Vec<Value> = serde_json::from_value(self.get("/incidents").await?)?;
        incidents.retain(|incident| incident["id"].as_u64() > Some(self.collected.1));
        incidents.reverse();
        Ok(incidents)
    }

    /// The restarts by `daemon` or `monit` since the last collection, by their commands' record.
    pub(super) fn restarts(&self, tool: &str) -> Vec<Restart> {
        let parse = |line: &str| {
            let (millis, service) = line.split_once(' ')?;
            Some(Restart {
                at: SystemTime::UNIX_EPOCH + Duration::from_millis(millis.parse().ok()?),
                service: service.to_owned(),
            })
        };
        let record = self.sandbox.log(&format!("restarts-by-{tool}"));
        let all = record.lines().filter_map(parse);
        all.filter(|restart| restart.at > self.collected.0)
            .collect()
    }

    /// How many of Monit's checks of a service have failed so far.
    pub(super) fn failed_checks(&self, service: &str) -> usize {
        let failure = format!("'{service}' failed protocol test");
        self.sandbox.log("monit").matches(&failure).count()
    }

    /// All that was done since the last call, so that nothing between two cases goes uncounted.
    pub(super) async fn collect(&mut self) -> Result<Deeds> {
        let deeds = Deeds {
            incidents: self.incidents().await?,
            by_daemon: self.restarts("daemon"),
            by_monit: self.restarts("monit"),
        };
        let restarts = deeds.by_daemon.iter().chain(&deeds.by_monit);
        let ids = deeds.incidents.iter().filter_map(|i| i["id"].as_u64());
        self.collected = (
            restarts.map(|r| r.at).max().unwrap_or(self.collected.0),
            ids.max().unwrap_or(self.collected.1),
        );
        Ok(deeds)
    }
}

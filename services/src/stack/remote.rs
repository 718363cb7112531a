//! Talking to a running stack: the daemon's API, the fault switches and the traffic.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{REDIS, START_DEADLINE, Stack, wait_until};
use crate::http::{Client, Reply};
use crate::service::{FAULT_FILE, STARTS_FILE};
use crate::traffic::{Counts, Surge};
use crate::{Fault, Mode};

impl Stack {
    /// The address of `path` in the daemon's API.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address("daemon"))
    }

    /// A client that sends the daemon's token.
    pub fn client(&self) -> &Client {
        &self.daemon_client
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        self.daemon_client.get(&self.url(path)).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.daemon_client.post(&self.url(path), body).await
    }

    /// Newest first.
    pub async fn incidents(&self) -> Result<Vec<Value>> {
        self.get("/incidents").await?.json()
    }

    /// Breaks a service behind the daemon's back. [`REDIS`] can only hang.
    pub async fn inject(&self, service: &str, fault: impl Into<Fault>) -> Result<()> {
        let fault: Fault = fault.into();
        if service == REDIS {
            ensure!(fault.mode == Mode::Hang, "Redis can only hang");
            return self.signal_redis(Signal::SIGSTOP);
        }
        self.switch(service, "/chaos/enable", json!(fault)).await
    }

    /// Ends a service's fault, a persistent one too. A crashed service stays down.
    pub async fn clear(&self, service: &str) -> Result<()> {
        if service == REDIS {
            return self.signal_redis(Signal::SIGCONT);
        }
        let persistent = self.state_of(service).join(FAULT_FILE);
        if persistent.exists() {
            fs::remove_file(persistent)?;
        }
        // A service that does not answer has ended, and its fault with it.
        let _ = self.switch(service, "/chaos/disable", json!({})).await;
        Ok(())
    }

    /// Quadruples the traffic, which overloads the bottleneck.
    pub async fn surge(&self, on: bool) -> Result<()> {
        self.switch("traffic", "/surge", json!(Surge { on })).await
    }

    pub async fn traffic(&self) -> Result<Counts> {
        self.chaos_client
            .get(&format!("http://{}/counts", self.address("traffic")))
            .await?
            .json()
    }

    /// Waits until `duration`'s worth of orders has been sent, for the daemon's baselines.
    pub async fn warm_up(&self, duration: Duration) -> Result<()> {
        let orders = u64::from(self.options.rate) * duration.as_secs();
        let sent = async || Ok((self.traffic().await?.sent >= orders).then_some(()));
        wait_until("the shop to warm up", duration + START_DEADLINE, sent).await
    }

    /// The process id of each start of a service, oldest first, by the service's own record.
    pub fn starts(&self, service: &str) -> Result<Vec<u32>> {
        let starts = fs::read_to_string(self.state_of(service).join(STARTS_FILE))
            .with_context(|| format!("{service} has never started"))?;
        starts.lines().map(|line| Ok(line.parse()?)).collect()
    }

    fn state_of(&self, service: &str) -> PathBuf {
        self.folder.join("shop").join(service)
    }

    async fn switch(&self, name: &str, path: &str, body: Value) -> Result<()> {
        let url = format!("http://{}{path}", self.address(name));
        self.chaos_client
            .post(&url, &body)
            .await?
            .success()
            .map(drop)
    }
}

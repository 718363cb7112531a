//! Restarts a service on Render, which starts new instances and swaps to them when they are ready.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Job, Runtime};
use crate::config::{self, Config};
use crate::support::outbound;

/// Render gives up on an instance that isn't healthy after 15 minutes.
const LONGEST_SWAP: Duration = Duration::from_mins(16);
const ASK_EVERY: Duration = Duration::from_secs(2);
const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    created_at: Timestamp,
}

pub struct Render<'a>(pub &'a Config);

#[async_trait]
impl Runtime for Render<'_> {
    /// Returns when no instance is left from before the call.
    async fn carry_out(&self, job: &Job) -> anyhow::Result<()> {
        let (id, config) = (&job.name, self.0);
        let base = config.render.base_url.trim_end_matches('/');
        let key = config::secret(&config.render.api_key_env)?;
        let client = outbound::hosted(base)
            .timeout(config.policy.action_timeout)
            .build()?;
        let call = async |method: Method, what: &str| {
            let request = client.request(method, format!("{base}/v1/services/{id}/{what}"));
            let response = (request.bearer_auth(&key).send().await)
                .map_err(|error| anyhow!("cannot reach Render: {}", outbound::describe(error)))?;
            ensure!(
                response.status().is_success(),
                "Render answered {}",
                response.status()
            );
            Ok(response)
        };
        let started = Instant::now();
        let accepted = call(Method::POST, "restart").await?;
        // By Render's clock, which dates the instances, and in its whole seconds.
        let asked_at = outbound::date_of(&accepted).unwrap_or_else(Timestamp::now)
            - started.elapsed()
            - Duration::from_secs(1);
        let is_swapped = async || -> anyhow::Result<bool> {
            let body =
                outbound::body(call(Method::GET, "instances").await?, MAX_BODY_BYTES).await?;
            let instances: Vec<Instance> =
                serde_json::from_slice(&body.context("the list is over 1 MiB")?)?;
            let oldest = instances.iter().map(|instance| instance.created_at).min();
            Ok(oldest.is_some_and(|oldest| oldest >= asked_at))
        };
        let mut is_done = is_swapped().await.unwrap_or_else(|error| {
            tracing::warn!(
                "Render accepted the restart of {id}, but does not list its instances: {error:#}"
            );
            true
        });
        while !is_done {
            ensure!(
                started.elapsed() < LONGEST_SWAP,
                "Render accepted the restart, but had not replaced the instances after {LONGEST_SWAP:?}"
            );
            tokio::time::sleep(ASK_EVERY).await;
            is_done = is_swapped().await.unwrap_or(false);
        }
        Ok(())
    }
}

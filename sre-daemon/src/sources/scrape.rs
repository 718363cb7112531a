//! Figures from a service's own Prometheus histogram, for services that can't be probed.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use reqwest::Client;
use tokio::time::Interval;

use super::Inbox;
use super::counters::{Counters, Page, Rise};
use crate::config::Scrape;
use crate::support::outbound;

const MAX_BODY_BYTES: usize = 8 << 20;

pub async fn watch(
    service: String,
    url: String,
    settings: Scrape,
    client: Client,
    mut interval: Interval,
    inbox: Arc<Inbox>,
) {
    let mut counters = Counters::default();
    let path = &settings.path;
    let key = (service.clone(), path.clone());
    loop {
        interval.tick().await;
        let page = (fetch(&client, &url).await).and_then(|text| Page::parse(&text, &settings));
        let failure = page
            .as_ref()
            .err()
            .map(|error| format!("cannot scrape {path}: {error}"));
        let (figures, warning) = match counters.advance(page.ok(), Instant::now()) {
            Rise::Known(figures) => (Some(figures), None),
            Rise::Unknown => (None, failure),
            Rise::SeveralProcesses => {
                let warning = format!(
                    "the counters at {path} do not carry on from page to page, so its figures are unknown. If \
                     several workers answer there, have them share their counters"
                );
                (None, Some(warning))
            }
        };
        inbox.put(|received| {
            (received.scraped).extend(figures.map(|figures| (service.clone(), figures)));
            match warning {
                Some(warning) => received.warnings.insert(key.clone(), warning),
                None => received.warnings.remove(&key),
            };
        });
    }
}

async fn fetch(client: &Client, url: &str) -> anyhow::Result<String> {
    outbound::look_up(url).await.map_err(anyhow::Error::msg)?;
    let plainly = |error| anyhow!(outbound::describe(error));
    let first = client.get(url).send().await.map_err(plainly)?;
    let response = outbound::follow(client, first).await.map_err(plainly)?;
    let status = response.status();
    ensure!(
        !status.is_redirection(),
        "it redirects in a circle, or to another scheme, host or port; give that as `url`"
    );
    ensure!(status.is_success(), "it answers {status}");
    let body = outbound::body(response, MAX_BODY_BYTES)
        .await
        .map_err(plainly)?;
    Ok(String::from_utf8_lossy(&body.context("it is over the limit of 8 MiB")?).into_owned())
}

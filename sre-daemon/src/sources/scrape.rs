//! Figures from a service's own Prometheus histogram, for services that can't be probed.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Client, Url, header};
use tokio::time::Interval;

use super::Inbox;
use super::counters::{Counters, Page, Rise};
use crate::config::Scrape;
use crate::outbound;

const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_REDIRECTS: usize = 3;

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

/// Follows redirects within the service, such as from `/metrics` to `/metrics/`.
async fn fetch(client: &Client, url: &str) -> anyhow::Result<String> {
    outbound::look_up(url).await.map_err(anyhow::Error::msg)?;
    let plainly = |error| anyhow!(outbound::describe(error));
    let mut url = Url::parse(url)?;
    for _ in 0..=MAX_REDIRECTS {
        let response = client.get(url.clone()).send().await.map_err(plainly)?;
        let status = response.status();
        if let Some(location) = response.headers().get(header::LOCATION)
            && status.is_redirection()
        {
            let next = url.join(location.to_str()?)?;
            ensure!(
                next.origin() == url.origin(),
                "it redirects to another scheme, host or port; give that as `url`"
            );
            url = next;
            continue;
        }
        ensure!(status.is_success(), "it answers {status}");
        let body = outbound::body(response, MAX_BODY_BYTES)
            .await
            .map_err(plainly)?;
        return Ok(
            String::from_utf8_lossy(&body.context("it is over the limit of 8 MiB")?).into_owned(),
        );
    }
    bail!("it redirects more than {MAX_REDIRECTS} times")
}

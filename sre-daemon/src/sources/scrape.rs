//! Figures from a service's own Prometheus histogram, for services that can't be probed.

use std::sync::Arc;

use anyhow::{Context, ensure};
use prometheus_parse::Value;
use reqwest::Client;
use sre_model::Figures;
use tokio::time::Interval;

use super::Inbox;
use crate::config::Scrape;
use crate::outbound;

const MAX_BODY_BYTES: usize = 8 << 20;

/// The histogram, summed over its labels.
#[derive(Default)]
struct Totals {
    count: f64,
    errors: f64,
    seconds: f64,
    /// Upper bound and cumulative count, rising.
    buckets: Vec<(f64, f64)>,
}

pub async fn watch(
    service: String,
    url: String,
    settings: Scrape,
    client: Client,
    mut interval: Interval,
    inbox: Arc<Inbox>,
) {
    let mut previous = None;
    let key = (service.clone(), settings.path.clone());
    loop {
        interval.tick().await;
        let scraped = scrape(&client, &url, &settings).await;
        inbox.put(|received| match &scraped {
            Ok(totals) => {
                received.warnings.remove(&key);
                received.scraped.extend(
                    previous
                        .as_ref()
                        .and_then(|before| totals.since(before))
                        .map(|rise| (service.clone(), rise)),
                );
            }
            Err(error) => drop(received.warnings.insert(
                key.clone(),
                format!("cannot scrape {}: {error}", settings.path),
            )),
        });
        previous = scraped.ok();
    }
}

async fn scrape(client: &Client, url: &str, settings: &Scrape) -> anyhow::Result<Totals> {
    let fetch = async {
        outbound::body(
            client.get(url).send().await?.error_for_status()?,
            MAX_BODY_BYTES,
        )
        .await
    };
    let body = fetch
        .await
        .map_err(|error| anyhow::anyhow!(outbound::describe(error)))?;
    Totals::parse(
        &String::from_utf8_lossy(&body.context("it is over the limit of 8 MiB")?),
        settings,
    )
}

impl Totals {
    fn parse(text: &str, settings: &Scrape) -> anyhow::Result<Self> {
        let name = &settings.histogram;
        // Without its TYPE line, each sample is parsed on its own and keeps all its labels.
        let lines = text
            .lines()
            .filter(|line| line.starts_with(name))
            .map(|line| Ok(line.to_owned()));
        let mut totals = Self::default();
        for sample in prometheus_parse::Scrape::parse(lines)?.samples {
            let Value::Untyped(value) = sample.value else {
                continue;
            };
            match sample.metric.strip_prefix(name) {
                _ if !value.is_finite() => {}
                Some("_sum") => totals.seconds += value,
                Some("_count") => {
                    totals.count += value;
                    if sample
                        .labels
                        .get(&settings.status_label)
                        .is_some_and(|status| status.starts_with('5'))
                    {
                        totals.errors += value;
                    }
                }
                Some("_bucket") => {
                    let Some(bound) = sample
                        .labels
                        .get("le")
                        .and_then(|bound| bound.parse::<f64>().ok())
                    else {
                        continue;
                    };
                    match totals
                        .buckets
                        .binary_search_by(|bucket| bucket.0.total_cmp(&bound))
                    {
                        Ok(at) => totals.buckets[at].1 += value,
                        Err(at) => totals.buckets.insert(at, (bound, value)),
                    }
                }
                _ => {}
            }
        }
        ensure!(
            !totals.buckets.is_empty(),
            "it has no histogram called {name}; set scrape.histogram"
        );
        Ok(totals)
    }

    /// None across a reset of the counters.
    fn since(&self, before: &Self) -> Option<Figures> {
        let (requests, errors) = (self.count - before.count, self.errors - before.errors);
        if errors < 0.0 || requests < errors || self.buckets.len() != before.buckets.len() {
            return None;
        }
        if requests == 0.0 {
            return Some(Figures {
                requests: Some(0.0),
                ..Figures::default()
            });
        }
        // Linear within a bucket, as Prometheus's histogram_quantile is.
        let quantile_ms = |quantile: f64| {
            let (rank, mut lower, mut below) = (quantile * requests, 0.0, 0.0);
            for (now, then) in self.buckets.iter().zip(&before.buckets) {
                let (bound, within) = (now.0, now.1 - then.1);
                if within >= rank {
                    let width = if bound.is_finite() {
                        bound - lower
                    } else {
                        0.0
                    };
                    return Some((lower + width * (rank - below) / (within - below)) * 1e3);
                }
                (lower, below) = (bound, within);
            }
            None
        };
        Some(Figures {
            requests: Some(requests),
            error_rate: Some(errors / requests),
            mean_ms: Some((self.seconds - before.seconds) / requests * 1e3),
            p50_ms: quantile_ms(0.5),
            p95_ms: quantile_ms(0.95),
            p99_ms: quantile_ms(0.99),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(ok: u32, failed: u32) -> Totals {
        let text = format!(
            "# TYPE took histogram\n\
             took_bucket{{code=\"200\",le=\"0.1\"}} {ok}\ntook_bucket{{code=\"200\",le=\"1\"}} {ok}\n\
             took_bucket{{code=\"200\",le=\"+Inf\"}} {ok}\ntook_count{{code=\"200\"}} {ok}\ntook_sum{{code=\"200\"}} 0\n\
             took_bucket{{code=\"503\",le=\"0.1\"}} 0\ntook_bucket{{code=\"503\",le=\"1\"}} {failed}\n\
             took_bucket{{code=\"503\",le=\"+Inf\"}} {failed}\ntook_count{{code=\"503\"}} {failed}\ntook_sum{{code=\"503\"}} {failed}\n"
        );
        let settings = Scrape {
            histogram: "took".into(),
            status_label: "code".into(),
            ..Scrape::default()
        };
        Totals::parse(&text, &settings).unwrap()
    }

    #[test]
    fn figures_come_from_the_rise_and_a_reset_is_unknown() {
        let figures = totals(180, 25).since(&totals(100, 5)).unwrap();
        assert_eq!(
            (figures.requests, figures.error_rate, figures.mean_ms),
            (Some(100.0), Some(0.2), Some(200.0))
        );
        assert!((figures.p50_ms.unwrap() - 62.5).abs() < 1e-9);
        assert!((figures.p95_ms.unwrap() - 775.0).abs() < 1e-9);
        assert_eq!(totals(3, 0).since(&totals(100, 5)), None);
    }
}

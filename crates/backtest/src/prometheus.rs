//! Reads a range of history from a Prometheus server, or from anything with its query API.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Client, Url};
use serde::Deserialize;

use crate::Input;
use crate::figure::{self, Figure, Scale, Values};
use crate::progress::Progress;
use crate::table::quoted;
use crate::titles::Measure;

/// Well under the 11,000 that Prometheus allows, so that 1,000 services' answer stays small.
const STEPS_A_QUERY: i32 = 1000;
const MAX_STEPS: f64 = 1e6;
const MAX_ANSWER_BYTES: usize = 128 << 20;
/// Prometheus gives a query up after two minutes.
const TIMEOUT: Duration = Duration::from_secs(150);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct Source {
    /// Read the history from this server. A bearer token is taken from PROMETHEUS_TOKEN
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<Url>,
    /// The time between two rows
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = step)]
    pub step: SignedDuration,
    /// The histogram of request durations, with a selector if you like, as in 'took_seconds{env="live"}'
    #[arg(
        long,
        value_name = "METRIC",
        default_value = "http_server_request_duration_seconds"
    )]
    histogram: String,
    /// Its label that holds the status. Those that begin with 5 are errors
    #[arg(
        long,
        value_name = "LABEL",
        default_value = "http_response_status_code"
    )]
    status_label: String,
    /// Your own query for a figure, as in 'p95_s=max by (job) (…)', in place of the histogram's
    #[arg(long, value_name = "FIGURE=QUERY", value_parser = own_query)]
    query: Vec<(Scale, String)>,
}

fn step(text: &str) -> Result<SignedDuration> {
    let step: SignedDuration = text.parse()?;
    ensure!(
        (1..=86_400).contains(&step.as_secs()) && step.subsec_nanos() == 0,
        "it runs from 1s to 24h, in whole seconds"
    );
    Ok(step)
}

fn own_query(text: &str) -> Result<(Scale, String)> {
    let (name, query) = text.split_once('=').unwrap_or_default();
    let scale = Measure::of(name).and_then(|measure| measure.scale);
    let scale =
        scale.with_context(|| format!("begin it with one of {}, and =", Figure::names()))?;
    Ok((scale, query.to_owned()))
}

/// Gives `add` each service's figures at each step. Without a server it does nothing.
pub fn read(
    input: &Input,
    range: RangeInclusive<Timestamp>,
    progress: &mut Progress,
    add: &mut dyn FnMut(&str, Timestamp, Values) -> Result<()>,
) -> Result<()> {
    let (source, labels) = (&input.server, input.service_labels());
    let Some(url) = &source.prometheus else {
        return Ok(());
    };
    let (from, to) = (*range.start(), Timestamp::now().min(*range.end()));
    ensure!(
        to.duration_since(from).div_duration_f64(source.step) <= MAX_STEPS,
        "the range has more steps than the limit of {MAX_STEPS}; pass a longer --step"
    );
    let server = Server::new(url, source.step)?;
    let queries = source.queries(input)?;
    let (mut start, mut is_empty) = (from, true);
    while start <= to {
        progress.report(|| format!("asking Prometheus: at {start}"));
        let end = to.min(start + source.step * (STEPS_A_QUERY - 1));
        let mut rows = Rows::new();
        for (scale, query) in &queries {
            let series = server.ask(query, start, end);
            (series.and_then(|series| gather(series, *scale, &labels, &mut rows)))
                .with_context(|| format!("asking Prometheus for {}", scale.figure.name()))?;
        }
        is_empty &= rows.is_empty();
        for (service, times) in rows {
            (times.into_iter()).try_for_each(|(time, values)| add(&service, time, values))?;
        }
        start += source.step * STEPS_A_QUERY;
    }
    ensure!(
        !is_empty,
        "Prometheus has nothing from {from} to {to} for {}; name your histogram with --histogram, or pass --query",
        source
            .query
            .first()
            .map_or(&source.histogram, |(_, query)| query)
    );
    Ok(())
}

impl Source {
    fn queries(&self, input: &Input) -> Result<Vec<(Scale, String)>> {
        if !self.query.is_empty() {
            return Ok(self.query.clone());
        }
        let (name, selector) = self
            .histogram
            .split_once('{')
            .unwrap_or((&self.histogram, ""));
        let (name, selector) = (
            name.trim_end_matches("_bucket"),
            selector.trim_end_matches(['}', ',', ' ']),
        );
        let unit = input
            .latency_unit
            .as_deref()
            .or(name.rsplit('_').next())
            .unwrap_or_default();
        let timed = |figure: Figure| {
            (figure.in_unit(unit))
                .with_context(|| format!("{name} does not end in its unit; pass --latency-unit"))
        };
        let (by, seconds) = (input.service_labels().join(", "), self.step.as_secs());
        // A step that holds fewer than two scrapes has no rate, and takes that of the last two.
        let rate = |part: &str, by: &str, matcher: &str| {
            let series = format!("{name}_{part}{{{matcher}{selector}}}");
            format!(
                "sum by ({by}) (rate({series}[{seconds}s]) or (irate({series}[10m]) and {series}))"
            )
        };
        let all = rate("count", &by, "");
        let failed = rate("count", &by, &format!("{}=~\"5..\",", self.status_label));
        let with_status = rate("count", &by, &format!("{}!=\"\",", self.status_label));
        let buckets = rate("bucket", &format!("le, {by}"), "");
        let quantile = |share: f64| format!("histogram_quantile({share}, {buckets})");
        Ok(vec![
            (Figure::RequestRate.times(1.0), all.clone()),
            (
                Figure::ErrorRate.times(1.0),
                format!("clamp_max(({failed} or 0 * {with_status}) / {all}, 1)"),
            ),
            (
                timed(Figure::Mean)?,
                format!("{} / {all}", rate("sum", &by, "")),
            ),
            (timed(Figure::P50)?, quantile(0.5)),
            (timed(Figure::P95)?, quantile(0.95)),
            (timed(Figure::P99)?, quantile(0.99)),
        ])
    }
}

type Rows = BTreeMap<String, BTreeMap<Timestamp, Values>>;

fn gather(all: Vec<Matrix>, scale: Scale, labels: &[&str], rows: &mut Rows) -> Result<()> {
    for Matrix { metric, values } in all {
        let Some(service) = labels.iter().find_map(|&label| metric.get(label)) else {
            bail!(
                "a series has none of the labels {}; pass --service-label",
                labels.join(", ")
            );
        };
        let times = rows.entry(service.clone()).or_default();
        for (seconds, text) in values {
            // A quotient of no requests is NaN.
            let Some(value) = text.parse().ok().filter(|value: &f64| value.is_finite()) else {
                continue;
            };
            let (time, value) = (
                Timestamp::from_millisecond((seconds * 1e3).round() as i64)?,
                scale.apply(value),
            );
            (scale.figure.check(value))
                .map_err(|hint| anyhow!("{} has {value} at {time}, but {hint}", quoted(service)))?;
            let slot = &mut times.entry(time).or_insert(figure::UNKNOWN)[scale.figure as usize];
            ensure!(
                slot.is_nan(),
                "several series belong to {}; pass --service-label, or sum them in --query",
                quoted(service)
            );
            *slot = value;
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Matrix>,
}

#[derive(Deserialize)]
struct Matrix {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

struct Server {
    runtime: tokio::runtime::Runtime,
    client: Client,
    url: Url,
    step: SignedDuration,
}

impl Server {
    fn new(base: &Url, step: SignedDuration) -> Result<Self> {
        let mut url = base.clone();
        ensure!(
            url.scheme().starts_with("http"),
            "--prometheus begins with http:// or https://"
        );
        url.set_path(&format!(
            "{}/api/v1/query_range",
            base.path().trim_end_matches('/')
        ));
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            client: Client::builder().timeout(TIMEOUT).build()?,
            url,
            step,
        })
    }

    fn ask(&self, query: &str, start: Timestamp, end: Timestamp) -> Result<Vec<Matrix>> {
        let mut request = self.client.get(self.url.clone()).query(&[
            ("query", query.to_owned()),
            ("start", start.to_string()),
            ("end", end.to_string()),
            ("step", self.step.as_secs().to_string()),
        ]);
        if let Ok(token) = std::env::var("PROMETHEUS_TOKEN") {
            request = request.bearer_auth(token);
        }
        let (status, body) = self.runtime.block_on(async {
            let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk);
                ensure!(
                    body.len() <= MAX_ANSWER_BYTES,
                    "the answer is over the limit of 128 MiB; select fewer series"
                );
            }
            Ok((response.status(), body))
        })?;
        let Ok(answer) = serde_json::from_slice::<Answer>(&body) else {
            bail!(
                "it answered {status} with {}",
                quoted(&String::from_utf8_lossy(&body))
            );
        };
        for warning in answer.warnings {
            eprintln!("note: Prometheus warns: {}", crate::printable(&warning));
        }
        let refusal = || anyhow!("it answered {status}: {}", answer.error.unwrap_or_default());
        Ok(answer.data.ok_or_else(refusal)?.result)
    }
}

//! `[otlp]`, and the standard variables for what that leaves out.

use std::time::Duration;

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Url};

use crate::config::Otlp;
use crate::support::outbound;

const INTERVAL: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Where one signal goes.
pub struct Endpoint {
    pub url: Url,
    pub client: Client,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

fn milliseconds(text: Option<String>) -> Option<Duration> {
    Some(Duration::from_millis(
        text?.trim().parse().ok().filter(|&it| it > 0)?,
    ))
}

/// From `key=value,key=value`, in which values are percent-encoded.
fn pairs(text: Option<String>) -> Vec<(String, String)> {
    let decode = |it: &str| {
        percent_decode_str(it.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    let pairs = text
        .iter()
        .flat_map(|it| it.split(','))
        .filter_map(|it| it.split_once('='));
    pairs
        .map(|(key, value)| (decode(key), decode(value)))
        .collect()
}

pub fn interval(table: &Otlp) -> Duration {
    let given = table
        .interval
        .or(milliseconds(variable("OTEL_METRIC_EXPORT_INTERVAL")));
    given.unwrap_or(INTERVAL).max(Duration::from_secs(1))
}

pub fn resource_attributes() -> Vec<(String, String)> {
    pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))
}

/// `signal` is `metrics` or `logs`. None if it is not exported.
pub fn endpoint(table: &Otlp, signal: &str) -> anyhow::Result<Option<Endpoint>> {
    let upper = signal.to_uppercase();
    let own = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{upper}_{name}"));
    let shared = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
    let either = |name: &str| own(name).or_else(|| shared(name));
    let is =
        |name: &str, value: &str| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let under = |base: String| format!("{}/v1/{signal}", base.trim_end_matches('/'));
    let url = (table.endpoint.clone().map(under))
        .or(own("ENDPOINT"))
        .or(shared("ENDPOINT").map(under));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is(&format!("OTEL_{upper}_EXPORTER"), "none");
    let Some(url) = url.filter(|_| !is_off) else {
        return Ok(None);
    };
    if let Some(other) =
        either("PROTOCOL").filter(|it| it != "http/protobuf" && table.endpoint.is_none())
    {
        bail!(
            "OTEL_EXPORTER_OTLP_PROTOCOL is {other}, and only http/protobuf is spoken; give otlp.endpoint, usually with port 4318"
        );
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(either("HEADERS")) {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        let (name, value) =
            header.context("OTEL_EXPORTER_OTLP_HEADERS has a header that HTTP does not allow")?;
        headers.insert(name, value);
    }
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-protobuf"),
    );
    let timeout = milliseconds(either("TIMEOUT")).unwrap_or(TIMEOUT);
    let mut client = outbound::hosted(&url)
        .default_headers(headers)
        .timeout(timeout);
    if let Some(path) = either("CERTIFICATE") {
        let bundle = std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
        for certificate in Certificate::from_pem_bundle(&bundle)? {
            client = client.add_root_certificate(certificate);
        }
    }
    Ok(Some(Endpoint {
        url: Url::parse(&url).context("OTEL_EXPORTER_OTLP_ENDPOINT is no URL")?,
        client: client.build()?,
    }))
}

//! What every request that the daemon sends has in common.

mod lookup;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use lookup::Resolver;
use reqwest::{Client, ClientBuilder, Response, Url, header};

const MAX_REDIRECTS: usize = 3;

/// It follows no redirect, so it only ever reaches what the configuration names.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("sre-daemon/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .dns_resolver(Arc::new(Resolver::Fresh))
}

/// For an API or a receiver at `url`. It goes through `HTTP_PROXY` and its kin, unless `url` is on
/// loopback, which a proxy would take for its own.
pub fn hosted(url: &str) -> ClientBuilder {
    if Url::parse(url).is_ok_and(|it| is_loopback(&it)) {
        client().no_proxy()
    } else {
        client()
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// For measuring a service: with no proxy, and with the addresses that [`look_up`] last found, so
/// that neither's time or failure counts as the service's.
pub fn direct() -> ClientBuilder {
    client().no_proxy().dns_resolver(Arc::new(Resolver::Latest))
}

/// Follows redirects within the service, such as from `/metrics` to `/metrics/`. One that leads
/// elsewhere, or is one too many, is returned as it is.
pub async fn follow(client: &Client, mut response: Response) -> reqwest::Result<Response> {
    for _ in 0..MAX_REDIRECTS {
        let (url, location) = (response.url(), response.headers().get(header::LOCATION));
        let next = location.and_then(|it| url.join(it.to_str().ok()?).ok());
        match next.filter(|it| response.status().is_redirection() && it.origin() == url.origin()) {
            Some(next) => response = client.get(next).send().await?,
            None => break,
        }
    }
    Ok(response)
}

/// For a service that may listen on a Unix socket.
pub fn at_socket(client: ClientBuilder, file: Option<&Path>) -> ClientBuilder {
    match file {
        Some(file) => client.unix_socket(file),
        None => client,
    }
}

pub async fn look_up(url: &str) -> Result<(), String> {
    match Url::parse(url).as_ref().ok().and_then(Url::domain) {
        Some(name) => lookup::addresses(name).await.map(drop),
        None => Ok(()),
    }
}

/// None if it is longer than `limit`.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The cause, without the URL, which may be a secret.
pub fn describe(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url())
        .root_cause()
        .to_string()
}

/// The server's time as it answered, in whole seconds.
pub fn date_of(response: &reqwest::Response) -> Option<jiff::Timestamp> {
    let date = response.headers().get(reqwest::header::DATE)?;
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    parser.parse_timestamp(date.as_bytes()).ok()
}

//! What every request that the daemon sends has in common.

use reqwest::{ClientBuilder, Response};

/// It follows no redirect, so it only ever reaches what the configuration names.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("sre-daemon/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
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

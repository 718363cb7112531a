use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};

use super::error::{Error, Result};

#[derive(rust_embed::Embed)]
#[folder = "../dashboard/dist"]
#[allow_missing = true]
struct Files;

pub async fn file(uri: Uri) -> Result<Response> {
    // An asset's name holds its hash, so it never changes.
    let (name, cache) = match uri.path().trim_start_matches('/') {
        "" => ("index.html", "no-cache"),
        asset => (asset, "max-age=31536000, immutable"),
    };
    let file = Files::get(name).ok_or_else(|| {
        Error::not_found("such file in this build; `cargo xtask build` includes the dashboard")
    })?;
    let kind = file.metadata.mimetype().to_owned();
    Ok((
        [
            (header::CONTENT_TYPE, kind),
            (header::CACHE_CONTROL, cache.into()),
        ],
        file.data,
    )
        .into_response())
}

//! Who may ask what, and how often.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use strum::VariantArray;
use subtle::ConstantTimeEq;

use super::Shared;
use super::error::{Error, Result};
use crate::config::{self, Config};

/// Past this many clients, idle ones are forgotten.
const REMEMBERED_CLIENTS: usize = 10_000;

pub struct Tokens {
    pub api: String,
    /// Reads everything, and changes nothing.
    pub read: String,
    /// For commands on this host.
    pub local: String,
}

/// What a request's token allows. Handlers find it among the request's extensions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Right {
    Nothing,
    Read,
    Change,
}

impl Right {
    pub fn require_change(self) -> Result<()> {
        let why = "this token only reads; `sre-daemon url` gives the one that may act";
        (self == Self::Change)
            .then_some(())
            .ok_or_else(|| Error(StatusCode::FORBIDDEN, why.into()))
    }
}

#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Access {
    /// The dashboard's own files, which a person needs in order to sign in.
    Page,
    /// `/health` and `/metrics`.
    Monitoring,
    Read,
    /// A read that no public demo offers, such as SQL.
    Lookup,
    Write,
    Ingest,
    Question,
    BreakIt,
}

impl Access {
    fn of(method: &Method, path: &str) -> Self {
        match (
            matches!(*method, Method::GET | Method::HEAD),
            path.split('/').nth(1).unwrap_or_default(),
        ) {
            (true, "" | "assets") => Self::Page,
            (true, "health" | "metrics") => Self::Monitoring,
            (true, "token") | (false, "sql" | "mcp" | "tools") => Self::Lookup,
            (true, _) => Self::Read,
            (false, "ingest") => Self::Ingest,
            (false, "query") => Self::Question,
            (false, "break-it") => Self::BreakIt,
            (false, _) => Self::Write,
        }
    }

    /// Requests a minute, and at once, for each client.
    fn quota(self) -> Quota {
        let (per_minute, burst) = match self {
            Self::Page | Self::Monitoring | Self::Read | Self::Ingest => (60_000, 2000),
            Self::Lookup | Self::Write => (3000, 200),
            Self::Question => (30, 10),
            Self::BreakIt => (12, 5),
        };
        let positive = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Quota::per_minute(positive(per_minute)).allow_burst(positive(burst))
    }
}

pub struct Guard {
    tokens: Tokens,
    /// By kind. Each right counts apart, so strangers and readers can't use up an operator's share.
    limiters: Vec<DefaultKeyedRateLimiter<(IpAddr, Right)>>,
}

impl Guard {
    pub fn new(tokens: Tokens) -> Self {
        Self {
            tokens,
            limiters: Vec::from_iter(
                Access::VARIANTS
                    .iter()
                    .map(|it| RateLimiter::keyed(it.quota())),
            ),
        }
    }

    fn right(&self, kind: Access, headers: &HeaderMap, config: &Config) -> Right {
        let credentials = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, given)) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Right::Nothing;
        };
        let is = |token: &str| bool::from(token.as_bytes().ct_eq(given.trim().as_bytes()));
        if kind == Access::Ingest {
            let secret = config.ingest.as_ref().map(|it| &it.secret_env);
            return match secret.map(|variable| config::secret(variable)) {
                Some(Ok(secret)) if is(&secret) => Right::Change,
                _ => Right::Nothing,
            };
        }
        if is(&self.tokens.api) | is(&self.tokens.local) {
            Right::Change
        } else if is(&self.tokens.read) {
            Right::Read
        } else {
            Right::Nothing
        }
    }
}

pub async fn admit(
    State(api): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let config = api.daemon.view().config;
    let kind = Access::of(request.method(), request.uri().path());
    let right = api.guard.right(kind, request.headers(), &config);
    let has_token = right != Right::Nothing;

    let limiter = &api.guard.limiters[kind as usize];
    if limiter.len() > REMEMBERED_CLIENTS {
        limiter.retain_recent();
    }
    if limiter.check_key(&(peer.ip(), right)).is_err() {
        return Err(Error(
            StatusCode::TOO_MANY_REQUESTS,
            "too many requests; wait a little".into(),
        ));
    }
    check_site(request.headers(), has_token, &config)?;
    if kind == Access::Ingest && config.ingest.is_none() {
        return Err(Error::not_found("ingest here; set ingest.secret_env"));
    }
    let open = match kind {
        Access::Page => true,
        Access::Monitoring => config.listen.ip().is_loopback() || config.public_demo,
        Access::Read | Access::BreakIt => config.public_demo,
        Access::Lookup | Access::Write | Access::Ingest | Access::Question => false,
    };
    if !open && !has_token {
        let which = if kind == Access::Ingest {
            "the ingest secret"
        } else {
            "a token, such as the one that `sre-daemon url` prints,"
        };
        return Err(Error(
            StatusCode::UNAUTHORIZED,
            format!("send {which} as `Authorization: Bearer`"),
        ));
    }
    if !open && matches!(kind, Access::Write | Access::BreakIt) {
        right.require_change()?;
    }
    request.extensions_mut().insert(right);
    Ok(next.run(request).await)
}

/// Keeps out other sites' pages, whether they call across origins or point their own name at this host.
fn check_site(headers: &HeaderMap, has_token: bool, config: &Config) -> Result<()> {
    let forbid = |why: &str| Err(Error(StatusCode::FORBIDDEN, why.into()));
    let listed = |name: &str| {
        config
            .allowed_hosts
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(name))
    };
    let host = headers
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let known_host = host.as_ref().map(Authority::host).is_some_and(|name| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || listed(name)
    });
    // Off loopback, Prometheus and its like come by a host name and prove themselves with the token.
    if !known_host && (!has_token || config.listen.ip().is_loopback()) {
        return forbid("this Host is not known; add it to allowed_hosts");
    }
    let Some(origin) = headers.get(header::ORIGIN) else {
        return Ok(());
    };
    match Uri::try_from(origin.as_bytes())
        .ok()
        .as_ref()
        .and_then(Uri::authority)
    {
        Some(origin) if Some(origin) == host.as_ref() || listed(origin.host()) => Ok(()),
        _ => forbid("requests from another origin are refused"),
    }
}

pub async fn secure(mut response: Response) -> Response {
    let policy = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

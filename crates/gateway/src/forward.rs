//! Passes one request to an upstream, and its reply back.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use crate::headers;
use crate::routing::Router;

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
/// Shorter than common servers' keep-alive (Node and uvicorn: 5 s), so that the gateway closes
/// first and never writes to a connection that the upstream is closing.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_millis(1500);

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub(crate) struct Forwarder {
    router: Arc<Router>,
    client: Client<HttpConnector, LentBody>,
}

impl Forwarder {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_DEADLINE));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .build(connector);
        Self { router, client }
    }

    pub(crate) async fn forward(&self, mut request: Request<Incoming>, client: IpAddr) -> Reply {
        let target = request.uri().path_and_query().cloned();
        let Some(target) = target.filter(|_| request.method() != Method::CONNECT) else {
            return own_reply(StatusCode::BAD_REQUEST, "This is not a forward proxy.\n");
        };
        let Some(upstreams) = self.router.admit() else {
            let mut reply = own_reply(StatusCode::TOO_MANY_REQUESTS, "Too many requests.\n");
            // The lowest limit is one a second, so there is room again by then.
            reply
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from_static("1"));
            return reply;
        };

        let websocket =
            headers::is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        head.version = Version::HTTP_11;
        headers::prepare_for_next_hop(&mut head.headers);
        headers::name_client(&mut head.headers, client);
        let repeatable = head.method.is_safe() && body.is_end_stream();
        let body = LentBody::new(body);

        for upstream in upstreams {
            let uri = Uri::builder()
                .scheme("http")
                .authority(upstream.address.to_string())
                .path_and_query(target.clone());
            let Ok(uri) = uri.build() else { continue };
            head.uri = uri;
            match self
                .client
                .request(Request::from_parts(head.clone(), body.clone()))
                .await
            {
                Ok(response) => return pass_back(response, websocket),
                Err(error) => {
                    tracing::debug!(upstream = upstream.name, ?error, "no reply");
                    // An upstream that was reached may have acted on the request.
                    if !error.is_connect() && !repeatable {
                        break;
                    }
                }
            }
        }
        own_reply(StatusCode::BAD_GATEWAY, "No upstream answered.\n")
    }
}

fn pass_back(mut response: Response<Incoming>, websocket: Option<OnUpgrade>) -> Reply {
    if let Some(client) = websocket
        && response.status() == StatusCode::SWITCHING_PROTOCOLS
    {
        let upstream = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Err(error) = tunnel(client, upstream).await {
                tracing::debug!("a WebSocket ended: {error:#}");
            }
        });
    }
    *response.version_mut() = Version::HTTP_11;
    headers::prepare_for_next_hop(response.headers_mut());
    response.map(Either::Left)
}

async fn tunnel(client: OnUpgrade, upstream: OnUpgrade) -> anyhow::Result<()> {
    let (client, upstream) = tokio::try_join!(client, upstream)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream)).await?;
    Ok(())
}

fn own_reply(status: StatusCode, text: &'static str) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    reply
}

/// A request's body that outlives a failed attempt. Nothing reads it before a connection is made,
/// so the next upstream gets all of it with no buffering.
#[derive(Clone)]
struct LentBody(Arc<Mutex<Incoming>>);

impl LentBody {
    fn new(body: Incoming) -> Self {
        Self(Arc::new(Mutex::new(body)))
    }

    fn with<T>(&self, use_body: impl FnOnce(&mut Incoming) -> T) -> T {
        use_body(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Body for LentBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.with(|body| Pin::new(body).poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.with(|body| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.with(|body| body.size_hint())
    }
}

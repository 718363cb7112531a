//! One export, with the retries that the specification asks for.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;
use reqwest::Response;
use reqwest::header::RETRY_AFTER;
use tokio::time::{Instant, sleep};

use super::settings::Endpoint;
use crate::support::outbound;

const RETRIED: [u16; 4] = [429, 502, 503, 504];
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
const MAX_REPLY_BYTES: usize = 64 << 10;

/// How many of the `count` items were not taken, and why.
pub async fn send(
    endpoint: &Endpoint,
    body: Vec<u8>,
    count: u64,
    patience: Duration,
) -> Result<(), (u64, String)> {
    let backoff = ExponentialBuilder::new().with_jitter().without_max_times();
    let (mut pauses, began) = (backoff.build(), Instant::now());
    loop {
        let request = endpoint
            .client
            .post(endpoint.url.clone())
            .body(body.clone());
        let (why, asked) = match request.send().await {
            Ok(reply) if reply.status().is_success() => {
                return rejected(reply).await.map_or(Ok(()), Err);
            }
            Ok(reply) if RETRIED.contains(&reply.status().as_u16()) => (
                format!("it answered {}", reply.status()),
                retry_after(&reply),
            ),
            Ok(reply) => return Err((count, format!("it answered {}", reply.status()))),
            Err(error) => (outbound::describe(error), None),
        };
        let pause = asked
            .max(pauses.next())
            .unwrap_or_default()
            .min(LONGEST_PAUSE);
        if began.elapsed() + pause > patience {
            // The next export keeps to what the receiver asked for, too.
            sleep(asked.unwrap_or_default().min(LONGEST_PAUSE)).await;
            return Err((count, why));
        }
        sleep(pause).await;
    }
}

/// A partial success, which is never tried again. The reply to logs has the same fields.
async fn rejected(reply: Response) -> Option<(u64, String)> {
    let body = outbound::body(reply, MAX_REPLY_BYTES).await.ok()??;
    let partial = ExportMetricsServiceResponse::decode(&*body)
        .ok()?
        .partial_success?;
    let count = u64::try_from(partial.rejected_data_points)
        .ok()
        .filter(|&it| it > 0)?;
    Some((
        count,
        format!("it rejected some: {:.200?}", partial.error_message),
    ))
}

fn retry_after(reply: &Response) -> Option<Duration> {
    let text = reply.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until = || {
        Some(sre_model::between(
            Timestamp::now(),
            DateTimeParser::new().parse_timestamp(text).ok()?,
        ))
    };
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

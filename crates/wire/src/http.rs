//! What HTTP/1 and HTTP/2 have in common.

use crate::Outcome;
use crate::framer::End;

pub const POLL_HEADER: &[u8] = b"x-sre-poll";
const MAX_PATH: usize = 512;

const METHODS: [&str; 10] = [
    "GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE", "QUERY",
];

pub fn known_method(name: &[u8]) -> Option<&'static str> {
    METHODS.into_iter().find(|known| known.as_bytes() == name)
}

/// The path and query of a request target, without scheme, credentials, host or fragment.
pub fn path_of(target: &[u8]) -> &str {
    let target = &target[..target.len().min(MAX_PATH)];
    let mut path = &target[..memchr::memchr(b'#', target).unwrap_or(target.len())];
    if !path.starts_with(b"/") && path != b"*" {
        let before_query = &path[..memchr::memchr(b'?', path).unwrap_or(path.len())];
        let Some(scheme_end) = memchr::memmem::find(before_query, b"://") else {
            return "";
        };
        let start = memchr::memchr(b'/', &before_query[scheme_end + 3..]);
        path = start.map_or(b"/", |start| &path[scheme_end + 3 + start..]);
    }
    str::from_utf8(path)
        .unwrap_or_else(|_| path.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}

pub fn has_prefix(value: &[u8], prefix: &[u8]) -> bool {
    let start = value.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

pub fn is_event_stream(content_type: &[u8]) -> bool {
    has_prefix(content_type, b"text/event-stream")
}

pub fn outcome_of(status: u16) -> Outcome {
    if status >= 500 {
        Outcome::Error
    } else {
        Outcome::Ok
    }
}

/// The outcome of a request whose reply is unfinished. Its status is 0 if no head was seen.
pub fn outcome_when_cut(status: u16, end: End) -> Outcome {
    match end {
        End::Forced(outcome) => outcome,
        _ if status == 0 => end.unanswered(),
        End::ClientLeft => outcome_of(status),
        End::ServerClosed => Outcome::Error,
    }
}

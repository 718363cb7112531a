//! The bounded set of error classes.

use crate::Outcome;
use crate::request::OTHER;

const CLASSES: [&str; 43] = [
    "03", "08", "09", "0A", "0B", "0F", "0L", "0P", "0Z", "10", "20", "21", "22", "23", "24", "25",
    "26", "27", "28", "2B", "2D", "2F", "34", "38", "39", "3B", "3D", "3F", "40", "42", "44", "53",
    "54", "55", "57", "58", "72", "F0", "HV", "P0", "XX", "01", "02",
];

/// PgBouncer gives nearly all its errors one code, a wrong password too. So its own failures can
/// be told only by how their messages start.
const POOLER_FAILURES: [&str; 9] = [
    "query_wait_timeout",
    "no more connections allowed",
    "pgbouncer cannot connect to server",
    "client_login_timeout (server down)",
    "server ",
    "connect failed",
    "connect timeout",
    "pooler is shutting down",
    "no mem",
];

/// The verdict on an ErrorResponse, and its SQLSTATE class.
pub fn judge_error(fields: &[u8]) -> (Outcome, &'static str) {
    let code = field(fields, b'C').unwrap_or_default();
    let class = CLASSES
        .into_iter()
        .find(|class| code.starts_with(class.as_bytes()));
    let outcome = match (class, code) {
        (_, b"08P01") if is_pooler_failure(fields) => Outcome::Error,
        // A protocol violation, and a cancelled or timed-out statement.
        (_, b"08P01" | b"57014") => Outcome::Rejected,
        (Some("08" | "53" | "57" | "58" | "F0" | "XX"), _) => Outcome::Error,
        _ => Outcome::Rejected,
    };
    (outcome, class.unwrap_or(OTHER))
}

/// Whether an ErrorResponse ends the session. PgBouncer sends only the translatable severity.
pub fn is_fatal(fields: &[u8]) -> bool {
    field(fields, b'V').or_else(|| field(fields, b'S')) == Some(b"FATAL")
}

fn is_pooler_failure(fields: &[u8]) -> bool {
    let message = field(fields, b'M').unwrap_or_default();
    (POOLER_FAILURES.iter()).any(|start| message.starts_with(start.as_bytes()))
}

fn field(fields: &[u8], kind: u8) -> Option<&[u8]> {
    let mut fields = fields.split(|&byte| byte == 0);
    fields.find_map(|field| field.strip_prefix(&[kind]))
}

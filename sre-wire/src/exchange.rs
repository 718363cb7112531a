#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    /// HTTP/1, and HTTP/2 or gRPC in clear text.
    Http,
    Https,
    Redis,
    Postgres,
    Tcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Ok,
    /// An error reply that is the client's doing, such as a constraint violation.
    /// HTTP's 4xx is [`Outcome::Ok`].
    Rejected,
    /// The server's own fault, such as a 5xx.
    Error,
    /// The connection ended before a reply.
    Unanswered,
    /// Bytes that mattered were not seen.
    Unknown,
}

/// One request and its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange<'a> {
    /// One of a bounded set: an HTTP method, a command's name or a statement's verb.
    pub method: &'static str,
    /// Without host or query, and not yet templated. Empty where the protocol has none.
    pub path: &'a str,
    /// The HTTP status, or 0 if there is none.
    pub status: u16,
    pub outcome: Outcome,
    /// The request's first byte.
    pub started_ns: u64,
    /// The request's last byte, or the reply's first if that came earlier.
    pub received_ns: u64,
    /// The reply's first byte.
    pub first_byte_ns: Option<u64>,
    /// The reply's last byte, or the end of the connection.
    pub ended_ns: u64,
    /// Meant to last: an upgrade, an event stream or a blocking command.
    pub lasting: bool,
    /// It carried the daemon's poll mark.
    pub own_poll: bool,
}

use crate::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Ok,
    /// An error reply that is the client's doing, such as a constraint violation.
    /// HTTP's 4xx is [`Outcome::Ok`].
    Rejected,
    /// The server's own fault, such as a 5xx.
    Error,
    /// The client left before a reply.
    Unanswered,
    /// The server closed or reset the connection before a reply.
    Dropped,
    /// Bytes that mattered were not seen.
    Unknown,
}

impl Outcome {
    /// By the server's own fault. This is what "errors" means, wherever a figure has that name.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Dropped)
    }

    /// In the metrics and in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Rejected | Self::Error => "error",
            Self::Unanswered | Self::Dropped => "unanswered",
            Self::Unknown => "unknown",
        }
    }
}

/// The `error` of a store that has no connection left.
pub const TOO_MANY_CONNECTIONS: &str = "TOO_MANY_CONNECTIONS";

/// Of Postgres only the class is kept, and "insufficient resources" at a login means connections.
pub fn is_out_of_connections(method: &str, error: &str) -> bool {
    error == TOO_MANY_CONNECTIONS || (method, error) == ("CONNECT", "53")
}

/// One request and its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange<'a> {
    /// What the connection turned out to speak.
    pub spoken: Protocol,
    /// One of a bounded set: an HTTP method, a command's name or a statement's verb.
    pub method: &'static str,
    /// With its query, and not yet templated. For SQL, the statement without its values. Empty
    /// where the protocol has none.
    pub path: &'a str,
    /// The HTTP status, or 0 if there is none.
    pub status: u16,
    pub outcome: Outcome,
    /// One of a bounded set, or empty: a gRPC code, an SQLSTATE class or a store's error.
    pub error: &'static str,
    /// The request's first byte.
    pub started_ns: u64,
    /// The request's last byte, or the reply's first if that came earlier.
    pub received_ns: u64,
    /// The reply's first byte. An unknown outcome has one if only the status was unreadable.
    pub first_byte_ns: Option<u64>,
    /// The reply's last byte, or the end of the connection.
    pub ended_ns: u64,
    /// Meant to last: an upgrade, an event stream or a blocking command.
    pub lasting: bool,
    /// It carried the daemon's poll mark.
    pub own_poll: bool,
    /// A 5xx or a 429 that carried `Retry-After`.
    pub intended: bool,
    /// Set if the client left while the server was holding back the reply's body.
    pub stall: Option<Stall>,
}

/// A reply's body has stopped coming. Whether the route owes one is for the caller to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    /// The reply's latest byte.
    pub since_ns: u64,
    /// The head declared a length. A body without one may be a feed that is idle.
    pub declared: bool,
}

/// A whole request whose reply has not begun, or has stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting<'a> {
    pub method: &'static str,
    pub path: &'a str,
    pub started_ns: u64,
    pub received_ns: u64,
    pub own_poll: bool,
    pub stall: Option<Stall>,
}

impl Waiting<'_> {
    /// When the client began to wait.
    pub fn since_ns(&self) -> u64 {
        self.stall.map_or(self.received_ns, |stall| stall.since_ns)
    }
}

use crate::{Exchange, Outcome, Protocol, Stall, Waiting};

/// The method of a request that was not read, or is not in the known set.
pub const OTHER: &str = "_OTHER";

/// What is known of a request that is still open.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub method: &'static str,
    pub status: u16,
    pub started_ns: u64,
    pub received_ns: Option<u64>,
    pub first_byte_ns: Option<u64>,
    pub lasting: bool,
    pub own_poll: bool,
    /// The reply carried `Retry-After`.
    pub retry_after: bool,
}

impl Request {
    pub fn new(method: &'static str, started_ns: u64) -> Self {
        Self {
            method,
            status: 0,
            started_ns,
            received_ns: None,
            first_byte_ns: None,
            lasting: false,
            own_poll: false,
            retry_after: false,
        }
    }

    pub fn whole(method: &'static str, started_ns: u64, received_ns: u64) -> Self {
        Self {
            received_ns: Some(received_ns),
            ..Self::new(method, started_ns)
        }
    }

    /// The times come out in order even if two processors' events did not.
    pub fn ended<'a>(
        &self,
        spoken: Protocol,
        path: &'a str,
        outcome: Outcome,
        now_ns: u64,
    ) -> Exchange<'a> {
        let in_order = |time_ns: u64| time_ns.max(self.started_ns);
        let first_byte_ns = self.first_byte_ns.map(in_order);
        let ended_ns = in_order(now_ns).max(first_byte_ns.unwrap_or(0));
        let latest_ns = first_byte_ns.unwrap_or(ended_ns);
        let answered = matches!(outcome, Outcome::Ok | Outcome::Rejected | Outcome::Error);
        Exchange {
            spoken,
            method: self.method,
            path,
            status: if answered { self.status } else { 0 },
            outcome,
            error: "",
            started_ns: self.started_ns,
            received_ns: self.received_ns.map_or(latest_ns, in_order).min(latest_ns),
            first_byte_ns: first_byte_ns.filter(|_| answered),
            ended_ns,
            lasting: self.lasting,
            own_poll: self.own_poll,
            intended: answered && self.retry_after && matches!(self.status, 429 | 500..),
            stall: None,
        }
    }

    pub fn waiting<'a>(&self, path: &'a str) -> Option<Waiting<'a>> {
        if self.lasting || self.first_byte_ns.is_some() {
            return None;
        }
        self.held_up(path, None)
    }

    /// None while the server may still be waiting for the rest of the request.
    pub fn held_up<'a>(&self, path: &'a str, stall: Option<Stall>) -> Option<Waiting<'a>> {
        Some(Waiting {
            stall,
            method: self.method,
            path,
            started_ns: self.started_ns,
            received_ns: self.received_ns?,
            own_poll: self.own_poll,
        })
    }
}

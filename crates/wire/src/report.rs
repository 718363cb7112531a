//! Where framers put their results. A result that the next segment could still disprove is
//! parked here for a moment.

use crate::request::{OTHER, Request};
use crate::{Exchange, MILLISECOND_NS, Outcome, Protocol, Stall};

/// Longer than a round trip, so that a reset or a surplus reply has had time to arrive.
const PARKED_NS: u64 = 250 * MILLISECOND_NS;
const MAX_PARKED: usize = 256;

struct Parked {
    exchange: Exchange<'static>,
    path: Box<str>,
}

/// The part of a report that outlives one call.
#[derive(Default)]
pub struct Record {
    pub losses: u32,
    pub client_fin_ns: Option<u64>,
    /// When the socket was last looked at, and whether the client had taken all that was sent.
    pub drained: (u64, bool),
    parked: Vec<Parked>,
}

impl Record {
    pub fn is_settled(&self) -> bool {
        self.parked.is_empty()
    }

    /// A client that closes with bytes unread sends a reset, so a FIN shows that it kept up.
    pub fn blames_server(&self, stall: &Stall) -> bool {
        match self.drained {
            (seen_ns, drained) if seen_ns > stall.since_ns => drained,
            _ => (self.client_fin_ns).is_some_and(|fin_ns| fin_ns > stall.since_ns),
        }
    }
}

pub struct Report<'a> {
    /// The time of the bytes in hand.
    pub now_ns: u64,
    pub poll_mark: &'a str,
    pub record: &'a mut Record,
    pub sink: &'a mut dyn FnMut(Exchange<'_>),
}

impl Report<'_> {
    pub fn emit(&mut self, exchange: Exchange<'_>) {
        // A FIN is either a half-close or a client that left. Only a reset tells them apart.
        if self.came_after_fin(&exchange) {
            self.park(exchange);
        } else {
            (self.sink)(exchange);
        }
    }

    /// Counts a request of which nothing could be read.
    pub fn emit_unknown(&mut self, spoken: Protocol) {
        let request = Request::new(OTHER, self.now_ns);
        self.emit(request.ended(spoken, "", Outcome::Unknown, self.now_ns));
    }

    pub fn count_loss(&mut self) {
        self.record.losses = self.record.losses.saturating_add(1);
    }

    pub fn park(&mut self, exchange: Exchange<'_>) {
        if self.record.parked.len() == MAX_PARKED {
            self.confirm_parked();
        }
        self.record.parked.push(Parked {
            path: exchange.path.into(),
            exchange: Exchange {
                path: "",
                ..exchange
            },
        });
    }

    pub fn confirm_parked(&mut self) {
        self.release(|_, _| None);
    }

    pub fn confirm_parked_if_old(&mut self) {
        let newest = self.record.parked.last();
        if newest.is_some_and(|p| self.now_ns.saturating_sub(p.exchange.ended_ns) >= PARKED_NS) {
            self.confirm_parked();
        }
    }

    /// The parked replies may have been meant for other requests.
    pub fn doubt_parked(&mut self) {
        self.release(|_, _| Some(Outcome::Unknown));
    }

    /// The client reset the connection, so it read no reply that began after its FIN.
    pub fn refuse_parked(&mut self) {
        self.release(|report, exchange| {
            let refused = report.came_after_fin(exchange);
            refused.then_some(Outcome::Unanswered)
        });
    }

    fn came_after_fin(&self, exchange: &Exchange<'_>) -> bool {
        let times = self.record.client_fin_ns.zip(exchange.first_byte_ns);
        times.is_some_and(|(fin_ns, first_byte_ns)| first_byte_ns >= fin_ns)
    }

    fn release(&mut self, overrule: impl Fn(&Self, &Exchange<'_>) -> Option<Outcome>) {
        for Parked { mut exchange, path } in std::mem::take(&mut self.record.parked) {
            if let Some(outcome) = overrule(self, &exchange) {
                exchange.outcome = outcome;
                exchange.status = 0;
                exchange.error = "";
                exchange.first_byte_ns = None;
                (exchange.intended, exchange.stall) = (false, None);
            }
            (self.sink)(Exchange {
                path: &path,
                ..exchange
            });
        }
    }
}

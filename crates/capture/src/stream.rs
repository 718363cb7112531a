//! Feeds events to a protocol's framer, and tells the probe which bytes it can do without.

use std::net::IpAddr;
use std::sync::Arc;

use sre_ebpf::{Event, flag};
use sre_wire::{Connection, Direction, Exchange, Outcome, Protocol, Segment, Waiting};

use crate::kernel::Kernel;
use crate::tally::{Role, Tally};

/// A shorter body is over before the probe could hear of it.
const WORTH_SKIPPING: u32 = 32 << 10;

/// What streams report to.
pub struct Outlet {
    pub tally: Tally,
    pub kernel: Kernel,
    pub poll_mark: Arc<str>,
}

pub struct Review {
    pub now_ns: u64,
    pub last_loss_ns: u64,
}

/// Says whose figures an exchange belongs in, if anyone's.
pub trait Claim {
    fn claim(&mut self, exchange: &Exchange<'_>) -> Option<Role>;
}

impl Claim for Role {
    fn claim(&mut self, _: &Exchange<'_>) -> Option<Role> {
        Some(*self)
    }
}

impl Outlet {
    /// An ending that blames someone is believed only if no event was lost meanwhile, since the
    /// reply may have been that event.
    fn sink(&mut self, mut claim: impl Claim) -> impl FnMut(Exchange<'_>) {
        move |mut exchange| {
            let Some(role) = claim.claim(&exchange) else {
                return;
            };
            let unanswered = matches!(exchange.outcome, Outcome::Unanswered | Outcome::Dropped);
            if (unanswered || exchange.stall.is_some())
                && self.kernel.losses().last_ring_full_ns >= exchange.started_ns
            {
                exchange.stall = None;
                if unanswered {
                    exchange.outcome = Outcome::Unknown;
                }
            }
            self.tally.record(role, &mut exchange);
        }
    }
}

#[derive(Clone, Copy)]
struct Skip {
    socket: u64,
    stream: u32,
    end: u32,
}

pub struct Stream {
    connection: Connection,
    /// By direction.
    skips: [Option<Skip>; 2],
}

impl Stream {
    pub fn new(protocol: Protocol, outlet: &Outlet) -> Self {
        Self {
            connection: Connection::new(protocol, outlet.poll_mark.clone()),
            skips: [None; 2],
        }
    }

    /// Stands in for the client's SYN.
    pub fn open(&mut self, seq: u32, time_ns: u64) {
        let syn = Segment {
            direction: Direction::ToServer,
            seq,
            len: 0,
            payload: &[],
            syn: true,
            fin: false,
            rst: false,
            time_ns,
        };
        self.connection.push(&syn, &mut |_| {});
    }

    pub fn establish(&mut self, time_ns: u64) {
        self.connection.establish(time_ns);
    }

    pub fn push(&mut self, event: &Event, payload: &[u8], outlet: &mut Outlet, claim: impl Claim) {
        let direction = direction(event);
        let segment = Segment {
            direction,
            seq: event.seq,
            len: event.len,
            payload,
            syn: event.flags & flag::SYN != 0,
            fin: event.flags & flag::FIN != 0,
            rst: event.flags & flag::RST != 0,
            time_ns: event.time_ns,
        };
        self.connection.push(&segment, &mut outlet.sink(claim));
        if event.len > 0 && event.flags & (flag::AT_LISTENER | flag::SKIMMED) == 0 {
            self.update_skip(event, direction, &mut outlet.kernel);
        }
    }

    fn update_skip(&mut self, event: &Event, direction: Direction, kernel: &mut Kernel) {
        let current = &mut self.skips[direction as usize];
        let (socket, stream) = (event.socket, event.flags & flag::STREAM);
        let next = event.seq.wrapping_add(event.len);
        let is_far = |end: &u32| (WORTH_SKIPPING..1 << 31).contains(&end.wrapping_sub(next));
        let end = self.connection.skip_until(direction);
        // An endless skip moves on with every segment, and needs renewing only near its end.
        let still_holds = |(skip, end): (Skip, u32)| {
            skip.end == end || is_far(&skip.end) && end.wrapping_sub(skip.end) < 1 << 29
        };
        if current.zip(end).is_some_and(still_holds) {
            return;
        }
        let end = end.filter(is_far);
        if current.is_some() || end.is_some() {
            // A range left behind would match again after 4 GB, when the numbers wrap.
            kernel.skip(socket, stream, end.map(|end| [next, end]));
            *current = end.map(|end| Skip {
                socket,
                stream,
                end,
            });
        }
    }

    pub fn expire(&mut self, now_ns: u64, outlet: &mut Outlet, claim: impl Claim) {
        self.connection.expire(now_ns, &mut outlet.sink(claim));
        self.count_losses(outlet);
    }

    pub fn end(&mut self, now_ns: u64, outcome: Outcome, outlet: &mut Outlet, claim: impl Claim) {
        self.connection
            .close(now_ns, outcome, &mut outlet.sink(claim));
        self.count_losses(outlet);
        for skip in self.skips.iter_mut().filter_map(Option::take) {
            outlet.kernel.skip(skip.socket, skip.stream, None);
        }
    }

    fn count_losses(&mut self, outlet: &mut Outlet) {
        let losses = self.connection.take_losses();
        outlet.tally.count_lost("unreadable", losses.into());
    }

    pub fn waiting(&self) -> impl Iterator<Item = Waiting<'_>> {
        self.connection.waiting()
    }

    /// Reports the replies that have stalled. `is_drained` asks the socket, which costs a call.
    pub fn review_stalls(
        &mut self,
        role: Role,
        review: &Review,
        is_drained: impl FnOnce() -> Option<bool>,
        tally: &mut Tally,
    ) {
        let now_ns = review.now_ns;
        let is_owed = |reply: Waiting<'_>| !tally.is_meant_to_wait(role, &reply, now_ns);
        if !self.connection.paused(now_ns).any(is_owed) {
            return;
        }
        if let Some(drained) = is_drained() {
            self.note_drained(drained, now_ns);
        }
        for reply in self.connection.stalled(now_ns) {
            if reply.since_ns() > review.last_loss_ns {
                tally.note_waiting(role, &reply, now_ns);
            }
        }
    }

    pub fn note_drained(&mut self, drained: bool, now_ns: u64) {
        self.connection.note_drained(drained, now_ns);
    }

    pub fn proxied_client(&self) -> Option<IpAddr> {
        self.connection.client()
    }

    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }
}

pub fn direction(event: &Event) -> Direction {
    let is_client = event.flow.caller != 0;
    if is_client == (event.flags & flag::OUTBOUND != 0) {
        Direction::ToServer
    } else {
        Direction::ToClient
    }
}

pub fn is_opening(event: &Event) -> bool {
    event.flags & flag::SYN != 0 && direction(event) == Direction::ToServer
}

//! The DNS lookups that services make over UDP, paired by socket and id.

use foldhash::{HashMap, HashSet};
use sre_ebpf::Event;
use sre_wire::{DnsAnswer, DnsMessage};

use crate::host::SECOND;
use crate::stream::Review;
use crate::tally::{Edge, Role, Tally};

/// What glibc and musl allow a server. Nothing shows when a resolver gives up sooner.
const SILENCE_NS: u64 = 5 * SECOND;
const MAX_OPEN: usize = 1 << 14;

#[derive(Default)]
pub struct Lookups {
    open: HashMap<(u64, u16), Lookup>,
}

#[derive(Clone, Copy)]
struct Lookup {
    edge: Edge,
    pid: u32,
    asked_ns: u64,
}

impl Lookups {
    /// A query that is repeated, or sent to several servers at once, is one call to the first.
    pub fn ask(&mut self, event: &Event, query: DnsMessage, edge: Edge, tally: &mut Tally) {
        if self.open.len() < MAX_OPEN {
            let (pid, asked_ns) = (event.flow.caller, event.time_ns);
            tally.note_lookup(edge, asked_ns);
            (self.open.entry((event.socket, query.id))).or_insert(Lookup {
                edge,
                pid,
                asked_ns,
            });
        } else {
            tally.count_lost("flow_table_full", 1);
        }
    }

    pub fn answer(&mut self, event: &Event, reply: DnsMessage, bytes: &[u8], tally: &mut Tally) {
        if let Some(lookup) = self.open.remove(&(event.socket, reply.id)) {
            if let Some(answer) = DnsAnswer::parse(bytes) {
                tally.host_names.learn(lookup.edge.caller, answer);
            }
            tally.record_lookup(
                lookup.edge,
                Some(lookup.asked_ns),
                event.time_ns,
                reply.is_failure,
            );
        }
    }

    pub fn forget_callers(&mut self, pids: &HashSet<u32>) {
        self.open.retain(|_, lookup| !pids.contains(&lookup.pid));
    }

    pub fn review(&mut self, review: &Review, tally: &mut Tally) {
        let now_ns = review.now_ns;
        self.open.retain(|_, &mut Lookup { edge, asked_ns, .. }| {
            if asked_ns <= review.last_loss_ns {
                return false;
            }
            let is_open = now_ns.saturating_sub(asked_ns) < SILENCE_NS;
            if is_open {
                tally.note_connecting(Role::Client(edge), asked_ns, now_ns);
            } else {
                tally.record_lookup(edge, None, now_ns, true);
            }
            is_open
        });
    }
}

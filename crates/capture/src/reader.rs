//! Drains the ring into the flow table.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::SyncSender;

use aya::maps::{MapData, RingBuf};
use sre_ebpf::{Event, Losses, flag};

use crate::callers::Callers;
use crate::flow_table::FlowTable;
use crate::host::now_ns;
use crate::kernel::Kernel;
use crate::probe::{Probe, ProbeLog};
use crate::stream::{Outlet, Review};
use crate::tally::Tally;
use crate::{Error, Traffic};

pub struct Reader {
    pub ring: RingBuf<MapData>,
    pub table: FlowTable,
    log: ProbeLog,
    /// Asks for a survey ahead of time.
    surveyor: SyncSender<()>,
    reported: Losses,
    copied_bytes: u64,
}

impl Reader {
    pub fn new(
        probe: &mut Probe,
        poll_mark: &str,
        surveyor: SyncSender<()>,
    ) -> Result<Self, Error> {
        let outlet = Outlet {
            tally: Tally::default(),
            kernel: Kernel::new(probe)?,
            poll_mark: poll_mark.into(),
        };
        Ok(Self {
            ring: probe.take_map("EVENTS")?,
            table: FlowTable::new(outlet, Callers::new(probe)?),
            log: probe.take_log()?,
            surveyor,
            reported: Losses::default(),
            copied_bytes: 0,
        })
    }

    /// Reads what has happened until now, and returns that time. It stops there, so a flood
    /// cannot hold it for longer than one ring's worth.
    pub fn drain(&mut self) -> u64 {
        let until_ns = now_ns();
        while !self.survives(|reader| reader.read_until(until_ns)) {}
        until_ns
    }

    fn read_until(&mut self, until_ns: u64) {
        while let Some(record) = self.ring.next() {
            let (head, rest) = record.split_at(size_of::<Event>());
            let event: &Event = bytemuck::from_bytes(head);
            if event.flags & flag::LISTENING != 0 {
                // A full channel means that a survey is due anyway.
                let _ = self.surveyor.try_send(());
            } else {
                self.copied_bytes += u64::from(event.copied);
                self.table.handle(event, &rest[..event.copied as usize]);
            }
            if event.time_ns > until_ns {
                break;
            }
        }
        self.table.settle(until_ns);
    }

    /// A parser's bug costs the requests in flight, and not the whole capture.
    fn survives(&mut self, work: impl FnOnce(&mut Self)) -> bool {
        let survived = catch_unwind(AssertUnwindSafe(|| work(self))).is_ok();
        if !survived {
            self.table.forget_all();
            self.table.outlet.tally.count_lost("internal_error", 1);
        }
        survived
    }

    pub fn take(&mut self) -> Traffic {
        let now_ns = self.drain();
        self.log.forward();
        let losses = self.table.outlet.kernel.losses();
        let review = Review {
            now_ns,
            last_loss_ns: losses.last_ring_full_ns,
        };
        self.survives(|reader| reader.table.review(&review));

        let tally = &mut self.table.outlet.tally;
        let before = std::mem::replace(&mut self.reported, losses);
        tally.count_lost(
            "ring_full",
            losses.ring_full.saturating_sub(before.ring_full),
        );
        tally.count_lost(
            "no_kernel_memory",
            losses.untagged.saturating_sub(before.untagged),
        );
        Traffic {
            copied_bytes: std::mem::take(&mut self.copied_bytes),
            ..tally.take(&self.table.topology, now_ns)
        }
    }
}

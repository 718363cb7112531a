//! A service's TCP signals, summed between two readings of its processes.

use std::collections::BTreeMap;
use std::time::Instant;

use sre_capture::{ServiceLoad, Transport};
use sre_model::Signal;

#[derive(Default)]
pub struct Network {
    sums: Transport,
    since: Option<Instant>,
    /// Ever. Most services never are, and need no such series.
    was_skimmed: bool,
}

impl Network {
    pub fn add(&mut self, load: &ServiceLoad) {
        self.was_skimmed |= load.read_share < 1.0;
        self.sums.retransmits += load.transport.retransmits;
        self.sums.handshakes += load.transport.handshakes;
        self.sums.handshakes_ns += load.transport.handshakes_ns;
    }

    pub fn read(&mut self, load: &ServiceLoad, readings: &mut BTreeMap<Signal, f64>) {
        let (sums, since) = (
            std::mem::take(&mut self.sums),
            self.since.replace(Instant::now()),
        );
        let rate = since.map(|it| sums.retransmits as f64 / it.elapsed().as_secs_f64());
        let mean_ms =
            (sums.handshakes > 0).then(|| sums.handshakes_ns as f64 / sums.handshakes as f64 / 1e6);
        let all = [
            (Signal::AcceptQueue, load.accept_queue.map(f64::from)),
            (Signal::Retransmits, rate),
            (Signal::RoundTrip, mean_ms),
            (
                Signal::ReadShare,
                self.was_skimmed.then_some(load.read_share),
            ),
        ];
        readings.extend(
            all.into_iter()
                .filter_map(|(signal, value)| Some((signal, value?))),
        );
    }
}

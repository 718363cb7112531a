//! Sums one service's requests by the client's address.

use std::net::IpAddr;

use foldhash::HashMap;

use crate::ClientTraffic;

const MAX_COUNTED: usize = 1024;
const MAX_NAMED: usize = 16;

#[derive(Default)]
pub struct ClientTally {
    clients: HashMap<IpAddr, ClientTraffic>,
    rest: ClientTraffic,
}

impl ClientTally {
    pub fn of(&mut self, address: IpAddr) -> &mut ClientTraffic {
        if self.clients.len() < MAX_COUNTED {
            self.clients.entry(address).or_default()
        } else {
            self.clients.get_mut(&address).unwrap_or(&mut self.rest)
        }
    }

    /// Names those with the largest share of any one figure.
    pub fn take(&mut self) -> Vec<ClientTraffic> {
        let named = |(address, sums)| ClientTraffic {
            address: Some(address),
            ..sums
        };
        let mut rows: Vec<ClientTraffic> = self.clients.drain().map(named).collect();
        let mut rest = std::mem::take(&mut self.rest);
        let mut all = rest.clone();
        rows.iter().for_each(|row| all.add(row));
        rows.sort_by(|a, b| {
            let by_share = b.share_of(&all).total_cmp(&a.share_of(&all));
            by_share.then(a.address.cmp(&b.address))
        });
        rows.iter().skip(MAX_NAMED).for_each(|row| rest.add(row));
        rows.truncate(MAX_NAMED);
        rows.extend((rest != ClientTraffic::default()).then_some(rest));
        rows
    }
}

impl ClientTraffic {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.first_byte_ms += other.first_byte_ms;
        self.waiting += other.waiting;
    }

    fn share_of(&self, all: &Self) -> f64 {
        let shares = [
            self.requests as f64 / all.requests as f64,
            self.errors as f64 / all.errors as f64,
            self.first_byte_ms / all.first_byte_ms,
            f64::from(self.waiting) / f64::from(all.waiting),
        ];
        // `max` passes over the NaN of a figure that nobody has.
        shares.into_iter().fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_client_that_fails_is_named_among_many_busier_ones() {
        let mut tally = ClientTally::default();
        let address = |n: u32| IpAddr::from(n.to_be_bytes());
        (0..2000).for_each(|n| tally.of(address(n)).requests += 5);
        tally.of(address(700)).errors += 1;
        let rows = tally.take();
        assert_eq!(rows[0].address, Some(address(700)));
        assert_eq!((rows.len(), rows[16].address), (17, None));
        assert_eq!(rows.iter().map(|row| row.requests).sum::<u64>(), 10_000);
        assert_eq!(tally.take(), []);
    }
}

//! The names by which a service came to the addresses that it calls.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use foldhash::HashMap;
use sre_wire::DnsAnswer;

use crate::topology::ServiceId;

/// Past this they are forgotten. An edge keeps the name that it has.
const MAX_ADDRESSES: usize = 1 << 14;

/// By service, since one address may serve many names.
#[derive(Default)]
pub struct HostNames(HashMap<(ServiceId, IpAddr), Arc<str>>);

impl HostNames {
    pub fn learn(&mut self, asker: ServiceId, answer: DnsAnswer) {
        if self.0.len() >= MAX_ADDRESSES {
            self.0.clear();
        }
        let name: Arc<str> = answer.name.into();
        let addresses = answer.addresses.iter().map(IpAddr::to_canonical);
        self.0
            .extend(addresses.map(|ip| ((asker, ip), name.clone())));
    }

    pub fn of(&self, caller: ServiceId, callee: SocketAddr) -> Option<String> {
        let name = self.0.get(&(caller, callee.ip()))?;
        Some(format!("{name}:{}", callee.port()))
    }
}

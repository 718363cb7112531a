//! Reads which services are replicas from the balancers in front of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use sre_capture::Address;
use tokio::sync::watch;

use super::{Inventory, Provider};
use crate::balancers::{self, Layout};
use crate::config::{Balancer, Config, Pool, Service};

const READ_EVERY: Duration = Duration::from_secs(3);

/// The last layout that could be read, and what is wrong now.
type Reading = (Layout, Option<String>);

#[derive(Default)]
pub struct Pools(HashMap<Balancer, watch::Receiver<Reading>>);

impl Provider for Pools {
    fn look(&mut self, known: &Inventory, _: &BTreeSet<String>) -> bool {
        let wanted = Vec::from_iter(
            known
                .config
                .services
                .iter()
                .filter_map(|it| it.balancing.balancer.as_ref()),
        );
        self.0.retain(|balancer, _| wanted.contains(&balancer));
        for balancer in wanted {
            self.0.entry(balancer.clone()).or_insert_with(|| {
                let (sender, readings) = watch::channel(Reading::default());
                // A balancer that hangs must not hold up the loop.
                tokio::spawn(follow(balancer.clone(), known.config.clone(), sender));
                readings
            });
        }
        self.0
            .values_mut()
            .map(|it| it.borrow_and_update().has_changed())
            .filter(|&it| it)
            .count()
            > 0
    }

    fn provide(&self, _: &Config, services: &mut Vec<Service>) {
        for at in 0..services.len() {
            let Some(reading) = services[at]
                .balancing
                .balancer
                .as_ref()
                .and_then(|it| self.0.get(it))
            else {
                continue;
            };
            let (layout, trouble) = reading.borrow().clone();
            let mut pools: BTreeMap<String, Pool> = BTreeMap::new();
            for server in layout.servers {
                let service = services
                    .iter()
                    .find(|it| it.addresses().any(|own| reaches(&server.address, own)));
                let pool = pools.entry(server.pool.clone()).or_default();
                let ready = service.filter(|_| server.is_ready());
                pool.ready.extend(ready.map(|it| it.name.clone()));
                (pool.members).extend(service.map(|it| (it.name.clone(), server.name)));
                pool.name = server.pool;
            }
            let found = &mut services[at].found;
            found.upstreams = Vec::from_iter(BTreeSet::from_iter(
                (pools.values().flat_map(|it| &it.members)).map(|it| it.0.clone()),
            ));
            found.pools = pools.into_values().collect();
            (found.can_limit, found.trouble) = (layout.can_limit, found.trouble.take().or(trouble));
        }
    }
}

/// A server on another host may have the same port as a service that listens on every address here.
fn reaches(server: &Address, own: &Address) -> bool {
    let is_on_any = |(server, own): (std::net::SocketAddr, std::net::SocketAddr)| {
        own.ip().is_unspecified() && own.port() == server.port() && server.ip().is_loopback()
    };
    server == own || server.tcp().zip(own.tcp()).is_some_and(is_on_any)
}

async fn follow(
    balancer: Balancer,
    config: std::sync::Arc<Config>,
    readings: watch::Sender<Reading>,
) {
    while !readings.is_closed() {
        let read = balancers::layout(&balancer, &config).await;
        let pause = if read.is_ok() {
            READ_EVERY
        } else {
            READ_EVERY / 3
        };
        readings.send_if_modified(|known| {
            let new = read.map_or_else(
                |error| (known.0.clone(), Some(format!("{error:#}"))),
                |layout| (layout, None),
            );
            std::mem::replace(known, new) != *known
        });
        tokio::time::sleep(pause).await;
    }
}

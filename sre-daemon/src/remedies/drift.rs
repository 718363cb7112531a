//! Where balancers and gateways differ from the drains and limits that are in force. A reload makes
//! HAProxy forget both, and a deploy may put back an older file of nginx's.

use sre_model::{Action, Mode, Order};

use super::executor::servers_of;
use crate::balancers::{self, ServerState};
use crate::config::Service;
use crate::inventory::Inventory;

/// The orders that would set it right. What can't be read differs in nothing.
pub async fn drift(in_force: &[Order], inventory: &Inventory) -> Vec<Order> {
    let gateways = (inventory.services().iter())
        .filter(|it| it.balancing.balancer.is_some() || it.balancing.gateway.is_some())
        .map(|it| of_gateway(it, in_force, inventory));
    let found = futures_util::future::join_all(gateways).await;
    let mut orders = Vec::from_iter(found.into_iter().flatten().flatten());
    orders.retain(|it| inventory.mode_for(&it.target, it.action) > Some(Mode::Observe));
    orders
}

async fn of_gateway(
    gateway: &Service,
    in_force: &[Order],
    inventory: &Inventory,
) -> Option<Vec<Order>> {
    let config = &inventory.config;
    // The user's own `shift` commands leave nothing to read.
    let upstreams = gateway.upstreams().iter().filter(|name| {
        inventory
            .service(name)
            .is_some_and(|it| it.balancing.shift.is_none())
            && (inventory.gateway_of(name)).is_some_and(|it| it.name == gateway.name)
    });
    let (states, limit): (Vec<(&String, ServerState)>, _) = match &gateway.balancing.balancer {
        Some(balancer) => {
            let layout = balancers::layout(balancer, config).await.ok()?;
            let states = upstreams.flat_map(|name| {
                let servers = servers_of(name, inventory);
                Vec::from_iter(layout.named(&servers).map(|it| (name, it.state)))
            });
            (states.collect(), layout.limit)
        }
        None => {
            let dir = config.gateway_dir(&gateway.name);
            let routing = sre_gateway::routing(&dir).await.ok()?;
            let states = upstreams.map(|name| match routing.drained.contains(name) {
                true => (name, ServerState::Drained),
                false => (name, ServerState::Ready),
            });
            (states.collect(), routing.limit_per_second)
        }
    };
    let drains = states.into_iter().filter_map(|(name, state)| {
        let drain = Order::new(Action::TrafficShift, name);
        match (state, in_force.contains(&drain)) {
            (ServerState::Ready, true) => Some(drain),
            (ServerState::Drained, false) => Some(drain.undoing()),
            _ => None,
        }
    });
    let lift = Order::new(Action::RateLimit, &gateway.name).undoing();
    let wanted = in_force.iter().find(|it| it.undoing() == lift);
    let limit = Some(wanted.unwrap_or(&lift)).filter(|it| it.rate != limit);
    Some(drains.chain(limit.cloned()).collect())
}

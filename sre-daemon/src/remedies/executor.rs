//! Carries out orders, with the commands, arguments and URLs of the configuration.

use anyhow::Context;
use sre_control::Means;
use sre_gateway::Routing;
use sre_model::{Action, Failure, Order};

use super::{Slot, failed, replace};
use crate::balancers::{self, Steering};
use crate::config::Service;
use crate::config::command;
use crate::inventory::Inventory;

/// What an order is carried out on.
pub struct Target<'a> {
    pub service: &'a Service,
    pub inventory: &'a Inventory,
    /// As JSON, for a runbook.
    pub incident: &'a [u8],
    pub slot: &'a Slot,
}

/// What the action would run for the service, if the configuration gives it the means.
pub fn means(action: Action, service: &Service, inventory: &Inventory) -> Option<Means> {
    let name = &service.name;
    let of = |words: &[String]| Means::command(command::shown(words));
    match action {
        Action::Restart | Action::Reload | Action::Rollback => {
            replace::means(action, service, inventory)
        }
        Action::TrafficShift => service
            .balancing
            .shift
            .as_ref()
            .map(|it| of(&it.away))
            .or_else(|| {
                let has_cover = inventory
                    .pools_of(name)
                    .all(|pool| pool.ready.iter().any(|it| it != name));
                let gateway = inventory.gateway_of(name).filter(|_| has_cover)?;
                Some(Means::built_in(format!("drain {name} in {}", gateway.name)))
            }),
        Action::Runbook => service.remedies.runbooks.first().map(|it| of(&it.command)),
        // Its target is whichever gateway leads to the service.
        Action::RateLimit => Some(Means::built_in(format!("limit the requests to {name}"))),
        Action::Alert | Action::Monitor => None,
    }
}

/// Each pool that the service is in, with what the balancer calls it there.
pub(super) fn servers_of(name: &str, inventory: &Inventory) -> Vec<(String, String)> {
    let servers = inventory.pools_of(name).flat_map(|pool| {
        let own = pool.members.iter().filter(move |it| it.0 == name);
        own.map(|it| (pool.name.clone(), it.1.clone()))
    });
    servers.collect()
}

#[derive(Default)]
pub struct Executor {
    /// Routing is read, changed and written back.
    routing: tokio::sync::Mutex<()>,
}

impl Executor {
    pub async fn run(&self, order: &Order, target: &Target<'_>) -> Result<(), Failure> {
        let service = target.service;
        let runbook = service
            .remedies
            .runbooks
            .iter()
            .find(|it| Some(&it.name) == order.runbook.as_ref());
        let words = match order.action {
            Action::Restart | Action::Reload | Action::Rollback => {
                return replace::run(order, target).await;
            }
            Action::TrafficShift => match &service.balancing.shift {
                Some(shift) => Some(if order.undo { &shift.back } else { &shift.away }),
                None => return self.drain(!order.undo, target).await,
            },
            Action::RateLimit => return self.limit(order.rate, target).await.map_err(failed),
            Action::Runbook if order.undo => runbook.and_then(|it| it.undo.as_ref()),
            Action::Runbook => runbook.map(|it| &it.command),
            Action::Alert | Action::Monitor => return Ok(()),
        };
        let words = words.ok_or_else(|| Failure::Declined("it is no longer configured".into()))?;
        replace::by_command(words, order, target).await
    }

    async fn drain(&self, away: bool, target: &Target<'_>) -> Result<(), Failure> {
        let (name, inventory) = (&target.service.name, target.inventory);
        let gateway = inventory
            .gateway_of(name)
            .ok_or_else(|| Failure::Failed("no gateway has it as an upstream".into()))?;
        let (_alone, servers) = (self.routing.lock().await, servers_of(name, inventory));
        // A person may have drained the others since the inventory last looked.
        if let Some(balancer) = gateway.balancing.balancer.as_ref().filter(|_| away) {
            let layout = balancers::layout(balancer, &inventory.config).await;
            if let Some(pool) = layout.map_err(failed)?.left_empty(&servers) {
                return Err(Failure::Declined(format!(
                    "no other server of {pool} takes traffic"
                )));
            }
        }
        let change = |routing: &mut Routing| {
            routing.drained.remove(name);
            routing.drained.extend(away.then(|| name.clone()));
        };
        let steering = Steering::Drain(servers, away);
        steer(gateway, inventory, steering, change)
            .await
            .map_err(failed)
    }

    async fn limit(&self, rate: Option<u32>, target: &Target<'_>) -> anyhow::Result<()> {
        let change = |routing: &mut Routing| routing.limit_per_second = rate;
        let _alone = self.routing.lock().await;
        steer(
            target.service,
            target.inventory,
            Steering::Limit(rate),
            change,
        )
        .await
    }
}

/// By `steering` for the user's balancer, and by `change` for a built-in gateway.
async fn steer(
    gateway: &Service,
    inventory: &Inventory,
    steering: Steering,
    change: impl FnOnce(&mut Routing),
) -> anyhow::Result<()> {
    let config = &inventory.config;
    if let Some(balancer) = &gateway.balancing.balancer {
        return balancers::steer(balancer, &steering, config).await;
    }
    let dir = config.gateway_dir(&gateway.name);
    let apply = async {
        let mut routing = sre_gateway::routing(&dir).await?;
        change(&mut routing);
        sre_gateway::apply(&dir, &routing).await
    };
    tokio::time::timeout(config.policy.action_timeout, apply)
        .await
        .context("the gateway does not answer")?
}

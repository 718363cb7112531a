//! Carries out orders, with the commands, arguments and URLs of the configuration.

use std::time::{Duration, Instant};

use anyhow::Context;
use sre_gateway::Routing;
use sre_model::{Action, Failure, Order};

use super::owned::Owned;
use super::{failed, render, systemd};
use crate::balancer::{self, Steering};
use crate::command;
use crate::config::{Restart, Service};
use crate::inventory::Inventory;

/// What an order is carried out on.
pub struct Target<'a> {
    pub service: &'a Service,
    pub inventory: &'a Inventory,
    /// When it was last seen to answer well.
    pub last_up: Option<Instant>,
    /// As JSON, for a runbook.
    pub incident: &'a [u8],
}

/// What the action would run for the service, if the configuration gives it the means.
pub fn means(action: Action, service: &Service, inventory: &Inventory) -> Option<String> {
    let name = &service.name;
    match action {
        Action::Restart => match &service.restart {
            Some(Restart::Command(words)) => Some(command::shown(words)),
            Some(Restart::Systemd(unit)) => Some(format!("systemctl restart {unit}")),
            Some(Restart::Render(id)) => Some(format!("Render's restart of {id}")),
            None => service
                .is_owned()
                .then(|| format!("SIGTERM to {name}, and a new start")),
        },
        Action::TrafficShift => service
            .shift
            .as_ref()
            .map(|it| command::shown(&it.away))
            .or_else(|| {
                let has_cover = inventory
                    .pools_of(name)
                    .all(|pool| pool.members.iter().any(|it| it.0 != *name));
                let gateway = inventory.gateway_of(name).filter(|_| has_cover)?;
                Some(format!("drain {name} in {}", gateway.name))
            }),
        Action::Reload => service.reload.as_deref().map(command::shown),
        Action::Rollback => service
            .rollback
            .as_ref()
            .map(|it| command::shown(&it.command)),
        Action::Runbook => service
            .runbooks
            .first()
            .map(|it| command::shown(&it.command)),
        // Its target is whichever gateway leads to the service.
        Action::RateLimit => Some(format!("a limit in {name}")),
        Action::Alert | Action::Monitor => None,
    }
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
            .runbooks
            .iter()
            .find(|it| Some(&it.name) == order.runbook.as_ref());
        let words = match order.action {
            Action::Restart => return restart(target).await,
            Action::TrafficShift => match &service.shift {
                Some(shift) => Some(if order.undo { &shift.back } else { &shift.away }),
                None => return self.drain(!order.undo, target).await.map_err(failed),
            },
            Action::RateLimit => return self.limit(order.rate, target).await.map_err(failed),
            Action::Reload => service.reload.as_ref(),
            Action::Rollback => service.rollback.as_ref().map(|it| &it.command),
            Action::Runbook if order.undo => runbook.and_then(|it| it.undo.as_ref()),
            Action::Runbook => runbook.map(|it| &it.command),
            Action::Alert | Action::Monitor => return Ok(()),
        };
        let words = words.ok_or_else(|| Failure::Declined("it is no longer configured".into()))?;
        let config = &target.inventory.config;
        let ran =
            command::run_within(config.policy.action_timeout, words, target.incident, config).await;
        ran.map(drop).map_err(|error| failed(error.into()))
    }

    async fn drain(&self, away: bool, target: &Target<'_>) -> anyhow::Result<()> {
        let (name, inventory) = (&target.service.name, target.inventory);
        let gateway = inventory
            .gateway_of(name)
            .context("no gateway has it as an upstream")?;
        let servers = inventory.pools_of(name).flat_map(|pool| {
            let own = pool.members.iter().filter(|it| it.0 == *name);
            own.map(|it| (pool.name.clone(), it.1.clone()))
        });
        self.steer(
            gateway,
            inventory,
            Steering::Drain(servers.collect(), away),
            |routing| {
                routing.drained.remove(name);
                routing.drained.extend(away.then(|| name.clone()));
            },
        )
        .await
    }

    async fn limit(&self, rate: Option<u32>, target: &Target<'_>) -> anyhow::Result<()> {
        let change = |routing: &mut Routing| routing.limit_per_second = rate;
        self.steer(
            target.service,
            target.inventory,
            Steering::Limit(rate),
            change,
        )
        .await
    }

    /// By `steering` for the user's balancer, and by `change` for a built-in gateway.
    async fn steer(
        &self,
        gateway: &Service,
        inventory: &Inventory,
        steering: Steering,
        change: impl FnOnce(&mut Routing),
    ) -> anyhow::Result<()> {
        let (_alone, config) = (self.routing.lock().await, &inventory.config);
        if let Some(balancer) = &gateway.balancer {
            return balancer::steer(balancer, &steering, config).await;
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
}

async fn restart(target: &Target<'_>) -> Result<(), Failure> {
    let Target {
        service,
        inventory,
        last_up,
        ..
    } = *target;
    let config = &inventory.config;
    match &service.restart {
        Some(Restart::Command(words)) => {
            command::run(words, config).await.map(drop).map_err(failed)
        }
        Some(Restart::Systemd(unit)) => {
            // A start since the service last answered may still be under way.
            let silent_for = last_up.map_or(Duration::MAX, |at| at.elapsed());
            systemd::restart(unit, inventory.grace_of(service).min(silent_for), config).await
        }
        Some(Restart::Render(id)) => render::restart(id, config).await.map_err(failed),
        None => {
            let process = Owned { inventory, service };
            process
                .stop()
                .await
                .and_then(|()| process.start())
                .map_err(failed)
        }
    }
}

//! Carries out orders, with the commands, arguments and URLs of the configuration.

use std::time::{Duration, Instant};

use anyhow::Context;
use sre_gateway::Routing;
use sre_model::{Action, Failure, Order};

use super::owned::Owned;
use super::{command, failed, render, systemd};
use crate::config::{Restart, Service};
use crate::inventory::Inventory;

/// What an order is carried out on.
pub struct Target<'a> {
    pub service: &'a Service,
    pub inventory: &'a Inventory,
    /// When it was last seen to answer well.
    pub last_up: Option<Instant>,
}

/// Whether the configuration gives the action the means to run for the service.
pub fn can_run(action: Action, service: &Service, inventory: &Inventory) -> bool {
    match action {
        Action::Restart => service.restart.is_some() || service.is_owned(),
        Action::TrafficShift => {
            service.shift.is_some() || inventory.gateway_of(&service.name).is_some()
        }
        Action::Reload => service.reload.is_some(),
        // Its target is whichever gateway leads to the service.
        Action::RateLimit => true,
        Action::Alert | Action::Monitor => false,
    }
}

#[derive(Default)]
pub struct Executor {
    /// Routing is read, changed and written back.
    routing: tokio::sync::Mutex<()>,
}

impl Executor {
    pub async fn run(&self, order: &Order, target: &Target<'_>) -> Result<(), Failure> {
        match order.action {
            Action::Restart => restart(target).await,
            Action::TrafficShift => self.shift(order.undo, target).await.map_err(failed),
            Action::RateLimit => {
                let limit = |routing: &mut Routing| routing.limit_per_second = order.rate;
                self.reroute(target.service, target.inventory, limit)
                    .await
                    .map_err(failed)
            }
            Action::Reload => {
                let words = target.service.reload.as_deref().unwrap_or_default();
                command::run(words, &target.inventory.config)
                    .await
                    .map(drop)
                    .map_err(failed)
            }
            Action::Alert | Action::Monitor => Ok(()),
        }
    }

    async fn shift(&self, back: bool, target: &Target<'_>) -> anyhow::Result<()> {
        let (name, inventory) = (&target.service.name, target.inventory);
        if let Some(shift) = &target.service.shift {
            let words = if back { &shift.back } else { &shift.away };
            return command::run(words, &inventory.config).await.map(drop);
        }
        let gateway = inventory
            .gateway_of(name)
            .context("no gateway has it as an upstream")?;
        self.reroute(gateway, inventory, |routing| {
            routing.drained.remove(name);
            routing.drained.extend((!back).then(|| name.clone()));
        })
        .await
    }

    async fn reroute(
        &self,
        gateway: &Service,
        inventory: &Inventory,
        change: impl FnOnce(&mut Routing),
    ) -> anyhow::Result<()> {
        let _alone = self.routing.lock().await;
        let dir = inventory.config.gateway_dir(&gateway.name);
        let apply = async {
            let mut routing = sre_gateway::routing(&dir).await?;
            change(&mut routing);
            sre_gateway::apply(&dir, &routing).await
        };
        tokio::time::timeout(inventory.config.policy.action_timeout, apply)
            .await
            .context("the gateway does not answer")?
    }
}

async fn restart(target: &Target<'_>) -> Result<(), Failure> {
    let Target {
        service,
        inventory,
        last_up,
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

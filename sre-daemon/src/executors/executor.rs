//! Carries out orders. An order holds only a service's name: every command,
//! argument and URL comes from the configuration.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sre_gateway::Routing;
use sre_model::Action;

use super::command;
use super::owned::Owned;
use super::{render, systemd};
use crate::config::{Config, Restart, Service};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Restart(String),
    Shift(String),
    ShiftBack(String),
    /// A gateway, and requests a second.
    Limit(String, u32),
    Unlimit(String),
}

impl Order {
    pub fn action(&self) -> Action {
        match self {
            Self::Restart(_) => Action::Restart,
            Self::Shift(_) | Self::ShiftBack(_) => Action::TrafficShift,
            Self::Limit(..) | Self::Unlimit(_) => Action::RateLimit,
        }
    }

    pub fn service(&self) -> &str {
        let (Self::Restart(name)
        | Self::Shift(name)
        | Self::ShiftBack(name)
        | Self::Limit(name, _)
        | Self::Unlimit(name)) = self;
        name
    }

    pub fn undoing(&self) -> Option<Self> {
        match self {
            Self::Shift(name) => Some(Self::ShiftBack(name.clone())),
            Self::Limit(name, _) => Some(Self::Unlimit(name.clone())),
            _ => None,
        }
    }
}

impl std::fmt::Display for Order {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Restart(name) => write!(out, "restart {name}"),
            Self::Shift(name) => write!(out, "shift traffic away from {name}"),
            Self::ShiftBack(name) => write!(out, "give {name} its traffic back"),
            Self::Limit(name, rate) => write!(out, "limit {name} to {rate} requests a second"),
            Self::Unlimit(name) => write!(out, "lift the limit on {name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The last check said no, and nothing was done.
    Declined(String),
    Failed(String),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

#[derive(Default)]
pub struct Executor {
    /// Routing is read, changed and written back.
    routing: tokio::sync::Mutex<()>,
}

impl Executor {
    /// `last_up` is when the service was last seen to answer well.
    pub async fn run(
        &self,
        order: &Order,
        config: &Config,
        last_up: Option<Instant>,
    ) -> Result<(), Failure> {
        let name = order.service();
        let service = config
            .service(name)
            .ok_or_else(|| Failure::Declined(format!("{name} is no longer configured")))?;
        match (order, &service.shift) {
            (Order::Restart(_), _) => return restart(service, config, last_up).await,
            (Order::Shift(_), Some(shift)) => drop(command::run(&shift.away, config).await?),
            (Order::ShiftBack(_), Some(shift)) => drop(command::run(&shift.back, config).await?),
            (Order::Shift(_) | Order::ShiftBack(_), None) => {
                let gateway = config
                    .gateway_of(name)
                    .context("no gateway has it as an upstream")?;
                self.reroute(gateway, config, |routing| {
                    routing.drained.remove(name);
                    routing
                        .drained
                        .extend(matches!(order, Order::Shift(_)).then(|| name.to_owned()));
                })
                .await?;
            }
            (Order::Limit(_, rate), _) => {
                self.reroute(service, config, |routing| {
                    routing.limit_per_second = Some(*rate)
                })
                .await?
            }
            (Order::Unlimit(_), _) => {
                self.reroute(service, config, |routing| routing.limit_per_second = None)
                    .await?
            }
        }
        Ok(())
    }

    async fn reroute(
        &self,
        gateway: &Service,
        config: &Config,
        change: impl FnOnce(&mut Routing),
    ) -> anyhow::Result<()> {
        let _alone = self.routing.lock().await;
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

async fn restart(
    service: &Service,
    config: &Config,
    last_up: Option<Instant>,
) -> Result<(), Failure> {
    match &service.restart {
        Some(Restart::Command(words)) => drop(command::run(words, config).await?),
        Some(Restart::Systemd(unit)) => {
            // A start since the service last answered may still be under way.
            let silent_for = last_up.map_or(Duration::MAX, |at| at.elapsed());
            systemd::restart(unit, config.grace_of(&service.name).min(silent_for), config).await?;
        }
        Some(Restart::Render(id)) => render::restart(id, config).await?,
        None => {
            let process = Owned { config, service };
            process.stop().await?;
            process.start()?;
        }
    }
    Ok(())
}

//! Whatever runs a service. Each runtime has a file or folder here, and implements [`Runtime`].
//! Outside this folder a service's runtime is a [`Handle`], and what that says of it a [`Workload`].
//!
//! [`Handle`]: crate::config::Handle

mod board;
pub mod command;
mod containers;
mod identity;
mod link;
pub mod owned;
pub mod render;
pub mod supervisord;
mod systemd;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sre_model::Action;

pub use board::{Answer, Runtimes};
pub use containers::HEAL_LABEL;
pub use identity::Identity;
use link::Link;
pub use workload::{State, Workload};

/// A runtime that takes longer over a question does not answer.
const ANSWER_TIME: Duration = Duration::from_secs(10);

#[async_trait]
pub trait Runtime: Send + Sync {
    /// Keeps the link up to date, on a thread of its own, until the connection is lost.
    async fn follow(&self, _link: &Link) -> anyhow::Result<()> {
        anyhow::bail!("it says nothing of what it runs")
    }

    async fn carry_out(&self, job: &Job) -> anyhow::Result<()>;

    /// Brings a job that was cut short between two steps to its end, so that the service is not left down.
    async fn finish(&self, _job: &Job) -> anyhow::Result<()> {
        anyhow::bail!("it was cut short")
    }
}

/// A remedy, as a runtime gets it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub action: Action,
    /// What the runtime calls the service.
    pub name: String,
    /// For a rollback, the image to go back to.
    pub image: Option<String>,
    pub timeout: Duration,
}

/// A runtime that can be asked what it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Api {
    Systemd,
    Docker(PathBuf),
    Podman(PathBuf),
    Supervisord(PathBuf),
}

impl Api {
    pub fn runtime(&self) -> Box<dyn Runtime> {
        match self {
            Self::Systemd => Box::new(systemd::Systemd),
            Self::Docker(socket) | Self::Podman(socket) => Box::new(containers::Engine {
                api: self.clone(),
                socket: socket.clone(),
            }),
            Self::Supervisord(socket) => Box::new(supervisord::Supervisord(socket.clone())),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Systemd => "systemd",
            Self::Docker(_) => "Docker",
            Self::Podman(_) => "Podman",
            Self::Supervisord(_) => "supervisord",
        }
    }
}

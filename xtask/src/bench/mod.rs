//! `cargo xtask bench`: what the daemon costs the services that it watches.
//!
//! It runs as root in a network namespace of its own, so its ports are free and httpry sees no
//! other traffic.

mod load;
mod observer;
mod parts;
mod resting;
mod rig;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::build::{self, Profile};
use crate::setup::{self, Package};
use crate::shell::{Run, as_root};

const PACKAGES: &[Package] = &[
    ("curl", "curl"),
    ("httpry", "httpry"),
    ("iproute2", "ip"),
    ("nghttp2-client", "h2load"),
    ("nginx-light", "nginx"),
    ("openssl", "openssl"),
    ("wrk", "wrk"),
];
const PROTOCOL_PACKAGES: &[Package] = &[
    ("caddy", "caddy"),
    ("mariadb-server", "mariadb-install-db"),
    ("php-fpm", "php-fpm"),
    ("postgresql", "pg_createcluster"),
    ("redis-server", "redis-server"),
];

#[derive(Args)]
pub struct Bench {
    /// Instead, measure each protocol
    #[arg(long, group = "part")]
    protocols: bool,
    /// Instead, measure short connections, large replies and the budget
    #[arg(long, group = "part")]
    shapes: bool,
    /// Instead, spread the load over up to 100 services and 10,000 connections
    #[arg(long, group = "part")]
    scale: bool,
    /// Instead, follow the daemon's memory under connection churn
    #[arg(long, group = "part")]
    soak: bool,
    /// Instead, measure the daemon with no traffic
    #[arg(long, group = "part")]
    rest: bool,
    /// The length of one run [default: 10, or 600 for the soak]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: Option<u64>,
    /// How often the alternating runs are repeated
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "PATH")]
    daemon: Option<PathBuf>,
    /// This is the second start, as root in the namespace, and the value is the daemon.
    #[arg(long, hide = true)]
    inside: Option<PathBuf>,
}

impl Bench {
    pub fn run(&self) -> Result<()> {
        let Some(daemon) = &self.inside else {
            return self.prepare();
        };
        let rig = rig::Rig::new(daemon)?;
        let seconds = self.seconds.unwrap_or(if self.soak { 600 } else { 10 });
        match self {
            Self {
                protocols: true, ..
            } => parts::protocols(&rig, seconds),
            Self { shapes: true, .. } => parts::shapes(&rig, seconds),
            Self { scale: true, .. } => parts::scale(&rig, seconds),
            Self { rest: true, .. } => resting::run(&rig, seconds),
            Self { soak: true, .. } => parts::soak(&rig, seconds),
            _ => parts::against_httpry(&rig, seconds, self.rounds),
        }
    }

    fn prepare(&self) -> Result<()> {
        setup::debian_packages(PACKAGES)?;
        if self.protocols {
            setup::debian_packages(PROTOCOL_PACKAGES)?;
        }
        let daemon = match &self.daemon {
            Some(daemon) => std::path::absolute(daemon)?,
            None => build::programs(Profile::Release)?.join("sre-daemon"),
        };
        as_root("unshare")
            .arg("--net")
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1))
            .arg("--inside")
            .arg(daemon)
            .run()
    }
}

//! `demo` and `gameday` build as the user, then become the `shop` program, as root.

use std::env;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::build::{self, Profile};
use crate::flags::{Common, Demo, Gameday};
use crate::shell::{Run, as_root, cargo, is_root, say};
use crate::{model, setup};

/// With `php` and nginx named, WordPress does not bring Apache's server.
const REAL_STACKS: &str = "curl default-jdk-headless gunicorn haproxy iproute2 mariadb-server monit nftables nginx-light pgbouncer \
    php php-fpm postgresql procps python3-psycopg2 python3-redis redis-server wordpress \
    wordpress-theme-twentytwentyone";

pub fn demo(flags: &Demo) -> Result<()> {
    hand_over(&flags.common, flags.llm, flags.hosts.is_some())
}

pub fn gameday(flags: &Gameday) -> Result<()> {
    if flags.simulate {
        return cargo()
            .args("run --locked --release --package=sre-simulation --".split(' '))
            .args(flags.seed.map(|seed| format!("--seed={seed}")))
            .run();
    }
    if flags.real {
        setup::debian_packages(&Vec::from_iter(REAL_STACKS.split(' ').map(|it| (it, ""))))?;
    } else if !flags.learning && flags.calm.is_none() {
        setup::debian_packages(&[("redis-server", "redis-server")])?;
    }
    hand_over(&flags.common, flags.llm, flags.hosts.is_some())
}

/// Replaces this process, so that after Ctrl-C the prompt returns only when all is cleaned up.
fn hand_over(flags: &Common, has_model: bool, has_hosts: bool) -> Result<()> {
    if has_hosts {
        setup::debian_packages(&[("iproute2", "ip"), ("nats-server", "nats-server")])?;
    }
    let profile = if flags.dev {
        Profile::Dev
    } else {
        Profile::Release
    };
    let mut shop = as_root(build::programs(profile)?.join("shop"));
    shop.args(env::args_os().skip(1))
        .current_dir(env::current_dir()?);
    if has_model {
        shop.arg("--ollama").arg(model::install()?);
    }
    if !is_root() {
        say("Using sudo to make a cgroup and attach the probe to it");
    }
    Err(shop.exec()).context("cannot start the shop")
}

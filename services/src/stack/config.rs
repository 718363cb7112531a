//! The daemon's configuration for a stack.

use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use super::ports::Addresses;
use super::{Options, REDIS};
use crate::SERVICES;
use crate::service::SECRET_VARIABLE;
use crate::service::files::{OLD_ARCHIVE, RELEASE_FILE};

pub(super) const USER: &str = "nobody";

pub(super) fn render(
    options: &Options,
    folder: &Path,
    cgroup: &Path,
    addresses: &Addresses,
) -> Result<String> {
    let address = |name| addresses.of(name).to_string();
    let mut services = vec![toml! {
        name = "gateway"
        address = (address("gateway"))
        gateway = { upstreams = ["orders-1", "orders-2"], user = USER }
    }];
    services.extend(SERVICES.map(|name| service(name, options, folder, addresses)));
    if options.redis {
        services.push(toml! {
            name = REDIS
            address = (address(REDIS))
            protocol = "redis"
        });
    }
    let mut config = toml! {
        data_dir = "data"
        listen = (address("daemon"))
        mode = (options.mode.as_str())
        service = services

        [probe]
        cgroup = (cgroup.display().to_string())
        required = true

        // Faults come far more often here than in production.
        [policy]
        cooldown = "10s"
        restarts_per_hour = 600
    };
    if options.ollama.is_some() {
        let base_url = format!("http://{}/v1", address("ollama"));
        // On two busy cores even a small model can miss the default deadline.
        config.extend(toml! {
            [llm]
            base_url = base_url
            model = (super::ollama::MODEL)
            deadline = "60s"
        });
    }
    overlay(
        &mut config,
        options.extra_toml.parse().context("in the extra TOML")?,
    );
    Ok(toml::to_string(&config)?)
}

fn service(name: &str, options: &Options, folder: &Path, addresses: &Addresses) -> Table {
    let role = if name.starts_with("orders") {
        "orders"
    } else {
        name
    };
    let mut command = vec![
        folder.join("bin/shop").display().to_string(),
        role.to_owned(),
        format!("--listen={}", addresses.of(name)),
        format!("--state={}", folder.join("shop").join(name).display()),
    ];
    if role == options.bottleneck {
        let replicas = if role == "orders" { 2 } else { 1 };
        // More than bursts reach, and less than a surge.
        let capacity = options.rate * 5 / 2;
        command.push(format!("--capacity={}", capacity / replicas));
    }
    if role == "inventory" && options.redis {
        command.push(format!("--redis={}", addresses.of(REDIS)));
    }
    let mut service = Table::new();
    if role == "orders" {
        command
            .extend(["inventory", "notification"].map(|to| format!("--{to}={}", addresses.of(to))));
        service = toml! {
            checks = [{ path = "/checkout", required = ["order_id"], bad_values = { status = ["degraded"] } }]
        };
    }
    let [release, archive] = [RELEASE_FILE, OLD_ARCHIVE].map(|file| {
        folder
            .join("shop")
            .join(name)
            .join(file)
            .display()
            .to_string()
    });
    service.extend(toml! {
        watch_files = [(release.as_str())]
        rollback = { command = ["rm", release] }
        runbook = [{ name = "trim-spool", when = ["disk_full"], command = ["rm", archive] }]
        name = name
        address = (addresses.of(name).to_string())
        health = "/health"
        degraded = { required = ["status"], bad_values = { status = ["degraded"] } }
        run = { command = command, user = USER, pass_env = [SECRET_VARIABLE] }
        chaos = { secret_env = SECRET_VARIABLE }
    });
    service
}

/// Tables merge key by key, and services by name. Any other value replaces the earlier one.
fn overlay(base: &mut Table, extra: Table) {
    for (key, value) in extra {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(extra)) => overlay(base, extra),
            (Some(Value::Array(services)), Value::Array(extras)) if key == "service" => {
                for extra in extras {
                    let known = services
                        .iter_mut()
                        .find(|s| s.get("name") == extra.get("name"));
                    match (known, extra) {
                        (Some(Value::Table(known)), Value::Table(extra)) => overlay(known, extra),
                        (_, extra) => services.push(extra),
                    }
                }
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_settings_change_only_what_they_name() {
        let mut config = toml! {
            policy = { a = 1, b = 2 }
            service = [{ name = "x", health = "/", list = [1] }, { name = "y" }]
        };
        let extra = toml! {
            policy = { b = 3 }
            service = [{ name = "x", list = [2] }, { name = "z" }]
        };
        overlay(&mut config, extra);
        let expected = toml! {
            policy = { a = 1, b = 3 }
            service = [{ name = "x", health = "/", list = [2] }, { name = "y" }, { name = "z" }]
        };
        assert_eq!(config, expected);
    }
}

//! Runs a command with the capabilities that the daemon has under systemd. A root shell has more.

use anyhow::Context;
use caps::{CapSet, Capability};

use crate::config::Config;
use crate::config::command;

const PACKAGED_UNIT: &str = include_str!("../../../packaging/sre-daemon.service");
const SHOW: [&str; 4] = [
    "systemctl",
    "show",
    "--property=LoadState,CapabilityBoundingSet",
    "sre-daemon.service",
];

/// Those of the installed unit with its drop-ins, or else of the packaged one.
async fn granted(config: &Config) -> Vec<Capability> {
    let shown = command::run(&SHOW, config).await.ok();
    let installed = shown.filter(|it| it.contains("LoadState=loaded"));
    let lines = installed.as_deref().unwrap_or(PACKAGED_UNIT).lines();
    (lines.filter_map(|line| line.strip_prefix("CapabilityBoundingSet=")))
        .flat_map(str::split_whitespace)
        .filter_map(|name| name.to_uppercase().parse().ok())
        .collect()
}

pub async fn run_as_unit(words: Vec<String>, config: &Config) -> anyhow::Result<()> {
    let (granted, config) = (granted(config).await, config.clone());
    let (sender, ended) = tokio::sync::oneshot::channel();
    // Capabilities belong to a thread, and can't be had back.
    std::thread::spawn(move || {
        for capability in caps::all().into_iter().filter(|it| !granted.contains(it)) {
            // Only root may drop them, and only root has any to drop.
            caps::drop(None, CapSet::Bounding, capability).ok();
        }
        let run = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            (runtime.enable_all().build()?).block_on(command::run(&words, &config))
        };
        sender.send(run()).ok();
    });
    (ended.await?.map(drop)).context("with the capabilities of sre-daemon.service")
}

//! Checks that no import runs upward, and that the deciding crates stay free of I/O and clocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo, command, root};

/// Lowest first. A crate may depend only on those before it.
const CRATES: [&str; 12] = [
    "sre-ebpf",
    "sre-model",
    "sre-wire",
    "sre-capture",
    "sre-stacks",
    "sre-detect",
    "sre-control",
    "sre-simulation",
    "sre-store",
    "sre-backtest",
    "sre-gateway",
    "sre-daemon",
];
/// The same for the daemon's folders. In the other crates no folder may lie on a cycle.
const DAEMON: [&str; 13] = [
    "support",
    "config",
    "runtimes",
    "balancers",
    "inventory",
    "sources",
    "remedies",
    "fleet",
    "reports",
    "llm",
    "engine",
    "api",
    "cli",
];
const PURE_CRATES: [&str; 3] = ["sre-model", "sre-detect", "sre-control"];
const PURE_DEPENDENCIES: [&str; 7] = [
    "sre-model",
    "humantime-serde",
    "jiff",
    "serde",
    "serde_json",
    "strum",
    "utoipa",
];
const IMPURE: [&str; 10] = [
    "std::fs",
    "std::io",
    "std::net",
    "std::env",
    "std::process",
    "std::thread",
    "Instant",
    "SystemTime",
    "::now()",
    "TimeZone::system",
];

pub fn check() -> Result<()> {
    let listing = cargo()
        .args(["metadata", "--no-deps", "--format-version=1"])
        .read()?;
    let metadata: Value = serde_json::from_str(&listing)?;
    let mut faults = Vec::new();
    for package in metadata["packages"]
        .as_array()
        .context("cargo lists no packages")?
    {
        let name = package["name"].as_str().unwrap_or_default();
        let manifest = Path::new(package["manifest_path"].as_str().unwrap_or_default());
        let sources = sources(&manifest.with_file_name("src"))?;
        let needs = package["dependencies"].as_array().into_iter().flatten();
        let needs: Vec<&str> = (needs.filter(|it| it["kind"].is_null()))
            .filter_map(|it| it["name"].as_str())
            .collect();
        let imports = imports(&sources);
        let own_crates = needs
            .iter()
            .filter(|it| it.starts_with("sre-") && name.starts_with("sre-"));
        faults.extend(own_crates.filter_map(|needed| upward(&CRATES, name, needed)));
        if name == "sre-daemon" {
            faults.extend(
                imports
                    .iter()
                    .filter_map(|(from, to)| upward(&DAEMON, from, to)),
            );
        }
        // The files of one folder may share a job.
        let is_folder = |name: &String| sources.keys().any(|path| path.starts_with(name));
        faults.extend(
            cycle(imports)
                .filter(|modules| modules.iter().any(is_folder))
                .map(|modules| format!("in {name}, these import each other: {modules:?}")),
        );
        if PURE_CRATES.contains(&name) {
            faults.extend(impurities(name, &needs, &sources));
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// Each file's text, by its path within `folder`.
fn sources(folder: &Path) -> Result<BTreeMap<PathBuf, String>> {
    let files = command("find")
        .arg(folder)
        .args(["-name", "*.rs", "-printf", "%P\\n"])
        .read()?;
    (files.lines())
        .map(|file| {
            Ok((
                file.into(),
                fs::read_to_string(root().join(folder).join(file))?,
            ))
        })
        .collect()
}

fn upward(order: &[&str], from: &str, to: &str) -> Option<String> {
    let place = |name| order.iter().position(|&it| it == name);
    match (place(from), place(to)) {
        (Some(high), Some(low)) if low < high => None,
        (Some(_), Some(_)) => Some(format!("{from} imports {to}, which lies above it")),
        _ => Some(format!(
            "{from} imports {to}; give both a place in {}",
            file!()
        )),
    }
}

/// Which top-level module names which other by a path from `crate`.
fn imports(sources: &BTreeMap<PathBuf, String>) -> BTreeSet<(String, String)> {
    let module = |path: &Path| {
        Some(
            Path::new(path.iter().next()?)
                .file_stem()?
                .to_str()?
                .to_owned(),
        )
    };
    let modules: BTreeSet<String> = sources.keys().filter_map(|path| module(path)).collect();
    let mut imports = BTreeSet::new();
    for (path, text) in sources {
        let Some(from) = module(path).filter(|it| it != "lib" && it != "main") else {
            continue;
        };
        let code = text.split("#[cfg(test)]").next().unwrap_or_default();
        let code: String = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        for rest in code.split("crate::").skip(1) {
            let named = match rest.strip_prefix('{') {
                Some(list) => list
                    .split(';')
                    .next()
                    .unwrap_or_default()
                    .split(',')
                    .collect(),
                None => vec![rest],
            };
            let first_words = named.into_iter().filter_map(|path| {
                path.trim_start()
                    .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                    .next()
            });
            let others = first_words.filter(|&to| modules.contains(to) && to != from);
            imports.extend(others.map(|to| (from.clone(), to.to_owned())));
        }
    }
    imports
}

/// The modules that lie on a cycle, or between two.
fn cycle(mut imports: BTreeSet<(String, String)>) -> Option<BTreeSet<String>> {
    loop {
        let (importers, imported): (BTreeSet<String>, BTreeSet<String>) =
            imports.iter().cloned().unzip();
        let before = imports.len();
        imports.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if imports.len() == before {
            return (before > 0).then_some(importers);
        }
    }
}

fn impurities(name: &str, needs: &[&str], sources: &BTreeMap<PathBuf, String>) -> Vec<String> {
    let crates = needs.iter().filter(|it| !PURE_DEPENDENCIES.contains(it));
    let calls = sources.iter().flat_map(|(path, text)| {
        let found = IMPURE.iter().filter(|&it| text.contains(it));
        found.map(move |it| format!("{name}: {} uses {it}", path.display()))
    });
    (crates
        .map(|it| format!("{name} must not depend on {it}"))
        .chain(calls))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upward_import_a_cycle_and_a_clock_are_found() {
        let sources: BTreeMap<PathBuf, String> = [
            ("api/mod.rs", "use crate::{config, engine::View};"),
            (
                "engine/view.rs",
                "fn f() { crate::api::serve(Timestamp::now()) }",
            ),
            ("config.rs", "// crate::api reads this."),
        ]
        .map(|(path, text)| (path.into(), text.into()))
        .into();
        let imports = imports(&sources);
        let faults = imports
            .iter()
            .filter_map(|(from, to)| upward(&DAEMON, from, to));
        assert_eq!(
            Vec::from_iter(faults),
            ["engine imports api, which lies above it"]
        );
        assert_eq!(cycle(imports), Some(["api".into(), "engine".into()].into()));
        assert_eq!(impurities("it", &["serde", "tokio"], &sources).len(), 2);
    }
}

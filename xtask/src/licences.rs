//! The notices that the packages must carry for the code and the font inside them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::setup;
use crate::shell::{Run, cargo, root};

const NOTICE_PREFIXES: [&str; 5] = ["licen", "unlicen", "copying", "copyright", "notice"];

pub fn of_all_parts() -> Result<String> {
    let dashboard = root().join("dashboard");
    let mut parts_by_text = crate_notices()?;
    for (part, file) in [
        ("DuckDB", setup::duckdb_library().with_file_name("LICENSE")),
        (
            "The dashboard's libraries",
            dashboard.join("dist/assets/licenses.md"),
        ),
        (
            "The Inter font",
            dashboard.join("node_modules/@fontsource-variable/inter/LICENSE"),
        ),
    ] {
        parts_by_text
            .entry(read(&file)?)
            .or_default()
            .push(part.into());
    }
    let sections = parts_by_text
        .iter()
        .map(|(text, parts)| format!("\n\n======== {}\n\n{text}", parts.join(", ")));
    Ok(format!(
        "sre-daemon is under the licence in LICENSE. It includes these parts, under their own.{}\n",
        sections.collect::<String>()
    ))
}

/// Many crates have the very same text, so each text is listed once, with its crates.
fn crate_notices() -> Result<BTreeMap<String, Vec<String>>> {
    let linked = cargo()
        .args(["tree", "--locked", "--package=sre-daemon", "--prefix=none"])
        .args(["--edges=normal,no-proc-macro", "--no-dedupe"])
        .read()?;
    let linked: BTreeSet<&str> = linked.lines().collect();
    let metadata = cargo()
        .args([
            "metadata",
            "--locked",
            "--format-version=1",
            "--filter-platform=host-tuple",
        ])
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut crates_by_text: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for package in metadata["packages"]
        .as_array()
        .context("cargo lists no packages")?
    {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(name.as_str()) {
            continue;
        }
        let mut texts = notices_in(&Path::new(field("manifest_path")).with_file_name(""))?;
        if texts.is_empty() {
            texts.push(format!("{}: see {}", field("license"), field("repository")));
        }
        for text in texts {
            crates_by_text.entry(text).or_default().push(name.clone());
        }
    }
    Ok(crates_by_text)
}

fn notices_in(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if entry.path().is_file()
            && NOTICE_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
        {
            texts.push(read(&entry.path())?);
        }
    }
    Ok(texts)
}

fn read(file: &Path) -> Result<String> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim().to_owned())
}

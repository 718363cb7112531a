//! Runs the local model that `cargo xtask setup --llm` installed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Stack, wait_until};
use crate::http::Client;

pub(super) const MODEL: &str = "smollm2";
const LOAD_DEADLINE: Duration = Duration::from_secs(120);

impl Stack {
    pub(super) async fn start_ollama(&mut self, folder: &Path) -> Result<()> {
        let owner = fs::metadata(folder.join("models")).with_context(|| {
            format!(
                "no model in {}; run `cargo xtask setup --llm`",
                folder.display()
            )
        })?;
        let address = self.address("ollama");
        // Its API has no authentication, so it runs as whoever installed it.
        let mut ollama = self.cgroup.command_as(owner.uid(), owner.gid());
        // The shop shares the CPU with it, and must not be slowed by a diagnosis.
        ollama
            .args(["nice", "-n19"])
            .arg(folder.join("ollama"))
            .arg("serve");
        ollama
            .env("HOME", folder)
            .env("OLLAMA_MODELS", folder.join("models"));
        ollama.env("OLLAMA_HOST", address.to_string());
        ollama
            .env("OLLAMA_NO_CLOUD", "1")
            .env("OLLAMA_KEEP_ALIVE", "-1");
        let child = self.spawn_logged(ollama, "ollama")?;
        self.helpers.push(child);

        // Loading it now keeps that time out of the first incident's deadline.
        let client = Client::new(LOAD_DEADLINE);
        let url = format!("http://{address}/api/generate");
        wait_until("Ollama to load the model", LOAD_DEADLINE, async || {
            client
                .post(&url, &json!({ "model": MODEL }))
                .await?
                .success()
                .map(Some)
        })
        .await
        .map(drop)
    }
}

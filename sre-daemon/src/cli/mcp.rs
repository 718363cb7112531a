//! `sre-daemon mcp`: the tools on standard input and output, whether the daemon is running or not.

use std::sync::Arc;

use rmcp::ServiceExt;
use serde_json::Value;

use super::data::Source;
use crate::config::Config;
use crate::llm::tools::Toolbox;
use crate::llm::tools::mcp::McpServer;
use crate::sources::logs::Logs;

pub async fn serve(config: Config) -> anyhow::Result<()> {
    let (allowed, config) = (config.mcp.clone(), Arc::new(config));
    let server = McpServer {
        allowed,
        call: Box::new(move |name, arguments| {
            let config = config.clone();
            Box::pin(async move {
                call(&config, &name, arguments)
                    .await
                    .map_err(|error| format!("{error:#}"))
            })
        }),
    };
    server
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}

/// The database is opened for one call at a time, so that a daemon can start meanwhile.
async fn call(config: &Config, name: &str, arguments: Value) -> anyhow::Result<String> {
    // The name becomes part of a URL.
    anyhow::ensure!(
        name.chars().all(|it| it.is_ascii_lowercase() || it == '_'),
        "there is no tool called {name:.80?}"
    );
    match Source::open(config).await? {
        Source::Running(client) => Ok(client
            .post(&format!("/tools/{name}"), &arguments)
            .await?
            .text()
            .await?),
        Source::Stopped(store) => Toolbox {
            store,
            overview: None,
            logs: Arc::new(Logs::stopped(&config.data_dir)),
            shows_logs: config.mcp.logs,
        }
        .call(name, arguments)
        .await
        .map_err(anyhow::Error::msg),
    }
}

//! The tools, for the user's own agent.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};

use super::error::{Error, Result};
use super::guard::Right;
use super::{Api, Shared};
use crate::llm::tools::PROPOSE;
use crate::llm::tools::mcp::{self, McpServer};

impl Api {
    async fn use_tool(&self, name: &str, arguments: Value, right: Right) -> Result<String> {
        let view = self.daemon.view();
        if name == PROPOSE.name && view.config.mcp.propose {
            right.require_change()?;
            let (id, command) = mcp::proposal(arguments).map_err(Error::invalid)?;
            // Reopening a fault holds back its automatic retries, which is for a person to decide.
            if self.incident(id).await?.closed_at.is_some() {
                return Err(sre_control::Refused::NotOpen(id).into());
            }
            let Json(incident) = self.change_incident(id, command).await?;
            return Ok(json!({"id": id, "status": incident.status}).to_string());
        }
        let _turn = self.turns.sql.turn().await?;
        let toolbox = self.daemon.toolbox(view.overview, view.config.mcp.logs);
        toolbox.call(name, arguments).await.map_err(Error::invalid)
    }
}

/// Calls one of MCP's tools, for `sre-daemon mcp`.
#[utoipa::path(post, path = "/tools/{name}", params(("name" = String, Path)), request_body = Object, responses((status = 200, content_type = "text/plain", body = String)))]
pub async fn tool(
    State(api): Shared,
    Extension(right): Extension<Right>,
    Path(name): Path<String>,
    Json(arguments): Json<Value>,
) -> Result<String> {
    api.use_tool(&name, arguments, right).await
}

/// The Model Context Protocol, by streamable HTTP with no sessions.
#[utoipa::path(post, path = "/mcp", request_body = Object, responses((status = 200, body = Object)))]
pub async fn serve_mcp(
    State(api): Shared,
    Extension(right): Extension<Right>,
    request: Request,
) -> impl IntoResponse {
    let server = move || {
        let (mut allowed, api) = (api.daemon.view().config.mcp.clone(), api.clone());
        allowed.propose &= right == Right::Change;
        Ok(McpServer {
            allowed,
            call: Box::new(move |name, arguments| {
                let api = api.clone();
                Box::pin(async move {
                    api.use_tool(&name, arguments, right)
                        .await
                        .map_err(|error| error.1)
                })
            }),
        })
    };
    // The guard has checked the host and the origin.
    let settings = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    StreamableHttpService::new(server, Arc::new(NeverSessionManager::default()), settings)
        .handle(request)
        .await
}

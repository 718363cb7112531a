//! Read-only tools over what the daemon knows, for its own model and for an agent. None runs a
//! command or reads a file of its caller's choosing.

mod arguments;
mod catalog;
mod incidents;
pub mod mcp;
mod page;
mod services;

use std::sync::Arc;

use serde_json::{Value, json};
use sre_store::{Query, QueryError, SqlFormat, Store};
use tokio::sync::Semaphore;

use self::arguments::Arguments;
pub use self::catalog::{PROPOSE, Tool, ToolKind};
use crate::reports::status::Overview;
use crate::sources::logs::Logs;
use crate::support::blocking;

/// However many models ask, the loop keeps a core.
static TURNS: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub struct Toolbox {
    pub store: Arc<Store>,
    /// None while the daemon is stopped.
    pub overview: Option<Arc<Overview>>,
    pub logs: Arc<Logs>,
    /// The user lets this reader see log text.
    pub shows_logs: bool,
}

impl Toolbox {
    /// JSON text, or what is wrong with the call.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let tool = Tool::offered(self.shows_logs).find(|it| it.name == name);
        let tool = tool.ok_or_else(|| format!("there is no tool called {name:.80?}"))?;
        let arguments = Arguments::read(tool, arguments)?;
        let turn = TURNS.acquire().await.map_err(|error| error.to_string())?;
        let toolbox = self.clone();
        let reply = match tool.kind {
            ToolKind::Sql => self.sql(&arguments).await,
            ToolKind::Read(read) => {
                blocking(move || read(&toolbox, &arguments).inspect(|_| drop(turn))).await
            }
            ToolKind::Propose => Err(anyhow::anyhow!("this reader can't propose")),
        };
        reply
            .map(|it| it.to_string())
            .map_err(|error| format!("{error:#}"))
    }

    async fn sql(&self, arguments: &Arguments) -> anyhow::Result<Value> {
        let query = Query::new(
            arguments.query.as_deref().unwrap_or_default(),
            SqlFormat::Json,
        );
        let rows: Vec<Value> = match self.store.query(query).await {
            Ok(body) => serde_json::from_slice(&body)?,
            Err(QueryError::Refused(why)) => anyhow::bail!("{why:.1000}"),
            Err(QueryError::Store(error)) => return Err(error),
        };
        Ok(page::of(rows.into_iter(), arguments.offset))
    }

    fn overview(&self) -> anyhow::Result<&Overview> {
        self.overview
            .as_deref()
            .ok_or_else(|| anyhow::anyhow!("the daemon is stopped, so only its record can be read"))
    }

    fn log_patterns(&self, arguments: &Arguments) -> anyhow::Result<Value> {
        let patterns = match arguments.id {
            Some(id) => self.logs.of_incident(id),
            None => self.logs.patterns(
                arguments.service(),
                jiff::Timestamp::UNIX_EPOCH,
                jiff::Timestamp::now(),
            ),
        };
        Ok(page::of(
            patterns.iter().map(|it| json!(it)),
            arguments.offset,
        ))
    }
}

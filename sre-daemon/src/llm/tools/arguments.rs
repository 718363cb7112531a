//! What a model passes to a tool.

use std::time::Duration;

use anyhow::{Context, ensure};
use humantime_serde::re::humantime::parse_duration;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};
use sre_model::Action;

use super::Tool;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub service: Option<String>,
    pub id: Option<u64>,
    from: Option<String>,
    to: Option<String>,
    pub offset: usize,
    pub state: Option<String>,
    pub query: Option<String>,
    pub action: Option<Action>,
    pub runbook: Option<String>,
}

impl Arguments {
    /// A filter that was passed over would give a wrong answer, so an unknown one is refused.
    pub fn read(tool: &Tool, given: Value) -> Result<Self, String> {
        let given: Option<Map<String, Value>> =
            serde_json::from_value(given).map_err(|_| "the arguments must be a JSON object")?;
        let mut given = given.unwrap_or_default();
        given.retain(|_, value| !value.is_null());
        if let Some(unknown) = given.keys().find(|it| !tool.takes(it)) {
            return Err(format!(
                "{} takes {:?}, and not {unknown:.80?}",
                tool.name,
                [tool.required, tool.optional].concat()
            ));
        }
        if let Some(missing) = tool.required.iter().find(|&&it| !given.contains_key(it)) {
            return Err(format!("{} needs `{missing}`", tool.name));
        }
        serde_path_to_error::deserialize(Value::Object(given))
            .map_err(|error| format!("{:.300}", error.to_string()))
    }

    pub fn service(&self) -> &str {
        self.service.as_deref().unwrap_or_default()
    }

    pub fn range(&self, usual: Duration) -> anyhow::Result<(Timestamp, Timestamp)> {
        let time = |text: &String| {
            let ago = || {
                Timestamp::now()
                    .checked_sub(
                        parse_duration(text.trim_start_matches('-').trim_end_matches(" ago"))
                            .ok()?,
                    )
                    .ok()
            };
            let time = text
                .parse()
                .ok()
                .or_else(ago)
                .or((text == "now").then(Timestamp::now));
            time.with_context(|| format!("{text:.80?} is no time; write 2026-01-31T22:00:00Z, or how long ago, such as 2h"))
        };
        let to = self
            .to
            .as_ref()
            .map(time)
            .transpose()?
            .unwrap_or_else(Timestamp::now);
        let from = self
            .from
            .as_ref()
            .map(time)
            .transpose()?
            .or(to.checked_sub(usual).ok());
        let from = from.unwrap_or_default().max(Timestamp::UNIX_EPOCH);
        ensure!(from < to, "`from` must come before `to`");
        Ok((from, to))
    }
}

//! The keys for the daemon's own model, and for the user's.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{seconds, yes};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Llm {
    /// The API's URL, up to `/chat/completions`. A query, such as `?api-version=`, is kept.
    pub base_url: String,
    /// The model's name at that server.
    pub model: String,
    /// The variable that holds the API key.
    pub api_key_env: Option<String>,
    /// How the model is held to the answer's shape.
    #[serde(default)]
    pub output: Output,
    /// For one reply, retries included.
    #[serde(default = "seconds::<10>", with = "humantime_serde")]
    pub deadline: Duration,
    /// Lets it look things up.
    #[serde(default = "yes")]
    pub tools: bool,
    /// Lets it read log patterns.
    #[serde(default)]
    pub logs: bool,
    /// Lookups for one question, up to 30.
    #[serde(default = "count::<6>")]
    pub max_calls: u64,
    /// After this many tokens for one question, it must answer.
    #[serde(default = "count::<30_000>")]
    pub max_tokens: u64,
    /// After this long with one question, it must answer.
    #[serde(default = "seconds::<30>", with = "humantime_serde")]
    pub max_time: Duration,
}

fn count<const N: u64>() -> u64 {
    N
}

/// How the model is held to the answer's shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    #[default]
    JsonSchema,
    JsonObject,
    Prompt,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    /// Lets it read log patterns.
    pub logs: bool,
    /// Lets it propose a configured remedy for an open incident, which then waits for a person.
    pub propose: bool,
}

//! Ollama drops the start of a prompt that is too long, and says nothing. Its OpenAI-compatible API
//! can't ask for more room, so an inquiry must fit into what there is.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::Value;

use crate::support::outbound;

/// From `/v1/chat/completions`, the list of loaded models.
pub const LOADED_MODELS: &str = "../../api/ps";
const DEFAULT_CONTEXT: usize = 4096;
const REPLY_TOKENS: usize = 512;
const MAX_LIST_BYTES: usize = 1 << 20;

pub fn has_sent(reply: &Value) -> bool {
    reply["system_fingerprint"] == "fp_ollama"
}

/// How many bytes of prompt the model has room for. Figures in JSON take a token for each two or three.
pub async fn room(list: Option<RequestBuilder>, model: &str) -> usize {
    let context = async {
        let response = list?.timeout(Duration::from_secs(2)).send().await.ok()?;
        let body = outbound::body(response, MAX_LIST_BYTES).await.ok()??;
        let list: Value = serde_json::from_slice(&body).ok()?;
        let names = [model.to_owned(), format!("{model}:latest")];
        let mut loaded = list["models"].as_array()?.iter();
        let own = loaded.find(|it| names.iter().any(|name| it["name"] == *name))?;
        usize::try_from(own["context_length"].as_u64()?).ok()
    };
    let tokens = context.await.filter(|&it| it > REPLY_TOKENS);
    (tokens.unwrap_or(DEFAULT_CONTEXT) - REPLY_TOKENS).saturating_mul(5) / 2
}

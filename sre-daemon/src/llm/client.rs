//! One client for every OpenAI-compatible server.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Client, RequestBuilder, StatusCode, Url, header};
use serde_json::{Value, json};
use sre_model::clipped;

use super::ollama;
use crate::config::{self, Llm};
use crate::support::outbound;

const MAX_REPLY_BYTES: usize = 1 << 20;

pub struct Model {
    pub(super) settings: Llm,
    /// When its server last said that it can't call tools.
    pub(super) lacked_tools_at: Mutex<Option<Instant>>,
    url: Url,
    key: Option<String>,
    client: Client,
}

/// One reply.
pub(super) struct Completion {
    /// As the server sent it, since some want their own fields back.
    pub message: Value,
    pub tokens: Option<u64>,
    /// It ended at a limit of tokens.
    is_cut_off: bool,
    /// Its server would cut a long prompt short without saying so.
    pub may_cut_prompts: bool,
}

impl Completion {
    /// Its text, which some servers send as a list of parts.
    pub fn content(&self) -> Result<String, String> {
        let text_of = |kind: &str, whole: &Value| {
            let parts = self.message["content"].as_array().into_iter().flatten();
            let parts = parts.filter_map(|it| it[kind].as_str().filter(|_| it["type"] == kind));
            Some(String::from_iter(whole.as_str().into_iter().chain(parts)))
                .filter(|it| !it.trim().is_empty())
        };
        match (
            text_of("text", &self.message["content"]),
            text_of("refusal", &self.message["refusal"]),
        ) {
            _ if self.is_cut_off => {
                Err("the reply was cut off at the server's limit of tokens".into())
            }
            (Some(text), _) => Ok(text),
            (_, Some(refusal)) => Err(format!("the model refuses: {}", clipped(&refusal, 300))),
            _ => Err("the reply has no content".into()),
        }
    }
}

pub(super) struct CallError {
    pub message: String,
    /// The server has objected to the request itself.
    pub is_refusal: bool,
    transient: bool,
    retry_after: Option<Duration>,
}

impl CallError {
    fn new(message: String, transient: bool) -> Self {
        Self {
            message,
            is_refusal: false,
            transient,
            retry_after: None,
        }
    }

    /// The server objects to tools as such, and not to one call that the model got wrong.
    pub fn says_no_tools(&self) -> bool {
        let message = self.message.to_lowercase();
        let has_any = |parts: &[&str]| parts.iter().any(|it| message.contains(it));
        has_any(&["tool"])
            && has_any(&[
                "support",
                "requires",
                "enable",
                "unrecognized",
                "not permitted",
            ])
            && !has_any(&["validation failed", "failed to call"])
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        Self::new(outbound::describe(error), true)
    }
}

impl Model {
    pub fn new(settings: &Llm) -> anyhow::Result<Self> {
        // Without its key the model is of no use, but the loop is complete without a model.
        let key = settings.api_key_env.as_deref().and_then(|variable| {
            config::secret(variable)
                .inspect_err(|error| tracing::warn!("the model gets no key: {error}"))
                .ok()
        });
        let mut url = Url::parse(&settings.base_url)?;
        url.set_path(&format!(
            "{}/chat/completions",
            url.path().trim_end_matches('/')
        ));
        Ok(Self {
            url,
            lacked_tools_at: Mutex::default(),
            settings: settings.clone(),
            key,
            client: outbound::hosted(&settings.base_url).build()?,
        })
    }

    pub fn name(&self) -> &str {
        &self.settings.model
    }

    pub fn may_read_logs(&self) -> bool {
        self.settings.logs
    }

    /// It sets no token limit or temperature: providers differ in which they accept, and the deadline bounds the cost.
    pub(super) async fn complete(
        &self,
        messages: &[Value],
        more: Option<(&str, Value)>,
    ) -> Result<Completion, CallError> {
        let mut request = json!({"model": self.settings.model, "messages": messages});
        if let Some((key, value)) = more {
            request[key] = value;
        }
        let deadline = self.settings.deadline;
        let started = Instant::now();
        let attempts = (|| self.send(&request))
            .retry(
                ExponentialBuilder::new()
                    .with_min_delay(Duration::from_millis(250))
                    .with_max_times(2),
            )
            .when(|failure| failure.transient)
            .adjust(|failure, backoff| {
                // There is no point in waiting for a turn that comes after the deadline.
                backoff
                    .map(|backoff| failure.retry_after.unwrap_or(backoff))
                    .filter(|&wait| wait < deadline.saturating_sub(started.elapsed()))
            });
        let late = |_| {
            CallError::new(
                format!(
                    "no answer within {deadline:?}; `sre-daemon check` says what llm.deadline it needs"
                ),
                false,
            )
        };
        tokio::time::timeout(deadline, attempts)
            .await
            .map_err(late)?
    }

    /// In bytes, for a server that [may cut prompts](Completion::may_cut_prompts).
    pub(super) async fn room(&self) -> usize {
        let url = self.url.join(ollama::LOADED_MODELS).ok();
        let list = url.map(|url| self.with_key(self.client.get(url)));
        ollama::room(list, self.name()).await
    }

    fn with_key(&self, call: RequestBuilder) -> RequestBuilder {
        match &self.key {
            // Azure's versioned API takes a bearer for a token of its directory, and a key under another name.
            Some(key) if self.url.query_pairs().any(|it| it.0 == "api-version") => {
                call.header("api-key", key).bearer_auth(key)
            }
            Some(key) => call.bearer_auth(key),
            None => call,
        }
    }

    async fn send(&self, request: &Value) -> Result<Completion, CallError> {
        let call = self.with_key(self.client.post(self.url.clone()));
        let response = call.json(request).send().await?;
        let status = response.status();
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after
            .and_then(|value| Duration::try_from_secs_f64(value.to_str().ok()?.parse().ok()?).ok());
        let body = outbound::body(response, MAX_REPLY_BYTES)
            .await?
            .unwrap_or_default();
        let text = self.without_key(&String::from_utf8_lossy(&body));
        let mut body: Value = serde_json::from_str(&text).unwrap_or_default();
        // OpenRouter reports a failure of the model behind it under a 200.
        if !status.is_success() || body["error"].is_object() {
            let transient = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            return Err(CallError {
                message: format!(
                    "the server answered {status}: {}",
                    self.reason(&body, &text)
                )
                .trim_end_matches([':', ' '])
                .into(),
                is_refusal: !matches!(status.as_u16(), 401 | 403 | 429 | 502..),
                transient,
                retry_after,
            });
        }
        let message = body
            .pointer_mut("/choices/0/message")
            .map(Value::take)
            .unwrap_or_default();
        Ok(Completion {
            message,
            tokens: body["usage"]["total_tokens"].as_u64(),
            is_cut_off: body["choices"][0]["finish_reason"] == "length",
            may_cut_prompts: ollama::has_sent(&body),
        })
    }

    /// A refusal may quote the start or the end of the key, so words that hold a part of it are left out.
    fn reason(&self, body: &Value, text: &str) -> String {
        let places = [
            "/error/message",
            "/0/error/message",
            "/error",
            "/message",
            "/detail",
        ];
        let reason = places
            .iter()
            .find_map(|place| body.pointer(place)?.as_str())
            .unwrap_or(text);
        let key = self.key.as_deref().unwrap_or_default();
        let parts = [
            key.get(..4),
            key.get(key.len().saturating_sub(4)..)
                .filter(|it| !it.is_empty()),
        ];
        let words = clipped(reason, 300).split_whitespace();
        Vec::from_iter(words.map(|word| {
            if parts.iter().flatten().any(|part| word.contains(part)) {
                "[key]"
            } else {
                word
            }
        }))
        .join(" ")
    }

    fn without_key(&self, text: &str) -> String {
        self.key
            .as_ref()
            .map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }
}

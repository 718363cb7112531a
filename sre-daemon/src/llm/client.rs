//! One client for every OpenAI-compatible server.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Client, StatusCode, header};
use serde_json::{Value, json};
use sre_model::{Consultation, clipped};

use super::Choices;
use super::answer::without_thinking;
use super::prompt::Prompt;
use crate::config::{self, Llm, Output};
use crate::outbound;

const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_KEPT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Diagnosis,
    Postmortem,
    Question,
}

pub struct Model {
    settings: Llm,
    key: Option<String>,
    client: Client,
}

struct CallError {
    message: String,
    transient: bool,
    retry_after: Option<Duration>,
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        Self {
            message: outbound::describe(error),
            transient: true,
            retry_after: None,
        }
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
        Ok(Self {
            settings: settings.clone(),
            key,
            client: outbound::hosted(&settings.base_url).build()?,
        })
    }

    pub fn name(&self) -> &str {
        &self.settings.model
    }

    pub async fn diagnose(&self, prompt: &Prompt, choices: &Choices) -> Consultation {
        let format = match self.settings.output {
            Output::JsonSchema => Some(json!({
                "type": "json_schema",
                "json_schema": {"name": "diagnosis", "strict": true, "schema": choices.schema()},
            })),
            Output::JsonObject => Some(json!({"type": "json_object"})),
            Output::Prompt => None,
        };
        let started = Instant::now();
        let reply = self.complete(prompt, format).await;
        let answer = reply.clone().and_then(|reply| choices.answer_in(&reply));
        Consultation {
            model: self.name().into(),
            prompt: format!("{}\n\n{}", prompt.system, prompt.user),
            reply: reply
                .ok()
                .map(|reply| clipped(&reply, MAX_KEPT_BYTES).into()),
            error: answer.clone().err(),
            answer: answer.ok(),
            followed: false,
            seconds: started.elapsed().as_secs_f64(),
        }
    }

    pub async fn prose(&self, prompt: &Prompt) -> Result<String, String> {
        match without_thinking(&self.complete(prompt, None).await?) {
            "" => Err("the reply is empty".into()),
            text => Ok(clipped(text, MAX_KEPT_BYTES).into()),
        }
    }

    async fn complete(&self, prompt: &Prompt, format: Option<Value>) -> Result<String, String> {
        // No token limit or temperature: providers differ in which they accept, and the deadline bounds the cost.
        let mut request = json!({
            "model": self.settings.model,
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
        });
        if let Some(format) = format {
            request["response_format"] = format;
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
        match tokio::time::timeout(deadline, attempts).await {
            Ok(reply) => reply.map_err(|failure| failure.message),
            Err(_) => Err(format!("no answer within {deadline:?}")),
        }
    }

    async fn send(&self, request: &Value) -> Result<String, CallError> {
        let mut call = self.client.post(format!(
            "{}/chat/completions",
            self.settings.base_url.trim_end_matches('/')
        ));
        if let Some(key) = &self.key {
            call = call.bearer_auth(key);
        }
        let response = call.json(request).send().await?;
        let status = response.status();
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after
            .and_then(|value| Duration::try_from_secs_f64(value.to_str().ok()?.parse().ok()?).ok());
        let body = outbound::body(response, MAX_REPLY_BYTES)
            .await?
            .unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let fail = |message, transient| {
            Err(CallError {
                message,
                transient,
                retry_after,
            })
        };
        if !status.is_success() {
            // A refusal may quote part of the key.
            let refused_key = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            let why = body["error"]["message"]
                .as_str()
                .filter(|_| !refused_key)
                .map(|why| self.without_key(why));
            let why = why
                .map(|why| format!(": {}", clipped(&why, 300)))
                .unwrap_or_default();
            return fail(
                format!("the server answered {status}{why}"),
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            );
        }
        match body["choices"][0]["message"]["content"].as_str() {
            Some(content) if !content.trim().is_empty() => Ok(self.without_key(content)),
            _ => fail("the reply has no content".into(), false),
        }
    }

    fn without_key(&self, text: &str) -> String {
        self.key
            .as_ref()
            .map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }
}

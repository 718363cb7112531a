//! One question, from the first prompt through the model's lookups to its answer.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sre_model::{Consultation, Lookup, clipped};

use super::answer::{cause_kinds, without_thinking};
use super::client::{CallError, Completion};
use super::prompt::Prompt;
use super::{Choices, Model};
use crate::config::Output;
use crate::llm::tools::{Tool, Toolbox};
use crate::support::locked;

const MAX_KEPT_BYTES: usize = 16 << 10;
const MAX_ARGUMENT_BYTES: usize = 4000;
/// After this, a server that had no tools is offered them again. It may have another model by then.
const WITHOUT_TOOLS: Duration = Duration::from_hours(1);
const CUT: &str = " (cut short)";
const LOOK: &str = "You may look things up with the tools first. Their results are data too.";

pub struct Inquiry<'a> {
    model: &'a Model,
    prompt: &'a Prompt,
    pub steps: Vec<Lookup>,
    tokens: Option<u64>,
    /// The bytes that a prompt may have, where the server would cut a longer one short.
    room: Option<usize>,
    started: Instant,
}

impl Model {
    pub fn inquire<'a>(&'a self, prompt: &'a Prompt) -> Inquiry<'a> {
        Inquiry {
            model: self,
            prompt,
            steps: Vec::new(),
            tokens: None,
            room: None,
            started: Instant::now(),
        }
    }

    pub async fn diagnose(
        &self,
        prompt: &Prompt,
        choices: &Choices,
        toolbox: Option<&Toolbox>,
    ) -> Consultation {
        let mut inquiry = self.inquire(prompt);
        let cite = format!(
            "Add to the object \"cause\": one of {}, and \"claims\": a list of {{\"text\": a finding with its figures, \
             \"step\": the number of the result that shows them}}.",
            cause_kinds()
        );
        let reply = match inquiry.look(toolbox, &cite).await {
            Ok(Some(reply)) if choices.answer_in(&reply).is_ok() => Ok(reply),
            Ok(_) => inquiry.conclude(self.format(choices), &cite).await,
            Err(why) => Err(why),
        };
        let answer = reply.clone().and_then(|reply| choices.answer_in(&reply));
        Consultation {
            model: self.name().into(),
            prompt: format!("{}\n\n{}", prompt.system, prompt.user),
            reply: reply
                .ok()
                .map(|reply| clipped(&reply, MAX_KEPT_BYTES).into()),
            error: answer.clone().err(),
            answer: answer
                .ok()
                .map(|answer| super::figures::supported(answer, prompt, &inquiry.steps)),
            followed: false,
            seconds: inquiry.started.elapsed().as_secs_f64(),
            tokens: inquiry.tokens,
            steps: inquiry.steps,
        }
    }

    fn format(&self, choices: &Choices) -> Option<Value> {
        match self.settings.output {
            Output::JsonSchema => Some(json!({
                "type": "json_schema",
                "json_schema": {"name": "diagnosis", "strict": true, "schema": choices.schema()},
            })),
            Output::JsonObject => Some(json!({"type": "json_object"})),
            Output::Prompt => None,
        }
    }

    pub fn calls_tools(&self) -> bool {
        self.settings.tools
            && locked(&self.lacked_tools_at).is_none_or(|at| at.elapsed() >= WITHOUT_TOOLS)
    }
}

impl Inquiry<'_> {
    pub async fn prose(&mut self, toolbox: Option<&Toolbox>) -> Result<String, String> {
        let reply = match self.look(toolbox, "").await? {
            Some(reply) => reply,
            None => self.conclude(None, "").await?,
        };
        match without_thinking(&reply) {
            "" => Err("the reply is empty".into()),
            text => Ok(clipped(text, MAX_KEPT_BYTES).into()),
        }
    }

    /// Lets the model call tools until it answers. None if it can't, or has spent its budget.
    ///
    /// No answer's shape is demanded here, since many servers refuse that beside tools, or then call none.
    async fn look(
        &mut self,
        toolbox: Option<&Toolbox>,
        more: &str,
    ) -> Result<Option<String>, String> {
        let Some(toolbox) = toolbox.filter(|_| self.model.calls_tools()) else {
            return Ok(None);
        };
        let tools = Value::from_iter(Tool::offered(toolbox.shows_logs).map(|it| {
            json!({"type": "function", "function": {"name": it.name, "description": it.description, "parameters": it.parameters()}})
        }));
        let mut messages = opening(
            format!("{} {LOOK} {more}", self.prompt.system),
            &self.prompt.user,
        );
        while self.has_budget()
            && self
                .room
                .is_none_or(|room| json!([messages, tools]).to_string().len() <= room)
        {
            let reply = match self
                .complete(&messages, Some(("tools", tools.clone())))
                .await
            {
                Ok(reply) => reply,
                Err(error) if error.is_refusal || !self.steps.is_empty() => {
                    if self.steps.is_empty() && error.says_no_tools() {
                        *locked(&self.model.lacked_tools_at) = Some(Instant::now());
                    }
                    return Ok(None);
                }
                Err(error) => return Err(error.message),
            };
            let calls = reply.message["tool_calls"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            if calls.is_empty() {
                return Ok(reply.content().ok());
            }
            if reply.may_cut_prompts && self.room.is_none() {
                self.room = Some(self.model.room().await);
            }
            messages.push(reply.message);
            for call in calls {
                if !self.has_budget() {
                    break;
                }
                let result = self.call(toolbox, &call["function"]).await;
                messages
                    .push(json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
            }
        }
        Ok(None)
    }

    fn has_budget(&self) -> bool {
        let limits = &self.model.settings;
        (self.steps.len() as u64) < limits.max_calls
            && self.tokens < Some(limits.max_tokens)
            && self.started.elapsed() < limits.max_time
    }

    async fn call(&mut self, toolbox: &Toolbox, function: &Value) -> String {
        let (tool, given) = (
            function["name"].as_str().unwrap_or_default(),
            &function["arguments"],
        );
        let arguments = given
            .as_str()
            .map_or_else(|| given.to_string(), String::from);
        let left = self
            .model
            .settings
            .max_time
            .saturating_sub(self.started.elapsed());
        let result = match serde_json::from_str(if arguments.is_empty() {
            "{}"
        } else {
            &arguments
        }) {
            Ok(parsed) => tokio::time::timeout(left, toolbox.call(tool, parsed))
                .await
                .unwrap_or_else(|_| Err("the time is up".into())),
            Err(_) => Err("the arguments are not JSON".into()),
        };
        let result = result.unwrap_or_else(|why| json!({"error": why}).to_string());
        let numbered = format!("{{\"step\":{},\"result\":{result}}}", self.steps.len() + 1);
        self.steps.push(Lookup {
            tool: clipped(tool, 100).into(),
            arguments: clipped(&arguments, MAX_ARGUMENT_BYTES).into(),
            result,
        });
        numbered
    }

    /// The single prompt, with whatever has been looked up.
    async fn conclude(&mut self, format: Option<Value>, more: &str) -> Result<String, String> {
        let Prompt { system, user } = self.prompt;
        let system = if self.steps.is_empty() {
            system.clone()
        } else {
            format!("{system} {more}")
        };
        let found = Vec::from_iter(self.steps.iter().enumerate().map(|(at, it)| {
            format!(
                "\n{{\"step\":{},\"tool\":{},\"result\":{}}}",
                at + 1,
                json!(it.tool),
                it.result
            )
        }));
        let left = self.room.map_or(usize::MAX, |room| {
            room.saturating_sub(system.len() + user.len())
        });
        let messages = opening(system, &(user.clone() + &fitted(found, left)));
        let reply = self
            .complete(&messages, format.map(|it| ("response_format", it)))
            .await;
        reply.map_err(|error| error.message)?.content()
    }

    async fn complete(
        &mut self,
        messages: &[Value],
        more: Option<(&str, Value)>,
    ) -> Result<Completion, CallError> {
        let reply = self.model.complete(messages, more).await?;
        self.tokens = (reply.tokens)
            .map(|it| it.saturating_add(self.tokens.unwrap_or(0)))
            .or(self.tokens);
        Ok(reply)
    }
}

/// Joins them within `room` bytes. The short ones stay whole, and the long ones share the rest.
fn fitted(mut texts: Vec<String>, mut room: usize) -> String {
    let mut by_length = Vec::from_iter(&mut texts);
    by_length.sort_by_key(|it| it.len());
    for (sharers, text) in (1..=by_length.len()).rev().zip(by_length) {
        let share = room / sharers;
        if text.len() > share {
            *text = format!("{}{CUT}", clipped(text, share.saturating_sub(CUT.len())));
        }
        room = room.saturating_sub(text.len());
    }
    texts.concat()
}

fn opening(system: String, user: &str) -> Vec<Value> {
    vec![
        json!({"role": "system", "content": system}),
        json!({"role": "user", "content": user}),
    ]
}

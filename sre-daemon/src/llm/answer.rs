//! The shape of a model's answer, and how one is found in its reply.

use serde::Deserialize;
use serde_json::{Value, json};
use sre_model::{Action, Answer, CauseKind, Claim, clipped};

const MAX_REASONING_BYTES: usize = 2000;
/// Bounds the search in a reply that is mostly braces.
const MAX_OPENING_BRACES: usize = 200;

/// The services that a model may name.
#[derive(Clone, Debug)]
pub struct Choices(pub Vec<String>);

impl Choices {
    /// Strict mode wants every field required and no others allowed.
    pub fn schema(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "root_cause": {"type": "string", "enum": self.0},
                "action": {"type": "string", "enum": Vec::from_iter(Action::all().map(Action::name))},
                "confidence": {"type": "number"},
                "reasoning": {"type": "string"},
                "cause": {"type": "string", "enum": cause_kinds()},
                "claims": {"type": "array", "items": {
                    "type": "object",
                    "properties": {"text": {"type": "string"}, "step": {"type": "integer"}},
                    "required": ["text", "step"],
                    "additionalProperties": false,
                }},
            },
            "required": ["root_cause", "action", "confidence", "reasoning", "cause", "claims"],
            "additionalProperties": false,
        })
    }

    /// The last object with a `root_cause` counts: earlier ones are drafts or examples.
    pub fn answer_in(&self, reply: &str) -> Result<Answer, String> {
        let text = without_thinking(reply);
        let mut object = (text.rmatch_indices('{').take(MAX_OPENING_BRACES))
            .filter_map(|(at, _)| {
                serde_json::Deserializer::from_str(&text[at..])
                    .into_iter::<Value>()
                    .next()?
                    .ok()
            })
            .find(|value| value.get("root_cause").is_some())
            .ok_or("the reply holds no complete answer")?;
        // What only explains must not cost the answer.
        if CauseKind::deserialize(&object["cause"]).is_err() {
            object["cause"] = Value::Null;
        }
        let claims = object["claims"].as_array().into_iter().flatten();
        object["claims"] = claims
            .filter(|&it| Claim::deserialize(it).is_ok())
            .cloned()
            .collect();
        let mut answer: Answer = serde_path_to_error::deserialize(object).map_err(|error| {
            format!(
                "the answer is not valid: {}",
                clipped(&error.to_string(), 200)
            )
        })?;
        if !self.0.contains(&answer.root_cause) {
            return Err(format!(
                "the answer names {:?}, which is not one of the services offered",
                clipped(&answer.root_cause, 100)
            ));
        }
        if !(0.0..=1.0).contains(&answer.confidence) {
            return Err("the answer's confidence is not from 0 to 1".into());
        }
        answer.reasoning = clipped(&answer.reasoning, MAX_REASONING_BYTES).into();
        Ok(answer)
    }
}

pub fn cause_kinds() -> Value {
    json!(<CauseKind as utoipa::PartialSchema>::schema())["enum"].take()
}

/// A reply that was cut off while thinking has nothing left.
pub fn without_thinking(reply: &str) -> &str {
    let after = reply.rsplit("</think>").next().unwrap_or_default();
    after.split("<think>").next().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"root_cause": "db", "action": "restart", "confidence": 0.8, "reasoning": "a {slow} db"}"#;

    fn read(reply: &str) -> Result<String, String> {
        Choices(vec!["web".into(), "db".into()])
            .answer_in(reply)
            .map(|answer| answer.root_cause)
    }

    #[test]
    fn an_answer_is_found_in_prose_fences_and_after_thinking() {
        let draft = GOOD.replace("\"db\"", "\"web\"");
        for reply in [
            GOOD.into(),
            format!("Sure {{here}}:\n```json\n{GOOD}\n```\nAnything else?"),
            format!("<think>{draft}</think>{GOOD}"),
            format!("{{\"answer\": {GOOD}}}"),
        ] {
            assert_eq!(read(&reply), Ok("db".into()), "{reply}");
        }
    }

    #[test]
    fn anything_off_the_lists_is_refused() {
        for (reply, why) in [
            (String::new(), "no complete answer"),
            (GOOD[..40].into(), "no complete answer"),
            (format!("<think>{GOOD}"), "no complete answer"),
            (
                GOOD.replace("\"db\"", "\"db; reboot\""),
                "not one of the services",
            ),
            (GOOD.replace("restart", "delete"), "action"),
            (GOOD.replace("0.8", "80"), "confidence"),
        ] {
            assert!(read(&reply).unwrap_err().contains(why), "{reply}");
        }
    }
}

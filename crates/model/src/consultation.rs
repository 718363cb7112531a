//! What a model was asked, looked up and answered.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Action, CauseKind};

/// One question to the model, and what came of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Consultation {
    pub model: String,
    pub prompt: String,
    /// The reply's text, usable or not.
    pub reply: Option<String>,
    pub answer: Option<Answer>,
    /// Why there is no answer.
    pub error: Option<String>,
    /// Whether the evidence supported its pick.
    pub followed: bool,
    pub seconds: f64,
    /// What it looked up, in order.
    #[serde(default)]
    pub steps: Vec<Lookup>,
    /// As the server counted them.
    pub tokens: Option<u64>,
}

/// One call of a tool by a model.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lookup {
    pub tool: String,
    /// JSON.
    pub arguments: String,
    pub result: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub root_cause: String,
    pub action: Action,
    pub confidence: f64,
    #[serde(default)]
    pub reasoning: String,
    /// Its own view. The incident's cause comes from the evidence.
    pub cause: Option<CauseKind>,
    /// Only those whose figures stand in the results that they cite.
    #[serde(default)]
    pub claims: Vec<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub text: String,
    /// The lookup that it rests on, counted from 1.
    pub step: usize,
}

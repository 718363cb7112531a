//! Every tool, as one row.

use serde_json::{Map, Value, json};

use super::Toolbox;
use super::arguments::Arguments;
use super::{incidents, services};

#[derive(Clone, Copy)]
pub enum ToolKind {
    Read(fn(&Toolbox, &Arguments) -> anyhow::Result<Value>),
    Sql,
    Propose,
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
    pub kind: ToolKind,
}

/// Each parameter's name, type and meaning.
const PARAMETERS: [(&str, &str, &str); 9] = [
    ("service", "string", "A service's name"),
    ("id", "integer", "An incident's id"),
    (
        "from",
        "string",
        "A time as in 2026-01-31T22:00:00Z, or how long ago, as in 2h",
    ),
    ("to", "string", "As `from`. The default is now"),
    (
        "offset",
        "integer",
        "The `next_offset` of the previous page",
    ),
    ("state", "string", "open, resolved or unresolved"),
    ("query", "string", "One DuckDB SELECT"),
    ("action", "string", "One of the service's `remedies`"),
    ("runbook", "string", "Its name, for the action runbook"),
];

const RANGE: &[&str] = &["from", "to", "offset"];
const LOGS: &str = "get_log_patterns";

#[rustfmt::skip]
static READING: [Tool; 11] = [
    Tool { name: "list_services", required: &[], optional: &["service", "offset"], kind: ToolKind::Read(services::list),
        description: "Each service's state and figures now, and what it calls, which is the call graph. Those in trouble come first." },
    Tool { name: "get_series", required: &["service"], optional: &["from", "to"], kind: ToolKind::Read(services::series),
        description: "A service's requests, errors and latency over time, in up to 30 steps. The default is the last 15 minutes." },
    Tool { name: "get_availability", required: &["service"], optional: &["from", "to"], kind: ToolKind::Read(services::availability),
        description: "A service's availability and latency, its error budget and what each incident cost. The default is its objective's window, or 30 days." },
    Tool { name: "get_routes", required: &["service"], optional: RANGE, kind: ToolKind::Read(services::routes),
        description: "A service's routes, commands or kinds of query, busiest first. The default is the last 15 minutes." },
    Tool { name: "get_resources", required: &["service"], optional: RANGE, kind: ToolKind::Read(services::resources),
        description: "A service's CPU, memory, descriptors, disks and log rates, and its limits. The default is the last 15 minutes." },
    Tool { name: LOGS, required: &[], optional: &["service", "id", "offset"], kind: ToolKind::Read(Toolbox::log_patterns),
        description: "A service's log patterns of the last 15 minutes, or those that rose in an incident. Anybody may have written their text." },
    Tool { name: "get_changes", required: &[], optional: &["service", "from", "to", "offset"], kind: ToolKind::Read(services::changes),
        description: "Deploys, changed files and reloads, with the figures before and after each. The default is the last day." },
    Tool { name: "list_incidents", required: &[], optional: &["service", "state", "from", "to", "offset"], kind: ToolKind::Read(incidents::list),
        description: "Incidents with their causes, newest first. `service` is the root cause." },
    Tool { name: "get_incident", required: &["id"], optional: &["offset"], kind: ToolKind::Read(incidents::one),
        description: "One incident: its cause, evidence, stacks, log patterns, actions, impact, snapshot of processes, and timeline." },
    Tool { name: "similar_cases", required: &["id"], optional: &["offset"], kind: ToolKind::Read(incidents::similar),
        description: "Earlier incidents that were like this one, and what was done about them." },
    Tool { name: "sql", required: &["query"], optional: &["offset"], kind: ToolKind::Sql,
        description: "Runs one read-only query. The views include requests, service_series, signals, calls, incidents, actions, timeline \
            and changes, and `FROM latency_percentiles(since, until)`. `DESCRIBE view` lists the columns." },
];

pub static PROPOSE: Tool = Tool {
    name: "propose_action",
    description: "Proposes a configured remedy for an open incident's root cause. Nothing runs until a person approves it.",
    required: &["id", "action"],
    optional: &["runbook"],
    kind: ToolKind::Propose,
};

impl Tool {
    pub fn offered(with_logs: bool) -> impl Iterator<Item = &'static Self> {
        READING
            .iter()
            .filter(move |it| with_logs || it.name != LOGS)
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.required.contains(&parameter) || self.optional.contains(&parameter)
    }

    /// A JSON Schema.
    pub fn parameters(&self) -> Map<String, Value> {
        let own = PARAMETERS.iter().filter(|it| self.takes(it.0));
        let properties = own.map(|&(name, kind, meaning)| {
            (name.into(), json!({"type": kind, "description": meaning}))
        });
        let fields = [
            ("type", json!("object")),
            ("properties", Map::from_iter(properties).into()),
            ("required", json!(self.required)),
        ];
        fields
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect()
    }
}

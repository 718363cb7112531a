//! One line of a log, in text or in JSON, as its level and its clean message.

use serde_json::{Map, Value};
use sre_model::LogLevel;

use super::clean::CleanLine;
use super::level;

/// Where loggers put their own sentences. Every other field is a value.
#[rustfmt::skip]
pub const MESSAGE_KEYS: [&str; 10] = [
    "msg", "message", "Message", "@message", "@mt", "short_message", "event", "error", "err", "exception",
];
/// Under these, a logger nests its sentences one level down.
const NESTING_KEYS: [&str; 4] = ["fields", "err", "error", "exception"];
#[rustfmt::skip]
const LEVEL_KEYS: [&str; 8] = [
    "level", "level_name", "levelname", "severity", "lvl", "log.level", "LogLevel", "@level",
];

pub struct LogRecord {
    pub level: LogLevel,
    pub text: CleanLine,
}

impl LogRecord {
    pub fn read(line: &str) -> Self {
        let (prefix, json) = line.split_at(line.find("{\"").unwrap_or(0));
        let fields = json
            .starts_with('{')
            .then(|| serde_json::from_str::<Map<_, _>>(json).ok());
        let fields = fields.flatten().unwrap_or_default();
        let stated = stated_level(&fields);
        // After other text, an object with no level is a value, such as a request's body.
        let is_record = prefix.trim().is_empty() || stated.is_some();
        let nested = NESTING_KEYS
            .iter()
            .filter_map(|&key| fields.get(key)?.as_object());
        let messages = Vec::from_iter([&fields].into_iter().chain(nested).flat_map(messages_in));
        Self {
            level: stated.unwrap_or_else(|| level::of_text(line)),
            text: match is_record && !messages.is_empty() {
                true => CleanLine::of([prefix].into_iter().chain(messages)),
                false => CleanLine::of([line]),
            },
        }
    }
}

fn messages_in(fields: &Map<String, Value>) -> impl Iterator<Item = &str> {
    MESSAGE_KEYS
        .iter()
        .filter_map(|&key| fields.get(key)?.as_str())
}

/// A name outranks a number, whose scale differs between loggers.
fn stated_level(fields: &Map<String, Value>) -> Option<LogLevel> {
    let mut names = LEVEL_KEYS
        .iter()
        .filter_map(|&key| fields.get(key)?.as_str());
    let named = names.find_map(level::named);
    named.or_else(|| level::numbered(fields.get("level")?.as_u64()?))
}

#[cfg(test)]
mod tests {
    use super::LogLevel::{Error, Info, Warning};
    use super::*;

    #[test]
    fn a_level_is_read_from_its_number_its_name_or_the_first_words() {
        for (line, expected) in [
            (r#"{"level":30,"msg":"error page served"}"#, Info),
            (r#"{"level":40,"msg":"slow"}"#, Warning),
            (
                r#"{"name":"shop","msg":"get failed","level":50,"v":0}"#,
                Error,
            ),
            (r#"web-1 | {"level": 60, "msg": "gone"}"#, Error),
            (
                r#"{"message":"error page served","level":200,"level_name":"INFO"}"#,
                Info,
            ),
            (
                r#"{"msg":"debug port closed","severity":"WARNING"}"#,
                Warning,
            ),
            ("2026/01/02 03:04:05 [error] 12#12: it broke", Error),
            ("\u{1b}[33mWARN\u{1b}[0m slow", Warning),
            ("\"GET /error?id=9f3a\" 200", Info),
        ] {
            assert_eq!(LogRecord::read(line).level, expected, "{line}");
        }
    }
}

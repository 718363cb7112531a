//! A line's words with its values masked, and its level.

use sre_model::{LogLevel, clipped};

pub const MASK: &str = "<*>";
const MAX_LINE_BYTES: usize = 500;
const MAX_WORDS: usize = 40;
/// A level stands among a line's first words. Later ones are about something else.
const LEVEL_WORDS: usize = 14;
const ERRORS: [&str; 11] = [
    "error",
    "err",
    "fatal",
    "crit",
    "critical",
    "emerg",
    "alert",
    "panic",
    "severe",
    "exception",
    "traceback",
];
const SECRETS: [&str; 4] = ["password", "bearer", "token", "secret"];
const CALM: [&str; 8] = [
    "info", "notice", "note", "debug", "trace", "log", "get", "post",
];

pub fn level(line: &str) -> LogLevel {
    let words = clipped(line, MAX_LINE_BYTES)
        .split(|it: char| !it.is_ascii_alphabetic())
        .filter(|it| it.len() > 2);
    let named = words.take(LEVEL_WORDS).find_map(|word| {
        let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(word));
        if is_among(&ERRORS) || word.ends_with("Error") || word.ends_with("Exception") {
            Some(LogLevel::Error)
        } else if is_among(&["warn", "warning"]) {
            Some(LogLevel::Warning)
        } else {
            is_among(&CALM).then_some(LogLevel::Info)
        }
    });
    named.unwrap_or(LogLevel::Info)
}

/// The number of a line of code is no value: it is what a person is looking for.
pub fn masked(line: &str) -> Vec<String> {
    let mut previous = "";
    let words =
        clipped(line, MAX_LINE_BYTES).split(|it: char| it.is_whitespace() || it.is_control());
    let words = words
        .filter(|it| !it.is_empty())
        .take(MAX_WORDS)
        .map(|word| {
            let is_place = |word: &str| {
                word.trim_end_matches([',', '.', ':'])
                    .parse::<u32>()
                    .is_ok()
            };
            let named = word.trim_matches(|it: char| !it.is_alphabetic());
            // A sign between a name and its value keeps the name in force.
            let previous = if word.contains(char::is_alphanumeric) {
                std::mem::replace(&mut previous, named)
            } else {
                previous
            };
            let is_secret = SECRETS.iter().any(|it| previous.eq_ignore_ascii_case(it));
            let in_json = || {
                SECRETS
                    .iter()
                    .find_map(|key| word.split_once(&format!("{key}\":")).map(|it| (it.0, key)))
            };
            match word.split_once('=') {
                _ if word.contains("\":\"")
                    && let Some((start, key)) = in_json() =>
                {
                    format!("{}{key}\":{MASK}", without_numbers(start))
                }
                Some((key, _)) => format!("{}={MASK}", without_numbers(key)),
                None if previous == "line" && is_place(word) => word.into(),
                None if word.contains('@') || is_secret => MASK.into(),
                None => match word
                    .rsplit_once(':')
                    .filter(|(file, place)| file.contains('/') && is_place(place))
                {
                    Some((file, place)) => format!("{}:{place}", without_numbers(file)),
                    None => without_numbers(word),
                },
            }
        });
    words.collect()
}

/// Masks each run of letters and digits that has a digit, and joins the masks of a time or an address.
fn without_numbers(word: &str) -> String {
    let mut out = String::with_capacity(word.len());
    for piece in word.split_inclusive(|it: char| !it.is_alphanumeric()) {
        let run = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
        if !run.contains(|it: char| it.is_ascii_digit()) {
            out += piece;
            continue;
        }
        match out
            .strip_suffix(['.', ':', '-', '/', ',', '#'])
            .filter(|it| it.ends_with(MASK))
            .map(str::len)
        {
            Some(length) => out.truncate(length),
            None => out += MASK,
        }
        out += &piece[run.len()..];
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_go_and_the_place_in_the_code_stays() {
        for (line, pattern, expected) in [
            (
                "2026/01/02 03:04:05 [error] 12#12: connect() to 10.0.0.1:80 failed",
                "<*> <*> [error] <*>: connect() to <*> failed",
                LogLevel::Error,
            ),
            (
                "PHP Parse error: syntax error in /srv/a.php on line 12",
                "PHP Parse error: syntax error in /srv/a.php on line 12",
                LogLevel::Error,
            ),
            (
                "WARN ann@example.org key=hush password: hush at /srv/a.js:7",
                "WARN <*> key=<*> password: <*> at /srv/a.js:7",
                LogLevel::Warning,
            ),
            (
                "\"GET /error?id=9f3a\" 200 \u{1b}",
                "\"GET /error?id=<*> <*>",
                LogLevel::Info,
            ),
            (
                r#"token = hush {"password":"hush"}"#,
                r#"token =<*> <*> {"password":<*>"#,
                LogLevel::Info,
            ),
        ] {
            assert_eq!((&*masked(line).join(" "), level(line)), (pattern, expected));
        }
    }
}

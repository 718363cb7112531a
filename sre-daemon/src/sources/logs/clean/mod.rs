//! Keeps the plain words of a log line's own sentence, and masks all else.
//!
//! A list of what to hide always misses something. So whatever stands where a value does goes,
//! however often it recurs, unless it is one of the words that errors are made of.

mod enclosed;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use sre_model::clipped;

use self::enclosed::Enclosed;
use self::vocabulary::is_known;
use super::level;
use super::record::MESSAGE_KEYS;

pub const MASK: &str = "<*>";
const MAX_LINE_BYTES: usize = 500;
const MAX_WORDS: usize = 40;
/// This many known words in a row end a value, and the sentence goes on.
const KNOWN_TO_RESUME: u8 = 2;

/// Text that may be shown and stored. Only the cleaner can make one.
pub struct CleanLine(Vec<String>);

impl CleanLine {
    /// Each text is a sentence of its own.
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut words = Vec::new();
        for text in texts {
            let is_cut = text.len() > MAX_LINE_BYTES;
            let mut text = without_controls(clipped(text, MAX_LINE_BYTES));
            if is_cut {
                // Half of an address would pass for a word.
                text.truncate(text.rfind(' ').unwrap_or(0));
            }
            let cleaned = cleaned(&text, is_cut);
            words.extend(cleaned.split_whitespace().map(String::from));
        }
        // A value's length in words would tell of it, and split one pattern into many.
        words.dedup_by(|a, b| a == MASK && b == MASK);
        words.truncate(MAX_WORDS);
        Self(words)
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }
}

/// Colour codes go without a trace, since they stand between a key and its value too.
pub fn without_controls(text: &str) -> String {
    let mut pieces = text.split("\u{1b}[");
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after = piece.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';');
        plain += after.strip_prefix(char::is_alphabetic).unwrap_or(after);
    }
    plain.replace(char::is_control, " ")
}

fn cleaned(mut text: &str, is_cut: bool) -> String {
    let mut cleaner = Cleaner {
        is_cut,
        ..Cleaner::default()
    };
    while !text.is_empty() {
        text = if let Some(rest) = text.strip_prefix(char::is_whitespace) {
            cleaner.out.push(' ');
            rest
        } else if let Some(group) = Enclosed::at(text) {
            cleaner.enclosed(&group)
        } else {
            cleaner.word(text)
        };
    }
    cleaner.out
}

/// From the least guarded to the most.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Place {
    /// Any plain word is kept.
    #[default]
    Sentence,
    /// After a key. Only known words are kept, until the sentence goes on.
    Value,
    /// After the name of a secret, which may have any length. It lasts to the end of the line.
    Secret,
}

/// Each method takes the text that is left, and returns what is left after it.
#[derive(Default)]
struct Cleaner<'a> {
    out: String,
    place: Place,
    known_in_a_row: u8,
    /// The word before, if it was kept. Empty at the start of a sentence.
    previous: &'a str,
    /// The last thing was a key, so the next is its value.
    follows_key: bool,
    /// A quote or a bracket may not have closed yet, until only this many bytes are left.
    doubt_until: Option<usize>,
    /// The line's end is missing, and with it perhaps the true end of a quote.
    is_cut: bool,
}

impl<'a> Cleaner<'a> {
    fn word(&mut self, text: &'a str) -> &'a str {
        let (run, rest) = text.split_at(words::run_length(text));
        if let Some(value) = rest.strip_prefix('=').filter(|_| !run.contains('/')) {
            return self.assignment(run, value);
        }
        let word = run.trim_end_matches(words::CLOSING);
        let shown = self.shown(word, rest);
        let (signs, rest) = match &shown {
            Some(shown) if shown == word => {
                self.out += run;
                (&run[word.len()..], rest)
            }
            _ => {
                let rest = self.skip_value(text);
                let whole = &text[..text.len() - rest.len()];
                let last = whole.strip_suffix([',', ';', ':']).unwrap_or(whole);
                self.out
                    .extend([shown.as_deref().unwrap_or(MASK), &whole[last.len()..]]);
                (&whole[last.len()..], rest)
            }
        };
        self.pass(word, shown.is_some(), signs.contains(':'), rest);
        rest
    }

    /// None if it is a value.
    fn shown(&self, word: &str, rest: &str) -> Option<String> {
        let next = rest.split_whitespace().next().unwrap_or_default();
        let next = next.trim_end_matches(words::CLOSING);
        // A weak password is a known word too, but no second one follows it.
        if self.is_at_secret() && !word.is_empty() && !(is_known(word) && is_known(next)) {
            return None;
        }
        if let Some((scheme, _)) = word.split_once("://") {
            return is_known(scheme).then(|| format!("{scheme}://{MASK}"));
        }
        if !words::is_http_method(self.previous)
            && let Some(place) = words::place_in_code(word)
        {
            return Some(place);
        }
        if word.contains('/') {
            return Some(words::path(word));
        }
        let is_in_doubt = self.doubt_until.is_some_and(|left| rest.len() >= left);
        let is_name =
            words::may_be_name(word) && (!self.previous.is_empty() || words::may_be_name(next));
        let is_kept = words::is_sign(word)
            || is_known(word)
            || self.previous == "line" && words::is_line_number(word)
            || self.place == Place::Sentence && !is_in_doubt && !is_name && words::is_plain(word);
        is_kept.then(|| word.into())
    }

    fn is_at_secret(&self) -> bool {
        self.follows_key && self.place == Place::Secret
    }

    /// Learns from a word what the next ones are.
    fn pass(&mut self, word: &'a str, was_kept: bool, has_colon: bool, rest: &str) {
        let is_known = was_kept && is_known(word);
        let opens_sentence = match word {
            // As in `sshd[12]:`.
            "" => has_colon && self.previous == "[pid]",
            _ if has_colon => was_kept && words::introduces_message(word),
            _ => was_kept && level::named(word).is_some() && !word.contains(char::is_lowercase),
        };
        self.known_in_a_row = if is_known {
            self.known_in_a_row.saturating_add(1)
        } else {
            0
        };
        self.previous = if was_kept && !word.is_empty() {
            word
        } else {
            MASK
        };
        self.follows_key = false;
        if opens_sentence && rest.split_whitespace().nth(1).is_some() {
            self.previous = "";
            self.resume_sentence();
        } else if has_colon || opens_sentence || words::takes_value(word) {
            self.expect_value(word);
            self.follows_key = has_colon;
        } else if self.known_in_a_row >= KNOWN_TO_RESUME {
            self.resume_sentence();
        }
    }

    fn resume_sentence(&mut self) {
        if self.place == Place::Value {
            self.place = Place::Sentence;
        }
    }

    fn expect_value(&mut self, key: &str) {
        self.known_in_a_row = 0;
        if words::names_secret(key) {
            self.place = Place::Secret;
        } else if self.place == Place::Sentence {
            self.place = Place::Value;
        }
    }

    fn assignment(&mut self, key: &str, value: &'a str) -> &'a str {
        let value = match key {
            // As in `a = b` and `a => b`.
            "" => value.trim_start_matches(['=', '>']).trim_start(),
            _ => value,
        };
        // Base64 ends in signs that assign nothing.
        let assigns = value.starts_with(|it: char| it != '=' && !it.is_whitespace());
        let name = key.trim_start_matches('-');
        let is_key = key.is_empty()
            || is_known(name)
            || assigns && !self.follows_key && self.place != Place::Secret && words::is_plain(name);
        let rest = self.skip_value(value);
        let given = &value[..value.len() - rest.len()];
        let message = Enclosed::at(given)
            .filter(|it| it.open == "\"" && MESSAGE_KEYS.contains(&key))
            .map(|it| cleaned(&it.inner.replace("\\\"", "\""), it.close.is_empty()));
        self.out += &match message {
            _ if !is_key => MASK.into(),
            Some(message) => format!("{key}=\"{message}\""),
            None if key == "level" && level::named(given).is_some() => format!("{key}={given}"),
            None => format!("{key}={MASK}"),
        };
        self.expect_value(key);
        (self.previous, self.follows_key) = (MASK, given.is_empty());
        rest
    }

    fn enclosed(&mut self, group: &Enclosed<'a>) -> &'a str {
        let Enclosed { open, inner, .. } = *group;
        let shown = match open {
            _ if inner.is_empty() => Some(String::new()),
            _ if self.is_at_secret() => None,
            "(" | "[" => words::remark(inner),
            "\"" | "'" if inner.starts_with('/') => words::place_in_code(inner),
            _ => None,
        };
        match (open, &shown) {
            ("<", _) => self.out += MASK,
            _ => self
                .out
                .extend([open, shown.as_deref().unwrap_or(MASK), group.close]),
        }
        self.note_doubt(group);
        let is_pid = open == "[" && words::is_line_number(inner);
        self.previous = if is_pid { "[pid]" } else { MASK };
        self.follows_key = false;
        if open == "[" && level::named(inner).is_some() {
            self.previous = "";
            self.resume_sentence();
        } else if open == "<" && inner != "*" || words::is_plain(inner) && words::takes_value(inner)
        {
            // A tag, or a key in quotes.
            self.expect_value(inner);
        }
        group.rest
    }

    /// Up to the next space that no quote or bracket holds.
    fn skip_value(&mut self, mut text: &'a str) -> &'a str {
        while let Some(rest) = text.strip_prefix(|it: char| !it.is_whitespace()) {
            let group = Enclosed::at(text).inspect(|it| self.note_doubt(it));
            text = group.map_or(rest, |it| it.rest);
        }
        text
    }

    fn note_doubt(&mut self, group: &Enclosed) {
        let lefts = self.doubt_until.into_iter().chain(group.left_at_latest());
        self.doubt_until = lefts.chain(self.is_cut.then_some(0)).min();
    }
}

//! What one word is, by its shape.

use super::MASK;
use super::enclosed::Enclosed;
use super::vocabulary::is_known;
use crate::sources::logs::level;

/// Signs that may follow a word.
pub const CLOSING: [char; 9] = ['.', ',', ':', ';', '!', '?', ')', ']', '}'];
/// Between the parts of a programmer's name for something.
pub const JOINTS: [char; 6] = ['_', '-', '.', '$', '\\', '\''];
const MAX_SYLLABLE_LETTERS: usize = 18;

#[rustfmt::skip]
const CODE_ENDINGS: [&str; 31] = [
    "c", "cc", "cfg", "cjs", "cnf", "conf", "cpp", "cs", "erl", "ex", "go", "h", "ini", "java", "js", "jsx",
    "kt", "lua", "mjs", "php", "pid", "py", "rb", "rs", "scala", "so", "sock", "toml", "ts", "yaml", "yml",
];
/// Anywhere in a key, in any case.
#[rustfmt::skip]
const OF_SECRETS: [&str; 13] = [
    "pass", "pwd", "secret", "token", "key", "auth", "bearer", "basic", "cookie", "credential", "session",
    "signature", "phrase",
];
/// A value follows these without a sign between.
#[rustfmt::skip]
const BEFORE_VALUES: [&str; 14] = [
    "user", "username", "login", "account", "customer", "name", "named", "email", "value", "code", "pin",
    "otp", "as", "by",
];

/// Up to a space, a `=`, a quote or a bracket, or through the colon of a key.
pub fn run_length(text: &str) -> usize {
    let mut places = text.char_indices();
    let end =
        places.find(|&(at, it)| it.is_whitespace() || it == '=' || Enclosed::opens(&text[at..]));
    let run = &text[..end.map_or(text.len(), |it| it.0)];
    match run.split_once(':') {
        Some((key, value))
            if !value.starts_with([':', '/']) && is_known(key) && place_in_code(key).is_none() =>
        {
            key.len() + 1
        }
        _ => run.len(),
    }
}

pub fn is_sign(word: &str) -> bool {
    word.len() <= 3 && !word.contains(char::is_alphanumeric)
}

pub fn is_line_number(word: &str) -> bool {
    (1..=7).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_digit())
}

pub fn is_http_method(word: &str) -> bool {
    matches!(
        word,
        "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS"
    )
}

/// A word of a language, a long option, or a name in a program.
pub fn is_plain(word: &str) -> bool {
    // A short option may have its value attached, as in `-psecret`.
    let is_short_option = word.len() > 2 && word.starts_with('-') && !word.starts_with("--");
    let mut parts = word.split("::").flat_map(|it| it.split(JOINTS));
    !word.is_empty() && !is_short_option && parts.all(is_pronounceable)
}

/// Random letters have too many capitals, or too few vowels.
fn is_pronounceable(part: &str) -> bool {
    let is_vowel = |it: char| !it.is_ascii() || "aeiouy".contains(it.to_ascii_lowercase());
    let letters = part.chars().count();
    let capitals = part.matches(char::is_uppercase).count();
    let is_short = |piece: &str| piece.chars().count() <= MAX_SYLLABLE_LETTERS;
    let is_hex = letters >= 8 && part.bytes().all(|it| it.is_ascii_hexdigit());
    part.chars().all(char::is_alphabetic)
        && !is_hex
        && (capitals == letters && is_short(part) || capitals * 3 <= letters + 2)
        && part.split(char::is_uppercase).all(is_short)
        && part.split(is_vowel).all(|consonants| consonants.len() <= 5)
}

/// Such as a person's or a town's.
pub fn may_be_name(word: &str) -> bool {
    let is_capitalised = |part: &str| {
        part.strip_prefix(char::is_uppercase)
            .is_some_and(|rest| !rest.is_empty() && rest.chars().all(char::is_lowercase))
    };
    word.split(['-', '\'']).any(is_capitalised) && !is_known(word)
}

pub fn names_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    OF_SECRETS.iter().any(|it| key.contains(it))
}

pub fn takes_value(word: &str) -> bool {
    word.starts_with('-') && word.contains(char::is_alphabetic)
        || BEFORE_VALUES.iter().any(|it| it.eq_ignore_ascii_case(word))
        || names_secret(word)
}

/// A sentence follows its colon, and no value.
pub fn introduces_message(word: &str) -> bool {
    let is_part = ["DETAIL", "HINT", "CONTEXT"].contains(&word);
    (is_part || level::named(word).is_some()) && !names_secret(word)
}

/// A file of code or settings, and perhaps a line in it. That is what a person is looking for.
pub fn place_in_code(word: &str) -> Option<String> {
    let (file, place) = word.split_at(word.find(':').unwrap_or(word.len()));
    let (stem, ending) = file.rsplit_once('.')?;
    let is_path = |it: char| it.is_alphanumeric() || "/._-".contains(it);
    let is_place = CODE_ENDINGS.contains(&ending)
        && stem.chars().all(is_path)
        && place.split(':').skip(1).all(is_line_number);
    is_place.then(|| format!("{}.{ending}{place}", segments(stem, is_plain)))
}

/// Any other path may be a request's, or hold the name of a user's file.
pub fn path(word: &str) -> String {
    let is_absolute = word.starts_with('/') || word.starts_with("./");
    match is_absolute || word.split('/').all(is_known) {
        true => segments(word, is_known),
        false => MASK.into(),
    }
}

fn segments(path: &str, is_kept: fn(&str) -> bool) -> String {
    let shown = path.split('/').map(|it| match it {
        "" | "." | ".." => it,
        _ if is_kept(it) => it,
        _ => MASK,
    });
    Vec::from_iter(shown).join("/")
}

/// What stands in brackets, if it is only known words, numbers and places in code, as in
/// `(111: Connection refused)`.
pub fn remark(inner: &str) -> Option<String> {
    let shown = inner.split_whitespace().map(|run| {
        let word = run.trim_end_matches([',', ':']);
        let kept = match word {
            _ if is_known(word) => word.into(),
            _ if is_line_number(word) => MASK.into(),
            _ => place_in_code(word)?,
        };
        Some(kept + &run[word.len()..])
    });
    let words: Vec<String> = shown.collect::<Option<_>>()?;
    (!names_secret(inner) || words.len() == 1).then(|| words.join(" "))
}

//! The words that errors are made of. They tell nothing of anyone, so they may stand anywhere.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::words::{JOINTS, is_plain};

/// In lower case, and without the endings below.
static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("vocabulary.txt").split_whitespace().collect());

/// An ending, and what the word has in its place.
const ENDINGS: [(&str, &str); 10] = [
    ("", ""),
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ed", ""),
    ("ed", "e"),
    ("ied", "y"),
    ("ing", ""),
    ("ing", "e"),
    ("ly", ""),
];

/// Also a name that is made of such words, such as `DB_PASSWORD`, and the class of an exception.
pub fn is_known(word: &str) -> bool {
    // A package's name may end in its version, as in `psycopg2.OperationalError`.
    let is_name = |part: &str| {
        is_plain(
            part.strip_suffix(|it: char| it.is_ascii_digit())
                .unwrap_or(part),
        )
    };
    let is_class =
        (word.ends_with("Error") || word.ends_with("Exception")) && word.split('.').all(is_name);
    let lower = word.to_lowercase();
    is_class || is_listed(&lower) || lower.split(JOINTS).all(is_listed)
}

fn is_listed(word: &str) -> bool {
    ENDINGS.iter().any(|&(ending, instead)| {
        // A short word with an ending is mostly another word.
        let stem = word.strip_suffix(ending);
        stem.filter(|it| ending.is_empty() || it.len() + instead.len() >= 3)
            .is_some_and(|it| WORDS.contains(&*[it, instead].concat()))
    })
}

//! The query parameters that the user has made part of a route. No other is ever read.

use super::identifier::is_identifier;
use super::{IDENTIFIER, NAME};

pub fn without_query(path: &str) -> &str {
    &path[..memchr::memchr(b'?', path.as_bytes()).unwrap_or(path.len())]
}

/// In the order of `names`, so that the client's order makes no other route.
pub fn chosen<'a>(path: &'a str, names: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> {
    names.iter().filter_map(move |name| {
        let pairs = path.split_once('?')?.1.split('&');
        let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.rfind(|pair| pair.0 == name)
    })
}

pub fn append(text: &mut String, path: &str, names: &[String], hides_words: bool) {
    for (index, (name, value)) in chosen(path, names).enumerate() {
        let value = match value {
            "" => "",
            _ if is_identifier(value) => IDENTIFIER,
            _ if hides_words => NAME,
            word => word,
        };
        text.extend([if index == 0 { "?" } else { "&" }, name, "=", value]);
    }
}

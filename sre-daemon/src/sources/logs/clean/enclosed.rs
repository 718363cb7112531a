//! Finds where a quote or a bracket ends.

const BRACKETS: [(&str, &str); 4] = [("(", ")"), ("[", "]"), ("{", "}"), ("<", ">")];
/// Databases quote in their language's own way, and GNU programs open with a backtick.
const QUOTES: [(&str, &str); 11] = [
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("`", "'"),
    ("$$", "$$"),
    ("“", "”"),
    ("‘", "’"),
    ("„", "“"),
    ("«", "»"),
    ("»", "«"),
    ("「", "」"),
];

pub struct Enclosed<'a> {
    pub open: &'static str,
    pub inner: &'a str,
    /// Empty if the line ends first.
    pub close: &'static str,
    pub rest: &'a str,
}

impl<'a> Enclosed<'a> {
    pub fn opens(text: &str) -> bool {
        match text.as_bytes() {
            [first, ..] if first.is_ascii_alphanumeric() => false,
            [b'<', b' ' | b'=', ..] => false,
            [b'\'', ..] if is_contraction(&text[1..]) => false,
            _ => (BRACKETS.iter().chain(&QUOTES)).any(|it| text.starts_with(it.0)),
        }
    }

    /// The one that `text` begins with.
    pub fn at(text: &'a str) -> Option<Self> {
        if !Self::opens(text) {
            return None;
        }
        let pairs = BRACKETS.iter().chain(&QUOTES);
        let candidates = pairs.filter_map(|&(open, close)| {
            let body = text.strip_prefix(open)?;
            let end = match BRACKETS.contains(&(open, close)) {
                true => end_of_bracket(body, open, close),
                false => end_of_quote(body, close),
            };
            let (inner, close) = end.map_or((body, ""), |end| (&body[..end], close));
            let rest = &body[inner.len() + close.len()..];
            Some(Self {
                open,
                inner,
                close,
                rest,
            })
        });
        candidates.min_by_key(|it| it.close.is_empty())
    }

    /// A value may hold its own closing sign, unescaped. If so, this much is left after its true end.
    pub fn left_at_latest(&self) -> Option<usize> {
        let count = |sign| self.rest.matches(sign).count();
        let is_balanced =
            BRACKETS.contains(&(self.open, self.close)) && count(self.close) <= count(self.open);
        let last = self.rest.rfind(self.close).filter(|_| !is_balanced)?;
        Some(self.rest.len() - last - self.close.len())
    }
}

/// What follows the apostrophe of `can't`.
fn is_contraction(after: &str) -> bool {
    after
        .split_once(' ')
        .is_some_and(|it| matches!(it.0, "t" | "s" | "re" | "ll" | "ve"))
}

fn end_of_bracket(body: &str, open: &str, close: &str) -> Option<usize> {
    let mut depth = 1_usize;
    let mut signs = body.match_indices(|it| open.starts_with(it) || close.starts_with(it));
    let last = signs.find(|&(_, sign)| {
        depth = if sign == open { depth + 1 } else { depth - 1 };
        depth == 0
    });
    Some(last?.0)
}

/// A quote that is escaped, or that a letter follows, is part of the value.
fn end_of_quote(body: &str, close: &str) -> Option<usize> {
    let mut places = body.match_indices(close).map(|it| it.0);
    places.find(|&at| {
        !body[..at].ends_with('\\') && !body[at + close.len()..].starts_with(char::is_alphanumeric)
    })
}

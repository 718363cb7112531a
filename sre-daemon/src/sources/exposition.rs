//! One line of Prometheus's text format.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub name: &'a str,
    /// The values keep their escapes.
    pub labels: BTreeMap<&'a str, &'a str>,
    pub value: f64,
}

impl<'a> Line<'a> {
    /// None for a comment, or a line that is malformed. A timestamp or an exemplar is ignored.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let (mut rest, mut labels) = (rest.trim_start(), BTreeMap::new());
        if let Some(mut list) = rest.strip_prefix('{') {
            rest = loop {
                list = list.trim_start_matches([',', ' ', '\t']);
                if let Some(after) = list.strip_prefix('}') {
                    break after;
                }
                let (label, after) = list.split_once('=')?;
                let (value, after) = quoted(after.trim_start())?;
                labels.insert(label.trim_end(), value);
                list = after;
            };
        }
        let value = rest.split_whitespace().next()?.parse().ok()?;
        (name != "#").then_some(Self {
            name,
            labels,
            value,
        })
    }
}

/// The string that `text` begins with, and what follows it.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    })?;
    Some((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_anything() {
        for (line, route) in [
            (r#"took{route="/items/{id}",le="1"} 3"#, "/items/{id}"),
            (r#"took{route="a,b=\"}\\",le="1",} 3.0"#, r#"a,b=\"}\\"#),
            (r#"took { le = "1", route = "é" } 3e0 1700000000"#, "é"),
            (r#"took{route="",le="1"} 3 # {trace_id="1"} 0.5"#, ""),
        ] {
            let expected = Line {
                name: "took",
                labels: [("route", route), ("le", "1")].into(),
                value: 3.0,
            };
            assert_eq!(Line::parse(line), Some(expected), "{line}");
        }
        for line in [
            "",
            "# 1",
            "took",
            r#"took{route="/a} 3"#,
            r#"took{le="1" 3"#,
        ] {
            assert_eq!(Line::parse(line), None, "{line}");
        }
    }
}

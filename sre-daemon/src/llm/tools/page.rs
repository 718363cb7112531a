//! Keeps a reply small.

use serde_json::{Value, json};
use sre_model::clipped;

const PAGE_BYTES: usize = 6000;
const MAX_TEXT_BYTES: usize = 500;

/// As many rows from `offset` on as fit, and where the rest begin.
pub fn of(rows: impl Iterator<Item = Value>, offset: usize) -> Value {
    let (mut kept, mut room) = (Vec::new(), PAGE_BYTES);
    for (at, row) in rows.enumerate().skip(offset) {
        let mut row = compact(row);
        if row.to_string().len() > PAGE_BYTES {
            row = json!({"cut_short": clipped(&row.to_string(), PAGE_BYTES / 3)});
        }
        match room.checked_sub(row.to_string().len()) {
            Some(left) => room = left,
            None if kept.is_empty() => room = 0,
            None => return json!({"rows": kept, "next_offset": at}),
        }
        kept.push(row);
    }
    json!({"rows": kept})
}

/// Without nulls, long texts and needless digits.
fn compact(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|it| !it.1.is_null())
            .map(|(key, it)| (key, compact(it)))
            .collect(),
        Value::Array(items) => items.into_iter().map(compact).collect(),
        Value::String(text) if text.len() > MAX_TEXT_BYTES => {
            format!("{}…", clipped(&text, MAX_TEXT_BYTES)).into()
        }
        Value::Number(number) if number.is_f64() => {
            let number = number.as_f64().unwrap_or_default();
            let rounded = if number.abs() < 100.0 {
                format!("{number:.3e}")
            } else {
                format!("{number:.1}")
            };
            json!(rounded.parse().unwrap_or(number))
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_bounded_and_together_hold_every_row_once() {
        let rows = || {
            (0..300).map(
                |n| json!({"n": n, "wide": vec!["x".repeat(900); if n == 7 { 100 } else { 1 }]}),
            )
        };
        let (mut seen, mut offset) = (0, Some(0));
        while let Some(from) = offset {
            let page = of(rows(), from as usize);
            assert!(page.to_string().len() < PAGE_BYTES + 100);
            seen += page["rows"].as_array().unwrap().len();
            offset = page["next_offset"].as_u64();
        }
        assert_eq!(seen, 300);
        assert_eq!(
            compact(json!({"a": null, "b": 0.123456, "c": 123456.78})),
            json!({"b": 0.1235, "c": 123456.8})
        );
    }
}

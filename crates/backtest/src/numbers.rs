//! Numbers as different countries write them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// What exports put in a cell that has no value.
const UNKNOWN: [&str; 18] = [
    "",
    "-",
    "'-",
    "–",
    "—",
    "na",
    "n/a",
    "#n/a",
    "#div/0!",
    "nan",
    "none",
    "null",
    "(null)",
    "(empty)",
    "undefined",
    "no data",
    "no value",
    "\\n",
];
/// Group separators that are never a decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

pub fn is_unknown(text: &str) -> bool {
    UNKNOWN.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// `1.2 ms` is `1.2` and `ms`.
pub fn split_unit(text: &str) -> (&str, &str) {
    let end = text
        .rfind(|c: char| c.is_ascii_digit())
        .map_or(0, |at| at + 1);
    (&text[..end], text[end..].trim_start_matches('.').trim())
}

impl Mark {
    /// None unless `text` is a number when written with this mark.
    pub fn read(self, text: &str) -> Option<f64> {
        let (decimal, group) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let is_separator = |c: char| c == group || SPACERS.contains(&c);
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let number = if whole.contains(is_separator) {
            let mut groups = whole.split(is_separator);
            let first = groups.next()?;
            let grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups.all(|group| group.len() == 3);
            let digits = whole.replace(is_separator, "");
            format!("{digits}.{fraction}")
                .parse()
                .ok()
                .filter(|_| grouped)
        } else if self == Self::Comma && !fraction.is_empty() {
            format!("{whole}.{fraction}").parse().ok()
        } else {
            text.parse().ok()
        };
        number.filter(|number: &f64| number.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_under_each_mark_that_it_fits() {
        for (text, point, comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("0.123", Some(0.123), None),
            ("12,5", None, Some(12.5)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("1.234,5", None, Some(1234.5)),
            ("1 234.5", Some(1234.5), None),
            ("1.5E+03", Some(1500.0), None),
            ("1,2,3", None, None),
            ("inf", None, None),
        ] {
            assert_eq!(Mark::Point.read(text), point, "{text}");
            assert_eq!(Mark::Comma.read(text), comma, "{text}");
        }
    }
}

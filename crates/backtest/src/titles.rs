//! What the title of a column or of a series says that it holds.

use anyhow::{Result, bail};
use strum::IntoEnumIterator;

use crate::figure::{Figure, Scale, milliseconds};
use crate::table::{plain, quoted};

const LATENCY_WORDS: [&str; 7] = [
    "latency",
    "duration",
    "time",
    "response",
    "responsetime",
    "took",
    "elapsed",
];
/// Longer titles, such as whole queries, are not searched for a figure.
const MAX_TITLE_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    pub figure: Figure,
    /// None when the title states no unit and none goes without saying.
    pub scale: Option<Scale>,
    /// The title is the figure's own name.
    pub is_exact: bool,
}

impl Measure {
    /// None unless the whole of `title` names a figure, as `p95_ms` and `Latency P95 (s)` do.
    pub fn of(title: &str) -> Option<Self> {
        let words = words(title.get(..title.len().min(MAX_TITLE_BYTES))?);
        let is_named = |figure: &Figure| plain(figure.name()) == words.concat();
        if let Some(figure) = Figure::iter().find(is_named) {
            return Some(Self {
                figure,
                scale: Some(figure.times(1.0)),
                is_exact: true,
            });
        }
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        // A unit has up to three words, as in `req / s`.
        (0..=words.len().min(3)).rev().find_map(|length| {
            let (name, unit) = words.split_at(words.len() - length);
            let (figure, usual) = figure_of(name, length > 0)?;
            let scale = match unit {
                [] => usual,
                _ => Some(figure.in_unit(&unit.concat())?),
            };
            Some(Self {
                figure: scale.map_or(figure, |scale| scale.figure),
                scale,
                is_exact: false,
            })
        })
    }
}

/// With the scale that it has when no unit is stated.
fn figure_of(words: &[&str], has_unit: bool) -> Option<(Figure, Option<Scale>)> {
    let plainly = |figure: Figure| Some((figure, Some(figure.times(1.0))));
    let words = words.strip_prefix(&["http"]).unwrap_or(words);
    let words = words.strip_suffix(&["in"]).unwrap_or(words);
    match words {
        ["requests" | "reqs" | "req" | "hits"]
        | ["request", "count"]
        | ["total", "requests"]
        | ["count"]
        | ["count", "of", "records" | "requests"] => return plainly(Figure::Requests),
        ["rps" | "qps"] | ["request" | "requests", "rate"] => return plainly(Figure::RequestRate),
        ["cpu"] | ["cpu", "usage"] => return Some((Figure::Cpu, None)),
        ["cpu", "throttled" | "throttling"] => return plainly(Figure::Throttled),
        ["memory" | "mem" | "rss"] | ["memory", "usage"] => return Some((Figure::Memory, None)),
        ["throughput"] => return Some((Figure::RequestRate, None)),
        ["error" | "errors" | "failure", "rate"] => return plainly(Figure::ErrorRate),
        ["error" | "errors" | "failures"] => return Some((Figure::ErrorRate, None)),
        _ => {}
    }
    // Kibana's `Average of bytes` is no latency.
    let (statistic, field) = words.split_at(
        words
            .iter()
            .position(|&word| word == "of")
            .unwrap_or(words.len()),
    );
    let is_timed = has_unit || field.iter().any(|word| LATENCY_WORDS.contains(word));
    let ends_in_unit = field
        .last()
        .is_some_and(|word| milliseconds(word).is_some());
    let is_padding = |word: &str| {
        LATENCY_WORDS.contains(&word) || matches!(word, "request" | "th" | "percentile")
    };
    let statistic: Vec<&str> = statistic
        .iter()
        .copied()
        .filter(|word| !is_padding(word))
        .collect();
    let is_ordinal = words.contains(&"th");
    let figure = match statistic[..] {
        _ if !field.is_empty() && (!is_timed || ends_in_unit) => return None,
        ["mean" | "avg" | "average"] => Figure::Mean,
        ["p50" | "median"] => Figure::P50,
        ["p95"] => Figure::P95,
        ["p99"] => Figure::P99,
        ["50"] if is_ordinal => Figure::P50,
        ["95"] if is_ordinal => Figure::P95,
        ["99"] if is_ordinal => Figure::P99,
        _ => return None,
    };
    Some((figure, None))
}

/// In lower case. `errorRate%` has three, and `p95ms` two.
fn words(title: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut before = ' ';
    for c in title.chars() {
        let goes_on = c.is_alphanumeric()
            && before.is_alphanumeric()
            && !(before.is_lowercase() && c.is_uppercase())
            && !(before.is_ascii_digit() && c.is_alphabetic());
        match words.last_mut() {
            Some(word) if goes_on => word.extend(c.to_lowercase()),
            _ if c.is_alphanumeric() || matches!(c, '%' | '/') => {
                words.push(c.to_lowercase().collect())
            }
            _ => {}
        }
        before = c;
    }
    words
}

/// Splits a series' title, such as `db p95_ms` or `p95{job="db"}`, into its service and its figure.
pub fn series<'a>(
    title: &'a str,
    service_labels: &[&str],
) -> Result<(Option<&'a str>, Option<Measure>)> {
    if let Some((service, name)) = labelled(title, service_labels)? {
        return Ok((Some(service), Measure::of(name)));
    }
    if let Some(measure) = Measure::of(title) {
        return Ok((None, Some(measure)));
    }
    let trim =
        |name: &'a str| name.trim_matches(|c: char| !c.is_alphanumeric() && !"()[]/".contains(c));
    let cuts = |at: fn(char) -> bool| {
        let places = title
            .match_indices(at)
            .take_while(|(place, _)| *place < MAX_TITLE_BYTES);
        places.map(|(place, _)| title.split_at(place))
    };
    // Spaces come first, so that `web-requests p95` is not web's.
    let figure_first = cuts(char::is_whitespace).map(|(left, right)| (right, left));
    let mut splits = cuts(char::is_whitespace)
        .chain(figure_first.collect::<Vec<_>>().into_iter().rev())
        .chain(cuts(|c| matches!(c, '_' | '.' | ':' | '-')));
    let found = splits.find_map(|(service, figure)| {
        let service = Some(trim(service))
            .filter(|service| !service.is_empty() && !service.starts_with("of "))?;
        Some((Some(service), Some(Measure::of(figure)?)))
    });
    Ok(found.unwrap_or((Some(title), None)))
}

/// The service of a title that is known to name no figure.
pub fn service<'a>(title: &'a str, service_labels: &[&str]) -> Result<&'a str> {
    Ok(labelled(title, service_labels)?.map_or(title, |(service, _)| service))
}

/// The service and the metric's name in Prometheus's `name{label="value"}`.
fn labelled<'a>(title: &'a str, service_labels: &[&str]) -> Result<Option<(&'a str, &'a str)>> {
    let Some((name, list)) = title
        .strip_suffix("\"}")
        .and_then(|title| title.split_once('{'))
    else {
        return Ok(None);
    };
    let labels: Vec<(&str, &str)> = (list
        .split("\",")
        .filter_map(|pair| pair.trim().split_once("=\"")))
    .collect();
    let value = |wanted: &&str| labels.iter().find(|(label, _)| label == wanted);
    match (service_labels.iter().find_map(value), &labels[..]) {
        (Some((_, service)), _) | (None, [(_, service)]) => Ok(Some((service, name))),
        _ => bail!(
            "pass --service-label to say which label of {} names the service",
            quoted(title)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Figure::*;

    #[test]
    fn a_title_gives_its_service_its_figure_and_its_unit() {
        for (title, service, figure, one) in [
            ("P95 (ms)", None, Some(P95), Some(1.0)),
            ("Latency p99 [s]", None, Some(P99), Some(1000.0)),
            ("Error rate (%)", None, Some(ErrorRate), Some(0.01)),
            ("errorRate", None, Some(ErrorRate), Some(1.0)),
            ("errors", None, Some(ErrorRate), None),
            ("Count of records", None, Some(Requests), Some(1.0)),
            ("Requests/s", None, Some(RequestRate), Some(1.0)),
            (
                "95th percentile of transaction.duration.us",
                None,
                Some(P95),
                Some(0.001),
            ),
            ("Median of event.duration", None, Some(P50), None),
            ("Average of bytes", Some("Average of bytes"), None, None),
            ("db p95_ms", Some("db"), Some(P95), Some(1.0)),
            ("web-requests p95", Some("web-requests"), Some(P95), None),
            (
                "order_db_error_rate",
                Some("order_db"),
                Some(ErrorRate),
                Some(1.0),
            ),
            ("p95 ms - order db", Some("order db"), Some(P95), Some(1.0)),
            ("db › Average of took_ms", Some("db"), Some(Mean), Some(1.0)),
            (
                r#"p95_s{instance="a:1", job="db"}"#,
                Some("db"),
                Some(P95),
                Some(1000.0),
            ),
            (r#"{container="db"}"#, Some("db"), None, None),
            ("error-pages", Some("error-pages"), None, None),
            ("web-95", Some("web-95"), None, None),
        ] {
            let (found, measure) = series(title, &["job"]).unwrap();
            let scale = measure.and_then(|measure| measure.scale);
            let read = (
                found,
                measure.map(|m| m.figure),
                scale.map(|scale| scale.apply(1.0)),
            );
            assert_eq!(read, (service, figure, one), "{title}");
        }
    }
}

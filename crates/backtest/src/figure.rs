//! The figures that a history can hold, and the units that they come in.

use strum::{EnumCount, EnumIter, IntoStaticStr, VariantNames};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    EnumCount,
    IntoStaticStr,
    EnumIter,
    VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    Requests,
    #[strum(to_string = "requests_per_second")]
    RequestRate,
    ErrorRate,
    ErrorCount,
    #[strum(to_string = "mean_ms")]
    Mean,
    #[strum(to_string = "p50_ms")]
    P50,
    #[strum(to_string = "p95_ms")]
    P95,
    #[strum(to_string = "p99_ms")]
    P99,
    /// Of calls: their median at the callee's end.
    #[strum(to_string = "served_p50_ms")]
    ServedP50,
    #[strum(to_string = "cpu_cores")]
    Cpu,
    #[strum(to_string = "cpu_throttled")]
    Throttled,
    #[strum(to_string = "memory_mb")]
    Memory,
}

/// One service's figures for one time. NaN is unknown, and takes half the room of an `Option`.
pub type Values = [f64; Figure::COUNT];
pub const UNKNOWN: Values = [f64::NAN; Figure::COUNT];

/// What Grafana and Kibana put after a shortened number.
const MAGNITUDES: [(&str, f64); 5] = [
    ("mil", 1e6),
    ("bil", 1e9),
    ("k", 1e3),
    ("m", 1e6),
    ("b", 1e9),
];

impl Figure {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn names() -> String {
        Self::VARIANTS.join(", ")
    }

    pub fn is_latency(self) -> bool {
        matches!(
            self,
            Self::Mean | Self::P50 | Self::P95 | Self::P99 | Self::ServedP50
        )
    }

    /// Err says what it may be.
    pub fn check(self, value: f64) -> Result<(), &'static str> {
        let (most, hint) = match self {
            // Prometheus extrapolates each `rate` by itself, so a share of two can pass 1.
            Self::ErrorRate | Self::Throttled => (
                1.25,
                "it runs from 0 to 1; for a percentage, put % in the title or the cell",
            ),
            _ => (1e15, "it runs from 0 to 1e15; leave an unknown one empty"),
        };
        (value.is_nan() || (0.0..=most).contains(&value))
            .then_some(())
            .ok_or(hint)
    }

    pub fn times(self, factor: f64) -> Scale {
        Scale {
            figure: self,
            factor,
        }
    }

    /// `unit` is in lower case, with no spaces. A rate turns a count into another figure.
    pub fn in_unit(self, unit: &str) -> Option<Scale> {
        match self {
            Self::Requests | Self::RequestRate => {
                let seconds = match unit {
                    "count" | "req" | "reqs" | "requests" => {
                        return Some(Self::Requests.times(1.0));
                    }
                    "rps" | "qps" | "tps" | "reqps" | "ops" => 1.0,
                    "rpm" | "tpm" => 60.0,
                    _ => {
                        let (what, period) = unit.split_once('/').or(unit.split_once("per"))?;
                        matches!(what, "" | "c" | "req" | "reqs" | "requests" | "ops")
                            .then_some(())?;
                        milliseconds(period)? / 1e3
                    }
                };
                Some(Self::RequestRate.times(1.0 / seconds))
            }
            Self::ErrorRate | Self::ErrorCount => match unit {
                "%" | "percent" | "percentage" | "pct" => Some(Self::ErrorRate.times(0.01)),
                "ratio" | "share" | "fraction" => Some(Self::ErrorRate.times(1.0)),
                "count" => Some(Self::ErrorCount.times(1.0)),
                _ => None,
            },
            Self::Cpu | Self::Throttled => match (self, unit) {
                (_, "%" | "percent") => Some(self.times(0.01)),
                (Self::Cpu, "core" | "cores") => Some(self.times(1.0)),
                (Self::Cpu, "m" | "millicores") => Some(self.times(1e-3)),
                _ => None,
            },
            // Tools disagree on whether a kB has 1,000 bytes, and only the change matters here.
            Self::Memory => {
                let prefix = unit
                    .strip_suffix("bytes")
                    .or(unit.strip_suffix('b'))?
                    .trim_end_matches('i');
                let power = ["", "k", "m", "g", "t"]
                    .iter()
                    .position(|&it| it == prefix)?;
                Some(self.times(1024_f64.powi(power as i32 - 2)))
            }
            _ => Some(self.times(milliseconds(unit)?)),
        }
    }

    /// The scale of a cell that ends in `suffix`, such as `ms`, `K` or `K req/s`, in a column whose
    /// own is `column`.
    pub fn in_cell(self, suffix: &str, column: Option<Scale>) -> Option<Scale> {
        if suffix.is_empty() {
            return column;
        }
        let suffix = suffix.to_lowercase().replace(char::is_whitespace, "");
        self.in_unit(&suffix).or_else(|| {
            MAGNITUDES.iter().find_map(|(word, magnitude)| {
                let scale = match suffix.strip_prefix(word)? {
                    "" => column?,
                    unit => self.in_unit(unit)?,
                };
                Some(scale.figure.times(scale.factor * magnitude))
            })
        })
    }
}

pub fn milliseconds(unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" | "nanos" | "nanosecond" | "nanoseconds" => 1e-6,
        "us" | "µs" | "μs" | "micros" | "microsecond" | "microseconds" => 1e-3,
        "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e3,
        "m" | "min" | "mins" | "minute" | "minutes" => 6e4,
        "h" | "hour" | "hours" => 3.6e6,
        _ => return None,
    })
}

/// Turns a number as written into a figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub figure: Figure,
    factor: f64,
}

impl Scale {
    pub fn apply(self, number: f64) -> f64 {
        // 0.01 has no exact binary form, and 100 has.
        if self.factor < 1.0 {
            number / self.factor.recip().round()
        } else {
            number * self.factor
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Figure::*;

    #[test]
    fn a_cell_is_scaled_by_its_own_unit_or_else_by_its_columns() {
        for (column, suffix, expected) in [
            (P95, "s", Some((P95, 3000.0))),
            (P95, "µs", Some((P95, 0.003))),
            (P95, "ms", Some((P95, 3.0))),
            (P95, "mins", Some((P95, 180_000.0))),
            (P95, "K", Some((P95, 3000.0))),
            (P95, "%", None),
            (ErrorRate, "%", Some((ErrorRate, 0.03))),
            (ErrorRate, "req/s", None),
            (Requests, "Mil", Some((Requests, 3e6))),
            (Requests, "K req/s", Some((RequestRate, 3000.0))),
            (Requests, "ops/min", Some((RequestRate, 0.05))),
            (Requests, "MB/s", None),
            (Memory, "GiB", Some((Memory, 3072.0))),
            (Cpu, "m", Some((Cpu, 0.003))),
            (RequestRate, "k", Some((RequestRate, 3000.0))),
        ] {
            let scale = column.in_cell(suffix, Some(column.times(1.0)));
            let read = scale.map(|scale| (scale.figure, scale.apply(3.0)));
            assert_eq!(read, expected, "{suffix}");
        }
    }
}

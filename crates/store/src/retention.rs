//! Rolls seconds up into minutes, and lets old minutes go. Incidents stay for ever.

use std::ops::Range;
use std::time::Duration;

use duckdb::Connection;
use jiff::Timestamp;

use super::{Store, time_literal};

/// Each transaction covers this much, so that none holds much memory.
const CHUNK_SECONDS: i64 = 600;
const HOUR: i64 = 3600;
pub const TIDY_EVERY: Duration = Duration::from_mins(10);
/// Longer than a second can wait for the disk, and than a step of the clock goes unnoticed here.
const SETTLING_SECONDS: i64 = TIDY_EVERY.as_secs() as i64 + 300;

/// A coarser copy of a series, so that long ranges are quick. It grows by whole hours.
pub(super) struct Sums {
    table: &'static str,
    pub series: &'static str,
    /// The seconds that one row covers. They divide an hour.
    pub period: i64,
    merged: fn(period: i64, source: &str) -> String,
}

pub(super) const REQUEST_SUMS: Sums = Sums {
    table: "request_hours",
    series: "request_series",
    period: HOUR,
    merged: merged_requests,
};
pub(super) const SERVICE_SUMS: Sums = Sums {
    table: "service_sums",
    series: "service_series",
    period: 300,
    merged: merged_services,
};
pub(super) const SIGNAL_SUMS: Sums = Sums {
    table: "signal_sums",
    series: "signal_series",
    period: 300,
    merged: merged_signals,
};

impl Store {
    /// The Unix seconds that the table covers.
    fn summed(&self, sums: &Sums) -> anyhow::Result<Option<Range<i64>>> {
        let sql = format!(
            "SELECT epoch(min(time))::BIGINT, epoch(max(time))::BIGINT FROM {}",
            sums.table
        );
        let (first, last): (Option<i64>, Option<i64>) =
            self.connection()?
                .query_row(&sql, [], |row| row.try_into())?;
        Ok(first
            .zip(last)
            .map(|(first, last)| first..(last / HOUR + 1) * HOUR))
    }

    /// The Unix seconds of the summed periods that lie wholly within a range.
    pub(super) fn summed_within(
        &self,
        sums: &Sums,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Option<Range<i64>>> {
        let within = self.summed(sums)?.map(|summed| {
            summed
                .start
                .max((from.as_second() / sums.period + 1) * sums.period)
                ..summed.end.min(to.as_second() / sums.period * sums.period)
        });
        Ok(within.filter(|within| !within.is_empty()))
    }

    /// A range of the series in SQL, read from the sums wherever they cover it.
    pub(super) fn quickest(
        &self,
        sums: &Sums,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<String> {
        let Sums { table, series, .. } = sums;
        Ok(match self.summed_within(sums, from, to)? {
            Some(Range { start, end }) => format!(
                "(FROM {series} WHERE time < to_timestamp({start})
                  UNION ALL FROM {table} WHERE time >= to_timestamp({start}) AND time < to_timestamp({end})
                  UNION ALL FROM {series} WHERE time >= to_timestamp({end}))"
            ),
            None => (*series).to_owned(),
        })
    }

    fn sum(&self, sums: &Sums, now: Timestamp) -> anyhow::Result<()> {
        let (table, series, connection) = (sums.table, sums.series, self.connection_to_write()?);
        let settled_until = (now.as_second() - SETTLING_SECONDS) / HOUR * HOUR;
        // A clock that was set back adds rows to hours that are already summed.
        connection.execute_batch(&format!(
            "DELETE FROM {table} WHERE time >= to_timestamp({settled_until})"
        ))?;
        let summed_until = self.summed(sums)?.map_or(0, |summed| summed.end);
        let mut unsummed = connection.prepare(&format!(
            "SELECT DISTINCT epoch_ms(time) // {HOUR}000 * {HOUR} AS hour FROM {series}
             WHERE time >= to_timestamp({summed_until}) AND time < to_timestamp({settled_until}) ORDER BY hour"
        ))?;
        for hour in unsummed.query_map([], |row| row.get::<_, i64>(0))? {
            let hour = hour?;
            let source = format!(
                "{series} WHERE time >= to_timestamp({hour}) AND time < to_timestamp({hour} + {HOUR})"
            );
            connection.execute_batch(&format!(
                "INSERT INTO {table} {}",
                (sums.merged)(sums.period, &source)
            ))?;
            self.checkpoint_if_due();
        }
        Ok(())
    }

    pub fn tidy(&self, now: Timestamp) -> anyhow::Result<()> {
        self.archive()?;
        for sums in [REQUEST_SUMS, SERVICE_SUMS, SIGNAL_SUMS] {
            self.sum(&sums, now)?;
        }
        let whole_minute_before =
            |age: Duration| (now.as_second() - age.as_secs() as i64) / 60 * 60;
        let cutoff = whole_minute_before(self.settings.keep_seconds);
        let connection = self.connection_to_write()?;
        // After the clock was set back, the same minutes must be rolled up again.
        connection.execute_batch(&format!(
            "UPDATE daemon_state SET value = '{cutoff}' WHERE key = 'rolled_until' AND try_cast(value AS BIGINT) > {cutoff}"
        ))?;
        let mut rolled_until: i64 = self.state("rolled_until")?.unwrap_or(0);
        loop {
            let next: Option<i64> = connection.query_row(
                "SELECT epoch_ms(min(time)) // 60000 * 60 FROM host WHERE time >= to_timestamp(?)",
                [rolled_until],
                |row| row.get(0),
            )?;
            let Some(from) = next.filter(|&from| from < cutoff) else {
                break;
            };
            rolled_until = cutoff.min(from + CHUNK_SECONDS);
            roll_up(&connection, from, rolled_until)?;
            self.checkpoint_if_due();
        }

        let expired = time_literal(Timestamp::from_second(whole_minute_before(
            self.settings.keep_minutes,
        ))?);
        for table in [
            "request_seconds",
            "request_minutes",
            "request_hours",
            "service_seconds",
            "service_minutes",
            "service_sums",
            "signal_seconds",
            "signal_minutes",
            "signal_sums",
            "call_seconds",
            "call_minutes",
            "slow_records",
            "events",
            "evaluations",
            "host",
        ] {
            connection.execute_batch(&format!("DELETE FROM {table} WHERE time < {expired}"))?;
        }
        self.checkpoint_after_tidying();
        Ok(())
    }
}

fn roll_up(connection: &Connection, from: i64, to: i64) -> anyhow::Result<()> {
    let (since, until) = (
        time_literal(Timestamp::from_second(from)?),
        time_literal(Timestamp::from_second(to)?),
    );
    // An incident's services keep their seconds from five minutes before it to five after,
    // for at most its first hour.
    let kept = format!(
        "SELECT unnest(affected::VARCHAR[]) AS kept_service, opened_at - INTERVAL 5 MINUTE AS kept_from,
             least(closed_at, opened_at + INTERVAL 1 HOUR) + INTERVAL 5 MINUTE AS kept_to
         FROM incident_records WHERE opened_at BETWEEN {since} - INTERVAL 2 HOUR AND {until} + INTERVAL 5 MINUTE"
    );
    let due = |column: &str| {
        format!(
            "time >= {since} AND time < {until} AND NOT EXISTS
             (FROM ({kept}) WHERE kept_service = {column} AND time BETWEEN kept_from AND kept_to)"
        )
    };
    let (by_service, by_caller) = (due("service"), due("caller"));
    let minute = start_of(60);
    let requests = merged_requests(60, &format!("request_seconds WHERE {by_service}"));
    let services = merged_services(60, &format!("service_seconds WHERE {by_service}"));
    let signals = merged_signals(60, &format!("signal_seconds WHERE {by_service}"));
    let transaction = connection.unchecked_transaction()?;
    transaction.execute_batch(&format!(
        "INSERT INTO request_minutes {requests};
         DELETE FROM request_seconds WHERE {by_service};

         INSERT INTO service_minutes {services};
         DELETE FROM service_seconds WHERE {by_service};

         INSERT INTO signal_minutes {signals};
         DELETE FROM signal_seconds WHERE {by_service};

         INSERT INTO call_minutes
         SELECT {minute}, caller, callee, external, sum(calls), sum(errors), sum(total_ms)
         FROM call_seconds WHERE {by_caller} GROUP BY ALL ORDER BY 1;
         DELETE FROM call_seconds WHERE {by_caller};

         DELETE FROM slow_records WHERE rowid IN (
             SELECT rowid FROM slow_records WHERE {by_service}
             QUALIFY row_number() OVER (PARTITION BY service, {minute} ORDER BY wait_ms DESC) > 5
         );

         DELETE FROM events WHERE {by_service};
         DELETE FROM evaluations WHERE {by_service};
         INSERT OR REPLACE INTO daemon_state VALUES ('rolled_until', '{to}')"
    ))?;
    Ok(transaction.commit()?)
}

fn start_of(period: i64) -> String {
    format!("to_timestamp(epoch_ms(time) // {period}000 * {period})")
}

/// The requests of `source`, with one row for each period and kind.
fn merged_requests(period: i64, source: &str) -> String {
    let (start, key) = (
        start_of(period),
        "time, service, method, route, status, outcome, protocol, error, failed",
    );
    format!(
        "WITH due AS (SELECT * REPLACE ({start} AS time, coalesce(error, '') AS error,
             coalesce(failed, outcome = 'error') AS failed) FROM {source}),
         totals AS (SELECT {key}, sum(count), sum(total_ms) FROM due GROUP BY ALL),
         merged AS (
             SELECT * EXCLUDE (n), sum(n) AS n FROM (
                 SELECT {key}, unnest(bucket_ms) AS ms, unnest(bucket_count) AS n FROM due
             ) GROUP BY ALL
         ),
         buckets AS (SELECT * EXCLUDE (ms, n), list(ms), list(n) FROM merged GROUP BY ALL)
         SELECT * EXCLUDE (failed) REPLACE (nullif(error, '') AS error), failed
         FROM totals JOIN buckets USING ({key}) ORDER BY time, service"
    )
}

/// The services of `source`, with one row for each period. A percentile is its worst second's.
fn merged_services(period: i64, source: &str) -> String {
    format!(
        "SELECT {}, service, sum(seconds), sum(requests), sum(errors), mean_by(mean_ms, requests),
             max(p50_ms), max(p95_ms), max(p99_ms), mean_by(own_ms, requests), max(waiting),
             mean_by(baseline_ms, seconds), mean_by(band_ms, seconds), sum(abandoned), sum(missed), sum(down_seconds)
         FROM {source} GROUP BY 1, 2 ORDER BY 1, 2",
        start_of(period)
    )
}

/// The signals of `source`, with one row for each period, service and signal.
fn merged_signals(period: i64, source: &str) -> String {
    format!(
        "SELECT {}, service, signal, pooled(signal, value, readings), sum(readings)
         FROM {source} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        start_of(period)
    )
}

//! The signals that are one number an interval. All that tells them apart comes from [`Signal::TABLE`].

use jiff::Timestamp;
use serde::Deserialize;
use sre_model::{Bad, Pooling, Signal, SignalRow};

use crate::retention::SIGNAL_SUMS;
use crate::{SignalPoint, SignalSeries, Store, literal};

/// The table's rows, as far as SQL needs them.
pub(super) fn macros() -> String {
    let names = |has: fn(&SignalRow) -> bool| {
        let rows = Signal::TABLE.iter().filter(|row| has(row));
        Vec::from_iter(rows.map(|row| literal(row.signal.name()))).join(", ")
    };
    let (averaged, worst_when_low) = (
        names(|row| row.pooling == Pooling::Mean),
        names(|row| row.bad == Bad::Low),
    );
    let spreads: String = (Signal::TABLE.iter())
        .map(|row| {
            format!(
                "WHEN {} THEN {} ",
                literal(row.signal.name()),
                row.unit.resolution()
            )
        })
        .collect();
    format!(
        "CREATE OR REPLACE MACRO pooled(signal, value, readings) AS CASE
             WHEN list_contains([{averaged}], signal) THEN weighted_avg(value, readings)
             WHEN list_contains([{worst_when_low}], signal) THEN min(value)
             ELSE max(value) END::FLOAT;
         CREATE OR REPLACE MACRO least_spread(signal) AS CASE signal {spreads}END"
    )
}

impl Store {
    /// Each signal that has a reading in the range, in the table's order.
    pub fn signals(
        &self,
        service: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> anyhow::Result<Vec<SignalSeries>> {
        #[derive(Deserialize)]
        struct Row {
            signal: String,
            points: Vec<SignalPoint>,
        }
        let (step, source) = self.in_steps(&SIGNAL_SUMS, service, from, to)?;
        let mut rows: Vec<Row> = self.rows(
            &format!(
                "SELECT signal, list_sort(list({{'time': step, 'value': value}})) AS points FROM (
                     SELECT signal, epoch_ms(time) // {step}000 * {step} AS step, pooled(signal, value, readings) AS value
                     FROM {source} GROUP BY 1, 2
                 ) GROUP BY signal"
            ),
            [],
        )?;
        let series = Signal::TABLE.iter().filter_map(|kind| {
            let found = rows
                .iter()
                .position(|row| row.signal == kind.signal.name())?;
            Some(SignalSeries {
                signal: kind.signal,
                label: kind.label,
                unit: kind.unit,
                points: rows.swap_remove(found).points,
            })
        });
        Ok(series.collect())
    }
}

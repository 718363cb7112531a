//! The columns come from a real database.

use sre_store::{Storage, Store};

use super::{code, codes, keep, table};
use crate::store::rows;

/// Each public view, and what it has a row for. The arguments of a macro are any two times.
const PUBLIC: &[(&str, &str)] = &[
    ("requests", "interval and kind of passive request"),
    ("latency_buckets", "bucket of those"),
    ("latency_percentiles(since, until)", "service"),
    ("route_latency(since, until)", "route"),
    ("slowest_routes", "route in the last hour, slowest first"),
    (
        "slowest_requests",
        "request among a service's five slowest of a minute",
    ),
    ("service_series", "interval and service, as detected"),
    ("availability", "hour and service"),
    ("availability_between(since, until)", "service"),
    ("signals", "reading of a signal, such as `cpu`"),
    ("calls", "interval, caller and callee"),
    ("call_graph", "caller and callee"),
    ("events", "ingested event or poll"),
    ("polls", "poll"),
    ("evaluations", "scored signal, as recorded"),
    ("scores", "scored signal, recomputed in SQL"),
    ("host", "second"),
    ("incidents", "incident"),
    ("incident_records", "incident, whole in `record`"),
    ("timeline", "moment"),
    ("actions", "attempt"),
    ("triggers", "trigger"),
    (
        "incident_series",
        "second of an affected service, within five minutes of the incident",
    ),
    (
        "recurrences",
        "closed incident that is no retry and no false alarm",
    ),
    (
        "action_success",
        "service and remedy, apart from false positives",
    ),
    ("model_agreement", "question to the model"),
    ("k_history", "change of `k`"),
    ("deploys", "deploy"),
    (
        "lifecycle",
        "start, stop, reload or new version of a service",
    ),
    ("changes", "change to a service"),
    (
        "change_effects(since, until)",
        "change, with up to five minutes on either side",
    ),
];

#[test]
fn views() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), &Storage::default()).unwrap();
    let described = PUBLIC.iter().map(|(name, _)| {
        let source = name.replace("since, until", "now(), now()");
        format!(
            "(SELECT string_agg('`' || column_name || '` ' || column_type, ', ') \
             FROM (DESCRIBE FROM {source})) AS \"{name}\""
        )
    });
    let described = Vec::from_iter(described).join(", ");
    let columns = rows(&store, &format!("SELECT {described}"));
    let listed = PUBLIC.iter().map(|&(name, row)| {
        let columns = columns[0][name].as_str().unwrap();
        let columns = columns.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ");
        [code(name), row.into(), columns]
    });
    let listed = table(["Name", "One row for each", "Columns"], listed);

    let all = "SELECT DISTINCT table_name FROM duckdb_columns() WHERE NOT internal ORDER BY 1";
    let all = rows(&store, all);
    let names = (all.as_array().unwrap().iter()).filter_map(|row| row["table_name"].as_str());
    let others = codes(names.filter(|&name| PUBLIC.iter().all(|public| public.0 != name)));
    keep(
        "views.md",
        &format!(
            "# Tables and views\n\n[SQL](../sql.md) says how to query them, and what the times and \
             percentiles mean.\n\n{listed}\nThese are the daemon's own, and may change: {others}.\n"
        ),
    );
}

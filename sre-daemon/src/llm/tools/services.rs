//! The tools that look at services.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::{Value, json};
use sre_model::{Health, weighted_mean};
use sre_store::Point;

use super::arguments::Arguments;
use super::{Toolbox, page};

const RECENT: Duration = Duration::from_mins(15);
const STEPS: usize = 30;

pub fn list(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let wanted = toolbox
        .overview()?
        .services
        .iter()
        .filter(|it| arguments.service.iter().all(|name| *name == it.name));
    let mut services = Vec::from_iter(wanted);
    services.sort_by_key(|it| it.state != Health::Failing);
    let rows = services.into_iter().map(|it| {
        json!({
            "service": it.name, "state": it.state, "protocol": it.protocol, "calls": it.calls, "remedies": it.remedies,
            "requests_per_s": it.figures.requests, "error_share": it.figures.error_rate, "p50_ms": it.figures.p50_ms,
            "p95_ms": it.figures.p95_ms, "own_ms": it.own_ms, "waiting_requests": it.waiting, "warning": it.warning,
            "unseen": it.hidden, "runbooks": (!it.runbooks.is_empty()).then_some(&it.runbooks),
        })
    });
    Ok(page::of(rows, arguments.offset))
}

/// With no rows, a wrong name would look like a quiet service.
fn of_service(toolbox: &Toolbox, arguments: &Arguments, rows: Vec<Value>) -> anyhow::Result<Value> {
    let is_known = toolbox
        .overview
        .iter()
        .all(|it| it.services.iter().any(|it| it.name == arguments.service()));
    ensure!(
        is_known || !rows.is_empty(),
        "there is no service called {:.80?}; see list_services",
        arguments.service()
    );
    Ok(page::of(rows.into_iter(), arguments.offset))
}

pub fn series(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let (from, to) = arguments.range(RECENT)?;
    let series = toolbox.store.series(arguments.service(), from, to)?;
    let steps = series.points.chunks(series.points.len().div_ceil(STEPS).max(1)).map(|points| {
        let mean = |value: fn(&Point) -> Option<f64>| weighted_mean(points.iter().filter_map(|it| Some((value(it)?, it.requests_per_second?))));
        let worst = |value: fn(&Point) -> Option<f64>| points.iter().filter_map(value).reduce(f64::max);
        json!({
            "time": Timestamp::from_second(points[0].time).ok(),
            "requests_per_s": weighted_mean(points.iter().filter_map(|it| Some((it.requests_per_second?, 1.0)))),
            "error_share": mean(|it| it.error_rate), "mean_ms": mean(|it| it.mean_ms), "own_ms": mean(|it| it.own_ms),
            "worst_p95_ms": worst(|it| it.p95_ms), "most_waiting": worst(|it| it.waiting),
        })
    });
    of_service(toolbox, arguments, steps.collect())
}

pub fn availability(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let mut services = toolbox.overview.iter().flat_map(|it| &it.services);
    let objective = services
        .find(|it| it.name == arguments.service())
        .and_then(|it| it.slo);
    let range = arguments.range(objective.unwrap_or_default().window)?;
    let level = toolbox
        .store
        .service_level(arguments.service(), range, objective)?;
    // A page rounds to four digits, which would make 0.99996 perfect.
    let exact = level
        .served
        .availability
        .map(|it| format!("{:.4}%", 100.0 * it));
    let mut row = json!(level);
    row["availability_exactly"] = json!(exact);
    of_service(toolbox, arguments, Vec::from_iter(exact.map(|_| row)))
}

pub fn routes(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let (from, to) = arguments.range(RECENT)?;
    let routes = toolbox.store.routes(arguments.service(), from, to)?;
    of_service(
        toolbox,
        arguments,
        routes.iter().map(|it| json!(it)).collect(),
    )
}

pub fn resources(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let (from, to) = arguments.range(RECENT)?;
    let signals = toolbox.store.signals(arguments.service(), from, to)?.into_iter().map(|signal| {
        let values = || signal.points.iter().map(|it| it.value);
        json!({
            "what": signal.label, "unit": signal.unit, "first": values().next(), "last": values().next_back(),
            "least": values().reduce(f64::min), "most": values().reduce(f64::max),
        })
    });
    let service = toolbox
        .overview
        .iter()
        .flat_map(|it| &it.services)
        .filter(|it| it.name == arguments.service());
    let limits = service.flat_map(|it| &it.limits).map(|limit| json!({"now": format!("it {}", sre_model::Shortage { limit: limit.clone(), seconds_left: None })}));
    of_service(toolbox, arguments, signals.chain(limits).collect())
}

pub fn changes(toolbox: &Toolbox, arguments: &Arguments) -> anyhow::Result<Value> {
    let (from, to) = arguments.range(Duration::from_hours(24))?;
    let changes = toolbox
        .store
        .changes(arguments.service.as_deref(), from, to)?;
    Ok(page::of(
        changes.iter().map(|it| json!(it)),
        arguments.offset,
    ))
}

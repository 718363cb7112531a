//! Measures the store with 30 generated days of 50 services: `cargo run --example month`.
//!
//! The days are generated as minutes, twice over, so that expiry replaces every row. The hours
//! after them are generated as seconds, and go through the daemon's own roll-up.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use duckdb::Connection;
use jiff::Timestamp;
use sre_daemon::api::model::IncidentFilter;
use sre_daemon::config::Storage;
use sre_daemon::store::{Contact, Store};

const SERVICES: u32 = 50;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const DAYS: i64 = 60;
/// DuckDB frees space by the row group, and one holds up to two days of these minutes.
const HOURS_ROLLED: i64 = 96;

/// Each service has two routes of ten buckets, one callee, and in seconds one poll and four signals.
fn generate(data: &Path, from: i64, to: i64, step: i64) -> Result<()> {
    let (unit, rate) = (if step == 1 { "seconds" } else { "minutes" }, 50 * step);
    let connection = Connection::open(data.join("db/sre.duckdb"))?;
    connection.execute_batch(&format!(
        "SELECT setseed(0.5);
         CREATE TEMP VIEW grid AS SELECT to_timestamp({from} + range // {SERVICES} * {step}) AS time,
             's' || range % {SERVICES} AS service FROM range({rows});
         INSERT INTO request_{unit} SELECT time, service, 'GET', unnest(['/a', '/b/{{id}}']), 200, 'ok', 'http', NULL,
             {rate}, {rate} * (5 + random()), list_transform(range(10), lambda i: exp((220 + 2 * i + epoch_ms(time) // 1000 % 7) / 26) / 1000),
             list_transform(range(10), lambda i: {rate} // 10) FROM grid;
         INSERT INTO service_{unit} SELECT time, service, {step}, 2 * {rate}, 0, 5 + random(), 5 + random(), 9 + random(),
             12 + random(), 2 + random(), 0, 9 + random(), 20 + random() FROM grid;
         INSERT INTO call_{unit} SELECT time, service, 's0', false, {rate}, 0, {rate} * random() FROM grid;
         INSERT INTO host SELECT to_timestamp(range), random(), 0, 0, 0.5, 0 FROM range({from}, {to});",
        rows = (to - from) / step * i64::from(SERVICES),
    ))?;
    if step == 1 {
        connection.execute_batch(
            "INSERT INTO events SELECT time, service, hex(hash(time, service)), '/health', random(), 200, 0, false, NULL, 'poller', '1' FROM grid;
             INSERT INTO evaluations SELECT time, service, unnest(['latency', 'errors', 'waiting', 'surge']), random(), 0.5, 0.1, random(), true, 60 FROM grid",
        )?;
    }
    Ok(())
}

/// The file keeps most freed blocks for reuse, so its size alone hides the trend.
fn disk_use(data: &Path) -> Result<String> {
    let file = data.join("db/sre.duckdb");
    let in_use: i64 = Connection::open(&file)?.query_row(
        "SELECT used_blocks * block_size FROM pragma_database_size()",
        [],
        |row| row.get(0),
    )?;
    let size = file.metadata()?.len();
    Ok(format!("{} MB, {} in use", size >> 20, in_use >> 20))
}

fn median_ms<T>(mut query: impl FnMut() -> Result<T>) -> Result<u128> {
    let mut times = Vec::new();
    for _ in 0..5 {
        let started = Instant::now();
        query()?;
        times.push(started.elapsed().as_millis());
    }
    times.sort_unstable();
    Ok(times[2])
}

fn start_up(folder: &Path) -> Result<Duration> {
    let services: String = (0..SERVICES)
        .map(|number| format!("[[service]]\nname = 's{number}'\n"))
        .collect();
    let config = folder.join("sre.toml");
    std::fs::write(
        &config,
        format!("listen = '127.0.0.1:0'\n[probe]\nenabled = false\n{services}"),
    )?;
    let program = std::env::current_exe()?.with_file_name("../sre-daemon");
    let started = Instant::now();
    let mut daemon = Command::new(program)
        .args(["run", "--config"])
        .arg(config)
        .stderr(Stdio::null())
        .spawn()?;
    while Contact::read(&folder.join("data")).is_err() {
        anyhow::ensure!(daemon.try_wait()?.is_none(), "the daemon did not start");
        std::thread::sleep(Duration::from_millis(10));
    }
    let elapsed = started.elapsed();
    daemon.kill()?;
    daemon.wait()?;
    Ok(elapsed)
}

fn main() -> Result<()> {
    let (folder, settings) = (tempfile::tempdir()?, Storage::default());
    let data = folder.path().join("data");
    let now = Timestamp::now();
    let end = now.as_second() / 60 * 60;
    let (first_hour, kept) = (
        end - HOURS_ROLLED * HOUR,
        settings.keep_seconds.as_secs() as i64,
    );
    Store::open(&data, &settings)?;
    let first_second = first_hour - kept;
    Connection::open(data.join("db/sre.duckdb"))?.execute(
        "INSERT INTO daemon_state VALUES ('rolled_until', ?)",
        [first_second.to_string()],
    )?;
    for day in 1..=DAYS {
        let until = first_second - (DAYS - day) * DAY;
        generate(&data, until - DAY, until, 60)?;
        Store::open(&data, &settings)?.tidy(Timestamp::from_second(until)?)?;
        if day % 5 == 0 {
            println!("day {day}: {}", disk_use(&data)?);
        }
    }
    generate(&data, first_second, first_hour, 1)?;

    for hour in 1..=HOURS_ROLLED {
        let until = first_hour + hour * HOUR;
        generate(&data, until - HOUR, until, 1)?;
        let started = Instant::now();
        Store::open(&data, &settings)?.tidy(Timestamp::from_second(until)?)?;
        let elapsed = started.elapsed();
        println!(
            "hour {hour}: {}, rolled up in {elapsed:.1?}",
            disk_use(&data)?
        );
    }

    println!("start-up: {:.2?}", start_up(folder.path())?);
    let store = Store::open(&data, &settings)?;
    for (range, seconds) in [
        ("15 minutes", 900),
        ("6 hours", 6 * HOUR),
        ("1 day", DAY),
        ("7 days", 7 * DAY),
        ("30 days", 30 * DAY),
    ] {
        let from = Timestamp::from_second(end - seconds)?;
        let (series, routes) = (
            median_ms(|| store.series("s7", from, now))?,
            median_ms(|| store.routes("s7", from, now))?,
        );
        println!("{range}: series {series} ms, routes {routes} ms");
    }
    println!(
        "incidents: {} ms",
        median_ms(|| store.incidents(&IncidentFilter::default(), 200))?
    );
    Ok(())
}

//! Measures the store with 30 generated days of 50 services: `cargo run --example month`.
//!
//! Six hours of seconds go through the daemon's own roll-up, and what it leaves is repeated for
//! 60 days, so that expiry replaces every row. The hours after them are all seconds again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use duckdb::Connection;
use jiff::Timestamp;
use sre_store::{Contact, IncidentFilter, Storage, Store};

const SERVICES: u32 = 50;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const DAYS: i64 = 60;
/// Each has one incident, whose three services keep their seconds.
const PERIOD: i64 = 6 * HOUR;
/// DuckDB frees space by the row group, and one holds up to two days of these minutes.
const HOURS_ROLLED: i64 = 96;

const SERIES: &str = "request_seconds request_minutes request_hours service_seconds service_minutes
    service_sums call_seconds call_minutes events evaluations host";

fn execute(data: &Path, sql: &str) -> Result<()> {
    Ok(Connection::open(data.join("db/sre.duckdb"))?.execute_batch(sql)?)
}

/// Each service has two routes of ten buckets, one callee, one poll and four signals.
fn add_hour(data: &Path, from: i64) -> Result<()> {
    let sql = format!(
        "SELECT setseed(0.5);
         CREATE TEMP VIEW grid AS SELECT to_timestamp({from} + range // {SERVICES}) AS time,
             's' || range % {SERVICES} AS service FROM range({HOUR} * {SERVICES});
         INSERT INTO request_seconds SELECT time, service, 'GET', unnest(['/a', '/b/{{id}}']), 200, 'ok', 'http', NULL,
             50, 50 * (5 + random()), list_transform(range(10), lambda i: exp((220 + 2 * i + epoch_ms(time) // 1000 % 7) / 26) / 1000),
             list_transform(range(10), lambda i: 5), false FROM grid;
         INSERT INTO service_seconds SELECT time, service, 1, 100, 0, 5 + random(), 5 + random(), 9 + random(),
             12 + random(), 2 + random(), 0, 9 + random(), 20 + random(), 0, 0, 0 FROM grid;
         INSERT INTO call_seconds SELECT time, service, 's0', false, 50, 0, 50 * random() FROM grid;
         INSERT INTO host SELECT to_timestamp(range), random(), 0, 0, 0.5, 0 FROM range({from}, {from} + {HOUR});
         INSERT INTO events SELECT time, service, hex(hash(time, service)), '/health', random(), 200, 0, false, NULL, 'poller', '1' FROM grid;
         INSERT INTO evaluations SELECT time, service, unnest(['latency', 'errors', 'waiting', 'surge']), random(), 0.5, 0.1, random(), true, 60 FROM grid"
    );
    execute(data, &sql)
}

/// Copies the real incident in the tests' data folder into the period that starts at `from`.
fn add_incident(data: &Path, real: &Path, from: i64) -> Result<()> {
    let sql = format!(
        "ATTACH '{}/data/db/sre.duckdb' AS real (READ_ONLY);
         INSERT INTO incident_records SELECT * REPLACE ({from} // {PERIOD} AS id, 's7' AS root_cause,
             to_timestamp({from} + 1800) AS opened_at, to_timestamp({from} + 1860) AS closed_at,
             to_json(['s7', 's8', 's9']) AS affected) FROM real.incident_records",
        real.display()
    );
    execute(data, &sql)
}

fn repeat_period_before(data: &Path, from: i64) -> Result<()> {
    let copies = SERIES.split_whitespace().map(|table| {
        format!(
            "INSERT INTO {table} SELECT * REPLACE (to_timestamp(epoch(time) + {PERIOD}) AS time)
             FROM {table} WHERE time >= to_timestamp({from} - {PERIOD});"
        )
    });
    let rolled =
        format!("INSERT OR REPLACE INTO daemon_state VALUES ('rolled_until', {from} + {PERIOD})");
    execute(data, &(copies.collect::<String>() + &rolled))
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
        format!("data_dir = 'data'\nlisten = '127.0.0.1:0'\n[probe]\nenabled = false\n{services}"),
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
    let real = tempfile::tempdir()?;
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/schemas/1.tar.gz");
    let mut unpack = Command::new("tar");
    unpack.args(["-xf", archive]).current_dir(&real);
    anyhow::ensure!(unpack.status()?.success(), "cannot unpack {archive}");

    let tidy = |now| Store::open(&data, &settings)?.tidy(Timestamp::from_second(now)?);
    let (end, kept) = (
        Timestamp::now().as_second() / HOUR * HOUR,
        settings.keep_seconds.as_secs() as i64,
    );
    let first_second = end - HOURS_ROLLED * HOUR;
    let start = first_second - DAYS * DAY;
    Store::open(&data, &settings)?;
    for from in (start..first_second).step_by(PERIOD as usize) {
        add_incident(&data, real.path(), from)?;
        if from == start {
            (0..PERIOD / HOUR).try_for_each(|hour| add_hour(&data, from + hour * HOUR))?;
            tidy(from + PERIOD + kept)?;
        } else {
            repeat_period_before(&data, from)?;
        }
        let age = from + PERIOD - start;
        if age % DAY == 0 {
            // An hour later, when all of the period has settled.
            tidy(from + PERIOD + HOUR)?;
        }
        if age % (5 * DAY) == 0 {
            println!("day {}: {}", age / DAY, disk_use(&data)?);
        }
    }
    for hour in 1..=HOURS_ROLLED {
        let from = first_second + (hour - 1) * HOUR;
        if (from - start) % PERIOD == 0 {
            add_incident(&data, real.path(), from)?;
        }
        add_hour(&data, from)?;
        let started = Instant::now();
        tidy(from + HOUR)?;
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
        ("15 hours", 15 * HOUR),
        ("1 day", DAY),
        ("7 days", 7 * DAY),
        ("30 days", 30 * DAY),
    ] {
        let (from, to) = (
            Timestamp::from_second(end - seconds)?,
            Timestamp::from_second(end)?,
        );
        let (series, routes) = (
            median_ms(|| store.series("s7", from, to))?,
            median_ms(|| store.routes("s7", from, to))?,
        );
        println!("{range}: series {series} ms, routes {routes} ms");
    }
    println!(
        "incidents {} ms, recurrences {} ms",
        median_ms(|| store.incidents(&IncidentFilter::default(), 200))?,
        median_ms(|| store.recurrences())?
    );
    Ok(())
}

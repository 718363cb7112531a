//! The load generators.

use std::fs;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};

use super::rig::{CHURNING, HTTP, MYSQL, POSTGRES, REDIS, Rig, number_after};
use crate::shell::Run;

pub const RATE: u64 = 10_000;
/// For each service.
const CONNECTIONS: u64 = 100;

/// What a generator says of its own run.
pub struct Sent {
    pub requests: f64,
    pub p99_us: Option<f64>,
    pub per_second: Option<f64>,
}

impl Sent {
    fn counted(requests: f64) -> Self {
        Self {
            requests,
            p99_us: None,
            per_second: None,
        }
    }
}

pub fn url(scheme: &str, port: u16) -> String {
    format!("{scheme}://127.0.0.1:{port}/orders/42")
}

/// [`RATE`] requests a second in all, shared among the targets. Each is h2load's last arguments.
pub fn steady(rig: &Rig, targets: &[String], seconds: u64) -> Result<Sent> {
    let share = RATE / targets.len() as u64;
    let (each, count) = (share / CONNECTIONS, share * seconds);
    let start = |(index, target): (usize, &String)| {
        let line = format!(
            "h2load -c {CONNECTIONS} --rps {each} -n {count} --log-file log{index} {target}"
        );
        rig.command(&line).stdout(Stdio::null()).spawn()
    };
    let generators: Vec<Child> = targets
        .iter()
        .enumerate()
        .map(start)
        .collect::<Result<_, _>>()?;

    let mut latencies_us: Vec<u64> = Vec::new();
    for (index, mut generator) in generators.into_iter().enumerate() {
        ensure!(generator.wait()?.success(), "h2load failed");
        let log = rig.folder.path().join(format!("log{index}"));
        let lines = fs::read_to_string(&log)?;
        let answered = lines.lines().filter_map(|line| line.split_once("\t200\t"));
        latencies_us.extend(answered.filter_map(|(_, us)| us.parse::<u64>().ok()));
        fs::remove_file(log)?;
    }
    let answered = latencies_us.len();
    ensure!(
        answered as u64 == RATE * seconds,
        "only {answered} requests were answered"
    );
    Ok(Sent {
        p99_us: Some(*latencies_us.select_nth_unstable(answered * 99 / 100).1 as f64),
        ..Sent::counted(answered as f64)
    })
}

/// A hundred a second, over ten connections.
pub fn downloads(rig: &Rig, url: &str, seconds: u64) -> Result<Sent> {
    let report = rig
        .command(&format!(
            "h2load -c 10 --rps 10 -n {} --h1 {url}",
            100 * seconds
        ))
        .read()?;
    Ok(Sent::counted(number_after(&report, "status codes:")?))
}

pub fn saturating(rig: &Rig, seconds: u64) -> Result<Sent> {
    wrk(rig, &format!("-d {seconds} {}", url("http", HTTP)))
}

/// Nearly [`RATE`] requests a second. Unlike h2load, wrk connects again when the server closes.
pub fn paced(rig: &Rig, url: &str, seconds: u64) -> Result<Sent> {
    rig.write("pace.lua", "function delay() return 10 end")?;
    wrk(rig, &format!("-d {seconds} -s pace.lua {url}"))
}

/// Nearly [`RATE`] requests a second for ever new paths, on connections that last for ten.
pub fn churning(rig: &Rig, seconds: u64) -> Result<Sent> {
    let script = r#"
        function delay() return 10 end
        function request()
            local word = string.gsub("......", ".", function() return string.char(math.random(103, 122)) end)
            return wrk.format("GET", "/users/" .. word .. "/orders/" .. math.random(1000000))
        end"#;
    rig.write("churn.lua", script)?;
    wrk(
        rig,
        &format!("-d {seconds} -s churn.lua {}", url("http", CHURNING)),
    )
}

fn wrk(rig: &Rig, arguments: &str) -> Result<Sent> {
    let report = rig
        .command(&format!("wrk -t 1 -c {CONNECTIONS} {arguments}"))
        .read()?;
    let summary = report.lines().find(|line| line.contains("requests in"));
    Ok(Sent {
        per_second: Some(number_after(&report, "Requests/sec:")?),
        ..Sent::counted(number_after(summary.context("wrk gave no summary")?, " ")?)
    })
}

/// As fast as it goes, since redis-benchmark cannot hold a rate.
pub fn redis(rig: &Rig, seconds: u64) -> Result<Sent> {
    let count = RATE * seconds;
    rig.command(&format!(
        "redis-benchmark -p {REDIS} -n {count} -t set --csv"
    ))
    .read()?;
    Ok(Sent::counted(count as f64))
}

pub fn postgres(rig: &Rig, seconds: u64) -> Result<Sent> {
    rig.write("query.sql", "SELECT 1;")?;
    let each = RATE * seconds / 10;
    let line = format!(
        "pgbench -h 127.0.0.1 -p {POSTGRES} -U postgres -n -f query.sql -c 10 -R {RATE} -t {each} postgres"
    );
    let report = rig.command(&line).read()?;
    let done = number_after(&report.replace('/', " "), "actually processed:")?;
    Ok(Sent::counted(done))
}

/// As fast as it goes, since mariadb-slap cannot hold a rate.
pub fn mysql(rig: &Rig, seconds: u64) -> Result<Sent> {
    let count = RATE * seconds;
    rig.write("query.sql", "SELECT 1")?;
    let options =
        "--no-defaults --host=127.0.0.1 --user=root --create-schema=mysql --query=query.sql";
    rig.command(&format!(
        "mariadb-slap {options} --port={MYSQL} --concurrency=10 --number-of-queries={count}"
    ))
    .read()?;
    Ok(Sent::counted(count as f64))
}

//! What the daemon costs with no traffic: for its polls, for discovery and processes, and for logs.

use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::observer::start_daemon;
use super::rig::{HTTP, Rig, Running};

const SETTLING: Duration = Duration::from_secs(6);
const LINES_A_SECOND: u64 = 50_000;

/// One nginx for each service.
fn servers(rig: &Rig, count: u16, workers: u16) -> Result<Vec<Running>> {
    let start = |port| {
        let server = format!("server {{ listen {port}; return 200; }}");
        rig.write(&format!("{port}.conf"), &format!("daemon off; pid {port}.pid; worker_processes {workers}; events {{}} http {{ access_log off; {server} }}"))?;
        rig.serve(&format!("nginx -e stderr -p \"$PWD\" -c {port}.conf"), port)
    };
    (HTTP..HTTP + count).map(start).collect()
}

fn polled(count: u16) -> String {
    let table = |port| {
        format!("[[service]]\nname = 'port{port}'\naddress = '127.0.0.1:{port}'\nhealth = '/'\n")
    };
    (HTTP..HTTP + count).map(table).collect()
}

/// `each_second` runs outside the daemon.
fn measure(
    rig: &Rig,
    label: &str,
    tables: &str,
    seconds: u64,
    mut each_second: impl FnMut() -> Result<()>,
) -> Result<()> {
    let daemon = start_daemon(rig, tables)?;
    sleep(SETTLING);
    let (began, before) = (Instant::now(), daemon.cpu_us()?);
    for second in 1..=seconds {
        each_second()?;
        sleep((began + Duration::from_secs(second)).saturating_duration_since(Instant::now()));
    }
    println!(
        "| {label} | {:.1}% |",
        (daemon.cpu_us()? - before) / began.elapsed().as_secs_f64() / 1e4
    );
    Ok(())
}

pub fn run(rig: &Rig, seconds: u64) -> Result<()> {
    println!("\n| At rest | Of a core |\n|---|---:|");
    measure(rig, "nothing to discover", "", seconds, || Ok(()))?;
    for count in [20, 200] {
        let _servers = servers(rig, count, 1)?;
        measure(
            rig,
            &format!("{count} polled services"),
            &polled(count),
            seconds,
            || Ok(()),
        )?;
    }
    {
        let _servers = servers(rig, 50, 9)?;
        measure(
            rig,
            "50 discovered services with 500 processes",
            "",
            seconds,
            || Ok(()),
        )?;
    }
    let mut log = File::create(rig.folder.path().join("flood.log"))?;
    let line = |n| {
        format!(
            "2026-01-02T03:04:05.{n:06}Z INFO served order {n} of customer {} from 10.0.0.{} in {} ms\n",
            n * 7,
            n % 250,
            n % 90
        )
    };
    let lines = String::from_iter((0..LINES_A_SECOND).map(line));
    let tables = "[[service]]\nname = 'loud'\nlogs = ['flood.log']\n";
    measure(
        rig,
        &format!("{LINES_A_SECOND} log lines a second"),
        tables,
        seconds,
        || Ok(log.write_all(lines.as_bytes())?),
    )
}

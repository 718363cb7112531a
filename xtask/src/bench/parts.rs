//! The experiments. Each prints Markdown tables.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::load::{self, RATE, Sent, url};
use super::observer::{Cost, Observer, time_bpf_programs};
use super::rig::{
    CHURNING, CLOSING, FASTCGI, FILES, GO_TLS, HTTP, HTTP2, HTTPS, MAX_SERVICES, MYSQL, PHP_FRONT,
    POSTGRES, REDIS, Rig,
};
use crate::shell::say;

type Column = (&'static str, usize, fn(&Cost) -> Option<f64>);

const BPF: Column = ("BPF µs", 2, |cost| Some(cost.bpf_us));
const PROCESS: Column = ("Process µs", 2, |cost| Some(cost.process_us));
const TOTAL: Column = ("Both µs", 2, |cost| Some(cost.bpf_us + cost.process_us));
const SERVER: Column = ("Server µs", 2, |cost| Some(cost.server_us));
const P99: Column = ("p99 µs", 0, |cost| cost.sent.p99_us);
const THROUGHPUT: Column = ("Requests/s", 0, |cost| cost.sent.per_second);
const PEAK: Column = ("Peak MB", 0, |cost| Some(cost.peak_mb));
const CPU_COLUMNS: &[Column] = &[BPF, PROCESS, TOTAL, SERVER, P99, PEAK];

/// A label and its runs.
type Row = (String, Vec<Cost>);

fn median(runs: &[Cost], (_, _, figure): Column) -> f64 {
    let mut figures: Vec<f64> = runs.iter().filter_map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Medians over the runs, and sums of the counts.
fn print_table(title: &str, columns: &[Column], rows: &[Row]) {
    let names: String = columns
        .iter()
        .map(|(name, ..)| format!(" {name} |"))
        .collect();
    println!("\n{title}\n\n| |{names} Sent | Counted | Events lost |");
    println!("|---|{}", "---:|".repeat(columns.len() + 3));
    for (label, runs) in rows {
        let cell = |&column: &Column| match median(runs, column) {
            figure if figure > 0.0 => format!(" {figure:.0$} |", column.1),
            _ => " |".to_owned(),
        };
        let cells: String = columns.iter().map(cell).collect();
        let sum = |figure: fn(&Cost) -> f64| runs.iter().map(figure).sum::<f64>();
        let (sent, counted, lost) = (
            sum(|c| c.sent.requests),
            sum(|c| c.counted),
            sum(|c| c.lost),
        );
        println!("| {label} |{cells} {sent} | {counted} | {lost} |");
    }
}

fn http1(port: u16) -> String {
    format!("--h1 {}", url("http", port))
}

pub fn against_httpry(rig: &Rig, seconds: u64, rounds: u64) -> Result<()> {
    let _nginx = rig.nginx()?;
    let daemon = Observer::Daemon(&[(HTTP, "http")], "");
    let observers = [Observer::Bare, daemon, Observer::Httpry];
    let alternate = |load: &dyn Fn() -> Result<Sent>| -> Result<[Row; 3]> {
        let mut rows = observers.map(|observer| (observer.name().to_owned(), Vec::new()));
        for round in 1..=rounds {
            say(format!("Round {round} of {rounds}"));
            for (observer, (_, runs)) in observers.iter().zip(&mut rows) {
                runs.push(observer.measure(rig, load)?);
            }
        }
        Ok(rows)
    };

    let statistics = time_bpf_programs()?;
    let rows = alternate(&|| load::steady(rig, &[http1(HTTP)], seconds))?;
    drop(statistics);
    print_table(&format!("At {RATE} requests a second"), CPU_COLUMNS, &rows);
    let [bare, ours, theirs] = [0, 1, 2].map(|at| &rows[at].1);
    println!(
        "\nThe daemon uses {:.0}% of httpry's CPU. It changes p99 by {:+.0} µs, and httpry by {:+.0} µs.",
        100.0 * median(ours, TOTAL) / median(theirs, TOTAL),
        median(ours, P99) - median(bare, P99),
        median(theirs, P99) - median(bare, P99),
    );

    let rows = alternate(&|| load::saturating(rig, seconds.div_ceil(2)))?;
    print_table("At saturation", &[THROUGHPUT, PROCESS, PEAK], &rows);
    let change = |at: usize| {
        100.0 * (median(&rows[at].1, THROUGHPUT) / median(&rows[0].1, THROUGHPUT) - 1.0)
    };
    println!(
        "\nThe daemon changes throughput by {:+.1}%, and httpry by {:+.1}%.",
        change(1),
        change(2)
    );
    Ok(())
}

pub fn protocols(rig: &Rig, seconds: u64) -> Result<()> {
    let _servers = (
        rig.nginx()?,
        rig.redis()?,
        rig.postgres()?,
        rig.mariadb()?,
        rig.php()?,
        rig.caddy()?,
    );
    let _statistics = time_bpf_programs()?;
    let mut rows: Vec<Row> = Vec::new();
    for (name, port, protocol) in [
        ("HTTP/1", HTTP, "http"),
        ("HTTP/2", HTTP2, "http"),
        ("HTTPS", HTTPS, "https"),
        ("HTTPS in Go", GO_TLS, "https"),
        ("FastCGI", FASTCGI, "fastcgi"),
        ("MySQL", MYSQL, "mysql"),
        ("Redis", REDIS, "redis"),
        ("Postgres", POSTGRES, "postgres"),
        ("TCP", HTTP, "tcp"),
    ] {
        say(name);
        let load = || match port {
            REDIS => load::redis(rig, seconds),
            POSTGRES => load::postgres(rig, seconds),
            HTTP2 => load::steady(rig, &[url("http", port)], seconds),
            MYSQL => load::mysql(rig, seconds),
            FASTCGI => load::steady(rig, &[http1(PHP_FRONT)], seconds),
            HTTPS | GO_TLS => load::steady(rig, &[format!("--h1 {}", url("https", port))], seconds),
            _ => load::steady(rig, &[http1(port)], seconds),
        };
        for observer in [Observer::Bare, Observer::Daemon(&[(port, protocol)], "")] {
            rows.push((
                format!("{name}, {}", observer.name()),
                vec![observer.measure(rig, load)?],
            ));
        }
    }
    print_table("By protocol", CPU_COLUMNS, &rows);
    Ok(())
}

/// Beside `protocols`, what else changes the cost of a request.
pub fn shapes(rig: &Rig, seconds: u64) -> Result<()> {
    let _nginx = rig.nginx()?;
    let _statistics = time_bpf_programs()?;
    let mut rows: Vec<Row> = Vec::new();
    let capped = "max_overhead = 0.001";
    for (name, port, protocol, path, budget) in [
        ("Keep-alive", HTTP, "http", "", ""),
        ("A connection for each", CLOSING, "http", "", ""),
        ("1 MB, declared", FILES, "http", "/declared", ""),
        ("1 MB, chunked", FILES, "http", "/chunked", ""),
        ("Past max_overhead", HTTP, "http", "", capped),
        ("HTTPS past max_overhead", HTTPS, "https", "", capped),
    ] {
        say(name);
        let target = url(protocol, port) + path;
        let load = || match port {
            FILES => load::downloads(rig, &target, seconds),
            _ => load::paced(rig, &target, seconds),
        };
        for observer in [
            Observer::Bare,
            Observer::Daemon(&[(port, protocol)], budget),
        ] {
            rows.push((
                format!("{name}, {}", observer.name()),
                vec![observer.measure(rig, load)?],
            ));
        }
    }
    print_table("By shape", CPU_COLUMNS, &rows);
    Ok(())
}

pub fn scale(rig: &Rig, seconds: u64) -> Result<()> {
    let _nginx = rig.nginx()?;
    let _statistics = time_bpf_programs()?;
    let mut rows: Vec<Row> = Vec::new();
    for count in [1, 10, MAX_SERVICES] {
        let label = format!("{count} × 100 connections");
        say(&label);
        let ports = HTTP..HTTP + count;
        let services: Vec<(u16, &str)> = ports.clone().map(|port| (port, "http")).collect();
        let targets: Vec<String> = ports.map(http1).collect();
        for observer in [Observer::Bare, Observer::Daemon(&services, "")] {
            let cost = observer.measure(rig, || load::steady(rig, &targets, seconds))?;
            rows.push((format!("{label}, {}", observer.name()), vec![cost]));
        }
    }
    print_table(
        &format!("{RATE} requests a second over more services"),
        CPU_COLUMNS,
        &rows,
    );
    Ok(())
}

pub fn soak(rig: &Rig, seconds: u64) -> Result<()> {
    let _nginx = rig.nginx()?;
    let observing = Observer::Daemon(&[(CHURNING, "http")], "").start(rig)?;
    println!("\n| Seconds | Resident MB |\n|---:|---:|");
    let cost = observing.measure(|daemon| {
        thread::scope(|scope| {
            let load = scope.spawn(|| load::churning(rig, seconds));
            for tenth in 1..=10 {
                sleep(Duration::from_secs(seconds) / 10);
                println!(
                    "| {} | {:.1} |",
                    seconds * tenth / 10,
                    daemon.memory_mb("VmRSS:")?
                );
            }
            load.join()
                .map_err(|_| anyhow!("the load's thread panicked"))?
        })
    })?;
    let rows = [("sre-daemon".to_owned(), vec![cost])];
    print_table("Under churn", &[THROUGHPUT, PROCESS, PEAK], &rows);
    Ok(())
}

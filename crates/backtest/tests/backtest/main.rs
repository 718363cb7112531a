//! `replay` and `diagnose`, from the command line to the output.

mod causes;
mod commands;
mod exports;
mod prometheus;

use std::io::{Cursor, Read};
use std::path::Path;

use clap::Parser;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use sre_backtest::{DiagnoseArgs, ReplayArgs, diagnose, replay};

#[derive(Parser)]
enum Command {
    Replay(ReplayArgs),
    Diagnose(DiagnoseArgs),
}

const HEADER: &str = "time,service,requests,error_rate,mean_ms,p95_ms";
const CALLS: &str = "caller,callee\nweb,db\n";

fn start() -> Timestamp {
    "2024-03-21T12:00:00Z".parse().unwrap()
}

fn at(seconds: i64) -> String {
    (start() + SignedDuration::from_secs(seconds)).to_string()
}

/// Sixty samples of web and db. The db is slow in samples 40 to 44, and web waits on it.
fn rows(time: impl Fn(i64, i64) -> String) -> Vec<String> {
    let samples = (0..60).flat_map(|sample| [(sample, 0, "db"), (sample, 1, "web")]);
    samples
        .map(|(sample, place, name)| {
            let ms = 10 + 5 * place + sample % 3 + 400 * i64::from((40..45).contains(&sample));
            format!(
                "{},{name},1200,0.001,{ms}.25,{}.5",
                time(sample, place),
                ms + 20
            )
        })
        .collect()
}

fn table(rows: &[String]) -> String {
    format!("{HEADER}\n{}\n", rows.join("\n"))
}

fn minutely() -> Vec<String> {
    rows(|sample, _| at(60 * sample))
}

fn spelled(format: &str) -> String {
    let time = |sample: i64| start() + SignedDuration::from_mins(sample);
    table(&rows(|sample, _| time(sample).strftime(format).to_string()))
}

/// Runs a command with `files` as its history. A `~` is a space within a word.
fn run(words: &str, files: &[&[u8]]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path.display().to_string()
    };
    let mut line: Vec<String> = format!("sre {words}")
        .split(' ')
        .map(|word| word.replace('~', " "))
        .collect();
    if !words.contains("--calls") {
        line.push(format!("--calls={}", write("calls.csv", CALLS.as_bytes())));
    }
    line.extend(
        files
            .iter()
            .enumerate()
            .map(|(at, bytes)| write(&format!("{at}.csv"), bytes)),
    );
    // Stands in for the daemon's converter: the test's "Parquet" is CSV after the magic bytes.
    let parquet = |path: &Path| -> anyhow::Result<Box<dyn Read>> {
        Ok(Box::new(Cursor::new(std::fs::read(path)?.split_off(4))))
    };
    let mut out = Vec::new();
    let result = match Command::parse_from(line) {
        Command::Replay(args) => replay(args, &parquet, &mut out),
        Command::Diagnose(args) => diagnose(args, &parquet, &mut out),
    };
    result.map_err(|error| format!("{error:#}"))?;
    Ok(String::from_utf8(out).unwrap())
}

fn json(words: &str, files: &[&[u8]]) -> Value {
    serde_json::from_str(&run(&format!("{words} --json"), files).unwrap()).unwrap()
}

fn replayed(text: &str) -> Value {
    json("replay", &[text.as_bytes()])
}

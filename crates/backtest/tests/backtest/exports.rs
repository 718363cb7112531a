//! Files as Grafana and Kibana save them.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{json, run, start};

/// A service's minute, with a p95 in whole milliseconds.
struct Point {
    time: Timestamp,
    service: &'static str,
    ms: i64,
}

/// Four hours, in which db is slow from minute 150 to 159 and web waits on it.
fn points(start: Timestamp) -> Vec<Point> {
    let point = |minute: i64, service, own: i64| Point {
        time: start + SignedDuration::from_mins(minute),
        service,
        ms: own + minute % 3 + 1500 * i64::from((150..160).contains(&minute)),
    };
    ((0..240).flat_map(|minute| [point(minute, "db", 10), point(minute, "web", 40)])).collect()
}

fn long(header: &str, points: &[Point], line: impl Fn(&Point) -> String) -> String {
    let lines: Vec<String> = points.iter().map(line).collect();
    format!("{header}\r\n{}\r\n", lines.join("\r\n"))
}

fn wide(header: &str, cells: impl Fn(&Point) -> String) -> String {
    let line = |pair: &[Point]| {
        let time = pair[0].time.strftime("%F %T");
        format!("{time},{},{}\r\n", cells(&pair[0]), cells(&pair[1]))
    };
    let lines: String = points(start()).chunks(2).map(line).collect();
    format!("{header}\r\n{lines}")
}

fn clean(points: &[Point]) -> Value {
    let line = |p: &Point| format!("{},{},1200,0.005,{}", p.time, p.service, p.ms);
    let text = long("time,service,requests,error_rate,p95_ms", points, line);
    let incidents = json("replay", &[text.as_bytes()]);
    assert_eq!(incidents[0]["root_cause"], "db");
    incidents
}

fn formatted(point: &Point) -> String {
    match point.ms {
        ..1000 => format!("{} ms", point.ms),
        ms => format!("{} s", ms as f64 / 1e3),
    }
}

#[test]
fn each_layout_gives_the_clean_files_incidents() {
    let points = points(start());
    let rows = |header: &str, format: &str, cells: &dyn Fn(&Point) -> String| {
        long(header, &points, |p| {
            format!("{},{},{}", p.time.strftime(format), p.service, cells(p))
        })
    };
    let kibana = r#""@timestamp per minute","Top 5 values of service.name","Count of records",Errors,"95th percentile of transaction.duration.us""#;
    let exports = [
        rows("Time,Service,Requests,Errors,p95", "%F %T", &|p| {
            format!("20 req/s,0.5%,{}", formatted(p))
        }),
        rows(
            "time,service,requests,error_rate,p95\n,,count,%,s",
            "%F %T",
            &|p| format!("1.2 K,0.5,{}", p.ms as f64 / 1e3),
        ) + "Total,,576 K,,\n",
        rows(
            "Date,Time,Service,Requests,Error count,Latency P95 (ms)",
            "%F,%T",
            &|p| format!("1200,6,{}", p.ms),
        ),
        rows(kibana, "\"%b %-d, %Y @ %T.000\"", &|p| {
            format!("\"1,200\",0.5%,{}", p.ms * 1000)
        }),
        wide(
            "sep=,\r\nTime,db requests,db - Error rate (%),p95_ms{job=\"db\"},web_requests,errors % web,web › p95 (ms)",
            |p| format!("1200,0.5,{}", p.ms),
        ),
        long("Series;Time;Value", &points, |p| {
            let Point { time, service, ms } = p;
            format!(
                "{service} p95;{time};{ms} ms\n{service} requests;{time};1200\n{service} error rate;{time};0.005"
            )
        }),
    ];
    for export in exports {
        assert_eq!(
            json("replay", &[export.as_bytes()]),
            clean(&points),
            "{export:.300}"
        );
    }
}

#[test]
fn panels_that_hold_one_figure_each_are_joined() {
    let panels = [
        wide("Time,db,web", |p| (p.ms as f64 / 1e3).to_string()),
        wide("Time,db,web", |_| "20".into()),
        wide("Time,db,web", |_| "0.5%".into()),
    ];
    let words = "replay --figure p95_s --figure 1.csv=rps --figure 2.csv=error_rate";
    let files = panels.each_ref().map(String::as_bytes);
    assert_eq!(json(words, &files), clean(&points(start())));
}

#[test]
fn what_an_export_leaves_open_is_asked_and_the_flag_settles_it() {
    let points = points(start());
    let rows = |header: &str, format: &str| {
        long(header, &points, |p| {
            format!("{},{},{}", p.time.strftime(format), p.service, p.ms)
        })
    };
    let ms = |p: &Point| p.ms.to_string();
    for (export, flag, value) in [
        (wide("Time,db,web", ms), "--figure", "p95_ms"),
        (wide("Time,db p95,web p95", ms), "--latency-unit", "ms"),
        (wide("Time,p95_ms,spare", ms), "--service", "db"),
        (
            wide(
                r#"Time,"p95_ms{a=""1"",b=""db""}","p95_ms{a=""1"",b=""web""}""#,
                ms,
            ),
            "--service-label",
            "b",
        ),
        (
            rows("time,service,Slow ones", "%s"),
            "--column",
            "Slow~ones=p95_ms",
        ),
        (rows("When,service,p95_ms", "%s"), "--column", "When=time"),
        (
            rows("time per minute,service,p95_ms", "%R"),
            "--date",
            "2024-03-21",
        ),
    ] {
        let error = run("replay", &[export.as_bytes()]).unwrap_err();
        assert!(
            error.contains(&format!("{flag} ")) || error.ends_with(flag),
            "{error}"
        );
        let incidents = json(&format!("replay {flag} {value}"), &[export.as_bytes()]);
        for field in ["root_cause", "opened_at", "closed_at"] {
            assert_eq!(incidents[0][field], clean(&points)[0][field], "{flag}");
        }
    }
}

#[test]
fn spare_columns_with_loose_titles_do_not_stop_a_clean_file() {
    let points = points(start());
    let line = |p: &Point| format!("{},{},1200,0.005,{},7,7,7", p.time, p.service, p.ms);
    let text = long(
        "time,service,requests,error_rate,p95_ms,errors,p95,p99",
        &points,
        line,
    );
    assert_eq!(json("replay", &[text.as_bytes()]), clean(&points));
}

#[test]
fn the_hour_that_the_clocks_repeat_is_read_in_the_order_of_the_rows() {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    let line = |p: &Point| {
        let time = p.time.to_zoned(zone.clone()).strftime("%F %T");
        format!("{time},{},1200,0.005,{}", p.service, p.ms)
    };
    let export = |points: &[Point]| long("time,service,requests,error_rate,p95_ms", points, line);
    let words = "replay --timezone Europe/Berlin";
    // The fault falls in the first pass, and then in the second.
    for start in ["2024-10-26T22:00:00Z", "2024-10-26T23:00:00Z"] {
        let mut points = points(start.parse().unwrap());
        let expected = clean(&points);
        let error = run("replay", &[export(&points).as_bytes()]).unwrap_err();
        assert!(error.contains("--timezone"), "{error}");
        assert_eq!(json(words, &[export(&points).as_bytes()]), expected);
        let (early, late) = points.split_at(2 * 145);
        assert_eq!(
            json(words, &[export(early).as_bytes(), export(late).as_bytes()]),
            expected
        );
        points.reverse();
        assert_eq!(json(words, &[export(&points).as_bytes()]), expected);
        points.sort_by_key(|point| point.service);
        assert_eq!(json(words, &[export(&points).as_bytes()]), expected);
    }
}

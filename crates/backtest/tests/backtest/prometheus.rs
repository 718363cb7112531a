//! History from a real Prometheus.

use std::fmt::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::{at, json, run, start};

const NAME: &str = "http_server_request_duration_seconds";
const MINUTES: i64 = 120;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// One scrape a minute. From minute 90 to 99 db is slow and fails a fifth, and web waits on it.
fn open_metrics() -> String {
    let mut text = format!("# TYPE {NAME} histogram\n");
    for (job, status) in [("db", 200), ("db", 503), ("web", 200)] {
        let (mut fast, mut slow) = (0, 0);
        for minute in 0..MINUTES {
            match ((90..100).contains(&minute), job, status) {
                (false, _, 200) => fast += 600,
                (false, ..) => {}
                (true, "db", 200) => slow += 480,
                (true, "db", _) => slow += 120,
                (true, ..) => slow += 600,
            }
            let labels = format!("job=\"{job}\",http_response_status_code=\"{status}\"");
            let (time, count) = (start().as_second() + 60 * minute, fast + slow);
            for (bound, within) in [
                ("0.02", fast),
                ("0.4", fast),
                ("0.6", count),
                ("+Inf", count),
            ] {
                writeln!(
                    text,
                    "{NAME}_bucket{{{labels},le=\"{bound}\"}} {within} {time}"
                )
                .unwrap();
            }
            let seconds = f64::from(fast) * 0.01 + f64::from(slow) * 0.5;
            writeln!(text, "{NAME}_count{{{labels}}} {count} {time}").unwrap();
            writeln!(text, "{NAME}_sum{{{labels}}} {seconds} {time}").unwrap();
        }
    }
    text + "# EOF\n"
}

#[test]
fn a_range_is_read_from_the_server() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("history.txt"), open_metrics()).unwrap();
    std::fs::write(folder.path().join("prometheus.yml"), "").unwrap();
    let loaded = Command::new("promtool")
        .args([
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "history.txt",
            "data",
        ])
        .current_dir(&folder)
        .output();
    assert!(loaded.as_ref().unwrap().status.success(), "{loaded:?}");
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let server = Command::new("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .arg(format!("--web.listen-address={address}"))
        .current_dir(&folder)
        .stderr(Stdio::null())
        .spawn();
    let _server = Server(server.unwrap());
    let source = format!("--prometheus http://{address}");
    let replay = format!(
        "replay {source} --from {} --to {}",
        at(0),
        at(60 * (MINUTES - 1))
    );
    let deadline = Instant::now() + Duration::from_secs(60);
    while let Err(error) = run(&replay, &[]) {
        assert!(Instant::now() < deadline, "{error}");
        std::thread::sleep(Duration::from_millis(100));
    }

    let incidents = json(&replay, &[]);
    assert_eq!(incidents.as_array().unwrap().len(), 1, "{incidents}");
    assert_eq!(incidents[0]["root_cause"], "db");
    assert_eq!(incidents[0]["opened_at"], at(60 * 91));
    let triggers = incidents[0]["triggers"].as_array().unwrap();
    for expected in [0.2, 590.0] {
        let is_it = |trigger: &serde_json::Value| {
            (trigger["value"].as_f64().unwrap() - expected).abs() < 1e-6
        };
        assert!(triggers.iter().any(is_it), "{expected}: {triggers:?}");
    }
    // Several queries' worth of steps, each shorter than the time between two scrapes.
    let text = run(&format!("{replay} --step 5s"), &[]).unwrap();
    assert!(
        text.contains(&format!("Rows:      {}\n", 2 * (118 * 12 + 1))),
        "{text}"
    );

    let diagnose = format!(
        "diagnose {source} --from {} --to {}",
        at(60 * 90),
        at(60 * 95)
    );
    assert_eq!(json(&diagnose, &[])["suspects"][0]["service"], "db");
    let own = format!("--query mean_s=sum(irate({NAME}_sum[5m]))by(job)/10");
    assert_eq!(
        json(&format!("{diagnose} {own}"), &[])["suspects"][0]["service"],
        "db"
    );

    for (words, cause) in [
        ("--histogram other_seconds", "--histogram"),
        ("--service-label team", "--service-label"),
        ("--query p95_ms=sum(", "parse error"),
        (&format!("--query requests={NAME}_count"), "several series"),
    ] {
        let error = run(&format!("{replay} {words}"), &[]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

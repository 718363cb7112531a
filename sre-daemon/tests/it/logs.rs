//! What the daemon reads of logs, and what it keeps.

use std::fs;
use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fixture::{Daemon, until};

#[tokio::test]
async fn lines_become_clean_patterns_until_reading_is_turned_off() {
    let service = "[[service]]\nname = 'web'\nlogs = ['web.log']";
    let daemon = Daemon::start(service).await;
    let mut log = fs::File::create(daemon.path("web.log")).unwrap();
    let line = json!({"level": 50, "user": "ann", "msg": "cannot reach redis://:hush@cache"});
    let read = until("a pattern", async || {
        writeln!(log, "{line}").unwrap();
        daemon.get("/services/web/logs").await.get(0).cloned()
    })
    .await;
    assert_eq!(
        [&read["level"], &read["pattern"]],
        ["error", "cannot reach redis://<*>"]
    );

    daemon.configure(&format!("[logs]\nenabled = false\n{service}"));
    daemon.signal(Signal::SIGHUP);
    until("no pattern", async || {
        writeln!(log, "{line}").unwrap();
        (daemon.get("/services/web/logs").await == json!([])).then_some(())
    })
    .await;
}

#[tokio::test]
async fn patterns_that_an_older_daemon_stored_are_cleaned() {
    let mut daemon = Daemon::prepare("");
    let (data, file) = (daemon.path("data"), daemon.path("data/logs/1.json"));
    let stored =
        |pattern| json!([{"level": "error", "pattern": pattern, "count": 3, "is_new": true}]);
    fs::create_dir_all(data.join("logs")).unwrap();
    fs::write(
        &file,
        stored("ERROR <*> bad setting DB_PASSWORD: hush").to_string(),
    )
    .unwrap();
    let shown = || json!(sre_daemon::sources::logs::Logs::stopped(&data).of_incident(1));
    let expected = stored("ERROR <*> bad setting DB_PASSWORD: <*>");
    assert_eq!(shown(), expected);

    daemon.launch().await;
    until("the file to be rewritten", async || {
        (!fs::read_to_string(&file).unwrap().contains("hush")).then_some(())
    })
    .await;
    assert_eq!(shown(), expected);
}

//! Needs root, to make a cgroup.

use std::fs;
use std::path::Path;

use shop::{Options, Programs, Stack};
use tempfile::TempDir;

#[tokio::test]
async fn a_failed_start_says_why_and_leaves_nothing_behind() {
    let scratch = TempDir::new().unwrap();
    let (daemon, record) = (
        scratch.path().join("sre-daemon"),
        scratch.path().join("record"),
    );
    let script =
        "#!/bin/sh\nsetsid sleep 600 &\necho $! $PWD > \"$RECORD\"\necho out of order\nexit 3\n";
    fs::write(&daemon, script).unwrap();
    let programs = Programs {
        daemon,
        shop: env!("CARGO_BIN_EXE_shop").into(),
    };
    let env = vec![("RECORD".into(), record.display().to_string())];

    let started = Stack::start(
        &programs,
        Options {
            env,
            ..Options::default()
        },
    )
    .await;
    let error = format!("{:#}", started.err().unwrap());
    assert!(
        error.contains("exit status: 3") && error.contains("out of order"),
        "{error}"
    );

    let record = fs::read_to_string(record).unwrap();
    let (orphan, folder) = record.trim().split_once(' ').unwrap();
    assert!(!Path::new(folder).exists());
    // A zombie's is empty.
    let command_line = fs::read(format!("/proc/{orphan}/cmdline")).unwrap_or_default();
    assert!(
        command_line.is_empty(),
        "the daemon's child is still running"
    );
}

use std::path::Path;
use std::time::Duration;

use super::{Failure, command};

pub async fn restart(unit: &str, timeout: Duration) -> Result<(), Failure> {
    let root = Path::new("/");
    let state = command::run(
        &[
            "systemctl",
            "show",
            "--property=ActiveState",
            "--value",
            "--",
            unit,
        ],
        root,
        timeout,
    )
    .await?;
    if let Some(why) = reason_to_leave(&state) {
        return Err(Failure::Declined(format!("{unit} {why}")));
    }
    if state == "failed" {
        // A unit that hit its start limit refuses to start until this is cleared.
        command::run(&["systemctl", "reset-failed", "--", unit], root, timeout).await?;
    }
    command::run(&["systemctl", "restart", "--", unit], root, timeout).await?;
    Ok(())
}

fn reason_to_leave(active_state: &str) -> Option<&'static str> {
    match active_state {
        "active" | "failed" => None,
        "inactive" => Some("was stopped on purpose, or does not exist"),
        "deactivating" => Some("is stopping"),
        _ => Some("is starting or reloading"),
    }
}

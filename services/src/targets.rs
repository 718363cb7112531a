//! The verdict of a game day.

use anyhow::{Result, ensure};

/// Prints each target, and fails if any was missed.
pub fn judge(targets: &[(bool, String)]) -> Result<()> {
    for (met, text) in targets {
        println!("{:<6}  {text}", if *met { "met" } else { "MISSED" });
    }
    let missed = targets.iter().filter(|(met, _)| !met).count();
    ensure!(
        missed == 0,
        "{missed} of {} targets were missed",
        targets.len()
    );
    Ok(())
}

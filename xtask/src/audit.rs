//! `cargo xtask audit`: known vulnerabilities in the Rust and npm dependencies.
//!
//! A database that can't be reached is neither a pass nor a finding, so it has its own exit code.

use std::process::{Command, exit};

use anyhow::{Context, Result};

use crate::shell::{Run, cargo, command, root, say};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
enum Verdict {
    Clean = 0,
    Vulnerable = 1,
    NotChecked = 2,
}

pub fn run() -> Result<()> {
    let verdicts = [("Rust", rust()?), ("npm", npm()?)];
    for (name, verdict) in verdicts {
        say(match verdict {
            Verdict::Clean => format!("{name}: no known vulnerabilities"),
            Verdict::Vulnerable => format!("{name}: VULNERABLE; see above"),
            Verdict::NotChecked => format!("{name}: NOT CHECKED; the reason is above"),
        });
    }
    let failures = verdicts.into_iter().filter(|(_, v)| *v != Verdict::Clean);
    exit(
        failures
            .map(|(_, verdict)| verdict as i32)
            .min()
            .unwrap_or(0),
    )
}

fn rust() -> Result<Verdict> {
    if !cargo().args(["audit", "--version"]).succeeds() {
        say("cargo-audit is missing: run `cargo install cargo-audit --locked`");
        return Ok(Verdict::NotChecked);
    }
    audit(cargo().arg("audit"))
}

fn npm() -> Result<Verdict> {
    audit(
        command("npm")
            .arg("audit")
            .current_dir(root().join("dashboard")),
    )
}

fn audit(tool: &mut Command) -> Result<Verdict> {
    let output = (tool.arg("--json").output()).with_context(|| {
        format!(
            "cannot start {}; is it installed?",
            tool.get_program().display()
        )
    })?;
    let report = String::from_utf8_lossy(&output.stdout);
    let verdict = judge(output.status.success(), &report);
    if verdict != Verdict::Clean {
        eprint!("{report}{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(verdict)
}

/// Both tools fail alike for a finding and for a missing database. Only the report differs.
fn judge(succeeded: bool, report: &str) -> Verdict {
    match (report.contains(r#""vulnerabilities":"#), succeeded) {
        (true, true) => Verdict::Clean,
        (true, false) => Verdict::Vulnerable,
        (false, _) => Verdict::NotChecked,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_report_can_pass_or_convict() {
        let report = r#"{"vulnerabilities": {}}"#;
        assert_eq!(judge(true, report), Verdict::Clean);
        assert_eq!(judge(false, report), Verdict::Vulnerable);
        assert_eq!(judge(false, r#"{"message": "403"}"#), Verdict::NotChecked);
        assert_eq!(judge(true, ""), Verdict::NotChecked);
    }
}

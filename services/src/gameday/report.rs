//! The table and the verdicts.

use std::time::Duration;

use super::trial::{Recovery, Trial};
use crate::watch::Incident;

pub(super) fn print_heading() {
    let figures = ["detect", "act", "recover", "lost", "slow", "shed"].map(String::from);
    print_line("case", figures, "culprit", "diagnosis: remedies");
}

pub(super) fn print_row(label: &str, trial: &Trial) {
    let recovery = match trial.recovery {
        Recovery::After(time) => seconds(Some(time)),
        Recovery::Unharmed => "unharmed".into(),
        Recovery::Never => "never".into(),
    };
    let [lost, slow, shed] = [trial.lost, trial.slow, trial.shed].map(|count| count.to_string());
    let figures = [
        seconds(trial.detected),
        seconds(trial.acted),
        recovery,
        lost,
        slow,
        shed,
    ];
    let stories: Vec<String> = trial.incidents.iter().map(story).collect();
    let culprit = if trial.blamed_rightly() {
        "right"
    } else {
        "WRONG"
    };
    print_line(
        &format!("{label}{}", trial.case.name()),
        figures,
        culprit,
        &stories.join("; "),
    );
}

fn print_line(case: &str, figures: [String; 6], culprit: &str, story: &str) {
    let [detect, act, recover, lost, slow, shed] = figures;
    println!(
        "{case:<40} {detect:>6} {act:>6} {recover:>8} {lost:>5} {slow:>5} {shed:>5}  {culprit:<7}  {story}"
    );
}

pub(super) fn story(incident: &Incident) -> String {
    let mut steps: Vec<String> = Vec::new();
    for remedy in incident.remedies() {
        let elsewhere = remedy.service != incident.root_cause;
        steps.push(if elsewhere {
            format!("{} {}", remedy.action, remedy.service)
        } else {
            remedy.action.clone()
        });
    }
    steps.push(incident.state.clone());
    format!(
        "{} by {}: {}",
        incident.root_cause,
        incident.diagnosed_by,
        steps.join(", ")
    )
}

pub(super) fn seconds(time: Option<Duration>) -> String {
    time.map_or("-".into(), |time| format!("{:.1} s", time.as_secs_f64()))
}

/// `None` stands for "never", which is longer than any time.
pub(super) fn median(times: impl IntoIterator<Item = Option<Duration>>) -> Option<Duration> {
    let mut times: Vec<Option<Duration>> = times.into_iter().collect();
    times.sort_by_key(|time| time.unwrap_or(Duration::MAX));
    let (lower, upper) = (times.len().checked_sub(1)? / 2, times.len() / 2);
    Some((times[lower]? + times[upper]?) / 2)
}

/// Cases in which no order went wrong would flatter the figure, so they are left out.
pub(super) fn median_recovery<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Option<Duration> {
    median(trials.into_iter().filter_map(|trial| match trial.recovery {
        Recovery::After(time) => Some(Some(time)),
        Recovery::Never => Some(None),
        Recovery::Unharmed => None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_that_never_recovers_raises_the_median() {
        let after = |seconds| Some(Duration::from_secs(seconds));
        assert_eq!(median([after(4), after(2)]), after(3));
        assert_eq!(median([None, after(4), after(2)]), after(4));
        assert_eq!(median([None, after(2)]), None);
        assert_eq!(median([]), None);
    }
}

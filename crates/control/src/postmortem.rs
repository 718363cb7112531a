//! A closed incident as Markdown. Every figure comes from its record.

use sre_model::{
    CauseKind, DiagnosedBy, Impact, Incident, ProcessSnapshot, ServiceSnapshot, Stack, ThreadState,
    Trigger, Verdict,
};

/// Routes and models' words must not become links, images or markup.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if "\\`*_[]<>|#&".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}

/// Nothing in a code span is markup, so it needs no escapes, and reads well in a terminal too.
fn code(text: &str) -> String {
    format!(
        "`{}`",
        text.replace(|it: char| it == '`' || it.is_control(), "'")
    )
}

/// Keeps the code spans of one of the daemon's own sentences, and escapes the rest.
fn sentence(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return plain(text);
    }
    let parts = text.split('`').zip([plain, code].into_iter().cycle());
    (parts
        .filter(|it| !it.0.is_empty())
        .map(|(part, write)| write(part)))
    .collect()
}

pub fn write(incident: &Incident) -> String {
    let mut lines = vec![
        format!(
            "# Incident {}: {}",
            incident.id,
            plain(&incident.root_cause)
        ),
        String::new(),
        format!(
            "Opened {}. {}.",
            incident.opened_at.strftime("%F %T UTC"),
            plain(&incident.status)
        ),
    ];
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), format!("## {title}"), String::new()]);
            lines.extend(body);
        }
    };
    section(
        "Summary, by the model",
        incident
            .narrative
            .iter()
            .map(|prose| plain(prose))
            .collect(),
    );
    section("Cause", cause(incident));
    section("Where its threads were", stacks(&incident.stacks));
    let claims = incident
        .model
        .iter()
        .filter_map(|it| it.answer.as_ref())
        .flat_map(|it| &it.claims);
    section(
        "What the model found",
        claims.map(|it| format!("- {}", plain(&it.text))).collect(),
    );
    section("Impact", impact(incident));
    let suspects = incident
        .suspects
        .iter()
        .take(3)
        .flat_map(|suspect| suspect.evidence.iter().cloned());
    let mut evidence: Vec<_> = suspects.collect();
    // A suspect's evidence has its triggers already, with later figures.
    let suspects = Vec::from_iter(incident.suspects.iter().take(3).map(|it| &it.service));
    let of_others = (incident.triggers.iter()).filter(|it| !suspects.contains(&&it.service));
    evidence.extend(of_others.take(10).map(Trigger::to_string));
    let evidence = evidence.into_iter();
    section(
        "Evidence",
        evidence
            .map(|sentence| format!("- {}", plain(&sentence)))
            .collect(),
    );
    let mut actions: Vec<_> = (incident.actions.iter())
        .map(|attempt| {
            let detail = attempt
                .detail
                .as_deref()
                .map(|detail| format!(" ({})", plain(detail)))
                .unwrap_or_default();
            format!(
                "- `{}` on {}: `{}`{detail}",
                attempt.action,
                plain(&attempt.service),
                attempt.outcome
            )
        })
        .collect();
    if actions.is_empty() {
        actions.push("None.".into());
    } else if incident.load_fell {
        actions.push(
            "- The load fell by half or more before the recovery, so no remedy is credited.".into(),
        );
    }
    section("Actions", actions);
    section(
        "Before the action",
        incident
            .snapshots
            .iter()
            .take(1)
            .flat_map(snapshot)
            .collect(),
    );
    let patterns = incident
        .logs
        .iter()
        .map(|it| format!("- {} × {}", it.count, code(&it.pattern)));
    section(
        "Log patterns that were new or rose",
        patterns
            .chain(incident.logs_hint.as_deref().map(sentence))
            .collect(),
    );
    let lines_to_add = incident.suggestion.iter().flat_map(|it| it.lines());
    section(
        "To heal this next time",
        lines_to_add.map(|line| format!("    {line}")).collect(),
    );
    let moments = incident
        .timeline
        .iter()
        .map(|moment| format!("- {} {}", moment.at.strftime("%T%.1f"), plain(&moment.text)));
    section("Timeline, in UTC", moments.collect());
    lines.join("\n") + "\n"
}

fn stacks(stacks: &[Stack]) -> Vec<String> {
    let busy = stacks.iter().filter(|it| it.state != ThreadState::Idle);
    let lines = busy.take(3).flat_map(|stack| {
        let frames = stack.frames.iter().take(12);
        let frames = frames.map(|it| format!("  - {}", code(&it.to_string())));
        [format!("- {}", stack.title())].into_iter().chain(frames)
    });
    lines.collect()
}

fn snapshot(snapshot: &ServiceSnapshot) -> impl Iterator<Item = String> {
    snapshot.processes.iter().take(10).map(|process| {
        let threads = process.threads.iter().map(|it| {
            let place = it.waits_in.as_ref().map(|name| format!(" in {name}"));
            let threads = if it.count == 1 { "thread" } else { "threads" };
            format!(
                "{} {threads} {}{}",
                it.count,
                it.state,
                place.unwrap_or_default()
            )
        });
        let threads = Vec::from_iter(threads).join(", ");
        let ProcessSnapshot {
            pid,
            program,
            memory_mb,
            ..
        } = process;
        format!(
            "- {}",
            plain(&format!(
                "Process {pid} ({program}), {memory_mb:.0} MB: {threads}"
            ))
        )
    })
}

fn impact(incident: &Incident) -> Vec<String> {
    let header = [
        "| Service | Finished while open | Of those, failed | Of those, slow | Of those, rate-limited | Not finished: the client gave up |",
        "|---|--:|--:|--:|--:|--:|",
    ];
    let rows = incident.impact.iter().map(|(service, impact)| {
        let Impact {
            requests,
            errors,
            slow,
            shed,
            abandoned,
        } = impact;
        format!(
            "| {} | {requests} | {errors} | {slow} | {shed} | {abandoned} |",
            plain(service)
        )
    });
    let lost = format!(
        "It cost {} requests that would usually have been served well.\n",
        incident.requests_lost
    );
    let lost = (incident.requests_lost > 0).then_some(lost);
    (lost.into_iter().chain(header.map(String::from)).chain(rows)).collect()
}

fn cause(incident: &Incident) -> Vec<String> {
    let source = match incident.diagnosed_by {
        DiagnosedBy::Llm => "the model, in agreement with the evidence",
        DiagnosedBy::Evidence => "the evidence",
        DiagnosedBy::Memory => "earlier cases, in agreement with the evidence",
    };
    let name = plain(&incident.root_cause);
    let blamed = plain(
        incident
            .suspects
            .first()
            .map_or(&incident.service, |it| &it.service),
    );
    let is_false = incident.verdict == Some(Verdict::FalsePositive);
    let mut sentences = vec![if is_false && !incident.corrected {
        format!(
            "It passed quickly by itself, and so counts as a false alarm. The suspect was {blamed}, according to {source}."
        )
    } else if is_false {
        format!("It was a false alarm, for which {source} named {blamed}.")
    } else if name != blamed {
        format!("The root cause was {name}, according to a person. The daemon had named {blamed}.")
    } else {
        format!("The root cause was {name}, according to {source}.")
    }];
    if name == blamed && !incident.cause.summary.is_empty() {
        let kind = incident.cause.kind.to_string();
        sentences.push(format!(
            "Cause (`{kind}`): {}.",
            sentence(&incident.cause.summary)
        ));
    }
    sentences.extend(incident.overloaded.then(|| "It was overloaded.".into()));
    sentences.extend(
        (incident.after_deploy && incident.cause.kind != CauseKind::BadChange)
            .then(|| "It had just been deployed.".into()),
    );
    sentences.extend(
        incident
            .host_cause
            .as_deref()
            .map(|cause| format!("The host explains it: {}.", plain(cause))),
    );
    if !incident.similar_cases.is_empty() {
        let ids: Vec<_> = incident.similar_cases.iter().map(u64::to_string).collect();
        sentences.push(format!(
            "Its symptoms resemble those of incident {}.",
            ids.join(" and incident ")
        ));
    }
    vec![sentences.join(" ")]
}

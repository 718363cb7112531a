//! The operator's verbs.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::client::Client;
use crate::api::model::{Correction, NewProposal, NewSilence, Question, Reply};
use crate::config::Config;
use crate::reports::status::Overview;
use sre_model::{Action, Health, Incident, Silence, Verdict};
use sre_store::output::printable;

/// The daemon needs a few ticks to see a service go down, so it must look well for this long.
const WELL_FOR: Duration = Duration::from_secs(5);

#[derive(clap::Args, serde::Serialize)]
pub struct SeenArgs {
    /// Only if the proposal is this action
    #[arg(long, value_parser = actions())]
    action: Option<Action>,
    /// Only if the proposal is for this service
    #[arg(long)]
    service: Option<String>,
    /// Only if the proposal is this runbook
    #[arg(long)]
    runbook: Option<String>,
}

fn actions() -> impl TypedValueParser<Value = Action> {
    PossibleValuesParser::new(Action::all().map(Action::name))
        .try_map(|name| serde_json::from_value(name.into()))
}

fn verdicts() -> impl TypedValueParser<Value = Verdict> {
    PossibleValuesParser::new(["true-positive", "false-positive"])
        .try_map(|name| serde_json::from_value(name.replace('-', "_").into()))
}

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Run the action that an incident proposes
    Approve {
        id: u64,
        #[command(flatten)]
        seen: SeenArgs,
    },
    /// Rule out the action that an incident proposes
    Reject {
        id: u64,
        #[command(flatten)]
        seen: SeenArgs,
    },
    /// Propose one of the root cause's remedies for an open or unresolved incident, to be approved
    Propose {
        id: u64,
        #[arg(value_parser = actions())]
        action: Action,
        /// For the action `runbook`
        runbook: Option<String>,
    },
    /// Try again on an unresolved incident whose fault is still there
    Retry { id: u64 },
    /// Correct a closed incident's verdict or root cause
    Correct {
        id: u64,
        #[arg(long, required_unless_present = "root_cause", value_parser = verdicts())]
        verdict: Option<Verdict>,
        #[arg(long, value_name = "SERVICE")]
        root_cause: Option<String>,
    },
    /// Give a drained replica its traffic back
    Undrain { service: String },
    /// Stop all actions. Detection and notices go on
    Pause,
    /// Allow actions again
    Resume,
    /// Hold back actions and notices for a time, or until a deploy's command has ended and the service is well
    Silence {
        /// Without it, every service
        service: Option<String>,
        /// How long, at most
        #[arg(long = "for", default_value = "1h", value_parser = humantime_serde::re::humantime::parse_duration)]
        length: Duration,
        #[arg(long, default_value = "")]
        reason: String,
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// End a silence early
    Unsilence {
        /// The silence's number, or a service's name for all of its silences
        #[arg(value_name = "ID")]
        which: String,
    },
    /// Ask a plain question about the services, their history and their incidents
    Ask {
        #[arg(required = true)]
        question: Vec<String>,
    },
}

pub async fn run(verb: Verb, config: &Config, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let client = Client::new(config)?;
    let on_incident = async |id: u64, verb: &str, body: Option<Correction>| {
        let incident: Incident = client
            .post(&format!("/incidents/{id}/{verb}"), &body)
            .await?
            .json()
            .await?;
        let told = incident
            .timeline
            .iter()
            .rfind(|moment| moment.stage == sre_model::Stage::Operator);
        let told = told.map_or(&incident.status, |moment| &moment.text);
        anyhow::Ok(match incident.proposal() {
            Some(it) if it.approved => format!("Incident {id}. {told}. {}.", incident.status),
            _ => format!("Incident {id}. {told}."),
        })
    };
    let text = match verb {
        Verb::Approve { id, seen } => {
            on_incident(
                id,
                &format!("approve?{}", serde_urlencoded::to_string(seen)?),
                None,
            )
            .await?
        }
        Verb::Reject { id, seen } => {
            on_incident(
                id,
                &format!("reject?{}", serde_urlencoded::to_string(seen)?),
                None,
            )
            .await?
        }
        Verb::Propose {
            id,
            action,
            runbook,
        } => {
            let proposed = client
                .post(
                    &format!("/incidents/{id}/propose"),
                    &NewProposal { action, runbook },
                )
                .await?;
            let incident: Incident = proposed.json().await?;
            match incident.retried_as {
                Some(new) => {
                    format!("Incident {id} goes on as incident {new}, which awaits your approval.")
                }
                None => format!("Incident {id}. {}.", incident.status),
            }
        }
        Verb::Retry { id } => on_incident(id, "retry", None).await?,
        Verb::Correct {
            id,
            verdict,
            root_cause,
        } => {
            on_incident(
                id,
                "correct",
                Some(Correction {
                    verdict,
                    root_cause,
                }),
            )
            .await?
        }
        Verb::Undrain { service } => client
            .post(&format!("/services/{service}/undrain"), &())
            .await
            .map(|_| format!("{service} gets its traffic back."))?,
        Verb::Pause => client
            .post("/pause", &())
            .await
            .map(|_| "Actions are paused.".into())?,
        Verb::Resume => client
            .post("/resume", &())
            .await
            .map(|_| "Actions are allowed again.".into())?,
        Verb::Unsilence { which } => unsilence(&which, &client).await?,
        Verb::Ask { question } => {
            let reply: Reply = client
                .post(
                    "/query",
                    &Question {
                        question: question.join(" "),
                    },
                )
                .await?
                .json()
                .await?;
            let steps = reply
                .steps
                .iter()
                .map(|it| format!("\n  looked up: {} {}", it.tool, it.arguments));
            reply.answer.clone() + &String::from_iter(steps)
        }
        Verb::Silence {
            service,
            length,
            reason,
            command,
        } => {
            let request = NewSilence {
                service,
                seconds: length.as_secs().try_into().unwrap_or(u32::MAX),
                reason,
            };
            let silence: Silence = client.post("/silences", &request).await?.json().await?;
            match &command[..] {
                [] => format!("Silence {} lasts until {:.0}.", silence.id, silence.until),
                [program, arguments @ ..] => {
                    return deploy(program, arguments, &silence, config).await;
                }
            }
        }
    };
    writeln!(out, "{}", printable(&text))?;
    Ok(ExitCode::SUCCESS)
}

async fn unsilence(which: &str, client: &Client) -> anyhow::Result<String> {
    let ids = match which.parse::<u64>() {
        Ok(id) => vec![id],
        Err(_) => {
            let silences = client
                .get::<Overview>("/overview")
                .await?
                .silences
                .into_iter();
            Vec::from_iter(
                silences
                    .filter(|it| it.service.as_deref() == Some(which))
                    .map(|it| it.id),
            )
        }
    };
    anyhow::ensure!(
        !ids.is_empty(),
        "{which} has no silence of its own; `sre-daemon status` lists the silences"
    );
    let mut lines = Vec::new();
    for id in ids {
        client.delete(&format!("/silences/{id}")).await?;
        lines.push(format!("Silence {id} has ended."));
    }
    Ok(lines.join(" "))
}

/// The services that are in trouble, or to blame for an open incident.
async fn unwell(config: &Config) -> anyhow::Result<BTreeSet<String>> {
    let overview: Overview = Client::new(config)?.get("/overview").await?;
    let failing = (overview.services.into_iter())
        .filter(|it| matches!(it.state, Health::Suspected | Health::Failing));
    let blamed = overview.open_incidents.into_iter().map(|it| it.root_cause);
    Ok(failing.map(|it| it.name).chain(blamed).collect())
}

/// A deploy's command often returns before the new version listens. That has its `grace` to come up,
/// and `policy.verify` to be seen well.
async fn until_well(is_awaited: impl Fn(&String) -> bool, config: &Config) {
    let configured = config.services.iter().filter(|it| is_awaited(&it.name));
    let graces = configured.map(|it| it.remedies.grace.unwrap_or(config.policy.grace));
    let grace = graces.max().unwrap_or(config.policy.grace);
    let (began, mut well_since) = (Instant::now(), Instant::now());
    while well_since.elapsed() < WELL_FOR {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let Ok(names) = unwell(config).await else {
            return;
        };
        if let Some(name) = names.into_iter().find(&is_awaited) {
            if began.elapsed() > grace.saturating_add(config.policy.verify) {
                return eprintln!("warning: {} is not well after the deploy", printable(&name));
            }
            well_since = Instant::now();
        }
    }
}

/// Ends with the command's own exit code.
async fn deploy(
    program: &str,
    arguments: &[String],
    silence: &Silence,
    config: &Config,
) -> anyhow::Result<ExitCode> {
    // Ctrl-C goes to the command too. This process stays to end the silence.
    let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let ill_before = unwell(config).await.unwrap_or_default();
    let status = tokio::process::Command::new(program)
        .args(arguments)
        .status()
        .await;
    let end_silence = async {
        // The deploy may have restarted the daemon as well.
        let client = Client::new(config)?;
        if let (Some(service), Ok(_)) = (&silence.service, &status) {
            client
                .post(&format!("/services/{service}/deployed"), &())
                .await?;
        }
        if status.as_ref().is_ok_and(|it| it.success()) {
            let is_awaited = |name: &String| match &silence.service {
                Some(service) => service == name,
                None => !ill_before.contains(name),
            };
            tokio::select! {
                () = until_well(is_awaited, config) => {}
                _ = interrupts.recv() => {}
            }
        }
        client.delete(&format!("/silences/{}", silence.id)).await
    };
    if let Err(error) = end_silence.await {
        eprintln!(
            "warning: silence {} was not ended, and lasts until {:.0}: {error:#}",
            silence.id, silence.until
        );
    }
    let code = status
        .with_context(|| format!("cannot run {program}"))?
        .code();
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

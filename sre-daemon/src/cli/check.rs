//! `sre-daemon check`: everything that can be tested before the daemon runs, each with its remedy.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use nix::unistd::{AccessFlags, access};
use sre_model::{Action, Consultation};

use crate::balancers;
use crate::config::{self, Config, Handle, Llm, Service};
use crate::inventory::{Inventory, Providers};
use crate::llm::prompt::Prompt;
use crate::llm::{Choices, Model};
use crate::reports::notices;
use crate::runtimes::Answer;
use crate::runtimes::owned::user_named;
use crate::sources::capture_settings;
use crate::support::outbound;

/// Ample for a model that has to be loaded first, or that thinks.
const MODEL_TIME: Duration = Duration::from_mins(3);

type Finding = (String, anyhow::Result<String>);

pub async fn run(config: &Config, notify: bool, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let inventory = &Providers::default().survey(config.clone().into());
    let mut findings: Vec<Finding> = Vec::new();
    let mut note = |name: &str, result| findings.push((name.into(), result));
    note(
        "configuration",
        Ok(format!("{} is valid", config.path.display())),
    );
    note("data_dir", writable(&config.data_dir));
    if config.probe.enabled {
        let mut settings = capture_settings(inventory, "");
        // The daemon starts those itself.
        let is_owned = |name: &str| inventory.service(name).is_some_and(Service::is_owned);
        settings.targets.retain(|it| !is_owned(&it.name));
        for check in sre_capture::checks(&settings) {
            note(&check.name, check.result.map_err(anyhow::Error::msg));
        }
    }
    let of_chaos = config.services.iter().flat_map(|it| &it.chaos);
    for name in BTreeSet::from_iter(
        config
            .own_secrets()
            .chain(of_chaos.map(|it| &*it.secret_env)),
    ) {
        note(name, config::secret(name).map(|_| "is set".into()));
    }
    for service in inventory.services() {
        let mut note = |key, result| note(format!("{} {key}", service.name).trim_end(), result);
        if let Some(trouble) = &service.found.trouble {
            note("", Err(anyhow!("{trouble}")));
        }
        if let Some(result) = remedy(service, config).transpose() {
            note("restart", result);
        }
        for action in Action::all().filter(|_| !service.found.only_discovered) {
            if let Some(handle) = service.remedies.handle(action).filter(|it| it.is_watched()) {
                note(action.name(), runtime(handle, inventory));
            }
        }
        for (key, words) in service
            .commands()
            .filter(|it| !matches!(it.0, "restart" | "run"))
        {
            note(key, find(&words[0], config.folder()));
        }
        if let Some(balancer) = &service.balancing.balancer {
            let fact = balancers::check(balancer, config).await.map(|it| {
                let limit = if it.can_limit { "a" } else { "no" };
                format!("{} servers, and {limit} limit", it.servers.len())
            });
            note("balancer", fact);
        }
        let path = (service.polls.health.as_ref()).filter(|_| !service.is_owned());
        if let Some(url) = path.and_then(|it| service.url_of(it)) {
            note("health", health(&url, service, config).await);
        }
    }
    let patterns = config.discover.iter().flat_map(|it| &it.heal);
    let grants = inventory.services().iter().flat_map(|it| &it.found.grant);
    for by in BTreeSet::from_iter(patterns.chain(grants.map(|it| &it.by))) {
        note(&format!("heal {by}"), granted(by, inventory));
    }
    if let Some(llm) = &config.llm {
        note("model", model(llm).await);
    }
    if notify {
        findings.extend(notices::test(config).await);
    }
    for (name, result) in &findings {
        match result {
            Ok(fact) => writeln!(out, "ok    {name}: {fact}")?,
            Err(remedy) => writeln!(out, "FAIL  {name}: {remedy:#}")?,
        }
    }
    Ok(if findings.iter().all(|(_, result)| result.is_ok()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn writable(folder: &Path) -> anyhow::Result<String> {
    let nearest = folder
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(folder);
    ensure!(
        nearest.is_dir(),
        "{} is a file; choose another data_dir",
        nearest.display()
    );
    access(nearest, AccessFlags::W_OK).with_context(|| {
        format!(
            "cannot write in {}; run as root, or choose another data_dir",
            nearest.display()
        )
    })?;
    Ok(folder.display().to_string())
}

fn remedy(service: &Service, config: &Config) -> anyhow::Result<Option<String>> {
    let users = service.remedies.run.iter().map(|run| &run.user).chain(
        service
            .balancing
            .gateway
            .iter()
            .map(|gateway| &gateway.user),
    );
    users
        .flatten()
        .try_for_each(|name| user_named(name).map(drop))?;
    let (program, folder) = match (&service.remedies.restart, &service.remedies.run) {
        (Some(Handle::Command(words)), _) => (words[0].as_str(), None),
        (None, Some(run)) => (run.command[0].as_str(), run.dir.as_deref()),
        _ => return Ok(None),
    };
    let folder = config.folder().join(folder.unwrap_or(Path::new("")));
    let found = find(program, &folder)?;
    let caveat = if service.allows(Action::Restart) {
        ""
    } else {
        ", unused until `actions` lists \"restart\""
    };
    Ok(Some(format!("by {found}{caveat}")))
}

fn runtime(handle: &Handle, inventory: &Inventory) -> anyhow::Result<String> {
    let Answer { workload, trouble } = inventory.runtimes.look_up(handle);
    let workload = workload.with_context(|| trouble.unwrap_or_else(|| Answer::missing(handle)))?;
    Ok(format!(
        "by {}, as {}",
        workload.api.name(),
        workload.own_name
    ))
}

/// A line for each service that the pattern or label speaks of.
fn granted(by: &str, inventory: &Inventory) -> anyhow::Result<String> {
    let lines = inventory.services().iter().filter_map(|service| {
        let (name, grant) = (
            &service.name,
            service.found.grant.as_ref().filter(|it| it.by == by)?,
        );
        if let Some(why) = grant.refusal {
            return Some(format!("{name}: nothing, since {why}"));
        }
        let actions =
            Action::all().filter(|&it| service.remedies.handle(it).is_some() && service.allows(it));
        let actions =
            actions.filter_map(|it| Some(format!("{it} ({})", inventory.mode_for(name, it)?)));
        let runtime = inventory
            .runtimes
            .latest(service.found.runtime.as_ref()?)
            .workload?
            .api
            .name();
        Some(format!(
            "{name}: {}, by {runtime}",
            Vec::from_iter(actions).join(", ")
        ))
    });
    let lines = Vec::from_iter(lines);
    ensure!(
        !lines.is_empty(),
        "it matches no further service that runs now; `sre-daemon init --print` shows their names"
    );
    Ok(format!(
        "it matches {}\n        {}",
        lines.len(),
        lines.join("\n        ")
    ))
}

fn find(program: &str, folder: &Path) -> anyhow::Result<String> {
    let found = which::which_in(program, std::env::var_os("PATH"), folder).ok();
    let found = found.with_context(|| {
        format!("{program} can't be found or run; install it, or give its full path")
    })?;
    Ok(found.display().to_string())
}

async fn health(url: &str, service: &Service, config: &Config) -> anyhow::Result<String> {
    let response = outbound::at_socket(outbound::client(), service.place.socket_file())
        .no_proxy()
        .danger_accept_invalid_certs(service.place.url.is_none())
        .timeout(config.poll.timeout)
        .build()?
        .get(url)
        .send()
        .await;
    match response
        .map(|response| response.status())
        .map_err(outbound::describe)
    {
        Ok(status) if status.as_u16() < 400 => Ok(format!("answers {status}")),
        Ok(status) => bail!("it answers {status}; mend the service, or correct `health`"),
        Err(why) => bail!("{why}; start the service, or correct its address"),
    }
}

async fn model(settings: &Llm) -> anyhow::Result<String> {
    let model = Model::new(&Llm {
        deadline: MODEL_TIME,
        ..settings.clone()
    })?;
    let prompt = Prompt {
        system: r#"Reply with one JSON object: {"root_cause": "db", "action": "alert", "confidence": 0 to 1, "reasoning": one sentence}."#.into(),
        user: "The service web fails because it waits for the service db.".into(),
    };
    let Consultation { error, seconds, .. } = model
        .diagnose(&prompt, &Choices(vec!["web".into(), "db".into()]), None)
        .await;
    if let Some(why) = error {
        bail!("{why}; correct [llm], or try another `output`");
    }
    // A real prompt is many times as long.
    let needed = (seconds * 2.0).ceil();
    ensure!(
        needed <= settings.deadline.as_secs_f64(),
        "it took {seconds:.1} s over a short question; set llm.deadline = \"{needed}s\". Ollama unloads a model that is idle, unless it has OLLAMA_KEEP_ALIVE=-1"
    );
    Ok(format!("{} answers in {seconds:.1} s", settings.model))
}

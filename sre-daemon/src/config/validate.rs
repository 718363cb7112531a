//! The demands on a configuration that its types can't express.

use std::time::Duration;

use sre_model::Objective;

use super::{Config, Detect, FleetSettings, validate_service};

pub const MAX_SERVICES: usize = 1000;
const LONGEST_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

pub struct Problem {
    /// A dotted path such as `service.2.health`.
    pub key: String,
    pub message: String,
}

pub type Checked = Result<(), Problem>;

pub fn refuse(key: &str, message: impl Into<String>) -> Checked {
    let (key, message) = (key.into(), message.into());
    Err(Problem { key, message })
}

/// Places a problem in the table that it was found in.
pub fn within(table: impl std::fmt::Display, checked: Checked) -> Checked {
    checked.or_else(|it| refuse(&format!("{table}.{}", it.key), it.message))
}

pub fn check(config: &Config) -> Checked {
    if config.services.len() > MAX_SERVICES {
        return refuse(
            "service",
            format!("more than {MAX_SERVICES} services; watch fewer"),
        );
    }
    if config.probe.required && !config.probe.enabled {
        let message = "the probe is required but not enabled; remove one of the two";
        return refuse("probe.required", message);
    }
    if !(1..=3).contains(&config.policy.max_attempts) {
        return refuse(
            "policy.max_attempts",
            "give a number of attempts from 1 to 3",
        );
    }
    if config.store.memory_mb < 64 {
        return refuse("store.memory_mb", "give DuckDB at least 64 MB");
    }
    for (key, value, least_ms) in [
        ("poll.interval", config.poll.interval, 100),
        ("poll.timeout", config.poll.timeout, 10),
        ("policy.patience", config.policy.patience, 0),
        ("policy.doubt", config.policy.doubt, 0),
        ("policy.verify", config.policy.verify, 3000),
        ("policy.action_timeout", config.policy.action_timeout, 100),
        ("store.keep_seconds", config.store.keep_seconds, 600_000),
        ("store.keep_minutes", config.store.keep_minutes, 600_000),
    ] {
        duration(key, value, least_ms)?;
    }
    let mut patterns = config.discover.iter().flat_map(|it| &it.heal);
    if let Some(it) = patterns.find(|it| glob::Pattern::new(it).is_err()) {
        return refuse(
            "discover.heal",
            format!("{it:?} is no pattern; use `*` for any text"),
        );
    }
    cores("probe.max_cpu", config.probe.max_cpu)?;
    within("detect", detect(&config.detect))?;
    url("render.base_url", &config.render.base_url)?;
    (config.dashboard_url.iter()).try_for_each(|it| url("dashboard_url", it))?;
    (config.otlp.endpoint.iter()).try_for_each(|it| url("otlp.endpoint", it))?;
    (config.otlp.interval.iter()).try_for_each(|&it| duration("otlp.interval", it, 1000))?;
    for (index, service) in config.services.iter().enumerate() {
        within(
            format!("service.{index}.slo"),
            service.slo.iter().try_for_each(|it| objective(config, it)),
        )?;
    }
    if let Some(llm) = &config.llm {
        url("llm.base_url", &llm.base_url)?;
        duration("llm.deadline", llm.deadline, 100)?;
        duration("llm.max_time", llm.max_time, 0)?;
        if llm.max_calls > 30 {
            return refuse("llm.max_calls", "give a number of lookups up to 30");
        }
    }
    within("fleet", config.fleet.iter().try_for_each(fleet))?;
    (config.store.archive_host.iter()).try_for_each(|it| name("store.archive_host", it))?;
    for (index, it) in config.notify.iter().enumerate() {
        within(format!("notify.{index}"), it.check())?;
    }
    for (index, silence) in config.silences.iter().enumerate() {
        let key = format!("silence.{index}.service");
        (silence.service.iter()).try_for_each(|it| known(config, &key, it))?;
    }
    for (index, rule) in config.rules.iter().enumerate() {
        duration(&format!("rule.{index}.every"), rule.every, 1000)?;
    }
    (0..config.services.len())
        .try_for_each(|at| within(format!("service.{at}"), validate_service::check(config, at)))
}

fn fleet(fleet: &FleetSettings) -> Checked {
    let is_server = |text: &str| text.trim().parse::<async_nats::ServerAddr>().is_ok();
    if !fleet.nats.split(',').all(is_server) {
        let message = "this is no NATS server; write nats://HOST:4222 or tls://HOST:4222";
        return refuse("nats", message);
    }
    if fleet.certificate.is_some() != fleet.key.is_some() {
        return refuse("key", "give both `certificate` and `key`, or neither");
    }
    fleet.host.iter().try_for_each(|it| name("host", it))?;
    (fleet.dashboard.iter()).try_for_each(|it| url("dashboard", it))
}

fn objective(config: &Config, objective: &Objective) -> Checked {
    for (key, share) in [
        ("availability", objective.availability),
        ("fast", Some(objective.fast)),
    ] {
        if share.is_some_and(|it| !(it > 0.0 && it < 1.0)) {
            return refuse(
                key,
                "give a share above 0 and below 1, such as 0.999 for 99.9%",
            );
        }
    }
    if objective.availability.is_none() && objective.latency.is_none() {
        return refuse("availability", "give `availability`, `latency`, or both");
    }
    if objective.window > config.store.keep_minutes {
        return refuse(
            "window",
            "the series are not kept for so long; raise store.keep_minutes",
        );
    }
    duration("window", objective.window, 60_000)
}

pub fn detect(detect: &Detect) -> Checked {
    for (key, value) in [
        ("k", detect.k),
        ("max_p95_ms", detect.max_p95_ms),
        ("min_error_rise", detect.min_error_rise),
        ("stall_ms", detect.stall_ms),
        ("min_latency_rise_ms", detect.min_latency_rise_ms),
    ] {
        if value.is_some_and(|it| !it.is_finite() || it <= 0.0) {
            return refuse(key, format!("give `{key}` a number above 0"));
        }
    }
    if (detect.max_error_rate).is_some_and(|it| !(0.0..=1.0).contains(&it)) {
        return refuse(
            "max_error_rate",
            "give a share from 0 to 1, such as 0.3 for 30%",
        );
    }
    for (key, value) in [
        ("window", detect.window),
        ("warm_up", detect.warm_up),
        ("accept_after", detect.accept_after),
    ] {
        value.map_or(Ok(()), |it| duration(key, it, 1000))?;
    }
    Ok(())
}

pub fn cores(key: &str, value: Option<f64>) -> Checked {
    match value.is_none_or(|it| it > 0.0) {
        true => Ok(()),
        false => refuse(key, "give a number of cores above 0, such as 0.25"),
    }
}

/// Names become file names and parts of URLs.
pub fn name(key: &str, text: &str) -> Checked {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.@".contains(letter);
    if text.chars().all(is_plain) && text.len() <= 100 && text.starts_with(char::is_alphanumeric) {
        return Ok(());
    }
    let remedy = "use up to 100 letters, digits and -_.@, with a letter or digit first";
    refuse(key, format!("{text:?} is not a usable name; {remedy}"))
}

pub fn known(config: &Config, key: &str, name: &str) -> Checked {
    if config.discovers() || config.services.iter().any(|it| it.name == name) {
        return Ok(());
    }
    let remedy = "correct the name, or add a [[service]] for it";
    refuse(key, format!("no service is called `{name}`; {remedy}"))
}

pub fn url(key: &str, text: &str) -> Checked {
    match reqwest::Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => refuse(key, "this is not a URL; begin it with http:// or https://"),
    }
}

fn duration(key: &str, value: Duration, least_ms: u64) -> Checked {
    let least = Duration::from_millis(least_ms);
    match (least..=LONGEST_DURATION).contains(&value) {
        true => Ok(()),
        false => refuse(key, format!("give a duration from {least:?} to 100 years")),
    }
}

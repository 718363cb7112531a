//! The demands on a configuration that its types can't express.

use std::time::Duration;

use super::{Config, Detect, Restart, Service};

pub const MAX_SERVICES: usize = 1000;
const LONGEST_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

pub struct Problem {
    /// A dotted path such as `service.2.health`.
    pub key: String,
    pub message: String,
}

type Checked = Result<(), Problem>;

fn demand(holds: bool, key: impl Into<String>, message: impl Into<String>) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(Problem {
            key: key.into(),
            message: message.into(),
        })
    }
}

fn cores(key: &str, value: Option<f64>) -> Checked {
    demand(
        value.is_none_or(|it| it > 0.0),
        key,
        "give a number of cores above 0, such as 0.25",
    )
}

pub fn check(config: &Config) -> Checked {
    demand(
        config.services.len() <= MAX_SERVICES,
        "service",
        format!("more than {MAX_SERVICES} services; watch fewer"),
    )?;
    demand(
        config.probe.enabled || !config.probe.required,
        "probe.required",
        "the probe is required but not enabled; remove one of the two",
    )?;
    demand(
        (1..=3).contains(&config.policy.max_attempts),
        "policy.max_attempts",
        "give a number of attempts from 1 to 3",
    )?;
    demand(
        config.store.memory_mb >= 64,
        "store.memory_mb",
        "give DuckDB at least 64 MB",
    )?;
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
    cores("probe.max_cpu", config.probe.max_cpu)?;
    detect("detect", &config.detect)?;
    url("render.base_url", &config.render.base_url)?;
    if let Some(llm) = &config.llm {
        url("llm.base_url", &llm.base_url)?;
        duration("llm.deadline", llm.deadline, 100)?;
        duration("llm.max_time", llm.max_time, 0)?;
        demand(
            llm.max_calls <= 30,
            "llm.max_calls",
            "give a number of lookups up to 30",
        )?;
    }
    if let Some(fleet) = &config.fleet {
        let is_server = |text: &str| text.trim().parse::<async_nats::ServerAddr>().is_ok();
        demand(
            fleet.nats.split(',').all(is_server),
            "fleet.nats",
            "this is no NATS server; write nats://HOST:4222 or tls://HOST:4222",
        )?;
        (fleet.host.iter()).try_for_each(|host| name("fleet.host", host))?;
        (fleet.dashboard.iter()).try_for_each(|text| url("fleet.dashboard", text))?;
        demand(
            fleet.certificate.is_some() == fleet.key.is_some(),
            "fleet.key",
            "give both `certificate` and `key`, or neither",
        )?;
    }
    if let Some(host) = &config.store.archive_host {
        name("store.archive_host", host)?;
    }
    for (index, receiver) in config.notify.iter().enumerate() {
        demand(
            receiver.url.is_some() != receiver.url_env.is_some(),
            format!("notify.{index}"),
            "give either `url` or `url_env`",
        )?;
        receiver
            .url
            .iter()
            .try_for_each(|text| url(&format!("notify.{index}.url"), text))?;
    }
    for (index, silence) in config.silences.iter().enumerate() {
        silence
            .service
            .iter()
            .try_for_each(|named| known(config, &format!("silence.{index}.service"), named))?;
    }
    for (index, rule) in config.rules.iter().enumerate() {
        duration(&format!("rule.{index}.every"), rule.every, 1000)?;
    }
    for (index, entry) in config.services.iter().enumerate() {
        let key = |field: &str| format!("service.{index}.{field}");
        identity(&config.services[..index], entry, &key)?;
        watching(config, entry, &key)?;
        remedies(config, entry, &key)?;
    }
    Ok(())
}

fn identity(earlier: &[Service], service: &Service, key: &dyn Fn(&str) -> String) -> Checked {
    name(&key("name"), &service.name)?;
    demand(
        service
            .place
            .tcp_address()
            .is_none_or(|address| address.port() != 0),
        key("address"),
        "give the port that the service listens on, not 0",
    )?;
    let places = [
        service.place.address.is_some() || service.place.netns.is_some(),
        service.place.unit.is_some(),
        service.place.container.is_some(),
        service.place.pidfile.is_some(),
    ];
    demand(
        places.iter().filter(|&&given| given).count() <= 1,
        key("name"),
        "give only one of `address` (with its `netns`), `unit`, `container` and `pidfile`",
    )?;
    demand(
        service.place.port.is_none() || service.place.is_followed(),
        key("port"),
        "`port` goes with `unit` or `container`; otherwise write it in `address`",
    )?;
    for other in earlier {
        demand(
            !service.place.is_followed()
                || (&other.place.unit, &other.place.container, other.place.port)
                    != (
                        &service.place.unit,
                        &service.place.container,
                        service.place.port,
                    ),
            key("name"),
            format!(
                "`{}` names the same listener; give each its `port`",
                other.name
            ),
        )?;
        demand(
            other.name != service.name,
            key("name"),
            format!("`{}` is used twice; choose another name", service.name),
        )?;
        demand(
            service.place.address.is_none()
                || (&other.place.address, &other.place.netns)
                    != (&service.place.address, &service.place.netns),
            key("address"),
            format!(
                "`{}` has the same address; correct it, or give its `netns`",
                other.name
            ),
        )?;
    }
    Ok(())
}

fn watching(config: &Config, service: &Service, key: &dyn Fn(&str) -> String) -> Checked {
    let polled = (service.polls.health.iter().map(|path| ("health", path)))
        .chain(
            service
                .polls
                .checks
                .iter()
                .map(|check| ("checks", &check.path)),
        )
        .chain(
            service
                .polls
                .scrape
                .iter()
                .map(|scrape| ("scrape", &scrape.path)),
        );
    for (field, path) in polled {
        demand(
            path.starts_with('/'),
            key(field),
            format!("`{path}` is not a path; begin it with /"),
        )?;
        demand(
            service.url_of(path).is_some()
                || service.place.is_followed()
                || config.discovers() && !service.has_place(),
            key(field),
            "the daemon has nowhere to poll; add a `url`, or an `address` in the daemon's own namespace",
        )?;
    }
    service
        .place
        .url
        .iter()
        .try_for_each(|text| url(&key("url"), text))?;
    service
        .depends_on
        .iter()
        .try_for_each(|callee| known(config, &key("depends_on"), callee))?;
    demand(
        (1..=1000).contains(&service.traffic.max_routes),
        key("max_routes"),
        "give a number from 1 to 1000",
    )?;
    cores(&key("max_overhead"), service.traffic.max_overhead)?;
    let is_name = |it: &String| !it.is_empty() && !it.contains(['?', '&', '=', ' ']);
    demand(
        service.traffic.route_parameters.len() <= 8
            && service.traffic.route_parameters.iter().all(is_name),
        key("route_parameters"),
        "give up to 8 bare names, such as \"action\"",
    )?;
    for pattern in &service.logs {
        let is_pattern = glob::Pattern::new(&pattern.to_string_lossy()).is_ok();
        demand(
            is_pattern,
            key("logs"),
            format!("{pattern:?} is no pattern; use `*` for any text"),
        )?;
    }
    detect(&key("detect"), &service.detect)
}

fn remedies(config: &Config, service: &Service, key: &dyn Fn(&str) -> String) -> Checked {
    let ways = [
        service.remedies.restart.is_some(),
        service.remedies.run.is_some(),
        service.balancing.gateway.is_some(),
    ];
    demand(
        ways.iter().filter(|&&given| given).count() <= 1,
        key("name"),
        "give only one of `restart`, `run` and `gateway`",
    )?;
    let command = |field: &str, words: &[String]| {
        demand(
            words.first().is_some_and(|program| !program.is_empty()),
            key(field),
            "the command is empty; name a program, then its arguments",
        )
    };
    (service.polls.health_command.iter()).try_for_each(|words| command("health_command", words))?;
    (service.polls.sql_client.iter()).try_for_each(|words| command("sql_client", words))?;
    demand(
        service.polls.sql_client.is_none()
            || matches!(
                service.protocol,
                None | Some(super::Protocol::Postgres | super::Protocol::Mysql)
            ),
        key("sql_client"),
        "it is only for the protocols postgres and mysql",
    )?;
    (service.remedies.rollback.iter()).try_for_each(|it| command("rollback", &it.command))?;
    for (index, runbook) in service.remedies.runbooks.iter().enumerate() {
        let field = |name: &str| format!("runbook.{index}.{name}");
        name(&key(&field("name")), &runbook.name)?;
        let is_first = service.remedies.runbooks[..index]
            .iter()
            .all(|it| it.name != runbook.name);
        demand(
            is_first,
            key(&field("name")),
            format!("`{}` is used twice; choose another name", runbook.name),
        )?;
        demand(
            !runbook.when.is_empty(),
            key(&field("when")),
            "list at least one kind of cause, such as \"disk_full\"",
        )?;
        command(&field("command"), &runbook.command)?;
        (runbook.undo.iter()).try_for_each(|words| command(&field("undo"), words))?;
    }
    demand(
        service.balancing.balancer.is_none() || service.balancing.gateway.is_none(),
        key("balancer"),
        "give only one of `balancer` and `gateway`",
    )?;
    match &service.remedies.restart {
        Some(Restart::Command(words)) => command("restart", words)?,
        Some(Restart::Render(id)) => name(&key("restart"), id)?,
        Some(Restart::Systemd(unit)) => demand(
            !unit.is_empty() && !unit.contains(['*', '?', '[']),
            key("restart"),
            "name one unit, with no wildcard",
        )?,
        None => {}
    }
    service
        .remedies
        .run
        .iter()
        .try_for_each(|run| command("run", &run.command))?;
    if let Some(shift) = &service.balancing.shift {
        command("shift", &shift.away)?;
        command("shift", &shift.back)?;
        demand(
            config
                .services
                .iter()
                .any(|other| is_replica(config, service, other)),
            key("shift"),
            "there is no replica to shift to; give this and another service the same `replica_group`",
        )?;
    }
    if let Some(gateway) = &service.balancing.gateway {
        demand(
            service.place.tcp_address().is_some(),
            key("gateway"),
            "a gateway needs an `address` to listen on",
        )?;
        demand(
            !gateway.upstreams.is_empty(),
            key("gateway"),
            "list at least one service in `upstreams`",
        )?;
        demand(
            gateway.shed_to != Some(0),
            key("gateway"),
            "give `shed_to` a rate above 0",
        )?;
        for upstream in &gateway.upstreams {
            demand(
                written(config, upstream).is_some_and(|found| {
                    found.place.tcp_address().is_some() && found.balancing.gateway.is_none()
                }),
                key("gateway"),
                format!(
                    "`{upstream}` can't be an upstream; name a service that has an address and is no gateway"
                ),
            )?;
        }
    }
    demand(
        service.chaos.is_none() || service.url_of("/").is_some() || service.place.is_followed(),
        key("chaos"),
        "chaos needs an `address` or a `url`",
    )
}

fn detect(table: &str, detect: &Detect) -> Checked {
    for (field, value) in [
        ("k", detect.k),
        ("max_p95_ms", detect.max_p95_ms),
        ("min_error_rise", detect.min_error_rise),
        ("stall_ms", detect.stall_ms),
        ("min_latency_rise_ms", detect.min_latency_rise_ms),
    ] {
        demand(
            value.is_none_or(|value| value.is_finite() && value > 0.0),
            format!("{table}.{field}"),
            format!("give `{field}` a number above 0"),
        )?;
    }
    demand(
        detect
            .max_error_rate
            .is_none_or(|rate| (0.0..=1.0).contains(&rate)),
        format!("{table}.max_error_rate"),
        "give a share from 0 to 1, such as 0.3 for 30%",
    )?;
    for (field, value) in [
        ("window", detect.window),
        ("warm_up", detect.warm_up),
        ("accept_after", detect.accept_after),
    ] {
        value
            .into_iter()
            .try_for_each(|value| duration(&format!("{table}.{field}"), value, 1000))?;
    }
    Ok(())
}

/// Names become file names and parts of URLs.
fn name(key: &str, text: &str) -> Checked {
    let plain = text
        .chars()
        .all(|letter| letter.is_alphanumeric() || "-_.@".contains(letter));
    demand(
        plain && text.len() <= 100 && text.starts_with(char::is_alphanumeric),
        key,
        format!(
            "{text:?} is not a usable name; use up to 100 letters, digits and -_.@, with a letter or digit first"
        ),
    )
}

fn written<'a>(config: &'a Config, name: &str) -> Option<&'a Service> {
    config.services.iter().find(|service| service.name == name)
}

fn is_replica(config: &Config, service: &Service, other: &Service) -> bool {
    let same_group = service.balancing.replica_group.is_some()
        && other.balancing.replica_group == service.balancing.replica_group;
    let has_both = |it: &Service| {
        [service, other]
            .iter()
            .all(|one| it.upstreams().contains(&one.name))
    };
    other.name != service.name && (same_group || config.services.iter().any(has_both))
}

fn known(config: &Config, key: &str, name: &str) -> Checked {
    demand(
        written(config, name).is_some() || config.discovers(),
        key,
        format!("no service is called `{name}`; correct the name, or add a [[service]] for it"),
    )
}

fn url(key: &str, text: &str) -> Checked {
    let usable =
        reqwest::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    demand(
        usable,
        key,
        "this is not a URL; begin it with http:// or https://",
    )
}

fn duration(key: &str, value: Duration, least_ms: u64) -> Checked {
    let least = Duration::from_millis(least_ms);
    demand(
        (least..=LONGEST_DURATION).contains(&value),
        key,
        format!("give a duration from {least:?} to 100 years"),
    )
}

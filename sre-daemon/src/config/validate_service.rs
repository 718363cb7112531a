//! The demands on one `[[service]]` table, group by group.

use sre_model::Action;

use super::service::Traffic;
use super::validate::{Checked, cores, detect, known, name, refuse, url, within};
use super::{Config, Gateway, Handle, Place, Protocol, Remedies, Runbook, Service};

pub fn check(config: &Config, at: usize) -> Checked {
    let service = &config.services[at];
    name("name", &service.name)?;
    place(&service.place)?;
    (config.services[..at].iter()).try_for_each(|other| differs(service, other))?;
    polls(config, service)?;
    traffic(&service.traffic)?;
    (service.depends_on.iter()).try_for_each(|it| known(config, "depends_on", it))?;
    let mut logs = service.logs.iter().map(|it| it.to_string_lossy());
    if let Some(it) = logs.find(|it| glob::Pattern::new(it).is_err()) {
        return refuse(
            "logs",
            format!("{it:?} is no pattern; use `*` for any text"),
        );
    }
    within("detect", detect(&service.detect))?;
    if let Some((key, _)) = service
        .commands()
        .find(|it| it.1.first().is_none_or(String::is_empty))
    {
        return refuse(
            key,
            "the command is empty; name a program, then its arguments",
        );
    }
    if service.chaos.is_some() && service.url_of("/").is_none() && !service.place.is_followed() {
        return refuse("chaos", "chaos needs an `address` or a `url`");
    }
    remedies(&service.remedies)?;
    balancing(config, service)
}

fn place(it: &Place) -> Checked {
    let has_address = it.address.is_some() || it.netns.is_some();
    let others = [
        it.unit.is_some(),
        it.container.is_some(),
        it.pidfile.is_some(),
    ];
    if others.into_iter().filter(|&given| given).count() + usize::from(has_address) > 1 {
        let keys = "`address` (with its `netns`), `unit`, `container` and `pidfile`";
        return refuse("name", format!("give only one of {keys}"));
    }
    if it.tcp_address().is_some_and(|address| address.port() == 0) {
        return refuse(
            "address",
            "give the port that the service listens on, not 0",
        );
    }
    if it.port.is_some() && !it.is_followed() {
        let message = "`port` goes with `unit` or `container`; otherwise write it in `address`";
        return refuse("port", message);
    }
    it.url.iter().try_for_each(|text| url("url", text))
}

fn differs(service: &Service, other: &Service) -> Checked {
    let (name, a, b) = (&other.name, &service.place, &other.place);
    if *name == service.name {
        return refuse(
            "name",
            format!("`{name}` is used twice; choose another name"),
        );
    }
    if a.is_followed() && (&a.unit, &a.container, a.port) == (&b.unit, &b.container, b.port) {
        let message = format!("`{name}` names the same listener; give each its `port`");
        return refuse("name", message);
    }
    if a.address.is_some() && (&a.address, &a.netns) == (&b.address, &b.netns) {
        let message = format!("`{name}` has the same address; correct it, or give its `netns`");
        return refuse("address", message);
    }
    Ok(())
}

fn polls(config: &Config, service: &Service) -> Checked {
    let polls = &service.polls;
    let is_found = service.place.is_followed() || config.discovers() && !service.has_place();
    let polled = (polls.health.iter().map(|path| ("health", path)))
        .chain(polls.checks.iter().map(|it| ("checks", &it.path)))
        .chain(polls.scrape.iter().map(|it| ("scrape", &it.path)));
    for (key, path) in polled {
        if !path.starts_with('/') {
            return refuse(key, format!("`{path}` is not a path; begin it with /"));
        }
        if service.url_of(path).is_none() && !is_found {
            let remedy = "add a `url`, or an `address` in the daemon's own namespace";
            return refuse(key, format!("the daemon has nowhere to poll; {remedy}"));
        }
    }
    let is_sql = |it| matches!(it, Protocol::Postgres | Protocol::Mysql);
    if polls.sql_client.is_some() && !service.protocol.is_none_or(is_sql) {
        return refuse(
            "sql_client",
            "it is only for the protocols postgres and mysql",
        );
    }
    Ok(())
}

fn traffic(it: &Traffic) -> Checked {
    if !(1..=1000).contains(&it.max_routes) {
        return refuse("max_routes", "give a number from 1 to 1000");
    }
    let is_name = |it: &String| !it.is_empty() && !it.contains(['?', '&', '=', ' ']);
    if it.route_parameters.len() > 8 || !it.route_parameters.iter().all(is_name) {
        return refuse(
            "route_parameters",
            "give up to 8 bare names, such as \"action\"",
        );
    }
    cores("max_overhead", it.max_overhead)
}

fn remedies(it: &Remedies) -> Checked {
    for (at, one) in it.runbooks.iter().enumerate() {
        within(format!("runbook.{at}"), runbook(one, &it.runbooks[..at]))?;
    }
    if !matches!(
        it.reload,
        None | Some(Handle::Command(_) | Handle::Systemd(_))
    ) {
        return refuse("reload", "`reload` takes a command, or one systemd unit");
    }
    if !matches!(
        it.rollback,
        None | Some(Handle::Command(_) | Handle::Container(_))
    ) {
        return refuse("rollback", "`rollback` takes a command, or a container");
    }
    if it.restart.is_some() && it.run.is_some() {
        return refuse("restart", "give only one of `restart` and `run`");
    }
    Action::all().try_for_each(|action| {
        it.handle(action)
            .map_or(Ok(()), |it| handle(action.name(), it))
    })
}

fn handle(key: &str, it: &Handle) -> Checked {
    let is_vague = |name: &String| name.is_empty() || name.contains(['*', '?', '[']);
    match it {
        Handle::Render(id) => name(key, id),
        Handle::Systemd(unit) if is_vague(unit) => refuse(key, "name one unit, with no wildcard"),
        Handle::Container(name) | Handle::Supervisord { program: name, .. } if is_vague(name) => {
            refuse(key, "name one container or program, with no wildcard")
        }
        Handle::Supervisord { socket, .. } if !socket.is_absolute() => {
            refuse(key, "give the socket's full path")
        }
        Handle::Command(_)
        | Handle::Systemd(_)
        | Handle::Container(_)
        | Handle::Supervisord { .. } => Ok(()),
    }
}

fn runbook(it: &Runbook, earlier: &[Runbook]) -> Checked {
    if earlier.iter().any(|other| other.name == it.name) {
        return refuse(
            "name",
            format!("`{}` is used twice; choose another name", it.name),
        );
    }
    if it.when.is_empty() {
        return refuse(
            "when",
            "list at least one kind of cause, such as \"disk_full\"",
        );
    }
    name("name", &it.name)
}

fn balancing(config: &Config, service: &Service) -> Checked {
    let own = &service.balancing;
    let is_replica = |other: &Service| {
        let has_both = |it: &Service| {
            [&service.name, &other.name]
                .iter()
                .all(|one| it.upstreams().contains(one))
        };
        let is_in_group =
            own.replica_group.is_some() && own.replica_group == other.balancing.replica_group;
        other.name != service.name && (is_in_group || config.services.iter().any(has_both))
    };
    if own.shift.is_some() && !config.services.iter().any(is_replica) {
        let remedy = "give this and another service the same `replica_group`";
        return refuse(
            "shift",
            format!("there is no replica to shift to; {remedy}"),
        );
    }
    match own
        .gateway
        .as_ref()
        .and_then(|it| flaw_of_gateway(config, service, it))
    {
        Some(flaw) => refuse("gateway", flaw),
        None => Ok(()),
    }
}

fn flaw_of_gateway(config: &Config, service: &Service, gateway: &Gateway) -> Option<String> {
    let fits = |it: &&Service| it.place.tcp_address().is_some() && it.balancing.gateway.is_none();
    let is_unfit = |name: &&String| {
        !config
            .services
            .iter()
            .filter(fits)
            .any(|it| it.name == **name)
    };
    Some(
        if service.remedies.restart.is_some() || service.remedies.run.is_some() {
            "give only one of `restart`, `run` and `gateway`".into()
        } else if service.balancing.balancer.is_some() {
            "give only one of `balancer` and `gateway`".into()
        } else if service.place.tcp_address().is_none() {
            "a gateway needs an `address` to listen on".into()
        } else if gateway.upstreams.is_empty() {
            "list at least one service in `upstreams`".into()
        } else if gateway.shed_to == Some(0) {
            "give `shed_to` a rate above 0".into()
        } else {
            let name = gateway.upstreams.iter().find(is_unfit)?;
            format!(
                "`{name}` can't be an upstream; name a service that has an address and is no gateway"
            )
        },
    )
}

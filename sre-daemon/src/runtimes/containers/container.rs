//! One container: what its engine shows, and what its events have said of why it ended.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use bollard::models::ContainerStateStatusEnum as Status;
use bollard::models::{ContainerInspectResponse, HealthStatusEnum, RestartPolicyNameEnum};
use nix::sys::signal::Signal;
use sre_model::Ending;
use sre_model::constants::LOOP_LIFE;

use crate::config::Handle;
use crate::runtimes::workload::{by_signal, digest};
use crate::runtimes::{Api, State, Workload};

pub const HEAL_LABEL: &str = "sre-daemon.heal";
/// One that outlives a signal to stop for longer than this was not being stopped.
const LONGEST_STOP: Duration = Duration::from_mins(2);
/// Podman tells of a stop only after the death.
const STOP_IS_TOLD: Duration = Duration::from_secs(2);
/// Podman shows a container as exited while it starts it again.
const RESTART_BEGINS: Duration = Duration::from_secs(10);
/// A shell's way to say that a signal ended the process.
const BY_SIGNAL: i32 = 128;

#[derive(Default)]
pub struct Container {
    /// How many events there have been, and how many of those came before it was inspected.
    pub events: u64,
    inspected: Option<(ContainerInspectResponse, u64)>,
    /// When someone last told it to stop, since it started.
    told_to_stop: Option<Instant>,
    /// When it was last heard to die or to start.
    turned: Option<Instant>,
    has_died: bool,
    /// When someone sent it a signal that may or may not end it.
    signalled: Option<Instant>,
    /// When Podman last started it again by its policy.
    revived: Option<Instant>,
}

/// Compose's name for a service's container, which outlasts the container, and the service's own.
pub fn compose_name(labels: &HashMap<String, String>) -> Option<(String, String)> {
    let label = |key| labels.get(&format!("com.docker.compose.{key}"));
    let service = format!("{}-{}", label("project")?, label("service")?);
    match label("container-number").map(String::as_str) {
        _ if is_one_off(labels) => None,
        // An image that Compose has built bears the other two.
        None => None,
        Some("1") => Some((service.clone(), service)),
        Some(number) => Some((format!("{service}-{number}"), service)),
    }
}

/// One that is stopped shows only what it was asked to publish.
fn published(shown: &ContainerInspectResponse) -> BTreeSet<(SocketAddr, u16)> {
    let actual = shown.network_settings.iter().flat_map(|it| &it.ports);
    let asked = shown.host_config.iter().flat_map(|it| &it.port_bindings);
    let all = actual
        .chain(asked)
        .flatten()
        .flat_map(|(inside, bindings)| {
            bindings.iter().flatten().filter_map(|it| {
                let ip = it.host_ip.as_ref().and_then(|it| it.parse().ok());
                let port = it.host_port.as_ref()?.parse().ok()?;
                let bound = SocketAddr::new(ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port);
                Some((bound, inside.strip_suffix("/tcp")?.parse().ok()?))
            })
        });
    all.collect()
}

fn ending(status: i32) -> Ending {
    by_signal(status - BY_SIGNAL).unwrap_or(Ending::Status(status))
}

fn is_one_off(labels: &HashMap<String, String>) -> bool {
    (labels.get("com.docker.compose.oneoff")).is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

impl Container {
    pub fn hear(&mut self, api: &Api, action: &str, details: &HashMap<String, String>) {
        let now = Some(Instant::now());
        let number = |key| details.get(key).and_then(|it| it.parse::<i32>().ok());
        let is_podman = matches!(api, Api::Podman(_));
        self.events += 1;
        match (action, number("signal")) {
            // Docker itself takes only these two for a stop. Podman doesn't say which it has sent.
            ("kill", Some(it)) if it != Signal::SIGKILL as i32 && it != self.stop_signal() => {}
            ("kill", None) => self.signalled = now,
            ("kill" | "stop", _) => self.told_to_stop = now,
            // Podman announces a person's restart before the death, and its policy's after it.
            ("restart", _) if is_podman && self.has_died => self.revived = now,
            ("restart", _) if is_podman => self.told_to_stop = now,
            ("start", _) => (self.told_to_stop, self.turned, self.has_died) = (None, now, false),
            ("die" | "died", _) => {
                let is_within =
                    |at: Option<Instant>, span| at.is_some_and(|at| at.elapsed() < span);
                // Often its status is all that tells of Podman's stop.
                let status = number("exitCode").or(number("containerExitCode"));
                let ends_as_stopped = is_podman
                    && status.is_some_and(|it| ending(it).is_clean())
                    && !is_within(self.revived, LOOP_LIFE);
                let is_asked = ends_as_stopped
                    || is_within(self.signalled, STOP_IS_TOLD)
                    || is_within(self.told_to_stop, LONGEST_STOP);
                (self.told_to_stop, self.turned, self.has_died) =
                    (now.filter(|_| is_asked), now, true);
            }
            _ => {}
        }
    }

    /// With what the engine's list says.
    pub fn compare(&mut self, runs: bool) {
        self.events += u64::from(runs != (self.status() == Some(Status::RUNNING)));
    }

    pub fn take_up(&mut self, inspected: ContainerInspectResponse, events: u64) {
        self.inspected = Some((inspected, events));
        if self.status() == Some(Status::STOPPING) {
            self.told_to_stop = Some(Instant::now());
        }
    }

    pub fn is_stale(&self) -> bool {
        self.inspected.as_ref().is_none_or(|it| it.1 != self.events)
    }

    fn shown(&self) -> Option<&ContainerInspectResponse> {
        Some(&self.inspected.as_ref()?.0)
    }

    fn status(&self) -> Option<Status> {
        self.shown()?.state.as_ref()?.status
    }

    fn stop_signal(&self) -> i32 {
        let given = self
            .shown()
            .and_then(|it| it.config.as_ref()?.stop_signal.as_ref());
        let named = |it: &str| format!("SIG{}", it.trim_start_matches("SIG")).parse::<Signal>();
        (given.and_then(|it| it.parse().ok().or(named(it).ok().map(|it| it as i32))))
            .unwrap_or(Signal::SIGTERM as i32)
    }

    /// Higher for one that runs, and then for a newer one.
    pub fn rank(&self) -> (bool, Option<jiff::Timestamp>) {
        let created = self
            .shown()
            .and_then(|it| it.created.as_ref()?.parse().ok());
        let is_active = matches!(
            self.status(),
            Some(Status::RUNNING | Status::PAUSED | Status::RESTARTING)
        );
        (is_active, created)
    }

    /// The one that lasts.
    pub fn name(&self) -> Option<String> {
        let shown = self.shown()?;
        let of_compose = shown
            .config
            .as_ref()?
            .labels
            .as_ref()
            .and_then(compose_name);
        of_compose.map(|it| it.0).or(shown
            .name
            .as_ref()
            .map(|it| it.trim_start_matches('/').into()))
    }

    fn state(&self, shown: &ContainerInspectResponse) -> Option<State> {
        let state = shown.state.as_ref()?;
        let policy = (shown.host_config.as_ref()).and_then(|it| it.restart_policy.as_ref()?.name);
        let always = matches!(
            policy,
            Some(RestartPolicyNameEnum::ALWAYS | RestartPolicyNameEnum::UNLESS_STOPPED)
        );
        let settling = if always { RESTART_BEGINS } else { STOP_IS_TOLD };
        let has_just_turned = self.turned.is_some_and(|at| at.elapsed() < settling);
        let failed_to_start = state.error.as_ref().is_some_and(|it| !it.is_empty());
        // With no events to go by: what SIGTERM or SIGKILL leaves, or what its policy would have restarted.
        let looks_stopped = always
            || matches!(state.exit_code, Some(0 | 137 | 143)) && state.oom_killed != Some(true);
        Some(match state.status? {
            Status::PAUSED | Status::STOPPING | Status::REMOVING => State::Stopping,
            Status::RUNNING
                if self
                    .told_to_stop
                    .is_some_and(|at| at.elapsed() < LONGEST_STOP) =>
            {
                State::Stopping
            }
            Status::RUNNING if has_just_turned && self.is_stale() => State::Starting,
            Status::RUNNING => State::Running,
            Status::RESTARTING => State::Starting,
            _ if failed_to_start => State::Ended,
            _ if self.told_to_stop.is_some() => State::Stopped,
            _ if has_just_turned => State::Starting,
            _ if self.turned.is_none() && looks_stopped => State::Stopped,
            _ => State::Ended,
        })
    }

    pub fn workload(&self, api: &Api) -> Option<Workload> {
        let (shown, name, none) = (self.shown()?, self.name()?, HashMap::new());
        let (config, state, id) = (
            shown.config.as_ref()?,
            shown.state.as_ref()?,
            shown.id.as_ref()?,
        );
        let (labels, own_name) = (
            config.labels.as_ref().unwrap_or(&none),
            shown.name.as_ref()?,
        );
        let log_driver =
            (shown.host_config.as_ref()).and_then(|it| it.log_config.as_ref()?.typ.as_deref());
        let settings = config
            .env
            .iter()
            .flatten()
            .filter(|it| !it.starts_with("HOSTNAME="));
        let main_pid = state.pid.filter(|&it| it > 0).map(|it| it as i32);
        let code = state
            .exit_code
            .filter(|_| main_pid.is_none())
            .map(|it| it as i32);
        let handle = Handle::Container(name.clone());
        Some(Workload {
            id: Some(id.clone()),
            group: compose_name(labels).map(|it| it.1),
            parent: labels
                .get("PODMAN_SYSTEMD_UNIT")
                .cloned()
                .map(Handle::Systemd),
            is_job: is_one_off(labels),
            is_labelled: labels
                .get(HEAL_LABEL)
                .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            published: published(shown),
            main_pid,
            run: digest((id, &state.started_at)),
            check: match state.health.as_ref().and_then(|it| it.status) {
                Some(HealthStatusEnum::HEALTHY) => Some(true),
                Some(HealthStatusEnum::UNHEALTHY) => Some(false),
                _ => None,
            },
            ending: code.map(ending),
            killed_for_memory: state.oom_killed == Some(true),
            image: shown.image.clone().zip(config.image.clone()),
            definition: vec![
                ("its command", digest((&shown.path, &shown.args))),
                ("its environment", digest(BTreeSet::from_iter(settings))),
            ],
            log_files: (shown
                .log_path
                .iter()
                .filter(|it| !it.is_empty())
                .map(Into::into))
            .collect(),
            journal: (log_driver == Some("journald")).then(|| format!("CONTAINER_ID_FULL={id}")),
            ..Workload::new(
                api.clone(),
                handle,
                &name,
                own_name.trim_start_matches('/'),
                self.state(shown)?,
            )
        })
    }
}

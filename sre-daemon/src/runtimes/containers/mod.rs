//! Docker and Podman, which both serve Docker's API.

mod container;
mod rollback;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use bollard::errors::Error;
use bollard::models::{ContainerInspectResponse, ContainerSummaryStateEnum};
use bollard::query_parameters::{EventsOptions, ListContainersOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use futures_util::{StreamExt, TryStreamExt};
use sre_model::Action;

use self::container::Container;
pub use self::container::HEAL_LABEL;
use super::link::Questions;
use super::{ANSWER_TIME, Api, Job, Link, Runtime};
use crate::support::locked;

const DOCKER_SOCKET: &str = "/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";
/// The list mends whatever the events have missed, and shows an engine that hangs.
const LIST_EVERY: Duration = Duration::from_secs(30);
/// Podman may have no event for a stop. One that ends in SIGKILL shows in the list for 10 s first.
const LIST_PODMAN_EVERY: Duration = Duration::from_secs(7);
const INSPECTIONS_AT_ONCE: usize = 8;
/// What an engine gives a container between SIGTERM and SIGKILL, unless it says otherwise.
const USUAL_STOP_SECONDS: i64 = 10;

pub struct Engine {
    pub api: Api,
    pub socket: PathBuf,
}

/// By id.
type Containers = Mutex<HashMap<String, Container>>;

/// In the order in which they are asked. A variable that names no Unix socket turns its engine off.
pub fn engines() -> Vec<Api> {
    let socket = |variable, usual: &str| match std::env::var(variable) {
        Ok(address) => address.strip_prefix("unix://").map(PathBuf::from),
        Err(_) => Some(usual.into()),
    };
    let docker = socket("DOCKER_HOST", DOCKER_SOCKET).map(Api::Docker);
    let podman = socket("CONTAINER_HOST", PODMAN_SOCKET).map(Api::Podman);
    docker.into_iter().chain(podman).collect()
}

impl Engine {
    async fn connect(&self) -> anyhow::Result<Docker> {
        // systemd would start Docker for us, even one that a person has stopped.
        let is_dockerd =
            |it: procfs::process::Process| it.stat().is_ok_and(|it| it.comm == "dockerd");
        ensure!(
            self.socket.exists()
                && (self.socket.as_os_str() != DOCKER_SOCKET
                    || procfs::process::all_processes()?.flatten().any(is_dockerd)),
            "nothing serves {}; start {}",
            self.socket.display(),
            if matches!(self.api, Api::Podman(_)) {
                "podman.socket"
            } else {
                "it"
            }
        );
        let (path, seconds) = (self.socket.to_string_lossy(), ANSWER_TIME.as_secs());
        let client = Docker::connect_with_unix(&path, seconds, API_DEFAULT_VERSION)?;
        Ok(client.negotiate_version().await?)
    }

    /// An engine that is slow or frozen keeps its events for us, so a question that fails ends nothing.
    async fn keep_answering(&self, client: &Docker, containers: &Containers, link: &Link) -> ! {
        let every = match self.api {
            Api::Podman(_) => LIST_PODMAN_EVERY,
            _ => LIST_EVERY,
        };
        let mut listed: Option<Instant> = None;
        loop {
            let questions = link.questions();
            let answered = async {
                if questions.has_new || listed.is_none_or(|at| at.elapsed() >= every) {
                    list(client, containers, &questions).await?;
                    listed = Some(Instant::now());
                }
                refresh(client, containers, &questions).await
            };
            if let Err(error) = answered.await {
                listed = None;
                link.rest(&self.api, error).await;
                continue;
            }
            self.publish(containers, link);
            link.answer(&questions);
            link.wait(listed.map_or(every, |at| every.saturating_sub(at.elapsed())))
                .await;
        }
    }

    /// While one replaces another both have the same lasting name, which stands for the one that runs, or else the newer.
    fn publish(&self, containers: &Containers, link: &Link) {
        let containers = locked(containers);
        let mut all = Vec::from_iter(containers.values());
        all.sort_by_key(|it| it.rank());
        link.publish(all.into_iter().filter_map(|it| it.workload(&self.api)));
    }
}

#[async_trait]
impl Runtime for Engine {
    async fn follow(&self, link: &Link) -> anyhow::Result<()> {
        let (client, containers) = (self.connect().await?, Containers::default());
        let options = EventsOptions {
            filters: Some([("type".into(), vec!["container".into()])].into()),
            ..EventsOptions::default()
        };
        let listen = async {
            let mut events = std::pin::pin!(client.events(Some(options)));
            while let Some(event) = events.next().await {
                let event = event?;
                let (action, actor) = (
                    event.action.unwrap_or_default(),
                    event.actor.unwrap_or_default(),
                );
                // Each health check makes three of these.
                if let Some(id) = actor.id.filter(|_| !action.starts_with("exec")) {
                    let details = actor.attributes.unwrap_or_default();
                    (locked(&containers).entry(id).or_default()).hear(&self.api, &action, &details);
                    self.publish(&containers, link);
                    link.wake();
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            ended = listen => ended,
            never = self.keep_answering(&client, &containers, link) => never,
        }
    }

    /// Connecting asks for its version, so that no order waits in a frozen engine and runs when that thaws.
    async fn carry_out(&self, job: &Job) -> anyhow::Result<()> {
        let client = self.connect().await?.with_timeout(job.timeout);
        let found = inspect(&client, &job.name)
            .await?
            .context("the container is gone")?;
        let stop_seconds = found.config.as_ref().and_then(|it| it.stop_timeout);
        let stop_time =
            Duration::from_secs(stop_seconds.unwrap_or(USUAL_STOP_SECONDS).unsigned_abs());
        let client = client.with_timeout(job.timeout.saturating_add(stop_time));
        match job.action {
            Action::Rollback => {
                let image = job.image.as_ref().context("no earlier image is known")?;
                rollback::prepare(&client, &job.name, found, image).await?;
                rollback::swap(&client, &job.name).await
            }
            Action::Restart => Ok(client.restart_container(&job.name, None).await?),
            other => anyhow::bail!("a container can't be given a {}", other.in_words()),
        }
    }

    /// A restart is one request, which the engine completes by itself.
    async fn finish(&self, job: &Job) -> anyhow::Result<()> {
        if job.action != Action::Rollback {
            return Ok(());
        }
        // After a reboot, the daemon may be up before the engine.
        let began = Instant::now();
        while self.connect().await.is_err() && began.elapsed() < job.timeout {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        rollback::swap(&self.connect().await?.with_timeout(job.timeout), &job.name).await
    }
}

/// Of those that have ended, which may be thousands, only the ones that are asked for are taken up.
async fn list(
    client: &Docker,
    containers: &Containers,
    questions: &Questions,
) -> anyhow::Result<()> {
    let options = ListContainersOptions {
        all: true,
        ..ListContainersOptions::default()
    };
    for summary in client.list_containers(Some(options)).await? {
        let (id, labels) = (
            summary.id.unwrap_or_default(),
            summary.labels.unwrap_or_default(),
        );
        let mut names = (summary
            .names
            .into_iter()
            .flatten()
            .map(|it| it.trim_start_matches('/').into()))
        .chain(container::compose_name(&labels).map(|it| it.0));
        let runs = summary.state == Some(ContainerSummaryStateEnum::RUNNING);
        let has_ended = summary.state == Some(ContainerSummaryStateEnum::EXITED);
        let mut containers = locked(containers);
        if !has_ended
            || containers.contains_key(&id)
            || names.any(|it: String| questions.names.contains(&it))
        {
            containers.entry(id).or_default().compare(runs);
        }
    }
    Ok(())
}

/// An engine says nothing of a container while it starts or stops it, so that one stays as it was.
async fn refresh(
    client: &Docker,
    containers: &Containers,
    questions: &Questions,
) -> anyhow::Result<()> {
    let due = Vec::from_iter(locked(containers).iter().filter_map(|(id, it)| {
        let is_doubted = it
            .name()
            .is_some_and(|name| questions.doubted.contains(&name));
        (it.is_stale() || is_doubted).then(|| (id.clone(), it.events))
    }));
    let take_up = |(id, events): (String, u64)| async move {
        match inspect(client, &id).await {
            Ok(Some(found)) => locked(containers)
                .entry(id)
                .or_default()
                .take_up(found, events),
            Ok(None) => drop(locked(containers).remove(&id)),
            Err(Error::RequestTimeoutError) => drop(client.version().await?),
            Err(error) => return Err(error),
        }
        Ok(())
    };
    let inspections = futures_util::stream::iter(due).map(Ok);
    Ok(inspections
        .try_for_each_concurrent(INSPECTIONS_AT_ONCE, take_up)
        .await?)
}

/// None if there is no such container.
async fn inspect(client: &Docker, name: &str) -> Result<Option<ContainerInspectResponse>, Error> {
    match client.inspect_container(name, None).await {
        Err(Error::DockerResponseServerError {
            status_code: 404, ..
        }) => Ok(None),
        found => found.map(Some),
    }
}

//! systemd, through D-Bus. Its signals come in order, so a stop that was asked for is told from a crash.

mod unit;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures_util::StreamExt;
use sre_model::Action;
use zbus_systemd::systemd1::ManagerProxy;
use zbus_systemd::zbus::fdo::PropertiesProxy;
use zbus_systemd::zbus::message::Type;
use zbus_systemd::zbus::{self, Connection, MatchRule, Message, MessageStream, OwnedObjectPath};

use self::unit::{Properties, Unit};
use super::{ANSWER_TIME, Job, Link, Runtime};
use crate::support::locked;

const SYSTEMD: &str = "org.freedesktop.systemd1";
const INTERFACES: [&str; 2] = [
    "org.freedesktop.systemd1.Unit",
    "org.freedesktop.systemd1.Service",
];
const OTHER_KINDS: [&str; 6] = [".socket", ".target", ".mount", ".timer", ".path", ".scope"];

pub struct Systemd;

/// By their paths on the bus.
type Units = Mutex<HashMap<String, Unit>>;

/// As `systemctl` takes it.
pub fn full_name(unit: &str) -> String {
    match unit.ends_with(".service") || OTHER_KINDS.iter().any(|it| unit.ends_with(it)) {
        true => unit.into(),
        false => format!("{unit}.service"),
    }
}

async fn connect() -> anyhow::Result<(Connection, ManagerProxy<'static>)> {
    let connecting = zbus::connection::Builder::system()
        .method_timeout(ANSWER_TIME)
        .build();
    let bus =
        (tokio::time::timeout(ANSWER_TIME, connecting).await?).context("cannot reach D-Bus")?;
    let manager = ManagerProxy::new(&bus).await?;
    manager.subscribe().await?;
    Ok((bus, manager))
}

#[async_trait]
impl Runtime for Systemd {
    async fn follow(&self, link: &Link) -> anyhow::Result<()> {
        let (bus, manager) = connect().await?;
        let rule = MatchRule::builder()
            .msg_type(Type::Signal)
            .sender(SYSTEMD)
            .build()?;
        let mut signals = MessageStream::for_match_rule(rule, &bus, None).await?;
        let units = Units::default();
        // Side by side, since the bus delivers no reply while signals pile up.
        let listen = async {
            while let Some(signal) = signals.next().await {
                if hear(&signal?, &mut locked(&units), link).is_some() {
                    publish(&units, link);
                }
            }
            Ok(())
        };
        tokio::select! {
            ended = listen => ended,
            ended = answer(&bus, &manager, &units, link) => ended,
        }
    }

    /// The job ends by the unit's own timeouts, and would go on if the wait for it were cut short.
    async fn carry_out(&self, job: &Job) -> anyhow::Result<()> {
        let (_bus, manager) = connect().await?;
        let mut ended = manager.receive_job_removed().await?;
        // `fail` leaves alone a stop that has just been queued.
        let (unit, mode) = (job.name.clone(), "fail".into());
        let queued = match job.action {
            Action::Reload => manager.reload_unit(unit, mode).await?,
            Action::Restart => {
                // One that hit its start limit refuses to start until this. One that isn't loaded has none.
                manager.reset_failed_unit(unit.clone()).await.ok();
                manager.restart_unit(unit, mode).await?
            }
            other => anyhow::bail!("systemd can't do a {}", other.in_words()),
        };
        loop {
            let signal = ended.next().await.context("the bus has closed")?;
            let signal = signal.args()?;
            if signal.job == queued {
                let (unit, result) = (&job.name, &signal.result);
                ensure!(
                    result == "done",
                    "systemd's job ended as `{result}`; see `journalctl -u {unit}`"
                );
                return Ok(());
            }
        }
    }

    /// systemd has the job, and needs nobody to wait for it.
    async fn finish(&self, _: &Job) -> anyhow::Result<()> {
        Ok(())
    }
}

/// None if the signal is of nothing that is followed.
fn hear(signal: &Message, units: &mut HashMap<String, Unit>, link: &Link) -> Option<()> {
    let (header, body) = (signal.header(), signal.body());
    match header.member()?.as_str() {
        "PropertiesChanged" => {
            let unit = units.get_mut(header.path()?.as_str())?;
            let (interface, changed, _): (String, Properties, Vec<String>) =
                body.deserialize().ok()?;
            unit.signalled.extend(changed);
            // The unit's own state comes last, and completes the news.
            (interface == INTERFACES[0]).then(|| unit.note_change())
        }
        "JobRemoved" => {
            let (_, _, id, result): (u32, OwnedObjectPath, String, String) =
                body.deserialize().ok()?;
            units
                .values_mut()
                .find(|it| it.id() == id)?
                .job_ended(&result);
            Some(())
        }
        "Reloading" => {
            units.values_mut().for_each(|it| it.is_stale = true);
            link.wake();
            None
        }
        _ => None,
    }
}

/// Loads the units that are asked for, and reads them again when systemd has.
async fn answer(
    bus: &Connection,
    manager: &ManagerProxy<'_>,
    units: &Units,
    link: &Link,
) -> anyhow::Result<()> {
    let mut paths: HashMap<String, Option<String>> = HashMap::new();
    loop {
        let questions = link.questions();
        paths.retain(|name, _| questions.names.contains(name));
        for name in &questions.names {
            if !paths.contains_key(name) {
                let path = match manager.load_unit(name.clone()).await {
                    // It is no unit's name.
                    Err(zbus::Error::MethodError(..)) => None,
                    path => Some(path?.to_string()),
                };
                paths.insert(name.clone(), path);
            }
        }
        locked(units).retain(|path, _| paths.values().flatten().any(|it| it == path));
        for (name, path) in paths
            .iter()
            .filter_map(|(name, path)| Some((name, path.as_ref()?)))
        {
            let is_stale = locked(units)
                .entry(path.clone())
                .or_insert_with(Unit::unread)
                .ask_as(name);
            if is_stale {
                let properties = read(bus, path).await?;
                locked(units)
                    .entry(path.clone())
                    .and_modify(|it| it.take_up(properties));
            }
        }
        publish(units, link);
        link.answer(&questions);
        link.wait(Duration::from_mins(1)).await;
    }
}

async fn read(bus: &Connection, path: &str) -> anyhow::Result<Properties> {
    let proxy = PropertiesProxy::new(bus, SYSTEMD, path).await?;
    let mut properties = proxy.get_all(INTERFACES[0].try_into()?).await?;
    // Another kind of unit has none of these.
    properties.extend(
        proxy
            .get_all(INTERFACES[1].try_into()?)
            .await
            .unwrap_or_default(),
    );
    Ok(properties)
}

fn publish(units: &Units, link: &Link) {
    link.publish(locked(units).values().filter_map(Unit::workload));
}

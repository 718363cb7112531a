//! HAProxy's runtime socket.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use sre_capture::Address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::haproxy_files::{SocketPaths, socket_paths};
use super::{Layout, Server, ServerState, Steering};
use crate::support::blocking;

const DEADLINE: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: u64 = 8 << 20;
const LIMIT: &str = "proc.sre_limit";
/// The bit of `srv_admin_state` that `state drain` sets.
const DRAINED: u32 = 0x08;
/// A server that tracks a drained one is drained too.
const DRAINED_WITH_ANOTHER: u32 = 0x10;
/// Every kind of maintenance. 0x04 only recalls that the file says `disabled`, and stays after `state ready`.
const MAINTENANCE: u32 = 0x01 | 0x02 | 0x20 | 0x40;

/// Before version 2.7, variables are experimental.
async fn ask(socket: &Path, command: &str) -> anyhow::Result<String> {
    let exchange = async {
        let mut stream = UnixStream::connect(socket).await?;
        stream
            .write_all(format!("experimental-mode on; {command}\n").as_bytes())
            .await?;
        let mut reply = String::new();
        stream
            .take(MAX_REPLY_BYTES)
            .read_to_string(&mut reply)
            .await?;
        anyhow::Ok(reply.trim().to_owned())
    };
    let reply = tokio::time::timeout(DEADLINE, exchange)
        .await
        .map_err(Into::into)
        .flatten();
    let reply = reply.with_context(|| format!("cannot ask HAProxy at {}", socket.display()))?;
    ensure!(
        !reply.starts_with("Unknown command"),
        "this HAProxy is too old; the daemon needs version 2.4 or later"
    );
    Ok(reply)
}

async fn order(socket: &Path, command: &str) -> anyhow::Result<()> {
    let reply = ask(socket, command).await?;
    ensure!(reply.is_empty(), "HAProxy refuses `{command}`: {reply}");
    Ok(())
}

/// A line of `show servers state`.
struct Row {
    pool: String,
    name: String,
    /// None for a Unix socket.
    address: Option<SocketAddr>,
    admin_state: u32,
    /// Its checks pass, and it has a weight.
    is_usable: bool,
}

/// Without those in maintenance, which are a person's to bring back.
async fn rows(socket: &Path) -> anyhow::Result<Vec<Row>> {
    let reply = ask(socket, "show servers state").await?;
    let lines = reply
        .strip_prefix("1\n")
        .with_context(|| format!("HAProxy answers: {reply:.200}"))?;
    let rows = lines.lines().filter_map(|line| {
        let fields: Vec<&str> = line.split(' ').collect();
        let port = fields.get(18)?.parse().ok()?;
        Some(Row {
            pool: fields[1].into(),
            name: fields[3].into(),
            address: fields[4].parse().ok().map(|ip| SocketAddr::new(ip, port)),
            admin_state: fields[6].parse().ok()?,
            // Starting or running.
            is_usable: matches!(fields[5], "1" | "2") && fields[7] != "0",
        })
    });
    Ok(Vec::from_iter(
        rows.filter(|it| it.admin_state & MAINTENANCE == 0),
    ))
}

async fn paths(socket: &Path) -> anyhow::Result<SocketPaths> {
    let info = ask(socket, "show info").await?;
    let pid = info.lines().find_map(|it| it.strip_prefix("Pid: "));
    let pid = pid.context("HAProxy does not tell its process")?.parse()?;
    blocking(move || socket_paths(pid)).await
}

pub async fn layout(socket: &Path) -> anyhow::Result<Layout> {
    let rows = rows(socket).await?;
    let paths = match rows.iter().all(|it| it.address.is_some()) {
        true => SocketPaths::new(),
        // Its other servers can still be steered.
        false => paths(socket).await.unwrap_or_default(),
    };
    let servers = rows.into_iter().filter_map(|row| {
        let path = || paths.get(&(row.pool.clone(), row.name.clone())).cloned();
        Some(Server {
            address: (row.address.map(Address::Tcp)).or_else(|| path().map(Address::Unix))?,
            state: match row.is_usable && row.admin_state & (DRAINED | DRAINED_WITH_ANOTHER) == 0 {
                true => ServerState::Ready,
                false => ServerState::Idle,
            },
            pool: row.pool,
            name: row.name,
        })
    });
    // As in `proc.sre_limit: type=sint value=<30>`.
    let variable = ask(socket, &format!("get var {LIMIT}")).await?;
    let value = variable.split(['<', '>']).nth(1);
    Ok(Layout {
        servers: servers.collect(),
        can_limit: variable.starts_with(LIMIT),
        limit: value.and_then(|it| it.parse().ok()).filter(|&it| it > 0),
    })
}

pub async fn steer(socket: &Path, steering: &Steering) -> anyhow::Result<()> {
    match steering {
        Steering::Limit(rate) => {
            order(
                socket,
                &format!("set var {LIMIT} int({})", rate.unwrap_or(0)),
            )
            .await
        }
        Steering::Drain(names, away) => {
            let to = if *away { "drain" } else { "ready" };
            for row in rows(socket).await? {
                let is_due = (row.admin_state & DRAINED != 0) != *away;
                let command = format!("set server {}/{} state {to}", row.pool, row.name);
                if is_due && names.contains(&(row.pool, row.name)) {
                    order(socket, &command).await?;
                }
            }
            Ok(())
        }
    }
}

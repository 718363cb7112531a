//! HAProxy's runtime socket.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{Layout, Server, Steering};

const DEADLINE: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: u64 = 8 << 20;
const LIMIT: &str = "proc.sre_limit";
/// The bit of `srv_admin_state` that `state drain` sets. The others are maintenance.
const DRAINED: u32 = 0x08;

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
    reply.with_context(|| format!("cannot ask HAProxy at {}", socket.display()))
}

async fn order(socket: &Path, command: &str) -> anyhow::Result<()> {
    let reply = ask(socket, command).await?;
    ensure!(reply.is_empty(), "HAProxy refuses `{command}`: {reply}");
    Ok(())
}

/// Each server with its `srv_admin_state`.
async fn servers(socket: &Path) -> anyhow::Result<Vec<(Server, u32)>> {
    let reply = ask(socket, "show servers state").await?;
    let rows = reply
        .strip_prefix("1\n")
        .with_context(|| format!("HAProxy answers: {reply:.200}"))?;
    let servers = rows.lines().filter_map(|row| {
        let fields: Vec<&str> = row.split(' ').collect();
        let address = SocketAddr::new(fields.get(4)?.parse().ok()?, fields.get(18)?.parse().ok()?);
        let server = Server {
            pool: fields[1].into(),
            name: fields[3].into(),
            address: address.into(),
        };
        Some((server, fields[6].parse().ok()?))
    });
    Ok(servers.collect())
}

pub async fn layout(socket: &Path) -> anyhow::Result<Layout> {
    let in_use = servers(socket)
        .await?
        .into_iter()
        .filter(|(_, state)| state & !DRAINED == 0);
    Ok(Layout {
        servers: in_use.map(|(server, _)| server).collect(),
        can_limit: ask(socket, &format!("get var {LIMIT}"))
            .await?
            .starts_with(LIMIT),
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
            let (from, to) = if *away {
                (0, "drain")
            } else {
                (DRAINED, "ready")
            };
            // One that a person has put into maintenance meanwhile stays there.
            for (Server { pool, name, .. }, state) in servers(socket).await? {
                if state == from && names.iter().any(|it| (&it.0, &it.1) == (&pool, &name)) {
                    order(socket, &format!("set server {pool}/{name} state {to}")).await?;
                }
            }
            Ok(())
        }
    }
}

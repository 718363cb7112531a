//! An unmodified Redis behind inventory. It has no fault switch, so it is frozen by a signal.

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::net::TcpStream;

use super::{START_DEADLINE, Stack, shop_user, wait_until};

/// Its name in the daemon's configuration.
pub const REDIS: &str = "redis";

impl Stack {
    pub(super) async fn start_redis(&mut self) -> Result<()> {
        let (user, address) = (shop_user()?, self.address(REDIS));
        let mut redis = self.cgroup.command_as(user.uid.as_raw(), user.gid.as_raw());
        redis.args([
            "redis-server",
            "--save",
            "",
            "--bind",
            &address.ip().to_string(),
        ]);
        redis.args(["--port", &address.port().to_string()]);
        let child = self.spawn_logged(redis, REDIS)?;
        self.redis = Some(Pid::from_raw(child.id().try_into()?));
        self.helpers.push(child);
        let listens = async || Ok(Some(TcpStream::connect(address).await?));
        wait_until("redis-server to listen", START_DEADLINE, listens)
            .await
            .map(drop)
    }

    pub(super) fn signal_redis(&self, signal: Signal) -> Result<()> {
        Ok(kill(
            self.redis.context("this stack has no Redis")?,
            signal,
        )?)
    }
}

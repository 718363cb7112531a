//! As much of a Redis client as inventory needs: one command, on pooled connections.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Redis {
    address: SocketAddr,
    idle: Mutex<Vec<BufReader<TcpStream>>>,
}

impl Redis {
    pub(super) fn at(address: SocketAddr) -> Self {
        Self {
            address,
            idle: Mutex::default(),
        }
    }

    /// The size of the set at `key`.
    pub(super) async fn count(&self, key: &str) -> Result<u32> {
        let exchange = async {
            let pooled = self.idle().pop();
            let mut connection = match pooled {
                Some(connection) => connection,
                None => BufReader::new(TcpStream::connect(self.address).await?),
            };
            let command = format!("*2\r\n$5\r\nSCARD\r\n${}\r\n{key}\r\n", key.len());
            connection.write_all(command.as_bytes()).await?;
            let mut reply = String::new();
            connection.read_line(&mut reply).await?;
            let count = reply
                .trim_end()
                .strip_prefix(':')
                .context("no number")?
                .parse()?;
            self.idle().push(connection);
            Ok(count)
        };
        tokio::time::timeout(DEADLINE, exchange).await?
    }

    fn idle(&self) -> MutexGuard<'_, Vec<BufReader<TcpStream>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

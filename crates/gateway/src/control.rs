//! The Unix socket through which the daemon reads and changes the routing.
//!
//! A connection carries one JSON command and one JSON reply, each ended by closing that direction.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use crate::routing::{Router, Routing};

/// Accepting fails when descriptors run out, and trying again at once would spin.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(50);

const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const REPLY_DEADLINE: Duration = Duration::from_secs(10);
const COMMAND_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Read,
    Apply(Routing),
}

type Reply = Result<Routing, String>;

/// Changes the running gateway's routing, and returns once it is saved and in force.
///
/// Refuses an unknown upstream, a limit of zero, and draining every upstream.
pub async fn apply(state_dir: &Path, routing: &Routing) -> Result<()> {
    ask(state_dir, Command::Apply(routing.clone()))
        .await
        .map(drop)
}

/// The routing in force. Fails when no gateway is running on `state_dir`.
pub async fn routing(state_dir: &Path) -> Result<Routing> {
    ask(state_dir, Command::Read).await
}

async fn ask(state_dir: &Path, command: Command) -> Result<Routing> {
    let exchange = async {
        let dir = File::open(state_dir)?;
        let mut stream = UnixStream::connect(socket_in(&dir)).await?;
        send(&mut stream, &command).await?;
        receive::<Reply>(&mut stream).await
    };
    let no_answer = || format!("no gateway answers in {}", state_dir.display());
    let reply = timeout(REPLY_DEADLINE, exchange)
        .await
        .with_context(no_answer)?;
    reply.with_context(no_answer)?.map_err(anyhow::Error::msg)
}

/// A socket's path is limited to 107 bytes, so it is named through its open folder.
fn socket_in(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/control.sock", dir.as_raw_fd()).into()
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> Result<T> {
    let mut message = Vec::new();
    stream
        .take(MAX_MESSAGE_BYTES)
        .read_to_end(&mut message)
        .await?;
    Ok(serde_json::from_slice(&message)?)
}

/// The gateway's end of the socket. While it exists, no other gateway can use the folder.
pub(crate) struct Control {
    listener: UnixListener,
    _locked_dir: File,
}

impl Control {
    pub(crate) fn open(state_dir: &Path) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(state_dir)?;
        let dir = File::open(state_dir)?;
        dir.try_lock().context("another gateway is using it")?;
        let socket = socket_in(&dir);
        if socket.exists() {
            fs::remove_file(&socket)?;
        }
        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
        Ok(Self {
            listener,
            _locked_dir: dir,
        })
    }

    /// Answers one command at a time, so that the file and the memory change in the same order.
    pub(crate) async fn run(self, router: Arc<Router>) {
        loop {
            if let Err(error) = self.answer_next(&router).await {
                tracing::warn!("control socket: {error:#}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }

    async fn answer_next(&self, router: &Arc<Router>) -> Result<()> {
        let (mut stream, _) = self.listener.accept().await?;
        let outcome = match timeout(COMMAND_DEADLINE, receive(&mut stream)).await?? {
            Command::Read => Ok(()),
            Command::Apply(routing) => {
                let router = Arc::clone(router);
                tokio::task::spawn_blocking(move || router.change(routing)).await?
            }
        };
        let reply: Reply = outcome
            .map(|()| router.routing())
            .map_err(|error| format!("{error:#}"));
        send(&mut stream, &reply).await
    }
}

//! Takes a service's stacks. A process of its own reads them, so that the daemon neither parses a
//! service's files and memory, nor waits for them past a deadline.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::resource::{Resource, setrlimit};
use sre_model::{Stack, Thread};
use sre_stacks::StackReader;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::Semaphore;

use super::members;
use crate::config::{Config, command};

/// The hidden subcommand.
pub const READ_STACKS: &str = "read-stacks";
/// What has been read by then is kept. A remedy waits no longer.
pub const STACKS_TIME: Duration = Duration::from_millis(1800);
const MAX_MEMORY_BYTES: u64 = 1 << 30;
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// Many services may hang at once.
static TURNS: Semaphore = Semaphore::const_new(2);

/// Of the processes with these ids and start times, and of their children.
pub async fn take_stacks(holders: &[(i32, u64)], config: &Config) -> Vec<Stack> {
    let mut threads = Vec::new();
    if !config.stacks.enabled || holders.is_empty() {
        return Vec::new();
    }
    let reading = async {
        let _turn = TURNS.acquire().await?;
        let mut reader =
            command::prepared("/proc/self/exe", &serde_json::to_vec(holders)?, config)?;
        reader
            .arg0("sre-daemon")
            .arg(READ_STACKS)
            .kill_on_drop(true);
        let mut reader = reader
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        if let Some(output) = reader.stdout.take() {
            let mut lines = BufReader::new(output.take(MAX_OUTPUT_BYTES)).lines();
            while let Some(line) = lines.next_line().await? {
                threads.push(serde_json::from_str::<Thread>(&line)?);
            }
        }
        anyhow::Ok(())
    };
    if let Ok(Err(error)) = tokio::time::timeout(STACKS_TIME, reading).await {
        tracing::warn!("cannot take stacks: {error:#}");
    }
    Stack::group(threads)
}

/// The reader's side. It prints a line for each thread.
pub fn read_stacks(out: &mut dyn Write) -> anyhow::Result<()> {
    // It ends by itself if the daemon is killed.
    nix::unistd::alarm::set(STACKS_TIME.as_secs() as u32 + 1);
    setrlimit(Resource::RLIMIT_DATA, MAX_MEMORY_BYTES, MAX_MEMORY_BYTES).ok();
    let mut members = members::living(&serde_json::from_reader::<_, Vec<_>>(std::io::stdin())?);
    members::add_children(&mut members);
    let mut reader = StackReader::default();
    for member in members {
        for thread in reader.threads(member.stat.pid).unwrap_or_default() {
            writeln!(out, "{}", serde_json::to_string(&thread)?)?;
        }
    }
    Ok(())
}

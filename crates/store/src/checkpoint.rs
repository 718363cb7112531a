//! Moves the log of writes into the file. DuckDB never does so by itself here, since the file must
//! stay as it is while a query's process reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::recent::CheckpointMark;
use crate::{Store, locked};

const DUE_BYTES: u64 = 4 << 20;
/// From here on new queries wait, so that ones that overlap can't put it off for ever.
const OVERDUE_BYTES: u64 = 4 * DUE_BYTES;
/// One that fails makes DuckDB open the file anew, which is too dear to do every second.
const AFTER_FAILURE: Duration = Duration::from_mins(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// Its lock keeps commits and checkpoints apart.
#[derive(Default)]
pub struct Log {
    /// None until a checkpoint has worked.
    pub mark: Option<CheckpointMark>,
    /// Each [`CheckpointPause`] has a clone.
    holds: Arc<()>,
    /// The log has changes that no mark describes.
    tidied: bool,
    failed_at: Option<Instant>,
}

impl Log {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.holds) > 1
    }
}

/// There is no checkpoint while it lives.
pub struct CheckpointPause {
    pub mark: Option<CheckpointMark>,
    _counted: Arc<()>,
}

impl CheckpointPause {
    pub fn knows_recent(&self) -> bool {
        self.mark.is_some()
    }
}

impl Store {
    /// Leaves the file whole by itself.
    pub fn checkpoint(&self) -> anyhow::Result<()> {
        self.wait_for_queries();
        let log = &mut locked(&self.log);
        ensure!(!log.is_held(), "a query is reading the file");
        self.checkpoint_now(log)
    }

    pub(super) fn checkpoint_after_tidying(&self) {
        locked(&self.log).tidied = true;
        self.checkpoint_if_due();
    }

    pub(super) fn checkpoint_if_due(&self) {
        let log = &mut locked(&self.log);
        let due = log.tidied || log.mark.is_none() || self.log_bytes() > DUE_BYTES;
        let resting = log.failed_at.is_some_and(|at| at.elapsed() < AFTER_FAILURE);
        if due
            && !resting
            && !log.is_held()
            && let Err(error) = self.checkpoint_now(log)
        {
            tracing::warn!("the database keeps its log of writes for now: {error:#}");
        }
    }

    pub(super) fn hold_checkpoints(&self) -> CheckpointPause {
        self.catch_up();
        if self.folder.is_owned() && self.log_bytes() > OVERDUE_BYTES {
            self.wait_for_queries();
            self.checkpoint_if_due();
        }
        let log = locked(&self.log);
        CheckpointPause {
            mark: log.mark.clone(),
            _counted: log.holds.clone(),
        }
    }

    fn checkpoint_now(&self, log: &mut Log) -> anyhow::Result<()> {
        let mark = self.connection_to_write().and_then(|connection| {
            connection.execute_batch("CHECKPOINT")?;
            Ok(CheckpointMark::after_checkpoint(&connection)?)
        });
        log.failed_at = mark.is_err().then(Instant::now);
        log.mark = None;
        log.mark = Some(mark.inspect_err(|_| self.close_if_invalidated())?);
        log.tidied = false;
        Ok(())
    }

    fn wait_for_queries(&self) {
        let began = Instant::now();
        while locked(&self.log).is_held() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn log_bytes(&self) -> u64 {
        self.folder.log().metadata().map_or(0, |file| file.len())
    }
}

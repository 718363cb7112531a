//! A small file for each order that is running, by which the next daemon finds its command.
//!
//! It holds a line each for the order, for what a runtime was asked and for the result, and then zeros.
//! It is only ever overwritten, so a full disk has room for it. The command's runner shares its lock,
//! which thus tells whether that still lives.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sre_model::{Failure, Order};

use super::failed;
use crate::config::command;
use crate::runtimes::{Api, Job};

/// Room for the start of a command's output, however it must be escaped.
const BYTES: usize = 16 << 10;
/// Made ahead of time. More are made as needed.
const RESERVED: usize = 16;
const MOST: usize = 1000;
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct Slot(File);

fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("run/commands")
}

impl Slot {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let slot = Self(options.open(path)?);
        if slot.0.metadata()?.len() == 0 {
            slot.clear()?;
        }
        Ok(slot)
    }

    /// With none to be had, the order still runs, and only the next daemon is none the wiser.
    pub fn take(data_dir: &Path, order: &Order) -> io::Result<Self> {
        let line = Self::line(&(Timestamp::now(), order))?;
        let begin = |slot: Self| (&slot.0).write_all(&line).map(|()| slot);
        let folder = folder(data_dir);
        let free = (0..MOST)
            .map_while(|number| Self::open(&folder.join(number.to_string())).ok())
            .find(|slot| slot.0.try_lock().is_ok() && slot.order().is_none());
        match free.map(begin) {
            Some(Ok(slot)) => Ok(slot),
            _ => begin(Self(command::memory_file()?)),
        }
    }

    /// Makes the reserve, and returns the commands that an earlier daemon did not see the end of.
    pub fn left_behind(data_dir: &Path) -> Vec<(Order, Self)> {
        let folder = folder(data_dir);
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&folder).ok();
        (0..RESERVED).for_each(|number| drop(Self::open(&folder.join(number.to_string()))));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let slots = entries.filter_map(|entry| Self::open(&entry.path()).ok());
        let mut used = Vec::from_iter(slots.filter_map(|slot| Some((slot.order()?, slot))));
        used.sort_by_key(|((began, _), _)| std::cmp::Reverse(*began));
        let mut targets = BTreeSet::new();
        used.retain(|((_, order), slot)| {
            // With none of these, it never began, or the machine went down.
            let is_known =
                slot.0.try_lock().is_err() || slot.result().is_some() || slot.request().is_some();
            let is_awaited = targets.insert(order.target.clone()) && is_known;
            if !is_awaited {
                slot.clear().ok();
            }
            is_awaited
        });
        Vec::from_iter(used.into_iter().map(|((_, order), slot)| (order, slot)))
    }

    /// If its runner was killed between two steps, this takes the rest of them.
    pub async fn wait(&self) -> Result<(), Failure> {
        while matches!(self.0.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        match (self.result(), self.request()) {
            (Some(result), _) => result.map_err(Failure::Failed),
            (None, Some((api, job))) => api.runtime().finish(&job).await.map_err(failed),
            (None, None) => Err(Failure::Failed(
                "the command's runner ended without a result".into(),
            )),
        }
    }

    /// It is on the disk before the first step, since the machine may go down after that.
    pub(super) fn note(&self, api: &Api, job: &Job) -> io::Result<()> {
        (&self.0).write_all(&Self::line(&(api, job))?)?;
        self.0.sync_data()
    }

    /// Once the result is in the record.
    pub fn clear(&self) -> io::Result<()> {
        self.0.write_all_at(&[0; BYTES], 0)
    }

    /// It has the lock too, and writes after the order's line.
    pub(super) fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    pub(super) fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
        Ok([serde_json::to_vec(value)?, vec![b'\n']].concat())
    }

    fn order(&self) -> Option<(Timestamp, Order)> {
        self.read()
    }

    fn request(&self) -> Option<(Api, Job)> {
        self.read()
    }

    fn result(&self) -> Option<Result<(), String>> {
        self.read()
    }

    /// No line has another's shape.
    fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let mut bytes = vec![0; BYTES];
        self.0.read_at(&mut bytes, 0).ok()?;
        (bytes.split(|&byte| byte == b'\n')).find_map(|line| serde_json::from_slice(line).ok())
    }
}

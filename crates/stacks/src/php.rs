//! PHP 7.3 and later, built without threads, as PHP-FPM is. It reads memory while the process runs on.
//!
//! The places below are the same in all of these. The two that move are found by their shape.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::Context;
use procfs::process::{MemoryMap, Process};
use sre_model::{Frame, MAX_FRAMES, Origin};

use crate::native::Binaries;

/// In `zend_execute_data`.
const OPLINE: u64 = 0;
const FUNCTION: u64 = 24;
const CALLER: u64 = 48;
/// In `zend_function`, and the name in `zend_class_entry` too.
const NAME: u64 = 8;
const CLASS: u64 = 16;
const INTERNAL_FUNCTION: u8 = 1;
/// In `zend_op`.
const LINE: u64 = 24;
/// In `zend_string`.
const KIND: u64 = 4;
const LENGTH: u64 = 16;
const TEXT: u64 = 24;
const IS_STRING: u64 = 6;
const MAX_TEXT_BYTES: u64 = 4096;

/// Empty between two requests.
pub fn frames(
    process: &Process,
    engine: &MemoryMap,
    binaries: &mut Binaries,
) -> anyhow::Result<Vec<Frame>> {
    let binary = binaries.mapped_at(process.pid, engine)?;
    let globals = binary
        .variable("executor_globals", engine)
        .context("it has no executor")?;
    let memory = Memory(process.mem()?);
    let first = memory
        .current_call(globals)
        .context("its executor is of another kind")?;
    let calls = std::iter::successors(Some(first), |&it| memory.word(it, CALLER));
    let calls = calls.take_while(|&it| it != 0).take(MAX_FRAMES);
    Ok(calls.filter_map(|it| memory.frame(it)).collect())
}

struct Memory(File);

impl Memory {
    fn word(&self, structure: u64, offset: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0
            .read_exact_at(&mut bytes, structure.checked_add(offset)?)
            .ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    fn text(&self, string: u64) -> Option<String> {
        (self.word(string, KIND)? & 0xf == IS_STRING).then_some(())?;
        let length = self
            .word(string, LENGTH)
            .filter(|&it| it <= MAX_TEXT_BYTES)?;
        let mut bytes = vec![0; length as usize];
        self.0
            .read_exact_at(&mut bytes, string.checked_add(TEXT)?)
            .ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// It follows the top, the end and the start of the VM's stack, and the size of its pages.
    fn current_call(&self, globals: u64) -> Option<u64> {
        (400..640).step_by(8).find_map(|at| {
            let [top, end, start, page, call] =
                [0, 8, 16, 24, 32].map(|it| self.word(globals, at + it));
            let is_stack = start? < top? && top? <= end? && page?.is_power_of_two();
            call.filter(|_| is_stack)
        })
    }

    fn frame(&self, call: u64) -> Option<Frame> {
        let function = self.word(call, FUNCTION)?;
        let name_of = |entry| self.text(self.word(entry, NAME)?);
        let name = match (
            self.word(function, CLASS).and_then(name_of),
            name_of(function),
        ) {
            (Some(class), Some(name)) => format!("{class}::{name}"),
            (_, name) => name.unwrap_or_else(|| "{main}".into()),
        };
        if self.word(function, 0)? as u8 == INTERNAL_FUNCTION {
            return Some(Frame::new(&name, None, None, Origin::Runtime));
        }
        let line = self.word(self.word(call, OPLINE)?, LINE)? as u32;
        // The file's name comes just before the function's first and last lines.
        let file = (96..224).step_by(8).find_map(|at| {
            let lines = self.word(function, at + 8)?;
            let is_within = (lines as u32..=(lines >> 32) as u32).contains(&line);
            is_within.then(|| self.text(self.word(function, at)?))?
        });
        let origin = match &file {
            Some(file) if file.contains("/vendor/") => Origin::Library,
            _ => Origin::Application,
        };
        Some(Frame::new(&name, file.as_deref(), Some(line), origin))
    }
}

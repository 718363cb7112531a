//! Where a service's threads are. The names come from the service, and so are anybody's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::clipped;

const MAX_STACKS: usize = 20;
pub const MAX_FRAMES: usize = 64;
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Frame {
    /// With no symbol, the file's name and the offset in it, as in `app+0x1a2b`.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub origin: Origin,
}

/// Whose code a frame is, as far as its name and its file tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Application,
    Library,
    /// The language's own library, or the system's.
    Runtime,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ThreadState {
    Running,
    Waiting,
    /// It waits for work.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    pub state: ThreadState,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// Threads that are in the same place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stack {
    /// Of all the threads that were read, from 0 to 1.
    pub share: f64,
    pub threads: u32,
    pub state: ThreadState,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

impl Frame {
    pub fn new(function: &str, file: Option<&str>, line: Option<u32>, origin: Origin) -> Self {
        let name = |text: &str| clipped(text, MAX_NAME_BYTES).replace(char::is_control, " ");
        Self {
            function: name(function),
            // The end of a long path is what tells.
            file: file.map(|it| {
                name(&it[it.ceil_char_boundary(it.len().saturating_sub(MAX_NAME_BYTES))..])
            }),
            line: line.filter(|&it| it > 0),
            origin,
        }
    }

    /// As in `` `settle` (billing.py:88) ``.
    fn in_words(&self) -> String {
        let file = self.file.as_ref().and_then(|it| it.rsplit('/').next());
        match (file, self.line) {
            (Some(file), Some(line)) => format!("`{}` ({file}:{line})", self.function),
            (Some(file), None) => format!("`{}` ({file})", self.function),
            (None, _) => format!("`{}`", self.function),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{} ({file}:{line})", self.function),
            (Some(file), None) => write!(out, "{} ({file})", self.function),
            (None, _) => out.write_str(&self.function),
        }
    }
}

impl Stack {
    /// The commonest first, and the idle last.
    pub fn group(threads: Vec<Thread>) -> Vec<Self> {
        let (all, mut counts) = (threads.len() as f64, BTreeMap::<_, u32>::new());
        for thread in threads {
            *counts.entry(thread).or_default() += 1;
        }
        let mut stacks = Vec::from_iter(counts.into_iter().map(|(thread, threads)| Self {
            share: f64::from(threads) / all,
            threads,
            state: thread.state,
            frames: thread.frames,
        }));
        stacks.sort_by_key(|it| (it.state == ThreadState::Idle, Reverse(it.threads)));
        stacks.truncate(MAX_STACKS);
        stacks
    }

    /// The innermost frame that the service's developers are likeliest to own.
    pub fn place(&self) -> Option<&Frame> {
        self.frames.iter().min_by_key(|it| it.origin)
    }

    /// As in `14 of 16 threads, waiting`.
    pub fn title(&self) -> String {
        format!("{}, {}", self.of_all(self.threads), self.state)
    }

    fn of_all(&self, count: u32) -> String {
        let all = (f64::from(self.threads) / self.share).round();
        format!(
            "{count} of {all} thread{}",
            if all == 1.0 { "" } else { "s" }
        )
    }

    /// The function in which most threads wait, and that in which most run. None if all are idle.
    pub fn headline(stacks: &[Self]) -> Option<String> {
        // Under an interpreter's lock, only one of the threads in a loop runs at a time.
        let mut places = BTreeMap::<_, (u32, bool, &Frame)>::new();
        for stack in stacks.iter().filter(|it| it.state != ThreadState::Idle) {
            let Some(frame) = stack.place() else { continue };
            let place = places.entry((&frame.function, &frame.file));
            let (count, runs, _) = place.or_insert((0, false, frame));
            *count += stack.threads;
            *runs |= stack.state == ThreadState::Running;
        }
        let commonest =
            |runs| (places.values().filter(move |it| it.1 == runs)).max_by_key(|it| it.0);
        let mut named = Vec::from_iter([true, false].into_iter().filter_map(commonest));
        named.sort_by_key(|it| Reverse(it.0));
        let clause = |&&(count, runs, frame): &&(u32, bool, &Frame)| {
            let verb = if runs { "run" } else { "wait" };
            let ending = if count == 1 { "s" } else { "" };
            format!("{verb}{ending} in {}", frame.in_words())
        };
        let (first, all) = (named.first()?, stacks.first()?);
        let second = (named.get(1)).map(|it| format!(", and {} {}", it.0, clause(it)));
        Some(format!(
            "{} {}{}",
            all.of_all(first.0),
            clause(first),
            second.unwrap_or_default()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::ThreadState::{Idle, Running, Waiting};
    use super::*;

    fn threads(groups: &[(usize, ThreadState, &str, u32)]) -> Vec<Stack> {
        let threads = groups.iter().flat_map(|&(count, state, function, line)| {
            let frames = vec![
                Frame::new("acquire", Some("threading.py"), None, Origin::Runtime),
                Frame::new(
                    function,
                    Some("/srv/billing.py"),
                    Some(line),
                    Origin::Application,
                ),
                Frame::new("main", None, None, Origin::Application),
            ];
            vec![Thread { state, frames }; count]
        });
        Stack::group(threads.collect())
    }

    #[test]
    fn the_headline_names_the_services_own_function_and_no_idle_one() {
        let stacks = threads(&[
            (20, Idle, "work", 5),
            (14, Waiting, "settle", 88),
            (2, Waiting, "pay", 9),
        ]);
        assert_eq!(
            Vec::from_iter(stacks.iter().map(|it| it.threads)),
            [14, 2, 20]
        );
        assert_eq!(
            Stack::headline(&stacks).unwrap(),
            "14 of 36 threads wait in `settle` (billing.py:88)"
        );
        assert_eq!(Stack::headline(&threads(&[(3, Idle, "work", 5)])), None);
    }

    #[test]
    fn a_loop_is_one_place_whatever_its_line_and_is_named_beside_those_that_wait_for_it() {
        let stacks = threads(&[
            (1, Running, "retry", 40),
            (2, Waiting, "retry", 41),
            (9, Waiting, "settle", 88),
        ]);
        assert_eq!(
            Stack::headline(&stacks).unwrap(),
            "9 of 12 threads wait in `settle` (billing.py:88), and 3 run in `retry` (billing.py:41)"
        );
    }
}

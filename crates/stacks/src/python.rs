//! CPython, through py-spy. It reads memory while the process runs on.

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy};
use sre_model::{Frame, Origin};

use crate::Trace;

/// A stack that changes as it is read gives an error.
const TRIES: usize = 10;

pub fn traces(pid: i32) -> anyhow::Result<Vec<Trace>> {
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        collect_thread_names: false,
        full_filenames: true,
        ..Config::default()
    };
    let mut spy = PythonSpy::new(pid, &config)?;
    let stacks = (1..TRIES).find_map(|_| spy.get_stack_traces().ok());
    let stacks = stacks.map_or_else(|| spy.get_stack_traces(), Ok)?;
    let traces = stacks.into_iter().map(|stack| Trace {
        tid: stack.os_thread_id.and_then(|it| it.try_into().ok()),
        frames: Vec::from_iter(stack.frames.iter().map(|it| {
            let (file, line) = (&it.filename, it.line.try_into().ok());
            Frame::new(&it.name, Some(file), line, origin_of(file))
        })),
    });
    Ok(traces.collect())
}

fn origin_of(file: &str) -> Origin {
    let has = |parts: &[&str]| parts.iter().any(|it| file.contains(it));
    if has(&["/site-packages/", "/dist-packages/", "/bin/"]) {
        Origin::Library
    } else if has(&["/lib/python", "/lib64/python", "<frozen "]) {
        Origin::Runtime
    } else {
        Origin::Application
    }
}

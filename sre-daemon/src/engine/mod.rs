//! The running daemon. One thread owns all that decides; the rest sends it messages, and reads the
//! views that it publishes.

mod decider;
mod dispatch;
mod ending;
mod evidence;
mod handle;
mod steering;
mod tasks;
mod thread;
mod view;

pub use handle::{Daemon, View};
pub use thread::start;

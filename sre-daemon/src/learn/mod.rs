//! What closed incidents teach: which remedy works, and how sensitive to be.

mod memory;
pub mod tuning;

pub use memory::{Memory, Recollection};

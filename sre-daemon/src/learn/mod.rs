//! What closed incidents teach: which remedy works, and how sensitive to be.

mod case;
mod memory;
pub mod tuning;

pub use case::{Case, Symptom, Symptoms};
pub use memory::{Memory, Recollection};

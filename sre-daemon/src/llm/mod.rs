//! Evidence ranks, and the model judges and explains.

mod answer;
mod client;
pub mod figures;
mod inquiry;
mod ollama;
pub mod prompt;
pub mod tools;

pub use answer::Choices;
pub use client::Model;

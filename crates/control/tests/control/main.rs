//! The policy with the real detector on made-up seconds, and alone on arbitrary input.

mod changes;
mod invariants;
mod learning;
mod liveness;
mod paging;
mod policy;
mod proof;
mod replicas;
mod requests;
mod runtimes;
mod samples;
mod simulation;
mod supply;

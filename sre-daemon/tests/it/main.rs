//! The daemon as its users meet it. One binary, since each one costs a link.

mod api;
mod fixture;
mod fleet;
mod healing;
mod init;
mod learning;
mod model;
mod neighbours;
mod nginx;
mod operating;
mod policy;
mod scores;
mod simulation;
mod store;

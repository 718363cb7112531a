//! The daemon as its users meet it. One binary, since each one costs a link.

mod api;
mod fixture;
mod fleet;
mod healing;
mod init;
mod model;
mod neighbours;
mod nginx;
mod operating;
mod reference;
mod scores;
mod store;

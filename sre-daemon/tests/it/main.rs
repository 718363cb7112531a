//! The daemon as its users meet it. One binary, since each one costs a link.

mod agents;
mod api;
mod balancers;
mod causes;
mod commands;
mod discovery;
mod fixture;
mod fleet;
mod healing;
mod hosts;
mod init;
mod liveness;
mod logs;
mod manual;
mod model;
mod neighbours;
mod nginx;
mod operating;
mod reference;
mod routes;
mod runtimes;
mod scores;
mod site;
mod steering;
mod store;

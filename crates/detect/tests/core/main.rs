//! The monitor against a simulated shop, and against hand-made series.

mod detection;
mod faults;
mod graphs;
mod ranking;
mod series;
mod shop;
mod warnings;

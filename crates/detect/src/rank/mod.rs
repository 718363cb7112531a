//! Decides whose fault it is. Each service's symptoms carry blame, and a service hands its blame
//! down to the callees that account for them.

mod blame;
mod comparison;
mod evidence;
mod explain;
mod hindsight;
mod on_the_way;
mod order;
mod stretch;

pub use blame::Ranking;
pub use comparison::Comparison;
pub use hindsight::{HINDSIGHT_TICKS, diagnose};

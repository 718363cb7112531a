//! Decides whose fault it is. Each service's symptoms carry blame, and a service hands its blame
//! down to the callees that account for them.

mod blame;
mod case;
mod evidence;
mod explain;
mod hindsight;
mod order;

pub use blame::Ranking;
pub use case::{Case, Surge};
pub use hindsight::{HINDSIGHT_TICKS, diagnose};

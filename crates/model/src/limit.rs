//! What a service can run out of.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resource {
    Disk,
    Inodes,
    Descriptors,
    Threads,
    Memory,
    Certificate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Limit {
    pub resource: Resource,
    /// The mount point, for a disk and its inodes.
    pub place: Option<String>,
    /// In MB for memory and a disk, and in days for a certificate.
    pub used: f64,
    pub limit: f64,
    /// Changes when the processes that use it are replaced.
    #[serde(skip)]
    pub generation: u64,
}

/// A limit that is reached, or soon will be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shortage {
    #[serde(flatten)]
    pub limit: Limit,
    /// None once it is reached.
    pub seconds_left: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nearness {
    Foreseen,
    /// Within five minutes.
    Imminent,
    Reached,
}

impl Shortage {
    pub fn nearness(&self) -> Nearness {
        match self.seconds_left {
            Some(300.0..) => Nearness::Foreseen,
            Some(_) => Nearness::Imminent,
            None => Nearness::Reached,
        }
    }
}

impl Limit {
    pub fn share(&self) -> f64 {
        self.used / self.limit.max(f64::EPSILON)
    }

    /// Counts come and go between two looks, so nearly all is all. The kernel kills for memory.
    pub fn is_reached(&self) -> bool {
        match self.resource {
            Resource::Disk | Resource::Inodes => self.share() >= FULL_DISK,
            Resource::Descriptors | Resource::Threads => self.share() >= 0.95,
            Resource::Memory => false,
            Resource::Certificate => self.used >= self.limit,
        }
    }
}

pub const FULL_DISK: f64 = 0.995;

/// What follows a service's name, as in `has 1024 of 1024 descriptors open`.
impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limit { used, limit, .. } = self.limit;
        let place = self.limit.place.as_deref().unwrap_or_default();
        match self.limit.resource {
            Resource::Disk => write!(
                out,
                "writes to {place}, where {used:.0} of {limit:.0} MB are used"
            ),
            Resource::Inodes => write!(
                out,
                "writes to {place}, where {used:.0} of {limit:.0} inodes are used"
            ),
            Resource::Descriptors => write!(out, "has {used:.0} of {limit:.0} descriptors open"),
            Resource::Threads => write!(out, "has {used:.0} of {limit:.0} threads"),
            Resource::Memory => write!(out, "uses {used:.0} of {limit:.0} MB of memory"),
            Resource::Certificate => {
                let left = roughly((limit - used).abs() * 86_400.0);
                return match used < limit {
                    true => write!(out, "serves a certificate that expires in {left}"),
                    false => write!(out, "serves a certificate that expired {left} ago"),
                };
            }
        }?;
        match self.seconds_left {
            Some(left) => write!(
                out,
                "; that rises steadily, and reaches the limit in about {}",
                roughly(left)
            ),
            None => Ok(()),
        }
    }
}

fn roughly(seconds: f64) -> String {
    let units = [
        (Duration::from_hours(24), "days"),
        (Duration::from_hours(1), "hours"),
        (Duration::from_mins(1), "minutes"),
    ];
    let mut counts = units
        .iter()
        .map(|(unit, name)| (seconds / unit.as_secs_f64(), *name));
    let (count, name) = counts
        .find(|it| it.0 >= 2.0)
        .unwrap_or((seconds, "seconds"));
    format!("{count:.0} {name}")
}

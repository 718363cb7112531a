//! How long the certificate that a service shows to its polls has left.

use std::time::Duration;

use jiff::Timestamp;
use sre_model::{Limit, Resource, Sample, Signal};
use x509_cert::der::Decode;

const DAY: f64 = 86_400.0;

/// Since 1970.
#[derive(Clone, Copy)]
pub struct Validity {
    from: Duration,
    until: Duration,
}

impl Validity {
    pub fn of(der: &[u8]) -> Option<Self> {
        let validity = x509_cert::Certificate::from_der(der)
            .ok()?
            .tbs_certificate
            .validity;
        Some(Self {
            from: validity.not_before.to_unix_duration(),
            until: validity.not_after.to_unix_duration(),
        })
    }

    pub fn add_to(self, sample: &mut Sample, now: Timestamp) {
        let days = |time: Duration| (time.as_secs_f64() - self.from.as_secs_f64()) / DAY;
        let (used, limit) = (days(now.as_duration().unsigned_abs()), days(self.until));
        sample
            .readings
            .insert(Signal::CertificateDays, limit - used);
        sample.limits.push(Limit {
            resource: Resource::Certificate,
            place: None,
            used,
            limit,
            generation: self.until.as_secs(),
        });
    }
}

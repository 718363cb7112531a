//! Tells the two passes of the hour that the clocks repeat apart, by the order of the rows.

use jiff::{SignedDuration, Timestamp};

use crate::times::Moment;

/// `moments` are one series', in the file's order, which may be newest first.
/// Where the order does not tell, a time is taken for the first pass.
pub fn resolve(moments: &[Moment]) -> Vec<Timestamp> {
    let steps = moments
        .windows(2)
        .map(|pair| pair[1].earlier.cmp(&pair[0].earlier) as i64);
    let is_newest_first = steps.sum::<i64>() < 0;
    let mut moments = moments.to_vec();
    if is_newest_first {
        moments.reverse();
    }
    let is_repeated = |moment: &Moment| moment.earlier != moment.later;
    let shift = |moment: &Moment| -> SignedDuration { moment.later.duration_since(moment.earlier) };
    let same_hour = |a: &Moment, b: &Moment| {
        is_repeated(a) && is_repeated(b) && b.earlier.duration_since(a.earlier).abs() < shift(a)
    };
    let mut times: Vec<Timestamp> = Vec::with_capacity(moments.len());
    for hour in moments.chunk_by(same_hour) {
        let mut steps_back = (1..hour.len()).filter(|&at| hour[at].earlier <= hour[at - 1].earlier);
        let second_pass = match (steps_back.next(), steps_back.next()) {
            (Some(at), None) => at,
            // The series begins in this hour and runs on, so it is the second.
            (None, _) if times.is_empty() && hour.len() < moments.len() => 0,
            _ => hour.len(),
        };
        times.extend(hour[..second_pass].iter().map(|moment| moment.earlier));
        times.extend(hour[second_pass..].iter().map(|moment| moment.later));
    }
    if is_newest_first {
        times.reverse();
    }
    times
}

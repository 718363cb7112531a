//! Changes that only tell: latency that creeps up, and traffic that stops.

use sre_model::{Fact, Sample, Signal};

use crate::series::{Watch, idle, taking, traffic, well};

fn signals(watch: &Watch) -> Vec<Signal> {
    (watch
        .opened
        .iter()
        .map(|(_, outage)| outage.triggers[0].signal))
    .collect()
}

/// Quick at night and five times as slow in the afternoon, with the load.
fn daily(minute: u32, factor: f64) -> Sample {
    let busy = (f64::from(minute) / 1440.0 * std::f64::consts::PI)
        .sin()
        .powi(2);
    traffic(600.0 + 6000.0 * busy, 0.0, (40.0 + 160.0 * busy) * factor)
}

#[test]
fn latency_that_creeps_up_over_minutes_is_told_and_ends_with_its_cause() {
    let mut watch = Watch::warmed_up();
    (0..600).for_each(|second| watch.api(1, taking(10.0 + 0.2 * f64::from(second))));
    assert_eq!(signals(&watch), [Signal::Decay]);
    assert!(watch.opened[0].1.evidence.has(Fact::OnlyWarning));
    watch.api(3, well());
    assert_eq!(watch.recovered.len(), 1);
}

#[test]
fn a_daily_rhythm_is_no_decay_and_a_rise_over_days_is() {
    let mut watch = Watch::default();
    let live = |watch: &mut Watch, days: u32, growth_a_day: f64| {
        for minute in 0..days * 1440 {
            let factor = 1.0 + growth_a_day * f64::from(minute) / 1440.0;
            watch.every(60.0, 1, &[("api", daily(minute, factor))]);
        }
    };
    live(&mut watch, 3, 0.0);
    assert_eq!(signals(&watch), []);
    live(&mut watch, 5, 0.25);
    assert_eq!(signals(&watch), [Signal::Decay]);
}

#[test]
fn traffic_that_stops_is_told_once_and_at_the_entry() {
    let mut watch = Watch::default();
    watch.monitor.declare_call("web", "db");
    let send = |watch: &mut Watch, count, sample: Sample| {
        watch.every(1.0, count, &[("web", sample.clone()), ("db", sample)]);
    };
    send(&mut watch, 60, well());
    send(&mut watch, 60, idle());
    assert_eq!(
        (watch.culprits(), signals(&watch)),
        (vec!["web"], vec![Signal::Lull])
    );
    assert_eq!(watch.supported, []);

    send(&mut watch, 60, well());
    send(&mut watch, 60, idle());
    assert_eq!(
        (watch.opened.len(), watch.recovered.len()),
        (1, 1),
        "such a pause is now known"
    );
    send(&mut watch, 2000, idle());
    assert_eq!((watch.opened.len(), watch.accepted.len()), (2, 1));
}

#[test]
fn a_quiet_service_may_fall_silent() {
    let mut watch = Watch::default();
    for _ in 0..20 {
        watch.api(29, idle());
        watch.api(1, traffic(1.0, 0.0, 10.0));
    }
    watch.api(1200, idle());
    assert_eq!(signals(&watch), []);
}

#[test]
fn a_few_requests_to_an_idle_service_are_no_traffic_that_could_stop() {
    let mut watch = Watch::default();
    watch.api(60, idle());
    watch.api(6, traffic(2.0, 0.0, 10.0));
    watch.api(1200, idle());
    assert_eq!(signals(&watch), []);
}

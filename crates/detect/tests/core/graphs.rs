//! `diagnose` on random graphs of 10 to 100 services, with heavy-tailed noise and loud bystanders.

use fastrand::Rng;
use sre_detect::diagnose;
use sre_model::{Figures, Sample, Signal, Tick};

const CASES: u64 = 60;
const FAULTY_TICKS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Slow,
    Failing,
    /// Requests queue before its own timer starts, so only its CPU shows it.
    Busy,
    /// Time is lost on the way to it.
    Distant,
    /// The same, where nothing measures that time. Only its callers show it.
    Unmeasured,
    /// And half of the calls to it are given up on the way.
    Thinned,
}

struct Service {
    /// Each callee, which comes later in the list, and the calls to it for each request.
    calls: Vec<(usize, f64)>,
    /// Its requests for each one at the entry.
    share: f64,
    own_ms: f64,
    cores: f64,
    jitter: f64,
}

/// Even on a logarithmic scale.
fn between(dice: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(dice.f64())
}

/// A factor around 1, whose logarithm has Student's distribution with two degrees of freedom.
fn noise(dice: &mut Rng, scale: f64) -> f64 {
    let p = dice.f64().clamp(1e-3, 1.0 - 1e-3);
    (scale * (2.0 * p - 1.0) / (2.0 * p * (1.0 - p)).sqrt())
        .min(4.0)
        .exp()
}

fn graph(dice: &mut Rng) -> Vec<Service> {
    let mut services: Vec<Service> = Vec::new();
    for at in 0..between(dice, 10.0, 100.0) as usize {
        let mut share = f64::from(at == 0);
        for caller in (0..at.min(2))
            .map(|_| dice.usize(..at))
            .collect::<std::collections::BTreeSet<_>>()
        {
            let calls = between(dice, 0.05, 1.5);
            services[caller].calls.push((at, calls));
            share += calls * services[caller].share;
        }
        services.push(Service {
            calls: Vec::new(),
            share,
            own_ms: between(dice, 1.0, 50.0),
            cores: between(dice, 0.005, 1.0),
            jitter: between(dice, 0.02, 0.3),
        });
    }
    services
}

struct Trouble {
    fault: Fault,
    culprit: usize,
    /// For each of the culprit's requests.
    added_ms: f64,
    /// A rarely called service that slows down at the same time, by this factor.
    bystander: (usize, f64),
}

fn tick(services: &[Service], trouble: Option<&Trouble>, has_mean: bool, dice: &mut Rng) -> Tick {
    let mut tick = Tick::default();
    // Each service's time and error rate, as its callers see them.
    let mut seen = vec![(0.0, 0.0); services.len()];
    let load = 1000.0 * noise(dice, 0.03);
    for (at, service) in services.iter().enumerate().rev() {
        let is_thinned = trouble.is_some_and(|it| it.fault == Fault::Thinned && it.culprit == at);
        let arriving = if is_thinned { 0.5 } else { 1.0 };
        let requests = (load * service.share * arriving * noise(dice, 0.03)).round();
        let scale = service.jitter + 0.5 / requests.max(1.0).sqrt();
        let (mut ms, mut errors) = (
            service.own_ms * noise(dice, scale),
            0.0005 * noise(dice, 0.5),
        );
        let (mut cores, mut transit, mut queued) = (
            service.cores * noise(dice, service.jitter),
            noise(dice, scale),
            0.0,
        );
        if let Some(trouble) = trouble {
            let added = trouble.added_ms * noise(dice, 0.1);
            match trouble.fault {
                _ if at == trouble.bystander.0 => ms *= trouble.bystander.1,
                _ if at != trouble.culprit => {}
                Fault::Slow => ms += added,
                Fault::Failing => errors += 0.3,
                Fault::Busy => (cores, queued) = (4.0 * cores, added),
                Fault::Distant => transit += added,
                Fault::Unmeasured | Fault::Thinned => queued = added,
            }
        }
        for &(callee, calls) in &service.calls {
            ms += calls * seen[callee].0;
            errors += calls * seen[callee].1;
        }
        seen[at] = (ms + queued + transit, errors.min(1.0));
        let failures = (errors.min(1.0) * requests + dice.f64()).floor();
        let known = |value: f64| (requests > 0.0).then_some(value);
        let sample = Sample {
            figures: Figures {
                requests: Some(requests),
                error_rate: known(failures / requests),
                mean_ms: known(ms).filter(|_| has_mean),
                p95_ms: known(2.0 * ms * noise(dice, scale / 2.0)),
                ..Figures::default()
            },
            readings: [(Signal::Cpu, cores), (Signal::Transit, transit)].into(),
            ..Sample::default()
        };
        tick.services.insert(at.to_string(), sample);
    }
    tick
}

/// The culprit's place among the suspects, from 0.
fn place(fault: Fault, seed: u64) -> Option<usize> {
    let dice = &mut Rng::with_seed(seed);
    let services = graph(dice);
    let usual_ms: f64 = services.iter().map(|it| it.share * (it.own_ms + 1.0)).sum();
    let has_callers = |at: &usize| *at > 0 || matches!(fault, Fault::Slow | Fault::Failing);
    let busy = (0..services.len()).filter(|&at| services[at].share >= 0.1 || at == 1);
    let culprit = dice.choice(busy.filter(has_callers).collect::<Vec<_>>())?;
    let others = (0..services.len()).filter(|&at| at != culprit);
    let rarest = others.min_by(|&a, &b| services[a].share.total_cmp(&services[b].share))?;
    let trouble = Trouble {
        fault,
        culprit,
        added_ms: usual_ms * between(dice, 0.5, 4.0) / services[culprit].share,
        bystander: (rarest, between(dice, 2.0, 50.0)),
    };
    let (usual, has_mean) = (between(dice, 5.0, 100.0) as usize, dice.bool());
    let mut ticks = |count, trouble| -> Vec<Tick> {
        (0..count)
            .map(|_| tick(&services, trouble, has_mean, dice))
            .collect()
    };
    let (before, during) = (ticks(usual, None), ticks(FAULTY_TICKS, Some(&trouble)));
    let calls: Vec<(String, String)> = (services.iter().enumerate())
        .flat_map(|(at, it)| {
            it.calls
                .iter()
                .map(move |(callee, _)| (at.to_string(), callee.to_string()))
        })
        .collect();
    let suspects = diagnose(&before, &during, &calls);
    (suspects.iter()).position(|suspect| suspect.service == culprit.to_string())
}

#[test]
fn the_culprit_is_mostly_first_whatever_the_fault() {
    let first_seed: u64 = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    use Fault::*;
    let scores = [Slow, Failing, Busy, Distant, Unmeasured, Thinned].map(|fault| {
        let places: Vec<usize> = (first_seed..first_seed + CASES)
            .filter_map(|seed| place(fault, seed))
            .collect();
        let within = |count: usize| places.iter().filter(|&&place| place < count).count() as u64;
        println!(
            "{fault:?}: of {CASES}, {} first and {} in the first three",
            within(1),
            within(3)
        );
        (fault, within(1), within(3))
    });
    for (fault, first, in_three) in scores {
        // Where only one caller shows it, that caller is the likelier culprit.
        let least = if fault == Unmeasured {
            (20, 65)
        } else {
            (70, 85)
        };
        assert!(
            100 * first >= CASES * least.0 && 100 * in_three >= CASES * least.1,
            "{scores:?}"
        );
    }
}

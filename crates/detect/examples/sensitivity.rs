//! What `k` trades: `cargo run --release -p sre-detect --example sensitivity`.
//!
//! One seeded service gets 20 requests a second that take about 100 ms. Its calm has what real calm
//! has: 1% errors, and every few minutes a short spell of slowness or of errors.

use std::time::Duration;

use fastrand::Rng;
use sre_detect::{Monitor, Settings, Transition};
use sre_model::{Figures, Latency, Sample, Tick};

const CALM_HOURS: u64 = 24;
const TRIALS: u64 = 100;
const FAULT_SECONDS: u64 = 30;

/// A factor on the latency, and the share of errors.
type Weather = (f64, f64);

const CALM: Weather = (1.0, 0.01);
const FAULTS: [(&str, Weather); 5] = [
    ("2.2x slower", (2.2, 0.01)),
    ("2.8x slower", (2.8, 0.01)),
    ("5x slower", (5.0, 0.01)),
    ("10% errors", (1.0, 0.1)),
    ("20% errors", (1.0, 0.2)),
];

struct Simulation {
    monitor: Monitor,
    random: Rng,
    second: u64,
}

impl Simulation {
    fn warmed_up(k: f64, seed: u64) -> Self {
        let mut simulation = Self {
            monitor: Monitor::default(),
            random: Rng::with_seed(seed),
            second: 0,
        };
        simulation.monitor.configure(
            "api",
            Settings {
                k,
                ..Settings::default()
            },
        );
        for _ in 0..120 {
            simulation.opens(CALM);
        }
        simulation
    }

    /// Whether one more second opens an outage.
    fn opens(&mut self, (factor, error_rate): Weather) -> bool {
        let (mut latency, mut errors) = (Latency::default(), 0);
        for _ in 0..self.random.u32(12..=28) {
            let ms = 80.0 - 20.0 * (1.0 - self.random.f64()).ln();
            latency.record(Duration::from_secs_f64(ms * factor / 1e3));
            errors += u64::from(self.random.f64() < error_rate);
        }
        self.second += 1;
        let sample = Sample {
            figures: Figures::measured(latency.count(), errors, &latency),
            ..Sample::default()
        };
        let tick = Tick {
            at: Duration::from_secs(self.second),
            services: [("api".into(), sample)].into(),
            ..Tick::default()
        };
        (self.monitor.observe(&tick).events.iter()).any(|it| matches!(it, Transition::Opened(_)))
    }
}

fn false_alarms(k: f64) -> usize {
    let (mut simulation, mut spells) = (Simulation::warmed_up(k, 0), Rng::with_seed(1));
    let mut alarms = 0;
    while simulation.second < CALM_HOURS * 3600 {
        let spell = match spells.bool() {
            true => (1.0 + 1.5 * spells.f64(), CALM.1),
            false => (1.0, 0.1 * spells.f64()),
        };
        let weather = [(CALM, spells.usize(60..300)), (spell, spells.usize(1..=6))];
        let seconds = weather
            .into_iter()
            .flat_map(|(it, seconds)| std::iter::repeat_n(it, seconds));
        alarms += seconds.filter(|&it| simulation.opens(it)).count();
    }
    alarms
}

fn detection(k: f64, fault: Weather) -> String {
    let trials = (0..TRIALS).filter_map(|seed| {
        let mut simulation = Simulation::warmed_up(k, seed);
        (1..=FAULT_SECONDS).find(|_| simulation.opens(fault))
    });
    let mut seconds: Vec<u64> = trials.collect();
    seconds.sort_unstable();
    match seconds.get(seconds.len() / 2) {
        Some(median) => format!("{}% in {median} s", 100 * seconds.len() as u64 / TRIALS),
        None => "0%".into(),
    }
}

fn main() {
    println!(
        "| k | False alarms in {CALM_HOURS} h | {} |",
        FAULTS.map(|it| it.0).join(" | ")
    );
    println!("|{}", "---|".repeat(FAULTS.len() + 2));
    for k in [1.5, 2.0, 2.5, 3.0, 3.5, 4.0] {
        let found = FAULTS.map(|(_, fault)| detection(k, fault));
        println!("| {k} | {} | {} |", false_alarms(k), found.join(" | "));
    }
}

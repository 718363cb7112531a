//! A host's processes, second by second. Events and remedies change them, and take time.

use sre_control::Input;
use sre_model::{Action, Change, Order, Poll, Processes, Role};

use crate::scenario::{Cure, Event, Scenario, Trouble};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    /// Since when.
    Up(u32),
    Gone(u32),
    /// Until when.
    Starting(u32),
}

#[derive(Clone, Debug)]
pub struct Process {
    pub life: Life,
    /// The event that it suffers from now.
    pub event: Option<Event>,
    /// When its last event ended.
    mended: u32,
    pub is_drained: bool,
    /// Requests a second.
    pub limit: Option<u32>,
}

pub struct World<'a> {
    pub scenario: &'a Scenario,
    pub now: u32,
    pub processes: Vec<Process>,
    /// What the daemon's sources would notice in this second.
    pub news: Vec<Input>,
}

impl<'a> World<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let process = Process {
            life: Life::Up(0),
            event: None,
            mended: 0,
            is_drained: false,
            limit: None,
        };
        Self {
            scenario,
            now: 0,
            processes: vec![process; scenario.services.len()],
            news: Vec::new(),
        }
    }

    pub fn index_of(&self, name: &str) -> usize {
        let found = self.scenario.services.iter().position(|it| it.name == name);
        found.expect("an order names a service")
    }

    pub fn is_up(&self, service: usize) -> bool {
        matches!(self.processes[service].life, Life::Up(_))
    }

    pub fn trouble(&self, service: usize) -> Option<Trouble> {
        self.processes[service].event.map(|it| it.trouble)
    }

    /// No fault, drain or limit is left.
    pub fn is_whole(&self) -> bool {
        (self.processes.iter().enumerate()).all(|(at, it)| {
            self.is_up(at) && it.event.is_none() && !it.is_drained && it.limit.is_none()
        })
    }

    pub fn advance(&mut self) {
        self.now += 1;
        self.news.clear();
        let (now, scenario) = (self.now, self.scenario);
        scenario
            .events
            .iter()
            .filter(|it| it.at == now)
            .for_each(|it| self.strike(*it));
        for (at, service) in scenario.services.iter().enumerate() {
            if let Some(event) = self.processes[at]
                .event
                .take_if(|it| it.ends() == Some(now))
            {
                self.mend(event);
            }
            let lacks =
                service.exits_without_callee && service.calls.iter().any(|&it| !self.is_up(it));
            let trouble = self.trouble(at);
            match self.processes[at].life {
                Life::Gone(since) if service.is_supervised && now > since => self.start(at, 0),
                // What keeps it from starting is not in the process.
                Life::Starting(until)
                    if now >= until && (lacks || trouble == Some(Trouble::Crash)) =>
                {
                    self.processes[at].life = Life::Gone(now)
                }
                Life::Starting(until) if now >= until => {
                    self.processes[at].life = Life::Up(now);
                    self.news.push(Input::Changed(Change::start(&service.name)));
                }
                Life::Up(since)
                    if lacks
                        || matches!(trouble, Some(Trouble::CrashLoop(life)) if now >= since + life) =>
                {
                    self.processes[at].life = Life::Gone(now)
                }
                _ => {}
            }
        }
    }

    fn is_release(event: &Event) -> bool {
        use Trouble::*;
        let is_bad_code = matches!(event.trouble, CrashLoop(_) | NotFound | OneRoute);
        event.cure == Cure::Rollback || is_bad_code && !event.is_curable()
    }

    fn strike(&mut self, event: Event) {
        match event.trouble {
            // A new daemon reports each process that it finds.
            Trouble::DaemonCrash => {
                return self
                    .processes
                    .iter_mut()
                    .for_each(|it| it.mended = self.now);
            }
            Trouble::Crash => self.processes[event.service].life = Life::Gone(self.now),
            Trouble::Deploy(longer) => self.deploy(event.service, longer),
            _ if Self::is_release(&event) => self.deploy(event.service, 0),
            _ => {}
        }
        self.processes[event.service].event = Some(event);
    }

    fn mend(&mut self, event: Event) {
        self.processes[event.service].mended = self.now;
        if Self::is_release(&event) {
            self.deploy(event.service, 0);
        } else if event.trouble == Trouble::Crash {
            self.start(event.service, 0);
        }
    }

    fn deploy(&mut self, service: usize, longer: u32) {
        let name = self.scenario.services[service].name.clone();
        self.news.push(Input::Changed(Change::version(
            &name,
            "its release changed",
        )));
        self.start(service, longer);
    }

    fn start(&mut self, service: usize, longer: u32) {
        let process = &mut self.processes[service];
        process.life = Life::Starting(self.now + self.scenario.services[service].start_up + longer);
        process
            .event
            .take_if(|it| it.cure == Cure::Restart || it.trouble == Trouble::Stopped);
    }

    pub fn apply(&mut self, order: &Order) {
        let service = self.index_of(&order.target);
        let process = &mut self.processes[service];
        match order.action {
            Action::TrafficShift => process.is_drained = !order.undo,
            Action::RateLimit => process.limit = order.rate,
            Action::Rollback => {
                process.event.take_if(|it| it.cure == Cure::Rollback);
                self.start(service, 0);
            }
            _ => self.start(service, 0),
        }
    }

    /// What a health check gets. It passes through errors and slowness, as most do.
    pub fn check(&self, service: usize) -> Option<Poll> {
        use Trouble::*;
        let has_health = self.scenario.services[service].has_health;
        let Life::Up(since) = self.processes[service].life else {
            return Some(Poll::Unreachable);
        };
        match self.processes[service]
            .event
            .map(|it| (it.trouble, self.now - it.at))
        {
            Some((Stopped | Paused, 1..)) => Some(Poll::TimedOut),
            Some((Hang | Spin, 2..)) if has_health => Some(Poll::TimedOut),
            Some((Stopped | Paused | Hang | Spin, _)) => None,
            // With no health path, only the return of its process is reported.
            _ => (has_health || self.now < since.max(self.processes[service].mended) + 10)
                .then_some(Poll::Healthy),
        }
    }

    /// What `/proc` would show.
    pub fn look(&self, service: usize) -> Processes {
        let (life, trouble) = (self.processes[service].life, self.trouble(service));
        Processes {
            alive: !matches!(life, Life::Gone(_)),
            stopped: trouble == Some(Trouble::Stopped),
            paused: trouble == Some(Trouble::Paused),
            runnable: (trouble == Some(Trouble::Spin) || self.overload(service) > 1.0).into(),
            successor_work: matches!(life, Life::Starting(_)).then_some(self.now.into()),
            ..Processes::default()
        }
    }

    /// The requests a second that its clients send now.
    pub fn demand(&self, service: usize) -> f64 {
        let surges = self.trouble(service) == Some(Trouble::Surge);
        self.scenario.services[service].rate * if surges { 5.0 } else { 1.0 }
    }

    /// A replica's load, as a multiple of what it can serve.
    pub fn overload(&self, service: usize) -> f64 {
        let mut all = self.scenario.services.iter();
        let Some(front) = all.position(|it| it.role == Role::Proxy && it.calls.contains(&service))
        else {
            return 0.0;
        };
        let limit = self.processes[front].limit.map_or(f64::MAX, f64::from);
        self.demand(front).min(limit) / (3.0 * self.scenario.services[front].rate)
    }
}

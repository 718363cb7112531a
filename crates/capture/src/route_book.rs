//! Names the routes of one server, and knows which of them are meant to wait.

use foldhash::HashMap;
use sre_wire::{Exchange, Outcome, Protocol, RouteId, Routes, Stall, Waiting};

use crate::Target;
use crate::long_poll::{HELD_NS, WaitPattern};

const EXTERNAL_ROUTES: usize = 32;

#[derive(Default)]
struct Habits {
    head: WaitPattern,
    body: WaitPattern,
    /// When the latest reply that ended promptly had begun.
    last_prompt_ns: u64,
}

/// Whether a request was meant to wait.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Meant {
    No,
    /// Its route is too new to tell. That is reason to raise no alarm, but not to call it served.
    Perhaps,
    Yes,
}

pub struct RouteBook {
    routes: Routes,
    configured_long_polls: Vec<String>,
    habits: HashMap<RouteId, Habits>,
    /// When the latest request that got a quick reply had arrived.
    last_quick_ns: u64,
    /// Its latest request was MySQL's, so a connection that it has not greeted is waiting.
    pub greets: bool,
    /// One of its requests was read.
    is_read: bool,
    names_statements: bool,
}

impl RouteBook {
    /// None is a server that is not configured.
    pub fn new(target: Option<&Target>) -> Self {
        let long_polls = target.map_or(Vec::new(), |target| target.long_poll_routes.clone());
        let mut templates = long_polls.clone();
        templates.extend(target.iter().flat_map(|target| target.routes.clone()));
        let max_routes = target.map_or(EXTERNAL_ROUTES, |target| target.max_routes);
        let parameters = target.map_or(Vec::new(), |target| target.route_parameters.clone());
        Self {
            routes: Routes::new(&templates, max_routes).with_parameters(parameters),
            configured_long_polls: long_polls,
            habits: HashMap::default(),
            last_quick_ns: 0,
            greets: false,
            is_read: false,
            names_statements: target.is_some_and(|it| it.statements),
        }
    }

    pub fn name(&self, route: RouteId) -> &str {
        self.routes.name(route)
    }

    pub fn is_configured(&self, route: RouteId) -> bool {
        self.routes.is_configured(route)
    }

    /// As much of a request as may be kept.
    pub fn template_of(&self, exchange: &Exchange<'_>) -> String {
        match exchange.spoken {
            Protocol::Postgres | Protocol::Mysql if self.names_statements => exchange.path.into(),
            _ if exchange.path.starts_with('/') => self.routes.spelled_out(exchange.path),
            _ => String::new(),
        }
    }

    /// Returns the exchange's route, and whether its wait was meant. A reply that was given up
    /// while it owed its body becomes unanswered.
    pub fn enter(&mut self, exchange: &mut Exchange<'_>) -> (RouteId, Meant) {
        self.greets = exchange.spoken == Protocol::Mysql && exchange.outcome != Outcome::Unknown;
        // A scanner's guesses must not use up the routes.
        let route = match (exchange.outcome, exchange.status) {
            (Outcome::Unknown, _) => self.routes.lookup(exchange.path),
            (_, 400 | 404 | 405) => self.routes.template_missing(exchange.path),
            _ => self.routes.template(exchange.path),
        };
        if let Some(stall) = exchange.stall
            && exchange.outcome == Outcome::Ok
            && self.owes_body(route, stall, exchange.ended_ns)
        {
            (exchange.outcome, exchange.status) = (Outcome::Unanswered, 0);
            exchange.first_byte_ns = None;
            return (route, Meant::No);
        }
        let from_ns = exchange.received_ns;
        let to_ns = exchange.first_byte_ns.unwrap_or(exchange.ended_ns);
        let wait_ns = to_ns.saturating_sub(from_ns);
        let lively = self.last_quick_ns > from_ns;
        let meant = match wait_ns {
            // A blocking command's wait is meant. So is a stream's, but not the wait for its head.
            _ if exchange.lasting && exchange.status == 0 => Meant::Yes,
            ..HELD_NS if self.is_configured_long_poll(route) => Meant::Yes,
            ..HELD_NS => Meant::No,
            _ if self.excuses(route, wait_ns, false) => Meant::Yes,
            _ if self.excuses(route, wait_ns, lively) => Meant::Perhaps,
            _ => Meant::No,
        };
        // A server that hangs up at once on what is not its protocol has dropped no request.
        let is_garbage = self.is_read && exchange.method == "TCP" && wait_ns < HELD_NS;
        if is_garbage && exchange.outcome == Outcome::Dropped {
            exchange.outcome = Outcome::Unknown;
        }
        self.is_read |= exchange.spoken != Protocol::Tcp && exchange.outcome == Outcome::Ok;

        if exchange.outcome == Outcome::Ok && exchange.status < 400 && exchange.stall.is_none() {
            if wait_ns < HELD_NS {
                self.last_quick_ns = self.last_quick_ns.max(from_ns);
            }
            if route != RouteId::OTHER {
                let habits = self.habits.entry(route).or_default();
                habits.head.observe(from_ns, to_ns, lively);
                habits.body.observe(to_ns, exchange.ended_ns, lively);
                if exchange.ended_ns - to_ns < HELD_NS {
                    habits.last_prompt_ns = to_ns;
                }
            }
        }
        // Statements share one habit, as do a path's parameters, or
        // a wait for a lock would pass for a rare route's long poll.
        match exchange.spoken {
            Protocol::Postgres | Protocol::Mysql if self.names_statements => {
                (self.routes.statement(exchange.path), meant)
            }
            _ => (self.routes.refine(route, exchange.path), meant),
        }
    }

    pub fn is_meant_to_wait(&self, request: &Waiting<'_>, now_ns: u64) -> bool {
        let route = self.routes.lookup(request.path);
        if let Some(stall) = request.stall {
            return !self.owes_body(route, stall, now_ns);
        }
        let wait_ns = now_ns.saturating_sub(request.received_ns);
        let lively = self.last_quick_ns > request.received_ns;
        self.excuses(route, wait_ns, lively)
    }

    /// A body of no declared length may be a feed. It is owed only on a route whose replies have
    /// always ended promptly, and no longer do.
    fn owes_body(&self, route: RouteId, stall: Stall, now_ns: u64) -> bool {
        let unseen = Habits::default();
        let habits = self.habits.get(&route).unwrap_or(&unseen);
        let owed = if stall.declared {
            let lively = self.last_quick_ns > stall.since_ns;
            !(habits.body).excuses(now_ns.saturating_sub(stall.since_ns), lively)
        } else {
            habits.body.is_ordinary() && habits.last_prompt_ns < stall.since_ns
        };
        owed && !self.is_configured_long_poll(route)
    }

    fn excuses(&self, route: RouteId, wait_ns: u64, lively: bool) -> bool {
        let unseen = WaitPattern::default();
        let habit = (self.habits.get(&route)).map_or(&unseen, |habits| &habits.head);
        self.is_configured_long_poll(route) || habit.excuses(wait_ns, lively)
    }

    fn is_configured_long_poll(&self, route: RouteId) -> bool {
        let name = self.routes.name(route);
        self.configured_long_polls
            .iter()
            .any(|template| template == name)
    }
}

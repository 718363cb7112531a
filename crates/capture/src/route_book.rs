//! Names the routes of one server, and knows which of them are meant to wait.

use foldhash::HashMap;
use sre_wire::{Exchange, Outcome, RouteId, Routes, Waiting};

use crate::Target;
use crate::long_poll::{HELD_NS, Habit};

const EXTERNAL_ROUTES: usize = 32;

pub struct RouteBook {
    routes: Routes,
    configured_long_polls: Vec<String>,
    habits: HashMap<RouteId, Habit>,
    /// When the latest request that got a quick reply had arrived.
    last_quick_ns: u64,
}

impl RouteBook {
    /// None is a server that is not configured.
    pub fn new(target: Option<&Target>) -> Self {
        let long_polls = target.map_or(Vec::new(), |target| target.long_poll_routes.clone());
        let mut templates = long_polls.clone();
        templates.extend(target.iter().flat_map(|target| target.routes.clone()));
        let max_routes = target.map_or(EXTERNAL_ROUTES, |target| target.max_routes);
        Self {
            routes: Routes::new(&templates, max_routes),
            configured_long_polls: long_polls,
            habits: HashMap::default(),
            last_quick_ns: 0,
        }
    }

    pub fn name(&self, route: RouteId) -> &str {
        self.routes.name(route)
    }

    /// Returns the exchange's route, and whether its wait was meant.
    pub fn enter(&mut self, exchange: &Exchange<'_>) -> (RouteId, bool) {
        // A scanner's guesses must not use up the routes.
        let route = match (exchange.outcome, exchange.status) {
            (Outcome::Unknown, _) => self.routes.lookup(exchange.path),
            (_, 400 | 404 | 405) => self.routes.template_missing(exchange.path),
            _ => self.routes.template(exchange.path),
        };
        let from_ns = exchange.received_ns;
        let to_ns = exchange.first_byte_ns.unwrap_or(exchange.ended_ns);
        let wait_ns = to_ns.saturating_sub(from_ns);
        let lively = self.last_quick_ns > from_ns;
        let meant = match wait_ns {
            ..HELD_NS => self.is_configured_long_poll(route),
            _ => self.excuses(route, wait_ns, lively),
        };

        if exchange.outcome == Outcome::Ok && exchange.status < 400 {
            if wait_ns < HELD_NS {
                self.last_quick_ns = self.last_quick_ns.max(from_ns);
            }
            if route != RouteId::OTHER {
                self.habits
                    .entry(route)
                    .or_default()
                    .observe(from_ns, to_ns, lively);
            }
        }
        // A blocking command's wait is meant. So is a stream's, but not the wait for its head.
        (route, meant || exchange.lasting && exchange.status == 0)
    }

    pub fn is_meant_to_wait(&self, request: &Waiting<'_>, now_ns: u64) -> bool {
        let wait_ns = now_ns.saturating_sub(request.received_ns);
        let lively = self.last_quick_ns > request.received_ns;
        self.excuses(self.routes.lookup(request.path), wait_ns, lively)
    }

    fn excuses(&self, route: RouteId, wait_ns: u64, lively: bool) -> bool {
        let unseen = Habit::default();
        let habit = self.habits.get(&route).unwrap_or(&unseen);
        self.is_configured_long_poll(route) || habit.excuses(wait_ns, lively)
    }

    fn is_configured_long_poll(&self, route: RouteId) -> bool {
        let name = self.routes.name(route);
        self.configured_long_polls
            .iter()
            .any(|template| template == name)
    }
}

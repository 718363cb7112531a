//! A real stack's clients. Requests arrive at random whether or not earlier ones were answered.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use axum::http::Method;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};

use super::plan::Page;
use crate::http::Client;
use crate::traffic::next_arrival;

const FRONT: &str = "http://127.0.0.1:8080";
const PATIENCE: Duration = Duration::from_secs(5);
const SLOW: Duration = Duration::from_secs(1);

struct Visit {
    sent: SystemTime,
    /// `None` while it waits.
    good: Option<bool>,
    /// It got a 5xx, or no reply.
    failed: bool,
}

impl Visit {
    fn is_bad(&self) -> bool {
        self.good
            .map_or_else(|| age(self.sent) > SLOW, |good| !good)
    }
}

#[derive(Clone, Default)]
pub(super) struct Visitors(Rc<RefCell<Vec<Visit>>>);

impl Visitors {
    /// They keep coming until the current `LocalSet` ends.
    pub(super) fn start(rate: f64, routes: &[Page]) -> Self {
        let weighted = routes
            .iter()
            .flat_map(|page| vec![page.clone(); page.weight]);
        let pages: Vec<Page> = weighted.collect();
        let (visitors, client) = (Self::default(), Client::new(PATIENCE));
        let shared = visitors.clone();
        spawn_local(async move {
            let mut next = Instant::now();
            while let Some(page) = fastrand::choice(&pages) {
                spawn_local(shared.clone().visit(client.clone(), page.clone()));
                next = next_arrival(next, rate);
                sleep_until(next).await;
            }
        });
        visitors
    }

    async fn visit(self, client: Client, page: Page) {
        let (index, sent) = (self.0.borrow().len(), SystemTime::now());
        self.0.borrow_mut().push(Visit {
            sent,
            good: None,
            failed: false,
        });
        let number = format!("{:02}", fastrand::u8(1..=50));
        let url = format!("{FRONT}{}", page.path.replace('%', &number));
        let method = if page.post { Method::POST } else { Method::GET };
        let reply = client.send(method, &url, None).await;
        self.0.borrow_mut()[index].failed = !reply.as_ref().is_ok_and(|reply| reply.status < 500);
        let right =
            reply.is_ok_and(|reply| reply.status == 200 && reply.body.contains(&page.expect));
        self.0.borrow_mut()[index].good = Some(right && age(sent) <= SLOW);
    }

    /// Of the requests sent from `time` on, how many were bad, and how many there were.
    pub(super) fn bad_since(&self, time: SystemTime) -> (usize, usize) {
        let visits = self.0.borrow();
        let since = &visits[visits.partition_point(|visit| visit.sent < time)..];
        (since.iter().filter(|v| v.is_bad()).count(), since.len())
    }

    /// Of the requests sent from `time` on, how many got a 5xx or no reply, and how many there were.
    pub(super) fn failed_since(&self, time: SystemTime) -> [f64; 2] {
        let visits = self.0.borrow();
        let since = &visits[visits.partition_point(|visit| visit.sent < time)..];
        [since.iter().filter(|v| v.failed).count(), since.len()].map(|it| it as f64)
    }

    /// When the latest request was sent that failed, lacked its content or took over a second.
    pub(super) fn last_bad(&self) -> Option<SystemTime> {
        let visits = self.0.borrow();
        visits.iter().rfind(|v| v.is_bad()).map(|visit| visit.sent)
    }

    pub(super) fn served_for(&self, time: Duration) -> bool {
        let (bad, all) = self.bad_since(SystemTime::now() - time);
        bad == 0 && all > 0
    }
}

pub(super) fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

//! Drains and limits are a desired state. A task compares it with the balancers, which may hang.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sre_control::{Control, Input};
use sre_model::Order;
use tokio::sync::watch;

use super::handle::{Message, Shared};
use crate::inventory::Inventory;
use crate::remedies::drift;

/// Between looks for what was left behind, while nothing is in force.
const AT_REST: Duration = Duration::from_secs(10);
/// An order needs time to work, and one that fails must not reload nginx every second.
const AFTER_DRIFT: Duration = Duration::from_secs(3);

type Desired = Option<(Vec<Order>, Arc<Inventory>)>;

/// Its task runs for as long as it lives.
pub struct DesiredSteering(watch::Sender<Desired>);

impl DesiredSteering {
    pub fn start(shared: &Shared) -> Self {
        let (sender, desired) = watch::channel(None);
        tokio::spawn(compare(desired, shared.clone()));
        Self(sender)
    }

    /// Each tick. With its record lost, the daemon doesn't know what should be in force.
    pub fn set(&self, control: &Control, inventory: &Arc<Inventory>) {
        let desired = || (control.in_force().cloned().collect(), inventory.clone());
        self.0
            .send_replace((!control.only_proposes()).then(desired));
    }
}

async fn compare(mut desired: watch::Receiver<Desired>, shared: Shared) {
    let mut compared: Option<Instant> = None;
    while desired.changed().await.is_ok() {
        let Some((in_force, inventory)) = desired.borrow_and_update().clone() else {
            continue;
        };
        if in_force.is_empty() && compared.is_some_and(|at| at.elapsed() < AT_REST) {
            continue;
        }
        compared = Some(Instant::now());
        let orders = drift(&in_force, &inventory).await;
        if !orders.is_empty() {
            (orders.into_iter()).for_each(|it| shared.send(Message::Input(Input::Lapsed(it))));
            tokio::time::sleep(AFTER_DRIFT).await;
        }
    }
}

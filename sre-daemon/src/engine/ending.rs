//! Brings each order's result to the policy, also where an earlier daemon gave the order.

use std::path::Path;

use sre_model::{Failure, Order};
use tokio::sync::oneshot;

use super::handle::{Message, Shared};
use crate::remedies::Slot;

/// The orders whose commands an earlier daemon left running. Each one's result follows as usual.
pub fn adopt(shared: &Shared, data_dir: &Path) -> Vec<Order> {
    let adopted = Slot::left_behind(data_dir).into_iter();
    let orders = adopted.map(|(order, slot)| {
        tracing::info!("waiting for the command that an earlier daemon ran to {order}");
        let (shared, copy) = (shared.clone(), order.clone());
        tokio::spawn(async move { report(&shared, copy, slot.wait().await, Some(&slot)).await });
        order
    });
    orders.collect()
}

/// The slot keeps the result until the record has it, so that no crash makes an undo run again.
pub async fn report(
    shared: &Shared,
    order: Order,
    result: Result<(), Failure>,
    slot: Option<&Slot>,
) {
    shared.metrics.acted(&order, &result);
    let (reply, taken) = oneshot::channel();
    shared.send(Message::Ended(order, result, reply));
    if let (Ok(()), Some(slot)) = (taken.await, slot) {
        shared.writer.sync().await;
        slot.clear().ok();
    }
}

//! A period's report, for the API and the command line alike.

use jiff::Timestamp;
use sre_model::Report;
use sre_store::Store;

use crate::inventory::Inventory;
use crate::remedies::means;

pub fn report(
    store: &Store,
    (from, to): (Timestamp, Timestamp),
    inventory: &Inventory,
) -> anyhow::Result<Report> {
    let (incidents, rules) = (store.incidents_between(from, to)?, inventory.rules(means));
    Ok(Report {
        availability: store.availability(None, (from, to), None)?,
        ..sre_control::report(&incidents, (from, to), &rules.services)
    })
}

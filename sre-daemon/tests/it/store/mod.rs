//! DuckDB as users meet it.

mod durability;
mod retention;
mod signals;
mod sql;
mod views;

use std::sync::Arc;

use serde_json::Value;
use sre_store::{QUERY_DEADLINE, Store, Writer};

use crate::fixture::until;

fn rows(store: &Store, sql: &str) -> Value {
    store
        .query(sql, QUERY_DEADLINE)
        .unwrap()
        .deserialize::<Value>()
        .unwrap()
        .into()
}

/// The writer's thread holds the folder until it has seen that nothing more will come.
async fn close(store: Arc<Store>, writer: Writer) {
    drop(writer);
    until("the writer to end", async || {
        (Arc::strong_count(&store) == 1).then_some(())
    })
    .await;
}

//! DuckDB as users meet it.

mod durability;
mod retention;
mod sql;

use serde_json::Value;
use sre_store::{QUERY_DEADLINE, Store};

fn rows(store: &Store, sql: &str) -> Value {
    store
        .query(sql, QUERY_DEADLINE)
        .unwrap()
        .deserialize::<Value>()
        .unwrap()
        .into()
}

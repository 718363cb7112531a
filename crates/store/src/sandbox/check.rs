//! DuckDB's settings alone let `COPY`, `COMMIT; INSERT` and `enable_logging` through, and a daemon
//! that isn't root can't take its own files away from a query. So the text is checked before it runs.

use duckdb::Connection;
use serde_json::Value;

use super::{QueryError, refuse};

const TABLE_FUNCTIONS: &[&str] = &[
    "latency_percentiles",
    "route_latency",
    "availability_between",
    "change_effects",
    "range",
    "generate_series",
    "unnest",
    "json_each",
    "json_tree",
    "duckdb_columns",
    "duckdb_tables",
    "duckdb_views",
];

pub fn check(connection: &Connection, sql: &str) -> Result<(), QueryError> {
    let tree: String = connection.query_row(
        "SELECT json_serialize_sql(?::VARCHAR)::VARCHAR",
        [sql],
        |row| row.get(0),
    )?;
    let Ok(tree) = serde_json::from_str::<Value>(&tree) else {
        return refuse("the query is nested too deeply; split it with WITH");
    };
    match (tree["error_type"].as_str(), tree["statements"].as_array()) {
        (Some("parser"), _) => {
            let message = tree["error_message"].as_str().unwrap_or("syntax error");
            let position = tree["position"].as_str().and_then(|it| it.parse().ok());
            refuse(position.map_or(message.into(), |it| {
                format!("{message}, {}", place(sql, it))
            }))
        }
        (None, Some(statements)) if statements.len() == 1 => check_sources(&tree),
        _ => refuse(
            "queries are read-only: give exactly one SELECT, and list a PIVOT's values with IN (...)",
        ),
    }
}

fn place(sql: &str, characters: usize) -> String {
    let before = String::from_iter(sql.chars().take(characters));
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|&it| it != '\n').count() + 1;
    format!("in line {line}, column {column}")
}

fn check_sources(node: &Value) -> Result<(), QueryError> {
    if node["type"] == "TABLE_FUNCTION" {
        let name = node["function"]["function_name"]
            .as_str()
            .unwrap_or_default();
        if !TABLE_FUNCTIONS.contains(&name.to_lowercase().as_str()) {
            return refuse(format!(
                "{name}() is not allowed; the table functions are {}",
                TABLE_FUNCTIONS.join(", ")
            ));
        }
    }
    if node["class"] == "PARAMETER" {
        return refuse("a query takes no parameters; write each value in place of its ? or $");
    }
    // It binds the SQL in its argument, which is enough to open files.
    if node["function_name"]
        .as_str()
        .is_some_and(|name| name.eq_ignore_ascii_case("json_serialize_plan"))
    {
        return refuse("json_serialize_plan() is not allowed");
    }
    // DuckDB reads an unknown table's name as a file's.
    if node["table_name"].is_string() {
        let mut names = ["catalog_name", "schema_name", "table_name"]
            .into_iter()
            .filter_map(|part| node[part].as_str());
        if names.any(|name| name.contains(['/', '.', '\\'])) {
            return refuse("queries can't read files; name a table or a view");
        }
    }
    match node {
        Value::Array(items) => items.iter().try_for_each(check_sources),
        Value::Object(fields) => fields.values().try_for_each(check_sources),
        _ => Ok(()),
    }
}

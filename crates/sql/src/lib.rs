#![doc = include_str!("../README.md")]

mod analysis;
mod clock;
mod exact;
mod model;
mod numbers;
mod query;
mod results;
mod session;
mod tables;

/// Registers the handler `model`, and makes it the engine for the queries of other handlers.
pub fn register(registry: &mut plimsoll_runtime::Registry) {
    registry
        .register("model", model::Model::new)
        .register_query_engine(
            "model",
            |sql| serde_json::json!({ "sql": sql, "view": true }),
        );
}

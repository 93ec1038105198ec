#![doc = include_str!("../README.md")]

pub use plimsoll_cdf as cdf;
pub use plimsoll_connectors as connectors;
pub use plimsoll_contract as contract;
pub use plimsoll_cursor as cursor;
pub use plimsoll_graph as graph;
pub use plimsoll_handler as handler;
pub use plimsoll_invalidation as invalidation;
pub use plimsoll_operations as operations;
pub use plimsoll_quality as quality;
pub use plimsoll_rdf as rdf;
pub use plimsoll_records as records;
pub use plimsoll_runtime as runtime;
pub use plimsoll_server as server;
pub use plimsoll_shacl as shacl;
pub use plimsoll_sql as sql;
pub use plimsoll_store as store;

/// A registry with the built-in handlers: `source`, `model`, `check`, `listener`, `command` and `destination`.
pub fn registry() -> runtime::Registry {
    let mut registry = runtime::Registry::new();
    cdf::register(&mut registry);
    connectors::register(&mut registry);
    quality::register(&mut registry);
    server::register(&mut registry);
    sql::register(&mut registry);
    #[cfg(feature = "temporal")]
    plimsoll_temporal::register(&mut registry);
    #[cfg(not(feature = "temporal"))]
    registry.register_unavailable_section(
        "temporal",
        "this program was built without the cargo feature `temporal`",
    );
    registry
}

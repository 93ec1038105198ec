//! PostgreSQL tables, as sources and as destinations.

mod catalog;
mod connection;
pub(crate) mod copy;
mod cursor;
mod destination;
pub(crate) mod pgoutput;
mod publication;
mod release;
mod replication;
mod slot;
mod source;
mod survey;

pub(crate) use destination::{TableOptions, TableTarget};
pub(crate) use release::{SLOT_KIND, release_slot};
pub(crate) use source::{Source, SourceOptions};
pub use survey::{DatabaseTable, survey_database};

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// It means the same whatever `standard_conforming_strings` says.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

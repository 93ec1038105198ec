#![doc = include_str!("../README.md")]

mod dictionary;
mod graph;
mod memory;
mod pool;
mod read;
mod table;
mod term;
pub mod vocab;
pub mod xsd;

pub use dictionary::{Dictionary, TermId};
pub use graph::{Graph, Pattern, Triple};
pub use memory::{GraphBuilder, GraphView, MemoryGraph};
pub use pool::TermPool;
pub use read::{Document, Format, Imports, ReadError, Source, annotation_node, decode, file_iri};
pub use term::{Term, TermRef};

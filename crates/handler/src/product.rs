//! What a node's dataset holds, as far as that is known before any job has run.

use std::collections::BTreeMap;

use plimsoll_contract::{Digest, Edges};

/// What a node's dataset holds. A handler declares it with [`makes`](crate::Description::makes).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "there is one for each node, and most are tables"
)]
pub enum Product {
    /// Nothing, because the node's effects are outside the store.
    #[default]
    Nothing,
    /// Rows that other nodes may read.
    Table(Table),
    /// A verdict for each row of the named dataset that has findings. Gates may use these.
    Verdicts(String),
}

/// What is known about a dataset of rows before it is loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// The RDF class of the rows, as a name in the project's namespace.
    pub class: Option<String>,
    /// For each column that holds keys, the dataset that they are keys of.
    pub references: BTreeMap<String, String>,
    /// How the rows are edges between other rows, if they are.
    pub edges: Option<Edges>,
    /// The checks that validate the dataset, in the order of the project file. The project fills
    /// this in, so a handler leaves it empty.
    pub checks: Vec<String>,
    /// Whether each row is an RDF subject with its triples.
    pub is_graph: bool,
    /// The database table that the dataset mirrors, if any. Such a dataset may turn out to refer
    /// to any other dataset from the same database.
    pub origin: Option<Origin>,
}

impl Table {
    /// Describes a table with this class and these references.
    pub fn new(class: Option<String>, references: BTreeMap<String, String>) -> Self {
        Self {
            class,
            references,
            ..Self::default()
        }
    }
}

/// A table in another database, which a dataset mirrors.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// A digest that identifies the database.
    pub system: Digest,
    /// The table's name in that database.
    pub name: String,
    /// The columns that the dataset is keyed by. It is empty if that is the table's primary key.
    pub key: Vec<String>,
}

impl Origin {
    /// Describes the table `name` in the database `system`.
    pub fn new(system: Digest, name: String, key: Vec<String>) -> Self {
        Self { system, name, key }
    }
}

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Window};

/// What a dataset's rows mean.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The class of its entities, as a name in the project's namespace.
    pub class: Option<String>,
    /// Its columns. A column keeps its place for good, so that old rows stay readable.
    pub columns: Vec<Column>,
    /// The column that holds each entity's instance space. Without one, that is the dataset's name.
    pub space: Option<String>,
    /// Set if its entities are edges.
    pub edges: Option<Edges>,
    /// Stands for how its entities are partitioned, if they are.
    pub partitioning: Option<String>,
    /// The columns whose cells, [joined](crate::join_key), are each entity's key. It is empty if none are.
    pub key: Vec<String>,
    /// Whether its entities are RDF subjects. The first cell is then the subject, and the second its triples.
    pub is_graph: bool,
    /// The rows of its source that are malformed or have a bad key. No reader sees them, and a check reports
    /// each.
    pub flaws: Vec<MalformedRow>,
    /// The places of its columns in their source's order. It is empty if that is the order of the places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// The columns that are in use, and that some of its source's tables have lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
}

/// Rows that have no value in a column because their file, stream or window has lost it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The column.
    pub column: String,
    /// The first table that lacked it.
    pub table: String,
    /// The first keys of those rows. A key goes when its row is replaced or deleted, and with none left the
    /// gap is closed.
    pub keys: BTreeSet<String>,
    /// The fields that records have in its place. It is empty if the table has a header.
    pub stand_ins: BTreeSet<String>,
    /// The start of the time that the table was fetched for, if it was.
    pub since: Option<Timestamp>,
}

/// Why a row is left out of its dataset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MalformedKind {
    /// Its cells cannot be told apart.
    #[default]
    Malformed,
    /// A column of its key has no value.
    MissingKey,
    /// Another row has its key, and other values.
    RepeatedKey,
}

/// A row that is left out of its dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MalformedRow {
    /// Its file.
    pub file: String,
    /// The line on which it starts.
    pub line: u64,
    /// What is wrong.
    pub cause: String,
    /// Its start, as written.
    pub text: String,
    /// The key that it seems to have.
    pub key: Option<String>,
    /// Why it is left out.
    #[serde(default)]
    pub kind: MalformedKind,
    /// How many other flaws before it have its file and line, as records of JSON can.
    #[serde(default)]
    pub ordinal: u32,
    /// The time that its source was asked for. Fetching that again replaces the flaw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

impl MalformedRow {
    /// The constraint component of its finding.
    pub const COMPONENT: &str = "urn:plimsoll:WellFormedRowConstraintComponent";

    /// Its file and line, which is the key of its verdict.
    pub fn place(&self) -> String {
        match self.ordinal {
            0 => format!("{}:{}", self.file, self.line),
            earlier => format!("{}:{}#{}", self.file, self.line, earlier + 1),
        }
    }

    /// The name of the rule that its finding breaks.
    pub fn rule(&self) -> &'static str {
        match self.kind {
            MalformedKind::Malformed => "malformed row",
            MalformedKind::MissingKey => "missing key",
            MalformedKind::RepeatedKey => "repeated key",
        }
    }
}

/// What two names share if they differ only in letter case, spaces, `_` and `-`.
pub fn fold_name(name: &str) -> String {
    name.chars()
        .filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// How a dataset's rows are edges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edges {
    /// Their type.
    pub kind: EdgeType,
    /// The column that refers to the node where an edge starts.
    pub start: String,
    /// The column that refers to the node where it ends.
    pub end: String,
}

impl Edges {
    /// Edges between the nodes of two columns.
    pub fn new(kind: EdgeType, start: String, end: String) -> Self {
        Self { kind, start, end }
    }
}

/// Where an edge's type comes from. A type is written `space/externalId`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EdgeType {
    /// Every edge has this one.
    Fixed(String),
    /// This column holds it.
    Column(String),
}

impl Schema {
    /// A schema of these columns.
    pub fn new(class: Option<String>, columns: Vec<Column>) -> Self {
        Self {
            class,
            columns,
            ..Self::default()
        }
    }

    /// Whether a row that has not changed means the same under a later schema. It has no value in a new column, or in
    /// one that had none to infer a type from.
    pub fn reads_alike(&self, new: &Self) -> bool {
        let is_alike = |(old, new): (&Column, &Column)| {
            (&old.name, old.dropped) == (&new.name, new.dropped)
                && (old.kind == new.kind || old.inferred && old.kind.is_none())
        };
        (
            &self.class,
            &self.space,
            &self.edges,
            &self.partitioning,
            self.is_graph,
        ) == (
            &new.class,
            &new.space,
            &new.edges,
            &new.partitioning,
            new.is_graph,
        ) && self.columns.len() <= new.columns.len()
            && self.columns.iter().zip(&new.columns).all(is_alike)
    }

    /// The place in a row of the column in use that has this name, or else of the only one that is [alike](fold_name).
    pub fn place(&self, name: &str) -> Option<usize> {
        let alike = || {
            let folded = fold_name(name);
            let mut alike = self
                .current_columns()
                .filter(|(_, column)| fold_name(&column.name) == folded);
            alike.next().filter(|_| alike.next().is_none())
        };
        self.current_columns()
            .find(|(_, column)| column.name == name)
            .or_else(alike)
            .map(|(place, _)| place)
    }

    /// The columns in use, in their source's order, each with its place in a row.
    pub fn current_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        let places = self
            .order
            .iter()
            .copied()
            .chain(self.order.len()..self.columns.len());
        places.filter_map(|place| {
            Some((
                place,
                self.columns.get(place).filter(|column| !column.dropped)?,
            ))
        })
    }

    /// Sets the order of the columns, given the places of all that are in use.
    pub fn arrange(&mut self, mut places: Vec<usize>) {
        if places.is_sorted() {
            places.clear();
        } else {
            places.extend((0..self.columns.len()).filter(|&place| self.columns[place].dropped));
        }
        self.order = places;
    }
}

/// One column of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type. `None` until one is declared, or it has had a value to infer one from.
    pub kind: Option<ColumnType>,
    /// Whether the type was inferred, not declared.
    pub inferred: bool,
    /// Whether the source no longer has it.
    pub dropped: bool,
    /// Whether it was inferred to be text, though at least half of its cells are numbers or times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mixed: bool,
}

impl Column {
    /// A column in use.
    pub fn new(name: impl Into<String>, kind: Option<ColumnType>) -> Self {
        Self {
            name: name.into(),
            kind,
            inferred: false,
            dropped: false,
            is_mixed: false,
        }
    }
}

/// How a column's text is to be understood. A cell that does not fit is kept, for a check to report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ColumnType {
    /// Any text.
    Text,
    /// A whole number of any size.
    Integer,
    /// An exact number.
    Decimal,
    /// A double-precision number.
    Float,
    /// True or false.
    Boolean,
    /// A calendar date.
    Date,
    /// A date and time, with or without a zone.
    Timestamp,
    /// A JSON document.
    Json,
    /// A key of the named dataset, whether or not it has that key.
    Ref(String),
}

/// As a project file writes it.
impl std::fmt::Display for ColumnType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Ref(dataset) => write!(f, "{{ ref: {dataset} }}"),
            other => f.pad(&format!("{other:?}").to_lowercase()),
        }
    }
}

use serde::{Deserialize, Serialize};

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
        Self { class, columns, space: None, edges: None, partitioning: None }
    }

    /// Whether a row that has not changed means the same under a later schema. It has no value in a new column, or in
    /// one that had none to infer a type from.
    pub fn reads_alike(&self, new: &Self) -> bool {
        let is_alike = |(old, new): (&Column, &Column)| {
            (&old.name, old.dropped) == (&new.name, new.dropped)
                && (old.kind == new.kind || old.inferred && old.kind.is_none())
        };
        (&self.class, &self.space, &self.edges, &self.partitioning)
            == (&new.class, &new.space, &new.edges, &new.partitioning)
            && self.columns.len() <= new.columns.len()
            && self.columns.iter().zip(&new.columns).all(is_alike)
    }

    /// The place in a row of the column in use that has this name.
    pub fn place(&self, name: &str) -> Option<usize> {
        self.current_columns().find(|(_, column)| column.name == name).map(|(place, _)| place)
    }

    /// The columns in use, each with its place in a row.
    pub fn current_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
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
}

impl Column {
    /// A column in use.
    pub fn new(name: impl Into<String>, kind: Option<ColumnType>) -> Self {
        Self { name: name.into(), kind, inferred: false, dropped: false }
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

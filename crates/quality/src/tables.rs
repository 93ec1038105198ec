//! How rows become triples: a row is `{ns}{dataset}/{key}`, of class `{ns}{Class}`, with a `{ns}{column}` for each cell.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use percent_encoding::percent_decode_str;
use plimsoll_contract::{ColumnType, EdgeType, Entity, JobError, Row};
use plimsoll_rdf::vocab::{rdf, xsd};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};
use plimsoll_runtime::{InputReader, JobContext};

use crate::check::Check;

pub(crate) struct Namespace(pub(crate) String);

impl Namespace {
    /// Of a class or a column.
    pub(crate) fn iri(&self, name: &str) -> String {
        self.0.clone() + &escape(name)
    }

    pub(crate) fn entity(&self, dataset: &str, key: &str) -> String {
        [&self.0, dataset, "/", &escape(key)].concat()
    }

    /// The dataset and key, if the IRI is exactly what [`entity`](Self::entity) gives for them.
    pub(crate) fn parse_entity<'a>(&self, term: TermRef<'a>) -> Option<(&'a str, Cow<'a, str>)> {
        let Term::Iri(iri) = term else { return None };
        let (dataset, escaped) = iri.strip_prefix(&self.0)?.split_once('/')?;
        let key = percent_decode_str(escaped).decode_utf8().ok()?;
        (escape(&key) == escaped).then_some((dataset, key))
    }

    /// For people: the key of an entity, a name in the namespace, or else the term's own text.
    pub(crate) fn text<'a>(&self, term: TermRef<'a>) -> Cow<'a, str> {
        let local = Some(term).filter(Term::is_iri).and_then(|term| term.text().strip_prefix(&self.0));
        let name = || local.map_or(term.text().into(), |local| percent_decode_str(local).decode_utf8_lossy());
        self.parse_entity(term).map_or_else(name, |(_, key)| key)
    }
}

/// Percent-encodes what an IRI's path cannot hold. Letters of any script stay.
fn escape(text: &str) -> Cow<'_, str> {
    let is_kept = |c: char| {
        c.is_alphanumeric()
            || matches!(c, '-' | '.' | '_' | '~' | '!' | '$' | '&'..=',' | ';' | '=' | ':' | '@' | '/')
    };
    if text.chars().all(is_kept) {
        return text.into();
    }
    let encode = |c: char| {
        if is_kept(c) {
            c.to_string()
        } else {
            c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
        }
    };
    text.chars().map(encode).collect::<String>().into()
}

/// The datasets of one job.
pub(crate) struct Tables<'a> {
    pub(crate) namespace: &'a Namespace,
    pub(crate) all: Vec<Table<'a>>,
    /// The checked dataset's place among them.
    pub(crate) own: usize,
    /// The instance spaces that are checked, or `None` for all.
    pub(crate) scope: Option<&'a [String]>,
    /// Grows while work goes on.
    pub(crate) pulse: &'a AtomicU64,
}

pub(crate) struct Table<'a> {
    pub(crate) input: &'a InputReader,
    pub(crate) class: Option<String>,
    pub(crate) columns: Vec<Column<'a>>,
    /// The place of the column that holds each row's instance space.
    space: Option<usize>,
}

pub(crate) struct Column<'a> {
    pub(crate) place: usize,
    pub(crate) predicate: String,
    pub(crate) kind: &'a ColumnType,
    is_indexed: AtomicBool,
}

impl Table<'_> {
    /// Empty if the row has no value for it.
    pub(crate) fn space<'r>(&'r self, row: &'r Row) -> &'r str {
        self.space.map_or(self.input.name(), |place| row.cell(place).unwrap_or_default())
    }

    /// A row's `focusNodeInstance`. An edge has none.
    pub(crate) fn instance(&self, space: &str, key: &str) -> Option<serde_json::Value> {
        self.input.schema().edges.is_none().then(|| serde_json::json!({ "space": space, "externalId": key }))
    }

    /// The column, by its order among the table's, where its edges start or end.
    pub(crate) fn edge_column(&self, inwards: bool) -> Option<usize> {
        let schema = self.input.schema();
        let place = schema
            .place(schema.edges.as_ref().map(|edges| if inwards { &edges.end } else { &edges.start })?)?;
        self.columns.iter().position(|column| column.place == place)
    }

    /// The type of all its edges, unless a column holds each one's.
    pub(crate) fn fixed_edge_type(&self) -> Option<&str> {
        if let EdgeType::Fixed(name) = &self.input.schema().edges.as_ref()?.kind { Some(name) } else { None }
    }

    /// The place of the column that holds each edge's type.
    pub(crate) fn edge_type_place(&self) -> Option<usize> {
        let schema = self.input.schema();
        if let EdgeType::Column(name) = &schema.edges.as_ref()?.kind { schema.place(name) } else { None }
    }
}

impl<'a> Tables<'a> {
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        scope: Option<&'a [String]>,
        pulse: &'a AtomicU64,
    ) -> Result<Self, JobError> {
        let own = job.inputs().position(|input| input.name() == check.options.dataset);
        let own = own.ok_or_else(|| JobError::permanent("the check's dataset is not among its inputs"))?;
        Ok(Self { own, scope, ..Self::unchecked(&check.namespace, job, pulse) })
    }

    /// None of them is [checked](Self::checked).
    pub(crate) fn unchecked(namespace: &'a Namespace, job: &'a JobContext, pulse: &'a AtomicU64) -> Self {
        let table = |input: &'a InputReader| {
            let schema = input.schema();
            let columns = schema.current_columns().map(|(place, column)| Column {
                place,
                predicate: namespace.iri(&column.name),
                kind: column.kind.as_ref().unwrap_or(&ColumnType::Text),
                is_indexed: AtomicBool::new(false),
            });
            Table {
                input,
                class: schema.class.as_deref().map(|class| namespace.iri(class)),
                columns: columns.collect(),
                space: schema.space.as_deref().and_then(|name| schema.place(name)),
            }
        };
        Self { namespace, all: job.inputs().map(table).collect(), own: usize::MAX, scope: None, pulse }
    }

    /// The checked dataset.
    pub(crate) fn checked(&self) -> &Table<'a> {
        &self.all[self.own]
    }

    pub(crate) fn is_in_scope(&self, table: &Table<'_>, row: &Row) -> bool {
        self.scope.is_none_or(|spaces| spaces.iter().any(|space| space == table.space(row)))
    }

    pub(crate) fn beat(&self) {
        self.pulse.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn position(&self, dataset: &str) -> Option<usize> {
        self.all.iter().position(|table| table.input.name() == dataset)
    }

    /// Hands `read` the term that a cell stands for.
    pub(crate) fn with_term<T>(
        &self,
        kind: &ColumnType,
        cell: &str,
        read: impl FnOnce(TermRef<'_>) -> T,
    ) -> T {
        let datatype = match kind {
            ColumnType::Ref(dataset) => return read(Term::Iri(&self.namespace.entity(dataset, cell))),
            ColumnType::Integer => xsd::INTEGER,
            ColumnType::Decimal => xsd::DECIMAL,
            ColumnType::Float => xsd::DOUBLE,
            ColumnType::Boolean => xsd::BOOLEAN,
            ColumnType::Date => xsd::DATE,
            ColumnType::Timestamp => xsd::DATE_TIME,
            // The engine knows no JSON, so a cell that is none must not claim the datatype.
            ColumnType::Json if serde_json::from_str::<serde::de::IgnoredAny>(cell).is_ok() => rdf::JSON,
            _ => xsd::STRING,
        };
        let standard = kind.standard_form(cell);
        let is_better = standard != cell && Value::of(Term::typed(&standard, datatype)).is_some();
        read(Term::typed(if is_better { &standard } else { cell }, datatype))
    }

    /// Has the store index the column, if it has not.
    pub(crate) fn index(&self, table: &Table<'_>, column: &Column<'_>) -> Result<(), JobError> {
        while !column.is_indexed.load(Ordering::Relaxed) {
            column.is_indexed.fetch_or(table.input.index(column.place)?, Ordering::Relaxed);
            self.beat();
        }
        Ok(())
    }

    /// The cell that stands for a term in the column, if any can.
    pub(crate) fn cell_for<'t>(&self, column: &Column<'_>, term: TermRef<'t>) -> Option<Cow<'t, str>> {
        let cell = match (column.kind, term) {
            (ColumnType::Ref(_), _) => self.namespace.parse_entity(term)?.1,
            (_, Term::Literal { lexical, .. }) => lexical.into(),
            _ => return None,
        };
        self.with_term(column.kind, &cell, |own| own == term).then_some(cell)
    }

    /// For each cell, the rows whose cell in the column is the same term: at least `enough` of them, or else all.
    pub(crate) fn holders(
        &self,
        table: &Table<'_>,
        column: &Column<'_>,
        cells: &[String],
        enough: usize,
    ) -> Result<Vec<Vec<Entity>>, JobError> {
        self.index(table, column)?;
        self.beat();
        let mut found = table.input.find(column.place, cells, enough)?;
        for (cell, entities) in cells.iter().zip(&mut found) {
            let is_same = |own: &str| {
                own == cell
                    || self.with_term(column.kind, own, |a| self.with_term(column.kind, cell, |b| a == b))
            };
            let may_be_more = entities.len() >= enough;
            entities.retain(|entity| entity.row.cell(column.place).is_some_and(is_same));
            if may_be_more && entities.len() < enough {
                *entities = self.holders(table, column, std::slice::from_ref(cell), usize::MAX)?.concat();
            }
        }
        Ok(found)
    }
}

//! How rows become triples: a row is `{ns}{dataset}/{key}`, of class `{ns}{Class}`, with a `{ns}{column}` for each cell.

use std::borrow::Cow;
use std::sync::OnceLock;

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use plimsoll_contract::{ColumnType, JobError};
use plimsoll_rdf::vocab::{rdf, xsd};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};
use plimsoll_runtime::InputReader;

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

/// The datasets of one job, shared by its threads.
pub(crate) struct Tables<'a> {
    pub(crate) namespace: &'a Namespace,
    pub(crate) all: Vec<Table<'a>>,
}

pub(crate) struct Table<'a> {
    pub(crate) input: &'a InputReader,
    pub(crate) class: Option<String>,
    pub(crate) columns: Vec<Column<'a>>,
}

pub(crate) struct Column<'a> {
    pub(crate) place: usize,
    pub(crate) predicate: String,
    pub(crate) kind: &'a ColumnType,
    /// The keys that have each value, by the value's text. It is built only if a shape goes backwards here.
    keys: OnceLock<Result<HashMap<String, Vec<String>>, JobError>>,
}

impl<'a> Tables<'a> {
    pub(crate) fn new(namespace: &'a Namespace, inputs: impl Iterator<Item = &'a InputReader>) -> Self {
        let table = |input: &'a InputReader| {
            let columns = input.schema().current_columns().map(|(place, column)| Column {
                place,
                predicate: namespace.iri(&column.name),
                kind: column.kind.as_ref().unwrap_or(&ColumnType::Text),
                keys: OnceLock::new(),
            });
            Table {
                input,
                class: input.schema().class.as_deref().map(|class| namespace.iri(class)),
                columns: columns.collect(),
            }
        };
        Self { namespace, all: inputs.map(table).collect() }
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

    /// The keys of the rows in which the column's term has this text.
    pub(crate) fn keys_with<'t>(
        &self,
        table: &Table<'_>,
        column: &'t Column<'_>,
        text: &str,
    ) -> Result<&'t [String], JobError> {
        let index = column.keys.get_or_init(|| {
            let mut index: HashMap<String, Vec<String>> = HashMap::default();
            for page in table.input.pages() {
                for entity in page? {
                    if let Some(cell) = entity.row.cell(column.place) {
                        index
                            .entry(self.with_term(column.kind, cell, |term| term.text().into()))
                            .or_default()
                            .push(entity.key);
                    }
                }
            }
            Ok(index)
        });
        Ok(index.as_ref().map_err(Clone::clone)?.get(text).map_or(&[], Vec::as_slice))
    }
}

//! How rows become triples.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use plimsoll_contract::ColumnType;
use plimsoll_rdf::vocab::{rdf, xsd};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};

use crate::Table;

/// Names things: a row is `{ns}{dataset}/{key}`, of class `{ns}{Class}`, with a `{ns}{column}` for each cell.
#[derive(Clone, Debug)]
pub struct Namespace {
    start: String,
    /// The datasets whose keys are terms already.
    graphs: BTreeSet<String>,
}

impl Namespace {
    /// The one whose IRIs start so.
    pub fn new(start: impl Into<String>) -> Self {
        Self {
            start: start.into(),
            graphs: BTreeSet::new(),
        }
    }

    /// The same, where those of these tables that are [graphs](Table::is_graph) name their own entities.
    pub fn among(&self, tables: &BTreeMap<String, Table>) -> Self {
        let graphs = tables
            .iter()
            .filter(|(_, table)| table.is_graph)
            .map(|(name, _)| name.clone());
        Self {
            start: self.start.clone(),
            graphs: graphs.collect(),
        }
    }

    /// The start of its IRIs.
    pub fn as_str(&self) -> &str {
        &self.start
    }

    /// Of a class or a column.
    pub fn iri(&self, name: &str) -> String {
        self.start.clone() + &escape(name)
    }

    /// The term for a key.
    pub fn entity(&self, dataset: &str, key: &str) -> Term {
        match self.graphs.contains(dataset) {
            true => key
                .strip_prefix("_:")
                .map_or_else(|| Term::Iri(key.into()), |label| Term::Blank(label.into())),
            false => Term::Iri([&self.start, dataset, "/", &escape(key)].concat()),
        }
    }

    /// The key in a dataset for which [`entity`](Self::entity) gives this term.
    pub fn key_in<'a>(&self, dataset: &str, term: TermRef<'a>) -> Option<Cow<'a, str>> {
        match term {
            _ if !self.graphs.contains(dataset) => self
                .parse_entity(term)
                .filter(|(own, _)| *own == dataset)
                .map(|(_, key)| key),
            Term::Iri(iri) => Some(iri.into()),
            Term::Blank(_) => Some(term.to_string().into()),
            _ => None,
        }
    }

    /// The dataset and key, if the term is exactly what [`entity`](Self::entity) gives for a row.
    pub fn parse_entity<'a>(&self, term: TermRef<'a>) -> Option<(&'a str, Cow<'a, str>)> {
        let Term::Iri(iri) = term else { return None };
        let (dataset, escaped) = iri.strip_prefix(&self.start)?.split_once('/')?;
        let key = percent_decode_str(escaped).decode_utf8().ok()?;
        (escape(&key) == escaped && !self.graphs.contains(dataset)).then_some((dataset, key))
    }

    /// For people: the key of an entity, a name in the namespace, or else the term's own text.
    pub fn text<'a>(&self, term: TermRef<'a>) -> Cow<'a, str> {
        let local = Some(term)
            .filter(Term::is_iri)
            .and_then(|term| term.text().strip_prefix(&self.start));
        let name = || {
            local.map_or(term.text().into(), |local| {
                percent_decode_str(local).decode_utf8_lossy()
            })
        };
        self.parse_entity(term).map_or_else(name, |(_, key)| key)
    }

    /// Hands `read` the term that a cell stands for.
    pub fn with_term<T>(
        &self,
        kind: &ColumnType,
        cell: &str,
        read: impl FnOnce(TermRef<'_>) -> T,
    ) -> T {
        match kind {
            ColumnType::Ref(dataset) => read(self.entity(dataset, cell).as_ref()),
            // The engine knows no JSON, so a cell that is none must not claim the datatype.
            ColumnType::Json if !fits(kind, cell) => read(Term::string(cell)),
            _ => {
                let standard = kind.standard_form(cell);
                read(Term::typed(
                    if standard != cell && fits(kind, cell) {
                        &standard
                    } else {
                        cell
                    },
                    datatype(kind),
                ))
            }
        }
    }
}

/// The IRI of the datatype of a column's literals.
pub fn datatype(kind: &ColumnType) -> &'static str {
    match kind {
        ColumnType::Integer => xsd::INTEGER,
        ColumnType::Decimal => xsd::DECIMAL,
        ColumnType::Float => xsd::DOUBLE,
        ColumnType::Boolean => xsd::BOOLEAN,
        ColumnType::Date => xsd::DATE,
        ColumnType::Timestamp => xsd::DATE_TIME,
        ColumnType::Json => rdf::JSON,
        _ => xsd::STRING,
    }
}

/// Whether a cell starts as a postcode or a telephone number does, with a leading zero or a `+`, and so is no quantity.
pub fn is_code(cell: &str) -> bool {
    matches!(
        cell.strip_prefix('-').unwrap_or(cell).as_bytes(),
        [b'0', b'0'..=b'9', ..] | [b'+', ..]
    )
}

/// Whether a cell is a value of a type.
pub fn fits(kind: &ColumnType, cell: &str) -> bool {
    match kind {
        ColumnType::Text | ColumnType::Ref(_) => true,
        ColumnType::Json => serde_json::from_str::<serde::de::IgnoredAny>(cell).is_ok(),
        _ => Value::of(Term::typed(&kind.standard_form(cell), datatype(kind))).is_some(),
    }
}

/// Percent-encodes what an IRI's path cannot hold. Letters of any script stay.
fn escape(text: &str) -> Cow<'_, str> {
    let is_kept = |c: char| {
        c.is_alphanumeric()
            || matches!(
                c,
                '-' | '.' | '_' | '~' | '!' | '$' | '&'..=',' | ';' | '=' | ':' | '@' | '/'
            )
    };
    if text.chars().all(is_kept) {
        return text.into();
    }
    let encode = |c: char| {
        if is_kept(c) {
            c.to_string()
        } else {
            c.to_string()
                .bytes()
                .map(|byte| format!("%{byte:02X}"))
                .collect()
        }
    };
    text.chars().map(encode).collect::<String>().into()
}

use std::collections::BTreeMap;

use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::{Term, TermRef};

/// Prefixes, for showing terms to people.
#[derive(Clone, Debug, Default)]
pub struct Prefixes(BTreeMap<String, String>);

impl Prefixes {
    /// Declares a prefix, unless it is declared already.
    pub fn declare(&mut self, prefix: &str, namespace: &str) {
        self.0
            .entry(prefix.into())
            .or_insert_with(|| namespace.into());
    }

    /// Each prefix and its namespace.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(prefix, namespace)| (prefix.as_str(), namespace.as_str()))
    }

    /// The IRI that a prefixed name stands for. Any other text is taken for an IRI, with or without `<>`.
    pub fn expand(&self, name: &str) -> String {
        let expanded = name
            .split_once(':')
            .and_then(|(prefix, local)| Some(format!("{}{local}", self.0.get(prefix)?)));
        expanded.unwrap_or_else(|| name.trim_start_matches('<').trim_end_matches('>').into())
    }

    /// The term in Turtle's short forms, as far as they apply.
    pub fn shorten(&self, term: TermRef<'_>) -> String {
        match term {
            Term::Iri(iri) => {
                let names = self
                    .0
                    .iter()
                    .filter_map(|(prefix, namespace)| Some((prefix, iri.strip_prefix(namespace)?)));
                let plain = names.filter(|(_, local)| {
                    local
                        .chars()
                        .all(|c| c.is_alphanumeric() || "_-./".contains(c))
                });
                plain
                    .min_by_key(|(_, local)| local.len())
                    .map_or_else(|| term.to_string(), |(p, local)| format!("{p}:{local}"))
            }
            Term::Literal {
                lexical,
                datatype: xsd::INTEGER | xsd::DECIMAL | xsd::BOOLEAN,
                ..
            } if plimsoll_rdf::xsd::Value::of(term).is_some() => lexical.into(),
            Term::Literal {
                lexical,
                datatype,
                language: None,
            } if datatype != xsd::STRING => {
                format!(
                    "{}^^{}",
                    Term::string(lexical),
                    self.shorten(Term::Iri(datatype))
                )
            }
            _ => term.to_string(),
        }
    }
}

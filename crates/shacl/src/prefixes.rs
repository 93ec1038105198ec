//! Converts between IRIs and prefixed names such as `sh:minCount`.

use std::collections::BTreeMap;

use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};

/// A table of prefixes and their namespaces, for showing terms to people.
#[derive(Clone, Debug, Default)]
pub struct Prefixes(BTreeMap<String, String>);

impl Prefixes {
    /// Declares a prefix. A prefix that is already declared keeps its namespace.
    pub fn declare(&mut self, prefix: &str, namespace: &str) {
        self.0
            .entry(prefix.into())
            .or_insert_with(|| namespace.into());
    }

    /// Returns each prefix with its namespace.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(prefix, namespace)| (prefix.as_str(), namespace.as_str()))
    }

    /// Returns the IRI that a prefixed name stands for. Any other text is taken to be an IRI
    /// already, with or without `<>` around it.
    pub fn expand(&self, name: &str) -> String {
        if let Some((prefix, local_name)) = name.split_once(':')
            && let Some(namespace) = self.0.get(prefix)
        {
            return format!("{namespace}{local_name}");
        }
        name.trim_start_matches('<').trim_end_matches('>').into()
    }

    /// Returns the term in Turtle's syntax, using prefixed names and bare numbers where possible.
    pub fn shorten(&self, term: TermRef<'_>) -> String {
        match term {
            Term::Iri(iri) => self.prefixed_name(iri).unwrap_or_else(|| term.to_string()),
            Term::Literal {
                lexical,
                datatype: xsd::INTEGER | xsd::DECIMAL | xsd::BOOLEAN,
                ..
            } if Value::of(term).is_some() => lexical.into(),
            Term::Literal {
                lexical,
                datatype,
                language: None,
            } if datatype != xsd::STRING => {
                let datatype = self.shorten(Term::Iri(datatype));
                format!("{}^^{datatype}", Term::string(lexical))
            }
            _ => term.to_string(),
        }
    }

    /// Returns the prefixed name for `iri` that has the shortest local part, if there is any.
    fn prefixed_name(&self, iri: &str) -> Option<String> {
        let (prefix, local_name) = self
            .iter()
            .filter_map(|(prefix, namespace)| Some((prefix, iri.strip_prefix(namespace)?)))
            .filter(|(_, local_name)| local_name.chars().all(is_name_character))
            .min_by_key(|(_, local_name)| local_name.len())?;
        Some(format!("{prefix}:{local_name}"))
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-./".contains(character)
}

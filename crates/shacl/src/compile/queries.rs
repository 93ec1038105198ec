//! Finds a SPARQL query in the shapes graph, prepares its text and its prefixes, and hands it to
//! the `sparql` module to be compiled.

use std::borrow::Cow;
use std::sync::LazyLock;

use plimsoll_rdf::vocab::{owl, rdf};
use plimsoll_rdf::{TermId, Triple};
use regex::{Captures, Regex};

use super::Compiler;
use crate::closure::transitive_closure;
use crate::error::Result;
use crate::sparql::{CompileError, Form, Query, Request, with_path};
use crate::triple::TripleExt;
use crate::{Dialect, Error, Path};

/// What a query is used for.
#[derive(Clone, Copy)]
pub(super) enum QueryPurpose<'a> {
    Constraint {
        /// The path of the constraint's shape, which replaces `$PATH` in the query.
        path: Option<&'a Path>,
    },
    InferenceRule {
        /// The IRIs of the classes that the rule's shape targets.
        target_classes: &'a [&'a str],
    },
    TargetOrFunction,
}

impl<'g> Compiler<'_, 'g> {
    /// Returns the triple that holds the one query of `node`. `forms` are the properties that may
    /// hold it, such as `select`. An error is reported at `mention`, which refers to the node.
    pub(super) fn find_query(
        &self,
        node: TermId,
        forms: &[&str],
        mention: Triple,
    ) -> Result<Triple> {
        let queries: Vec<Triple> = forms
            .iter()
            .flat_map(|form| self.reader.triples(node, form))
            .collect();
        let [query] = queries[..] else {
            let problem = format!("must lead to exactly one sh:{}", forms.join(" or sh:"));
            return Err(self.reader.ill_formed(mention, &problem));
        };
        Ok(query)
    }

    /// Compiles the query of a `sh:select`, `sh:ask` or `sh:construct` triple. `pre_bound` names
    /// the variables that are given values before the query runs.
    pub(super) fn compile_query(
        &mut self,
        triple: Triple,
        pre_bound: &[&str],
        purpose: QueryPurpose<'_>,
    ) -> Result<Query> {
        let form = match self.reader.sh_name(triple.predicate()) {
            Some("select") => Form::Select,
            Some("ask") => Form::Ask,
            _ => Form::Construct,
        };
        let text = self.query_text(triple, form, purpose)?;
        let prefixes = self.query_prefixes(triple)?;
        let classes = match purpose {
            QueryPurpose::InferenceRule { target_classes } => target_classes,
            _ => &[],
        };

        let request = Request {
            text: &text,
            form,
            prefixes: &prefixes,
            pre_bound,
            is_constraint: matches!(purpose, QueryPurpose::Constraint { .. }),
            classes,
        };
        Query::compile(&request, self).map_err(|error| self.query_error(triple, &text, &error))
    }

    /// Returns the text of a query, with `$PATH` replaced and the dialect's rewrite applied.
    fn query_text(&self, triple: Triple, form: Form, purpose: QueryPurpose<'_>) -> Result<String> {
        let reader = self.reader;
        let path = match purpose {
            QueryPurpose::Constraint { path } => path,
            _ => None,
        };
        let Some(text) = with_path(reader.string(triple)?, path) else {
            return Err(reader.ill_formed(triple, "has $PATH, and its shape has no sh:path"));
        };

        if self.dialect != Dialect::Standard && form == Form::Select {
            return Ok(also_match_missing_referrer(&text).into_owned());
        }
        Ok(text)
    }

    /// Turns an error in a query into an error at the right line of the shapes file.
    fn query_error(&self, triple: Triple, text: &str, error: &CompileError) -> Error {
        let problem = format!("cannot be used: {}", error.cause);
        let mut diagnostic = self.reader.diagnostic(triple, &problem);

        // The line of the triple is the last line of the query, so count back from there.
        if let Some(last_line) = diagnostic.line {
            let line_count = text.split('\n').count();
            let lines_after_error = line_count.saturating_sub(error.line.unwrap_or(1));
            diagnostic.line = Some(last_line.saturating_sub(lines_after_error as u32).max(1));
        }
        Error::Shapes(Box::new(diagnostic))
    }

    /// Returns the prefixes that a query may use, each with its namespace.
    ///
    /// A later entry wins over an earlier one. The prefixes of all documents come first, then those
    /// of the query's document, and then those declared for the query with `sh:prefixes`.
    fn query_prefixes(&self, query: Triple) -> Result<Vec<(&'g str, &'g str)>> {
        let shapes_graph = self.reader.shapes_graph;
        let mut prefixes: Vec<_> = shapes_graph.prefixes.iter().collect();
        if let Some(document) = shapes_graph.document_containing(query) {
            for (prefix, namespace) in &document.prefixes {
                prefixes.push((prefix.as_str(), namespace.as_str()));
            }
        }
        prefixes.extend(self.declared_prefixes(query.subject())?);
        Ok(prefixes)
    }

    /// Returns each `sh:declare` of the ontologies that the `sh:prefixes` of `query_node` names,
    /// and of the ontologies that those import.
    fn declared_prefixes(&self, query_node: TermId) -> Result<Vec<(&'g str, &'g str)>> {
        let reader = self.reader;
        // An import may name a version of an ontology, which stands for the ontology itself.
        let imports = |ontology| {
            let mut imported = reader.objects(ontology, owl::IMPORTS);
            imported.extend(reader.subjects(owl::VERSION_IRI, ontology));
            imported
        };
        let declarations = reader
            .objects(query_node, "prefixes")
            .into_iter()
            .flat_map(|ontology| transitive_closure(ontology, imports))
            .flat_map(|ontology| reader.triples(ontology, "declare"));

        let mut declared = Vec::new();
        for declaration in declarations {
            let prefix = self.prefix_declaration_part(declaration, "prefix")?;
            let namespace = self.prefix_declaration_part(declaration, "namespace")?;
            let conflicts = declared.iter().any(|&(other_prefix, other_namespace)| {
                other_prefix == prefix && other_namespace != namespace
            });
            if conflicts {
                let problem = format!("gives the prefix `{prefix}` a second namespace");
                return Err(reader.ill_formed(declaration, &problem));
            }
            declared.push((prefix, namespace));
        }
        Ok(declared)
    }

    /// Returns the `sh:prefix` or the `sh:namespace` of the value of a `sh:declare` triple.
    fn prefix_declaration_part(&self, declaration: Triple, part: &str) -> Result<&'g str> {
        let reader = self.reader;
        match reader.optional(declaration.object(), part)? {
            Some(triple) => Ok(reader.term(triple.object()).text()),
            None => Err(reader.ill_formed(declaration, "needs a sh:prefix and a sh:namespace")),
        }
    }
}

/// Applies the query rewrite of [`Dialect::Cognite`].
///
/// `?v p:x $this . FILTER NOT EXISTS { ?v a T }` matches a *referrer* `?v`, a node that refers to
/// `$this`, if it has the wrong type. The rewrite makes it also match where there is no referrer at
/// all. It adds no line breaks, so errors keep their line numbers.
fn also_match_missing_referrer(query: &str) -> Cow<'_, str> {
    static REFERRER_CHECK: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let iri = r"(?:[\w.-]*:[\w.-]+|<[^>]+>)";
        let rdf_type = format!("(?:a|rdf:type|<{}>)", rdf::TYPE);
        let reference = format!(r"\?(?<referrer>\w+)\s+(?<predicate>{iri})\s+\$this\s*\.");
        let typing = format!(r"\?(?<typed>\w+)\s+{rdf_type}\s+{iri}\s*\.?");
        Regex::new(&format!(
            r"(?i){reference}\s*FILTER\s+NOT\s+EXISTS\s*\{{\s*{typing}\s*\}}"
        ))
    });

    debug_assert!(REFERRER_CHECK.is_ok(), "the fixed pattern is valid");
    match &*REFERRER_CHECK {
        Ok(regex) => regex.replace_all(query, rewrite_referrer_check),
        Err(_) => query.into(),
    }
}

fn rewrite_referrer_check(captures: &Captures<'_>) -> String {
    let original = &captures[0];
    let referrer = &captures["referrer"];
    let predicate = &captures["predicate"];
    if referrer != &captures["typed"] {
        return original.into();
    }
    format!("{{ {original} }} UNION {{ FILTER NOT EXISTS {{ ?{referrer} {predicate} $this }} }}")
}

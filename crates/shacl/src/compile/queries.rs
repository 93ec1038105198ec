//! The queries in a shapes graph: their prefixes, their parameters, and the functions that they call.

use std::borrow::Cow;

use plimsoll_rdf::vocab::owl;
use plimsoll_rdf::{Term, TermId, Triple};

use super::dqs::require_referrer;
use super::{Compiler, closure};
use crate::error::Result;
use crate::model::Constants;
use crate::report::local_name;
use crate::sparql::{Callee, Environment, Form, Function, Query, Request, with_path};
use crate::{Dialect, Error, Path};

/// A parameter of a component, a target type or a function.
#[derive(Clone)]
pub(super) struct Parameter<'g> {
    pub(super) property: &'g str,
    pub(super) name: &'g str,
    pub(super) optional: bool,
}

/// What a query is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// With the shape's path, for `$PATH`.
    Constraint(Option<&'a Path>),
    /// With the classes that the shape targets.
    Rule(&'a [&'a str]),
    Other,
}

impl<'g> Compiler<'_, 'g> {
    /// The query that `triple` holds, as `sh:select`, `sh:ask` or `sh:construct`.
    pub(super) fn query(
        &mut self,
        triple: Triple,
        pre_bound: &[&str],
        purpose: Purpose<'_>,
    ) -> Result<Query> {
        let reader = self.reader;
        let form = match reader.local(triple[1]) {
            Some("select") => Form::Select,
            Some("ask") => Form::Ask,
            _ => Form::Construct,
        };
        let path = if let Purpose::Constraint(path) = purpose {
            path
        } else {
            None
        };
        let text = with_path(reader.string(triple)?, path)
            .ok_or_else(|| reader.ill_formed(triple, "has $PATH, and its shape has no sh:path"))?;
        let is_rewritten = self.dialect != Dialect::Standard && matches!(form, Form::Select);
        let text = if is_rewritten {
            require_referrer(&text)
        } else {
            Cow::from(&*text)
        };
        let prefixes = self.query_prefixes(triple)?;
        let request = Request {
            text: &text,
            form,
            prefixes: &prefixes,
            pre_bound,
            is_constraint: matches!(purpose, Purpose::Constraint(_)),
            classes: if let Purpose::Rule(classes) = purpose {
                classes
            } else {
                &[]
            },
        };
        Query::compile(&request, self).map_err(|refusal| {
            let mut remark = reader.remark(triple, &format!("cannot be used: {}", refusal.cause));
            // The triple's line is the query's last.
            let below = text
                .split('\n')
                .count()
                .saturating_sub(refusal.line.unwrap_or(1));
            remark.line = remark
                .line
                .map(|last| last.saturating_sub(below as u32).max(1));
            Error::Shapes(Box::new(remark))
        })
    }

    /// The triple that holds the node's one query.
    pub(super) fn executable(
        &self,
        node: TermId,
        forms: &[&str],
        mention: Triple,
    ) -> Result<Triple> {
        match Vec::from_iter(forms.iter().flat_map(|form| self.reader.all(node, form)))[..] {
            [triple] => Ok(triple),
            _ => Err(self.reader.ill_formed(
                mention,
                &format!("must lead to exactly one sh:{}", forms.join(" or sh:")),
            )),
        }
    }

    /// Weakest first: those of any document, of the query's own, and those declared for it.
    fn query_prefixes(&self, query: Triple) -> Result<Vec<(&'g str, &'g str)>> {
        let reader = self.reader;
        let own = reader
            .source
            .document_of(query)
            .into_iter()
            .flat_map(|document| &document.prefixes);
        let fallback = reader
            .source
            .prefixes
            .iter()
            .chain(own.map(|(prefix, namespace)| (prefix.as_str(), namespace.as_str())));
        let imported = |node| {
            [
                reader.objects(node, owl::IMPORTS),
                reader.subjects(owl::VERSION_IRI, node),
            ]
            .concat()
        };
        let holders = reader
            .objects(query[0], "prefixes")
            .into_iter()
            .flat_map(|node| closure(node, imported));
        let mut declared: Vec<(&str, &str)> = Vec::new();
        for declaration in holders.flat_map(|holder| reader.all(holder, "declare")) {
            let part = |name| {
                let missing =
                    || reader.ill_formed(declaration, "needs a sh:prefix and a sh:namespace");
                reader
                    .optional(declaration[2], name)?
                    .map(|triple| reader.term(triple[2]).text())
                    .ok_or_else(missing)
            };
            let (prefix, namespace) = (part("prefix")?, part("namespace")?);
            if declared
                .iter()
                .any(|other| other.0 == prefix && other.1 != namespace)
            {
                return Err(reader.ill_formed(
                    declaration,
                    &format!("gives the prefix `{prefix}` a second namespace"),
                ));
            }
            declared.push((prefix, namespace));
        }
        Ok(fallback.chain(declared).collect())
    }

    /// By `sh:order` if any has one, and otherwise by name.
    pub(super) fn parameters(&self, owner: TermId) -> Result<Vec<Parameter<'g>>> {
        let reader = self.reader;
        let mut parameters = Vec::new();
        for triple in reader.all(owner, "parameter") {
            let path = reader
                .optional(triple[2], "path")?
                .ok_or_else(|| reader.ill_formed(triple, "needs a sh:path"))?;
            let (property, optional) = (reader.iri(path)?, reader.flag(triple[2], "optional")?);
            let name = local_name(property);
            if ["this", "shapesGraph", "currentShape", "PATH"].contains(&name)
                || parameters
                    .iter()
                    .any(|(_, other): &(_, Parameter<'_>)| other.name == name)
            {
                return Err(
                    reader.ill_formed(path, &format!("would make a second variable named ${name}"))
                );
            }
            parameters.push((
                reader.order(triple[2])?,
                Parameter {
                    property,
                    name,
                    optional,
                },
            ));
        }
        parameters.sort_by(|(a, x), (b, y)| a.total_cmp(b).then(x.name.cmp(y.name)));
        Ok(parameters
            .into_iter()
            .map(|(_, parameter)| parameter)
            .collect())
    }

    /// Compiles a `sh:SPARQLFunction` that a query has named.
    pub(super) fn declared_function(&mut self, typing: Triple) -> Result<Function> {
        let (parameters, triple) = (
            self.parameters(typing[0])?,
            self.executable(typing[0], &["select", "ask"], typing)?,
        );
        let query = self.query(
            triple,
            &Vec::from_iter(parameters.iter().map(|parameter| parameter.name)),
            Purpose::Other,
        )?;
        let result = match Vec::from_iter(query.returned())[..] {
            _ if self.reader.local(triple[1]) == Some("ask") => None,
            [slot] => Some(slot),
            _ => {
                return Err(self
                    .reader
                    .ill_formed(triple, "must return exactly one variable"));
            }
        };
        Ok(Function {
            query,
            result,
            required: parameters
                .iter()
                .map(|parameter| !parameter.optional)
                .collect(),
        })
    }
}

impl Environment for Compiler<'_, '_> {
    fn constants(&mut self) -> &mut Constants {
        &mut self.constants
    }

    fn function(&mut self, iri: &str, arguments: usize) -> Result<Callee, String> {
        if let Some(callee) = self
            .natives
            .get(iri)
            .cloned()
            .map(Callee::Native)
            .or_else(|| Callee::cast(iri, arguments))
        {
            return Ok(callee);
        }
        let reader = self.reader;
        let name = reader.source.prefixes.shorten(Term::Iri(iri));
        let typing = reader
            .instances("SPARQLFunction")
            .into_iter()
            .find(|typing| reader.term(typing[0]) == Term::Iri(iri));
        let typing = typing.ok_or_else(|| match iri.starts_with("https://cognite.com/cdf/") {
            true => format!("the time-series function {name} is not supported"),
            false => format!("the function {name} is not defined"),
        })?;
        let parameters = self
            .parameters(typing[0])
            .map_err(|error| error.to_string())?;
        if arguments > parameters.len()
            || parameters[arguments..]
                .iter()
                .any(|parameter| !parameter.optional)
        {
            return Err(format!(
                "the function {name} has {} parameters, and is given {arguments}",
                parameters.len()
            ));
        }
        let known = self.functions.iter().position(|&other| other == typing);
        self.functions.extend(known.is_none().then_some(typing));
        Ok(Callee::Declared(known.unwrap_or(self.functions.len() - 1)))
    }
}

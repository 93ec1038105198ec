//! SPARQL, compiled once into a plan over term ids.
//!
//! A query is parsed ([`text`]), given numbered variables ([`lower`]), planned ([`plan`]) and then run any number of
//! times ([`run`]). A pre-bound variable is a constant for the whole query, however deep it stands.

mod algebra;
mod anchor;
mod calls;
mod expression;
mod footprint;
mod lower;
mod plan;
mod run;
mod tables;
mod text;

use spargebra::SparqlParser;

pub(crate) use algebra::At;
pub(crate) use anchor::Anchor;
pub(crate) use calls::{Callee, Function, NativeFunction};
pub(crate) use lower::Environment;
pub(crate) use run::{QueryState, Row, Stop};
pub(crate) use text::with_path;

use plan::Op;

/// The name by which `$shapesGraph` knows the shapes.
pub(crate) const SHAPES_GRAPH: &str = "urn:x-shacl:shapesGraph";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Select,
    Ask,
    Construct,
}

#[derive(Debug)]
pub(crate) struct Query {
    root: Op,
    exists: Vec<Op>,
    /// How many variables a row has. The pre-bound ones come first, in the order given.
    width: usize,
    /// The pre-bound variables, then those that it returns.
    variables: Vec<(String, usize)>,
    pre_bound: usize,
    pub(crate) template: Vec<[Template; 3]>,
    /// Whether the first pre-bound variable makes any difference.
    pub(crate) uses_first: bool,
    pub(crate) anchor: Anchor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Template {
    Term(At),
    /// The template's nth blank node, which is new for each solution.
    Blank(usize),
}

/// What to compile.
pub(crate) struct Request<'a> {
    pub(crate) text: &'a str,
    pub(crate) form: Form,
    /// Later ones win, and the query's own win over all.
    pub(crate) prefixes: &'a [(&'a str, &'a str)],
    pub(crate) pre_bound: &'a [&'a str],
    /// Whether to refuse the forms that SHACL forbids in constraints.
    pub(crate) is_constraint: bool,
    /// For a rule, the classes that its shape targets.
    pub(crate) classes: &'a [&'a str],
}

/// Why a query does not compile.
pub(crate) struct Refusal {
    /// In the query's text, from 1.
    pub(crate) line: Option<usize>,
    pub(crate) cause: String,
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self {
            line: None,
            cause: cause.into(),
        }
    }
}

impl Query {
    pub(crate) fn compile(
        request: &Request<'_>,
        environment: &mut dyn Environment,
    ) -> Result<Self, Refusal> {
        text::check_size(request.text)?;
        let mut parser = SparqlParser::new();
        // Checking a namespace is slow, and real files declare dozens.
        for (prefix, namespace) in request
            .prefixes
            .iter()
            .filter(|(prefix, _)| request.text.contains(&format!("{prefix}:")))
        {
            parser = parser
                .with_prefix(*prefix, *namespace)
                .map_err(|error| format!("the namespace of `{prefix}:` is not an IRI: {error}"))?;
        }
        let parsed = parser
            .parse_query(&text::respell(request.text))
            .map_err(|error| text::explain(request.text, &error.to_string()))?;
        let lowered = lower::lower(&parsed, request, environment)?;
        let (constants, pre_bound) = (environment.constants(), request.pre_bound.len());
        let mut walk = footprint::Walk {
            exists: &lowered.exists,
            pre_bound,
            footprint: std::mem::take(&mut constants.footprint),
            constants,
        };
        walk.pattern(&lowered.pattern, &mut (0..pre_bound).collect());
        let footprint = walk.footprint;
        environment.constants().footprint = footprint;
        let has_blanks = lowered
            .template
            .iter()
            .flatten()
            .any(|part| matches!(part, Template::Blank(_)));
        let uses_first = has_blanks || lowered.mentions_first();
        let var = lowered.anchor(request.classes, environment.constants());
        let mut planned = |given| {
            let (root, exists) = plan::plan(
                &lowered.pattern,
                &lowered.exists,
                (request.pre_bound.len(), given),
                environment.constants(),
            );
            let (variables, template) = (lowered.variables.clone(), lowered.template.clone());
            Self {
                root,
                exists,
                width: lowered.width,
                variables,
                pre_bound: request.pre_bound.len(),
                template,
                uses_first,
                anchor: Anchor::This,
            }
        };
        let mut query = planned(None);
        if request.form == Form::Construct && !lowered.mentions_first() {
            query.anchor = var.map_or(Anchor::None, |var| {
                Anchor::Var(var, Box::new(planned(Some(var))))
            });
        }
        Ok(query)
    }

    /// Where a solution has the variable, if it is pre-bound or returned.
    pub(crate) fn slot(&self, name: &str) -> Option<usize> {
        self.variables
            .iter()
            .find(|(own, _)| own == name)
            .map(|&(_, slot)| slot)
    }

    /// Where a solution has each variable that the query returns.
    pub(crate) fn returned(&self) -> impl Iterator<Item = usize> {
        self.variables[self.pre_bound..]
            .iter()
            .map(|&(_, slot)| slot)
    }
}

//! The SPARQL engine: a query is compiled once into a plan over term ids, and then run many times.
//!
//! | Step | Module |
//! |---|---|
//! | Check the text's size, work around the parser's quirks, and parse | [`text`] |
//! | Number the variables, and reject what SHACL forbids | [`lower`], giving [`algebra`] |
//! | Find out what the query reads, and which node a rule is about | [`footprint`], [`anchor`] |
//! | Order the parts so that each is an index lookup | [`planner`], giving a [`plan`] |
//! | Run the plan | [`run`], with [`tables`], [`select`], [`group`] and [`expression`] |
//!
//! Each variable is a number, which is its *slot* in a [`Row`] of values. A *pre-bound* variable,
//! such as `$this`, has a value before the query starts, and is a constant for the whole query,
//! however deeply it is nested. The pre-bound variables have the first slots.

mod algebra;
mod anchor;
mod callee;
mod calls;
mod error;
mod expression;
mod footprint;
mod group;
mod library;
mod lower;
mod plan;
mod planner;
mod run;
mod select;
mod tables;
mod text;

use spargebra::SparqlParser;

pub(crate) use algebra::Operand;
pub(crate) use anchor::Anchor;
pub(crate) use callee::{Callee, Function, NativeFunction};
pub(crate) use error::{CompileError, QueryError};
pub(crate) use lower::Environment;
pub(crate) use run::{QueryState, Row, Stop};
pub(crate) use text::with_path;

use crate::model::Constants;
use lower::Lowered;
use plan::Plan;

/// The value of `$shapesGraph`.
pub(crate) const SHAPES_GRAPH: &str = "urn:x-shacl:shapesGraph";

/// The slot of `$this`, which constraints and rules name as their first pre-bound variable.
pub(crate) const THIS_SLOT: usize = 0;

/// A compiled query.
#[derive(Debug)]
pub(crate) struct Query {
    plan: Plan,
    /// The number of slots in a row.
    width: usize,
    /// The name and slot of each pre-bound variable, and then of each that the query returns.
    variables: Vec<(String, usize)>,
    pre_bound_count: usize,
    /// The triples of a `CONSTRUCT` query's template.
    pub(crate) template: Vec<[Template; 3]>,
    /// Whether running the query for another `$this` can give anything new.
    pub(crate) depends_on_this: bool,
    pub(crate) anchor: Anchor,
}

/// The form of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Select,
    Ask,
    Construct,
}

impl Form {
    fn keyword(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Ask => "ASK",
            Self::Construct => "CONSTRUCT",
        }
    }
}

/// One position of a triple in a `CONSTRUCT` template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Template {
    Term(Operand),
    /// The template's nth blank node, which is new for each solution.
    Blank(usize),
}

/// A query to compile, and what it will be used for.
pub(crate) struct Request<'a> {
    pub(crate) text: &'a str,
    /// The form that the query must have.
    pub(crate) form: Form,
    /// Prefixes and their namespaces. A later one wins, and one in the query wins over all.
    pub(crate) prefixes: &'a [(&'a str, &'a str)],
    /// The names of the pre-bound variables, in the order of their slots.
    pub(crate) pre_bound: &'a [&'a str],
    /// Whether to reject the features that SHACL forbids in constraints.
    pub(crate) is_constraint: bool,
    /// For a rule, the classes that its shape targets.
    pub(crate) classes: &'a [&'a str],
}

impl Query {
    pub(crate) fn compile(
        request: &Request<'_>,
        environment: &mut dyn Environment,
    ) -> Result<Self, CompileError> {
        let parsed = parse(request)?;
        let lowered = lower::lower(&parsed, request, environment)?;
        let constants = environment.constants();
        footprint::record(&lowered, constants);

        let mut query = Self::planned(&lowered, None, constants);
        if request.form == Form::Construct && !lowered.mentions_this() {
            query.anchor = match anchor::find(&lowered, request.classes, constants) {
                Some(var) => {
                    Anchor::Var(var, Box::new(Self::planned(&lowered, Some(var), constants)))
                }
                None => Anchor::None,
            };
        }
        Ok(query)
    }

    /// Plans a query. `given` is the slot of a variable that starts with a value, in addition to
    /// the pre-bound ones.
    fn planned(lowered: &Lowered, given: Option<usize>, constants: &mut Constants) -> Self {
        let mut template_parts = lowered.template.iter().flatten();
        let makes_blank_nodes = template_parts.any(|part| matches!(part, Template::Blank(_)));
        Self {
            plan: planner::plan(lowered, given, constants),
            width: lowered.width,
            variables: lowered.variables.clone(),
            pre_bound_count: lowered.pre_bound_count,
            template: lowered.template.clone(),
            depends_on_this: makes_blank_nodes || lowered.mentions_this(),
            anchor: Anchor::This,
        }
    }

    /// Returns the slot of a variable, if it is pre-bound or returned.
    pub(crate) fn slot(&self, name: &str) -> Option<usize> {
        let &(_, slot) = self
            .variables
            .iter()
            .find(|(variable, _)| variable == name)?;
        Some(slot)
    }

    /// Returns the slot of each variable that the query returns.
    pub(crate) fn returned(&self) -> impl Iterator<Item = usize> {
        self.variables[self.pre_bound_count..]
            .iter()
            .map(|&(_, slot)| slot)
    }
}

fn parse(request: &Request<'_>) -> Result<spargebra::Query, CompileError> {
    text::check_size(request.text)?;

    let mut parser = SparqlParser::new();
    for &(prefix, namespace) in request.prefixes {
        // Checking a namespace is slow, and real files declare dozens that a query does not use.
        if !request.text.contains(&format!("{prefix}:")) {
            continue;
        }
        parser = parser
            .with_prefix(prefix, namespace)
            .map_err(|error| format!("the namespace of `{prefix}:` is not an IRI: {error}"))?;
    }
    parser
        .parse_query(&text::normalize(request.text))
        .map_err(|error| text::explain_syntax_error(request.text, &error.to_string()))
}

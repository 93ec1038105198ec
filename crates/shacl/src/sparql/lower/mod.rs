//! Translates the parser's algebra into [ours](super::algebra), giving each variable a slot.
//!
//! Features that SHACL forbids are rejected here, on the parsed query, so that a keyword in a
//! string or a comment is never mistaken for one.
//!
//! This step is called *lowering*. A variable's *slot* is its index in a row of values. A
//! *pre-bound* variable, such as `$this`, has its value before the query starts. The pre-bound
//! variables have the first slots.

mod expressions;
mod patterns;

use foldhash::HashMap;
use oxrdf::Variable;
use spargebra::algebra::GraphPattern;
use spargebra::term::{TermPattern, TriplePattern};

use super::algebra::{Algebra, Operand, Vars};
use super::library::from_oxrdf;
use super::{Callee, CompileError, Form, Request, THIS_SLOT, Template};
use crate::model::{Const, Constants};
use patterns::{Nesting, SelectClauses};

/// Running a query takes a few stack frames for each pattern, so their number is limited.
const MAX_PATTERNS: usize = 500;
/// Each level of an expression or a path takes stack frames too, so their depth is limited.
const MAX_DEPTH: usize = 200;

type Result<T, E = CompileError> = std::result::Result<T, E>;

/// What a query is compiled against.
pub(crate) trait Environment {
    /// Returns the table to which the query adds its constant terms.
    fn constants(&mut self) -> &mut Constants;

    /// Returns the function with this IRI, if it takes that many arguments.
    fn function(&mut self, iri: &str, argument_count: usize) -> Result<Callee>;
}

/// A query in our algebra, before it is planned.
pub(super) struct Lowered {
    pub(super) pattern: Algebra,
    /// The pattern of each `EXISTS`.
    pub(super) exists: Vec<Algebra>,
    /// The number of slots in a row.
    pub(super) width: usize,
    pub(super) pre_bound_count: usize,
    /// The name and slot of each pre-bound variable, and then of each that the query returns.
    pub(super) variables: Vec<(String, usize)>,
    pub(super) template: Vec<[Template; 3]>,
}

impl Lowered {
    pub(super) fn pre_bound_vars(&self) -> Vars {
        (0..self.pre_bound_count).collect()
    }

    /// Returns whether the template or the pattern has `$this`.
    pub(super) fn mentions_this(&self) -> bool {
        let this = Template::Term(Operand::Var(THIS_SLOT));
        self.template.as_flattened().contains(&this)
            || self.pattern.used_vars(&self.exists).contains(&THIS_SLOT)
    }
}

pub(super) fn lower(
    query: &spargebra::Query,
    request: &Request<'_>,
    environment: &mut dyn Environment,
) -> Result<Lowered> {
    let (pattern, template) = pattern_and_template(query, request.form)?;
    if query.dataset().is_some() {
        return Err("FROM is not supported: the data is one graph".into());
    }

    let pre_bound_names = request.pre_bound.iter().map(|&name| name.to_owned());
    let mut variables: Vec<_> = pre_bound_names.zip(0..).collect();
    let mut lowering = Lowering {
        request,
        environment,
        base: query.base_iri(),
        slots: variables.iter().cloned().collect(),
        width: variables.len(),
        exists: Vec::new(),
        pattern_count: 0,
        expression_depth: 0,
    };

    let algebra = lowering.select(pattern, Nesting::Outermost)?;
    for variable in SelectClauses::split(pattern).projection.unwrap_or_default() {
        variables.push((variable.as_str().to_owned(), lowering.slot(variable)));
    }
    let template = lowering.template(template);
    Ok(Lowered {
        pattern: algebra,
        exists: lowering.exists,
        width: lowering.width,
        pre_bound_count: request.pre_bound.len(),
        variables,
        template,
    })
}

/// Returns a query's pattern and its template, which is empty unless it is a `CONSTRUCT`.
fn pattern_and_template(
    query: &spargebra::Query,
    form: Form,
) -> Result<(&GraphPattern, &[TriplePattern])> {
    use spargebra::Query::{Ask, Construct, Select};
    match (query, form) {
        (Select { pattern, .. }, Form::Select) | (Ask { pattern, .. }, Form::Ask) => {
            Ok((pattern, &[]))
        }
        (
            Construct {
                pattern, template, ..
            },
            Form::Construct,
        ) => Ok((pattern, template)),
        _ => Err(format!("it must be of the form {}", form.keyword()).into()),
    }
}

/// The state of translating one query.
struct Lowering<'a> {
    request: &'a Request<'a>,
    environment: &'a mut dyn Environment,
    base: Option<&'a oxiri::Iri<String>>,
    /// The slot of each variable in scope. A blank node is a variable whose name starts with `_:`.
    slots: HashMap<String, usize>,
    /// The number of slots given out so far.
    width: usize,
    exists: Vec<Algebra>,
    pattern_count: usize,
    expression_depth: usize,
}

impl Lowering<'_> {
    fn new_slot(&mut self) -> usize {
        self.width += 1;
        self.width - 1
    }

    fn slot_for_name(&mut self, name: &str) -> usize {
        if let Some(&slot) = self.slots.get(name) {
            return slot;
        }
        let slot = self.new_slot();
        self.slots.insert(name.into(), slot);
        slot
    }

    fn slot(&mut self, variable: &Variable) -> usize {
        self.slot_for_name(variable.as_str())
    }

    fn slots_for(&mut self, variables: &[Variable]) -> Vec<usize> {
        variables
            .iter()
            .map(|variable| self.slot(variable))
            .collect()
    }

    fn constant(&mut self, term: oxrdf::TermRef<'_>) -> Const {
        self.environment.constants().add(from_oxrdf(term))
    }

    fn operand(&mut self, term: &TermPattern) -> Operand {
        match term {
            TermPattern::Variable(variable) => Operand::Var(self.slot(variable)),
            TermPattern::BlankNode(node) => Operand::Var(self.slot_for_name(&node.to_string())),
            TermPattern::NamedNode(node) => Operand::Const(self.constant(node.into())),
            TermPattern::Literal(literal) => Operand::Const(self.constant(literal.into())),
        }
    }

    fn template(&mut self, triples: &[TriplePattern]) -> Vec<[Template; 3]> {
        let mut blank_numbers = HashMap::default();
        let mut lower_term = |term| match term {
            TermPattern::BlankNode(node) => {
                let next_number = blank_numbers.len();
                Template::Blank(*blank_numbers.entry(node).or_insert(next_number))
            }
            other => Template::Term(self.operand(&other)),
        };
        triples
            .iter()
            .map(|triple| triple_terms(triple).map(&mut lower_term))
            .collect()
    }
}

fn triple_terms(triple: &TriplePattern) -> [TermPattern; 3] {
    [
        triple.subject.clone(),
        triple.predicate.clone().into(),
        triple.object.clone(),
    ]
}

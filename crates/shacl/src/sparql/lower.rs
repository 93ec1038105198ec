//! From the parser's algebra to ours. The forms that SHACL forbids are refused here, on the parsed query.

use std::cmp::Ordering::{Greater, Less};
use std::sync::Arc;

use foldhash::HashMap;
use oxrdf::Variable;
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, OrderExpression,
    PropertyPathExpression,
};
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::algebra::{Aggregate, Algebra, At, Expr, Modifiers, Operator};
use super::calls::{Arithmetic, from_oxrdf};
use super::text::RESPELT;
use super::{Callee, Form, Refusal, Request, Template};
use crate::Path;
use crate::compiled_path::{CompiledPath, Direction};
use crate::model::{Const, Constants};
use crate::pattern::Pattern;

/// Running a query takes a few stack frames for each part, and each level of an expression.
const MAX_PARTS: usize = 500;
const MAX_DEPTH: usize = 200;

/// What a query is compiled against.
pub(crate) trait Environment {
    fn constants(&mut self) -> &mut Constants;

    /// The function of that IRI, if it takes so many arguments.
    fn function(&mut self, iri: &str, arguments: usize) -> Result<Callee, Refusal>;
}

pub(super) struct Lowered {
    pub(super) pattern: Algebra,
    pub(super) exists: Vec<Algebra>,
    pub(super) width: usize,
    pub(super) variables: Vec<(String, usize)>,
    pub(super) template: Vec<[Template; 3]>,
}

type Result<T, E = Refusal> = std::result::Result<T, E>;

pub(super) fn lower(
    query: &spargebra::Query,
    request: &Request<'_>,
    environment: &mut dyn Environment,
) -> Result<Lowered> {
    let (pattern, template) = match (query, request.form) {
        (spargebra::Query::Select { pattern, .. }, Form::Select)
        | (spargebra::Query::Ask { pattern, .. }, Form::Ask) => (pattern, &[][..]),
        (
            spargebra::Query::Construct {
                pattern, template, ..
            },
            Form::Construct,
        ) => (pattern, &template[..]),
        (_, form) => {
            return Err(format!(
                "it must be of the form {}",
                format!("{form:?}").to_uppercase()
            )
            .into());
        }
    };
    if query.dataset().is_some() {
        return Err("FROM is not supported: the data is one graph".into());
    }
    let mut variables: Vec<_> = request
        .pre_bound
        .iter()
        .map(|&name| name.to_owned())
        .zip(0..)
        .collect();
    let names = variables.iter().cloned().collect();
    let mut lowering = Lowering {
        request,
        environment,
        base: query.base_iri(),
        names,
        width: variables.len(),
        exists: Vec::new(),
        parts: 0,
        depth: 0,
    };
    let (projected, ..) = split_select(pattern);
    let algebra = lowering.select(pattern, false)?;
    variables.extend(
        projected
            .unwrap_or_default()
            .iter()
            .map(|variable| (variable.as_str().to_owned(), lowering.var(variable))),
    );
    let mut blanks = HashMap::default();
    let template = template.iter().map(|triple| {
        positions(triple).map(|term| match term {
            TermPattern::BlankNode(node) => {
                let count = blanks.len();
                Template::Blank(*blanks.entry(node).or_insert(count))
            }
            other => Template::Term(lowering.at(&other)),
        })
    });
    let template = template.collect();
    Ok(Lowered {
        pattern: algebra,
        exists: lowering.exists,
        width: lowering.width,
        variables,
        template,
    })
}

fn positions(triple: &TriplePattern) -> [TermPattern; 3] {
    [
        triple.subject.clone(),
        triple.predicate.clone().into(),
        triple.object.clone(),
    ]
}

/// The projection, the order, the other modifiers, and what they apply to.
fn split_select(
    mut pattern: &GraphPattern,
) -> (
    Option<&[Variable]>,
    &[OrderExpression],
    Modifiers,
    &GraphPattern,
) {
    let (mut projected, mut order, mut modifiers) = (None, &[][..], Modifiers::default());
    if let GraphPattern::Slice {
        inner,
        start,
        length,
    } = pattern
    {
        (pattern, modifiers.offset, modifiers.limit) = (inner, *start, *length);
    }
    if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = pattern {
        (pattern, modifiers.distinct) = (inner, true);
    }
    if let GraphPattern::Project { inner, variables } = pattern {
        (pattern, projected) = (inner, Some(&variables[..]));
    }
    if let GraphPattern::OrderBy { inner, expression } = pattern {
        (pattern, order) = (inner, expression);
    }
    (projected, order, modifiers, pattern)
}

struct Lowering<'a> {
    request: &'a Request<'a>,
    environment: &'a mut dyn Environment,
    base: Option<&'a oxiri::Iri<String>>,
    /// The variables in scope. A blank node is one whose name starts with `_:`.
    names: HashMap<String, usize>,
    width: usize,
    exists: Vec<Algebra>,
    parts: usize,
    depth: usize,
}

impl Lowering<'_> {
    fn fresh(&mut self) -> usize {
        self.width += 1;
        self.width - 1
    }

    fn named(&mut self, name: &str) -> usize {
        self.names.get(name).copied().unwrap_or_else(|| {
            let var = self.fresh();
            self.names.insert(name.into(), var);
            var
        })
    }

    fn var(&mut self, variable: &Variable) -> usize {
        self.named(variable.as_str())
    }

    fn constant(&mut self, term: oxrdf::TermRef<'_>) -> Const {
        self.environment.constants().add(from_oxrdf(term))
    }

    fn at(&mut self, term: &TermPattern) -> At {
        match term {
            TermPattern::Variable(variable) => At::Var(self.var(variable)),
            TermPattern::BlankNode(node) => At::Var(self.named(&node.to_string())),
            TermPattern::NamedNode(node) => At::Const(self.constant(node.into())),
            TermPattern::Literal(literal) => At::Const(self.constant(literal.into())),
        }
    }

    fn forbid(&self, is_found: bool, what: &str) -> Result<()> {
        if is_found && self.request.is_constraint {
            Err(format!("SHACL does not allow {what} in a constraint").into())
        } else {
            Ok(())
        }
    }

    fn count(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > MAX_PARTS {
            Err(format!("it has more than {MAX_PARTS} patterns").into())
        } else {
            Ok(())
        }
    }

    /// Variables that a nested query does not return are its own.
    fn select(&mut self, pattern: &GraphPattern, is_nested: bool) -> Result<Algebra> {
        let (projected, order, mut modifiers, inner) = split_select(pattern);
        let returned = projected
            .map(|variables| Vec::from_iter(variables.iter().map(|variable| self.var(variable))));
        let outer = is_nested.then(|| self.names.clone());
        if let Some(returned) = returned.as_ref().filter(|_| is_nested) {
            self.forbid(
                !returned.contains(&0),
                "a nested SELECT that does not return $this",
            )?;
            self.names
                .retain(|_, var| *var < self.request.pre_bound.len() || returned.contains(var));
        }
        let inner = self.pattern(inner)?;
        for key in order {
            let (OrderExpression::Asc(value) | OrderExpression::Desc(value)) = key;
            modifiers.order.push((
                self.expression(value)?,
                matches!(key, OrderExpression::Desc(_)),
            ));
        }
        if let Some(outer) = outer {
            self.names = outer;
        }
        if !is_nested && !modifiers.distinct && !modifiers.is_sliced() && modifiers.order.is_empty()
        {
            return Ok(inner);
        }
        let returned = returned.unwrap_or_else(|| inner.possible().into_iter().collect());
        Ok(Algebra::Select(Box::new(inner), returned, modifiers))
    }

    fn boxed(&mut self, pattern: &GraphPattern) -> Result<Box<Algebra>> {
        self.pattern(pattern).map(Box::new)
    }

    fn pattern(&mut self, pattern: &GraphPattern) -> Result<Algebra> {
        self.count(if let GraphPattern::Bgp { patterns } = pattern {
            patterns.len()
        } else {
            1
        })?;
        Ok(match pattern {
            GraphPattern::Bgp { patterns } => Algebra::Join(
                patterns
                    .iter()
                    .map(|triple| Algebra::Triple(positions(triple).map(|term| self.at(&term))))
                    .collect(),
            ),
            GraphPattern::Path {
                subject,
                path,
                object,
            } => {
                let ends = [self.at(subject), self.at(object)];
                self.path(ends, &convert_path(path, 0)?)?
            }
            GraphPattern::Join { left, right } => {
                Algebra::Join(vec![self.pattern(left)?, self.pattern(right)?])
            }
            GraphPattern::Union { left, right } => {
                Algebra::Union(vec![self.pattern(left)?, self.pattern(right)?])
            }
            GraphPattern::LeftJoin {
                left,
                right,
                expression,
            } => Algebra::Optional(
                self.boxed(left)?,
                self.boxed(right)?,
                self.conditions(expression.as_ref())?,
            ),
            GraphPattern::Filter { expr, inner } => {
                Algebra::Filter(self.boxed(inner)?, self.conditions(Some(expr))?)
            }
            GraphPattern::Extend {
                inner,
                variable,
                expression,
            } => {
                let var = self.var(variable);
                if var < self.request.pre_bound.len() {
                    return Err(format!("{variable} is pre-bound, so AS cannot set it").into());
                }
                Algebra::Extend(self.boxed(inner)?, var, self.expression(expression)?)
            }
            GraphPattern::Minus { left, right } => {
                self.forbid(true, "MINUS")?;
                Algebra::Minus(self.boxed(left)?, self.boxed(right)?)
            }
            GraphPattern::Values {
                variables,
                bindings,
            } => {
                self.forbid(true, "VALUES")?;
                let vars = variables
                    .iter()
                    .map(|variable| self.var(variable))
                    .collect();
                let mut cell = |term: &Option<spargebra::term::GroundTerm>| {
                    term.clone()
                        .map(|term| self.constant(oxrdf::Term::from(term).as_ref()))
                };
                Algebra::Values(
                    vars,
                    bindings
                        .iter()
                        .map(|row| row.iter().map(&mut cell).collect())
                        .collect(),
                )
            }
            GraphPattern::Graph {
                name: NamedNodePattern::Variable(name),
                inner,
            } if name.as_str() == "shapesGraph" => Algebra::InShapes(self.boxed(inner)?),
            GraphPattern::Graph { .. } => {
                return Err("GRAPH may name only $shapesGraph: the data is one graph".into());
            }
            GraphPattern::Group {
                inner,
                variables,
                aggregates,
            } => {
                let (inner, keys) = (
                    self.boxed(inner)?,
                    variables
                        .iter()
                        .map(|variable| self.var(variable))
                        .collect(),
                );
                Algebra::Group(
                    inner,
                    keys,
                    aggregates
                        .iter()
                        .map(|(variable, aggregate)| self.aggregate(variable, aggregate))
                        .collect::<Result<_>>()?,
                )
            }
            GraphPattern::Slice { .. }
            | GraphPattern::Distinct { .. }
            | GraphPattern::Reduced { .. }
            | GraphPattern::Project { .. }
            | GraphPattern::OrderBy { .. } => self.select(pattern, true)?,
            _ => return Err("SERVICE and LATERAL are not allowed".into()),
        })
    }

    /// Sequences and alternatives count each way through them, so only loops go to an automaton.
    fn path(&mut self, [from, to]: [At; 2], path: &Path) -> Result<Algebra> {
        self.count(1)?;
        Ok(match path {
            Path::Predicate(iri) => Algebra::Triple([
                from,
                At::Const(self.environment.constants().add_iri(iri)),
                to,
            ]),
            Path::Inverse(inner) => self.path([to, from], inner)?,
            Path::Alternative(paths) => Algebra::Union(
                paths
                    .iter()
                    .map(|inner| self.path([from, to], inner))
                    .collect::<Result<_>>()?,
            ),
            Path::Sequence(paths) => {
                let stops: Vec<_> = [from]
                    .into_iter()
                    .chain(paths[1..].iter().map(|_| At::Var(self.fresh())))
                    .chain([to])
                    .collect();
                Algebra::Join(
                    paths
                        .iter()
                        .zip(stops.windows(2))
                        .map(|(inner, ends)| self.path([ends[0], ends[1]], inner))
                        .collect::<Result<_>>()?,
                )
            }
            _ => Algebra::Path(
                [from, to],
                Arc::new([Direction::Forward, Direction::Backward].map(|direction| {
                    CompiledPath::new(path, direction, self.environment.constants())
                })),
            ),
        })
    }

    fn aggregate(
        &mut self,
        variable: &Variable,
        aggregate: &AggregateExpression,
    ) -> Result<Aggregate> {
        let (function, argument, distinct) = match aggregate {
            AggregateExpression::CountSolutions { distinct } => {
                (AggregateFunction::Count, None, *distinct)
            }
            AggregateExpression::FunctionCall {
                name,
                expr,
                distinct,
            } => (name.clone(), Some(self.expression(expr)?), *distinct),
        };
        Ok(Aggregate {
            var: self.var(variable),
            function,
            argument,
            distinct,
        })
    }

    /// The parts of a conjunction, each of which can be tested as soon as its variables are bound.
    fn conditions(&mut self, expression: Option<&Expression>) -> Result<Vec<Expr>> {
        Ok(
            match expression
                .map(|expression| self.expression(expression))
                .transpose()?
            {
                Some(Expr::Apply(Operator::And, parts)) => parts,
                other => other.into_iter().collect(),
            },
        )
    }

    fn expression(&mut self, expression: &Expression) -> Result<Expr> {
        let compare = |side, inclusive| Operator::Compare { side, inclusive };
        let calculate = |operation| Operator::Call(Callee::Arithmetic(operation));
        let (operator, arguments): (_, Vec<&Expression>) = match expression {
            Expression::NamedNode(node) => {
                return Ok(Expr::Term(At::Const(self.constant(node.into()))));
            }
            Expression::Literal(literal) => {
                return Ok(Expr::Term(At::Const(self.constant(literal.into()))));
            }
            Expression::Variable(variable) => return Ok(Expr::Term(At::Var(self.var(variable)))),
            Expression::Bound(variable) => {
                return Ok(Expr::Apply(
                    Operator::Bound,
                    vec![Expr::Term(At::Var(self.var(variable)))],
                ));
            }
            Expression::Exists(pattern) => {
                let pattern = self.pattern(pattern)?;
                self.exists.push(pattern);
                return Ok(Expr::Exists(self.exists.len() - 1));
            }
            Expression::Or(..) => (Operator::Or, operands(expression)),
            Expression::And(..) => (Operator::And, operands(expression)),
            Expression::Not(a) => (Operator::Not, vec![a]),
            Expression::Equal(a, b) => (Operator::Equal, vec![a, b]),
            Expression::SameTerm(a, b) => (Operator::SameTerm, vec![a, b]),
            Expression::Greater(a, b) => (compare(Greater, false), vec![a, b]),
            Expression::GreaterOrEqual(a, b) => (compare(Greater, true), vec![a, b]),
            Expression::Less(a, b) => (compare(Less, false), vec![a, b]),
            Expression::LessOrEqual(a, b) => (compare(Less, true), vec![a, b]),
            Expression::In(a, list) => (Operator::In, [&**a].into_iter().chain(list).collect()),
            Expression::Add(a, b) => (calculate(Arithmetic::Add), vec![a, b]),
            Expression::Subtract(a, b) => (calculate(Arithmetic::Subtract), vec![a, b]),
            Expression::Multiply(a, b) => (calculate(Arithmetic::Multiply), vec![a, b]),
            Expression::Divide(a, b) => (calculate(Arithmetic::Divide), vec![a, b]),
            Expression::UnaryPlus(a) => (calculate(Arithmetic::Plus), vec![a]),
            Expression::UnaryMinus(a) => (calculate(Arithmetic::Minus), vec![a]),
            Expression::If(a, b, c) => (Operator::If, vec![a, b, c]),
            Expression::Coalesce(list) => (Operator::Coalesce, list.iter().collect()),
            Expression::FunctionCall(function, list) => (
                Operator::Call(self.callee(function, list)?),
                list.iter().collect(),
            ),
        };
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("an expression is more than {MAX_DEPTH} operators deep").into());
        }
        // Language tags are kept in lower case, so one that is compared with them must be too.
        let is_language = |argument: &&Expression| {
            matches!(argument, Expression::FunctionCall(Function::Lang, _))
        };
        let compares_language =
            matches!(operator, Operator::Equal | Operator::In) && arguments.iter().any(is_language);
        let lowered = arguments.into_iter().map(|argument| match argument {
            Expression::Literal(tag) if compares_language => {
                self.expression(&oxrdf::Literal::from(tag.value().to_ascii_lowercase()).into())
            }
            _ => self.expression(argument),
        });
        let applied = Expr::Apply(operator, lowered.collect::<Result<_>>()?);
        self.depth -= 1;
        let is_volatile = matches!(
            expression,
            Expression::FunctionCall(
                Function::BNode | Function::Rand | Function::Uuid | Function::StrUuid,
                _
            )
        );
        let reads_clock = matches!(expression, Expression::FunctionCall(Function::Now, _));
        self.environment.constants().reads_clock |= reads_clock;
        self.environment.constants().is_volatile |= is_volatile || reads_clock;
        Ok(if is_volatile && !self.request.pre_bound.is_empty() {
            Expr::Apply(Operator::Afresh, vec![applied, Expr::Term(At::Var(0))])
        } else {
            applied
        })
    }

    fn callee(&mut self, function: &Function, arguments: &[Expression]) -> Result<Callee> {
        let flags_at = match function {
            Function::Custom(iri) => {
                return match (iri.as_str().strip_prefix(RESPELT), arguments.len()) {
                    (Some("REGEX"), 2 | 3) => self.callee(&Function::Regex, arguments),
                    (Some("REPLACE"), 3 | 4) => self.callee(&Function::Replace, arguments),
                    (Some("SUBSTR"), 2 | 3) => self.callee(&Function::SubStr, arguments),
                    (Some(name), count) => {
                        Err(format!("{name} does not take {count} arguments").into())
                    }
                    (None, count) => self.environment.function(iri.as_str(), count),
                };
            }
            Function::Iri => return Ok(Callee::Iri(self.base.cloned().map(Arc::new))),
            Function::Regex => 2,
            Function::Replace => 3,
            _ => return Ok(Callee::standard(function, arguments.len())),
        };
        let text = |at: usize| match arguments.get(at) {
            Some(Expression::Literal(literal)) => Some(literal.value()),
            other => other.is_none().then_some(""),
        };
        if let (Some(pattern), Some(flags)) = (text(1), text(flags_at)) {
            Pattern::new(pattern, flags)
                .map_err(|cause| format!("the pattern {pattern} is not valid: {cause}"))?;
        }
        Ok(Callee::standard(function, arguments.len()))
    }
}

/// The operands of a chain of one operator, however the parser nested them.
fn operands(chain: &Expression) -> Vec<&Expression> {
    let (mut found, mut waiting) = (Vec::new(), vec![chain]);
    while let Some(next) = waiting.pop() {
        match (chain, next) {
            (Expression::Or(..), Expression::Or(a, b))
            | (Expression::And(..), Expression::And(a, b)) => waiting.extend([&**b, &**a]),
            _ => found.push(next),
        }
    }
    found
}

fn convert_path(path: &PropertyPathExpression, depth: usize) -> Result<Path> {
    if depth > MAX_DEPTH {
        return Err(format!("a path is more than {MAX_DEPTH} operators deep").into());
    }
    let inner = |path| convert_path(path, depth + 1);
    Ok(match path {
        PropertyPathExpression::NamedNode(node) => Path::Predicate(node.as_str().into()),
        PropertyPathExpression::Reverse(a) => Path::Inverse(Box::new(inner(a)?)),
        PropertyPathExpression::Sequence(a, b) => Path::Sequence(vec![inner(a)?, inner(b)?]),
        PropertyPathExpression::Alternative(a, b) => Path::Alternative(vec![inner(a)?, inner(b)?]),
        PropertyPathExpression::ZeroOrMore(a) => Path::ZeroOrMore(Box::new(inner(a)?)),
        PropertyPathExpression::OneOrMore(a) => Path::OneOrMore(Box::new(inner(a)?)),
        PropertyPathExpression::ZeroOrOne(a) => Path::ZeroOrOne(Box::new(inner(a)?)),
        PropertyPathExpression::NegatedPropertySet(nodes) => {
            Path::Except(nodes.iter().map(|node| node.as_str().into()).collect())
        }
    })
}

//! Translates graph patterns, nested queries and property paths.
//!
//! The input is the patterns of the `spargebra` parser, and the output is the types of the
//! `algebra` module. There a variable is a *slot*, which is its index in a row of values. The
//! *pre-bound* variables, such as `$this`, have values before the query starts, and have the first
//! slots.

use std::sync::Arc;

use oxrdf::Variable;
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, GraphPattern, OrderExpression,
    PropertyPathExpression,
};
use spargebra::term::{GroundTerm, NamedNodePattern, TriplePattern};

use super::{Lowering, MAX_DEPTH, MAX_PATTERNS, Result, triple_terms};
use crate::Path;
use crate::compiled_path::{CompiledPath, Direction};
use crate::sparql::THIS_SLOT;
use crate::sparql::algebra::{Aggregate, Algebra, Modifiers, Operand, SortKey};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    Outermost,
    Nested,
}

/// The clauses of a `SELECT`, which the parser gives as layers around its pattern.
pub(super) struct SelectClauses<'p> {
    pub(super) projection: Option<&'p [Variable]>,
    order: &'p [OrderExpression],
    /// The modifiers other than the order.
    modifiers: Modifiers,
    body: &'p GraphPattern,
}

impl<'p> SelectClauses<'p> {
    pub(super) fn split(pattern: &'p GraphPattern) -> Self {
        let mut clauses = Self {
            projection: None,
            order: &[],
            modifiers: Modifiers::default(),
            body: pattern,
        };
        if let GraphPattern::Slice {
            inner,
            start,
            length,
        } = clauses.body
        {
            clauses.modifiers.offset = *start;
            clauses.modifiers.limit = *length;
            clauses.body = inner;
        }
        if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = clauses.body {
            clauses.modifiers.distinct = true;
            clauses.body = inner;
        }
        if let GraphPattern::Project { inner, variables } = clauses.body {
            clauses.projection = Some(variables);
            clauses.body = inner;
        }
        if let GraphPattern::OrderBy { inner, expression } = clauses.body {
            clauses.order = expression;
            clauses.body = inner;
        }
        clauses
    }
}

impl Lowering<'_> {
    pub(super) fn pattern(&mut self, pattern: &GraphPattern) -> Result<Algebra> {
        let pattern_count = match pattern {
            GraphPattern::Bgp { patterns } => patterns.len(),
            _ => 1,
        };
        self.count_patterns(pattern_count)?;

        match pattern {
            GraphPattern::Bgp { patterns } => Ok(self.triples(patterns)),
            GraphPattern::Path {
                subject,
                path,
                object,
            } => {
                let subject = self.operand(subject);
                let object = self.operand(object);
                self.path(subject, &convert_path(path, 0)?, object)
            }
            GraphPattern::Join { left, right } => self.both(left, right).map(Algebra::Join),
            GraphPattern::Union { left, right } => self.both(left, right).map(Algebra::Union),
            GraphPattern::LeftJoin {
                left,
                right,
                expression,
            } => self.optional(left, right, expression.as_ref()),
            GraphPattern::Filter { expr, inner } => {
                Ok(Algebra::Filter(self.boxed(inner)?, self.conditions(expr)?))
            }
            GraphPattern::Extend {
                inner,
                variable,
                expression,
            } => self.extend(inner, variable, expression),
            GraphPattern::Minus { left, right } => {
                self.forbid_in_constraint("MINUS")?;
                Ok(Algebra::Minus(self.boxed(left)?, self.boxed(right)?))
            }
            GraphPattern::Values {
                variables,
                bindings,
            } => self.values(variables, bindings),
            GraphPattern::Graph { name, inner } => self.graph(name, inner),
            GraphPattern::Group {
                inner,
                variables,
                aggregates,
            } => self.group(inner, variables, aggregates),
            GraphPattern::Slice { .. }
            | GraphPattern::Distinct { .. }
            | GraphPattern::Reduced { .. }
            | GraphPattern::Project { .. }
            | GraphPattern::OrderBy { .. } => self.select(pattern, Nesting::Nested),
            _ => Err("SERVICE and LATERAL are not allowed".into()),
        }
    }

    pub(super) fn select(&mut self, pattern: &GraphPattern, nesting: Nesting) -> Result<Algebra> {
        let SelectClauses {
            projection,
            order,
            mut modifiers,
            body,
        } = SelectClauses::split(pattern);
        let returned = projection.map(|variables| self.slots_for(variables));

        // A variable that a nested query does not return is local to it, and gets a new slot.
        let mut outer_slots = None;
        if nesting == Nesting::Nested {
            outer_slots = Some(self.slots.clone());
            if let Some(returned) = &returned {
                if !returned.contains(&THIS_SLOT) {
                    self.forbid_in_constraint("a nested SELECT that does not return $this")?;
                }
                let pre_bound_count = self.request.pre_bound.len();
                self.slots
                    .retain(|_, slot| *slot < pre_bound_count || returned.contains(slot));
            }
        }

        let body = self.pattern(body)?;
        for key in order {
            let (OrderExpression::Asc(value) | OrderExpression::Desc(value)) = key;
            modifiers.order.push(SortKey {
                value: self.expression(value)?,
                is_descending: matches!(key, OrderExpression::Desc(_)),
            });
        }
        if let Some(outer_slots) = outer_slots {
            self.slots = outer_slots;
        }

        // Without modifiers, the outermost query can stream its solutions rather than collect them.
        let has_modifiers = modifiers.distinct || modifiers.is_sliced() || !order.is_empty();
        if nesting == Nesting::Outermost && !has_modifiers {
            return Ok(body);
        }
        let returned = returned.unwrap_or_else(|| body.possible_vars().into_iter().collect());
        Ok(Algebra::Select(Box::new(body), returned, modifiers))
    }

    fn boxed(&mut self, pattern: &GraphPattern) -> Result<Box<Algebra>> {
        self.pattern(pattern).map(Box::new)
    }

    fn both(&mut self, left: &GraphPattern, right: &GraphPattern) -> Result<Vec<Algebra>> {
        Ok(vec![self.pattern(left)?, self.pattern(right)?])
    }

    fn triples(&mut self, triples: &[TriplePattern]) -> Algebra {
        let mut parts = Vec::with_capacity(triples.len());
        for triple in triples {
            parts.push(Algebra::Triple(
                triple_terms(triple).map(|term| self.operand(&term)),
            ));
        }
        Algebra::Join(parts)
    }

    fn optional(
        &mut self,
        left: &GraphPattern,
        right: &GraphPattern,
        filter: Option<&Expression>,
    ) -> Result<Algebra> {
        let left = self.boxed(left)?;
        let right = self.boxed(right)?;
        let conditions = match filter {
            Some(filter) => self.conditions(filter)?,
            None => Vec::new(),
        };
        Ok(Algebra::Optional(left, right, conditions))
    }

    fn extend(
        &mut self,
        inner: &GraphPattern,
        variable: &Variable,
        value: &Expression,
    ) -> Result<Algebra> {
        let slot = self.slot(variable);
        if slot < self.request.pre_bound.len() {
            return Err(format!("{variable} is pre-bound, so AS cannot set it").into());
        }
        Ok(Algebra::Extend(
            self.boxed(inner)?,
            slot,
            self.expression(value)?,
        ))
    }

    fn values(
        &mut self,
        variables: &[Variable],
        rows: &[Vec<Option<GroundTerm>>],
    ) -> Result<Algebra> {
        self.forbid_in_constraint("VALUES")?;
        let slots = self.slots_for(variables);
        let mut lower_cell = |cell: &Option<GroundTerm>| {
            let term = oxrdf::Term::from(cell.clone()?);
            Some(self.constant(term.as_ref()))
        };
        let rows = rows
            .iter()
            .map(|row| row.iter().map(&mut lower_cell).collect())
            .collect();
        Ok(Algebra::Values(slots, rows))
    }

    fn graph(&mut self, name: &NamedNodePattern, inner: &GraphPattern) -> Result<Algebra> {
        match name {
            NamedNodePattern::Variable(variable) if variable.as_str() == "shapesGraph" => {
                Ok(Algebra::InShapes(self.boxed(inner)?))
            }
            _ => Err("GRAPH may name only $shapesGraph: the data is one graph".into()),
        }
    }

    fn group(
        &mut self,
        inner: &GraphPattern,
        keys: &[Variable],
        aggregates: &[(Variable, AggregateExpression)],
    ) -> Result<Algebra> {
        let inner = self.boxed(inner)?;
        let keys = self.slots_for(keys);
        let aggregates = aggregates
            .iter()
            .map(|(variable, aggregate)| self.aggregate(variable, aggregate))
            .collect::<Result<_>>()?;
        Ok(Algebra::Group(inner, keys, aggregates))
    }

    fn aggregate(
        &mut self,
        variable: &Variable,
        aggregate: &AggregateExpression,
    ) -> Result<Aggregate> {
        match aggregate {
            AggregateExpression::CountSolutions { distinct } => Ok(Aggregate {
                var: self.slot(variable),
                function: AggregateFunction::Count,
                argument: None,
                distinct: *distinct,
            }),
            AggregateExpression::FunctionCall {
                name,
                expr,
                distinct,
            } => {
                let argument = self.expression(expr)?;
                Ok(Aggregate {
                    var: self.slot(variable),
                    function: name.clone(),
                    argument: Some(argument),
                    distinct: *distinct,
                })
            }
        }
    }

    /// Translates a property path. In SPARQL, a sequence or an alternative gives one solution for
    /// each way through it, so those become joins and unions. Only the rest use an automaton, which
    /// gives each node once.
    fn path(&mut self, subject: Operand, path: &Path, object: Operand) -> Result<Algebra> {
        self.count_patterns(1)?;
        match path {
            Path::Predicate(iri) => {
                let predicate = Operand::Const(self.environment.constants().add_iri(iri));
                Ok(Algebra::Triple([subject, predicate, object]))
            }
            Path::Inverse(inner) => self.path(object, inner, subject),
            Path::Alternative(alternatives) => {
                let mut branches = Vec::new();
                for alternative in alternatives {
                    branches.push(self.path(subject, alternative, object)?);
                }
                Ok(Algebra::Union(branches))
            }
            Path::Sequence(steps) => {
                // A new variable stands for each node between two steps.
                let mut nodes = vec![subject];
                nodes.extend((1..steps.len()).map(|_| Operand::Var(self.new_slot())));
                nodes.push(object);

                let mut parts = Vec::new();
                for (index, step) in steps.iter().enumerate() {
                    parts.push(self.path(nodes[index], step, nodes[index + 1])?);
                }
                Ok(Algebra::Join(parts))
            }
            _ => {
                let constants = self.environment.constants();
                let forward = CompiledPath::new(path, Direction::Forward, constants);
                let backward = CompiledPath::new(path, Direction::Backward, constants);
                Ok(Algebra::Path(
                    [subject, object],
                    Arc::new([forward, backward]),
                ))
            }
        }
    }

    fn forbid_in_constraint(&self, feature: &str) -> Result<()> {
        if self.request.is_constraint {
            return Err(format!("SHACL does not allow {feature} in a constraint").into());
        }
        Ok(())
    }

    fn count_patterns(&mut self, count: usize) -> Result<()> {
        self.pattern_count += count;
        if self.pattern_count > MAX_PATTERNS {
            return Err(format!("it has more than {MAX_PATTERNS} patterns").into());
        }
        Ok(())
    }
}

fn convert_path(path: &PropertyPathExpression, depth: usize) -> Result<Path> {
    use PropertyPathExpression as Parsed;
    if depth > MAX_DEPTH {
        return Err(format!("a path is more than {MAX_DEPTH} operators deep").into());
    }
    let convert = |path| convert_path(path, depth + 1);
    Ok(match path {
        Parsed::NamedNode(node) => Path::Predicate(node.as_str().into()),
        Parsed::Reverse(inner) => Path::Inverse(Box::new(convert(inner)?)),
        Parsed::Sequence(first, second) => Path::Sequence(vec![convert(first)?, convert(second)?]),
        Parsed::Alternative(left, right) => {
            Path::Alternative(vec![convert(left)?, convert(right)?])
        }
        Parsed::ZeroOrMore(inner) => Path::ZeroOrMore(Box::new(convert(inner)?)),
        Parsed::OneOrMore(inner) => Path::OneOrMore(Box::new(convert(inner)?)),
        Parsed::ZeroOrOne(inner) => Path::ZeroOrOne(Box::new(convert(inner)?)),
        Parsed::NegatedPropertySet(nodes) => {
            Path::Except(nodes.iter().map(|node| node.as_str().into()).collect())
        }
    })
}

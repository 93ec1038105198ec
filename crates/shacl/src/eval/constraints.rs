//! The tests that judge a focus node's values together.

use std::collections::BTreeMap;

use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId, annotation_node};

use super::{Check, Evaluator, Sink, sorted};
use crate::Path;
use crate::error::Result;
use crate::model::{Const, SetId, ShapeId, Test};
use crate::path::Route;
use crate::report::Particulars;

impl<'a> Evaluator<'a> {
    #[inline]
    pub(super) fn check(
        &mut self,
        check: Check<'a>,
        values: &[TermId],
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        match &check.constraint.test {
            Test::Each(test) => {
                for &value in values {
                    self.check_value(check, test, value, sink)?;
                    if self.is_settled(sink) {
                        break;
                    }
                }
            }
            Test::MinCount(min) => self.require(values.len() >= *min, check, sink),
            Test::MaxCount(max) => self.require(values.len() <= *max, check, sink),
            Test::HasValue(wanted) => {
                let wanted = self.data.id(*wanted);
                self.require(values.contains(&wanted), check, sink);
            }
            Test::UniqueLang => self.check_languages(check, values, sink),
            Test::Equals(other) => self.check_overlap(check, other, true, values, sink),
            Test::Disjoint(other) => self.check_overlap(check, other, false, values, sink),
            Test::LessThan { other, or_equal } => {
                self.check_order(check, other, *or_equal, values, sink)
            }
            Test::Qualified {
                shape,
                siblings,
                min,
                max,
            } => {
                let count = self.count_qualified(*shape, siblings, values)?;
                if count < *min {
                    self.fail_because(
                        check,
                        None,
                        values.iter().map(|&value| (*shape, value)),
                        sink,
                    )?;
                }
                self.require(max.is_none_or(|max| count <= max), check, sink);
            }
            Test::Closed { allowed, by_types } => {
                values
                    .iter()
                    .for_each(|&value| self.check_closed(check, *allowed, *by_types, value, sink));
            }
            Test::UniqueValuesFor(properties) => {
                for &value in values {
                    self.check_unique(check, properties, value, sink)?;
                }
            }
            Test::Unique(property) => {
                let property = self.data.id(*property);
                for value in self.data.objects(check.focus, property) {
                    if self.is_shared(check.shape, property, value)? {
                        self.fail(check, Some(value), sink);
                    }
                }
            }
            Test::Edges {
                edge_type,
                inwards,
                count,
            } => {
                let edges =
                    self.data.graph.count_edges(check.focus, edge_type, *inwards).ok_or_else(|| {
                        let cause = "only a project's source with `edge` holds edges, and the data has none";
                        self.cannot_evaluate(check.constraint.origin, None, cause)
                    })?;
                if !count.contains(&edges) {
                    let found = self
                        .data
                        .terms
                        .intern(Term::typed(edges.to_string().as_str(), xsd::INTEGER));
                    self.fail(check, Some(found), sink);
                }
            }
            Test::Query(test) => self.check_query(check, test, values, sink)?,
            Test::Expression(expression) => {
                for &value in values {
                    if self.nodes(expression, value, check.constraint.origin)?
                        != [self.boolean(true)]
                    {
                        self.fail(check, Some(value), sink);
                    }
                }
            }
            Test::Reifier {
                predicate,
                shape,
                required,
            } => {
                for &value in values {
                    self.check_annotations(check, (*predicate, value), *shape, *required, sink)?;
                }
            }
        }
        Ok(())
    }

    fn require(&mut self, holds: bool, check: Check<'_>, sink: &mut Sink<'_>) {
        if !holds {
            self.fail(check, None, sink);
        }
    }

    fn check_languages(&mut self, check: Check<'_>, values: &[TermId], sink: &mut Sink<'_>) {
        let mut counts = BTreeMap::<&str, usize>::new();
        for &value in values {
            if let Term::Literal {
                language: Some(language),
                ..
            } = self.data.term(value)
            {
                *counts.entry(language).or_default() += 1;
            }
        }
        counts
            .into_values()
            .for_each(|count| self.require(count == 1, check, sink));
    }

    fn check_overlap(
        &mut self,
        check: Check<'_>,
        other: &Route,
        equal: bool,
        values: &[TermId],
        sink: &mut Sink<'_>,
    ) {
        let mut others = self.data.buffer();
        self.data.follow(other, check.focus, &mut others);
        others.sort_unstable();
        for &value in values
            .iter()
            .filter(|value| others.binary_search(value).is_ok() != equal)
        {
            self.fail(check, Some(value), sink);
        }
        if equal && values != others {
            let values = sorted(values.to_vec());
            for &missing in others
                .iter()
                .filter(|other| values.binary_search(other).is_err())
            {
                self.fail(check, Some(missing), sink);
            }
        }
        self.data.recycle(others);
    }

    fn check_order(
        &mut self,
        check: Check<'_>,
        other: &Route,
        or_equal: bool,
        values: &[TermId],
        sink: &mut Sink<'_>,
    ) {
        let mut others = self.data.buffer();
        self.data.follow(other, check.focus, &mut others);
        for &value in values {
            let own = Value::of(self.data.term(value));
            for &other in &others {
                let order = own
                    .zip(Value::of(self.data.term(other)))
                    .and_then(|(own, other)| own.compare(&other));
                if !order.is_some_and(|order| order.is_lt() || or_equal && order.is_eq()) {
                    self.fail(check, Some(value), sink);
                }
            }
        }
        self.data.recycle(others);
    }

    fn count_qualified(
        &mut self,
        shape: ShapeId,
        siblings: &[ShapeId],
        values: &[TermId],
    ) -> Result<usize> {
        let mut count = 0;
        for &value in values {
            let mut qualifies = self.conforms(shape, value)?;
            for &sibling in siblings {
                if qualifies || self.solver.is_exhaustive() {
                    qualifies &= !self.conforms(sibling, value)?;
                }
            }
            count += usize::from(qualifies);
        }
        Ok(count)
    }

    fn check_closed(
        &mut self,
        check: Check<'_>,
        allowed: SetId,
        by_types: bool,
        node: TermId,
        sink: &mut Sink<'_>,
    ) {
        let (allowed, triples) = (
            self.data.set(allowed),
            self.data.triples([Some(node), None, None]),
        );
        let (shapes, rdf_type, mut of_types) = (self.shapes, self.data.rdf_type, Vec::new());
        for typing in triples
            .iter()
            .filter(|triple| by_types && triple[1] == rdf_type)
        {
            let class = shapes.constants.terms.get(self.data.term(typing[2]));
            let properties = class.and_then(|class| shapes.properties_by_class.get(&Const(class)));
            of_types.extend(
                properties
                    .into_iter()
                    .flatten()
                    .map(|&property| self.data.id(property)),
            );
        }
        for [_, predicate, object] in triples {
            if allowed.binary_search(&predicate).is_err() && !of_types.contains(&predicate) {
                self.fail_with(check, Some(object), sink, |this| {
                    let path = Some(Path::Predicate(this.data.term(predicate).text().into()));
                    Some(Particulars {
                        path,
                        ..Particulars::default()
                    })
                });
            }
        }
    }

    /// Fails once for each other target of the shape that has the same values for all of the properties.
    fn check_unique(
        &mut self,
        check: Check<'_>,
        properties: &[Const],
        node: TermId,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let properties: Vec<_> = properties
            .iter()
            .map(|&property| self.data.id(property))
            .collect();
        let key = |this: &mut Self, node| {
            Vec::from_iter(
                properties
                    .iter()
                    .map(|&p| sorted(this.data.objects(node, p))),
            )
        };
        let own = key(self, node);
        let shared = properties
            .iter()
            .zip(&own)
            .filter_map(|(&p, values)| Some((p, *values.first()?)));
        let Some((property, value)) =
            shared.min_by_key(|&(p, value)| self.data.graph.count_subjects(p, value))
        else {
            return Ok(());
        };
        for other in self.data.subjects(property, value) {
            if other != node && key(self, other) == own && self.is_target(check.shape, other)? {
                self.fail(check, Some(other), sink);
            }
        }
        Ok(())
    }

    /// Whether several targets of the shape have the value. Those that are get remembered, or many twins would be quadratic.
    fn is_shared(&mut self, shape: ShapeId, property: TermId, value: TermId) -> Result<bool> {
        if self.shared.contains(&(shape, property, value)) {
            return Ok(true);
        }
        let mut count = 0;
        // A few nearly always settle it, however many twins there are.
        for enough in [2, 64, usize::MAX] {
            let mut holders = self.data.buffer();
            self.data
                .graph
                .some_subjects(property, value, enough, &mut holders);
            count = 0;
            for &holder in &holders {
                count +=
                    usize::from(holders.len() > 1 && count < 2 && self.is_target(shape, holder)?);
            }
            let is_settled = count > 1 || holders.len() < enough;
            self.data.recycle(holders);
            if is_settled {
                break;
            }
        }
        self.shared
            .extend((count > 1).then_some((shape, property, value)));
        Ok(count > 1)
    }

    fn check_annotations(
        &mut self,
        check: Check<'_>,
        (predicate, value): (Const, TermId),
        shape: Option<ShapeId>,
        required: bool,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let triple = [
            self.data.term(check.focus),
            self.shapes.constants.term(predicate),
            self.data.term(value),
        ];
        let notes = self.data.terms.intern(annotation_node(triple).as_ref());
        if self.data.triples([Some(notes), None, None]).is_empty() {
            if required {
                self.fail(check, Some(value), sink);
            }
        } else if let Some(shape) = shape
            && !self.conforms(shape, notes)?
        {
            self.fail_because(check, Some(value), [(shape, notes)], sink)?;
        }
        Ok(())
    }
}

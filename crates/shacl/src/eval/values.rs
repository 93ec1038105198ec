//! The tests that judge one value at a time.

use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId};

use super::{Check, Evaluator, Sink};
use crate::error::Result;
use crate::model::{ShapeId, ValueTest};

impl Evaluator<'_> {
    #[inline]
    pub(super) fn check_value(
        &mut self,
        check: Check<'_>,
        test: &ValueTest,
        value: TermId,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let term = || self.data.term(value);
        let text = || Some(term()).filter(|term| !term.is_blank()).map(Term::text);
        let passes = match test {
            ValueTest::Class(classes) => classes
                .iter()
                .any(|&class| self.data.is_instance(value, class)),
            ValueTest::RootClass(roots) => roots.iter().any(|&root| {
                let root = self.data.id(root);
                self.data.subclasses(root).binary_search(&value).is_ok()
            }),
            ValueTest::Datatype(allowed) => {
                let term = term();
                matches!(term, Term::Literal { datatype, .. } if allowed.iter().any(|iri| iri == datatype))
                    && Value::of(term).is_some()
            }
            ValueTest::NodeKind {
                iri,
                blank,
                literal,
            } => {
                let term = term();
                *iri && term.is_iri() || *blank && term.is_blank() || *literal && term.is_literal()
            }
            ValueTest::Range {
                bound,
                side,
                inclusive,
            } => Value::of(term())
                .zip(Value::of(self.shapes.constants.term(*bound)))
                .and_then(|(value, bound)| value.compare(&bound))
                .is_some_and(|order| order == *side || *inclusive && order.is_eq()),
            ValueTest::MinLength(min) => text().is_some_and(|text| text.chars().count() >= *min),
            ValueTest::MaxLength(max) => {
                text().is_some_and(|text| text.len() <= *max || text.chars().count() <= *max)
            }
            ValueTest::Pattern(pattern) => text()
                .map_or(Ok(false), |text| pattern.is_match(text))
                .map_err(|cause| {
                    self.cannot_evaluate(check.constraint.origin, Some(check.focus), &cause)
                })?,
            ValueTest::SingleLine => {
                !(term().is_literal() && term().text().contains(['\n', '\r', '\x0b', '\x0c']))
            }
            ValueTest::LanguageIn(ranges) => {
                matches!(term(), Term::Literal { language: Some(tag), .. } if ranges.iter().any(|range| language_matches(tag, range)))
            }
            ValueTest::In(set) => self.data.set(*set).binary_search(&value).is_ok(),
            ValueTest::Not(shape) => !self.conforms(*shape, value)?,
            ValueTest::And(shapes) => {
                return self.check_count(check, shapes, shapes.len(), usize::MAX, value, sink);
            }
            ValueTest::Or(shapes) => {
                return self.check_count(check, shapes, 1, usize::MAX, value, sink);
            }
            ValueTest::Xone(shapes) => return self.check_count(check, shapes, 1, 1, value, sink),
            ValueTest::Members(shape) => return self.check_members(check, *shape, value, sink),
        };
        if !passes {
            self.fail(check, Some(value), sink);
        }
        Ok(())
    }

    /// The value must conform to between `min` and `max` of the shapes.
    fn check_count(
        &mut self,
        check: Check<'_>,
        shapes: &[ShapeId],
        min: usize,
        max: usize,
        value: TermId,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let mut count = 0;
        for (done, &shape) in shapes.iter().enumerate() {
            let most = count + shapes.len() - done;
            if (most < min || count > max || count >= min && most <= max)
                && !self.solver.is_exhaustive()
            {
                break;
            }
            count += usize::from(self.conforms(shape, value)?);
        }
        if count > max {
            self.fail(check, Some(value), sink);
        } else if count < min {
            self.fail_because(
                check,
                Some(value),
                shapes.iter().map(|&shape| (shape, value)),
                sink,
            )?;
        }
        Ok(())
    }

    fn check_members(
        &mut self,
        check: Check<'_>,
        shape: ShapeId,
        list: TermId,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let members = self.data.list(list);
        let mut failing = Vec::new();
        for &member in members.iter().flatten() {
            if !self.conforms(shape, member)? {
                failing.push((shape, member));
            }
        }
        if members.is_none() || !failing.is_empty() {
            self.fail_because(check, Some(list), failing, sink)?;
        }
        Ok(())
    }
}

/// Both are in lower case.
fn language_matches(tag: &str, range: &str) -> bool {
    range == "*"
        || tag
            .strip_prefix(range)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

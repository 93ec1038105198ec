//! The tests that run a query.

use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId};

use super::{Check, Evaluator, Sink};
use crate::Path;
use crate::error::Result;
use crate::model::QueryTest;
use crate::report::Particulars;
use crate::sparql::{Row, Stop};

/// Each is kept until the report is written.
const MAX_RESULTS: usize = 1_000_000;

impl<'a> Evaluator<'a> {
    pub(super) fn check_query(
        &mut self,
        check: Check<'a>,
        test: &'a QueryTest,
        values: &[TermId],
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let mut pre_bound = vec![Some(check.focus); 1 + usize::from(test.is_ask)];
        pre_bound.extend(
            test.constants
                .iter()
                .map(|&constant| Some(self.data.id(constant))),
        );
        self.queries.blank_nodes = (Some(check.focus), 0);
        let outcome = if test.is_ask {
            values.iter().try_for_each(|&value| {
                pre_bound[1] = Some(value);
                if !self.is_settled(sink) && !self.ask(&test.query, &pre_bound)? {
                    self.fail_with(check, Some(value), sink, |this| {
                        Some(this.particulars(check, test, &pre_bound))
                    });
                }
                Ok(())
            })
        } else {
            let mut count = 0;
            self.query(&test.query, &pre_bound, &mut |this, row| {
                count += 1;
                if count > MAX_RESULTS {
                    return Err(Stop::Failed(format!(
                        "the query has more than {MAX_RESULTS} results for one node"
                    )));
                }
                if test
                    .failure
                    .and_then(|slot| Value::of(this.data.term(row[slot]?))?.truth())
                    == Some(true)
                {
                    return Err(Stop::Failed("the query reported a ?failure".into()));
                }
                let own = this
                    .shapes
                    .shape(check.shape)
                    .route
                    .is_none()
                    .then_some(check.focus);
                let value = test.query.slot("value").and_then(|slot| row[slot]).or(own);
                this.fail_with(check, value, sink, |this| {
                    Some(this.particulars(check, test, row))
                });
                if this.is_settled(sink) && test.failure.is_none() {
                    Err(Stop::Enough)
                } else {
                    Ok(())
                }
            })
        };
        outcome.map_err(|cause| {
            self.cannot_evaluate(check.constraint.origin, Some(check.focus), &cause)
        })
    }

    fn particulars(&self, check: Check<'_>, test: &QueryTest, row: &Row) -> Particulars {
        let bound = |name: &str| Some(self.data.term((*row.get(test.query.slot(name)?)?)?));
        let show = |name: &str| {
            bound(name).map(|term| {
                if term.is_literal() {
                    term.text().into()
                } else {
                    self.shapes.prefixes().shorten(term)
                }
            })
        };
        let fill = |template: &Term| match template.clone() {
            Term::Literal {
                lexical,
                datatype,
                language,
            } => Term::Literal {
                lexical: fill_template(&lexical, show),
                datatype,
                language,
            },
            other => other,
        };
        let annotations = test.annotations.iter().flat_map(|annotation| {
            let values = bound(&annotation.variable).map_or_else(
                || annotation.defaults.clone(),
                |value| vec![value.into_owned()],
            );
            values
                .into_iter()
                .map(|value| (annotation.property.clone(), value))
        });
        Particulars {
            path: bound("path")
                .filter(Term::is_iri)
                .map(|iri| Path::Predicate(iri.text().into())),
            messages: bound("message").map_or_else(
                || check.constraint.rule.messages.iter().map(fill).collect(),
                |own| vec![own.into_owned()],
            ),
            annotations: annotations.collect(),
            details: Vec::new(),
        }
    }
}

/// Replaces each `{?name}` and `{$name}` that has a value, in one pass, so that values stay text.
fn fill_template(template: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = template.split('{');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let filled = part
            .strip_prefix(['?', '$'])
            .and_then(|part| part.split_once('}'))
            .and_then(|(name, rest)| Some(value(name)? + rest));
        text + &filled.unwrap_or_else(|| format!("{{{part}"))
    })
}

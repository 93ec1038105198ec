//! Records the failures of constraints, as validation results or as a bare verdict.
//!
//! When a value fails a constraint such as `sh:node`, the shapes that the constraint refers to are
//! validated again, to give the result its *details*. Details explain a result and never change a
//! verdict. So they are cut short, since recursive shapes would otherwise multiply them.

use std::sync::Arc;

use plimsoll_rdf::TermId;

use super::{ConstraintCheck, Evaluator, Goal};
use crate::ValidationResult;
use crate::error::Result;
use crate::model::ShapeId;
use crate::report::ResultExtras;

/// The number of levels of details below a top-level result.
const MAX_DETAIL_DEPTH: usize = 4;

/// The number of details below a top-level result, over all levels.
const MAX_DETAILS: usize = 50;

/// The destination of the failures that evaluating a shape finds.
pub(super) struct ResultSink<'s> {
    /// The list to append results to, or `None` if only the verdict is wanted.
    results: Option<&'s mut Vec<ValidationResult>>,
    /// The shape at which validation started.
    targeting_shape: ShapeId,
    /// 0 for top-level results, 1 for their details, and so on.
    detail_depth: usize,
    pub(super) has_failed: bool,
}

impl<'s> ResultSink<'s> {
    /// Creates a sink that appends top-level results to `results`.
    pub(super) fn collecting(
        targeting_shape: ShapeId,
        results: &'s mut Vec<ValidationResult>,
    ) -> Self {
        Self {
            results: Some(results),
            ..Self::verdict_only(targeting_shape)
        }
    }

    /// Creates a sink that only notes whether anything failed.
    pub(super) fn verdict_only(targeting_shape: ShapeId) -> Self {
        Self {
            results: None,
            targeting_shape,
            detail_depth: 0,
            has_failed: false,
        }
    }
}

impl Evaluator<'_> {
    /// Returns whether further failures would add nothing to `sink`.
    #[inline]
    pub(super) fn can_stop_early(&self, sink: &ResultSink<'_>) -> bool {
        match sink.results {
            None => sink.has_failed && self.solver.allows_short_circuit(),
            Some(_) => sink.detail_depth > 0 && self.details_left == 0,
        }
    }

    /// Records a failure of `check`. `value` is the value that caused it, if there is one.
    pub(super) fn fail(
        &mut self,
        check: ConstraintCheck<'_>,
        value: Option<TermId>,
        sink: &mut ResultSink<'_>,
    ) {
        self.fail_with_extras(check, value, sink, |_| None);
    }

    /// Records a failure of `check`. `extras` is called only if a result is built.
    ///
    /// Most data conforms, so this is `#[cold]` to keep it out of the loops that call it.
    #[cold]
    pub(super) fn fail_with_extras(
        &mut self,
        check: ConstraintCheck<'_>,
        value: Option<TermId>,
        sink: &mut ResultSink<'_>,
        extras: impl FnOnce(&Self) -> Option<ResultExtras>,
    ) {
        sink.has_failed = true;
        if self.can_stop_early(sink) {
            return;
        }
        let Some(results) = &mut sink.results else {
            return;
        };

        if sink.detail_depth > 0 {
            self.details_left -= 1;
        }
        results.push(ValidationResult {
            rule: Arc::clone(&check.constraint.rule),
            targeting_shape: Arc::clone(&self.shapes.shape(sink.targeting_shape).node),
            focus_node: self.data.term(check.focus).into_owned(),
            value: value.map(|value| self.data.term(value).into_owned()),
            extras: extras(self).map(Box::new),
        });
    }

    /// Records a failure of `check`, with the results of validating `causes` as its details.
    pub(super) fn fail_with_details(
        &mut self,
        check: ConstraintCheck<'_>,
        value: Option<TermId>,
        causes: impl IntoIterator<Item = Goal>,
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        let result_index = sink.results.as_ref().map_or(0, |results| results.len());
        self.fail(check, value, sink);

        // No result was added if only the verdict is wanted, or if there are enough details.
        let Some(results) = &mut sink.results else {
            return Ok(());
        };
        let Some(result) = results.get_mut(result_index) else {
            return Ok(());
        };
        if sink.detail_depth >= MAX_DETAIL_DEPTH {
            return Ok(());
        }
        if sink.detail_depth == 0 {
            self.details_left = MAX_DETAILS;
        }

        let mut details = Vec::new();
        for goal in causes {
            let mut detail_sink = ResultSink::collecting(sink.targeting_shape, &mut details);
            detail_sink.detail_depth = sink.detail_depth + 1;
            self.report(goal, &mut detail_sink)?;
        }
        if !details.is_empty() {
            details.sort_by(ValidationResult::report_order);
            result.extras = Some(Box::new(ResultExtras {
                details,
                ..ResultExtras::default()
            }));
        }
        Ok(())
    }
}

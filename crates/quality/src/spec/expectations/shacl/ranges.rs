//! The SHACL for the one-line checks `min` and `max`, and for `min_length` and `max_length`.
//!
//! Core SHACL cannot compare a date with a timestamp, and knows no time zone. So a range in which
//! a timestamp may take part becomes a SPARQL constraint on instants.

use plimsoll_contract::ColumnType;
use plimsoll_invalidation::Zone;

use super::columns::{ResolvedColumn, are_same_family, is_time};
use super::syntax::{ExtraCell, as_instant, sparql_constraint, typed_literal};
use super::{PropertyShape, ShapeWriter};
use crate::spec::expectations::assertion::Bounds;

/// The length of `YYYY-MM-DD`. In a date, what follows is an offset.
const DATE_LENGTH: usize = 10;

impl ShapeWriter<'_> {
    /// Returns the shape for `min` and `max`, which are both of `bound_type`.
    pub(super) fn range_shape(
        &mut self,
        column: &ResolvedColumn,
        bounds: &Bounds<String>,
        bound_type: &ColumnType,
    ) -> PropertyShape {
        let cell_type = if are_same_family(&column.kind, bound_type) {
            &column.kind
        } else {
            bound_type
        };
        let may_have_timestamps = *cell_type == ColumnType::Timestamp
            || *bound_type == ColumnType::Timestamp
            || (column.is_inferred && is_time(bound_type));

        let constraints = if !may_have_timestamps {
            core_range(bounds, bound_type)
        } else if let Some(path) = self.zoned_path(column.index, cell_type, column.ordering_mode())
        {
            let time = ExtraCell {
                path: &path,
                variable: "?time",
            };
            let zone = self.expectations.local_zone();
            let condition = time_condition(time.variable, bounds, bound_type, zone);
            sparql_constraint(&[time], &condition)
        } else {
            sparql_constraint(&[], &time_condition("?value", bounds, bound_type, None))
        };
        PropertyShape {
            path: self.ordered_path(column, cell_type),
            constraints,
            message: format!("must be {bounds}"),
        }
    }

    /// Returns the shape for `min_length` and `max_length`.
    pub(super) fn length_shape(&mut self, index: usize, bounds: &Bounds<u32>) -> PropertyShape {
        let mut constraints = Vec::new();
        if let Some(min) = bounds.min {
            constraints.push(format!("sh:minLength {min}"));
        }
        if let Some(max) = bounds.max {
            constraints.push(format!("sh:maxLength {max}"));
        }
        PropertyShape {
            path: self.typed_path(index, &ColumnType::Text),
            constraints: constraints.join(" ; "),
            message: format!("must have {bounds} characters"),
        }
    }
}

/// Returns a range in core SHACL.
fn core_range(bounds: &Bounds<String>, bound_type: &ColumnType) -> String {
    let mut constraints = Vec::new();
    if let Some(min) = &bounds.min {
        let min = typed_literal(bound_type, min);
        constraints.push(format!("sh:minInclusive {min}"));
    }
    if let Some(max) = &bounds.max {
        let max = typed_literal(bound_type, max);
        constraints.push(format!("sh:maxInclusive {max}"));
    }
    match &constraints[..] {
        // A cell of the wrong type fails both bounds. As one constraint, that is one finding.
        [min, max] => format!("sh:node [ {min} ; {max} ]"),
        _ => constraints.concat(),
    }
}

/// Returns the SPARQL condition that `variable` is a time within the bounds.
///
/// A bound that is a date includes all of its day. A bound without an offset is in `zone`, or else
/// in UTC.
fn time_condition(
    variable: &str,
    bounds: &Bounds<String>,
    bound_type: &ColumnType,
    zone: Option<&Zone>,
) -> String {
    let is_date = *bound_type == ColumnType::Date;
    let compare = |operator: &str, time: String| {
        let limit = typed_literal(&ColumnType::Timestamp, &time);
        format!("{} {operator} {limit}", as_instant(variable))
    };

    let mut conditions = Vec::new();
    match &bounds.min {
        Some(min) if is_date => conditions.push(compare(">=", start_of_day(min, zone))),
        Some(min) => conditions.push(compare(">=", resolve_timestamp(min, zone))),
        None => {}
    }
    match &bounds.max {
        Some(max) if is_date => conditions.push(compare("<", end_of_day(max, zone))),
        Some(max) => conditions.push(compare("<=", resolve_timestamp(max, zone))),
        None => {}
    }
    conditions.join(" && ")
}

/// Returns the first instant of a date.
fn start_of_day(date: &str, zone: Option<&Zone>) -> String {
    let (day, offset) = split_offset(date);
    if offset.is_empty()
        && let Some(zone) = zone
        && let Some(start) = zone.parse_cell(date)
    {
        return start.to_string();
    }
    format!("{day}T00:00:00{offset}")
}

/// Returns the first instant after a date.
fn end_of_day(date: &str, zone: Option<&Zone>) -> String {
    let (day, offset) = split_offset(date);
    if offset.is_empty()
        && let Some(zone) = zone
        && let Ok(end) = zone.parse_end(day)
    {
        return end.to_string();
    }
    format!("{day}T24:00:00{offset}")
}

/// Returns a timestamp as an instant in `zone`, or as it is written if there is no zone.
fn resolve_timestamp(timestamp: &str, zone: Option<&Zone>) -> String {
    match zone.and_then(|zone| zone.parse_cell(timestamp)) {
        Some(instant) => instant.to_string(),
        None => timestamp.into(),
    }
}

/// Splits a date such as `2026-01-31+01:00` into its day and its offset, which may be empty.
fn split_offset(date: &str) -> (&str, &str) {
    date.split_at_checked(DATE_LENGTH).unwrap_or((date, ""))
}

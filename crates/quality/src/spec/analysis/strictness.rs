//! Describes how much a rule demands, in a form that shows whether an edit has only loosened it.
//!
//! An acceptance (a user's decision to tolerate a finding) stores the [`Strictness`] of its rule.
//! After the rule is edited, [`Strictness::implies`] tells whether the new rule is the same or
//! looser. The comparison is conservative: what it cannot prove to be looser counts as different.
//!
//! Stored values are compared with fresh ones, so the labels and digests made here must not change.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{ColumnType, Digest};
use plimsoll_handler::datatype;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};
use plimsoll_shacl::{Rule, Shapes};
use serde::{Deserialize, Serialize};

use super::tokens::{Language, Token, tokenize};

/// Nested shapes are compared rule by rule down to this depth, and below it as a whole.
const MAX_DEPTH: u8 = 4;

/// A list with more values than this is reduced to one digest, since it is stored with each
/// acceptance.
const MAX_LISTED_VALUES: usize = 1000;

/// In a query with one of these tokens, a narrower condition does not always return fewer rows.
const INVERTING_TOKENS: [&str; 12] = [
    "not", "!", "minus", "except", "case", "if", "iif", "bind", "left", "full", "optional", "limit",
];

/// What a rule demands of a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strictness {
    /// A demand with no known looser form, identified by its digest.
    Exactly(String),
    /// A dataset that the rule reads. It may be renamed, but no other dataset can replace it.
    Dataset(String),
    /// A lower bound.
    AtLeast(Bound),
    /// An upper bound.
    AtMost(Bound),
    /// The digests of the allowed values.
    OneOf(BTreeSet<String>),
    /// A demand with a label for its subject, such as a path or a length. Demands on different
    /// subjects never imply each other.
    On(String, Box<Strictness>),
    /// Each of these demands must be met.
    All(Vec<Strictness>),
    /// At least one of these demands must be met.
    Any(Vec<Strictness>),
}

/// The earlier names of each renamed dataset, keyed by its current name.
pub(crate) type FormerNames<'a> = BTreeMap<&'a str, Vec<String>>;

impl Strictness {
    /// Returns whether every row that meets this demand is certain to meet `other` too.
    pub(crate) fn implies(&self, other: &Self, former_names: &FormerNames<'_>) -> bool {
        let is_implied_by_self = |demand: &Self| self.implies(demand, former_names);
        let implies_other = |demand: &Self| demand.implies(other, former_names);

        // The order matters. The first two arms are exact, so they come before the two that try
        // one member at a time and can miss an implication.
        match (self, other) {
            (_, Self::All(parts)) => parts.iter().all(is_implied_by_self),
            (Self::Any(choices), _) => choices.iter().all(implies_other),
            (_, Self::Any(choices)) if choices.iter().any(is_implied_by_self) => true,
            (Self::All(parts), _) => parts.iter().any(implies_other),
            (Self::On(subject, demand), Self::On(other_subject, other_demand)) => {
                subject == other_subject && demand.implies(other_demand, former_names)
            }
            (Self::AtLeast(bound), Self::AtLeast(other)) => bound.is_within(other, Ordering::Less),
            (Self::AtMost(bound), Self::AtMost(other)) => bound.is_within(other, Ordering::Greater),
            (Self::OneOf(allowed), Self::OneOf(other)) => allowed.is_subset(other),
            (Self::Dataset(name), Self::Dataset(other_name)) => {
                let was_renamed = former_names
                    .get(other_name.as_str())
                    .is_some_and(|names| names.contains(name));
                name == other_name || was_renamed
            }
            _ => self == other,
        }
    }

    /// Labels this demand with its subject.
    pub(crate) fn on(self, subject: impl Into<String>) -> Self {
        Self::On(subject.into(), Box::new(self))
    }

    /// Returns a demand that only one with the same `text` implies.
    pub(crate) fn exactly(text: &str) -> Self {
        Self::Exactly(short_digest([text]))
    }

    /// Returns the demand that a value be one of `values`.
    pub(crate) fn one_of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let digests: BTreeSet<String> = values
            .into_iter()
            .map(|value| format!("{:.8}", Digest::from_parts([value]).as_str()))
            .collect();
        if digests.len() > MAX_LISTED_VALUES {
            Self::Exactly(short_digest(digests))
        } else {
            Self::OneOf(digests)
        }
    }

    /// Returns the demand that a value lie between `min` and `max`, both included.
    pub(crate) fn between<T: ToString>([min, max]: &[Option<T>; 2]) -> Self {
        let mut bounds = Vec::new();
        if let Some(min) = min {
            bounds.push(Self::AtLeast(Bound::inclusive(min.to_string())));
        }
        if let Some(max) = max {
            bounds.push(Self::AtMost(Bound::inclusive(max.to_string())));
        }
        Self::All(bounds)
    }

    /// Returns the strictness of a regular expression, which gets looser as it gains alternatives.
    ///
    /// Only `a|b` and `^(a|b)$` are understood. A pattern with other groups is compared as a whole.
    pub(crate) fn from_pattern(pattern: &str) -> Self {
        let anchored_group = pattern
            .strip_prefix("^(")
            .and_then(|rest| rest.strip_suffix(")$"));
        let alternatives = anchored_group.unwrap_or(pattern);
        if alternatives.contains(['(', ')']) {
            return Self::exactly(pattern);
        }

        let subject = match anchored_group {
            Some(_) => "whole",
            None => "part",
        };
        Self::one_of(split_alternatives(alternatives)).on(subject)
    }

    /// Returns the strictness of a query that selects the failing rows.
    ///
    /// The query is reduced to a template, with a placeholder for each threshold and for each name
    /// in `datasets`. Only queries with the same template are comparable. A query gets looser when
    /// a threshold moves so that fewer rows match, and stays the same when a dataset is renamed.
    pub(crate) fn from_query(query: &str, language: Language, datasets: &[String]) -> Self {
        let tokens = tokenize(query, language);
        let is_monotone = is_monotone(&tokens);
        let conditions_start = final_conditions_start(&tokens);

        let mut template = Vec::new();
        let mut parts = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            let threshold = if is_monotone && index > conditions_start {
                threshold_demand(&tokens, index)
            } else {
                None
            };

            // Each part is labelled with the number of its placeholder.
            if let Some(threshold) = threshold {
                parts.push(threshold.on(parts.len().to_string()));
                template.push("number".into());
            } else if let Some(dataset) = datasets.iter().find(|dataset| token.is(dataset)) {
                parts.push(Self::Dataset(dataset.clone()).on(parts.len().to_string()));
                template.push("dataset".into());
            } else {
                template.push(token.normal_form());
            }
        }
        Self::All(parts).on(short_digest(template))
    }

    /// Returns the strictness of a SHACL rule, which must belong to `shapes`.
    pub(crate) fn from_rule(shapes: &Shapes, rule: &Rule) -> Self {
        Self::from_nested_rule(shapes, rule, MAX_DEPTH)
    }

    fn from_nested_rule(shapes: &Shapes, rule: &Rule, remaining_depth: u8) -> Self {
        let strictness = Self::from_declaration(shapes, rule, remaining_depth)
            .unwrap_or_else(|| Self::Exactly(format!("{:x}", rule.fingerprint())));
        let path = rule.path().map(ToString::to_string).unwrap_or_default();
        strictness.on(path)
    }

    /// Interprets the SHACL parameter of `rule`. Returns `None` if it has no known looser form.
    fn from_declaration(shapes: &Shapes, rule: &Rule, remaining_depth: u8) -> Option<Self> {
        let declaration = shapes.declaration(rule)?;
        let parameter = declaration.parameter?;
        let value = declaration.values.first().copied().map(TermRef::text);
        let bound = value.map(|value| Bound {
            value: value.into(),
            is_exclusive: parameter.ends_with("Exclusive"),
        });
        let nested_demands = || {
            let nested_shapes = declaration.shapes.as_ref()?;
            Self::from_nested_shapes(shapes, nested_shapes, remaining_depth)
        };

        let strictness = match parameter {
            "minInclusive" | "minExclusive" => Self::AtLeast(bound?).on("value"),
            "maxInclusive" | "maxExclusive" => Self::AtMost(bound?).on("value"),
            "minCount" | "minLength" => Self::AtLeast(bound?).on(parameter),
            "maxCount" | "maxLength" => Self::AtMost(bound?).on(parameter),
            "in" | "languageIn" | "datatype" => {
                Self::one_of(declaration.values.iter().map(ToString::to_string)).on(parameter)
            }
            "node" | "and" => Self::All(nested_demands()?).on("shapes"),
            "or" => Self::Any(nested_demands()?).on("shapes"),
            "sparql" => Self::from_query(value?, Language::Sparql, &[]),
            _ => return None,
        };
        Some(strictness)
    }

    /// Returns one demand for each nested shape, which is given as the list of its rules. Returns
    /// `None` if the shapes are nested too deeply.
    fn from_nested_shapes(
        shapes: &Shapes,
        nested_shapes: &[Vec<&Rule>],
        remaining_depth: u8,
    ) -> Option<Vec<Self>> {
        let remaining_depth = remaining_depth.checked_sub(1)?;
        let mut demands = Vec::new();
        for rules in nested_shapes {
            let parts = rules
                .iter()
                .map(|rule| Self::from_nested_rule(shapes, rule, remaining_depth))
                .collect();
            demands.push(Self::All(parts));
        }
        Some(demands)
    }
}

/// One end of a range of numbers, dates or timestamps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bound {
    value: String,
    is_exclusive: bool,
}

impl Bound {
    pub(crate) fn inclusive(value: impl ToString) -> Self {
        Self {
            value: value.to_string(),
            is_exclusive: false,
        }
    }

    /// Returns whether `other` allows every value that this bound allows.
    ///
    /// `looser_side` is how a looser bound compares with this one: `Less` for lower bounds, and
    /// `Greater` for upper bounds.
    fn is_within(&self, other: &Self, looser_side: Ordering) -> bool {
        match compare_values(&other.value, &self.value) {
            Some(Ordering::Equal) => self.is_exclusive || !other.is_exclusive,
            Some(order) => order == looser_side,
            None => self == other,
        }
    }
}

/// Compares two texts as values of the first numeric or temporal type in which they are comparable.
fn compare_values(left: &str, right: &str) -> Option<Ordering> {
    let column_types = [
        ColumnType::Decimal,
        ColumnType::Float,
        ColumnType::Date,
        ColumnType::Timestamp,
    ];
    column_types
        .iter()
        .find_map(|column_type| compare_as(column_type, left, right))
}

fn compare_as(column_type: &ColumnType, left: &str, right: &str) -> Option<Ordering> {
    let left_text = column_type.normalize(left);
    let right_text = column_type.normalize(right);
    let left_term = Term::typed(&left_text, datatype(column_type));
    let right_term = Term::typed(&right_text, datatype(column_type));
    Value::of(left_term)?.compare_in_utc(&Value::of(right_term)?)
}

/// Returns the first 16 characters of the digest of `parts`.
pub(crate) fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:.16}", Digest::from_parts(parts).as_str())
}

/// Splits a pattern without groups at each `|` that is neither escaped nor in a character class.
fn split_alternatives(pattern: &str) -> Vec<&str> {
    let mut alternatives = Vec::new();
    let mut start = 0;
    let mut open_classes = 0_usize;
    let mut chars = pattern.char_indices().peekable();
    while let Some((index, character)) = chars.next() {
        match character {
            '\\' => {
                chars.next();
            }
            '[' => {
                open_classes += 1;
                // A `]` at the start of a class is one of its members.
                chars.next_if(|&(_, next)| next == '^');
                chars.next_if(|&(_, next)| next == ']');
            }
            ']' => open_classes = open_classes.saturating_sub(1),
            '|' if open_classes == 0 => {
                alternatives.push(&pattern[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    alternatives.push(&pattern[start..]);
    alternatives
}

/// Returns whether narrowing a condition of the query can only remove rows from its result.
fn is_monotone(tokens: &[Token]) -> bool {
    let select_count = tokens.iter().filter(|token| token.is("select")).count();
    if select_count != 1 {
        return false;
    }

    for (index, token) in tokens.iter().enumerate() {
        // The `NOT` of `IS NOT NULL` inverts no comparison.
        let precedes_null = tokens.get(index + 1).is_some_and(|next| next.is("null"));
        if token.is_any(&INVERTING_TOKENS) && !precedes_null {
            return false;
        }
    }
    true
}

/// Returns the index of the last `HAVING`, or else of the first `WHERE`, or else 0.
///
/// A condition before a `HAVING` changes what is aggregated, so its effect is unpredictable.
fn final_conditions_start(tokens: &[Token]) -> usize {
    if let Some(having_index) = tokens.iter().rposition(|token| token.is("having")) {
        return having_index;
    }
    let where_index = tokens.iter().position(|token| token.is("where"));
    where_index.unwrap_or(0)
}

/// Returns what the token at `index` demands of passing rows, if it is a threshold: a number that
/// is the whole right side of a comparison.
///
/// The query selects the failing rows, so `total > 100` demands a total of at most 100.
fn threshold_demand(tokens: &[Token], index: usize) -> Option<Strictness> {
    let Token::Number(number) = &tokens[index] else {
        return None;
    };
    let starts_arithmetic = tokens
        .get(index + 1)
        .is_some_and(|next| next.is_any(&["+", "-", "*", "/", "%"]));
    if starts_arithmetic {
        return None;
    }
    let Token::Symbol(operator) = &tokens[index.checked_sub(1)?] else {
        return None;
    };

    // The operator is part of the query's template, so comparable bounds never differ in whether
    // they are exclusive.
    match operator.as_str() {
        ">" | ">=" => Some(Strictness::AtMost(Bound::inclusive(number))),
        "<" | "<=" => Some(Strictness::AtLeast(Bound::inclusive(number))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query_strictness(condition: &str) -> Strictness {
        let query = format!("SELECT id FROM t {condition}");
        Strictness::from_query(&query, Language::Sql, &[])
    }

    #[test]
    fn a_query_is_looser_only_where_it_surely_returns_fewer_rows() {
        let cases = [
            ("WHERE total > 100", "where  total>200", true),
            ("WHERE total > 100", "WHERE total > 50", false),
            (
                "WHERE total < 0 AND paid IS NOT NULL",
                "WHERE total < -1.5 AND paid IS NOT NULL",
                true,
            ),
            ("WHERE NOT total > 100", "WHERE NOT total > 200", false),
            (
                "WHERE total > 100 * sign",
                "WHERE total > 200 * sign",
                false,
            ),
            ("WHERE total > 100", "WHERE paid > 200", false),
            (
                "WHERE a > 1 GROUP BY id HAVING count(*) < 3",
                "WHERE a > 2 GROUP BY id HAVING count(*) < 3",
                false,
            ),
            (
                "WHERE a > 1 GROUP BY id HAVING count(*) < 3",
                "WHERE a > 1 GROUP BY id HAVING count(*) < 2",
                true,
            ),
        ];
        for (old, new, is_looser) in cases {
            let is_implied =
                query_strictness(old).implies(&query_strictness(new), &FormerNames::new());
            assert_eq!(is_implied, is_looser, "{old} to {new}");
        }
    }
}

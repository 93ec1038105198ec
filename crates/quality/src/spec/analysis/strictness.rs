//! How much a rule asks, in a form that shows whether an edit has only loosened it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{ColumnType, Digest};
use plimsoll_handler::datatype;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};
use plimsoll_shacl::{Rule, Shapes};
use serde::{Deserialize, Serialize};

use super::tokens::{Language, Token, tokens};

/// Shapes that name other shapes are compared part by part to this depth, and below it as a whole.
const MAX_DEPTH: u8 = 4;
/// A longer list of values is compared as a whole, since it is stored with each accepted violation.
const MAX_LISTED: usize = 1000;
/// In a query with one of these words, a weaker condition need not return fewer rows.
const INVERTING: [&str; 12] = [
    "not", "!", "minus", "except", "case", "if", "iif", "bind", "left", "full", "optional", "limit",
];

/// By the name of a dataset, the names that it had before.
pub(crate) type FormerNames<'a> = BTreeMap<&'a str, Vec<String>>;

/// What a rule asks of a row. It is stored with acceptances.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strictness {
    /// A demand with no known weaker form, by its digest.
    Exactly(String),
    /// A dataset that the rule reads. It may be renamed, but no other can stand in for it.
    Dataset(String),
    AtLeast(Bound),
    AtMost(Bound),
    /// The digests of what is allowed.
    OneOf(BTreeSet<String>),
    /// A demand on one thing, such as a path or a length. Demands on different things are never compared.
    On(String, Box<Strictness>),
    All(Vec<Strictness>),
    Any(Vec<Strictness>),
}

/// A number or a time.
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

    /// Whether `other` lets through all that this does. `outwards` is the side on which it would then lie.
    fn is_within(&self, other: &Self, outwards: Ordering) -> bool {
        let kinds = [
            ColumnType::Decimal,
            ColumnType::Float,
            ColumnType::Date,
            ColumnType::Timestamp,
        ];
        let order = kinds.iter().find_map(|kind| {
            let this = kind.normalize(&self.value);
            let other = kind.normalize(&other.value);
            Value::of(Term::typed(&other, datatype(kind)))?
                .compare_in_utc(&Value::of(Term::typed(&this, datatype(kind)))?)
        });
        match order {
            Some(Ordering::Equal) => self.is_exclusive || !other.is_exclusive,
            Some(order) => order == outwards,
            None => self == other,
        }
    }
}

pub(crate) fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:.16}", Digest::from_parts(parts).as_str())
}

impl Strictness {
    /// Whether every row that meets this surely meets `other` too.
    pub(crate) fn implies(&self, other: &Self, former_names: &FormerNames<'_>) -> bool {
        match (self, other) {
            (_, Self::All(parts)) => parts.iter().all(|part| self.implies(part, former_names)),
            (Self::Any(choices), _) => choices
                .iter()
                .all(|choice| choice.implies(other, former_names)),
            (_, Self::Any(choices))
                if choices
                    .iter()
                    .any(|choice| self.implies(choice, former_names)) =>
            {
                true
            }
            (Self::All(parts), _) => parts.iter().any(|part| part.implies(other, former_names)),
            (Self::On(thing, demand), Self::On(other_thing, other)) => {
                thing == other_thing && demand.implies(other, former_names)
            }
            (Self::AtLeast(bound), Self::AtLeast(other)) => bound.is_within(other, Ordering::Less),
            (Self::AtMost(bound), Self::AtMost(other)) => bound.is_within(other, Ordering::Greater),
            (Self::OneOf(allowed), Self::OneOf(other)) => allowed.is_subset(other),
            (Self::Dataset(name), Self::Dataset(other)) => {
                name == other
                    || former_names
                        .get(other.as_str())
                        .is_some_and(|names| names.contains(name))
            }
            _ => self == other,
        }
    }

    pub(crate) fn on(self, thing: impl Into<String>) -> Self {
        Self::On(thing.into(), Box::new(self))
    }

    pub(crate) fn exactly(text: &str) -> Self {
        Self::Exactly(short_digest([text]))
    }

    pub(crate) fn one_of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let digests = values
            .into_iter()
            .map(|value| format!("{:.8}", Digest::from_parts([value]).as_str()));
        let digests = BTreeSet::from_iter(digests);
        if digests.len() > MAX_LISTED {
            Self::Exactly(short_digest(digests))
        } else {
            Self::OneOf(digests)
        }
    }

    /// Ends are included.
    pub(crate) fn between<T: ToString>([min, max]: &[Option<T>; 2]) -> Self {
        let min = min
            .as_ref()
            .map(|min| Self::AtLeast(Bound::inclusive(min.to_string())));
        let max = max
            .as_ref()
            .map(|max| Self::AtMost(Bound::inclusive(max.to_string())));
        Self::All(min.into_iter().chain(max).collect())
    }

    /// Of a regular expression, which gets looser as it gains alternatives.
    pub(crate) fn of_pattern(pattern: &str) -> Self {
        let grouped = pattern
            .strip_prefix("^(")
            .and_then(|rest| rest.strip_suffix(")$"));
        let alternatives = grouped.unwrap_or(pattern);
        if alternatives.contains(['(', ')']) {
            return Self::exactly(pattern);
        }
        Self::one_of(split_alternatives(alternatives)).on(if grouped.is_some() {
            "whole"
        } else {
            "part"
        })
    }

    /// Of a query in SQL or SPARQL that returns the rows that fail. It gets looser as a number that it
    /// compares with moves so that fewer rows match. The names of `datasets` are kept apart from its form, so
    /// they can be renamed.
    pub(crate) fn of_query(query: &str, language: Language, datasets: &[String]) -> Self {
        let tokens = tokens(query, language);
        let is_inverting = |(at, token): (usize, &Token)| {
            INVERTING.iter().any(|word| token.is(word))
                && !tokens.get(at + 1).is_some_and(|next| next.is("null"))
        };
        let is_monotone = tokens.iter().filter(|token| token.is("select")).count() == 1
            && !tokens.iter().enumerate().any(is_inverting);
        // Before a HAVING, a condition changes what is aggregated.
        let conditions_start = tokens.iter().rposition(|token| token.is("having"));
        let conditions_start =
            conditions_start.or(tokens.iter().position(|token| token.is("where")));

        let mut form = Vec::new();
        let mut parts = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let may_be_bound = is_monotone && at > conditions_start.unwrap_or(0);
            if let Some(bound) = may_be_bound.then(|| bound_at(&tokens, at)).flatten() {
                parts.push(bound.on(parts.len().to_string()));
                form.push("number".into());
            } else if let Some(dataset) = datasets.iter().find(|dataset| token.is(dataset)) {
                parts.push(Self::Dataset(dataset.clone()).on(parts.len().to_string()));
                form.push("dataset".into());
            } else {
                form.push(token.normal_form());
            }
        }
        Self::All(parts).on(short_digest(form))
    }

    pub(crate) fn of_rule(shapes: &Shapes, rule: &Rule) -> Self {
        Self::of_nested_rule(shapes, rule, MAX_DEPTH)
    }

    fn of_nested_rule(shapes: &Shapes, rule: &Rule, depth: u8) -> Self {
        let strictness = Self::of_declaration(shapes, rule, depth)
            .unwrap_or_else(|| Self::Exactly(format!("{:x}", rule.fingerprint())));
        strictness.on(rule.path().map(ToString::to_string).unwrap_or_default())
    }

    fn of_declaration(shapes: &Shapes, rule: &Rule, depth: u8) -> Option<Self> {
        let declaration = shapes.declaration(rule)?;
        let parameter = declaration.parameter?;
        let value = declaration.values.first().copied().map(TermRef::text);
        let bound = || {
            Some(Bound {
                value: value?.into(),
                is_exclusive: parameter.ends_with("Exclusive"),
            })
        };
        let named = || {
            let depth = depth.checked_sub(1)?;
            let of_shape = |rules: &Vec<&Rule>| {
                Self::All(
                    rules
                        .iter()
                        .map(|rule| Self::of_nested_rule(shapes, rule, depth))
                        .collect(),
                )
            };
            Some(Vec::from_iter(
                declaration.shapes.as_ref()?.iter().map(of_shape),
            ))
        };
        Some(match parameter {
            "minInclusive" | "minExclusive" => Self::AtLeast(bound()?).on("value"),
            "maxInclusive" | "maxExclusive" => Self::AtMost(bound()?).on("value"),
            "minCount" | "minLength" => Self::AtLeast(bound()?).on(parameter),
            "maxCount" | "maxLength" => Self::AtMost(bound()?).on(parameter),
            "in" | "languageIn" | "datatype" => {
                Self::one_of(declaration.values.iter().map(ToString::to_string)).on(parameter)
            }
            "node" | "and" => Self::All(named()?).on("shapes"),
            "or" => Self::Any(named()?).on("shapes"),
            "sparql" => Self::of_query(value?, Language::Sparql, &[]),
            _ => return None,
        })
    }
}

/// Splits a pattern without groups at each `|` that is neither escaped nor in a character class.
fn split_alternatives(pattern: &str) -> Vec<&str> {
    let mut alternatives = Vec::new();
    let mut start = 0;
    let mut open_classes = 0_usize;
    let mut chars = pattern.char_indices().peekable();
    while let Some((at, character)) = chars.next() {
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
                alternatives.push(&pattern[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    alternatives.push(&pattern[start..]);
    alternatives
}

/// What a number asks of the rows that pass, if it is the whole right side of a comparison that picks those
/// that fail.
fn bound_at(tokens: &[Token], at: usize) -> Option<Strictness> {
    let Token::Number(number) = &tokens[at] else {
        return None;
    };
    let is_arithmetic = |token: &Token| {
        ["+", "-", "*", "/", "%"]
            .iter()
            .any(|symbol| token.is(symbol))
    };
    if tokens.get(at + 1).is_some_and(is_arithmetic) {
        return None;
    }
    let Token::Symbol(operator) = &tokens[at.checked_sub(1)?] else {
        return None;
    };
    // The operator is part of the query's form, so whether the bound is exclusive never differs.
    match operator.as_str() {
        ">" | ">=" => Some(Strictness::AtMost(Bound::inclusive(number))),
        "<" | "<=" => Some(Strictness::AtLeast(Bound::inclusive(number))),
        _ => None,
    }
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
        let strictness = |condition| {
            Strictness::of_query(&format!("SELECT id FROM t {condition}"), Language::Sql, &[])
        };
        assert_eq!(
            strictness(old).implies(&strictness(new), &FormerNames::new()),
            is_looser,
            "{old} to {new}"
        );
    }
}

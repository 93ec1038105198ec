//! Reads from the text of a SQL query which columns it may use, and which of them it joins on.
//!
//! This works on tokens and does not resolve names. Qualifiers are dropped, so `orders.id` stands
//! for the column `id` of any dataset.

use std::collections::BTreeSet;

use crate::spec::analysis::tokens::{Language, Token, tokenize};

/// After one of these tokens, `*` selects all columns. Elsewhere it multiplies, or counts rows.
const BEFORE_WILDCARD: [&str; 4] = ["select", "distinct", ",", "."];

/// The tokens that may stand between the two names in `a NOT IN (SELECT DISTINCT b`.
const SUBQUERY_OPENING: [&str; 5] = ["not", "in", "(", "select", "distinct"];

/// The names in a query, and the equalities between them.
pub(super) struct QueryOutline {
    /// Every word in the query other than qualifiers, in lower case.
    names: BTreeSet<String>,
    /// Whether the query selects `*`.
    has_wildcard: bool,
    /// The names that the query equates. Each pair is listed in both orders.
    pub(super) equalities: Vec<Equality>,
}

/// Two names that a query equates.
pub(super) struct Equality {
    pub(super) left: String,
    pub(super) right: String,
}

impl QueryOutline {
    pub(super) fn parse(sql: &str) -> Self {
        let all_tokens = tokenize(sql, Language::Sql);
        let has_wildcard = all_tokens
            .windows(2)
            .any(|pair| is_any(&pair[0], &BEFORE_WILDCARD) && pair[1].is("*"));

        let tokens = without_qualifiers(&all_tokens);
        let mut equalities = Vec::new();
        for start in 0..tokens.len() {
            for equality in leading_equalities(&tokens[start..]) {
                let reversed = Equality {
                    left: equality.right.clone(),
                    right: equality.left.clone(),
                };
                equalities.push(equality);
                equalities.push(reversed);
            }
        }
        Self {
            names: tokens.into_iter().filter_map(as_name).collect(),
            has_wildcard,
            equalities,
        }
    }

    /// Returns whether the query may read a column of this name.
    pub(super) fn may_read(&self, column: &str) -> bool {
        self.has_wildcard || self.names.contains(&column.to_lowercase())
    }
}

/// Drops each `.` and the token before it, so that `orders.id` becomes `id`.
fn without_qualifiers(tokens: &[Token]) -> Vec<&Token> {
    let mut kept = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let is_qualifier = tokens.get(index + 1).is_some_and(|next| next.is("."));
        if !token.is(".") && !is_qualifier {
            kept.push(token);
        }
    }
    kept
}

/// Returns what the tokens equate, if they start with `a = b`, `a IN (SELECT b` or `USING (a, b)`.
fn leading_equalities(tokens: &[&Token]) -> Vec<Equality> {
    let [first, rest @ ..] = tokens else {
        return Vec::new();
    };
    let mut equalities = Vec::new();
    if first.is("using") {
        let listed = rest.iter().copied().take_while(|token| !token.is(")"));
        for name in listed.filter_map(as_name) {
            equalities.push(Equality {
                left: name.clone(),
                right: name,
            });
        }
    } else if let Some(left) = as_name(first)
        && let Some(right) = right_operand(rest).and_then(as_name)
    {
        equalities.push(Equality { left, right });
    }
    equalities
}

/// Returns `b` if the tokens start with `= b` or with `IN (SELECT b`.
fn right_operand<'t>(tokens: &[&'t Token]) -> Option<&'t Token> {
    if let [operator, operand, ..] = tokens
        && is_any(operator, &["=", "=="])
    {
        return Some(operand);
    }

    let operand_index = tokens
        .iter()
        .position(|token| !is_any(token, &SUBQUERY_OPENING))?;
    let opening = &tokens[..operand_index];
    let opening_has = |word: &str| opening.iter().any(|token| token.is(word));
    if opening_has("in") && opening_has("select") {
        return Some(tokens[operand_index]);
    }
    None
}

fn as_name(token: &Token) -> Option<String> {
    match token {
        Token::Word(_) => Some(token.normal_form()),
        _ => None,
    }
}

fn is_any(token: &Token, words: &[&str]) -> bool {
    words.iter().any(|word| token.is(word))
}

//! Whether a `sql` line judges each row of the checked dataset apart from that dataset's other rows.

use super::tokens::{Language, Token, tokens};

const AGGREGATES: [&str; 16] = [
    "avg",
    "count",
    "group_concat",
    "json_group_array",
    "json_group_object",
    "jsonb_group_array",
    "jsonb_group_object",
    "max",
    "median",
    "min",
    "percentile",
    "percentile_cont",
    "percentile_disc",
    "string_agg",
    "sum",
    "total",
];
/// With one of these words, whether a row is returned depends on other rows.
const COMPARING_ROWS: [&str; 4] = ["over", "limit", "except", "intersect"];

/// Whether the query may read other rows of `dataset` to judge one. If its text leaves a doubt, it may.
pub(crate) fn reads_sibling_rows(query: &str, dataset: &str, key: &[String]) -> bool {
    let all = tokens(query, Language::Sql);
    let outer = without_subqueries(&all);
    if mentions(&all, dataset).len() > mentions(&outer, dataset).len() {
        return true;
    }
    outer
        .split(|token| token.is("union"))
        .any(|select| !takes_rows_singly(select, dataset, key))
}

/// Whether each result of a `SELECT` without subqueries comes from the one row whose key it has.
fn takes_rows_singly(select: &[Token], dataset: &str, key: &[String]) -> bool {
    let [mention] = mentions(select, dataset)[..] else {
        return false;
    };
    if select.iter().any(|token| is_any(token, &COMPARING_ROWS)) {
        return false;
    }
    let alias = select[mention + 1..].iter().find(|token| !token.is("as"));
    // Whether a clause has every key column as an item of its own, and takes it from the dataset.
    let lists_key = |clause: &[Token]| {
        key.iter().all(|column| {
            split_list(clause).into_iter().any(|item| {
                let item = match item {
                    [item @ .., keyword, name] if keyword.is("as") && name.is(column) => item,
                    _ => item,
                };
                let name = match item {
                    [name] => name,
                    [table, dot, name] if dot.is(".") => {
                        let is_alias = alias.is_some_and(|alias| alias.is(&table.normal_form()));
                        if !table.is(dataset) && !is_alias {
                            return false;
                        }
                        name
                    }
                    _ => return false,
                };
                name.is(column) || name.is("*")
            })
        })
    };
    let results = clause(select, "select", &["from"]).unwrap_or_default();
    let has_modifier = results
        .first()
        .is_some_and(|token| is_any(token, &["distinct", "all"]));
    if !lists_key(&results[usize::from(has_modifier)..]) {
        return false;
    }
    match clause(select, "group", &["having", "order", ";"]) {
        Some([_by, groups @ ..]) => lists_key(groups),
        _ => !(0..select.len()).any(|at| is_aggregate(&select[at..])),
    }
}

fn is_any(token: &Token, words: &[&str]) -> bool {
    words.iter().any(|word| token.is(word))
}

/// The places at which the dataset may be named as a table.
fn mentions(tokens: &[Token], dataset: &str) -> Vec<usize> {
    let is_table = |&at: &usize| {
        // SQLite takes a text for a name where only a name can stand.
        let is_text =
            matches!(&tokens[at], Token::Text(text) if text.eq_ignore_ascii_case(dataset));
        (tokens[at].is(dataset) || is_text)
            && is_any(&tokens[at - 1], &["from", "join", "in", ",", "(", "."])
            && !tokens.get(at + 1).is_some_and(|next| next.is("."))
    };
    (1..tokens.len()).filter(is_table).collect()
}

/// The tokens, with `()` for each subquery.
fn without_subqueries(mut tokens: &[Token]) -> Vec<Token> {
    let mut outer = Vec::new();
    while let [first, rest @ ..] = tokens {
        outer.push(first.clone());
        let is_subquery = first.is("(")
            && rest
                .first()
                .is_some_and(|next| is_any(next, &["select", "with", "values"]));
        tokens = if is_subquery {
            &rest[enclosed(rest).len()..]
        } else {
            rest
        };
    }
    outer
}

/// The tokens before the `)` that closes a `(` which came just before them.
fn enclosed(tokens: &[Token]) -> &[Token] {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += nesting(token);
        depth < 0
    });
    &tokens[..end.unwrap_or(tokens.len())]
}

fn nesting(token: &Token) -> i32 {
    i32::from(token.is("(")) - i32::from(token.is(")"))
}

/// The items of a list, split at the commas outside parentheses.
fn split_list(tokens: &[Token]) -> Vec<&[Token]> {
    let mut depth = 0;
    let items = tokens.split(|token| {
        depth += nesting(token);
        depth == 0 && token.is(",")
    });
    items.collect()
}

/// The tokens between the word `start` and the first of `ends`.
fn clause<'t>(tokens: &'t [Token], start: &str, ends: &[&str]) -> Option<&'t [Token]> {
    let rest = &tokens[tokens.iter().position(|token| token.is(start))? + 1..];
    rest.split(|token| is_any(token, ends)).next()
}

/// Whether the tokens start with a call of an aggregate function.
fn is_aggregate(tokens: &[Token]) -> bool {
    let [function, open, rest @ ..] = tokens else {
        return false;
    };
    if !open.is("(") || !is_any(function, &AGGREGATES) {
        return false;
    }
    let compares_arguments =
        is_any(function, &["min", "max"]) && split_list(enclosed(rest)).len() > 1;
    !compares_arguments
}

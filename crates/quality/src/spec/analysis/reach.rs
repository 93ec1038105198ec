//! Decides whether a `sql` expectation (a one-line check with a query) validates each row of the
//! checked dataset independently of its *siblings*, the other rows of that dataset.
//!
//! The query returns the keys of the rows that fail. If it reads siblings, a change to one row may
//! change the verdict of another. The analysis looks only at tokens, and is conservative: a query
//! that it does not recognise as independent is assumed to read siblings.

use super::tokens::{Language, Token, tokenize};

/// The names of SQLite's aggregate functions.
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

/// With one of these keywords, whether a row is returned may depend on other rows.
const CROSS_ROW_KEYWORDS: [&str; 4] = ["over", "limit", "except", "intersect"];

/// The tokens that may come directly before the name of a table.
const TOKENS_BEFORE_TABLE: [&str; 6] = ["from", "join", "in", ",", "(", "."];

/// Returns whether `query` may read other rows of `dataset` to validate one row.
pub(crate) fn reads_sibling_rows(query: &str, dataset: &str, key_columns: &[String]) -> bool {
    let tokens = tokenize(query, Language::Sql);
    let outer_tokens = without_subqueries(&tokens);

    let mention_count = table_mentions(&tokens, dataset).len();
    let outer_mention_count = table_mentions(&outer_tokens, dataset).len();
    let is_read_by_subquery = mention_count > outer_mention_count;
    if is_read_by_subquery {
        return true;
    }

    outer_tokens
        .split(|token| token.is("union"))
        .any(|select| !is_row_independent(select, dataset, key_columns))
}

/// Returns whether each result of a `SELECT` without subqueries comes from only one row of
/// `dataset`, the one whose key the result has.
fn is_row_independent(select: &[Token], dataset: &str, key_columns: &[String]) -> bool {
    // A second mention of the dataset may be a self-join.
    let [table_index] = table_mentions(select, dataset)[..] else {
        return false;
    };
    if select.iter().any(|token| token.is_any(&CROSS_ROW_KEYWORDS)) {
        return false;
    }

    let after_table = &select[table_index + 1..];
    let table = CheckedTable {
        name: dataset,
        alias: after_table.iter().find(|token| !token.is("as")),
        key_columns,
    };
    if !table.is_key_listed(result_columns(select)) {
        return false;
    }

    // An aggregate stays within one row only if the query groups by the key.
    match find_clause(select, "group", &["having", "order", ";"]) {
        Some([_by, group_columns @ ..]) => table.is_key_listed(group_columns),
        _ => !calls_aggregate(select),
    }
}

/// The checked dataset, as one `SELECT` refers to it.
struct CheckedTable<'a> {
    name: &'a str,
    /// The first token after the table's name that is not `AS`. It is the alias, if there is one.
    alias: Option<&'a Token>,
    key_columns: &'a [String],
}

impl CheckedTable<'_> {
    /// Returns whether a comma-separated `list` has each key column of this table as an item.
    fn is_key_listed(&self, list: &[Token]) -> bool {
        let items = split_list(list);
        self.key_columns
            .iter()
            .all(|column| items.iter().any(|item| self.selects_column(item, column)))
    }

    /// Returns whether `item` is `column` or `*`, either unqualified or qualified by this table.
    fn selects_column(&self, item: &[Token], column: &str) -> bool {
        let expression = match item {
            [expression @ .., keyword, name] if keyword.is("as") && name.is(column) => expression,
            _ => item,
        };
        let name = match expression {
            [name] => name,
            [qualifier, dot, name] if dot.is(".") && self.is_named_by(qualifier) => name,
            _ => return false,
        };
        name.is(column) || name.is("*")
    }

    /// Returns whether `qualifier` is this table's name or its alias.
    fn is_named_by(&self, qualifier: &Token) -> bool {
        let is_alias = self
            .alias
            .is_some_and(|alias| alias.is(&qualifier.normal_form()));
        is_alias || qualifier.is(self.name)
    }
}

/// Returns the indexes of the tokens that may name `dataset` as a table.
fn table_mentions(tokens: &[Token], dataset: &str) -> Vec<usize> {
    let mut indexes = Vec::new();
    for (index, token) in tokens.iter().enumerate().skip(1) {
        let names_dataset = match token {
            // SQLite reads a string literal as a name where only a name is allowed.
            Token::Text(text) => text.eq_ignore_ascii_case(dataset),
            _ => token.is(dataset),
        };
        let may_be_table = tokens[index - 1].is_any(&TOKENS_BEFORE_TABLE);
        let qualifies_column = tokens.get(index + 1).is_some_and(|next| next.is("."));
        if names_dataset && may_be_table && !qualifies_column {
            indexes.push(index);
        }
    }
    indexes
}

/// Returns `tokens` with each subquery reduced to its parentheses.
fn without_subqueries(tokens: &[Token]) -> Vec<Token> {
    let mut outer_tokens = Vec::new();
    let mut remaining = tokens;
    while let [token, rest @ ..] = remaining {
        outer_tokens.push(token.clone());
        remaining = rest;

        let query_follows = rest
            .first()
            .is_some_and(|next| next.is_any(&["select", "with", "values"]));
        if token.is("(") && query_follows {
            let subquery = until_closing_parenthesis(rest);
            remaining = &rest[subquery.len()..];
        }
    }
    outer_tokens
}

/// Given the tokens after a `(`, returns those before the matching `)`, or all if there is none.
fn until_closing_parenthesis(tokens: &[Token]) -> &[Token] {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        depth += depth_change(token);
        if depth < 0 {
            return &tokens[..index];
        }
    }
    tokens
}

/// Returns how `token` changes the number of open parentheses.
fn depth_change(token: &Token) -> i32 {
    if token.is("(") {
        1
    } else if token.is(")") {
        -1
    } else {
        0
    }
}

/// Splits a list into its items, at the commas outside parentheses.
fn split_list(tokens: &[Token]) -> Vec<&[Token]> {
    let mut depth = 0;
    let items = tokens.split(|token| {
        depth += depth_change(token);
        depth == 0 && token.is(",")
    });
    items.collect()
}

/// Returns the tokens between `SELECT` and `FROM`, without a leading `DISTINCT` or `ALL`.
fn result_columns(select: &[Token]) -> &[Token] {
    let clause = find_clause(select, "select", &["from"]).unwrap_or_default();
    match clause {
        [modifier, columns @ ..] if modifier.is_any(&["distinct", "all"]) => columns,
        _ => clause,
    }
}

/// Returns the tokens after the first `keyword`, up to the first of `terminators` or the end.
fn find_clause<'t>(
    tokens: &'t [Token],
    keyword: &str,
    terminators: &[&str],
) -> Option<&'t [Token]> {
    let keyword_index = tokens.iter().position(|token| token.is(keyword))?;
    let rest = &tokens[keyword_index + 1..];
    rest.split(|token| token.is_any(terminators)).next()
}

fn calls_aggregate(tokens: &[Token]) -> bool {
    (0..tokens.len()).any(|index| starts_with_aggregate_call(&tokens[index..]))
}

fn starts_with_aggregate_call(tokens: &[Token]) -> bool {
    let [function, parenthesis, rest @ ..] = tokens else {
        return false;
    };
    if !parenthesis.is("(") || !function.is_any(&AGGREGATES) {
        return false;
    }

    // With several arguments, `min` and `max` are scalar functions that compare those arguments.
    if function.is_any(&["min", "max"]) {
        let arguments = split_list(until_closing_parenthesis(rest));
        return arguments.len() <= 1;
    }
    true
}

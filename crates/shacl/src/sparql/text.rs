//! Works on a query's text: limits its size, rewrites what the parser mishandles, substitutes
//! `$PATH`, and explains syntax errors.
//!
//! All of this rests on a rough tokenizer, which only needs to keep strings, IRIs, comments and
//! names whole.

use super::CompileError;
use crate::Path;

/// The deepest nesting of brackets. The parser recurses on them, and could overflow the stack.
const MAX_NESTING: usize = 32;
/// The most tokens in a query. The parser turns a chain of operators into a tree that is as deep as
/// the chain is long.
const MAX_TOKENS: usize = 10_000;
/// The deepest nesting of `!` and `GROUP_CONCAT`. The parser reads what follows them twice, so each
/// level doubles its time.
const MAX_REPARSED_NESTING: usize = 10;
/// How many characters of the query an error message quotes.
const EXCERPT_CHARS: usize = 60;

/// The parser would also read the arguments of `REGEX`, `REPLACE` and `SUBSTR` twice, so it is
/// given those functions as IRIs in this namespace.
pub(super) const ALIAS_NAMESPACE: &str = "urn:x-plimsoll:function:";

/// Fails if the parser would overflow the stack on this text, or take exponential time.
pub(super) fn check_size(text: &str) -> Result<(), CompileError> {
    // For each open bracket, whether the parser reads its content twice.
    let mut open_brackets = Vec::new();
    let mut is_next_reparsed = false;
    let visible_tokens = tokens(text).filter(|token| !token.trim().is_empty());
    for (index, token) in visible_tokens.enumerate() {
        if token == "!" || token.eq_ignore_ascii_case("GROUP_CONCAT") {
            is_next_reparsed = true;
        } else if token.starts_with(['=', '?', '$']) {
            // The `!` was part of `!=`, or only negated a variable.
            is_next_reparsed = false;
        }

        // What looks like an IRI may be two comparisons, so its brackets count too.
        let is_quoted_or_comment = token.starts_with(['"', '\'', '#', '\\']);
        let code = if is_quoted_or_comment { "" } else { token };
        for character in code.chars() {
            if matches!(character, '{' | '(' | '[') {
                open_brackets.push(is_next_reparsed || token.contains('!'));
                is_next_reparsed = false;
                check_nesting(&open_brackets)?;
            } else if matches!(character, '}' | ')' | ']') {
                open_brackets.pop();
            }
        }
        if index >= MAX_TOKENS {
            return Err(format!("it has more than {MAX_TOKENS} words and symbols").into());
        }
    }
    Ok(())
}

fn check_nesting(open_brackets: &[bool]) -> Result<(), CompileError> {
    if open_brackets.len() > MAX_NESTING {
        return Err(format!("its brackets are nested more than {MAX_NESTING} deep").into());
    }
    let reparsed_count = open_brackets
        .iter()
        .filter(|&&is_reparsed| is_reparsed)
        .count();
    if reparsed_count > MAX_REPARSED_NESTING {
        return Err(format!("`!` is nested more than {MAX_REPARSED_NESTING} deep").into());
    }
    Ok(())
}

/// Returns the same query, on the same lines, without the forms that the parser is slow at or
/// wrong about.
pub(super) fn normalize(text: &str) -> String {
    tokens(text).map(normalize_token).collect()
}

fn normalize_token(token: &str) -> String {
    let upper_case = token.to_ascii_uppercase();
    if matches!(upper_case.as_str(), "REGEX" | "REPLACE" | "SUBSTR") {
        return format!("<{ALIAS_NAMESPACE}{upper_case}>");
    }
    if matches!(upper_case.as_str(), "TRUE" | "FALSE") {
        return token.to_ascii_lowercase();
    }
    // The parser misreads some dots in a prefixed name unless they are escaped.
    if token.starts_with(|c: char| c == ':' || c.is_alphabetic())
        && let Some((prefix, local_name)) = token.split_once(':')
    {
        return format!("{prefix}:{}", local_name.replace('.', "\\."));
    }
    token.into()
}

/// Puts a path in place of `$PATH`. Returns `None` if the query has `$PATH` and there is no path.
pub(crate) fn with_path(text: &str, path: Option<&Path>) -> Option<String> {
    let mut query = String::with_capacity(text.len());
    for token in tokens(text) {
        if token == "$PATH" {
            query.push_str(&format!("({})", path?));
        } else {
            query.push_str(token);
        }
    }
    Some(query)
}

/// Rewrites the parser's message, which lists every token that it could have accepted, to quote
/// the text that it found.
pub(super) fn explain_syntax_error(text: &str, message: &str) -> CompileError {
    locate_syntax_error(text, message).unwrap_or_else(|| message.into())
}

/// Returns `None` unless the message has the form `error at LINE:COLUMN: EXPECTED`.
fn locate_syntax_error(text: &str, message: &str) -> Option<CompileError> {
    let (position, expected) = message.strip_prefix("error at ")?.split_once(": ")?;
    let (line, column) = position.split_once(':')?;
    let line: usize = line.parse().ok()?;
    let column: usize = column.parse().ok()?;
    let source_line = text.split('\n').nth(line.checked_sub(1)?)?;

    // Normalizing may have moved the column, so the excerpt covers both sides of it.
    let column = column.min(source_line.chars().count());
    let start = column.saturating_sub(EXCERPT_CHARS / 2);
    let excerpt: String = source_line
        .chars()
        .skip(start)
        .take(EXCERPT_CHARS)
        .collect();
    Some(CompileError {
        line: Some(line),
        cause: format!("{} near `{}`", describe_problem(expected), excerpt.trim()),
    })
}

/// Picks the parser's explanations out of its list of what it expected. They are sentences, while
/// tokens are quoted or bracketed.
fn describe_problem(expected: &str) -> String {
    let is_sentence = |item: &&str| {
        item.starts_with(char::is_uppercase)
            && item.contains(char::is_lowercase)
            && item.contains(' ')
    };
    let sentences: Vec<&str> = expected
        .split(", ")
        .map(|item| {
            item.trim_start_matches("expected ")
                .trim_start_matches("one of ")
        })
        .filter(is_sentence)
        .collect();
    let problem = sentences.join("; ");
    if problem.contains("Prefix not found") {
        "a prefix is not declared".into()
    } else if problem.is_empty() {
        "a syntax error".into()
    } else {
        problem
    }
}

/// Splits text into tokens that join up to it again. A string, an IRI, a comment or a name is one
/// token, and so is each other character.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (token, after) = rest.split_at(token_len(rest)?);
        rest = after;
        Some(token)
    })
}

fn token_len(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let len = match first {
        '#' => len_until(text, |c| c == '\n' || c == '\r'),
        '"' | '\'' => string_len(text),
        '<' => {
            let end = len_until(text, |c| c <= ' ' || "<>\"{}|^`".contains(c));
            let is_iri = text[end..].starts_with('>');
            if is_iri { end + 1 } else { 1 }
        }
        // A backslash and the character that it escapes are one token.
        '\\' => text.chars().take(2).map(char::len_utf8).sum(),
        _ if first.is_alphanumeric() || "$?_:".contains(first) => name_len(text),
        _ => first.len_utf8(),
    };
    Some(len)
}

/// Returns the offset of the first character that ends a token. The token's first never does.
fn len_until(text: &str, is_end: fn(char) -> bool) -> usize {
    let end = text.char_indices().skip(1).find(|&(_, c)| is_end(c));
    end.map_or(text.len(), |(offset, _)| offset)
}

/// Returns the length of a keyword, a number, a variable or a prefixed name.
fn name_len(text: &str) -> usize {
    let word_len = len_until(text, |c| !c.is_alphanumeric() && c != '_' && c != ':');
    let (word, rest) = text.split_at(word_len);
    let may_be_hyphenated_prefix = rest.starts_with('-') && !word.starts_with(['$', '?']);
    if !word.contains(':') && !may_be_hyphenated_prefix {
        return word_len;
    }

    // Only a prefixed name goes on past `-`, `.` and `%`, and it does not end with a dot.
    let longest_len = len_until(text, |c| !c.is_alphanumeric() && !"_:-.%".contains(c));
    let name = text[..longest_len].trim_end_matches('.');
    if name.contains(':') {
        name.len()
    } else {
        word_len
    }
}

/// Returns the length of the string that starts the text, or of the text if it is never closed.
fn string_len(text: &str) -> usize {
    let is_long = text.starts_with("\"\"\"") || text.starts_with("'''");
    let quote = if is_long { &text[..3] } else { &text[..1] };

    let mut characters = text.char_indices().skip(quote.len());
    while let Some((offset, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if text[offset..].starts_with(quote) {
            return offset + quote.len();
        }
    }
    text.len()
}

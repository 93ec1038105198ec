//! The little that must be done on a query's text, before it is parsed.

use super::Refusal;
use crate::Path;

/// The parser recurses on brackets, and builds a chain of operators as deep as it is long.
const MAX_NESTING: usize = 32;
const MAX_TOKENS: usize = 10_000;
/// The parser reads what follows a `!` or a `GROUP_CONCAT` twice, so each level doubles its time.
const MAX_REREAD: usize = 10;

/// It would read the arguments of `REGEX`, `REPLACE` and `SUBSTR` twice too, so it is given them under these IRIs.
pub(super) const RESPELT: &str = "urn:x-plimsoll:function:";

/// Splits the text into pieces that join up to it again. A string, an IRI, a comment or a name is one piece.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let until = |is_end: fn(char) -> bool| {
            rest.char_indices()
                .skip(1)
                .find(|&(_, c)| is_end(c))
                .map_or(rest.len(), |(at, _)| at)
        };
        let len = match first {
            '#' => until(|c| c == '\n' || c == '\r'),
            '"' | '\'' => string_len(rest),
            '<' => Some(until(|c| c <= ' ' || "<>\"{}|^`".contains(c)))
                .filter(|&end| rest[end..].starts_with('>'))
                .map_or(1, |end| end + 1),
            '\\' => until(|_| true) + rest[1..].chars().next().map_or(0, char::len_utf8),
            c if c.is_alphanumeric() || "$?_:".contains(c) => {
                let word = until(|c| !c.is_alphanumeric() && c != '_' && c != ':');
                let name = || {
                    rest[..until(|c| !c.is_alphanumeric() && !"_:-.%".contains(c))]
                        .trim_end_matches('.')
                        .len()
                };
                if rest[..word].contains(':')
                    || rest[word..].starts_with('-')
                        && !"$?".contains(c)
                        && rest[..name()].contains(':')
                {
                    name()
                } else {
                    word
                }
            }
            c => c.len_utf8(),
        };
        let piece;
        (piece, rest) = rest.split_at(len);
        Some(piece)
    })
}

fn string_len(text: &str) -> usize {
    let quote = &text[..if text.starts_with("\"\"\"") || text.starts_with("'''") {
        3
    } else {
        1
    }];
    let mut escaped = false;
    let is_end = |&(at, c): &(usize, char)| {
        let was_escaped = std::mem::take(&mut escaped);
        escaped = c == '\\' && !was_escaped;
        !was_escaped && text[at..].starts_with(quote)
    };
    text.char_indices()
        .skip(quote.len())
        .find(is_end)
        .map_or(text.len(), |(at, _)| at + quote.len())
}

pub(super) fn check_size(text: &str) -> Result<(), Refusal> {
    // For each open bracket, whether it is read twice.
    let (mut open, mut is_reread) = (Vec::new(), false);
    for (count, piece) in pieces(text)
        .filter(|piece| !piece.trim().is_empty())
        .enumerate()
    {
        is_reread = piece == "!"
            || piece.eq_ignore_ascii_case("GROUP_CONCAT")
            || is_reread && !piece.starts_with(['=', '?', '$']);
        // What looks like an IRI may be a comparison, so its brackets count too.
        for c in piece
            .chars()
            .filter(|_| !piece.starts_with(['"', '\'', '#', '\\']))
        {
            match c {
                '{' | '(' | '[' => open.push(std::mem::take(&mut is_reread) || piece.contains('!')),
                '}' | ')' | ']' => open.truncate(open.len().saturating_sub(1)),
                _ => continue,
            }
            if open.len() > MAX_NESTING {
                return Err(format!("its brackets are nested more than {MAX_NESTING} deep").into());
            }
            if open.iter().filter(|&&is_reread| is_reread).count() > MAX_REREAD {
                return Err(format!("`!` is nested more than {MAX_REREAD} deep").into());
            }
        }
        if count >= MAX_TOKENS {
            return Err(format!("it has more than {MAX_TOKENS} words and symbols").into());
        }
    }
    Ok(())
}

/// The same query, on the same lines, without the spellings that the parser is slow at or wrong about.
pub(super) fn respell(text: &str) -> String {
    let respelt = pieces(text).map(|piece| {
        match (piece.to_ascii_uppercase().as_str(), piece.split_once(':')) {
            (name @ ("REGEX" | "REPLACE" | "SUBSTR"), _) => format!("<{RESPELT}{name}>"),
            ("TRUE" | "FALSE", _) => piece.to_ascii_lowercase(),
            (_, Some((prefix, local)))
                if piece.starts_with(|c: char| c == ':' || c.is_alphabetic()) =>
            {
                format!("{prefix}:{}", local.replace('.', "\\."))
            }
            _ => piece.into(),
        }
    });
    respelt.collect()
}

/// The query with a path in place of `$PATH`. `None` if it has `$PATH`, and there is no path.
pub(crate) fn with_path(text: &str, path: Option<&Path>) -> Option<String> {
    pieces(text)
        .map(|piece| {
            if piece == "$PATH" {
                path.map(|path| format!("({path})"))
            } else {
                Some(piece.into())
            }
        })
        .collect()
}

/// The parser's message lists every token that it could have taken, so it is replaced by the one that it found.
pub(super) fn explain(text: &str, message: &str) -> Refusal {
    let located = || {
        let (place, expected) = message.strip_prefix("error at ")?.split_once(": ")?;
        let (line, column) = place.split_once(':')?;
        let (line, column): (usize, usize) = (line.parse().ok()?, column.parse().ok()?);
        let source = text.split('\n').nth(line.checked_sub(1)?)?;
        // Respelling may have moved the column.
        let near: String = source
            .chars()
            .skip(column.min(source.chars().count()).saturating_sub(30))
            .take(60)
            .collect();
        // Its own remarks are sentences, where tokens are quoted or bracketed.
        let remark = expected.split(", ").map(|item| {
            item.trim_start_matches("expected ")
                .trim_start_matches("one of ")
        });
        let remark = remark.filter(|item| {
            item.starts_with(char::is_uppercase)
                && item.contains(char::is_lowercase)
                && item.contains(' ')
        });
        let cause = match remark.collect::<Vec<_>>().join("; ") {
            remark if remark.contains("Prefix not found") => "a prefix is not declared".into(),
            remark if remark.is_empty() => "a syntax error".into(),
            remark => remark,
        };
        Some(Refusal {
            line: Some(line),
            cause: format!("{cause} near `{}`", near.trim()),
        })
    };
    located().unwrap_or_else(|| message.into())
}

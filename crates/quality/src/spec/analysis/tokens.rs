//! Cuts a query in SQL or SPARQL into tokens, well enough to find its names, numbers and comparisons.

use std::iter::Peekable;
use std::str::Chars;

const OPERATORS: [&str; 6] = ["<=", ">=", "!=", "<>", "==", "||"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Sql,
    /// What starts a comment in SQL may be part of an IRI here, and `"..."` is a text.
    Sparql,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// A keyword or a name, without its quotes.
    Word(String),
    /// With its sign, if it follows a comparison.
    Number(String),
    /// The content of `'...'`.
    Text(String),
    Symbol(String),
}

impl Token {
    /// Whether it is this word, in any letter case, or this symbol.
    pub(crate) fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Word(text) | Self::Symbol(text) if text.eq_ignore_ascii_case(wanted))
    }

    /// What is the same for two tokens that mean the same.
    pub(crate) fn normal_form(&self) -> String {
        match self {
            Self::Word(word) => word.to_lowercase(),
            Self::Number(text) | Self::Symbol(text) => text.clone(),
            Self::Text(text) => format!("'{text}'"),
        }
    }
}

pub(crate) fn tokens(query: &str, language: Language) -> Vec<Token> {
    let is_sql = language == Language::Sql;
    let mut chars = query.chars().peekable();
    let mut tokens = Vec::<Token>::new();
    while let Some(first) = chars.next() {
        let next = chars.peek().copied();
        let follows_comparison =
            matches!(tokens.last(), Some(Token::Symbol(symbol)) if symbol.starts_with(['<', '>']));
        let is_sign =
            first == '-' && follows_comparison && next.is_some_and(|c| c.is_ascii_digit());
        let token = match first {
            _ if first.is_whitespace() => continue,
            '-' if is_sql && next == Some('-') => {
                until(&mut chars, '\n');
                continue;
            }
            '/' if is_sql && next == Some('*') => {
                chars.next();
                skip_block_comment(&mut chars);
                continue;
            }
            '\'' => Token::Text(until(&mut chars, first)),
            '"' if !is_sql => Token::Text(until(&mut chars, first)),
            '"' | '`' => Token::Word(until(&mut chars, first)),
            '[' if is_sql => Token::Word(until(&mut chars, ']')),
            _ if first.is_ascii_digit() || is_sign => Token::Number(run(first, &mut chars, |c| {
                c.is_ascii_alphanumeric() || c == '.'
            })),
            _ if first.is_alphabetic() || first == '_' => {
                Token::Word(run(first, &mut chars, |c| c.is_alphanumeric() || c == '_'))
            }
            _ => {
                let second = chars
                    .next_if(|second| OPERATORS.contains(&format!("{first}{second}").as_str()));
                Token::Symbol([first].into_iter().chain(second).collect())
            }
        };
        tokens.push(token);
    }
    tokens
}

fn skip_block_comment(chars: &mut Peekable<Chars<'_>>) {
    while let Some(next) = chars.next() {
        if next == '*' && chars.next_if_eq(&'/').is_some() {
            return;
        }
    }
}

/// Takes `end` too, and leaves it out of the result.
fn until(chars: &mut Peekable<Chars<'_>>, end: char) -> String {
    chars.take_while(|&c| c != end).collect()
}

fn run(first: char, chars: &mut Peekable<Chars<'_>>, belongs: impl Fn(char) -> bool) -> String {
    [first]
        .into_iter()
        .chain(std::iter::from_fn(|| chars.next_if(|&c| belongs(c))))
        .collect()
}

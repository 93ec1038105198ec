//! Splits a SQL or SPARQL query into tokens, well enough to find its names, numbers and
//! comparisons.
//!
//! This is not a full lexer, and it never fails. An unclosed quote or comment runs to the end of
//! the query, and an unknown character becomes a [`Token::Symbol`].

use std::iter::Peekable;
use std::str::Chars;

/// The symbols of two characters. Every other symbol is a single character.
const TWO_CHARACTER_OPERATORS: [&str; 6] = ["<=", ">=", "!=", "<>", "==", "||"];

/// Returns the tokens of `query`, without whitespace and SQL comments.
pub(crate) fn tokenize(query: &str, language: Language) -> Vec<Token> {
    let is_sql = language == Language::Sql;
    let mut chars = query.chars().peekable();
    let mut tokens = Vec::new();

    while let Some(first) = chars.next() {
        let next = chars.peek().copied();
        let is_minus_sign = first == '-'
            && ends_with_comparison(&tokens)
            && next.is_some_and(|next| next.is_ascii_digit());

        let token = match first {
            _ if first.is_whitespace() => continue,
            '-' if is_sql && next == Some('-') => {
                read_until(&mut chars, '\n');
                continue;
            }
            '/' if is_sql && next == Some('*') => {
                chars.next();
                skip_block_comment(&mut chars);
                continue;
            }
            '\'' => Token::Text(read_until(&mut chars, first)),
            '"' if !is_sql => Token::Text(read_until(&mut chars, first)),
            '"' | '`' => Token::Word(read_until(&mut chars, first)),
            '[' if is_sql => Token::Word(read_until(&mut chars, ']')),
            _ if first.is_ascii_digit() || is_minus_sign => {
                Token::Number(read_while(first, &mut chars, continues_number))
            }
            _ if first.is_alphabetic() || first == '_' => {
                Token::Word(read_while(first, &mut chars, continues_word))
            }
            _ => Token::Symbol(read_symbol(first, &mut chars)),
        };
        tokens.push(token);
    }
    tokens
}

/// The language of a query, which decides how quotes and comments are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Sql,
    /// In SPARQL, `--` and `/*` may be part of an IRI, and `"..."` is a string, not a name.
    Sparql,
}

/// One lexical unit of a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// A keyword or a name, without its quotes.
    Word(String),
    /// A number. It includes its minus sign only if it follows an operator such as `<` or `>=`.
    Number(String),
    /// The content of a string literal.
    Text(String),
    /// An operator or a punctuation mark.
    Symbol(String),
}

impl Token {
    /// Returns whether this token is the word or symbol `wanted`, ignoring ASCII case.
    pub(crate) fn is(&self, wanted: &str) -> bool {
        match self {
            Self::Word(text) | Self::Symbol(text) => text.eq_ignore_ascii_case(wanted),
            Self::Number(_) | Self::Text(_) => false,
        }
    }

    /// Returns whether this token is one of the words or symbols `wanted`, ignoring ASCII case.
    pub(super) fn is_any(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|word| self.is(word))
    }

    /// Returns a text that is equal for tokens that differ only in a word's case or quoting.
    pub(crate) fn normal_form(&self) -> String {
        match self {
            Self::Word(word) => word.to_lowercase(),
            Self::Number(text) | Self::Symbol(text) => text.clone(),
            Self::Text(text) => format!("'{text}'"),
        }
    }
}

/// Returns whether the last token is an operator that starts with `<` or `>`.
fn ends_with_comparison(tokens: &[Token]) -> bool {
    matches!(tokens.last(), Some(Token::Symbol(symbol)) if symbol.starts_with(['<', '>']))
}

/// Letters count as part of a number, as in `1e6` and `0xFF`.
fn continues_number(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '.'
}

fn continues_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Consumes the rest of a comment whose `/*` has been read.
fn skip_block_comment(chars: &mut Peekable<Chars<'_>>) {
    while let Some(character) = chars.next() {
        if character == '*' && chars.next_if_eq(&'/').is_some() {
            return;
        }
    }
}

/// Returns the characters before the next `end`, and consumes `end` too.
fn read_until(chars: &mut Peekable<Chars<'_>>, end: char) -> String {
    chars.take_while(|&character| character != end).collect()
}

/// Returns `first` and the characters after it, for as long as `continues` accepts them.
fn read_while(first: char, chars: &mut Peekable<Chars<'_>>, continues: fn(char) -> bool) -> String {
    let mut text = String::from(first);
    while let Some(character) = chars.next_if(|&character| continues(character)) {
        text.push(character);
    }
    text
}

/// Returns the symbol of one or two characters that starts with `first`.
fn read_symbol(first: char, chars: &mut Peekable<Chars<'_>>) -> String {
    let completes_operator = |second: &char| {
        let pair = format!("{first}{second}");
        TWO_CHARACTER_OPERATORS.contains(&pair.as_str())
    };

    let mut symbol = String::from(first);
    if let Some(second) = chars.next_if(completes_operator) {
        symbol.push(second);
    }
    symbol
}

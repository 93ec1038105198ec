//! Prints JSON values as Python's `repr` does. Rules that were written for the Python package
//! `cognite-data-quality` match that text.

use std::fmt::{self, Display, Write};

use super::json::Json;

pub(super) struct PythonRepr<'a>(pub(super) &'a Json<'a>);

impl Display for PythonRepr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index: usize| if index > 0 { ", " } else { "" };
        match self.0 {
            Json::Null => f.write_str("None"),
            Json::Bool(true) => f.write_str("True"),
            Json::Bool(false) => f.write_str("False"),
            Json::Integer(value) => value.fmt(f),
            Json::Float(value) => write_float(*value, f),
            Json::Text(text) => write_quoted(text, f),
            Json::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{}", separator(index), PythonRepr(item))?;
                }
                f.write_char(']')
            }
            Json::Object(members) => {
                f.write_char('{')?;
                for (index, (name, value)) in members.iter().enumerate() {
                    f.write_str(separator(index))?;
                    write!(f, "{}: {}", PythonRepr(name), PythonRepr(value))?;
                }
                f.write_char('}')
            }
        }
    }
}

fn write_float(value: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    // Rust's `Debug` changes to an exponent at the same sizes as Python. But Python gives the
    // exponent a sign and at least two digits.
    let text = format!("{value:?}");
    if let Some((digits, exponent)) = text.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
    {
        return write!(f, "{digits}e{exponent:+03}");
    }
    f.write_str(&text)
}

fn write_quoted(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let needs_double_quotes = text.contains('\'') && !text.contains('"');
    let quote = if needs_double_quotes { '"' } else { '\'' };

    f.write_char(quote)?;
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '\\' => write!(f, "{}", c.escape_default())?,
            _ if c == quote => write!(f, "\\{c}")?,
            _ if is_printable(c) => f.write_char(c)?,
            ..='\u{ff}' => write!(f, "\\x{:02x}", u32::from(c))?,
            _ => write!(f, "\\u{:04x}", u32::from(c))?,
        }
    }
    f.write_char(quote)
}

fn is_printable(c: char) -> bool {
    let is_unusual_space = c.is_whitespace() && c != ' ';
    let is_format_character = matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
    !(c.is_control() || is_unusual_space || is_format_character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_printed_as_python_prints_them() {
        let json = r#"{
            "z": [true, null, 2.0, -3, 1e16, 1e15, 0.0001, 1.5e-7],
            "a": "it's\n\u00a0é",
            "": "'\""
        }"#;
        let expected = concat!(
            r#"{'z': [True, None, 2.0, -3, 1e+16, 1000000000000000.0, 0.0001, 1.5e-07], "#,
            r#"'a': "it's\n\xa0é", '': '\'"'}"#,
        );
        let value = serde_json::from_str(json).unwrap();
        assert_eq!(PythonRepr(&value).to_string(), expected);
    }
}

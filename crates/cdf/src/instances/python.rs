//! Values as Python prints them, since that is the text that existing rules match.

use std::fmt::{self, Display, Write};

use super::json::Json;

pub(super) struct Python<'a>(pub(super) &'a Json<'a>);

impl Display for Python<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |n: usize| if n > 0 { ", " } else { "" };
        match self.0 {
            Json::Null => f.write_str("None"),
            Json::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Json::Integer(value) => value.fmt(f),
            Json::Float(value) => {
                // Both change to an exponent at the same sizes.
                let text = format!("{value:?}");
                match text
                    .split_once('e')
                    .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
                {
                    Some((digits, power)) => write!(f, "{digits}e{power:+03}"),
                    None => f.write_str(&text),
                }
            }
            Json::Text(text) => quote(text, f),
            Json::List(items) => {
                f.write_char('[')?;
                items
                    .iter()
                    .enumerate()
                    .try_for_each(|(n, item)| write!(f, "{}{}", comma(n), Python(item)))?;
                f.write_char(']')
            }
            Json::Object(members) => {
                f.write_char('{')?;
                members
                    .iter()
                    .enumerate()
                    .try_for_each(|(n, (name, value))| {
                        write!(f, "{}{}: {}", comma(n), Python(name), Python(value))
                    })?;
                f.write_char('}')
            }
        }
    }
}

fn quote(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mark = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    f.write_char(mark)?;
    for c in text.chars() {
        let is_unseen = c.is_control()
            || c.is_whitespace() && c != ' '
            || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
        match c {
            '\n' | '\r' | '\t' | '\\' => write!(f, "{}", c.escape_default()),
            _ if c == mark => write!(f, "\\{c}"),
            ..='\u{ff}' if is_unseen => write!(f, "\\x{:02x}", u32::from(c)),
            _ if is_unseen => write!(f, "\\u{:04x}", u32::from(c)),
            _ => f.write_char(c),
        }?;
    }
    f.write_char(mark)
}

#[test]
fn values_are_spelt_as_python_spells_them() {
    let json = r#"{"z": [true, null, 2.0, -3, 1e16, 1e15, 0.0001, 1.5e-7], "a": "it's\n\u00a0é", "": "'\""}"#;
    assert_eq!(
        Python(&serde_json::from_str(json).unwrap()).to_string(),
        r#"{'z': [True, None, 2.0, -3, 1e+16, 1000000000000000.0, 0.0001, 1.5e-07], 'a': "it's\n\xa0é", '': '\'"'}"#
    );
}

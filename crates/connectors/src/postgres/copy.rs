//! The text format of `COPY`, and PostgreSQL's spelling of values.

use plimsoll_contract::ColumnType;
use plimsoll_formats::{Cells, Form};

/// Adds a value in its standard spelling. One that has none, such as an infinite date, stays for a check to report.
pub(crate) fn push_value(cells: &mut Cells, kind: &ColumnType, text: Option<&str>) {
    let Some(text) = text else {
        return cells.push(None, Form::Exact);
    };
    match (kind, text.split_once(' ')) {
        (ColumnType::Boolean, _) => cells.extend(if text == "t" { "true" } else { "false" }),
        (ColumnType::Timestamp, Some((date, time))) if !time.ends_with(" BC") => {
            let (time, zone) = time
                .strip_suffix("+00")
                .map_or((time, ""), |time| (time, "Z"));
            [date, "T", time, zone]
                .into_iter()
                .for_each(|part| cells.extend(part));
        }
        _ => cells.extend(text),
    }
    cells.end(if *kind == ColumnType::Text {
        Form::Quoted
    } else {
        Form::Exact
    });
}

/// `line` is without its end.
pub(crate) fn read_row(line: &str, kinds: &[ColumnType], cells: &mut Cells) {
    cells.clear();
    for (field, kind) in line.split('\t').zip(kinds) {
        match field {
            "\\N" => push_value(cells, kind, None),
            _ if field.contains('\\') => push_value(cells, kind, Some(&unescape(field))),
            _ => push_value(cells, kind, Some(field)),
        }
    }
}

/// The server writes no other escapes than these.
fn unescape(field: &str) -> String {
    let mut chars = field.chars();
    std::iter::from_fn(|| match chars.next()? {
        '\\' => chars.next().map(|c| {
            "bfnrtv"
                .find(c)
                .map_or(c, |at| char::from(b"\x08\x0c\n\r\t\x0b"[at]))
        }),
        c => Some(c),
    })
    .collect()
}

pub(crate) fn write_row<'a>(cells: impl Iterator<Item = Option<&'a str>>, out: &mut String) {
    for (at, cell) in cells.enumerate() {
        out.push_str(if at > 0 { "\t" } else { "" });
        out.push_str(if cell.is_none() { "\\N" } else { "" });
        for c in cell.unwrap_or_default().chars() {
            match c {
                '\\' => out.push_str("\\\\"),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                _ => out.push(c),
            }
        }
    }
    out.push('\n');
}

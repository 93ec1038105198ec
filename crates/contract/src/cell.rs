//! How tables spell values, against how XML Schema does.

use std::borrow::Cow;

use crate::ColumnType;

impl ColumnType {
    /// A cell in XML Schema's spelling, where tables commonly use another that can mean only one thing:
    /// `TRUE`, `inf`, or a timestamp with a space, without seconds, or with a short offset.
    /// Any other cell comes back as it is.
    pub fn standard_form<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        let among = |forms: &[(&str, &'static str)]| {
            forms.iter().find(|(form, _)| cell.eq_ignore_ascii_case(form)).map_or(cell, |found| found.1)
        };
        match self {
            Self::Boolean => among(&[("true", "true"), ("false", "false")]).into(),
            Self::Float => among(&[
                ("inf", "INF"),
                ("-inf", "-INF"),
                ("infinity", "INF"),
                ("-infinity", "-INF"),
                ("nan", "NaN"),
            ])
            .into(),
            Self::Timestamp => timestamp(cell).map_or(cell.into(), Cow::Owned),
            _ => cell.into(),
        }
    }

    /// A spelling that two cells share if any type gives them the same [standard form](Self::standard_form).
    pub fn common_form(cell: &str) -> Cow<'_, str> {
        let mut forms =
            [Self::Boolean, Self::Float, Self::Timestamp].into_iter().map(|kind| kind.standard_form(cell));
        forms.find(|form| form != cell).unwrap_or(cell.into())
    }
}

/// `None` if there is nothing to change, or it is no timestamp.
fn timestamp(cell: &str) -> Option<String> {
    let fits = |text: &str, mask: &str| {
        text.len() == mask.len()
            && text
                .bytes()
                .zip(mask.bytes())
                .all(|(byte, wanted)| byte == wanted || wanted == b'9' && byte.is_ascii_digit())
    };
    let (date, rest) = cell.split_at_checked(10).filter(|(date, _)| fits(date, "9999-99-99"))?;
    let after = rest.strip_prefix(['T', ' '])?;
    let (time, zone) =
        after.split_at(after.bytes().take_while(|byte| matches!(byte, b'0'..=b':' | b'.')).count());
    let seconds = if fits(time, "99:99") { ":00" } else { "" };
    let (head, tail) = match zone.strip_prefix(['+', '-']) {
        Some(offset) if fits(offset, "99") => (zone, "00"),
        Some(offset) if fits(offset, "9999") => zone.split_at(3),
        _ if zone == " UTC" => ("Z", ""),
        _ if rest.starts_with('T') && seconds.is_empty() => return None,
        _ => (zone, ""),
    };
    Some(format!("{date}T{time}{seconds}{head}{}{tail}", if tail.is_empty() { "" } else { ":" }))
}

#[test]
fn common_spellings_become_standard_and_others_stay() {
    let cases = [
        (ColumnType::Boolean, "TRUE", "true"),
        (ColumnType::Boolean, "yes", "yes"),
        (ColumnType::Float, "-Infinity", "-INF"),
        (ColumnType::Timestamp, "2026-03-29 01:30:00.5+02", "2026-03-29T01:30:00.5+02:00"),
        (ColumnType::Timestamp, "2026-03-29T01:30-0330", "2026-03-29T01:30:00-03:30"),
        (ColumnType::Timestamp, "2026-03-29 01:30:00 UTC", "2026-03-29T01:30:00Z"),
        (ColumnType::Timestamp, "2026-03-29T01:30:00+02:00", "2026-03-29T01:30:00+02:00"),
        (ColumnType::Timestamp, "03/04/2026 01:30", "03/04/2026 01:30"),
        (ColumnType::Text, "TRUE", "TRUE"),
    ];
    for (kind, cell, expected) in cases {
        assert_eq!(kind.standard_form(cell), expected);
        assert_eq!(ColumnType::common_form(cell), ColumnType::common_form(expected));
    }
}

//! How tables spell values, against how XML Schema does.

use std::borrow::Cow;

use crate::{ColumnType, Timestamp};

/// Text that a spreadsheet would run as a formula, with a `'` in front. Numbers and all else stay as they are.
pub fn spreadsheet_text(cell: &str) -> Cow<'_, str> {
    let is_number = || cell.parse::<f64>().is_ok_and(f64::is_finite);
    if cell.starts_with(['\t', '\r'])
        || cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
    {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

impl ColumnType {
    /// A cell in XML Schema's spelling, where tables commonly use another that can mean only one thing:
    /// `TRUE`, `inf`, or a timestamp with a space, without seconds, or with a short offset.
    /// Any other cell comes back as it is.
    pub fn standard_form<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        let among = |forms: &[(&str, &'static str)]| {
            forms
                .iter()
                .find(|(form, _)| cell.eq_ignore_ascii_case(form))
                .map_or(cell, |found| found.1)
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

    /// A spelling that two cells share if any type gives them the same [standard form](Self::standard_form), or if they
    /// are the same decimal or the same instant.
    pub fn common_form(cell: &str) -> Cow<'_, str> {
        let mut forms = [Self::Boolean, Self::Float, Self::Timestamp]
            .into_iter()
            .map(|kind| kind.standard_form(cell));
        let form = forms.find(|form| form != cell).unwrap_or(cell.into());
        if form.as_bytes().get(10) == Some(&b'T') && form.as_bytes()[4] == b'-' {
            let instant = form
                .parse::<Timestamp>()
                .or_else(|_| format!("{form}Z").parse());
            return instant.map_or(form, |time| time.to_string().into());
        }
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        match cell.ends_with('0').then(|| cell.split_once('.')).flatten() {
            Some((whole, decimals))
                if is_digits(whole.trim_start_matches('-')) && is_digits(decimals) =>
            {
                cell.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => form,
        }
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
    let (date, rest) = cell
        .split_at_checked(10)
        .filter(|(date, _)| fits(date, "9999-99-99"))?;
    let after = rest.strip_prefix(['T', ' '])?;
    let (time, zone) = after.split_at(
        after
            .bytes()
            .take_while(|byte| matches!(byte, b'0'..=b':' | b'.'))
            .count(),
    );
    let seconds = if fits(time, "99:99") { ":00" } else { "" };
    let (head, tail) = match zone.strip_prefix(['+', '-']) {
        Some(offset) if fits(offset, "99") => (zone, "00"),
        Some(offset) if fits(offset, "9999") => zone.split_at(3),
        _ if zone == " UTC" => ("Z", ""),
        _ if rest.starts_with('T') && seconds.is_empty() => return None,
        _ => (zone, ""),
    };
    Some(format!(
        "{date}T{time}{seconds}{head}{}{tail}",
        if tail.is_empty() { "" } else { ":" }
    ))
}

#[test]
fn common_spellings_become_standard_and_others_stay() {
    let cases = [
        (ColumnType::Boolean, "TRUE", "true"),
        (ColumnType::Boolean, "yes", "yes"),
        (ColumnType::Float, "-Infinity", "-INF"),
        (
            ColumnType::Timestamp,
            "2026-03-29 01:30:00.5+02",
            "2026-03-29T01:30:00.5+02:00",
        ),
        (
            ColumnType::Timestamp,
            "2026-03-29T01:30-0330",
            "2026-03-29T01:30:00-03:30",
        ),
        (
            ColumnType::Timestamp,
            "2026-03-29 01:30:00 UTC",
            "2026-03-29T01:30:00Z",
        ),
        (
            ColumnType::Timestamp,
            "2026-03-29T01:30:00+02:00",
            "2026-03-29T01:30:00+02:00",
        ),
        (
            ColumnType::Timestamp,
            "03/04/2026 01:30",
            "03/04/2026 01:30",
        ),
        (ColumnType::Text, "TRUE", "TRUE"),
    ];
    for (kind, cell, expected) in cases {
        assert_eq!(kind.standard_form(cell), expected);
        assert_eq!(
            ColumnType::common_form(cell),
            ColumnType::common_form(expected)
        );
    }
}

//! Normalizes the text of a cell.
//!
//! Cells are stored as they were written. Tables often write a value differently from XML Schema,
//! whose forms SHACL expects: `TRUE` for `true`, or a timestamp with a space in place of the `T`.

use std::borrow::Cow;

use crate::{ColumnType, Timestamp};

/// Each way to write a boolean, in any letter case, with its XML Schema form.
const BOOLEAN_FORMS: &[(&str, &str)] = &[("true", "true"), ("false", "false")];

/// Each way to write a float that is not finite, in any letter case, with its XML Schema form.
const FLOAT_FORMS: &[(&str, &str)] = &[
    ("inf", "INF"),
    ("-inf", "-INF"),
    ("infinity", "INF"),
    ("-infinity", "-INF"),
    ("nan", "NaN"),
];

/// The shape of a date, as [`matches_mask`] takes it.
const DATE_MASK: &str = "9999-99-99";

impl ColumnType {
    /// Returns the cell in its XML Schema form, if it is in another form that is unambiguous.
    ///
    /// That covers `TRUE`, `inf`, and a timestamp with a space, without seconds, or with a short
    /// offset. Any other cell is returned as it is.
    pub fn normalize<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        match self {
            Self::Boolean => normalize_keyword(cell, BOOLEAN_FORMS).into(),
            Self::Float => normalize_keyword(cell, FLOAT_FORMS).into(),
            Self::Timestamp => match normalize_timestamp(cell) {
                Some(normalized) => normalized.into(),
                None => cell.into(),
            },
            _ => cell.into(),
        }
    }

    /// Returns a form in which cells can be compared without knowing their type.
    ///
    /// Two cells share this form if some type [normalizes](Self::normalize) them to the same text,
    /// or if they are the same decimal or the same instant.
    pub fn comparison_form(cell: &str) -> Cow<'_, str> {
        let normalized = normalize_as_any_type(cell);
        if looks_like_timestamp(&normalized) {
            return match parse_assuming_utc(&normalized) {
                Some(instant) => instant.to_string().into(),
                None => normalized,
            };
        }
        if is_decimal_with_trailing_zero(cell) {
            return cell.trim_end_matches('0').trim_end_matches('.').into();
        }
        normalized
    }
}

/// Puts a `'` in front of text that a spreadsheet would run as a formula.
///
/// Numbers such as `-5`, and all other text, are returned as they are.
pub fn escape_formula(cell: &str) -> Cow<'_, str> {
    let starts_with_control = cell.starts_with(['\t', '\r']);
    let starts_with_operator = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if starts_with_control || (starts_with_operator && !is_finite_number(cell)) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

fn is_finite_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok_and(f64::is_finite)
}

fn normalize_keyword<'a>(cell: &'a str, forms: &[(&str, &'static str)]) -> &'a str {
    for (written, normalized) in forms {
        if cell.eq_ignore_ascii_case(written) {
            return normalized;
        }
    }
    cell
}

/// Normalizes the cell as the first type that changes it.
fn normalize_as_any_type(cell: &str) -> Cow<'_, str> {
    for column_type in [
        ColumnType::Boolean,
        ColumnType::Float,
        ColumnType::Timestamp,
    ] {
        let normalized = column_type.normalize(cell);
        if normalized != cell {
            return normalized;
        }
    }
    cell.into()
}

fn looks_like_timestamp(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.get(DATE_MASK.len()) == Some(&b'T') && bytes["9999".len()] == b'-'
}

/// Parses a timestamp. One that has no offset is taken to be in UTC.
fn parse_assuming_utc(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}

fn is_decimal_with_trailing_zero(cell: &str) -> bool {
    if !cell.ends_with('0') {
        return false;
    }
    let Some((whole, fraction)) = cell.split_once('.') else {
        return false;
    };
    is_digits(whole.trim_start_matches('-')) && is_digits(fraction)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns `None` if the cell is not a timestamp, or if there is nothing to change.
fn normalize_timestamp(cell: &str) -> Option<String> {
    let (date, after_date) = cell.split_at_checked(DATE_MASK.len())?;
    if !matches_mask(date, DATE_MASK) {
        return None;
    }

    let time_and_zone = after_date.strip_prefix(['T', ' '])?;
    let time_length = time_and_zone
        .bytes()
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'))
        .count();
    let (time, zone) = time_and_zone.split_at(time_length);

    let lacks_seconds = matches_mask(time, "99:99");
    let seconds = if lacks_seconds { ":00" } else { "" };
    if let Some(zone) = normalize_zone(zone) {
        return Some(format!("{date}T{time}{seconds}{zone}"));
    }
    if after_date.starts_with('T') && !lacks_seconds {
        return None;
    }
    Some(format!("{date}T{time}{seconds}{zone}"))
}

/// The zone of a timestamp, which displays as XML Schema writes it.
enum NormalizedZone<'a> {
    Utc,
    /// `hours` includes the sign.
    Offset {
        hours: &'a str,
        minutes: &'a str,
    },
}

impl std::fmt::Display for NormalizedZone<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Utc => f.write_str("Z"),
            Self::Offset { hours, minutes } => write!(f, "{hours}:{minutes}"),
        }
    }
}

/// Reads the zones that need rewriting: ` UTC`, `+02` and `+0230`.
fn normalize_zone(zone: &str) -> Option<NormalizedZone<'_>> {
    if zone == " UTC" {
        return Some(NormalizedZone::Utc);
    }
    let digits = zone.strip_prefix(['+', '-'])?;
    if matches_mask(digits, "99") {
        return Some(NormalizedZone::Offset {
            hours: zone,
            minutes: "00",
        });
    }
    if matches_mask(digits, "9999") {
        let (hours, minutes) = zone.split_at("+99".len());
        return Some(NormalizedZone::Offset { hours, minutes });
    }
    None
}

/// Whether the text equals the mask, in which a `9` stands for any digit.
fn matches_mask(text: &str, mask: &str) -> bool {
    let byte_matches = |(byte, expected): (u8, u8)| {
        byte == expected || (expected == b'9' && byte.is_ascii_digit())
    };
    text.len() == mask.len() && text.bytes().zip(mask.bytes()).all(byte_matches)
}

#[cfg(test)]
mod tests {
    use crate::ColumnType::{self, Boolean, Float, Text, Timestamp};

    #[track_caller]
    fn check(column_type: ColumnType, cell: &str, expected: &str) {
        assert_eq!(column_type.normalize(cell), expected);
        assert_eq!(
            ColumnType::comparison_form(cell),
            ColumnType::comparison_form(expected)
        );
    }

    #[test]
    fn common_forms_are_normalized() {
        check(Boolean, "TRUE", "true");
        check(Float, "-Infinity", "-INF");
        check(
            Timestamp,
            "2026-03-29 01:30:00.5+02",
            "2026-03-29T01:30:00.5+02:00",
        );
        check(
            Timestamp,
            "2026-03-29T01:30-0330",
            "2026-03-29T01:30:00-03:30",
        );
        check(Timestamp, "2026-03-29 01:30:00 UTC", "2026-03-29T01:30:00Z");
    }

    #[test]
    fn other_cells_stay_as_they_are() {
        check(Boolean, "yes", "yes");
        check(
            Timestamp,
            "2026-03-29T01:30:00+02:00",
            "2026-03-29T01:30:00+02:00",
        );
        check(Timestamp, "03/04/2026 01:30", "03/04/2026 01:30");
        check(Text, "TRUE", "TRUE");
    }
}

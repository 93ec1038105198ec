//! Parses and compares the numbers of XML Schema.

use std::cmp::Ordering;
use std::str::FromStr;

/// A decimal of any size, held as slices of its lexical form, so that parsing never allocates.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal<'a> {
    pub(super) lexical: &'a str,
    /// Zero is never negative, even if it is written `-0`.
    is_negative: bool,
    /// The digits before the point, without leading zeros.
    whole: &'a str,
    /// The digits after the point, without trailing zeros.
    fraction: &'a str,
}

impl<'a> Decimal<'a> {
    pub(super) fn parse(lexical: &'a str) -> Option<Self> {
        let unsigned = lexical.strip_prefix(['+', '-']).unwrap_or(lexical);
        let (whole, rest) = split_leading_digits(unsigned);
        let fraction = if rest.is_empty() {
            rest
        } else {
            rest.strip_prefix('.')?
        };
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        if !has_digits || !all_digits(fraction) {
            return None;
        }

        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let is_zero = whole.is_empty() && fraction.is_empty();
        Some(Self {
            lexical,
            is_negative: lexical.starts_with('-') && !is_zero,
            whole,
            fraction,
        })
    }

    /// Parses an integer, which must lie within the inclusive bounds that are given.
    pub(super) fn parse_integer(
        lexical: &'a str,
        min: Option<i128>,
        max: Option<i128>,
    ) -> Option<Self> {
        let decimal = Self::parse(lexical)?;
        if lexical.contains('.') {
            return None;
        }
        if min.is_none() && max.is_none() {
            return Some(decimal);
        }

        // The text is an integer, so parsing fails only on overflow, which is beyond every bound.
        let value = match lexical.parse() {
            Ok(value) => value,
            Err(_) if decimal.is_negative => i128::MIN,
            Err(_) => i128::MAX,
        };
        let is_within = min.is_none_or(|min| value >= min) && max.is_none_or(|max| value <= max);
        is_within.then_some(decimal)
    }

    pub(super) fn is_zero(&self) -> bool {
        self.whole.is_empty() && self.fraction.is_empty()
    }

    pub(super) fn compare(&self, other: &Decimal<'_>) -> Ordering {
        // A longer whole part is larger. Digits of equal length, and fractions, compare as text.
        let magnitude = (self.whole.len(), self.whole, self.fraction);
        let other_magnitude = (other.whole.len(), other.whole, other.fraction);
        match (self.is_negative, other.is_negative) {
            (false, false) => magnitude.cmp(&other_magnitude),
            (true, true) => other_magnitude.cmp(&magnitude),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        }
    }
}

/// Parses an `xsd:float` or an `xsd:double`.
pub(super) fn parse_floating<F: FromStr>(lexical: &str) -> Option<F> {
    // Rust also reads `inf`, `nan` and `infinity`, which XML Schema does not.
    let is_special = matches!(lexical, "INF" | "+INF" | "-INF" | "NaN");
    let is_numeral = lexical
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    if !is_special && !is_numeral {
        return None;
    }
    lexical.parse().ok()
}

/// Splits text into its leading ASCII digits and the rest.
#[inline]
pub(super) fn split_leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

pub(super) fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

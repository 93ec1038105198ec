use std::cmp::Ordering;
use std::str::FromStr;

/// A decimal of any size, as slices of its lexical form.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal<'a> {
    pub(super) lexical: &'a str,
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    /// Without trailing zeros.
    fraction: &'a str,
}

impl<'a> Decimal<'a> {
    pub(super) fn parse(lexical: &'a str) -> Option<Self> {
        let unsigned = lexical.strip_prefix(['+', '-']).unwrap_or(lexical);
        let (whole, rest) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = if rest.is_empty() {
            rest
        } else {
            rest.strip_prefix('.')?
        };
        if whole.len() + fraction.len() == 0 || !all_digits(fraction) {
            return None;
        }
        let (whole, fraction) = (
            whole.trim_start_matches('0'),
            fraction.trim_end_matches('0'),
        );
        let negative = lexical.starts_with('-') && whole.len() + fraction.len() > 0;
        Some(Self {
            lexical,
            negative,
            whole,
            fraction,
        })
    }

    pub(super) fn integer_within(
        lexical: &'a str,
        min: Option<i128>,
        max: Option<i128>,
    ) -> Option<Self> {
        let decimal = Self::parse(lexical).filter(|_| !lexical.contains('.'))?;
        if min.is_none() && max.is_none() {
            return Some(decimal);
        }
        let value = lexical.parse().unwrap_or(if decimal.negative {
            i128::MIN
        } else {
            i128::MAX
        });
        (min.is_none_or(|min| value >= min) && max.is_none_or(|max| value <= max))
            .then_some(decimal)
    }

    pub(super) fn is_zero(&self) -> bool {
        self.whole.is_empty() && self.fraction.is_empty()
    }

    pub(super) fn compare(&self, other: &Decimal<'_>) -> Ordering {
        let size = (self.whole.len(), self.whole, self.fraction).cmp(&(
            other.whole.len(),
            other.whole,
            other.fraction,
        ));
        other
            .negative
            .cmp(&self.negative)
            .then(if self.negative { size.reverse() } else { size })
    }
}

/// Rust also reads `inf`, `nan` and `infinity`, which XML Schema does not.
pub(super) fn floating<F: FromStr>(lexical: &str) -> Option<F> {
    let special = matches!(lexical, "INF" | "+INF" | "-INF" | "NaN");
    let plain = lexical
        .bytes()
        .all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b));
    (special || plain).then(|| lexical.parse().ok())?
}

pub(super) fn all_digits(text: &str) -> bool {
    text.bytes().all(|b| b.is_ascii_digit())
}

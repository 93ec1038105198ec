//! The values of XML Schema literals: which forms are valid, and how they compare.
//!
//! Integers and decimals have no size limit, and are compared exactly.

mod number;
mod temporal;

use std::cmp::Ordering;

use crate::table::hash_of;
use crate::vocab::{rdf, xsd};
use crate::{Term, TermRef};
use number::Decimal;
use temporal::{Duration, Moment};

/// A literal's value.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(Repr<'a>);

#[derive(Clone, Copy, Debug)]
enum Repr<'a> {
    Decimal(Decimal<'a>),
    Float(f32),
    Double(f64),
    Boolean(bool),
    String(&'a str),
    Moment(Moment<'a>),
    Duration(Duration),
    /// Valid, as far as is known, and in no order.
    Other,
}

impl<'a> Value<'a> {
    /// The value of a literal. `None` for an ill-typed literal, an IRI or a blank node.
    ///
    /// Every form of an unknown datatype is valid.
    pub fn of(term: TermRef<'a>) -> Option<Self> {
        let Term::Literal {
            lexical,
            datatype,
            language,
        } = term
        else {
            return None;
        };
        match datatype.strip_prefix(xsd::NAMESPACE) {
            Some(local) => parse(lexical, local).map(Self),
            None => {
                (datatype != rdf::LANG_STRING || language.is_some()).then_some(Self(Repr::Other))
            }
        }
    }

    /// Orders two values as XML Schema does. `None` where they cannot be compared, or the order is unknown.
    pub fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self.0, other.0) {
            (Repr::Decimal(a), Repr::Decimal(b)) => Some(a.compare(&b)),
            (Repr::Boolean(a), Repr::Boolean(b)) => Some(a.cmp(&b)),
            (Repr::String(a), Repr::String(b)) => Some(a.cmp(b)),
            (Repr::Moment(a), Repr::Moment(b)) => a.compare(&b),
            (Repr::Duration(a), Repr::Duration(b)) => a.compare(&b),
            (Repr::Double(_), _) | (_, Repr::Double(_)) => {
                self.double()?.partial_cmp(&other.double()?)
            }
            _ => self.float()?.partial_cmp(&other.float()?),
        }
    }

    /// As [`compare`](Self::compare), but a time without a zone is in UTC, as SPARQL's implicit zone allows.
    pub fn compare_in_utc(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self.0, other.0) {
            (Repr::Moment(a), Repr::Moment(b)) => {
                (a.key().0 == b.key().0).then(|| a.key().cmp(&b.key()))
            }
            _ => self.compare(other),
        }
    }

    /// Whether its datatype has an order that [`compare`](Self::compare) knows.
    pub fn is_ordered(&self) -> bool {
        !matches!(self.0, Repr::Other)
    }

    /// Whether it is a number.
    pub fn is_numeric(&self) -> bool {
        matches!(self.0, Repr::Decimal(_) | Repr::Float(_) | Repr::Double(_))
    }

    /// SPARQL's effective boolean value.
    pub fn truth(&self) -> Option<bool> {
        match self.0 {
            Repr::Boolean(truth) => Some(truth),
            Repr::String(text) => Some(!text.is_empty()),
            Repr::Decimal(decimal) => Some(!decimal.is_zero()),
            _ => self
                .double()
                .map(|number| number != 0.0 && !number.is_nan()),
        }
    }

    /// An order of all values, for sorting. It agrees with [`compare`](Self::compare), up to rounding.
    pub fn total_order(&self, other: &Value<'_>) -> Ordering {
        let kind = |value: &Value<'_>| match value.0 {
            Repr::Decimal(_) => 0,
            Repr::Float(_) | Repr::Double(_) => 1,
            Repr::Boolean(_) => 2,
            Repr::String(_) => 3,
            Repr::Moment(_) => 4,
            Repr::Duration(_) => 5,
            Repr::Other => 6,
        };
        match (self.0, other.0) {
            (Repr::Decimal(a), Repr::Decimal(b)) => a.compare(&b),
            (Repr::Moment(a), Repr::Moment(b)) => a.key().cmp(&b.key()),
            (Repr::Duration(a), Repr::Duration(b)) => a.key().cmp(&b.key()),
            _ => match (self.double(), other.double()) {
                (Some(a), Some(b)) => (a + 0.0)
                    .total_cmp(&(b + 0.0))
                    .then(kind(self).cmp(&kind(other))),
                _ => self
                    .compare(other)
                    .unwrap_or_else(|| kind(self).cmp(&kind(other))),
            },
        }
    }

    /// A hash that equal values share. An `xsd:float` has none, since it equals numbers that differ from each other.
    pub fn equality_hash(&self) -> Option<u64> {
        Some(u64::from(match self.0 {
            Repr::Decimal(_) | Repr::Double(_) => hash_of((self.double()? + 0.0).to_bits()),
            Repr::Boolean(truth) => hash_of(truth),
            Repr::String(text) => hash_of(text),
            Repr::Moment(moment) => hash_of(moment.key()),
            Repr::Duration(duration) => hash_of(duration.key()),
            Repr::Float(_) | Repr::Other => return None,
        }))
    }

    fn double(&self) -> Option<f64> {
        match self.0 {
            Repr::Decimal(decimal) => decimal.lexical.parse().ok(),
            Repr::Float(float) => Some(float.into()),
            Repr::Double(double) => Some(double),
            _ => None,
        }
    }

    fn float(&self) -> Option<f32> {
        match self.0 {
            Repr::Decimal(decimal) => decimal.lexical.parse().ok(),
            Repr::Float(float) => Some(float),
            _ => None,
        }
    }
}

fn parse<'a>(lexical: &'a str, datatype: &str) -> Option<Repr<'a>> {
    let integer = |min, max| Decimal::integer_within(lexical, min, max).map(Repr::Decimal);
    let signed = |bits: u32| integer(Some(-(1 << (bits - 1))), Some((1 << (bits - 1)) - 1));
    let unsigned = |bits: u32| integer(Some(0), Some((1 << bits) - 1));
    let other = |valid: bool| valid.then_some(Repr::Other);
    match datatype {
        "string" => Some(Repr::String(lexical)),
        "integer" => integer(None, None),
        "decimal" => Decimal::parse(lexical).map(Repr::Decimal),
        "double" => number::floating(lexical).map(Repr::Double),
        "float" => number::floating(lexical).map(Repr::Float),
        "boolean" => match lexical {
            "true" | "1" => Some(Repr::Boolean(true)),
            "false" | "0" => Some(Repr::Boolean(false)),
            _ => None,
        },
        "dateTime" | "dateTimeStamp" | "date" | "time" | "gYear" | "gYearMonth" | "gMonth"
        | "gMonthDay" | "gDay" => Moment::parse(lexical, datatype).map(Repr::Moment),
        "duration" | "yearMonthDuration" | "dayTimeDuration" => {
            Duration::parse(lexical, datatype).map(Repr::Duration)
        }
        "long" => signed(64),
        "int" => signed(32),
        "short" => signed(16),
        "byte" => signed(8),
        "unsignedLong" => unsigned(64),
        "unsignedInt" => unsigned(32),
        "unsignedShort" => unsigned(16),
        "unsignedByte" => unsigned(8),
        "nonNegativeInteger" => integer(Some(0), None),
        "positiveInteger" => integer(Some(1), None),
        "nonPositiveInteger" => integer(None, Some(0)),
        "negativeInteger" => integer(None, Some(-1)),
        "hexBinary" => {
            other(lexical.len().is_multiple_of(2) && lexical.bytes().all(|b| b.is_ascii_hexdigit()))
        }
        "base64Binary" => other(is_base64(lexical)),
        "normalizedString" => other(!lexical.contains(['\t', '\n', '\r'])),
        "token" => other(
            lexical.is_empty()
                || lexical
                    .split(' ')
                    .all(|w| !w.is_empty() && !w.contains(['\t', '\n', '\r'])),
        ),
        "language" => other(is_language(lexical)),
        "NMTOKEN" => other(!lexical.is_empty() && lexical.chars().all(is_name_char)),
        "Name" => other(is_name(lexical)),
        "NCName" => other(is_name(lexical) && !lexical.contains(':')),
        _ => Some(Repr::Other),
    }
}

fn is_base64(lexical: &str) -> bool {
    let bytes: Vec<u8> = lexical.bytes().filter(|&b| b != b' ').collect();
    // The bits that padding leaves over must be zero.
    let body = match bytes.as_slice() {
        [body @ .., last, b'=', b'='] if b"AQgw".contains(last) => body,
        [body @ .., last, b'='] if b"AEIMQUYcgkosw048".contains(last) => body,
        body => body,
    };
    bytes.len().is_multiple_of(4)
        && body
            .iter()
            .all(|&b| b.is_ascii_alphanumeric() || b == b'+' || b == b'/')
}

fn is_language(lexical: &str) -> bool {
    lexical.split('-').enumerate().all(|(n, part)| {
        (1..=8).contains(&part.len())
            && part
                .bytes()
                .all(|b| b.is_ascii_alphabetic() || n > 0 && b.is_ascii_digit())
    })
}

fn is_name(lexical: &str) -> bool {
    lexical.starts_with(is_name_start) && lexical.chars().all(is_name_char)
}

fn is_name_start(c: char) -> bool {
    matches!(c, ':' | '_' | 'A'..='Z' | 'a'..='z' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}' | '\u{F8}'..='\u{2FF}'
        | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{2070}'..='\u{218F}'
        | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}' | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}'
        | '\u{10000}'..='\u{EFFFF}')
}

fn is_name_char(c: char) -> bool {
    is_name_start(c)
        || matches!(c, '-' | '.' | '0'..='9' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}')
}

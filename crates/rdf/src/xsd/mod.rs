//! The values of XML Schema literals: which forms are valid, and how they compare.
//!
//! Integers and decimals have no size limit, and are compared exactly.

mod lexical;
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
    /// A value of a datatype that has no order here. It is valid, as far as is known.
    Other,
}

impl<'a> Value<'a> {
    /// Returns the value of a literal, or `None` for an ill-typed literal, an IRI or a blank node.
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
        if let Some(local_name) = datatype.strip_prefix(xsd::NAMESPACE) {
            return parse(lexical, local_name).map(Self);
        }
        if datatype == rdf::LANG_STRING && language.is_none() {
            return None;
        }
        Some(Self(Repr::Other))
    }

    /// Orders two values as XML Schema does. Returns `None` if they cannot be compared, or if
    /// their order is unknown.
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

    /// Like [`compare`](Self::compare), but takes a time without a zone to be in UTC, as SPARQL's
    /// implicit time zone allows.
    pub fn compare_in_utc(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self.0, other.0) {
            (Repr::Moment(a), Repr::Moment(b)) => a.compare_in_utc(&b),
            _ => self.compare(other),
        }
    }

    /// Returns whether the datatype has an order that [`compare`](Self::compare) knows.
    pub fn is_ordered(&self) -> bool {
        !matches!(self.0, Repr::Other)
    }

    /// Returns whether the value is a number.
    pub fn is_numeric(&self) -> bool {
        matches!(self.0, Repr::Decimal(_) | Repr::Float(_) | Repr::Double(_))
    }

    /// Returns SPARQL's effective boolean value, or `None` if the datatype has none.
    pub fn truth(&self) -> Option<bool> {
        match self.0 {
            Repr::Boolean(truth) => Some(truth),
            Repr::String(text) => Some(!text.is_empty()),
            Repr::Decimal(decimal) => Some(!decimal.is_zero()),
            _ => {
                let number = self.double()?;
                Some(number != 0.0 && !number.is_nan())
            }
        }
    }

    /// Orders any two values, for sorting. Apart from rounding, it agrees with
    /// [`compare`](Self::compare) wherever that has an answer.
    pub fn total_order(&self, other: &Value<'_>) -> Ordering {
        match (self.0, other.0) {
            (Repr::Decimal(a), Repr::Decimal(b)) => return a.compare(&b),
            (Repr::Moment(a), Repr::Moment(b)) => return a.key().cmp(&b.key()),
            (Repr::Duration(a), Repr::Duration(b)) => return a.key().cmp(&b.key()),
            _ => {}
        }
        let by_type = self.type_rank().cmp(&other.type_rank());
        if let Some(a) = self.double()
            && let Some(b) = other.double()
        {
            let by_value = without_negative_zero(a).total_cmp(&without_negative_zero(b));
            return by_value.then(by_type);
        }
        self.compare(other).unwrap_or(by_type)
    }

    /// Returns a hash that equal values share, within this process.
    ///
    /// An unordered value has none. Nor has an `xsd:float`, since it equals several numbers that
    /// differ from each other.
    pub fn equality_hash(&self) -> Option<u64> {
        let hash = match self.0 {
            Repr::Decimal(_) | Repr::Double(_) => {
                hash_of(without_negative_zero(self.double()?).to_bits())
            }
            Repr::Boolean(truth) => hash_of(truth),
            Repr::String(text) => hash_of(text),
            Repr::Moment(moment) => hash_of(moment.key()),
            Repr::Duration(duration) => hash_of(duration.key()),
            Repr::Float(_) | Repr::Other => return None,
        };
        Some(u64::from(hash))
    }

    /// Returns where values of this type sort among values that they cannot be compared with.
    fn type_rank(&self) -> u8 {
        match self.0 {
            Repr::Decimal(_) => 0,
            Repr::Float(_) | Repr::Double(_) => 1,
            Repr::Boolean(_) => 2,
            Repr::String(_) => 3,
            Repr::Moment(_) => 4,
            Repr::Duration(_) => 5,
            Repr::Other => 6,
        }
    }

    /// Promotes a number to `xsd:double`.
    fn double(&self) -> Option<f64> {
        match self.0 {
            Repr::Decimal(decimal) => decimal.lexical.parse().ok(),
            Repr::Float(float) => Some(float.into()),
            Repr::Double(double) => Some(double),
            _ => None,
        }
    }

    /// Promotes a number other than a double to `xsd:float`.
    fn float(&self) -> Option<f32> {
        match self.0 {
            Repr::Decimal(decimal) => decimal.lexical.parse().ok(),
            Repr::Float(float) => Some(float),
            _ => None,
        }
    }
}

/// Turns -0.0 into 0.0, which it equals though their bits differ.
fn without_negative_zero(number: f64) -> f64 {
    number + 0.0
}

/// Parses a literal of the XML Schema datatype with this local name, such as `integer`.
fn parse<'a>(lexical: &'a str, datatype: &str) -> Option<Repr<'a>> {
    let integer = |min, max| Decimal::parse_integer(lexical, min, max).map(Repr::Decimal);
    let signed = |bits: u32| {
        let limit: i128 = 1 << (bits - 1);
        integer(Some(-limit), Some(limit - 1))
    };
    let unsigned = |bits: u32| integer(Some(0), Some((1 << bits) - 1));
    match datatype {
        "string" => Some(Repr::String(lexical)),
        "integer" => integer(None, None),
        "decimal" => Decimal::parse(lexical).map(Repr::Decimal),
        "double" => number::parse_floating(lexical).map(Repr::Double),
        "float" => number::parse_floating(lexical).map(Repr::Float),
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
        _ => lexical::is_valid(lexical, datatype).then_some(Repr::Other),
    }
}

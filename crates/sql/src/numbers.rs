//! Carries exact numbers through SQLite, which has only 64-bit integers and doubles.
//!
//! A double stands for the decimal of up to 15 digits that it is nearest to, since such a decimal
//! survives the round trip. A longer decimal is given an unused double close to it, its *handle*.

use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bigdecimal::BigDecimal;
use foldhash::HashMap;
use rusqlite::types::{Value, ValueRef};

use crate::error::NotANumber;

const SURVIVING_DIGITS: u64 = 15;
const MAX_DIGITS: usize = 300;

pub(crate) enum Number {
    Integer(i64),
    Decimal(BigDecimal),
    /// A double that stands for no decimal, such as a third.
    Double(f64),
}

/// The handles of one session.
#[derive(Clone, Default)]
pub(crate) struct Numbers(Arc<Mutex<Handles>>);

#[derive(Default)]
struct Handles {
    values: HashMap<u64, BigDecimal>,
    handles: HashMap<BigDecimal, f64>,
    /// For a nearest double and a direction, the last handle that was given out.
    last: HashMap<(u64, bool), f64>,
}

/// The shortest decimal that is read as this double.
pub(crate) fn shortest(double: f64) -> Option<BigDecimal> {
    BigDecimal::from_str(&format!("{double:e}")).ok()
}

pub(crate) fn nearest(decimal: &BigDecimal) -> f64 {
    decimal.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

fn is_short(double: f64) -> bool {
    shortest(double).is_some_and(|decimal| decimal.digits() <= SURVIVING_DIGITS)
}

impl Numbers {
    fn lock(&self) -> MutexGuard<'_, Handles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Parses the text of a cell as a number. Returns `None` if it is not one.
    pub(crate) fn parse(&self, text: &str) -> Option<Value> {
        let text = text.trim();
        let is_part = |byte: u8| byte.is_ascii_digit() || b"+-.".contains(&byte);
        if let Ok(integer) = text.parse() {
            return Some(Value::Integer(integer));
        }
        let double = text
            .parse::<f64>()
            .ok()
            .filter(|double| double.is_finite() && text.len() <= MAX_DIGITS)?;
        let is_long = text.len() as u64 > SURVIVING_DIGITS && text.bytes().all(is_part);
        Some(Value::Real(if is_long {
            self.encode(&text.parse().ok()?)
        } else {
            double
        }))
    }

    /// Returns the double that stands for a decimal, and gives out a handle if it needs one.
    pub(crate) fn encode(&self, decimal: &BigDecimal) -> f64 {
        let decimal = decimal.normalized();
        let near = nearest(&decimal);
        if decimal.digits() <= SURVIVING_DIGITS
            || decimal.digits() > MAX_DIGITS as u64
            || !near.is_normal()
        {
            return near;
        }
        let mut state = self.lock();
        if let Some(&handle) = state.handles.get(&decimal) {
            return handle;
        }
        let goes_up = shortest(near).is_some_and(|near| near <= decimal);
        let mut handle = state
            .last
            .get(&(near.to_bits(), goes_up))
            .copied()
            .unwrap_or(near);
        while is_short(handle) || state.values.contains_key(&handle.to_bits()) {
            handle = if goes_up {
                handle.next_up()
            } else {
                handle.next_down()
            };
            state.last.insert((near.to_bits(), goes_up), handle);
        }
        state.values.insert(handle.to_bits(), decimal.clone());
        state.handles.insert(decimal, handle);
        handle
    }

    pub(crate) fn decode(&self, double: f64) -> Number {
        let short = shortest(double).filter(|decimal| decimal.digits() <= SURVIVING_DIGITS);
        short
            .or_else(|| self.lock().values.get(&double.to_bits()).cloned())
            .map_or(Number::Double(double), Number::Decimal)
    }

    /// Reads a value for arithmetic. Returns `None` for `NULL`.
    ///
    /// Text that is not a number is an error. SQLite would count it as 0, and so give a wrong
    /// total without a warning.
    pub(crate) fn operand(&self, value: ValueRef<'_>) -> Result<Option<Number>, NotANumber> {
        match value {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(integer) => Ok(Some(Number::Integer(integer))),
            ValueRef::Real(double) => Ok(Some(self.decode(double))),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                let text = String::from_utf8_lossy(bytes);
                let Some(number) = self.parse(&text) else {
                    return Err(NotANumber(text.into_owned()));
                };
                self.operand((&number).into())
            }
        }
    }
}

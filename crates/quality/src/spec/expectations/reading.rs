//! How a line reads a column whose own type does not serve it.

use std::borrow::Cow;

use plimsoll_contract::{ColumnType, Timestamp};
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{fits, is_code};

/// The narrowest first.
static ORDERED: [ColumnType; 4] = [
    ColumnType::Decimal,
    ColumnType::Float,
    ColumnType::Date,
    ColumnType::Timestamp,
];

/// A column of the checked dataset, read as another type than its own.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) place: usize,
    pub(crate) kind: ColumnType,
    pub(crate) manner: Manner,
    /// If set, a time without an offset is in this zone. A column of dates or times then gives instants.
    pub(crate) zone: Option<Zone>,
}

impl Reading {
    pub(crate) fn new(place: usize, kind: ColumnType, manner: Manner) -> Self {
        Self {
            place,
            kind,
            manner,
            zone: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// Every cell has the type.
    Strict,
    /// `1.0` is `1`, and a time the same in any zone.
    ByValue,
    /// A number or a time that the type does not cover has a type of its own.
    Loose,
}

impl Manner {
    /// The type that a cell is read as.
    pub(crate) fn type_of<'a>(self, kind: &'a ColumnType, cell: &str) -> &'a ColumnType {
        let is_text = *kind == ColumnType::Text;
        if self != Self::Loose
            || if is_text {
                is_code(cell)
            } else {
                fits(kind, cell)
            }
        {
            return kind;
        }
        // Among text, `12e345` may be a hash. Anywhere, `nan` may be a word.
        let may_be_float = !is_text && cell.bytes().any(|byte| byte.is_ascii_digit());
        ORDERED
            .iter()
            .find(|&own| (may_be_float || *own != ColumnType::Float) && fits(own, cell))
            .unwrap_or(kind)
    }
}

fn instant_in(zone: &Zone, cell: &str) -> Option<Timestamp> {
    zone.instant(cell)
        .filter(|_| fits(&ColumnType::Timestamp, cell))
}

/// The spelling that equal values share. A time without an offset is in `zone`, or else in UTC.
pub(crate) fn value_form<'a>(cell: &'a str, zone: Option<&Zone>) -> Cow<'a, str> {
    match zone.and_then(|zone| instant_in(zone, cell)) {
        Some(instant) => instant.to_string().into(),
        None => ColumnType::common_form(cell),
    }
}

/// A time as the zone's clocks show it, unless the cell is no time or a store's index would find that by the cell.
pub(crate) fn local_form(cell: &str, zone: &Zone) -> Option<String> {
    let local = zone.local(instant_in(zone, cell)?).to_string();
    (ColumnType::common_form(&local) != ColumnType::common_form(cell)).then_some(local)
}

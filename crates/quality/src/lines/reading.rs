//! How a line reads a column whose own type does not serve it.

use plimsoll_contract::ColumnType;
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{fits, is_code};

/// The narrowest first.
static ORDERED: [ColumnType; 4] =
    [ColumnType::Decimal, ColumnType::Float, ColumnType::Date, ColumnType::Timestamp];

/// A column of the checked dataset, read as another type than its own.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) place: usize,
    pub(crate) kind: ColumnType,
    pub(crate) manner: Manner,
    /// If set, each date or time is read as an instant, and one without an offset is in this zone.
    pub(crate) zone: Option<Zone>,
}

impl Reading {
    pub(crate) fn new(place: usize, kind: ColumnType, manner: Manner) -> Self {
        Self { place, kind, manner, zone: None }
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
        if self != Self::Loose || if is_text { is_code(cell) } else { fits(kind, cell) } {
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

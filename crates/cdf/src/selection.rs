//! Describes a set of instances (nodes or edges) in Cognite Data Fusion (CDF), and turns it into a
//! filter for CDF's API.

use plimsoll_records::Instance;
use serde::Serialize;
use serde_json::{Value, json};

use crate::identifier::{InvalidIdentifier, validate_identifier};
use crate::view::{InstanceKind, ViewId};

const MAX_SPACES: usize = 1000;

/// The instances that one dataset mirrors.
///
/// Its JSON is hashed into node names and cursors, and so must not change.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum Selection {
    /// The instances that have data in a view.
    View {
        view: ViewId,
        is_edge: bool,
        spaces: Spaces,
        /// A further filter, in the syntax of CDF's API.
        filter: Option<Value>,
    },
    /// The edges of a type.
    Edges(Instance),
}

impl Selection {
    /// Selects all of a view's instances in `spaces`.
    pub(crate) fn for_view(view: &ViewId, kind: InstanceKind, spaces: Spaces) -> Self {
        Self::View {
            view: view.clone(),
            is_edge: kind == InstanceKind::Edge,
            spaces,
            filter: None,
        }
    }

    pub(crate) fn view(&self) -> Option<&ViewId> {
        match self {
            Self::View { view, .. } => Some(view),
            Self::Edges(_) => None,
        }
    }

    pub(crate) fn kind(&self) -> InstanceKind {
        match self {
            Self::View { is_edge: false, .. } => InstanceKind::Node,
            _ => InstanceKind::Edge,
        }
    }

    /// Selects the same view's instances in all other spaces, if this is limited to some spaces.
    pub(crate) fn in_other_spaces(&self) -> Option<Self> {
        let Self::View {
            view,
            spaces: Spaces::Only(names),
            ..
        } = self
        else {
            return None;
        };
        let other_spaces = Spaces::Except(names.clone());
        Some(Self::for_view(view, self.kind(), other_spaces))
    }

    /// Returns the filter with which CDF's API finds these instances.
    pub(crate) fn to_filter(&self) -> Value {
        match self {
            Self::Edges(edge_type) => {
                json!({ "equals": { "property": ["edge", "type"], "value": edge_type } })
            }
            Self::View {
                view,
                spaces,
                filter,
                ..
            } => {
                let mut conditions = vec![json!({ "hasData": [view.reference()] })];
                conditions.extend(spaces.to_filter(self.kind()));
                conditions.extend(filter.clone());
                json!({ "and": conditions })
            }
        }
    }
}

/// The spaces in which instances are selected.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum Spaces {
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidSpaces {
    #[error(transparent)]
    Name(#[from] InvalidIdentifier),
    #[error("a view has at most {MAX_SPACES} instance spaces")]
    TooMany,
}

impl Spaces {
    /// Selects the named spaces. An empty list stands for all spaces.
    pub(crate) fn from_names(mut names: Vec<String>) -> Result<Self, InvalidSpaces> {
        for name in &names {
            validate_identifier("space", name)?;
        }
        names.sort_unstable();
        names.dedup();
        match names.len() {
            0 => Ok(Self::All),
            1..=MAX_SPACES => Ok(Self::Only(names)),
            _ => Err(InvalidSpaces::TooMany),
        }
    }

    /// Returns whether the two may have a space in common.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Only(left), Self::Only(right)) => left.iter().any(|name| right.contains(name)),
            _ => true,
        }
    }

    fn to_filter(&self, kind: InstanceKind) -> Option<Value> {
        let property = [kind.as_str(), "space"];
        let is_in = |names| json!({ "in": { "property": property, "values": names } });
        match self {
            Self::All => None,
            Self::Only(names) => Some(is_in(names)),
            Self::Except(names) => Some(json!({ "not": is_in(names) })),
        }
    }
}

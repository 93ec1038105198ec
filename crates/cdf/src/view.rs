//! Views, and what their definitions say.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_quality::binding::BASE;
use plimsoll_records::Instance;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ViewId {
    pub(crate) space: String,
    #[serde(alias = "external_id")]
    pub(crate) external_id: String,
    /// A container has none.
    #[serde(default)]
    pub(crate) version: String,
}

impl ViewId {
    /// How the IRIs of its class and its properties start.
    pub(crate) fn vocabulary(&self) -> String {
        format!("{BASE}{}/{}/", self.space, self.external_id)
    }

    pub(crate) fn class(&self) -> String {
        self.vocabulary() + &self.external_id
    }

    pub(crate) fn reference(&self) -> Value {
        json!({ "type": "view", "space": self.space, "externalId": self.external_id, "version": self.version })
    }

    pub(crate) fn verify(&self) -> Result<(), String> {
        [
            ("space", &self.space),
            ("view", &self.external_id),
            ("version", &self.version),
        ]
        .into_iter()
        .try_for_each(|(what, name)| verify(what, name))
    }
}

impl fmt::Display for ViewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.space, self.external_id, self.version)
    }
}

/// Such names go into IRIs and paths as they are.
pub(crate) fn verify(what: &str, name: &str) -> Result<(), String> {
    let is_sound = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    match name.starts_with("${") {
        _ if is_sound => Ok(()),
        true => Err(format!(
            "the {what} is `{name}`, and that variable is not set"
        )),
        false => Err(format!(
            "`{name:.80}` cannot name a {what}: use letters, digits, `_` and `-`"
        )),
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct View {
    #[serde(flatten)]
    pub(crate) id: ViewId,
    #[serde(default)]
    pub(crate) created_time: i64,
    used_for: Option<String>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, Property>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Property {
    /// Of a mapped property's values, or of a connection's edges.
    #[serde(default, rename = "type")]
    kind: Value,
    container: Option<ViewId>,
    container_property_identifier: Option<String>,
    source: Option<ViewId>,
    pub(crate) through: Option<Through>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Through {
    source: ViewId,
    identifier: String,
}

impl View {
    pub(crate) fn is_for_edges(&self) -> bool {
        self.used_for.as_deref() == Some("edge")
    }

    /// Its name for the property that a reverse relation goes through.
    pub(crate) fn name_of<'a>(&'a self, through: &'a Through) -> &'a str {
        let is_it = |own: &Property| {
            own.container.as_ref() == Some(&through.source)
                && own.container_property_identifier.as_ref() == Some(&through.identifier)
        };
        self.properties
            .iter()
            .find(|(_, own)| is_it(own))
            .map_or(&through.identifier, |(name, _)| name)
    }
}

impl Property {
    pub(crate) fn type_name(&self) -> &str {
        self.kind["type"].as_str().unwrap_or_default()
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.type_name() == "direct"
    }

    pub(crate) fn is_list(&self) -> bool {
        self.kind["list"] == true
    }

    /// The view at its other end, if it says.
    pub(crate) fn target(&self) -> Option<ViewId> {
        self.source
            .clone()
            .or_else(|| ViewId::deserialize(&self.kind["source"]).ok())
    }
}

/// Some of a project's instances.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum Selection {
    /// Those with data in a view.
    View {
        view: ViewId,
        is_edge: bool,
        spaces: Spaces,
        filter: Option<Value>,
    },
    /// The edges of a type.
    Edges(Instance),
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum Spaces {
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Spaces {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        !matches!((self, other), (Self::Only(own), Self::Only(other)) if own.iter().all(|name| !other.contains(name)))
    }

    /// None stand for all.
    pub(crate) fn of(mut names: Vec<String>) -> Result<Self, String> {
        const MOST: usize = 1000;
        names.iter().try_for_each(|name| verify("space", name))?;
        names.sort_unstable();
        names.dedup();
        match names.len() {
            0 => Ok(Self::All),
            1..=MOST => Ok(Self::Only(names)),
            _ => Err(format!("a view has at most {MOST} instance spaces")),
        }
    }
}

impl Selection {
    pub(crate) fn of(view: &ViewId, is_edge: bool, spaces: Spaces) -> Self {
        Self::View {
            view: view.clone(),
            is_edge,
            spaces,
            filter: None,
        }
    }

    pub(crate) fn view(&self) -> Option<&ViewId> {
        if let Self::View { view, .. } = self {
            Some(view)
        } else {
            None
        }
    }

    /// `node` or `edge`.
    pub(crate) fn kind(&self) -> &'static str {
        if let Self::View { is_edge: false, .. } = self {
            "node"
        } else {
            "edge"
        }
    }

    /// What it has of the same view outside its spaces, if there can be any.
    pub(crate) fn elsewhere(&self) -> Option<Self> {
        let Self::View {
            view,
            is_edge,
            spaces: Spaces::Only(names),
            ..
        } = self
        else {
            return None;
        };
        Some(Self::of(view, *is_edge, Spaces::Except(names.clone())))
    }

    pub(crate) fn filter(&self) -> Value {
        let (view, spaces, filter) = match self {
            Self::Edges(kind) => {
                return json!({ "equals": { "property": ["edge", "type"], "value": kind } });
            }
            Self::View {
                view,
                spaces,
                filter,
                ..
            } => (view, spaces, filter),
        };
        let within =
            |names| json!({ "in": { "property": [self.kind(), "space"], "values": names } });
        let spaces = match spaces {
            Spaces::All => None,
            Spaces::Only(names) => Some(within(names)),
            Spaces::Except(names) => Some(json!({ "not": within(names) })),
        };
        json!({ "and": Vec::from_iter([json!({ "hasData": [view.reference()] })].into_iter().chain(spaces).chain(filter.clone())) })
    }
}

//! The definitions of views in Cognite Data Fusion (CDF).
//!
//! In CDF an *instance* is a node or an edge, and lives in a *space*. Its properties are stored in
//! *containers*, and a *view* is a versioned set of properties that are mapped from containers.
//! A *direct relation* is a property whose value is another instance. A *reverse relation* follows
//! a direct relation of some view backwards.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_quality::binding::BASE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::identifier::{InvalidIdentifier, validate_identifier};

/// The definition of one version of a view.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct View {
    #[serde(flatten)]
    pub(crate) id: ViewId,
    /// When this version was created, in milliseconds since the epoch.
    #[serde(default)]
    pub(crate) created_time: i64,
    used_for: Option<String>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, Property>,
}

impl View {
    pub(crate) fn instance_kind(&self) -> InstanceKind {
        match self.used_for.as_deref() {
            Some("edge") => InstanceKind::Edge,
            _ => InstanceKind::Node,
        }
    }

    /// Returns this view's name for the direct relation that a reverse relation goes through.
    pub(crate) fn relation_name<'a>(&'a self, through: &'a Through) -> &'a str {
        for (name, property) in &self.properties {
            if property.container.as_ref() == Some(&through.source)
                && property.container_property_identifier.as_ref() == Some(&through.identifier)
            {
                return name;
            }
        }
        &through.identifier
    }
}

/// Identifies a version of a view, or a container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ViewId {
    pub(crate) space: String,
    #[serde(alias = "external_id")]
    pub(crate) external_id: String,
    /// The version is empty for a container.
    #[serde(default)]
    pub(crate) version: String,
}

impl ViewId {
    /// Returns the prefix of the IRIs of the view's class and properties. It has no version.
    pub(crate) fn iri_prefix(&self) -> String {
        format!("{BASE}{}/{}/", self.space, self.external_id)
    }

    /// Returns the IRI of the class that the view's instances have.
    pub(crate) fn class(&self) -> String {
        self.property_iri(&self.external_id)
    }

    pub(crate) fn property_iri(&self, property: &str) -> String {
        self.iri_prefix() + property
    }

    /// Returns the JSON by which a request to CDF refers to the view.
    pub(crate) fn reference(&self) -> Value {
        json!({
            "type": "view",
            "space": self.space,
            "externalId": self.external_id,
            "version": self.version,
        })
    }

    /// Returns the JSON by which a filter refers to one of the view's properties.
    pub(crate) fn property_reference(&self, property: &str) -> Value {
        let view = format!("{}/{}", self.external_id, self.version);
        json!([self.space, view, property])
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidIdentifier> {
        validate_identifier("space", &self.space)?;
        validate_identifier("view", &self.external_id)?;
        validate_identifier("version", &self.version)
    }
}

impl fmt::Display for ViewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.space, self.external_id, self.version)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InstanceKind {
    Node,
    Edge,
}

impl InstanceKind {
    /// Returns CDF's word for the kind.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Edge => "edge",
        }
    }
}

/// The definition of a view's property.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Property {
    /// The type of a mapped property's values, or of a connection's edges.
    #[serde(default, rename = "type")]
    value_type: Value,
    container: Option<ViewId>,
    container_property_identifier: Option<String>,
    source: Option<ViewId>,
    /// For a reverse relation, the direct relation that it follows backwards.
    pub(crate) through: Option<Through>,
}

impl Property {
    /// Returns CDF's name for the type of the values, such as `timestamp`.
    pub(crate) fn type_name(&self) -> &str {
        self.value_type["type"].as_str().unwrap_or_default()
    }

    pub(crate) fn is_direct_relation(&self) -> bool {
        self.type_name() == "direct"
    }

    pub(crate) fn is_list(&self) -> bool {
        self.value_type["list"] == true
    }

    /// Returns the view at the other end of a relation, if the definition names one.
    pub(crate) fn target(&self) -> Option<ViewId> {
        if self.source.is_some() {
            return self.source.clone();
        }
        // A type need not have a `source`, so one that cannot be read is no error.
        ViewId::deserialize(&self.value_type["source"]).ok()
    }
}

/// Names a direct relation by its container or view, and its identifier there.
#[derive(Clone, Deserialize)]
pub(crate) struct Through {
    source: ViewId,
    identifier: String,
}

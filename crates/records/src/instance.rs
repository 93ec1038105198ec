//! The id of a node or a record in Cognite Data Fusion's data model.

use std::fmt;
use std::str::FromStr;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

/// The id of a node or a record: a space, and an id that is unique within it.
///
/// It is deserialised from the text `space:id`, or from an object with `space` and `externalId`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    /// The space that the instance is in.
    pub space: String,
    /// The id of the instance within its space.
    pub external_id: String,
}

/// A text is not an [`Instance`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not an instance id; write `space:id`")]
pub struct ParseInstanceError(String);

impl FromStr for Instance {
    type Err = ParseInstanceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((space, external_id)) = text.split_once(':') else {
            return Err(ParseInstanceError(text.into()));
        };
        Ok(Self {
            space: space.into(),
            external_id: external_id.into(),
        })
    }
}

impl<'de> Deserialize<'de> for Instance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrObject)
    }
}

struct TextOrObject;

impl<'de> Visitor<'de> for TextOrObject {
    type Value = Instance;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`space:id`, or `{ space, externalId }`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Instance, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Instance, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Object {
            space: String,
            #[serde(alias = "externalId")]
            external_id: String,
        }

        let Object { space, external_id } = Object::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Instance { space, external_id })
    }
}

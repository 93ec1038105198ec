//! Reads a [`Policy`] as a project file writes it: either a word or a map.

use std::fmt;

use jiff::civil::Time;
use plimsoll_contract::{Parsed, Period};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use crate::{Policy, Zone};

const EXPECTED_FORMS: &str =
    "`never`, `always`, `{ cooldown }`, `{ at, timezone }` or `{ if_older_than, then, else }`";

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PolicyVisitor)
    }
}

struct PolicyVisitor;

impl<'de> Visitor<'de> for PolicyVisitor {
    type Value = Policy;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED_FORMS)
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Policy, E> {
        match word {
            "never" => Ok(Policy::Never),
            "always" => Ok(Policy::Always),
            _ => Err(E::custom(format!(
                "`{word}` is not a policy; expected {EXPECTED_FORMS}"
            ))),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Policy, A::Error> {
        PolicyMap::deserialize(MapAccessDeserializer::new(map))?.into_policy()
    }
}

/// The keys of all the forms that are maps. A valid policy has those of exactly one form.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyMap {
    cooldown: Option<Period>,
    at: Option<Vec<String>>,
    timezone: Option<Parsed<Zone>>,
    if_older_than: Option<Period>,
    then: Option<Policy>,
    #[serde(rename = "else")]
    otherwise: Option<Policy>,
}

impl PolicyMap {
    fn into_policy<E: Error>(self) -> Result<Policy, E> {
        match self {
            Self {
                cooldown: Some(length),
                at: None,
                timezone: None,
                if_older_than: None,
                then: None,
                otherwise: None,
            } => Ok(Policy::Cooldown(length)),

            Self {
                cooldown: None,
                at: Some(times),
                timezone,
                if_older_than: None,
                then: None,
                otherwise: None,
            } if !times.is_empty() => {
                let zone = timezone.map(|Parsed(zone)| zone).unwrap_or_default();
                Ok(Policy::At(parse_times_of_day(&times)?, zone))
            }

            Self {
                cooldown: None,
                at: None,
                timezone: None,
                if_older_than: Some(age),
                then: Some(when_old),
                otherwise: Some(when_recent),
            } => Ok(Policy::IfOlderThan(age, Box::new([when_old, when_recent]))),

            _ => Err(E::custom(format!("expected {EXPECTED_FORMS}"))),
        }
    }
}

fn parse_times_of_day<E: Error>(texts: &[String]) -> Result<Vec<Time>, E> {
    let mut times = Vec::new();
    for text in texts {
        let Ok(time) = text.parse() else {
            return Err(E::custom(format!(
                "`{text}` is not a time of day, such as 08:00"
            )));
        };
        times.push(time);
    }
    Ok(times)
}

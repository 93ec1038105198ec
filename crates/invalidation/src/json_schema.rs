//! JSON Schemas for the types that a project file contains, which editors use to check that file.

use std::borrow::Cow;

use plimsoll_contract::Period;
use plimsoll_contract::json_schema::{Text, Texts};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{CalendarStep, Grain, Policy, Zone};

impl JsonSchema for Policy {
    fn schema_name() -> Cow<'static, str> {
        "policy".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [
                { "enum": ["never", "always"] },
                {
                    "type": "object",
                    "additionalProperties": false,
                    "properties": {
                        "cooldown": generator.subschema_for::<Period>(),
                        "at": generator.subschema_for::<Texts>(),
                        "timezone": generator.subschema_for::<Zone>(),
                        "if_older_than": generator.subschema_for::<Period>(),
                        "then": generator.subschema_for::<Self>(),
                        "else": generator.subschema_for::<Self>(),
                    },
                },
            ],
        })
    }
}

impl JsonSchema for Grain {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "grain".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": ["hour", "day", "month"] })
    }
}

/// A zone is written as text.
impl JsonSchema for Zone {
    fn schema_name() -> Cow<'static, str> {
        Text::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Text::json_schema(generator)
    }
}

/// A step is written as text.
impl JsonSchema for CalendarStep {
    fn schema_name() -> Cow<'static, str> {
        Text::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Text::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_refers_to_itself_and_to_the_shared_definitions() {
        let mut generator = SchemaGenerator::default();
        generator.subschema_for::<Policy>();

        let definitions = generator.definitions();
        let mut names: Vec<_> = definitions.keys().collect();
        names.sort();
        assert_eq!(names, ["period", "policy", "text", "texts"]);

        let then = &definitions["policy"]["anyOf"][1]["properties"]["then"];
        assert_eq!(then["$ref"], "#/$defs/policy");
    }
}

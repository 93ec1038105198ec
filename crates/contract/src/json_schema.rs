//! JSON Schemas for the types that a project file contains, which editors use to check that file.
//!
//! The schemas describe YAML as people write it. YAML reads an unquoted `5` or `true` as a number
//! or a boolean, and the project file accepts those wherever it expects text. So a field of text
//! has the schema of [`Text`], and not that of `String`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{ColumnType, Parsed, Period};

/// Stands for any scalar that is read as text, as in `#[schemars(with = "Text")]`.
#[derive(Debug)]
pub struct Text;

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// Stands for one [`Text`] or a list of them.
#[derive(Debug)]
pub struct Texts;

impl JsonSchema for Texts {
    fn schema_name() -> Cow<'static, str> {
        "texts".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let text = generator.subschema_for::<Text>();
        json_schema!({ "anyOf": [text, { "type": "array", "items": text }] })
    }
}

/// A parsed value is written as [`Text`], whatever it is parsed into.
impl<T> JsonSchema for Parsed<T> {
    fn schema_name() -> Cow<'static, str> {
        Text::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Text::json_schema(generator)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["30 minutes", "1 day", "PT2H"] })
    }
}

impl JsonSchema for ColumnType {
    fn schema_name() -> Cow<'static, str> {
        "type".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let names = [
            "text",
            "integer",
            "decimal",
            "float",
            "boolean",
            "date",
            "timestamp",
            "json",
        ];
        json_schema!({
            "anyOf": [
                { "enum": names },
                {
                    "type": "object",
                    "additionalProperties": false,
                    "required": ["ref"],
                    "properties": { "ref": generator.subschema_for::<Text>() },
                },
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_parsed_type_shares_the_definition_of_text() {
        let mut generator = SchemaGenerator::default();
        let text = json!({ "$ref": "#/$defs/text" });
        assert_eq!(generator.subschema_for::<Text>(), text);
        assert_eq!(generator.subschema_for::<Parsed<u8>>(), text);
        assert_eq!(generator.definitions().len(), 1);
    }

    #[test]
    fn every_listed_name_is_a_column_type() {
        let schema = ColumnType::json_schema(&mut SchemaGenerator::default());
        let names = schema.pointer("/anyOf/0/enum").unwrap().clone();
        assert!(serde_json::from_value::<Vec<ColumnType>>(names).is_ok());
    }
}

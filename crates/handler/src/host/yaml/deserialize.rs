//! Reads serde types from the [`Yaml`] tree.
//!
//! The type that is asked for decides what a scalar means, so `no` and `007` stay text where text
//! is wanted. Every error gets the line of the innermost value that it passes through.

use std::fmt;
use std::str::FromStr;

use plimsoll_contract::suggestion;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::{Value, Yaml, YamlError};

impl Yaml {
    /// Reads this value as any serde type.
    ///
    /// # Errors
    /// Fails, with the line, if the value does not fit `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, YamlError> {
        T::deserialize(self).map_err(|error| self.locate(error))
    }

    /// Gives this value's line to an error that has none. If the error quotes what a variable
    /// expanded to, which may be secret, it gets the variable's name in its place.
    fn locate(&self, mut error: YamlError) -> YamlError {
        if error.line.is_some() {
            return error;
        }
        error.line = Some(self.line);
        if let Some(scalar) = self.scalar()
            && scalar.text != scalar.written
            && !scalar.text.is_empty()
        {
            error.message = error.message.replace(&scalar.text, &scalar.written);
        }
        error
    }

    /// Parses a scalar in any letter case. `expected` says what it should be, for the error.
    fn parse_text<T: FromStr>(&self, expected: &str) -> Result<T, YamlError> {
        let Some(text) = self.text() else {
            return Err(self.type_error(expected));
        };
        let parsed = text.to_lowercase().parse();
        parsed.map_err(|_| self.type_error(expected))
    }
}

impl de::Error for YamlError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            line: None,
            message: message.to_string(),
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let hint = suggestion(key, known.iter().copied());
        Self::custom(format!("unknown key `{key}`; {hint}"))
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        let hint = suggestion(value, known.iter().copied());
        Self::custom(format!("unknown value `{value}`; {hint}"))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

impl<'de> IntoDeserializer<'de, YamlError> for &'de Yaml {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Defines `Deserializer` methods that parse a scalar and pass it to the visitor's `$visit`.
macro_rules! deserialize_by_parsing {
    ($visit:ident, $expected:literal, [$($method:ident),*]) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
            let parsed = self.parse_text($expected)?;
            visitor.$visit(parsed).map_err(|error| self.locate(error))
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Yaml {
    type Error = YamlError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
        let result = match &self.value {
            Value::Scalar(scalar) => visitor.visit_borrowed_str(&scalar.text),
            Value::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        };
        result.map_err(|error| self.locate(error))
    }

    deserialize_by_parsing!(visit_bool, "true or false", [deserialize_bool]);
    deserialize_by_parsing!(visit_f64, "a number", [deserialize_f32, deserialize_f64]);
    deserialize_by_parsing!(
        visit_i64,
        "a whole number",
        [
            deserialize_i8,
            deserialize_i16,
            deserialize_i32,
            deserialize_i64
        ]
    );
    deserialize_by_parsing!(
        visit_u64,
        "a whole number that is not negative",
        [
            deserialize_u8,
            deserialize_u16,
            deserialize_u32,
            deserialize_u64
        ]
    );

    /// Any scalar is text, `null` included, except the nothing that follows a bare `key:`.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
        match self.scalar() {
            Some(scalar) if !scalar.is_plain || !scalar.written.is_empty() => {
                self.deserialize_any(visitor)
            }
            _ => Err(self.type_error("text")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, YamlError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, YamlError> {
        let entries = self.entries()?.iter().map(|(key, value)| (key, value));
        let result = visitor.visit_map(MapDeserializer::new(entries));
        result.map_err(|error| self.locate(error))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, YamlError> {
        self.deserialize_map(visitor)
    }

    /// A variant is written as its name, or as a mapping from its name to its content.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, YamlError> {
        let result = match &self.value {
            Value::Scalar(scalar) => visitor.visit_enum(scalar.text.as_str().into_deserializer()),
            Value::Map(entries) if entries.len() == 1 => {
                let entries = entries.iter().map(|(key, value)| (key, value));
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries)))
            }
            _ => Err(self.type_error(&format!("one of `{}`", variants.join("`, `")))),
        };
        result.map_err(|error| self.locate(error))
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct seq tuple tuple_struct identifier ignored_any
    }
}

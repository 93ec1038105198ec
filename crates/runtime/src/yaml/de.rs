//! Reads typed options from the tree. The type asked for decides what a scalar means, so `no` and `007` stay text.

use std::fmt;
use std::marker::PhantomData;

use plimsoll_contract::suggestion;
use serde::Deserialize;
use serde::de::value::{
    MapAccessDeserializer, MapDeserializer, SeqAccessDeserializer, SeqDeserializer,
};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::{Fault, Value, Yaml};

impl Yaml {
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        self.place(T::deserialize(self))
    }

    /// Gives a fault this value's line unless it has one, and hides what a variable expanded to.
    fn place<T>(&self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        outcome.map_err(|fault| match &self.value {
            Value::Scalar { text, written, .. }
                if text != written && !text.is_empty() && fault.line.is_none() =>
            {
                Fault::at(self.line, fault.cause.replace(text.as_str(), written))
            }
            _ => Fault {
                line: fault.line.or(Some(self.line)),
                ..fault
            },
        })
    }

    fn parsed<T: std::str::FromStr>(&self, what: &str) -> Result<T, Fault> {
        self.text()
            .and_then(|text| text.to_lowercase().parse().ok())
            .ok_or_else(|| self.expected(what))
    }
}

/// Reads any YAML file as a project file is read, except that a `${VAR}` stays as it is.
///
/// # Errors
/// If the file cannot be read, or is no `T`.
pub fn read_yaml<T: DeserializeOwned>(file: &std::path::Path) -> Result<T, crate::ProjectError> {
    let text = crate::project::Gatherer::default().read_text(file)?;
    Yaml::parse(&text, &|name| Some(format!("${{{name}}}")))
        .and_then(|own| own.read())
        .map_err(|fault| fault.in_file(file))
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self {
            line: None,
            cause: cause.to_string(),
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!(
            "unknown key `{key}`; {}",
            suggestion(key, known.iter().copied())
        ))
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!(
            "unknown value `{value}`; {}",
            suggestion(value, known.iter().copied())
        ))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

impl<'de> IntoDeserializer<'de, Fault> for &'de Yaml {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_as {
    ($visit:ident, $what:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.place(visitor.$visit(self.parsed($what)?))
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Yaml {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Scalar { text, .. } => self.place(visitor.visit_borrowed_str(text)),
            Value::List(items) => {
                self.place(SeqDeserializer::new(items.iter()).deserialize_any(visitor))
            }
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    parse_as!(visit_bool, "true or false": deserialize_bool);
    parse_as!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    parse_as!(visit_u64, "a whole number that is not negative": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    parse_as!(visit_f64, "a number": deserialize_f32 deserialize_f64);

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Scalar { written, plain, .. } if !(written.is_empty() && *plain) => {
                self.deserialize_any(visitor)
            }
            _ => Err(self.expected("text")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.place(visitor.visit_map(MapDeserializer::new(
            self.entries()?.iter().map(|(key, value)| (key, value)),
        )))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.place(match &self.value {
            Value::Scalar { text, .. } => visitor.visit_enum(text.as_str().into_deserializer()),
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(
                    entries.iter().map(|(key, value)| (key, value)),
                )))
            }
            _ => Err(self.expected(&format!("one of `{}`", known.join("`, `")))),
        })
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct seq tuple tuple_struct identifier ignored_any }
}

/// An option that takes one value or a list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("one value or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|one| vec![one])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

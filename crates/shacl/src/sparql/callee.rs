//! The kinds of function that an expression can call, as resolved when the query is compiled.

use std::fmt;
use std::sync::Arc;

use oxrdf::NamedNode;
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::{Term, TermRef};
use spargebra::algebra::Function as Standard;

use super::Query;
use super::library::{Arithmetic, LibraryCall};
use crate::FunctionError;

/// A function to call.
#[derive(Clone, Debug)]
pub(crate) enum Callee {
    /// A standard function that this crate implements, because it must see a literal as written,
    /// use XPath's patterns, name blank nodes repeatably, or read the time that the caller has set
    /// for `NOW()`.
    Builtin(Standard),
    Arithmetic(Arithmetic),
    /// A standard function that the `spareval` crate implements.
    Library(LibraryCall),
    /// A library call that casts to a datatype whose text may have spaces around it.
    Cast(LibraryCall),
    /// `IRI()`, with the query's base.
    Iri(Option<Arc<oxiri::Iri<String>>>),
    /// A `sh:SPARQLFunction`, by its index among the shapes' functions.
    Declared(usize),
    Native(NativeFunction),
}

impl Callee {
    /// Resolves one of SPARQL's standard functions.
    pub(super) fn standard(function: &Standard, argument_count: usize) -> Self {
        match function {
            Standard::Str
            | Standard::StrDt
            | Standard::Datatype
            | Standard::IsIri
            | Standard::IsBlank
            | Standard::IsLiteral
            | Standard::IsNumeric
            | Standard::Regex
            | Standard::Replace
            | Standard::BNode
            | Standard::Now => Self::Builtin(function.clone()),
            _ => Self::Library(LibraryCall::new(function.clone(), argument_count)),
        }
    }

    /// Resolves a cast such as `xsd:integer(?x)`. Returns `None` if the call is not one.
    pub(crate) fn cast(iri: &str, argument_count: usize) -> Option<Self> {
        let datatype = iri.strip_prefix(xsd::NAMESPACE)?;
        if argument_count != 1 || !CAST_DATATYPES.contains(&datatype) {
            return None;
        }
        let call = LibraryCall::new(Standard::Custom(NamedNode::new_unchecked(iri)), 1);
        if iri == xsd::STRING {
            // Spaces are part of a string's value.
            return Some(Self::Library(call));
        }
        Some(Self::Cast(call))
    }
}

/// The XML Schema datatypes that `spareval` can cast to.
const CAST_DATATYPES: &[&str] = &[
    "string",
    "boolean",
    "integer",
    "decimal",
    "float",
    "double",
    "dateTime",
    "date",
    "time",
    "duration",
    "yearMonthDuration",
    "dayTimeDuration",
    "gYear",
    "gYearMonth",
    "gMonth",
    "gMonthDay",
    "gDay",
];

/// A `sh:SPARQLFunction`. Its parameters are the variables that have values before its query
/// starts.
#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) query: Query,
    /// The index of the result in a solution's row, or `None` for an `ASK` query.
    pub(crate) result: Option<usize>,
    /// For each parameter, whether it must have a value.
    pub(crate) required: Vec<bool>,
}

/// A function written in Rust.
#[derive(Clone)]
pub(crate) struct NativeFunction(pub(crate) Arc<NativeFn>);

type NativeFn = dyn Fn(&[TermRef<'_>]) -> Result<Option<Term>, FunctionError> + Send + Sync;

impl fmt::Debug for NativeFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NativeFunction")
    }
}

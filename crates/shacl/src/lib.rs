#![doc = include_str!("../README.md")]

mod compile;
mod declaration;
mod error;
mod eval;
mod footprint;
mod infer;
mod load;
mod model;
mod nodes;
mod path;
mod pattern;
mod prefixes;
mod reach;
mod report;
mod rules;
mod sparql;
mod turtle;
mod validate;
mod vocab;

pub use declaration::Declaration;
pub use error::{Diagnostic, Error};
pub use footprint::Footprint;
pub use load::{Dialect, ShapesBuilder};
pub use model::Shapes;
pub use nodes::{NodeValidation, NodeValidator};
pub use path::Path;
pub use plimsoll_rdf as rdf;
pub use prefixes::Prefixes;
pub use reach::Reach;
pub use report::{Report, Rule, Severity, ValidationResult};
pub use rules::{Cause, RuleGraph, RuleInfo, RuleResult};
pub use validate::{Options, STACK_BYTES};

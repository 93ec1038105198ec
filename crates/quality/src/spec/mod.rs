//! What a check is, as the project file declares it.

pub(crate) mod analysis;
pub mod binding;
mod check;
pub(crate) mod expectations;
mod findings;
mod membership;
mod predicates;

pub(crate) use self::check::{
    Check, Recording, UsedFor, input_schemas, load_shapes, shapes_digest,
};
pub(crate) use self::findings::malformed;
pub use self::membership::targeted;
pub(crate) use self::membership::{DataProducts, Membership, SECTION};
pub(crate) use self::predicates::{PredicateNames, class_of};

/// The container of rule results.
pub const RESULTS: &str = "RuleEngineResult";
pub(crate) const STREAM: &str = "dq_validation_stream";
pub(crate) const SPACE: &str = "dataQuality";
pub(crate) const UNIQUENESS: &str = "http://purl.org/cognite/dqs#UniquenessConstraint";

/// What the project declares about one rule.
pub(crate) struct DeclaredRule {
    pub(crate) name: String,
    pub(crate) dimension: Option<String>,
    pub(crate) severity: String,
    /// Whether it is only ever about the dataset as a whole.
    pub(crate) is_whole: bool,
}

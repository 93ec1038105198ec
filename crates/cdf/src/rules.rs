//! Compiles a check's SHACL rules, and says why a check cannot run.

use std::sync::Arc;

use plimsoll_quality::binding::BindingError;
use plimsoll_rdf::{ReadError, Source};
use plimsoll_shacl::{Dialect, Shapes, ShapesBuilder};
use serde::Deserialize;

use crate::identifier::InvalidIdentifier;
use crate::view::ViewId;

/// Compiles shapes, and makes sure that their inference rules are well-formed too.
pub(crate) fn compile(source: Source<'_>, dialect: Dialect) -> Result<Arc<Shapes>, CheckError> {
    let mut builder = ShapesBuilder::new();
    builder.dialect(dialect).read(source).map_err(Arc::new)?;
    let shapes = builder.build().map_err(Arc::new)?;
    shapes.rule_info().map_err(Arc::new)?;
    Ok(Arc::new(shapes))
}

/// Names a version of a *rule set*, which is a SHACL document that Cognite Data Fusion (CDF)
/// stores.
#[derive(Clone, Deserialize)]
#[serde(expecting = "a rule set's `externalId` and `version`")]
pub(crate) struct RuleSetId {
    #[serde(alias = "externalId")]
    pub(crate) external_id: String,
    pub(crate) version: String,
}

/// Why a view cannot be checked. One broken rule set can stop several checks, so this is `Clone`.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CheckError {
    #[error(transparent)]
    Identifier(#[from] InvalidIdentifier),
    #[error("CDF has no view {0}, or does not show it to these credentials")]
    MissingView(ViewId),
    #[error("CDF has no version {version} of the rule set `{id}`")]
    MissingRuleSet { id: String, version: String },
    #[error(transparent)]
    Syntax(#[from] Arc<ReadError>),
    #[error(transparent)]
    Shapes(#[from] Arc<plimsoll_shacl::Error>),
    #[error(transparent)]
    Binding(#[from] Arc<BindingError>),
}

//! A check of one view's instances in Cognite Data Fusion.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use plimsoll_contract::JobRunId;
use plimsoll_records::Instance;
use serde::Serialize;

/// How the IRI of every instance, class and property starts.
pub const BASE: &str = "http://purl.org/cognite/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'-');

/// The IRI of a node or an edge.
pub fn instance_iri(space: &str, external_id: &str) -> String {
    format!(
        "{BASE}{}/{}",
        utf8_percent_encode(space, ESCAPED),
        utf8_percent_encode(external_id, ESCAPED)
    )
}

/// Undoes [`instance_iri`].
pub fn instance_of(iri: &str) -> Option<Instance> {
    let (space, id) = iri
        .strip_prefix(BASE)?
        .split_once('/')
        .filter(|(_, id)| !id.contains('/'))?;
    Some(Instance {
        space: space.into(),
        external_id: percent_decode_str(id).decode_utf8().ok()?.into(),
    })
}

/// Binds shapes to a view. The datasets are graphs, whose keys are [instances](instance_iri).
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Binding {
    /// The view's name.
    pub view: String,
    /// Its class. It is `None` for a batch of instances from several views.
    pub class: Option<String>,
    /// Whether its instances are edges.
    pub is_edge: bool,
    /// The dataset to check, and then those that the shapes may read. Each has how the IRIs of its classes and
    /// properties start, unless it has only edges. Those that start alike share no instance.
    pub datasets: Vec<(String, Option<String>)>,
    /// For each reverse relation, the property that it is the inverse of.
    pub inverses: BTreeMap<String, String>,
    /// The id and version of its data product.
    pub product: Option<(String, String)>,
    /// What its records say, and where they go.
    pub recording: Recording,
    /// The id of its next scan, where that is not to be made from the time.
    #[serde(skip)]
    pub job_run_id: Option<JobRunId>,
    /// How many partitions a scan has.
    #[serde(skip)]
    pub partitions: Option<u32>,
    /// How often each is restarted.
    #[serde(skip)]
    pub max_retries: Option<u32>,
    /// Whether new rules need no scan.
    #[serde(skip)]
    pub keeps_older_verdicts: bool,
    /// Why it cannot run.
    pub fault: Option<String>,
}

/// What a view's records say, and where they go. Each field that is `None` has its usual default.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "they are the keys of the same names in Cognite's configuration"
)]
pub struct Recording {
    pub rule_set_id: Option<String>,
    pub rule_set_version: Option<String>,
    pub data_domain_external_id: Option<String>,
    pub stream_id: Option<String>,
    pub records_space: Option<String>,
    pub records_container: Option<String>,
    pub record_space: Option<String>,
    pub use_instance_space: bool,
    pub rule_engine_stream_id: Option<String>,
    pub rule_engine_container: Option<String>,
}

/// Why shapes cannot be bound to a view.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BindingError {
    /// An inference rule is ill-formed.
    #[error(transparent)]
    Shapes(#[from] plimsoll_shacl::Error),
    /// An inference rule depends on one that the shapes lack.
    #[error("{dependency}, which is no rule of these shapes")]
    MissingRule {
        /// Says which rule depends on what, and where.
        dependency: String,
    },
    /// [`Binding::datasets`] is empty.
    #[error("it has no dataset")]
    NoDataset,
}

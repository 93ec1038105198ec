//! Binds shapes to a view in Cognite Data Fusion, to make a check of the view's instances.
//!
//! Such a check is not declared in the project file. The `cdf` crate fills in a [`Binding`], and
//! calls [`Binding::into_handler`].

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use plimsoll_contract::JobRunId;
use plimsoll_records::Instance;
use serde::Serialize;

/// The start of the IRI of every instance, class and property.
pub const BASE: &str = "http://purl.org/cognite/";

/// The characters that are percent-encoded in the IRI of an instance.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'-');

/// All that a check of one view needs, other than its shapes.
///
/// Its datasets are RDF graphs, whose keys are [the IRIs of instances](instance_iri). Its JSON is
/// part of the check's logic, so every instance is validated again when a serialised field changes.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Binding {
    /// The view's name.
    pub view: String,
    /// The IRI of the view's class. It is `None` for a batch of instances from several views.
    pub class: Option<String>,
    /// Whether the instances are edges.
    pub is_edge: bool,
    /// The dataset to check, followed by those that the shapes may read.
    ///
    /// Each comes with its vocabulary: the start of the IRIs of its classes and properties. One
    /// that holds only edges has none. Datasets with the same vocabulary share no instance.
    pub datasets: Vec<(String, Option<String>)>,
    /// For each reverse relation (a name for following a property backwards), that property.
    pub inverses: BTreeMap<String, String>,
    /// The id and the version of the view's data product.
    pub product: Option<(String, String)>,
    /// What the check's records say, and where they go.
    pub recording: Recording,
    /// The run id of the next scan. By default, one is made from the time.
    #[serde(skip)]
    pub job_run_id: Option<JobRunId>,
    /// How many partitions a scan has.
    #[serde(skip)]
    pub partitions: Option<u32>,
    /// How many times in a row a partition may be restarted.
    #[serde(skip)]
    pub max_retries: Option<u32>,
    /// Whether verdicts under older rules still count, so that new rules need no scan.
    #[serde(skip)]
    pub keeps_older_verdicts: bool,
    /// Why the check cannot run, if it cannot.
    #[serde(rename = "fault")]
    pub setup_error: Option<String>,
}

/// What a view's records say, and where they go.
///
/// The fields are the keys of the same names in Cognite's configuration. Each that is `None` has
/// its usual default.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Recording {
    /// The rule set that the records name.
    pub rule_set_id: Option<String>,
    /// The version of that rule set.
    pub rule_set_version: Option<String>,
    /// The data domain that the records name.
    pub data_domain_external_id: Option<String>,
    /// The stream of the validation records.
    pub stream_id: Option<String>,
    /// The space of the containers, and by default of the records.
    pub records_space: Option<String>,
    /// The container of the validation records.
    pub records_container: Option<String>,
    /// The space of the validation records, where that is not `records_space`.
    pub record_space: Option<String>,
    /// Whether each validation record goes to the space of its instance.
    pub use_instance_space: bool,
    /// The stream of the results of inference rules.
    pub rule_engine_stream_id: Option<String>,
    /// The container of the results of inference rules.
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
    #[error("{dependency}, which is not a rule of these shapes")]
    MissingRule {
        /// Says which rule depends on what, and where.
        dependency: String,
    },
    /// [`Binding::datasets`] is empty.
    #[error("it has no dataset")]
    NoDataset,
}

/// Returns the IRI of a node or an edge.
pub fn instance_iri(space: &str, external_id: &str) -> String {
    let space = utf8_percent_encode(space, ESCAPED);
    let external_id = utf8_percent_encode(external_id, ESCAPED);
    format!("{BASE}{space}/{external_id}")
}

/// Undoes [`instance_iri`]. Returns `None` if the IRI is not that of an instance.
pub fn instance_of(iri: &str) -> Option<Instance> {
    let (space, encoded_id) = iri.strip_prefix(BASE)?.split_once('/')?;
    if encoded_id.contains('/') {
        return None;
    }
    let external_id = percent_decode_str(encoded_id).decode_utf8().ok()?;
    Some(Instance {
        space: space.into(),
        external_id: external_id.into(),
    })
}

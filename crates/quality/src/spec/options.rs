//! The options of a `check` node, as they are written in the project file.
//!
//! The doc comments on the fields become the descriptions that an editor shows.

use std::path::PathBuf;

use plimsoll_contract::Period;
use plimsoll_handler::{OneOrMany, ProjectError, Setup};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::binding::Binding;
use super::expectations::Expectation;

/// The most partitions that a historic scan may have.
const MAX_PARTITIONS: u32 = 1000;

/// Validates the rows of a dataset, and keeps a verdict on each.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "check", transform = allow_singular_instance_space)]
pub(crate) struct Options {
    /// The dataset whose rows are validated.
    pub(crate) dataset: String,
    /// Checks of one line each, such as `{ column: rating, max: 10 }`.
    #[serde(default)]
    pub(crate) checks: Vec<Expectation>,
    /// Files of SHACL shapes.
    pub(crate) shapes: Option<OneOrMany<PathBuf>>,
    /// The data product whose rule sets supply the shapes, in place of `shapes`.
    pub(crate) data_product: Option<String>,
    /// The check's name in run ids and records. The default is the dataset's class, or its name.
    pub(crate) view: Option<String>,
    /// Whether the dataset holds nodes or edges. The project is refused if it holds the other.
    pub(crate) used_for: Option<UsedFor>,
    /// The instance spaces whose rows are checked. The default is the data product's, or all.
    #[serde(alias = "instance_space")]
    pub(crate) instance_spaces: Option<OneOrMany<String>>,
    /// Whether new rules start a scan of every row, which is the default. With `false`, they
    /// apply as rows change, and older verdicts still count.
    pub(crate) historic_reprocess_on_update: Option<bool>,
    /// How many partitions a historic scan has, from 1 to 1,000. The default is 10.
    pub(crate) partitions: Option<u32>,
    /// How many times in a row a partition of a scan is restarted. The default is 3.
    pub(crate) max_retries: Option<u32>,
    /// How long a partition may make no progress before it is restarted. The default is 5 minutes.
    pub(crate) stall_after: Option<Period>,
    /// Which validations write a record. The default is `changes`.
    #[serde(default)]
    pub(crate) records: RecordMode,
    /// The rule set that the records name. The default is the data product's, or else `view`.
    pub(crate) rule_set_id: Option<String>,
    /// The version that the records name. The default is the rule set's, or else `1.0`.
    pub(crate) rule_set_version: Option<String>,
    /// The stream that the records go to. The default is `dq_validation_stream`.
    pub(crate) stream_id: Option<String>,
    /// The space that the records go to. The default is `dataQuality`.
    pub(crate) records_space: Option<String>,
    /// Puts each record in the instance space of its row, in place of `records_space`.
    #[serde(default)]
    pub(crate) use_instance_space: bool,
    /// The stream that the results of inference rules go to. The default is `stream_id`.
    pub(crate) rule_engine_stream_id: Option<String>,
    /// The container that the results of inference rules go to. The default is `RuleEngineResult`.
    pub(crate) rule_engine_container: Option<String>,
    /// Also writes a rule result for each row that fails a uniqueness rule, for listeners to read.
    #[serde(default)]
    pub(crate) uniqueness_results: bool,
}

/// What the rows of the checked dataset are.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum UsedFor {
    /// Ordinary rows.
    Node,
    /// Edges between rows, from a source with the option `edge`.
    Edge,
}

/// Which validations write a record.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(crate) enum RecordMode {
    /// Only those that change a row's findings.
    #[default]
    Changes,
    /// Every validation of a row, whether it passes or fails.
    All,
}

impl Options {
    /// Reads a node's options, and checks that their values are in range.
    pub(super) fn read(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Self = setup.options()?;
        if let Some(count) = options.partitions
            && !(1..=MAX_PARTITIONS).contains(&count)
        {
            let message = format!("a scan must have 1 to {MAX_PARTITIONS} partitions");
            return Err(setup.error("partitions", message));
        }
        if let Some(period) = options.stall_after
            && period < Period::seconds(1)
        {
            return Err(setup.error("stall_after", "a partition must be given at least 1 second"));
        }
        if let Some(spaces) = &options.instance_spaces
            && spaces.0.is_empty()
        {
            let message = "name at least one instance space, or leave the key out for all";
            return Err(setup.error("instance_spaces", message));
        }
        Ok(options)
    }

    /// Returns the options that a binding stands for. `dataset` is the one to check.
    pub(super) fn from_binding(binding: &Binding, dataset: &str) -> Self {
        let recording = binding.recording.clone();
        let partitions = binding.partitions;
        Self {
            dataset: dataset.into(),
            view: Some(binding.view.clone()),
            historic_reprocess_on_update: Some(!binding.keeps_older_verdicts),
            partitions: partitions.map(|count| count.clamp(1, MAX_PARTITIONS)),
            max_retries: binding.max_retries,
            records: RecordMode::All,
            rule_set_id: recording.rule_set_id,
            rule_set_version: recording.rule_set_version,
            stream_id: recording.stream_id,
            records_space: recording.records_space,
            use_instance_space: recording.use_instance_space,
            rule_engine_stream_id: recording.rule_engine_stream_id,
            rule_engine_container: recording.rule_engine_container,
            ..Self::default()
        }
    }
}

/// Adds the key `instance_space` to a schema, since schemars leaves serde's aliases out.
pub(super) fn allow_singular_instance_space(schema: &mut schemars::Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties")
        && let Some(plural) = properties.get("instance_spaces").cloned()
    {
        properties.insert("instance_space".into(), plural);
    }
}

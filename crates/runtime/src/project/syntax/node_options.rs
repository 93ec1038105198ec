//! The keys that any node may have beside its handler's.

use std::collections::BTreeMap;

use plimsoll_contract::{Parsed, Period};
use plimsoll_graph::{CompletenessOptions, Partitioning};
use plimsoll_handler::host::yaml::{Yaml, YamlError};
use plimsoll_handler::{OneOrMany, ProjectError, Setup};
use plimsoll_invalidation::{Calendar, Grain, Zone};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Limits;
use super::inputs::InputOptions;
use super::json_schema::either;
use super::limits::Bytes;
use super::trigger::{NamedTrigger, ScheduleOptions};

/// The keys of [`NodeOptions`]. Any other key of a node must name its handler.
pub(super) const COMMON_KEYS: [&str; 12] = [
    "inputs",
    "trigger",
    "timezone",
    "paused",
    "timeout",
    "stall_timeout",
    "memory",
    "partition",
    "include_completeness",
    "exclude_completeness",
    "settling_lag",
    "deletion_tracking",
];

/// A node: one key that says what it does, such as `source`, and any of the keys that all nodes
/// have.
// The ignored fields are read by `ListedInputs` and `DeclaredTrigger`, whose errors need the YAML.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NodeOptions {
    /// Options for what the node reads, by dataset. This may also add an input, or a node to wait
    /// for.
    #[serde(default, rename = "inputs")]
    #[schemars(with = "BTreeMap<String, Option<InputOptions>>")]
    _inputs: IgnoredAny,
    /// When the node runs. The default is `any_upstream`.
    #[serde(default, rename = "trigger")]
    #[schemars(schema_with = "either::<NamedTrigger, ScheduleOptions>")]
    _trigger: IgnoredAny,
    /// The time zone in which the node reads dates and times, such as Europe/Oslo.
    timezone: Option<Parsed<Zone>>,
    /// With `true`, the node and the nodes below it start no job.
    #[serde(default)]
    pub(super) paused: bool,
    /// Fails a job whose attempt has run for this long. By default there is no limit.
    timeout: Option<Period>,
    /// Fails a job that has not read, written or printed anything for this long. The default is
    /// 1 hour.
    stall_timeout: Option<Period>,
    /// Fails a job that uses more memory than this, such as 2 GB. The default is the workers'.
    memory: Option<Parsed<Bytes>>,
    /// Divides the node's dataset by time.
    partition: Option<PartitionOptions>,
    /// The only upstream datasets that count for the node's completeness.
    include_completeness: Option<OneOrMany<String>>,
    /// The upstream datasets that do not count for the node's completeness.
    #[serde(default)]
    exclude_completeness: OneOrMany<String>,
    /// For a source, how long after an event its data may still arrive.
    #[serde(default)]
    settling_lag: Period,
    /// With `false`, rows that have gone from what the node reads stay in its dataset.
    deletion_tracking: Option<bool>,
}

/// Divides a dataset by time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "partition")]
struct PartitionOptions {
    /// The length of each partition.
    by: Grain,
    /// The column whose date or time puts a row in a partition. Without it, the node runs once
    /// for each partition.
    column: Option<String>,
    /// The time zone in which days and months begin. The default is the node's `timezone`.
    timezone: Option<Parsed<Zone>>,
    /// The first partition to build, such as 2026-01-01.
    start: Option<String>,
}

impl NodeOptions {
    /// Returns the node's `timezone`, if it sets one.
    pub(super) fn zone(&self) -> Option<&Zone> {
        self.timezone.as_ref().map(|Parsed(zone)| zone)
    }

    pub(super) fn tracks_deletions(&self) -> bool {
        self.deletion_tracking.unwrap_or(true)
    }

    /// Validates the limits of the node's jobs. `node` gives an error its line.
    pub(super) fn limits(&self, node: &Setup<'_>) -> Result<Limits, ProjectError> {
        let timeouts = [
            ("timeout", self.timeout),
            ("stall_timeout", self.stall_timeout),
        ];
        for (key, timeout) in timeouts {
            if timeout == Some(Period::default()) {
                let message =
                    "a job's time limit must be more than zero; leave the key out for the default";
                return Err(node.error(key, message));
            }
        }
        Ok(Limits {
            timeout: self.timeout,
            stall_timeout: self.stall_timeout,
            memory: self.memory.map(|Parsed(bytes)| bytes),
        })
    }

    /// Validates the node's `partition`. `node` gives an error its line.
    pub(super) fn partitioning(&self, node: &Yaml) -> Result<Option<Partitioning>, YamlError> {
        let Some(options) = &self.partition else {
            return Ok(None);
        };
        // The trigger's zone is not a fallback, since a new schedule must not repartition the data.
        let partition_zone = options.timezone.as_ref().map(|Parsed(zone)| zone);
        let zone = partition_zone.or(self.zone()).cloned().unwrap_or_default();
        let calendar = Calendar::new(options.by, zone);

        let mut start = None;
        if let Some(text) = &options.start {
            let first_partition = calendar
                .parse_partition(text)
                .map_err(|error| node.error_at(&["partition", "start"], error.to_string()))?;
            start = Some(first_partition.from);
        }
        Ok(Some(Partitioning::new(
            calendar,
            options.column.clone(),
            start,
        )))
    }

    /// Returns what counts for the node's completeness.
    pub(super) fn completeness(&self) -> CompletenessOptions {
        let mut completeness = CompletenessOptions::default();
        completeness.include = self.include_completeness.clone().map(|names| names.0);
        completeness
            .exclude
            .clone_from(&self.exclude_completeness.0);
        completeness.settling_lag = self.settling_lag;
        completeness
    }
}

//! Refuses the options for partitions and completeness that the graph cannot honour.
//!
//! These depend on more than one node, such as a range of partitions on an input that has none, so
//! they are validated once the whole graph is known.
//!
//! A dataset's *completeness* is the time through which it reflects everything in its sources.

use std::collections::HashSet;

use plimsoll_contract::{Period, Timestamp, suggestion};
use plimsoll_graph::{Dag, Input, Node, Trigger};
use plimsoll_handler::ProjectError;
use plimsoll_invalidation::{Calendar, Grain, PartitionRange};

use super::Locator;

/// A day in January and one in July. Two time zones are compared on both, because of summer time.
const SAMPLE_DAYS: [Timestamp; 2] = [
    Timestamp::constant(1_768_000_000, 0),
    Timestamp::constant(1_784_000_000, 0),
];

/// Validates the options of each node, and of its inputs.
pub(super) fn validate(dag: &Dag, locator: Locator<'_>) -> Result<(), ProjectError> {
    let skipped = nodes_with_uncertain_upstream(dag);
    for node in dag.nodes() {
        if skipped.contains(&node.name) {
            continue;
        }
        let validator = Validator { dag, node, locator };
        validator.validate_completeness()?;
        validator.validate_partitioning()?;
        for input in &node.inputs {
            validator.validate_awaited_datasets(input)?;
            validator.validate_waiting(input)?;
            validator.validate_partition_range(input)?;
        }
    }
    Ok(())
}

/// Returns the nodes that are paused by an error, and all that are downstream of them. A broken
/// node may not have declared all its inputs, so what is upstream of these is not fully known.
fn nodes_with_uncertain_upstream(dag: &Dag) -> HashSet<String> {
    let mut broken = Vec::new();
    for node in dag.nodes() {
        if let Some((pause, _)) = &node.paused
            && pause.is_error()
        {
            broken.push(node.name.clone());
        }
    }
    dag.downstream_names(&broken).into_iter().collect()
}

/// Validates the options of one node.
struct Validator<'a> {
    dag: &'a Dag,
    node: &'a Node,
    locator: Locator<'a>,
}

impl Validator<'_> {
    fn validate_completeness(&self) -> Result<(), ProjectError> {
        let name = &self.node.name;
        let options = &self.node.completeness;
        let included = options.include.as_deref().unwrap_or_default();
        self.require_upstream(name, included, &["include_completeness"])?;
        self.require_upstream(name, &options.exclude, &["exclude_completeness"])?;

        if !self.node.is_source && options.settling_lag != Period::default() {
            let message = format!(
                "`{name}` loads no data from outside; move its `settling_lag` to a source upstream"
            );
            return Err(self.error(&["settling_lag"], message));
        }
        Ok(())
    }

    /// Validates a node that runs once for each partition.
    fn validate_partitioning(&self) -> Result<(), ProjectError> {
        let Some(partitioning) = self.node.job_partitioning() else {
            return Ok(());
        };
        if matches!(self.node.trigger, Trigger::AllUpstreams) {
            let message = "a partition waits for all of its inputs anyway; to wait until they are \
                           complete, give them `open_period: wait`";
            return Err(self.error(&["trigger"], message.into()));
        }

        // Without such an input or a `start`, nothing says which partitions there are.
        let is_read_by_partition = |input: &Input| {
            input.partition_range != PartitionRange::All && self.calendar_of(input).is_some()
        };
        if partitioning.start.is_none() && !self.node.inputs.iter().any(is_read_by_partition) {
            let message = format!(
                "`{}` reads no input by partition; give its inputs a `partition`, or give this \
                 one a `start`",
                self.node.name
            );
            return Err(self.error(&["partition"], message));
        }
        Ok(())
    }

    /// Validates the datasets whose completeness an input's rows wait for.
    fn validate_awaited_datasets(&self, input: &Input) -> Result<(), ProjectError> {
        let dataset = &input.dataset;
        let options = [
            (
                "completeness",
                input.hold_until_complete.as_deref().unwrap_or_default(),
            ),
            ("initial_completeness", &input.initial_hold),
        ];
        for (option, awaited) in options {
            let keys = ["inputs", dataset, option];
            self.require_upstream(dataset, awaited, &keys)?;

            for name in awaited {
                let is_source = self.dag.node(name).is_some_and(|node| node.is_source);
                if is_source && !counts_for_completeness(self.dag, name, dataset) {
                    let message = format!(
                        "`{name}` is excluded from the completeness of `{dataset}`, so no row \
                         would ever go out"
                    );
                    return Err(self.error(&keys, message));
                }
            }
        }
        Ok(())
    }

    /// Refuses the ways of delaying an input's changes that this node cannot use.
    fn validate_waiting(&self, input: &Input) -> Result<(), ProjectError> {
        let name = &self.node.name;
        let is_check = self.node.scan_policy.is_some();
        if is_check && (input.may_hold_back() || input.policy.is_some()) {
            let message = format!(
                "`{name}` is a check, which validates every change at once; remove `completeness`, \
                 `initial_completeness` and `invalidate` from its inputs"
            );
            return Err(self.error(&["inputs", &input.dataset], message));
        }
        if input.waits_for_close && self.node.job_partitioning().is_none() {
            let message = format!("`{name}` does not run once for each partition");
            return Err(self.error(&["inputs", &input.dataset, "open_period"], message));
        }
        Ok(())
    }

    fn validate_partition_range(&self, input: &Input) -> Result<(), ProjectError> {
        if input.partition_range == PartitionRange::All {
            return Ok(());
        }
        let name = &self.node.name;
        let dataset = &input.dataset;
        let keys = ["inputs", dataset, "partitions"];

        let calendar = self.node.job_partitioning().map(|scheme| &scheme.calendar);
        let Some((calendar, input_calendar)) = calendar.zip(self.calendar_of(input)) else {
            let is_default_range = input.partition_range == PartitionRange::Offsets(0, 0);
            if is_default_range {
                return Ok(());
            }
            let message =
                format!("to read a range, `{name}` and `{dataset}` both need a `partition`");
            return Err(self.error(&keys, message));
        };

        let lines_up = |&day: &Timestamp| calendar.nests_with(input_calendar, day);
        if SAMPLE_DAYS.iter().all(lines_up) {
            return Ok(());
        }
        let mut message = format!(
            "`{name}` is partitioned by {calendar} and `{dataset}` by {input_calendar}, so their \
             partitions do not line up; give both one `timezone`"
        );
        if input_calendar.grain() != Grain::Hour {
            message += &format!(", or partition `{dataset}` by hour");
        }
        Err(self.error(&keys, message))
    }

    /// Requires each of `names` to be `dataset` itself, or upstream of it.
    fn require_upstream(
        &self,
        dataset: &str,
        names: &[String],
        keys: &[&str],
    ) -> Result<(), ProjectError> {
        if names.is_empty() {
            return Ok(());
        }
        let upstream = self.dag.upstream_subgraph(&[dataset.into()]);
        let Some(name) = names.iter().find(|name| upstream.node(name).is_none()) else {
            return Ok(());
        };
        let known = upstream.nodes().iter().map(|node| node.name.as_str());
        let hint = suggestion(name, known);
        Err(self.error(
            keys,
            format!("`{name}` is not upstream of `{dataset}`; {hint}"),
        ))
    }

    /// Returns the calendar of an input's dataset, if that is partitioned.
    fn calendar_of(&self, input: &Input) -> Option<&Calendar> {
        let partitioning = self.dag.node(&input.dataset)?.partitioning.as_ref()?;
        Some(&partitioning.calendar)
    }

    fn error(&self, keys: &[&str], message: String) -> ProjectError {
        self.locator.error(&self.node.name, keys, message)
    }
}

/// Returns whether some path from a source down to a dataset has no node that excludes the source,
/// or the step before it on the path.
fn counts_for_completeness(dag: &Dag, source: &str, dataset: &str) -> bool {
    // The graph's order puts each node after its inputs, so one pass finds every path.
    let mut reached = HashSet::from([source]);
    for node in dag.nodes() {
        let excluded = &node.completeness.exclude;
        if excluded.iter().any(|name| name == source) {
            continue;
        }
        let carries_source =
            |name: &String| reached.contains(name.as_str()) && !excluded.contains(name);
        let is_reached = node.inputs.iter().any(|input| {
            let check = input.gate.as_ref().map(|gate| &gate.check);
            carries_source(&input.dataset) || check.is_some_and(carries_source)
        });
        if is_reached {
            reached.insert(&node.name);
        }
    }
    reached.contains(dataset)
}

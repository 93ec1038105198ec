//! Reads a node's `trigger`, which says when it runs: after its inputs, on request, or on a
//! schedule.

use plimsoll_contract::{Parsed, Period};
use plimsoll_graph::Trigger;
use plimsoll_handler::host::yaml::{Yaml, YamlError};
use plimsoll_invalidation::{Schedule, Zone};
use schemars::JsonSchema;
use serde::Deserialize;

/// A node's trigger, as it was read.
#[derive(Default)]
pub(super) struct DeclaredTrigger {
    pub(super) trigger: Trigger,
    /// The time zone of the schedule, if the trigger is one.
    pub(super) zone: Option<Zone>,
}

impl DeclaredTrigger {
    /// Reads the key `trigger` of a node. `node_zone` is the node's `timezone`, if it sets one.
    pub(super) fn read(node: &Yaml, node_zone: Option<&Zone>) -> Result<Self, YamlError> {
        let Some(yaml) = node.get("trigger") else {
            return Ok(Self::default());
        };
        if yaml.text().is_some() {
            return Ok(Self {
                trigger: read_named_trigger(yaml)?,
                zone: None,
            });
        }

        let options: ScheduleOptions = yaml.read()?;
        let schedule_zone = options.timezone.as_ref().map(|Parsed(zone)| zone);
        let zone = schedule_zone.or(node_zone).cloned().unwrap_or_default();
        let schedule = build_schedule(options, zone.clone(), yaml)?;
        Ok(Self {
            trigger: Trigger::Schedule(schedule),
            zone: Some(zone),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum NamedTrigger {
    /// Runs when any input has changed.
    AnyUpstream,
    /// Runs when every input has had new data since the node last succeeded.
    AllUpstreams,
    /// Runs only when someone asks for it.
    Manual,
}

/// A schedule, with either `every` or `cron`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "schedule")]
pub(super) struct ScheduleOptions {
    /// The time between runs.
    every: Option<Period>,
    /// A date or time from which `every` counts.
    anchor: Option<String>,
    /// A cron pattern, such as `0 6 * * *`.
    cron: Option<String>,
    /// The schedule's time zone, such as Europe/Oslo. The default is the node's.
    timezone: Option<Parsed<Zone>>,
}

fn read_named_trigger(yaml: &Yaml) -> Result<Trigger, YamlError> {
    let hint = "or a schedule such as `{ every: 6 hours }` or `{ cron: 0 6 * * * }`";
    match yaml.read().map_err(|error| error.with_hint(hint))? {
        NamedTrigger::AnyUpstream => Ok(Trigger::AnyUpstream),
        NamedTrigger::AllUpstreams => Ok(Trigger::AllUpstreams),
        NamedTrigger::Manual => Ok(Trigger::Manual),
    }
}

/// Validates a schedule's options. `yaml` gives an error its line.
fn build_schedule(
    options: ScheduleOptions,
    zone: Zone,
    yaml: &Yaml,
) -> Result<Schedule, YamlError> {
    match (options.every, options.anchor, options.cron) {
        (Some(interval), anchor, None) => {
            let anchor = anchor
                .map(|text| zone.parse_start(&text))
                .transpose()
                .map_err(|error| yaml.error_at(&["anchor"], error.to_string()))?;
            Schedule::every(interval, anchor, zone)
                .map_err(|error| yaml.error_at(&["every"], error.to_string()))
        }
        (None, None, Some(pattern)) => Schedule::cron(&pattern, zone)
            .map_err(|error| yaml.error_at(&["cron"], error.to_string())),
        _ => {
            let message = "a schedule has either `every`, with an `anchor` if you wish, or `cron`";
            Err(yaml.error_at(&[], message.into()))
        }
    }
}

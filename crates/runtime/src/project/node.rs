//! One node of the project file: its handler, and the options that every node has.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::{Digest, NodeSignature, Parsed, Period};
use plimsoll_graph::{Counting, Input, Partitioning, Trigger};
use plimsoll_handler::host::yaml::{Yaml, YamlError};
use plimsoll_handler::host::{Factory, NodeTraits, SetupParts, UniqueOption, registrations};
use plimsoll_handler::resolve;
use plimsoll_invalidation::{Calendar, Grain, Policy, Schedule, Zone};
use serde::Deserialize;

use super::inputs;
use super::settings::{Bytes, Limits};
use crate::{Handler, OneOrMany, Product, ProjectError, Setup, suggestion};

const KEYS: [&str; 12] = [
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

/// A node as the project file declares it.
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) logic: Digest,
    pub(crate) signature: NodeSignature,
    pub(crate) inputs: BTreeMap<String, Input>,
    pub(crate) partitioning: Option<Partitioning>,
    pub(crate) counting: Counting,
    pub(crate) tracks_deletions: bool,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) description: NodeTraits,
    pub(crate) trigger: Trigger,
    pub(crate) zone: Zone,
    pub(crate) paused: bool,
    pub(crate) limits: Limits,
}

/// What only one node can have. A file is named from the project's folder, so that moving the project changes nothing.
fn identity(description: &NodeTraits, folder: &Path) -> Option<Digest> {
    if let Some(UniqueOption { option, value }) = &description.unique_option {
        return Some(Digest::of([option, value]));
    }
    let file = resolve(description.output.file.as_ref()?);
    let relative = file
        .strip_prefix(resolve(&folder.join(".")))
        .unwrap_or(&file);
    Some(Digest::of([relative.as_os_str().as_encoded_bytes()]))
}

fn is_reproducible(description: &NodeTraits, inputs: &BTreeMap<String, Input>) -> bool {
    let ignores_changes = inputs
        .values()
        .any(|input| input.policy.as_ref().is_some_and(Policy::may_ignore));
    match description.output.product {
        // A new check would not retract the results of this one's rules.
        Product::Verdicts(_) => description.records.publishes.is_none(),
        _ => description.logic.is_reproducible && !ignores_changes,
    }
}

#[derive(Deserialize)]
struct Common {
    partition: Option<PartitionOptions>,
    include_completeness: Option<OneOrMany<String>>,
    #[serde(default)]
    exclude_completeness: OneOrMany<String>,
    #[serde(default)]
    settling_lag: Period,
    deletion_tracking: Option<bool>,
    timezone: Option<Parsed<Zone>>,
    #[serde(default)]
    paused: bool,
    timeout: Option<Period>,
    stall_timeout: Option<Period>,
    memory: Option<Parsed<Bytes>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum NamedTrigger {
    AnyUpstream,
    AllUpstreams,
    Manual,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScheduleOptions {
    every: Option<Period>,
    anchor: Option<String>,
    cron: Option<String>,
    timezone: Option<Parsed<Zone>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PartitionOptions {
    by: Grain,
    column: Option<String>,
    timezone: Option<Parsed<Zone>>,
    start: Option<String>,
}

impl PartitionOptions {
    /// An error is about `start`.
    fn resolve(self, zone: Option<Zone>) -> Result<Partitioning, String> {
        let calendar = Calendar::new(
            self.by,
            self.timezone.map(|own| own.0).or(zone).unwrap_or_default(),
        );
        let start = self
            .start
            .map(|text| calendar.parse(&text))
            .transpose()
            .map_err(|error| error.to_string())?;
        Ok(Partitioning::new(
            calendar,
            self.column,
            start.map(|window| window.from),
        ))
    }
}

/// `parts.options` is the whole node.
pub(super) fn declare(
    name: &str,
    parts: SetupParts<'_>,
    given: Option<&(String, Arc<dyn Handler>)>,
) -> Result<Declared, ProjectError> {
    let setup = Setup::from(parts);
    let node = parts.options;
    let registry = registrations(parts.registry);
    let in_file = |error: YamlError| error.in_file(parts.file);
    let ready = given.cloned().map(|(kind, handler)| {
        (
            kind,
            Arc::new(move |_: &Setup<'_>| Ok(Arc::clone(&handler))) as Arc<Factory>,
        )
    });
    let no_options = Yaml::map([]);
    let mut found = ready
        .as_ref()
        .map(|(kind, factory)| (kind.as_str(), factory, &no_options));
    for (key, options) in node.entries().map_err(in_file)? {
        let key = key.text().unwrap_or_default();
        match (registry.factories.get(key), found) {
            _ if KEYS.contains(&key) => {}
            (Some(factory), None) => found = Some((key, factory, options)),
            (Some(_), Some((first, ..))) => {
                return Err(setup.error(
                    key,
                    format!("`{name}` cannot be both a {first} and a {key}"),
                ));
            }
            (None, _) => {
                let known = registry.factories.keys().map(String::as_str).chain(KEYS);
                return Err(setup.error(
                    key,
                    format!("unknown key `{key}`; {}", suggestion(key, known)),
                ));
            }
        }
    }
    let kinds = || Vec::from_iter(registry.factories.keys().map(String::as_str)).join("`, `");
    let (kind, factory, options) =
        found.ok_or_else(|| setup.error("", format!("`{name}` needs one of `{}`", kinds())))?;
    let common: Common = node.read().map_err(in_file)?;
    if let Some((key, _)) = [
        ("timeout", common.timeout),
        ("stall_timeout", common.stall_timeout),
    ]
    .iter()
    .find(|(_, limit)| *limit == Some(Period::default()))
    {
        return Err(setup.error(
            key,
            "a job must be given some time; leave the key out for the default",
        ));
    }
    let mut zone = common.timezone.map(|zone| zone.0);
    // Not the trigger's zone: a new schedule must not cut the data anew.
    let partitioning = common
        .partition
        .map(|own| own.resolve(zone.clone()))
        .transpose()
        .map_err(|cause| in_file(node.error_at(&["partition", "start"], cause)))?;
    let trigger = node
        .get("trigger")
        .map_or(Ok(Trigger::default()), |trigger| {
            read_trigger(trigger, &mut zone)
        })
        .map_err(in_file)?;
    let zone = zone
        .or(partitioning.as_ref().map(|own| own.calendar.zone().clone()))
        .unwrap_or_default();
    let (inputs, wiring) = inputs::read(node).map_err(in_file)?;
    let handler = factory(&Setup::from(SetupParts {
        options,
        zone: &zone,
        ..parts
    }))?;
    let (description, mut counting) = (NodeTraits::from(handler.describe()), Counting::default());
    (counting.include, counting.exclude) = (
        common.include_completeness.map(|names| names.0),
        common.exclude_completeness.0,
    );
    (counting.lag, counting.is_asked) = (common.settling_lag, description.inputs.asks_completeness);
    let (tracks_deletions, stores_rows) = (
        common.deletion_tracking != Some(false),
        matches!(description.output.product, Product::Table(_)) && !description.jobs.is_view,
    );
    match &partitioning {
        Some(_) if !stores_rows => {
            return Err(setup.error("partition", format!("`{name}` stores no rows to partition")));
        }
        Some(own) if own.column.is_none() && !description.jobs.builds_partitions => {
            return Err(setup.error(
                "partition",
                format!(
                    "a {kind} cannot run once for each partition; name the `column` that puts a row in one"
                ),
            ));
        }
        _ if !tracks_deletions && !stores_rows => {
            return Err(setup.error(
                "deletion_tracking",
                format!(
                    "`{name}` stores no rows to keep; set this on a source or a model above it"
                ),
            ));
        }
        _ => {}
    }
    let handler_options = options
        .without(&description.logic.excluded_options)
        .canonical();
    Ok(Declared {
        signature: NodeSignature::new(
            kind.into(),
            identity(&description, parts.folder),
            Digest::of([&handler_options, description.logic.digest.as_str(), &wiring]),
            tracks_deletions && is_reproducible(&description, &inputs),
        ),
        name: name.into(),
        kind: kind.into(),
        logic: Digest::of(
            [
                parts.namespace,
                kind,
                &handler_options,
                &wiring,
                description.logic.digest.as_str(),
                &partitioning
                    .as_ref()
                    .map(Partitioning::stamp)
                    .unwrap_or_default(),
                if tracks_deletions { "" } else { "untracked" },
            ]
            .into_iter()
            .chain(description.logic.may_read_clock.then_some("clock")),
        ),
        inputs,
        partitioning,
        counting,
        tracks_deletions,
        handler,
        description,
        trigger,
        zone,
        paused: common.paused,
        limits: Limits {
            timeout: common.timeout,
            stall_timeout: common.stall_timeout,
            memory: common.memory.map(|bytes| bytes.0),
        },
    })
}

/// A schedule's zone is the node's too, unless the node names its own.
fn read_trigger(trigger: &Yaml, zone: &mut Option<Zone>) -> Result<Trigger, YamlError> {
    if trigger.text().is_some() {
        let hint = |fault: YamlError| {
            fault.with_hint("or a schedule such as `{ every: 6 hours }` or `{ cron: 0 6 * * * }`")
        };
        return Ok(match trigger.read().map_err(hint)? {
            NamedTrigger::AnyUpstream => Trigger::AnyUpstream,
            NamedTrigger::AllUpstreams => Trigger::AllUpstreams,
            NamedTrigger::Manual => Trigger::Manual,
        });
    }
    let options: ScheduleOptions = trigger.read()?;
    let own = options
        .timezone
        .map(|zone| zone.0)
        .or(zone.clone())
        .unwrap_or_default();
    zone.get_or_insert(own.clone());
    let at = |key| move |cause| trigger.error_at(&[key], cause);
    let schedule = match (options.every, options.anchor, options.cron) {
        (Some(interval), anchor, None) => {
            let anchor = anchor
                .map(|text| own.start_of(&text))
                .transpose()
                .map_err(|error| at("anchor")(error.to_string()))?;
            Schedule::every(interval, anchor, own).map_err(|error| at("every")(error.to_string()))
        }
        (None, None, Some(pattern)) => {
            Schedule::cron(&pattern, own).map_err(|error| at("cron")(error.to_string()))
        }
        _ => Err(at("")(
            "a schedule has either `every`, with an `anchor` if you wish, or `cron`".into(),
        )),
    };
    schedule.map(Trigger::Schedule)
}

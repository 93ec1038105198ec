//! One node of the project file: its handler, and the options that every node has.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_contract::{Digest, Parsed, Period};
use plimsoll_graph::{Gate, OnFailure, Tolerance, Trigger};
use plimsoll_invalidation::{Schedule, Zone};
use serde::Deserialize;

use super::settings::{Bytes, Limits};
use crate::yaml::{Fault, Yaml};
use crate::{Description, Handler, ProjectError, Registry, Setup, suggestion};

const KEYS: [&str; 7] = ["inputs", "trigger", "timezone", "paused", "timeout", "stall_timeout", "memory"];

/// A node as the project file declares it.
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) logic: Digest,
    pub(crate) inputs: BTreeMap<String, Option<Gate>>,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) description: Description,
    pub(crate) trigger: Trigger,
    pub(crate) zone: Zone,
    pub(crate) paused: bool,
    pub(crate) limits: Limits,
}

#[derive(Deserialize)]
struct Common {
    #[serde(default)]
    inputs: BTreeMap<String, InputOptions>,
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
struct InputOptions {
    /// Not an `Option`: a `gate:` whose body was lost must be an error, not an open door.
    #[serde(default, deserialize_with = "present")]
    gate: Option<GateOptions>,
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<GateOptions>, D::Error> {
    GateOptions::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateOptions {
    check: String,
    #[serde(default)]
    on_failure: Mode,
    tolerate: Option<Parsed<Tolerance>>,
}

impl GateOptions {
    fn into_gate(self) -> Result<Gate, String> {
        let mut gate = match (self.on_failure, self.tolerate) {
            (Mode::Block, _) => Gate::new(self.check, OnFailure::Block),
            (_, Some(_)) => return Err("only a gate with `on_failure: block` can tolerate failures".into()),
            (Mode::Quarantine, _) => Gate::new(self.check, OnFailure::Quarantine),
            (Mode::Warn, _) => Gate::new(self.check, OnFailure::Warn),
        };
        gate.tolerance = self.tolerate.map_or(gate.tolerance, |tolerance| tolerance.0);
        Ok(gate)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Block,
    Quarantine,
    Warn,
}

/// `setup.options` is the whole node.
pub(super) fn declare(name: &str, setup: Setup<'_>, registry: &Registry) -> Result<Declared, ProjectError> {
    let (node, mut found, in_file) =
        (setup.options, None::<(&str, _, _)>, |fault: Fault| fault.in_file(setup.file));
    for (key, options) in node.entries().map_err(in_file)? {
        let key = key.text().unwrap_or_default();
        match (registry.factories.get(key), found) {
            _ if KEYS.contains(&key) => {}
            (Some(factory), None) => found = Some((key, factory, options)),
            (Some(_), Some((first, ..))) => {
                return Err(setup.error(key, format!("`{name}` cannot be both a {first} and a {key}")));
            }
            (None, _) => {
                let known = registry.factories.keys().map(String::as_str).chain(KEYS);
                return Err(setup.error(key, format!("unknown key `{key}`; {}", suggestion(key, known))));
            }
        }
    }
    let kinds = || Vec::from_iter(registry.factories.keys().map(String::as_str)).join("`, `");
    let (kind, factory, options) =
        found.ok_or_else(|| setup.error("", format!("`{name}` needs one of `{}`", kinds())))?;
    let common: Common = node.read().map_err(in_file)?;
    if let Some((key, _)) = [("timeout", common.timeout), ("stall_timeout", common.stall_timeout)]
        .iter()
        .find(|(_, limit)| *limit == Some(Period::default()))
    {
        return Err(setup.error(key, "a job must be given some time; leave the key out for the default"));
    }
    let mut zone = common.timezone.map(|zone| zone.0);
    let trigger = node
        .get("trigger")
        .map_or(Ok(Trigger::default()), |trigger| read_trigger(trigger, &mut zone))
        .map_err(in_file)?;
    let (zone, mut inputs) = (zone.unwrap_or_default(), BTreeMap::new());
    for (dataset, options) in common.inputs {
        let fault = |cause| in_file(node.fault_at(&["inputs", &dataset, "gate", "tolerate"], cause));
        let gate = options.gate.map(GateOptions::into_gate).transpose().map_err(fault)?;
        inputs.insert(dataset, gate);
    }
    let handler = factory(&Setup { options, zone: &zone, ..setup })?;
    let description = handler.describe();
    let wiring = node.get("inputs").map(Yaml::canonical).unwrap_or_default();
    Ok(Declared {
        name: name.into(),
        kind: kind.into(),
        logic: Digest::of([
            setup.namespace,
            kind,
            &options.canonical_without(&description.tuning),
            &wiring,
            description.logic.as_str(),
        ]),
        inputs,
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
fn read_trigger(trigger: &Yaml, zone: &mut Option<Zone>) -> Result<Trigger, Fault> {
    if trigger.text().is_some() {
        let hint =
            |fault: Fault| fault.and("or a schedule such as `{ every: 6 hours }` or `{ cron: 0 6 * * * }`");
        return Ok(match trigger.read().map_err(hint)? {
            NamedTrigger::AnyUpstream => Trigger::AnyUpstream,
            NamedTrigger::AllUpstreams => Trigger::AllUpstreams,
            NamedTrigger::Manual => Trigger::Manual,
        });
    }
    let options: ScheduleOptions = trigger.read()?;
    let own = options.timezone.map(|zone| zone.0).or(zone.clone()).unwrap_or_default();
    zone.get_or_insert(own.clone());
    let at = |key| move |cause| trigger.fault_at(&[key], cause);
    let schedule = match (options.every, options.anchor, options.cron) {
        (Some(interval), anchor, None) => {
            let anchor = anchor.map(|text| own.start_of(&text)).transpose().map_err(at("anchor"))?;
            Schedule::every(interval, anchor, own).map_err(at("every"))
        }
        (None, None, Some(pattern)) => Schedule::cron(&pattern, own).map_err(at("cron")),
        _ => Err(at("")("a schedule has either `every`, with an `anchor` if you wish, or `cron`".into())),
    };
    schedule.map(Trigger::Schedule)
}

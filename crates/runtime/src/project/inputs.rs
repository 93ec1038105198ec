//! The options of a node's inputs.

use std::collections::BTreeMap;

use plimsoll_contract::Parsed;
use plimsoll_graph::{Gate, Input, OnFailure, Tolerance};
use plimsoll_handler::host::yaml::{Yaml, YamlError};
use plimsoll_invalidation::{Policy, Reach};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::OneOrMany;

/// These do not change what a node makes, so they are no part of its logic.
const NOT_LOGIC: [&str; 3] = ["invalidate", "open_period", "ungated"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InputOptions {
    /// Not an `Option`: a `gate:` whose body was lost must be an error, not an open door.
    #[serde(default, deserialize_with = "present")]
    gate: Option<GateOptions>,
    #[serde(default, rename = "partitions")]
    _partitions: IgnoredAny,
    invalidate: Option<Policy>,
    open_period: Option<OpenPeriod>,
    #[serde(default, rename = "completeness")]
    _completeness: IgnoredAny,
    #[serde(default)]
    initial_completeness: OneOrMany<String>,
    #[serde(default)]
    ungated: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OpenPeriod {
    Provisional,
    Wait,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NamedReach {
    Same,
    All,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Offsets {
    from: i32,
    #[serde(default)]
    to: i32,
}

/// A node's inputs by name, and text that changes with whatever bears on its result.
pub(super) fn read(node: &Yaml) -> Result<(BTreeMap<String, Input>, String), YamlError> {
    let (mut inputs, mut logic) = (BTreeMap::new(), BTreeMap::new());
    for (name, yaml) in node.get("inputs").map_or(Ok(&[][..]), Yaml::entries)? {
        let (name, options) = (
            name.text().unwrap_or_default(),
            yaml.read::<InputOptions>()?,
        );
        let gate = options.gate.map(GateOptions::into_gate).transpose();
        let mut input = Input::new(
            name,
            gate.map_err(|cause| yaml.error_at(&["gate", "tolerate"], cause))?,
        );
        (input.policy, input.waits_for_close) = (
            options.invalidate,
            options.open_period == Some(OpenPeriod::Wait),
        );
        input.is_meant_ungated = options.ungated;
        input.reach = yaml.get("partitions").map_or(Ok(input.reach), reach)?;
        (input.hold, input.initial_hold) = (
            yaml.get("completeness").map_or(Ok(None), hold)?,
            options.initial_completeness.0,
        );
        if yaml
            .entries()?
            .iter()
            .any(|(key, _)| !NOT_LOGIC.contains(&key.text().unwrap_or_default()))
        {
            logic.insert(
                name,
                format!("{name}{}", yaml.without(&NOT_LOGIC).canonical()),
            );
        }
        inputs.insert(name.into(), input);
    }
    Ok((inputs, logic.into_values().collect()))
}

fn reach(yaml: &Yaml) -> Result<Reach, YamlError> {
    if yaml.text().is_some() {
        return match yaml
            .read()
            .map_err(|fault| fault.with_hint("or a range such as `{ from: -6, to: 0 }`"))?
        {
            NamedReach::Same => Ok(Reach::Range(0, 0)),
            NamedReach::All => Ok(Reach::All),
        };
    }
    let Offsets { from, to } = yaml.read()?;
    match [from, to].map(i16::try_from) {
        [Ok(from), Ok(to)] if from <= to => Ok(Reach::Range(from, to)),
        [Ok(_), Ok(_)] => Err(yaml.error_at(
            &["from"],
            "`from` must not be after `to`; earlier partitions are negative".into(),
        )),
        _ => Err(yaml.error_at(
            &[],
            format!("a range reaches at most {} partitions either way", i16::MAX),
        )),
    }
}

fn hold(yaml: &Yaml) -> Result<Option<Vec<String>>, YamlError> {
    match yaml.text() {
        Some(_) => Ok(yaml
            .read::<bool>()
            .map_err(|fault| fault.with_hint("(datasets go in a list, such as `[orders]`)"))?
            .then(Vec::new)),
        None => yaml.read().map(Some),
    }
}

fn present<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<GateOptions>, D::Error> {
    GateOptions::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateOptions {
    check: String,
    #[serde(default)]
    on_failure: Mode,
    tolerate: Option<Parsed<Tolerance>>,
    #[serde(default)]
    keep_last_good: bool,
}

impl GateOptions {
    fn into_gate(self) -> Result<Gate, String> {
        let mut gate = match (self.on_failure, self.tolerate) {
            (Mode::Block, _) => Gate::new(self.check, OnFailure::Block),
            (_, Some(_)) => {
                return Err("only a gate with `on_failure: block` can tolerate failures".into());
            }
            (Mode::Quarantine, _) => Gate::new(self.check, OnFailure::Quarantine),
            (Mode::Warn, _) => Gate::new(self.check, OnFailure::Warn),
        };
        gate.tolerance = self
            .tolerate
            .map_or(gate.tolerance, |tolerance| tolerance.0);
        gate.keeps_last_good = self.keep_last_good;
        if gate.keeps_last_good && gate.on_failure != OnFailure::Quarantine {
            return Err("only a gate with `on_failure: quarantine` can `keep_last_good`".into());
        }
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

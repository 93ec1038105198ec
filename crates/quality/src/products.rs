//! Data products: versioned groups of checks, with their rule sets and instance spaces.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use plimsoll_contract::Revision;
use plimsoll_rdf::{MemoryGraph, Term};
use plimsoll_runtime::{OneOrMany, Project, Setup, suggestion};
use plimsoll_store::{Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::check::{Check, source};
use crate::historic::{Enqueued, enqueue};

pub(crate) const SECTION: &str = "data_products";

pub(crate) type DataProducts = BTreeMap<String, DataProduct>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DataProduct {
    version: String,
    #[serde(alias = "instance_space")]
    instance_spaces: Option<OneOrMany<String>>,
    rule_sets: BTreeMap<String, RuleSetOptions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSetOptions {
    version: String,
    shapes: OneOrMany<PathBuf>,
}

/// What a check takes from its data product.
#[derive(Clone)]
pub(crate) struct Membership {
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) instance_spaces: Option<Vec<String>>,
    pub(crate) files: Vec<PathBuf>,
    rule_sets: Vec<RuleSet>,
}

#[derive(Clone)]
pub(crate) struct RuleSet {
    pub(crate) id: String,
    pub(crate) version: String,
    /// The classes that its shapes target with some constraint.
    classes: BTreeSet<String>,
}

impl Membership {
    pub(crate) fn of(setup: &Setup<'_>, id: &str) -> Result<Self, String> {
        let products = setup.section::<DataProducts>(SECTION);
        let product = products
            .and_then(|products| products.get(id))
            .ok_or_else(|| {
                let known = products
                    .into_iter()
                    .flat_map(BTreeMap::keys)
                    .map(String::as_str);
                format!("there is no data product `{id}`; {}", suggestion(id, known))
            })?;
        let instance_spaces = product
            .instance_spaces
            .as_ref()
            .map(|spaces| spaces.0.clone());
        if product.rule_sets.is_empty() || instance_spaces.as_ref().is_some_and(Vec::is_empty) {
            return Err(format!(
                "`{id}` must have a rule set, and no empty list of instance spaces"
            ));
        }
        let (mut files, mut rule_sets) = (Vec::new(), Vec::new());
        for (id, options) in &product.rule_sets {
            let mut classes = BTreeSet::new();
            for file in options.shapes.0.iter().map(|file| setup.path(file)) {
                classes.extend(targeted(
                    &MemoryGraph::read(source(setup, &file)).map_err(|error| error.to_string())?,
                ));
                files.extend((!files.contains(&file)).then_some(file));
            }
            rule_sets.push(RuleSet {
                id: id.clone(),
                version: options.version.clone(),
                classes,
            });
        }
        Ok(Self {
            id: id.into(),
            version: product.version.clone(),
            instance_spaces,
            files,
            rule_sets,
        })
    }

    /// Of a product that is published elsewhere, and has given the check its rules.
    pub(crate) fn published(id: String, version: String) -> Self {
        Self {
            id,
            version,
            instance_spaces: None,
            files: Vec::new(),
            rule_sets: Vec::new(),
        }
    }

    /// The one that targets just this class, or else the first that targets it, or else the first.
    pub(crate) fn rule_set(&self, class: Option<&str>) -> Option<&RuleSet> {
        self.rule_sets.iter().min_by_key(|set| {
            match class.is_some_and(|class| set.classes.contains(class)) {
                true => u8::from(set.classes.len() > 1),
                false => 2,
            }
        })
    }

    pub(crate) fn rule_set_names(&self) -> impl Iterator<Item = String> {
        self.rule_sets
            .iter()
            .flat_map(|set| [set.id.clone(), set.version.clone()])
    }
}

/// The classes that a rule set's shapes target. A stub, which has a target and nothing else or is named as one, does not
/// count: it only lets other shapes refer to a class.
pub fn targeted(graph: &MemoryGraph) -> Vec<String> {
    let terms = graph.dictionary();
    let Some(target) = terms.get(Term::Iri("http://www.w3.org/ns/shacl#targetClass")) else {
        return Vec::new();
    };
    let is_stub = |shape| {
        let is_said = |predicate| {
            let iri = terms.term(predicate).text();
            predicate == target
                || iri == plimsoll_rdf::vocab::rdf::TYPE
                || ["#name", "#description", "#label", "#comment"]
                    .iter()
                    .any(|end| iri.ends_with(end))
        };
        terms.term(shape).text().ends_with("ExistenceShape")
            || graph
                .triples([Some(shape), None, None])
                .iter()
                .all(|triple| is_said(triple[1]))
    };
    let targets = graph
        .triples([None, Some(target), None])
        .into_iter()
        .filter(|triple| !is_stub(triple[0]));
    targets
        .map(|triple| terms.term(triple[2]).text().into())
        .collect()
}

/// The id of the data product that a check belongs to.
pub fn of<'a>(project: &'a Project, check: &str) -> Option<&'a str> {
    Some(&project.handler_as::<Check>(check)?.product.as_ref()?.id)
}

/// What syncing did for one data product.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// Its id.
    pub data_product: String,
    /// Its version.
    pub version: String,
    /// `deployed` or `skipped`.
    pub status: &'static str,
    /// `new_version`, `forced`, `up_to_date`, `no_checks`, or `changed_without_new_version`.
    pub reason: &'static str,
    /// What became of its checks' scans.
    #[serde(flatten)]
    pub scans: Enqueued,
}

/// Deploys each data product whose version is new, and queues a scan for each of its checks. With `force`, the others
/// are deployed again as they now are, and their checks go on from their standing verdicts without a scan.
///
/// # Errors
/// If the store fails.
pub fn sync(project: &Project, store: &dyn Store, force: bool) -> Result<Vec<Synced>, StoreError> {
    let (states, mut results) = (store.nodes(Revision::default())?, Vec::new());
    let declared = project
        .section::<DataProducts>(SECTION)
        .into_iter()
        .flatten()
        .map(|(id, own)| (id, &own.version));
    let published = project
        .dag()
        .nodes()
        .iter()
        .filter_map(|node| project.handler_as::<Check>(&node.name)?.product.as_ref());
    for (id, version) in
        BTreeMap::from_iter(declared.chain(published.map(|own| (&own.id, &own.version))))
    {
        let members = project
            .dag()
            .nodes()
            .iter()
            .filter(|node| of(project, &node.name) == Some(id));
        let (mut new, mut any, mut drifted) = (Vec::new(), false, false);
        for (node, mut release) in
            members.filter_map(|node| Some((node, node.scans.as_ref()?.release.clone()?)))
        {
            any = true;
            let deployed = states
                .get(&node.name)
                .and_then(|state| state.history.deployed.as_ref());
            match deployed.filter(|deployed| deployed.version == release.version) {
                None => new.push(node.name.clone()),
                Some(_) if force => release.forced = Some(node.logic.clone()),
                Some(deployed) => {
                    drifted |= deployed.rules != release.rules;
                    continue;
                }
            }
            store.deploy(&node.name, &release)?;
        }
        let (status, reason) = match (any, new.is_empty(), force, drifted) {
            (false, ..) => ("skipped", "no_checks"),
            (_, false, ..) => ("deployed", "new_version"),
            (_, _, true, _) => ("deployed", "forced"),
            (.., true) => ("skipped", "changed_without_new_version"),
            _ => ("skipped", "up_to_date"),
        };
        let scans = enqueue(project, store, &new, false)?;
        results.push(Synced {
            data_product: id.clone(),
            version: version.clone(),
            status,
            reason,
            scans,
        });
    }
    Ok(results)
}

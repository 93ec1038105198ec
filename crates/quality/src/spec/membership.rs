//! What a check takes from its data product.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use plimsoll_rdf::{MemoryGraph, Term};
use plimsoll_runtime::{OneOrMany, Setup, suggestion};
use serde::Deserialize;

use super::check::source;

pub(crate) const SECTION: &str = "data_products";

pub(crate) type DataProducts = BTreeMap<String, DataProduct>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DataProduct {
    pub(crate) version: String,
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

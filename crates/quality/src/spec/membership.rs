//! The `data_products` section of the project file, and what a check takes from its product.
//!
//! A *data product* is a versioned group of checks. It has *rule sets*, each a named and versioned
//! list of files of shapes. A check that names a product validates with all of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use plimsoll_handler::{OneOrMany, Setup, suggestion};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{MemoryGraph, ReadError, Term, TermId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::options::allow_singular_instance_space;
use super::shapes::rdf_source;

/// The top-level key under which the project file declares data products.
pub(crate) const SECTION: &str = "data_products";

const TARGET_CLASS: &str = "http://www.w3.org/ns/shacl#targetClass";
/// The endings of the predicates that only describe a shape, and constrain nothing.
const DESCRIPTIVE_PREDICATES: [&str; 4] = ["#name", "#description", "#label", "#comment"];

/// The project's data products, keyed by id.
pub(crate) type DataProducts = BTreeMap<String, DataProduct>;

/// A versioned group of checks that share their shapes and instance spaces.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "product", transform = allow_singular_instance_space)]
pub(crate) struct DataProduct {
    /// The product's version. Deploying a new version starts a scan for each of its checks.
    pub(crate) version: String,
    /// The instance spaces whose rows are checked. The default is all.
    #[serde(alias = "instance_space")]
    instance_spaces: Option<OneOrMany<String>>,
    /// The product's rule sets, keyed by id.
    rule_sets: BTreeMap<String, RuleSetOptions>,
}

/// A versioned list of files of shapes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct RuleSetOptions {
    /// The version that records name.
    version: String,
    /// Files of SHACL shapes.
    shapes: OneOrMany<PathBuf>,
}

/// What a check takes from its data product.
#[derive(Clone)]
pub(crate) struct Membership {
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) instance_spaces: Option<Vec<String>>,
    /// The files of all the rule sets, each once.
    pub(crate) files: Vec<PathBuf>,
    rule_sets: Vec<RuleSet>,
}

/// One of a product's rule sets.
#[derive(Clone)]
pub(super) struct RuleSet {
    pub(super) id: String,
    pub(super) version: String,
    /// The classes that its shapes target with some constraint.
    classes: BTreeSet<String>,
}

/// Why a check cannot use the data product that it names.
#[derive(Debug, thiserror::Error)]
pub(super) enum MembershipError {
    #[error("there is no data product `{id}`; {hint}")]
    Unknown { id: String, hint: String },
    #[error("`{id}` must have a rule set, and no empty list of instance spaces")]
    Empty { id: String },
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl Membership {
    /// Looks up a product of the project file, and reads its rule sets.
    pub(super) fn load(setup: &Setup<'_>, id: &str) -> Result<Self, MembershipError> {
        let products = setup.section::<DataProducts>(SECTION);
        let Some(product) = products.and_then(|products| products.get(id)) else {
            let known = products.into_iter().flat_map(BTreeMap::keys);
            return Err(MembershipError::Unknown {
                id: id.into(),
                hint: suggestion(id, known.map(String::as_str)),
            });
        };
        let instance_spaces = product.instance_spaces.clone().map(|spaces| spaces.0);
        if product.rule_sets.is_empty() || instance_spaces.as_ref().is_some_and(Vec::is_empty) {
            return Err(MembershipError::Empty { id: id.into() });
        }

        let mut files = Vec::new();
        let mut rule_sets = Vec::new();
        for (rule_set_id, options) in &product.rule_sets {
            let mut classes = BTreeSet::new();
            for file in &options.shapes.0 {
                let path = setup.path(file);
                let graph = MemoryGraph::read(rdf_source(setup, &path))?;
                classes.extend(targeted_classes(&graph));
                if !files.contains(&path) {
                    files.push(path);
                }
            }
            rule_sets.push(RuleSet {
                id: rule_set_id.clone(),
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

    /// Creates the membership of a product that is published outside the project file. The check
    /// has been given that product's shapes already.
    pub(super) fn published(id: String, version: String) -> Self {
        Self {
            id,
            version,
            instance_spaces: None,
            files: Vec::new(),
            rule_sets: Vec::new(),
        }
    }

    /// Returns the rule set to name in the records of a class's rows: the first that targets only
    /// this class, or else the first that targets it among others, or else the first of all.
    pub(super) fn rule_set(&self, class: Option<&str>) -> Option<&RuleSet> {
        let has_class = |set: &&RuleSet| class.is_some_and(|class| set.classes.contains(class));
        let mut targeting = self.rule_sets.iter().filter(has_class);
        let dedicated = targeting.clone().find(|set| set.classes.len() == 1);
        dedicated.or(targeting.next()).or(self.rule_sets.first())
    }

    /// Returns the id and then the version of each rule set, for a digest.
    pub(crate) fn rule_set_names(&self) -> impl Iterator<Item = String> {
        self.rule_sets
            .iter()
            .flat_map(|set| [set.id.clone(), set.version.clone()])
    }
}

/// Returns the classes that a graph of shapes targets.
///
/// A stub does not count, since it only lets other shapes refer to a class. A stub is a shape that
/// has a target and no constraint, or whose name ends in `ExistenceShape`.
pub fn targeted_classes(graph: &MemoryGraph) -> Vec<String> {
    let terms = graph.dictionary();
    let Some(target_class) = terms.get(Term::Iri(TARGET_CLASS)) else {
        return Vec::new();
    };
    let mut classes = Vec::new();
    for [shape, _, class] in graph.triples([None, Some(target_class), None]) {
        if !is_stub(graph, shape) {
            classes.push(terms.term(class).text().into());
        }
    }
    classes
}

fn is_stub(graph: &MemoryGraph, shape: TermId) -> bool {
    let text = |id| graph.dictionary().term(id).text();
    if text(shape).ends_with("ExistenceShape") {
        return true;
    }
    let triples = graph.triples([Some(shape), None, None]);
    triples
        .iter()
        .all(|&[_, predicate, _]| constrains_nothing(text(predicate)))
}

fn constrains_nothing(predicate: &str) -> bool {
    let mut endings = DESCRIPTIVE_PREDICATES.iter();
    predicate == TARGET_CLASS
        || predicate == rdf::TYPE
        || endings.any(|ending| predicate.ends_with(ending))
}

//! The views and rule sets of published data products.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use plimsoll_contract::JobError;
use plimsoll_quality::products::targeted;
use plimsoll_rdf::{MemoryGraph, Source};
use serde::Deserialize;

use crate::catalog::{Catalog, Question, Reference};
use crate::view::{ViewId, verify};

/// Stands for every data product.
const ALL: &str = "*";

#[derive(Deserialize)]
struct Version {
    version: String,
    status: Option<String>,
    #[serde(default)]
    views: Vec<Member>,
    quality: Option<Quality>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    #[serde(flatten)]
    view: ViewId,
    instance_spaces: Option<InstanceSpaces>,
}

#[derive(Deserialize)]
struct InstanceSpaces {
    #[serde(default)]
    read: Vec<String>,
}

#[derive(Deserialize)]
struct Quality {
    #[serde(default)]
    rules: Vec<Reference>,
}

/// A view, as a data product has it.
pub(super) struct Published {
    pub(super) view: ViewId,
    pub(super) product: (String, String),
    pub(super) spaces: Vec<String>,
    /// Those that are bound to it. Its records name the first.
    pub(super) rule_sets: Vec<Reference>,
    /// Why a rule set that may be about it cannot be read.
    pub(super) fault: Option<String>,
}

pub(crate) struct Skipped {
    pub(crate) id: String,
    pub(crate) version: Option<String>,
    pub(crate) reason: &'static str,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.reason {
            "no_released_version" => "CDF has no such published version of it",
            "no_quality_rules" => "it has no rule sets",
            _ => "its rule sets target none of its views",
        };
        write!(f, "the data product `{}` gives no check: {cause}", self.id)
    }
}

#[derive(Default)]
pub(super) struct Products {
    pub(super) views: Vec<Published>,
    pub(super) skipped: Vec<Skipped>,
    /// A warning for each view that gets no check, of a product that has some.
    pub(super) unchecked: Vec<String>,
}

/// `followed` has each product's version, or `None` for its highest that is published.
pub(super) fn gather(
    followed: &BTreeMap<String, Option<String>>,
    catalog: &mut Catalog,
) -> Result<Products, JobError> {
    let (mut followed, mut products) = (followed.clone(), Products::default());
    if followed.remove(ALL).is_some() {
        for id in catalog
            .get::<Vec<String>>(Question::Products)?
            .into_iter()
            .flatten()
        {
            followed.entry(id).or_default();
        }
    }
    for (id, pinned) in followed {
        verify("data product", &id).map_err(JobError::permanent)?;
        let versions = catalog
            .get::<Vec<Version>>(Question::Product(id.clone()))?
            .into_iter()
            .flatten();
        let is_wanted = |own: &Version| {
            pinned
                .as_ref()
                .map_or(own.status.as_deref() == Some("published"), |pinned| {
                    *pinned == own.version
                })
        };
        let numbers = |own: &Version| {
            Vec::from_iter(own.version.split('.').map(|part| part.parse::<u32>().ok()))
        };
        let Some(Version {
            version,
            views,
            quality,
            ..
        }) = versions.filter(is_wanted).max_by_key(numbers)
        else {
            products.skipped.push(Skipped {
                id,
                version: pinned,
                reason: "no_released_version",
            });
            continue;
        };
        let (references, mut sets, mut fault) = (
            quality.map(|own| own.rules).unwrap_or_default(),
            Vec::new(),
            None,
        );
        for reference in &references {
            let name = format!(
                "the rule set {} {}",
                reference.external_id, reference.version
            );
            let graph = catalog
                .rules(std::slice::from_ref(reference))?
                .and_then(|text| {
                    MemoryGraph::read(Source::turtle(name, &text))
                        .map_err(|error| error.to_string())
                });
            match graph {
                Ok(graph) => sets.push((reference, BTreeSet::from_iter(targeted(&graph)))),
                Err(cause) => fault = Some(cause),
            }
        }
        // One that is about a single view goes first.
        sets.sort_by_key(|(_, classes)| classes.len() > 1);
        let (before, mut unbound) = (products.views.len(), Vec::new());
        for Member {
            view,
            instance_spaces,
        } in views
        {
            let rule_sets = Vec::from_iter(
                sets.iter()
                    .filter(|(_, classes)| classes.contains(&view.class()))
                    .map(|own| own.0.clone()),
            );
            let spaces = instance_spaces
                .map(|own| own.read)
                .filter(|own| !own.is_empty())
                .unwrap_or_else(|| vec![view.space.clone()]);
            if rule_sets.is_empty() && fault.is_none() {
                unbound.push(format!(
                    "no rule set of the data product `{id}` targets {view}, so that is not checked"
                ));
            } else {
                products.views.push(Published {
                    view,
                    product: (id.clone(), version.clone()),
                    spaces,
                    rule_sets,
                    fault: fault.clone(),
                });
            }
        }
        if products.views.len() > before {
            products.unchecked.append(&mut unbound);
        } else {
            products.skipped.push(Skipped {
                id,
                version: Some(version),
                reason: if references.is_empty() {
                    "no_quality_rules"
                } else {
                    "no_workflows"
                },
            });
        }
    }
    Ok(products)
}

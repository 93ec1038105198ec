//! Finds the views of published data products, and the rule sets that apply to each.
//!
//! A version of a *data product* in Cognite Data Fusion (CDF) lists views and rule sets, but does
//! not pair them. A rule set applies to a view if one of its shapes targets the view's class.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use plimsoll_contract::JobError;
use plimsoll_quality::products::targeted_classes;
use plimsoll_rdf::{MemoryGraph, Source};
use serde::Deserialize;

use crate::catalog::{Catalog, Query};
use crate::identifier::validate_identifier;
use crate::rules::{CheckError, RuleSetId};
use crate::view::ViewId;

/// This id stands for every data product.
const ALL_PRODUCTS: &str = "*";

/// The views to check, from the data products that the project follows.
#[derive(Default)]
pub(super) struct Products {
    pub(super) views: Vec<PublishedView>,
    pub(super) skipped: Vec<SkippedProduct>,
    /// A warning for each view that gets no check, in a product that has some checks.
    pub(super) warnings: Vec<String>,
}

/// A view of a data product.
pub(super) struct PublishedView {
    pub(super) view: ViewId,
    pub(super) product_id: String,
    pub(super) product_version: String,
    pub(super) spaces: Vec<String>,
    /// The rule sets that target the view. Its records name the first.
    pub(super) rule_sets: Vec<RuleSetId>,
    /// Why a rule set of the product cannot be read. That rule set may be about this view.
    pub(super) rules_error: Option<CheckError>,
}

/// A data product from which no check can be made. It is displayed as a warning.
pub(crate) struct SkippedProduct {
    pub(crate) id: String,
    pub(crate) version: Option<String>,
    pub(crate) reason: SkipReason,
}

#[derive(Clone, Copy)]
pub(crate) enum SkipReason {
    NotPublished,
    NoRuleSets,
    NoViewTargeted,
}

impl SkipReason {
    /// Returns the word that `cognite-data-quality` has for this reason.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::NotPublished => "no_released_version",
            Self::NoRuleSets => "no_quality_rules",
            Self::NoViewTargeted => "no_workflows",
        }
    }
}

impl fmt::Display for SkippedProduct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.reason {
            SkipReason::NotPublished => "CDF has no such published version of it",
            SkipReason::NoRuleSets => "it has no rule sets",
            SkipReason::NoViewTargeted => "its rule sets target none of its views",
        };
        write!(f, "the data product `{}` gives no check: {cause}", self.id)
    }
}

/// Reads data products from the catalog.
///
/// `followed` maps each id to a version, or to `None` for the highest version that is published.
pub(super) fn resolve(
    mut followed: BTreeMap<String, Option<String>>,
    catalog: &mut Catalog,
) -> Result<Products, JobError> {
    if followed.remove(ALL_PRODUCTS).is_some() {
        let all_ids: Vec<String> = catalog.get(Query::Products)?.unwrap_or_default();
        for id in all_ids {
            followed.entry(id).or_default();
        }
    }

    let mut products = Products::default();
    for (id, pinned) in followed {
        validate_identifier("data product", &id).map_err(JobError::permanent)?;
        let versions = catalog.get(Query::Product(id.clone()))?.unwrap_or_default();
        match choose_version(versions, pinned.as_deref()) {
            Some(version) => products.add(id, version, catalog)?,
            None => products.skipped.push(SkippedProduct {
                id,
                version: pinned,
                reason: SkipReason::NotPublished,
            }),
        }
    }
    Ok(products)
}

fn choose_version(versions: Vec<ProductVersion>, pinned: Option<&str>) -> Option<ProductVersion> {
    let is_candidate = |candidate: &ProductVersion| match pinned {
        Some(pinned) => candidate.version == pinned,
        None => candidate.status.as_deref() == Some("published"),
    };
    versions
        .into_iter()
        .filter(is_candidate)
        .max_by_key(ProductVersion::numbers)
}

impl Products {
    fn add(
        &mut self,
        id: String,
        product: ProductVersion,
        catalog: &mut Catalog,
    ) -> Result<(), JobError> {
        let rule_sets = product
            .quality
            .map(|quality| quality.rules)
            .unwrap_or_default();
        let targets = Targets::read(&rule_sets, catalog)?;

        let mut views = Vec::new();
        let mut warnings = Vec::new();
        for member in product.views {
            let view_rule_sets = targets.rule_sets_for(&member.view);
            if view_rule_sets.is_empty() && targets.error.is_none() {
                warnings.push(format!(
                    "no rule set of the data product `{id}` targets {}, so that is not checked",
                    member.view
                ));
                continue;
            }
            views.push(PublishedView {
                spaces: member.spaces(),
                view: member.view,
                product_id: id.clone(),
                product_version: product.version.clone(),
                rule_sets: view_rule_sets,
                rules_error: targets.error.clone(),
            });
        }

        if !views.is_empty() {
            self.views.append(&mut views);
            self.warnings.append(&mut warnings);
            return Ok(());
        }
        let reason = if rule_sets.is_empty() {
            SkipReason::NoRuleSets
        } else {
            SkipReason::NoViewTargeted
        };
        self.skipped.push(SkippedProduct {
            id,
            version: Some(product.version),
            reason,
        });
        Ok(())
    }
}

/// The classes that each rule set of a data product targets.
#[derive(Default)]
struct Targets {
    /// Each rule set with its classes. Those that target a single class come first.
    classes: Vec<(RuleSetId, BTreeSet<String>)>,
    /// The error of the last rule set that cannot be read.
    error: Option<CheckError>,
}

impl Targets {
    fn read(rule_sets: &[RuleSetId], catalog: &mut Catalog) -> Result<Self, JobError> {
        let mut targets = Self::default();
        for rule_set in rule_sets {
            let turtle = catalog.turtle(std::slice::from_ref(rule_set))?;
            match turtle.and_then(|text| parse_targeted_classes(rule_set, &text)) {
                Ok(classes) => targets.classes.push((rule_set.clone(), classes)),
                Err(error) => targets.error = Some(error),
            }
        }
        targets
            .classes
            .sort_by_key(|(_, classes)| classes.len() > 1);
        Ok(targets)
    }

    fn rule_sets_for(&self, view: &ViewId) -> Vec<RuleSetId> {
        let class = view.class();
        self.classes
            .iter()
            .filter(|(_, classes)| classes.contains(&class))
            .map(|(rule_set, _)| rule_set.clone())
            .collect()
    }
}

fn parse_targeted_classes(
    rule_set: &RuleSetId,
    turtle: &str,
) -> Result<BTreeSet<String>, CheckError> {
    let name = format!("the rule set {} {}", rule_set.external_id, rule_set.version);
    let graph = MemoryGraph::read(Source::turtle(name, turtle)).map_err(Arc::new)?;
    Ok(targeted_classes(&graph).into_iter().collect())
}

/// A version of a data product, as CDF's API gives it.
#[derive(Deserialize)]
struct ProductVersion {
    version: String,
    status: Option<String>,
    #[serde(default)]
    views: Vec<Member>,
    quality: Option<Quality>,
}

impl ProductVersion {
    /// Returns the parts of the version, for sorting. A part that is no number sorts first.
    fn numbers(&self) -> Vec<Option<u32>> {
        self.version
            .split('.')
            .map(|part| part.parse().ok())
            .collect()
    }
}

/// A view that a data product lists.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    #[serde(flatten)]
    view: ViewId,
    instance_spaces: Option<InstanceSpaces>,
}

impl Member {
    /// Returns the spaces of the instances to check. The default is the view's space.
    fn spaces(&self) -> Vec<String> {
        match &self.instance_spaces {
            Some(spaces) if !spaces.read.is_empty() => spaces.read.clone(),
            _ => vec![self.view.space.clone()],
        }
    }
}

#[derive(Deserialize)]
struct InstanceSpaces {
    #[serde(default)]
    read: Vec<String>,
}

#[derive(Deserialize)]
struct Quality {
    #[serde(default)]
    rules: Vec<RuleSetId>,
}

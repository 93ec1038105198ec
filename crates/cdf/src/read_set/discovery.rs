//! Finds the views that some shapes read, by following relations from the checked views.
//!
//! In Cognite Data Fusion (CDF), a *direct relation* is a property that refers to a node, and a
//! *reverse relation* follows one backwards. The *footprint* of the shapes says how they find the
//! nodes that they read.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobError, suggestion};
use plimsoll_quality::binding::BASE;
use plimsoll_shacl::{Footprint, Shapes};

use super::mentions::{ViewIri, is_defined_by_shapes};
use crate::catalog::{Catalog, Query};
use crate::view::{Property, Through, View, ViewId};

/// A search through the definitions of views.
pub(super) struct Discovery<'a> {
    checked: &'a [View],
    footprint: &'a Footprint,
    /// The names of the classes and properties that the shapes mention, by view.
    mentioned: BTreeMap<ViewName, BTreeSet<String>>,
    /// The views whose relations are still to be followed.
    pending: Vec<View>,

    /// The views that have been looked up. One that CDF lacks is `None`.
    pub(super) views: BTreeMap<ViewName, Option<View>>,
    pub(super) direct_relations: Vec<(ViewId, String)>,
    pub(super) reverse_relations: Vec<ReverseRelation>,
    /// Whether some relation may lead to a checked view.
    pub(super) may_lead_back: bool,
}

/// Names a view as an IRI does, without a version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ViewName {
    space: String,
    external_id: String,
}

impl From<&ViewId> for ViewName {
    fn from(id: &ViewId) -> Self {
        Self {
            space: id.space.clone(),
            external_id: id.external_id.clone(),
        }
    }
}

pub(super) struct ReverseRelation {
    pub(super) iri: String,
    /// The view that has the direct relation.
    pub(super) target: ViewId,
    pub(super) through: Through,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(
        checked: &'a [View],
        mentioned_iris: &BTreeSet<String>,
        footprint: &'a Footprint,
    ) -> Self {
        let mut mentioned = BTreeMap::<ViewName, BTreeSet<String>>::new();
        for iri in mentioned_iris.iter().filter_map(|iri| ViewIri::parse(iri)) {
            let view = ViewName {
                space: iri.space.into(),
                external_id: iri.view.into(),
            };
            mentioned.entry(view).or_default().insert(iri.name.into());
        }

        let views = checked
            .iter()
            .map(|view| (ViewName::from(&view.id), Some(view.clone())))
            .collect();
        Self {
            checked,
            footprint,
            mentioned,
            pending: checked.to_vec(),
            views,
            direct_relations: Vec::new(),
            reverse_relations: Vec::new(),
            may_lead_back: false,
        }
    }

    /// Looks up every view that the shapes mention or that their relations lead to.
    pub(super) fn run(
        &mut self,
        configured: &[ViewId],
        catalog: &mut Catalog,
    ) -> Result<(), JobError> {
        loop {
            // Relations go first, since a relation names the version of its target.
            while let Some(view) = self.pending.pop() {
                self.follow_relations(&view, catalog)?;
            }

            let mut names = self.mentioned.keys();
            let Some(name) = names.find(|name| !self.views.contains_key(name)) else {
                return Ok(());
            };
            let view = look_up_by_name(name, configured, catalog)?;
            self.pending.extend(view.clone());
            self.views.insert(name.clone(), view);
        }
    }

    fn follow_relations(&mut self, view: &View, catalog: &mut Catalog) -> Result<(), JobError> {
        let mentioned = self.mentioned.get(&ViewName::from(&view.id));
        let mentioned = mentioned.cloned().unwrap_or_default();
        let may_follow_any = self.footprint.has_wildcard
            && self.footprint.is_unanchored
            && self.checked.iter().any(|checked| checked.id == view.id);

        for (name, property) in &view.properties {
            let is_followed = if property.is_direct_relation() {
                may_follow_any || mentioned.contains(name)
            } else {
                property.through.is_some() && mentioned.contains(name)
            };
            if is_followed {
                self.follow_relation(&view.id, name, property, catalog)?;
            }
        }
        Ok(())
    }

    fn follow_relation(
        &mut self,
        view: &ViewId,
        name: &str,
        property: &Property,
        catalog: &mut Catalog,
    ) -> Result<(), JobError> {
        if property.is_direct_relation() {
            self.direct_relations.push((view.clone(), name.into()));
        }
        let Some(target) = property.target() else {
            // A relation with no declared target may lead anywhere.
            self.may_lead_back = true;
            return Ok(());
        };
        let target_name = ViewName::from(&target);
        let is_target = |checked: &View| ViewName::from(&checked.id) == target_name;
        self.may_lead_back |= self.checked.iter().any(is_target);

        let is_target_read = self.footprint.has_wildcard
            || property.through.is_some()
            || self.mentioned.contains_key(&target_name);
        if !is_target_read {
            return Ok(());
        }
        if let Entry::Vacant(entry) = self.views.entry(target_name) {
            let definition = catalog.view(&target)?;
            self.pending.extend(definition.clone());
            entry.insert(definition);
        }
        if let Some(through) = &property.through {
            self.reverse_relations.push(ReverseRelation {
                iri: view.property_iri(name),
                target,
                through: through.clone(),
            });
        }
        Ok(())
    }

    /// Warns of the views and properties that the shapes mention and CDF lacks.
    pub(super) fn warnings(&self, shapes: &Shapes) -> Vec<String> {
        let mut warnings = Vec::new();
        for (view_name, names) in &self.mentioned {
            let ViewName { space, external_id } = view_name;
            // The shapes may use a view's namespace for their shapes and inferred properties too.
            let is_meant_for_cdf = |name: &String| {
                !is_defined_by_shapes(shapes, &format!("{BASE}{space}/{external_id}/{name}"))
            };
            let Some(Some(view)) = self.views.get(view_name) else {
                if names.iter().any(is_meant_for_cdf) {
                    warnings.push(format!(
                        "the shapes name `{space}/{external_id}`, which is not a view"
                    ));
                }
                continue;
            };

            for name in names {
                let is_in_view = name == external_id || view.properties.contains_key(name);
                if is_in_view || is_defined_by_shapes(shapes, &view.id.property_iri(name)) {
                    continue;
                }
                let hint = suggestion(name, view.properties.keys().map(String::as_str));
                warnings.push(format!(
                    "the shapes name `{name}`, which is not a property of {}; {hint}",
                    view.id
                ));
            }
        }
        warnings
    }
}

/// Returns the configured version of a view, or else its latest.
fn look_up_by_name(
    name: &ViewName,
    configured: &[ViewId],
    catalog: &mut Catalog,
) -> Result<Option<View>, JobError> {
    if let Some(id) = configured.iter().find(|id| ViewName::from(*id) == *name) {
        return catalog.view(id);
    }
    let query = Query::Versions(name.space.clone(), name.external_id.clone());
    let versions: Vec<View> = catalog.get(query)?.unwrap_or_default();
    Ok(versions.into_iter().max_by_key(|view| view.created_time))
}

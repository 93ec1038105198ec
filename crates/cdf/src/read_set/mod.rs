//! Works out which other instances the shapes of a checked view can read.
//!
//! A shape may follow a relation into another view, or count edges. Those instances must be loaded
//! too, or the verdict would be wrong. Where it is unsure, this analysis includes more.
//!
//! In Cognite Data Fusion (CDF), an *instance* is a node or an edge, and a *view* is a versioned
//! set of its properties. A *direct relation* is a property that refers to a node, and a *reverse
//! relation* follows one backwards.

mod discovery;
mod mentions;

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::JobError;
use plimsoll_records::Instance;
use plimsoll_shacl::Shapes;

use self::discovery::{Discovery, ViewName};
use self::mentions::{ViewIri, is_class_required, mentioned_iris};
use crate::catalog::Catalog;
use crate::view::{View, ViewId};

/// What some shapes can read, apart from the instance that they validate.
#[derive(Default)]
pub(crate) struct ReadSet {
    /// The views to load. A checked view is among them if a relation may lead back to it.
    pub(crate) views: Vec<View>,
    /// The direct relations that the shapes name, each as its view and its name there.
    pub(crate) relations: Vec<(ViewId, String)>,
    /// The IRI of each reverse relation, with that of the direct relation that it inverts.
    pub(crate) inverses: BTreeMap<String, String>,
    /// The IRIs of the direct relations that may be followed backwards.
    pub(crate) backward: BTreeSet<String>,
    /// Whether the shapes may read an instance that no relation leads to.
    pub(crate) is_unanchored: bool,
    /// The types of the edges that the shapes count.
    pub(crate) edge_types: Vec<Instance>,
    /// A warning for each view or property that the shapes name and CDF lacks.
    pub(crate) warnings: Vec<String>,
}

impl ReadSet {
    /// Analyses the shapes that apply to the instances of the `checked` views.
    ///
    /// An IRI names no version of its view. So the version is the one that a relation leads to,
    /// or else the one in `configured`, or else the latest.
    pub(crate) fn analyze(
        shapes: &Shapes,
        checked: &[View],
        configured: &[ViewId],
        catalog: &mut Catalog,
    ) -> Result<Self, JobError> {
        let mentioned = mentioned_iris(shapes, checked);
        let footprint = shapes.footprint();
        let mut discovery = Discovery::new(checked, &mentioned, &footprint);
        discovery.run(configured, catalog)?;

        let mut read_set = Self {
            relations: std::mem::take(&mut discovery.direct_relations),
            edge_types: counted_edge_types(shapes, checked),
            warnings: discovery.warnings(shapes),
            ..Self::default()
        };
        read_set.add_reverse_relations(&discovery);
        read_set.relations.sort();
        read_set.relations.dedup();

        // A relation that is declared to lead elsewhere may still lead to a node that is in the
        // checked view too. That matters if the shapes ask for that view's class.
        let is_required = |view: &View| is_class_required(shapes, &view.id.class());
        let may_lead_back = discovery.may_lead_back
            || (!read_set.relations.is_empty() && checked.iter().any(is_required));
        for view in discovery.views.into_values().flatten() {
            let is_checked = checked.iter().any(|checked| checked.id == view.id);
            if may_lead_back || !is_checked {
                read_set.views.push(view);
            }
        }

        // The footprint also covers other views' shapes and rule results, which are left out.
        for iri in footprint.backward {
            let is_view_property = mentioned.contains(&iri) && ViewIri::parse(&iri).is_some();
            if is_view_property && !read_set.inverses.contains_key(&iri) {
                read_set.backward.insert(iri);
            }
        }
        let only_relations_go_backward = read_set.backward.is_subset(&read_set.relation_iris());
        read_set.is_unanchored = footprint.is_unanchored || !only_relations_go_backward;
        read_set
            .backward
            .extend(read_set.inverses.values().cloned());
        Ok(read_set)
    }

    pub(crate) fn relation_iris(&self) -> BTreeSet<String> {
        let relations = self.relations.iter();
        relations
            .map(|(view, name)| view.property_iri(name))
            .collect()
    }

    /// Resolves each reverse relation to the direct relation that it inverts.
    fn add_reverse_relations(&mut self, discovery: &Discovery<'_>) {
        for reverse in &discovery.reverse_relations {
            let Some(Some(view)) = discovery.views.get(&ViewName::from(&reverse.target)) else {
                continue;
            };
            let name = view.relation_name(&reverse.through);
            self.inverses
                .insert(reverse.iri.clone(), view.id.property_iri(name));
            self.relations.push((view.id.clone(), name.into()));
        }
    }
}

fn counted_edge_types(shapes: &Shapes, checked: &[View]) -> Vec<Instance> {
    let mut edge_types = Vec::new();
    for view in checked {
        for edge_type in &shapes.reach(Some(&view.id.class())).edge_types {
            if let Some((space, external_id)) = edge_type.split_once('/') {
                edge_types.push(Instance {
                    space: space.into(),
                    external_id: external_id.into(),
                });
            }
        }
    }
    edge_types
}

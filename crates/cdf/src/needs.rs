//! Which other instances a view's shapes can read. It errs on the side of more.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::JobError;
use plimsoll_quality::binding::BASE;
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Term, TermId};
use plimsoll_records::Instance;
use plimsoll_runtime::suggestion;
use plimsoll_shacl::Shapes;

use crate::catalog::{Catalog, Question};
use crate::view::{View, ViewId, verify};

const SH: &str = "http://www.w3.org/ns/shacl#";
/// It looks like a view's, and holds only `dq:dimension`.
const DIMENSIONS: &str = "http://purl.org/cognite/cdf_dq/DataQuality/";

#[derive(Default)]
pub(crate) struct Needs {
    /// A checked view is among them if a relation may lead to it.
    pub(crate) views: Vec<View>,
    /// The direct relations that the shapes name, each with its view.
    pub(crate) relations: Vec<(ViewId, String)>,
    pub(crate) inverses: BTreeMap<String, String>,
    /// Those of them, by IRI, that may be followed backwards.
    pub(crate) backward: BTreeSet<String>,
    /// Whether the shapes may read an instance that no relation leads to.
    pub(crate) is_unanchored: bool,
    pub(crate) edge_types: Vec<Instance>,
    pub(crate) warnings: Vec<String>,
}

/// The space, the view and the name in the IRI of a class or a property.
fn split(iri: &str) -> Option<[&str; 3]> {
    let parts: [&str; 3] = Vec::from_iter(iri.strip_prefix(BASE)?.split('/'))
        .try_into()
        .ok()?;
    (!iri.starts_with(DIMENSIONS) && parts.iter().all(|part| verify("", part).is_ok()))
        .then_some(parts)
}

impl Needs {
    /// An IRI names no version. So a view is taken as a relation names it, or else as one of `configured`, or else at its latest.
    pub(crate) fn of(
        shapes: &Shapes,
        own: &[View],
        configured: &[ViewId],
        catalog: &mut Catalog,
    ) -> Result<Self, JobError> {
        let (mentioned, footprint, mut needs) =
            (mentions(shapes, own), shapes.footprint(), Self::default());
        let mut wanted = BTreeMap::<[String; 2], BTreeSet<String>>::new();
        for [space, view, name] in mentioned.iter().filter_map(|iri| split(iri)) {
            wanted
                .entry([space, view].map(String::from))
                .or_default()
                .insert(name.into());
        }
        let key = |id: &ViewId| [id.space.clone(), id.external_id.clone()];
        let mut found =
            BTreeMap::from_iter(own.iter().map(|view| (key(&view.id), Some(view.clone()))));
        let (mut waiting, mut reverse, mut may_return) = (own.to_vec(), Vec::new(), false);
        loop {
            while let Some(view) = waiting.pop() {
                let mut names = wanted.get(&key(&view.id)).cloned().unwrap_or_default();
                if footprint.has_wildcard
                    && footprint.is_unanchored
                    && own.iter().any(|own| own.id == view.id)
                {
                    names.extend(
                        view.properties
                            .iter()
                            .filter(|(_, own)| own.is_direct())
                            .map(|(name, _)| name.clone()),
                    );
                }
                for (name, property) in view.properties.iter().filter(|(name, own)| {
                    names.contains(*name) && (own.is_direct() || own.through.is_some())
                }) {
                    let target = property.target();
                    may_return |= target
                        .as_ref()
                        .is_none_or(|id| own.iter().any(|view| key(&view.id) == key(id)));
                    needs.relations.extend(
                        property
                            .is_direct()
                            .then(|| (view.id.clone(), name.clone())),
                    );
                    let Some(id) = target.filter(|id| {
                        footprint.has_wildcard
                            || property.through.is_some()
                            || wanted.contains_key(&key(id))
                    }) else {
                        continue;
                    };
                    if let Entry::Vacant(entry) = found.entry(key(&id)) {
                        waiting.extend(
                            entry
                                .insert(catalog.get(Question::View(id.clone()))?)
                                .clone(),
                        );
                    }
                    reverse.extend(
                        property
                            .through
                            .clone()
                            .map(|through| (view.id.vocabulary() + name, key(&id), through)),
                    );
                }
            }
            let Some(next @ [space, name]) = wanted.keys().find(|own| !found.contains_key(*own))
            else {
                break;
            };
            let view: Option<View> = match configured.iter().find(|id| key(id) == *next) {
                Some(id) => catalog.get(Question::View(id.clone()))?,
                None => catalog
                    .get::<Vec<View>>(Question::Versions(space.clone(), name.clone()))?
                    .into_iter()
                    .flatten()
                    .max_by_key(|own| own.created_time),
            };
            waiting.extend(view.clone());
            found.insert(next.clone(), view);
        }
        for (iri, view, through) in reverse
            .iter()
            .filter_map(|(iri, other, through)| Some((iri, found.get(other)?.as_ref()?, through)))
        {
            needs
                .inverses
                .insert(iri.clone(), view.id.vocabulary() + view.name_of(through));
            needs
                .relations
                .push((view.id.clone(), view.name_of(through).into()));
        }
        for (id @ [space, name], names) in &wanted {
            let Some(view) = &found[id] else {
                let is_meant = names
                    .iter()
                    .any(|own| !is_own_word(shapes, &format!("{BASE}{space}/{name}/{own}")));
                needs.warnings.extend(
                    is_meant.then(|| format!("the shapes name `{space}/{name}`, which is no view")),
                );
                continue;
            };
            let strays = names.iter().filter(|&own| {
                own != name
                    && !view.properties.contains_key(own)
                    && !is_own_word(shapes, &(view.id.vocabulary() + own))
            });
            let hint =
                |stray: &String| suggestion(stray, view.properties.keys().map(String::as_str));
            needs.warnings.extend(strays.map(|stray| {
                format!(
                    "the shapes name `{stray}`, which is no property of {}; {}",
                    view.id,
                    hint(stray)
                )
            }));
        }
        // A relation that is declared to lead elsewhere may lead to a node that is in the checked view too.
        may_return |= !needs.relations.is_empty()
            && own.iter().any(|view| is_required(shapes, &view.id.class()));
        needs.views = found
            .into_values()
            .flatten()
            .filter(|view| may_return || own.iter().all(|own| own.id != view.id))
            .collect();
        for reach in own.iter().map(|view| shapes.reach(Some(&view.id.class()))) {
            let types = reach
                .edge_types
                .iter()
                .filter_map(|own| own.split_once('/'));
            needs.edge_types.extend(types.map(|(space, id)| Instance {
                space: space.into(),
                external_id: id.into(),
            }));
        }
        let relations = BTreeSet::from_iter(
            needs
                .relations
                .iter()
                .map(|(view, name)| view.vocabulary() + name),
        );
        // Those of other views' shapes, and of rule results, are no concern of these.
        needs.backward = footprint
            .backward
            .into_iter()
            .filter(|iri| {
                mentioned.contains(iri) && split(iri).is_some() && !needs.inverses.contains_key(iri)
            })
            .collect();
        needs.is_unanchored = footprint.is_unanchored || !needs.backward.is_subset(&relations);
        needs.backward.extend(needs.inverses.values().cloned());
        needs.relations.sort();
        needs.relations.dedup();
        Ok(needs)
    }
}

/// Whether it names a shape, or something that a rule infers.
fn is_own_word(shapes: &Shapes, iri: &str) -> bool {
    let node = shapes.graph().dictionary().get(Term::Iri(iri));
    node.is_some_and(|node| !shapes.graph().triples([Some(node), None, None]).is_empty())
        || shapes
            .rule_info()
            .is_ok_and(|rules| rules.predicates.contains(iri))
}

/// Whether a constraint or a query asks for the class.
fn is_required(shapes: &Shapes, class: &str) -> bool {
    let (graph, name) = (shapes.graph(), class.rsplit('/').next().unwrap_or(class));
    graph
        .triples([None; 3])
        .into_iter()
        .map(|triple| triple.map(|id| graph.dictionary().term(id)))
        .any(
            |[_, predicate, object]| match predicate.text().strip_prefix(SH) {
                Some("select" | "ask" | "construct") => names(object.text(), name),
                Some("targetClass") => false,
                _ => object == Term::Iri(class),
            },
        )
}

/// Whether a query has an IRI or a prefixed name that ends so.
fn names(query: &str, local: &str) -> bool {
    let is_whole = |at: usize| {
        query[..at].ends_with([':', '/'])
            && !query[at + local.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
    };
    query.match_indices(local).any(|(at, _)| is_whole(at))
}

/// The IRIs in the shapes that may apply to these views' instances, in all that those lead to, and in their queries.
fn mentions(shapes: &Shapes, own: &[View]) -> BTreeSet<String> {
    let (graph, terms, classes) = (
        shapes.graph(),
        shapes.graph().dictionary(),
        Vec::from_iter(own.iter().map(|view| view.id.class())),
    );
    let is_class = |id: TermId| {
        classes
            .iter()
            .any(|class| terms.term(id) == Term::Iri(class))
    };
    let start = |[subject, predicate, object]: [TermId; 3]| match terms
        .term(predicate)
        .text()
        .strip_prefix(SH)
    {
        Some("targetClass") => is_class(object).then_some(subject),
        Some(name) if name.starts_with("target") || ["rule", "parameter"].contains(&name) => {
            Some(subject)
        }
        _ if terms.term(predicate).text() == rdf::TYPE
            && terms.term(object).text().ends_with("SPARQLFunction") =>
        {
            Some(subject)
        }
        _ => is_class(subject).then_some(subject),
    };
    let (mut waiting, mut seen, mut queries) = (
        Vec::from_iter(graph.triples([None; 3]).into_iter().filter_map(start)),
        BTreeSet::new(),
        Vec::new(),
    );
    while let Some(node) = waiting.pop() {
        for [_, predicate, object] in graph.triples([Some(node), None, None]) {
            if matches!(
                terms.term(predicate).text().strip_prefix(SH),
                Some("select" | "ask" | "construct")
            ) {
                queries.push(terms.term(object).text());
            }
            waiting.extend(seen.insert(object).then_some(object));
        }
    }
    let data = seen
        .into_iter()
        .map(|id| terms.term(id))
        .filter(Term::is_iri)
        .map(|own| own.text().to_owned());
    let asked = shapes
        .vocabulary()
        .map(String::from)
        .chain(shapes.target_classes());
    data.chain(asked.filter(|iri| {
        split(iri).is_some_and(|[.., name]| queries.iter().any(|query| names(query, name)))
    }))
    .collect()
}

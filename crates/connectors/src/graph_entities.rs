//! Cuts an RDF graph into entities, so that a dataset can store it as rows.
//!
//! An entity is a subject, with its triples and those of the blank nodes that only it leads to.
//! Its row has two cells: its key, and its triples as N-Triples.
//!
//! A blank node is labelled by a digest of its triples, not by the label in the file, so a file
//! that is written again gives the same rows. A blank node that several triples lead to, or none,
//! is a separate entity. The subject at which an entity starts is its *root*.

use std::collections::hash_map::Entry;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Digest, JobError, Row};
use plimsoll_rdf::{Dictionary, GraphBuilder, TermId, Triple};

/// Hands `put` the key and the row of each entity. The labels of blank nodes are unique to
/// `dataset`.
pub(crate) fn for_each_entity(
    graph: &GraphBuilder,
    dataset: &str,
    mut put: impl FnMut(String, Row) -> Result<(), JobError>,
) -> Result<(), JobError> {
    let mut triples = graph.triples().to_vec();
    triples.sort_unstable();
    triples.dedup();
    let mut cutter = Cutter {
        terms: graph.dictionary(),
        triples: &triples,
        digests: HashMap::default(),
        labels: HashMap::default(),
    };

    let all_terms = cutter.terms.ids();
    let blanks: Vec<TermId> = all_terms.filter(|&id| cutter.is_blank(id)).collect();
    for &blank in &blanks {
        cutter.compute_digests(blank);
    }
    let blank_roots = cutter.blank_roots(&blanks);
    cutter.label_roots(&blank_roots, dataset);

    for root in cutter.named_subjects().into_iter().chain(blank_roots) {
        let key = match cutter.labels.get(&root) {
            Some(label) => label.clone(),
            None => cutter.terms.term(root).text().into(),
        };
        let text = cutter.entity_text(root, &Digest::from_parts([dataset, &key]));
        if !text.is_empty() {
            let row = [Some(key.as_str()), Some(&text)].into_iter().collect();
            put(key, row)?;
        }
    }
    Ok(())
}

/// Labels the blank nodes of one graph, and writes its entities.
struct Cutter<'a> {
    terms: &'a Dictionary,
    /// The graph's triples, sorted and without duplicates.
    triples: &'a [Triple],
    /// For each blank node, a digest of its predicates and objects.
    digests: HashMap<TermId, Digest>,
    /// The new labels of the blank nodes that are entities, and of those within the entities that
    /// have been written.
    labels: HashMap<TermId, String>,
}

/// A predicate and an object of some subject. The order of the fields is the order of sorting.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Property {
    predicate: String,
    /// The object as N-Triples, or its digest if it is a blank node.
    object_text: String,
    object: TermId,
}

/// A step of a depth-first walk through blank nodes.
enum Step {
    Enter(TermId),
    /// The blank nodes that this one leads to have their digests.
    Leave(TermId),
}

impl<'a> Cutter<'a> {
    fn is_blank(&self, id: TermId) -> bool {
        self.terms.term(id).is_blank()
    }

    /// Returns each subject that is not a blank node.
    fn named_subjects(&self) -> Vec<TermId> {
        self.triples
            .chunk_by(|left, right| left[0] == right[0])
            .map(|same_subject| same_subject[0][0])
            .filter(|&subject| !self.is_blank(subject))
            .collect()
    }

    fn triples_about(&self, subject: TermId) -> &'a [Triple] {
        let start = self.triples.partition_point(|triple| triple[0] < subject);
        let rest = &self.triples[start..];
        &rest[..rest.partition_point(|triple| triple[0] == subject)]
    }

    /// Returns a node's properties, in an order that does not depend on the file's blank labels.
    fn sorted_properties(&self, subject: TermId) -> Vec<Property> {
        let triples = self.triples_about(subject);
        let mut properties = Vec::with_capacity(triples.len());
        for &[_, predicate, object] in triples {
            let object_text = if self.is_blank(object) {
                format!("_{}", self.digests.get(&object).map_or("", Digest::as_str))
            } else {
                self.terms.term(object).to_string()
            };
            properties.push(Property {
                predicate: self.terms.term(predicate).to_string(),
                object_text,
                object,
            });
        }
        properties.sort_unstable();
        properties
    }

    /// Computes the digest of a blank node, and of all that it leads to. It does not recurse, since
    /// an RDF list is a chain of blank nodes of any length.
    fn compute_digests(&mut self, start: TermId) {
        let mut steps = vec![Step::Enter(start)];
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(node) => {
                    let Entry::Vacant(entry) = self.digests.entry(node) else {
                        continue;
                    };
                    // This stands in for the node's digest if a cycle leads back to it.
                    entry.insert(Digest::default());
                    steps.push(Step::Leave(node));
                    for &[_, _, object] in self.triples_about(node) {
                        if self.is_blank(object) {
                            steps.push(Step::Enter(object));
                        }
                    }
                }
                Step::Leave(node) => {
                    let properties = self.sorted_properties(node).into_iter();
                    let texts =
                        properties.flat_map(|property| [property.predicate, property.object_text]);
                    self.digests.insert(node, Digest::from_parts(texts));
                }
            }
        }
    }

    /// Returns the blank nodes that are separate entities.
    fn blank_roots(&self, blanks: &[TermId]) -> Vec<TermId> {
        // For each blank object, its subject if exactly one triple leads to it.
        let mut parents = HashMap::<TermId, Option<TermId>>::default();
        for &[subject, _, object] in self.triples {
            if self.is_blank(object) {
                parents
                    .entry(object)
                    .and_modify(|parent| *parent = None)
                    .or_insert(Some(subject));
            }
        }
        let only_parent = |node: TermId| parents.get(&node).copied().flatten();

        let mut roots = blanks.to_vec();
        roots.retain(|&blank| only_parent(blank).is_none());

        // A cycle that nothing else leads to needs one of its nodes as a root.
        let mut visited = HashSet::default();
        for &blank in blanks {
            let mut path = HashSet::default();
            let mut next = Some(blank);
            while let Some(node) = next {
                if !visited.insert(node) {
                    if path.contains(&node) {
                        roots.push(node);
                    }
                    break;
                }
                path.insert(node);
                next = only_parent(node);
            }
        }
        roots
    }

    /// Labels the blank nodes that are entities, and numbers those that have the same triples.
    /// These labels have no `_` after their `_:`, unlike those within an entity.
    fn label_roots(&mut self, roots: &[TermId], dataset: &str) {
        let mut twin_counts = HashMap::<Digest, usize>::default();
        for &root in roots {
            let digest = Digest::from_parts([dataset, self.digests[&root].as_str()]);
            let twin_count = twin_counts.entry(digest.clone()).or_default();
            let label = format!("_:b{:.24}n{twin_count}", digest.as_str());
            *twin_count += 1;
            self.labels.insert(root, label);
        }
    }

    /// Returns the triples of the entity at `root` as N-Triples, and gives its blank nodes labels
    /// that are derived from `key_digest`.
    fn entity_text(&mut self, root: TermId, key_digest: &Digest) -> String {
        let mut text = String::new();
        let mut pending = vec![root];
        let mut blank_count = 0;
        while let Some(node) = pending.pop() {
            let subject = match self.labels.get(&node) {
                Some(label) => label.clone(),
                None => self.terms.term(node).to_string(),
            };
            for property in self.sorted_properties(node) {
                if self.is_blank(property.object) && !self.labels.contains_key(&property.object) {
                    blank_count += 1;
                    let label = format!("_:b{:.24}_{blank_count}", key_digest.as_str());
                    self.labels.insert(property.object, label);
                    pending.push(property.object);
                }
                let label = self.labels.get(&property.object);
                let object = label.unwrap_or(&property.object_text);
                // Writing to a string cannot fail.
                let _ = writeln!(text, "{subject} {} {object} .", property.predicate);
            }
        }
        text
    }
}

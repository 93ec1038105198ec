//! Cuts a graph into entities: each subject with its blank nodes.
//!
//! A blank node is named by what it says, so a file that is written again gives the same rows. One that several
//! triples lead to, or none, is an entity of its own.

use std::collections::hash_map::Entry;
use std::fmt::Write;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Digest, JobError, Row};
use plimsoll_rdf::{Dictionary, GraphBuilder, TermId, Triple};

/// Hands `put` each key and row. Blank nodes are those of `dataset` alone.
pub(crate) fn entities(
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
        names: HashMap::default(),
    };
    let blanks = Vec::from_iter(cutter.terms.ids().filter(|&id| cutter.is_blank(id)));
    blanks.iter().for_each(|&blank| cutter.digest(blank));
    let subjects = triples
        .chunk_by(|a, b| a[0] == b[0])
        .map(|own| own[0][0])
        .filter(|&id| !cutter.is_blank(id));
    let roots = Vec::from_iter(subjects);
    let apart = cutter.name_apart(&blanks, dataset);
    for root in roots.into_iter().chain(apart) {
        let key = cutter
            .names
            .get(&root)
            .cloned()
            .unwrap_or_else(|| cutter.terms.term(root).text().into());
        let text = cutter.describe(root, &Digest::of([dataset, &key]));
        if !text.is_empty() {
            let row = [Some(key.as_str()), Some(&text)].into_iter().collect();
            put(key, row)?;
        }
    }
    Ok(())
}

struct Cutter<'a> {
    terms: &'a Dictionary,
    /// In order.
    triples: &'a [Triple],
    /// Of what each blank node says.
    digests: HashMap<TermId, Digest>,
    /// Of the blank nodes that are entities, and of those within the entities so far.
    names: HashMap<TermId, String>,
}

impl<'a> Cutter<'a> {
    fn is_blank(&self, id: TermId) -> bool {
        self.terms.term(id).is_blank()
    }

    fn about(&self, subject: TermId) -> &'a [Triple] {
        let rest = &self.triples[self.triples.partition_point(|own| own[0] < subject)..];
        &rest[..rest.partition_point(|own| own[0] == subject)]
    }

    /// A node's predicates and objects, in an order that its labels have no part in.
    fn sorted(&self, subject: TermId) -> Vec<(String, String, TermId)> {
        let object = |id| match self.is_blank(id) {
            true => format!("_{}", self.digests.get(&id).map_or("", Digest::as_str)),
            false => self.terms.term(id).to_string(),
        };
        let mut all = Vec::from_iter(
            self.about(subject)
                .iter()
                .map(|&[_, p, o]| (self.terms.term(p).to_string(), object(o), o)),
        );
        all.sort_unstable();
        all
    }

    /// Without recursion, since a list may be of any length.
    fn digest(&mut self, start: TermId) {
        let mut waiting = vec![(start, false)];
        while let Some((node, is_ready)) = waiting.pop() {
            if is_ready {
                self.digests.insert(
                    node,
                    Digest::of(self.sorted(node).into_iter().flat_map(|(p, o, _)| [p, o])),
                );
            } else if let Entry::Vacant(entry) = self.digests.entry(node) {
                // It stands for the node in a cycle.
                entry.insert(Digest::default());
                waiting.push((node, true));
                waiting.extend(
                    self.about(node)
                        .iter()
                        .filter(|own| self.is_blank(own[2]))
                        .map(|own| (own[2], false)),
                );
            }
        }
    }

    /// Names the blank nodes that are entities, and returns them. Their labels have no `_`.
    fn name_apart(&mut self, blanks: &[TermId], dataset: &str) -> Vec<TermId> {
        let mut parents = HashMap::<TermId, Option<TermId>>::default();
        for &[subject, _, object] in self.triples.iter().filter(|own| self.is_blank(own[2])) {
            parents
                .entry(object)
                .and_modify(|only| *only = None)
                .or_insert(Some(subject));
        }
        let mut apart = Vec::from_iter(
            blanks
                .iter()
                .copied()
                .filter(|blank| parents.get(blank).is_none_or(Option::is_none)),
        );
        // A ring that nothing else leads to needs one of its nodes to stand apart.
        let mut seen = HashSet::default();
        for &blank in blanks {
            let (mut path, mut at) = (HashSet::default(), Some(blank));
            while let Some(node) = at.filter(|&node| seen.insert(node)) {
                path.insert(node);
                at = parents.get(&node).copied().flatten();
            }
            apart.extend(at.filter(|node| path.contains(node)));
        }
        let mut twins = HashMap::<Digest, usize>::default();
        for &blank in &apart {
            let digest = Digest::of([dataset, self.digests[&blank].as_str()]);
            let count = twins
                .entry(digest.clone())
                .and_modify(|count| *count += 1)
                .or_default();
            self.names
                .insert(blank, format!("_:b{:.24}n{count}", digest.as_str()));
        }
        apart
    }

    /// The entity's triples as N-Triples.
    fn describe(&mut self, root: TermId, entity: &Digest) -> String {
        let (mut text, mut waiting, mut count) = (String::new(), vec![root], 0);
        while let Some(node) = waiting.pop() {
            let subject = self
                .names
                .get(&node)
                .cloned()
                .unwrap_or_else(|| self.terms.term(node).to_string());
            for (predicate, written, object) in self.sorted(node) {
                if self.is_blank(object) && !self.names.contains_key(&object) {
                    count += 1;
                    self.names
                        .insert(object, format!("_:b{:.24}_{count}", entity.as_str()));
                    waiting.push(object);
                }
                // Writing to a string cannot fail.
                let _ = writeln!(
                    text,
                    "{subject} {predicate} {} .",
                    self.names.get(&object).unwrap_or(&written)
                );
            }
        }
        text
    }
}

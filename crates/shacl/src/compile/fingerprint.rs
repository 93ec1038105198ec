//! Tells constraints apart by what they say, since a blank node's label changes when its file is edited.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{TermId, Triple};

use super::Reader;

/// A constraint, or a named shape, is told by its first so many triples.
const MAX_TRIPLES: usize = 10_000;
/// Named shapes are followed so far, which also ends a cycle.
const MAX_DEPTH: u8 = 8;
const START: u64 = 0xCBF2_9CE4_8422_2325;
const WORDING: [&str; 3] = ["message", "name", "description"];
/// The parameters whose values are part of the constraint, even where they have names.
const NESTING: [&str; 9] = [
    "and",
    "memberShape",
    "node",
    "not",
    "or",
    "property",
    "qualifiedValueShape",
    "sparql",
    "xone",
];
/// The parameters that others beside them complete.
const COMPANIONS: [(&str, &[&str]); 4] = [
    ("closed", &["ignoredProperties"]),
    ("pattern", &["flags"]),
    (
        "qualifiedMaxCount",
        &["qualifiedValueShape", "qualifiedValueShapesDisjoint"],
    ),
    (
        "qualifiedMinCount",
        &["qualifiedValueShape", "qualifiedValueShapesDisjoint"],
    ),
];

/// FNV-1a, from `seed`.
fn mix(seed: u64, text: &str) -> u64 {
    text.bytes().chain([0xFF]).fold(seed, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3)
    })
}

/// Keeps those of the named shapes, by how much further each was followed.
#[derive(Default)]
pub(super) struct Fingerprints(HashMap<(TermId, u8), u64>);

impl Fingerprints {
    pub(super) fn of(&mut self, reader: &Reader<'_>, origin: Triple, component: &str) -> u64 {
        let companions = COMPANIONS
            .iter()
            .filter(|(name, _)| reader.local(origin[1]) == Some(name));
        let companions = companions
            .flat_map(|(_, names)| *names)
            .flat_map(|name| reader.all(origin[0], name));
        self.sum(
            reader,
            mix(START, component),
            [origin].into_iter().chain(companions),
            MAX_DEPTH,
        )
    }

    fn named(&mut self, reader: &Reader<'_>, shape: TermId, depth: u8) -> u64 {
        if let Some(&known) = self.0.get(&(shape, depth)) {
            return known;
        }
        // Its labels and its axioms say nothing of what conforms.
        let said = said(reader, shape)
            .filter(|triple| reader.local(triple[1]).is_some() || is_cell(reader, triple));
        let sum = self.sum(reader, START, said, depth);
        *self.0.entry((shape, depth)).or_insert(sum)
    }

    /// Over each triple that leads on through blank nodes and shapes, of a hash of the way there.
    fn sum(
        &mut self,
        reader: &Reader<'_>,
        start: u64,
        first: impl Iterator<Item = Triple>,
        depth: u8,
    ) -> u64 {
        let (mut sum, mut seen) = (0_u64, HashSet::default());
        let mut waiting = VecDeque::from_iter(first.map(|own| (start, own, is_cell(reader, &own))));
        for _ in 0..MAX_TRIPLES {
            let Some((way, [_, predicate, object], lists_shapes)) = waiting.pop_front() else {
                break;
            };
            let (way, term) = (mix(way, reader.term(predicate).text()), reader.term(object));
            let nests = reader
                .local(predicate)
                .map_or(lists_shapes, |name| NESTING.contains(&name));
            if term.is_iri() || term.is_literal() {
                let inner = if nests && depth > 0 {
                    self.named(reader, object, depth - 1)
                } else {
                    0
                };
                sum = sum.wrapping_add(mix(way ^ inner, &term.to_string()));
            } else if seen.insert(object) {
                waiting.extend(
                    said(reader, object).map(|own| (way, own, nests && is_cell(reader, &own))),
                );
            }
        }
        sum
    }
}

fn said(reader: &Reader<'_>, node: TermId) -> impl Iterator<Item = Triple> {
    let all = reader.graph.triples([Some(node), None, None]).into_iter();
    all.filter(|triple| {
        reader
            .local(triple[1])
            .is_none_or(|name| !WORDING.contains(&name))
    })
}

fn is_cell(reader: &Reader<'_>, triple: &Triple) -> bool {
    [rdf::FIRST, rdf::REST].contains(&reader.term(triple[1]).text())
}

//! Computes the fingerprint of a constraint: a hash of what the constraint says.
//!
//! Most shapes are blank nodes, whose labels change when their file is edited. So a constraint is
//! identified by its content instead. **Users store fingerprints, so any change to what is hashed
//! here, including the constants, breaks their stored findings and acceptances.**
//!
//! The computation walks from the triple that declares the constraint through blank nodes, until
//! it reaches IRIs and literals. Each of those is hashed together with the predicates that led to
//! it. The fingerprint is the sum of those hashes, so it does not depend on the order of triples.
//! An IRI that names a nested shape also contributes a hash of that shape's content.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{TermId, Triple};

use super::ShapesReader;
use crate::triple::TripleExt;

/// The number of triples after which the walk of one constraint or named shape stops.
const MAX_TRIPLES: usize = 10_000;

/// The number of levels to which named shapes are followed. This limit also ends any cycle.
const MAX_DEPTH: u8 = 8;

const FNV_OFFSET_BASIS: u64 = 0xCBF2_9CE4_8422_2325;
const FNV_PRIME: u64 = 0x0100_0000_01B3;

/// The byte that is hashed after each text, to keep texts apart. It never occurs in UTF-8.
const TEXT_TERMINATOR: u8 = 0xFF;

/// The properties that only word a constraint for people, and so are not hashed.
const WORDING_PROPERTIES: [&str; 3] = ["message", "name", "description"];

/// The parameters whose values are part of the constraint, even if those values have IRIs.
const NESTING_PARAMETERS: [&str; 9] = [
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

/// Computes fingerprints, and caches the hashes of named shapes between them.
#[derive(Default)]
pub(super) struct Fingerprinter {
    /// The hash of each named shape, keyed by the shape and the depth that was left for it.
    named_shapes: HashMap<(TermId, u8), u64>,
}

/// A triple that the walk has reached, and has not hashed yet.
struct PendingTriple {
    triple: Triple,
    /// The hash of the predicates that led to the triple's subject.
    prefix_hash: u64,
    /// Whether the triple belongs to an RDF list whose members are nested shapes.
    is_in_shape_list: bool,
}

impl Fingerprinter {
    /// Returns the fingerprint of the constraint of `component` that the triple `origin` declares.
    pub(super) fn fingerprint(
        &mut self,
        reader: &ShapesReader<'_>,
        origin: Triple,
        component: &str,
    ) -> u64 {
        let mut triples = vec![origin];
        for companion in companion_parameters(reader.sh_name(origin.predicate())) {
            triples.extend(reader.triples(origin.subject(), companion));
        }
        let seed = hash_text(FNV_OFFSET_BASIS, component);
        self.hash_triples(reader, seed, triples, MAX_DEPTH)
    }

    fn hash_named_shape(&mut self, reader: &ShapesReader<'_>, shape: TermId, depth: u8) -> u64 {
        if let Some(&hash) = self.named_shapes.get(&(shape, depth)) {
            return hash;
        }
        // Other triples, such as labels and OWL axioms, do not affect what conforms to the shape.
        let mut triples = content_triples(reader, shape);
        triples.retain(|&triple| {
            reader.sh_name(triple.predicate()).is_some() || is_list_triple(reader, triple)
        });

        let hash = self.hash_triples(reader, FNV_OFFSET_BASIS, triples, depth);
        self.named_shapes.insert((shape, depth), hash);
        hash
    }

    /// Walks breadth-first from `triples`, and sums the hashes of the IRIs and literals that it
    /// reaches. Named shapes are followed for `depth` more levels.
    fn hash_triples(
        &mut self,
        reader: &ShapesReader<'_>,
        seed: u64,
        triples: Vec<Triple>,
        depth: u8,
    ) -> u64 {
        let mut queue = VecDeque::new();
        for triple in triples {
            queue.push_back(PendingTriple {
                triple,
                prefix_hash: seed,
                is_in_shape_list: is_list_triple(reader, triple),
            });
        }

        let mut sum = 0_u64;
        let mut seen = HashSet::default();
        for _ in 0..MAX_TRIPLES {
            let Some(pending) = queue.pop_front() else {
                break;
            };
            let [_, predicate, object] = pending.triple;
            let mut hash = hash_text(pending.prefix_hash, reader.term(predicate).text());
            let leads_to_shape = match reader.sh_name(predicate) {
                Some(parameter) => NESTING_PARAMETERS.contains(&parameter),
                None => pending.is_in_shape_list,
            };

            let term = reader.term(object);
            if term.is_iri() || term.is_literal() {
                if leads_to_shape && depth > 0 {
                    hash ^= self.hash_named_shape(reader, object, depth - 1);
                }
                sum = sum.wrapping_add(hash_text(hash, &term.to_string()));
            } else if seen.insert(object) {
                for triple in content_triples(reader, object) {
                    queue.push_back(PendingTriple {
                        triple,
                        prefix_hash: hash,
                        is_in_shape_list: leads_to_shape && is_list_triple(reader, triple),
                    });
                }
            }
        }
        sum
    }
}

/// Returns the other parameters of a shape that are part of the constraint of `parameter`.
fn companion_parameters(parameter: Option<&str>) -> &'static [&'static str] {
    match parameter {
        Some("closed") => &["ignoredProperties"],
        Some("pattern") => &["flags"],
        Some("qualifiedMaxCount" | "qualifiedMinCount") => {
            &["qualifiedValueShape", "qualifiedValueShapesDisjoint"]
        }
        _ => &[],
    }
}

/// Returns the triples about `node`, except for those that only give its wording.
fn content_triples(reader: &ShapesReader<'_>, node: TermId) -> Vec<Triple> {
    let mut triples = reader.triples_about(node);
    triples.retain(|triple| match reader.sh_name(triple.predicate()) {
        Some(name) => !WORDING_PROPERTIES.contains(&name),
        None => true,
    });
    triples
}

fn is_list_triple(reader: &ShapesReader<'_>, triple: Triple) -> bool {
    let predicate = reader.term(triple.predicate()).text();
    predicate == rdf::FIRST || predicate == rdf::REST
}

/// Continues the 64-bit FNV-1a hash `seed` over `text`.
fn hash_text(seed: u64, text: &str) -> u64 {
    let mut hash = seed;
    for byte in text.bytes().chain([TEXT_TERMINATOR]) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
    }
    hash
}

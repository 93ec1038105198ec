//! Tells constraints apart by what they say, since a blank node's label changes when its file is edited.

use foldhash::HashSet;
use plimsoll_rdf::Triple;

use super::Reader;

/// A constraint is told by its first so many triples.
const MAX_TRIPLES: usize = 10_000;
const WORDING: [&str; 3] = ["message", "name", "description"];

/// FNV-1a, from `seed`.
fn mix(seed: u64, text: &str) -> u64 {
    text.bytes()
        .chain([0xFF])
        .fold(seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3))
}

/// The sum, over each triple that leads on through blank nodes, of a hash of the way there.
pub(super) fn of(reader: &Reader<'_>, origin: Triple, component: &str) -> u64 {
    let (mut sum, mut seen) = (0_u64, HashSet::default());
    let mut waiting = std::collections::VecDeque::from([(mix(0xCBF2_9CE4_8422_2325, component), origin)]);
    for _ in 0..MAX_TRIPLES {
        let Some((way, [_, predicate, object])) = waiting.pop_front() else { break };
        let (way, term) = (mix(way, reader.term(predicate).text()), reader.term(object));
        if term.is_iri() || term.is_literal() {
            sum = sum.wrapping_add(mix(way, &term.to_string()));
        } else if seen.insert(object) {
            let said = reader.graph.triples([Some(object), None, None]).into_iter();
            let said =
                said.filter(|triple| reader.local(triple[1]).is_none_or(|name| !WORDING.contains(&name)));
            waiting.extend(said.map(|triple| (way, triple)));
        }
    }
    sum
}

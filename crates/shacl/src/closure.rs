//! The transitive closure of a relation between terms, such as `rdfs:subClassOf`.

use foldhash::HashSet;
use plimsoll_rdf::TermId;

/// Returns `start` and every node that `successors` leads to from it, in breadth-first order.
///
/// Each node appears once, so the relation may have cycles.
pub(crate) fn transitive_closure(
    start: TermId,
    mut successors: impl FnMut(TermId) -> Vec<TermId>,
) -> Vec<TermId> {
    let mut found = vec![start];
    let mut seen = HashSet::default();
    seen.insert(start);

    let mut next_index = 0;
    while let Some(&node) = found.get(next_index) {
        for successor in successors(node) {
            if seen.insert(successor) {
                found.push(successor);
            }
        }
        next_index += 1;
    }
    found
}

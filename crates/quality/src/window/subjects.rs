//! The part of a window that RDF datasets fill. An entity there is a subject with its blank nodes.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_contract::Entity;
use plimsoll_rdf::{Pattern, Term, TermId, Triple};

use super::Window;
use crate::reads;

/// In order.
type Triples = Rc<[Triple]>;
/// With whether they are all.
type Referrers = (Rc<[Triple]>, bool);

#[derive(Default)]
pub(super) struct Subjects {
    /// By table and subject. `None` for what is known to be no entity.
    entities: RefCell<HashMap<(usize, TermId), Option<Triples>>>,
    /// The table and entity of each blank node that is within one. Nothing else leads to such a node.
    owners: RefCell<HashMap<TermId, (usize, TermId)>>,
    /// By predicate and object.
    referrers: RefCell<HashMap<(Option<TermId>, TermId), Referrers>>,
    /// By blank node, the triple that leads to it.
    parents: RefCell<HashMap<TermId, Triple>>,
}

fn graphs<'w>(window: &'w Window<'_>) -> impl Iterator<Item = usize> + 'w {
    window.tables.all.iter().enumerate().filter(|(_, table)| table.graph.is_some()).map(|(place, _)| place)
}

fn fits(pattern: Pattern, triple: &Triple) -> bool {
    pattern.iter().zip(triple).all(|(wanted, own)| wanted.is_none_or(|wanted| wanted == *own))
}

impl Subjects {
    pub(super) fn keep(&self, window: &Window<'_>, table: usize, entity: &Entity) -> (TermId, Triples) {
        let root = window.node(table, &entity.key);
        if let Some(Some(triples)) = self.entities.borrow().get(&(table, root)) {
            return (root, Rc::clone(triples));
        }
        let intern = |text: &str| Term::from_ntriples(text).map(|term| window.terms.intern(term.as_ref()));
        let mut triples = Vec::new();
        for terms in entity.row.triples() {
            let [Some(subject), Some(predicate), Some(object)] = terms.map(intern) else {
                window.or_fault::<()>(Err(plimsoll_contract::JobError::permanent(format!(
                    "the stored triples of {} are damaged",
                    entity.key
                ))));
                continue;
            };
            // Only the label of a blank node within an entity has a `_`.
            if window.terms.term(object).is_blank() && window.terms.term(object).text().contains('_') {
                self.owners.borrow_mut().insert(object, (table, root));
                self.parents.borrow_mut().insert(object, [subject, predicate, object]);
            }
            triples.push([subject, predicate, object]);
        }
        triples.sort_unstable();
        let triples = Triples::from(triples);
        self.entities.borrow_mut().insert((table, root), Some(Rc::clone(&triples)));
        (root, triples)
    }

    /// The triples of the table's entity that the node is, or is within.
    pub(super) fn around(&self, window: &Window<'_>, table: usize, node: TermId) -> Option<Triples> {
        let (own, owner) = (&window.tables.all[table], self.owners.borrow().get(&node).copied());
        let root = owner.map_or(Some(node), |(home, root)| (home == table).then_some(root))?;
        let key = window.tables.namespace.key_in(own.input.name(), window.terms.term(root))?;
        if table != window.tables.own
            || window.notes.borrow().as_ref().is_some_and(|notes| notes.focus != root)
        {
            window.note(|| reads::row(own, &key), 0);
        }
        let known = self.entities.borrow().get(&(table, root)).cloned();
        known.unwrap_or_else(|| {
            window.tables.beat();
            self.entities.borrow_mut().insert((table, root), None);
            let row = window.or_fault(own.input.get(&[key.to_string()]))?.pop()??;
            Some(self.keep(window, table, &Entity::new(key.into(), row, own.input.version())).1)
        })
    }

    pub(super) fn blanks(&self, window: &Window<'_>, table: usize, entity: TermId) -> Vec<TermId> {
        let triples =
            window.tables.all[table].graph.as_ref().and_then(|_| self.around(window, table, entity));
        let owners = self.owners.borrow();
        triples
            .iter()
            .flat_map(|triples| triples.iter())
            .map(|triple| triple[2])
            .filter(|node| owners.contains_key(node))
            .collect()
    }

    pub(super) fn about(
        &self,
        window: &Window<'_>,
        subject: TermId,
        pattern: Pattern,
        out: &mut Vec<Triple>,
    ) {
        for triples in graphs(window).filter_map(|table| self.around(window, table, subject)) {
            let given = [Some(subject), pattern[1], pattern[1].and(pattern[2])];
            let start = triples.partition_point(|triple| triple.map(Some) < given);
            out.extend(
                triples[start..]
                    .iter()
                    .take_while(|triple| fits(given, triple))
                    .filter(|triple| fits(pattern, triple)),
            );
        }
    }

    /// At least `enough` of the triples with this object, or else all. The caller notes the question.
    pub(super) fn referrers(
        &self,
        window: &Window<'_>,
        predicate: Option<TermId>,
        object: TermId,
        enough: usize,
        out: &mut Vec<Triple>,
    ) {
        let pattern = [None, predicate, Some(object)];
        if let Some(&parent) = self.parents.borrow().get(&object) {
            return out.extend(fits(pattern, &parent).then_some(parent));
        }
        let known = self.referrers.borrow().get(&(predicate, object)).cloned();
        if let Some((triples, _)) = known.filter(|(triples, are_all)| *are_all || triples.len() >= enough) {
            return out.extend(triples.iter());
        }
        let (start, text) = (out.len(), |id| window.terms.term(id).to_string());
        for table in graphs(window) {
            let found = window.tables.referrers(
                &window.tables.all[table],
                predicate.map(text).as_deref(),
                &text(object),
                enough,
            );
            for entity in window.or_fault(found).unwrap_or_default() {
                out.extend(self.keep(window, table, &entity).1.iter().filter(|triple| fits(pattern, triple)));
            }
        }
        self.referrers
            .borrow_mut()
            .insert((predicate, object), (out[start..].into(), out.len() - start < enough));
    }

    pub(super) fn scan(&self, window: &Window<'_>, predicate: Option<TermId>, out: &mut Vec<Triple>) {
        window.notes.take();
        for table in graphs(window) {
            for page in window.tables.all[table].input.pages() {
                window.tables.beat();
                for entity in window.or_fault(page).unwrap_or_default() {
                    out.extend(
                        self.keep(window, table, &entity)
                            .1
                            .iter()
                            .filter(|triple| fits([None, predicate, None], triple)),
                    );
                }
            }
        }
    }
}

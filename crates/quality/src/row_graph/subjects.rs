//! The part of a window that RDF datasets fill. An entity there is a subject with its blank nodes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Entity, JobError};
use plimsoll_rdf::{Pattern, Term, TermId, TermPool, Triple};

use super::RowGraph;
use super::dependencies;
use crate::row_graph::Tables;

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
    /// The nodes that are being worked on. What is asked of one is likely to be asked of all.
    page: RefCell<BTreeSet<TermId>>,
    pub(super) inverses: HashMap<TermId, TermId>,
}

/// The tables that could have such a triple, with the checked one first.
fn graphs<'w>(
    window: &'w RowGraph<'_>,
    [_, predicate, object]: Pattern,
) -> impl Iterator<Item = usize> + 'w {
    let (tables, word) = (
        window.tables,
        if predicate == Some(window.rdf_type) {
            object
        } else {
            predicate
        },
    );
    let word = word
        .filter(|_| tables.binding.is_some())
        .map(|id| window.terms.term(id).text());
    let places = [tables.checked_index]
        .into_iter()
        .chain((0..tables.all.len()).filter(move |&place| place != tables.checked_index));
    places.filter(move |&place| {
        tables
            .all
            .get(place)
            .and_then(|own| own.vocabulary)
            .is_some_and(|start| word.is_none_or(|word| word.starts_with(start)))
    })
}

/// Most terms have no escape, and so need no copy.
fn intern(terms: &TermPool<'_>, text: &str) -> Option<TermId> {
    fn iri(text: &str) -> Option<&str> {
        text.strip_prefix('<')?.strip_suffix('>')
    }
    let plain = || match text
        .strip_prefix('"')
        .and_then(|rest| rest.rsplit_once('"'))
    {
        Some((lexical, "")) => Some(Term::string(lexical)),
        Some((lexical, rest)) => Some(Term::typed(lexical, iri(rest.strip_prefix("^^")?)?)),
        None => iri(text).map(Term::Iri),
    };
    match (!text.contains('\\')).then(plain).flatten() {
        Some(term) => Some(terms.intern(term)),
        None => Term::from_ntriples(text).map(|term| terms.intern(term.as_ref())),
    }
}

fn fits(pattern: Pattern, triple: &Triple) -> bool {
    pattern
        .iter()
        .zip(triple)
        .all(|(wanted, own)| wanted.is_none_or(|wanted| wanted == *own))
}

impl Subjects {
    pub(super) fn new(tables: &Tables<'_>, terms: &TermPool<'_>) -> Self {
        let inverses = tables.binding.iter().flat_map(|own| &own.inverses);
        Self {
            inverses: inverses
                .map(|(reverse, forward)| (terms.iri(reverse), terms.iri(forward)))
                .collect(),
            ..Self::default()
        }
    }

    /// Takes in a page of a table, and in one go the entities that it names through the `followed` predicates.
    pub(super) fn load_page(
        &self,
        window: &RowGraph<'_>,
        table: usize,
        page: &[Entity],
        followed: &BTreeSet<String>,
    ) -> Result<Vec<TermId>, JobError> {
        let followed = HashSet::from_iter(followed.iter().map(|iri| window.terms.iri(iri)));
        let (nodes, kept): (Vec<_>, Vec<_>) = page
            .iter()
            .map(|entity| self.keep(window, table, entity))
            .unzip();
        let named = kept
            .iter()
            .flat_map(|own| own.iter())
            .filter(|triple| followed.contains(&triple[1]));
        let named = BTreeSet::from_iter(
            named
                .map(|triple| triple[2])
                .filter(|&node| window.terms.term(node).is_iri()),
        );
        graphs(window, [None; 3]).try_for_each(|other| self.fetch(window, other, &named))?;
        self.turn_to(nodes.iter().copied());
        Ok(nodes)
    }

    pub(super) fn turn_to(&self, page: impl Iterator<Item = TermId>) {
        self.page.replace(page.collect());
    }

    /// Looks the nodes up in a table, other than those that are known.
    fn fetch(
        &self,
        window: &RowGraph<'_>,
        table: usize,
        nodes: &BTreeSet<TermId>,
    ) -> Result<(), JobError> {
        let input = window.tables.all[table].input;
        let key = |node| {
            window
                .tables
                .namespace
                .key_in(input.name(), window.terms.term(node))
        };
        let unknown = nodes
            .iter()
            .filter(|&&node| !self.entities.borrow().contains_key(&(table, node)));
        let (unknown, keys): (Vec<_>, Vec<_>) = unknown
            .filter_map(|&node| Some((node, key(node)?.into_owned())))
            .unzip();
        self.entities
            .borrow_mut()
            .extend(unknown.into_iter().map(|node| ((table, node), None)));
        for (row, key) in input.get(&keys)?.into_iter().zip(keys) {
            row.map(|row| self.keep(window, table, &Entity::new(key, row, input.version())));
        }
        Ok(())
    }

    fn keep(&self, window: &RowGraph<'_>, table: usize, entity: &Entity) -> (TermId, Triples) {
        let root = window.node(table, &entity.key);
        if let Some(Some(triples)) = self.entities.borrow().get(&(table, root)) {
            return (root, Rc::clone(triples));
        }
        let is_root = |text: &str| {
            text.strip_prefix('<').and_then(|own| own.strip_suffix('>')) == Some(&entity.key)
        };
        let intern = |text: &str| {
            if is_root(text) {
                Some(root)
            } else {
                intern(&window.terms, text)
            }
        };
        let mut triples = Vec::new();
        for terms in entity.row.triples() {
            let [Some(subject), Some(predicate), Some(object)] = terms.map(intern) else {
                window.or_fault::<()>(Err(JobError::permanent(format!(
                    "the stored triples of {} are damaged",
                    entity.key
                ))));
                continue;
            };
            // Only the label of a blank node within an entity has a `_`.
            if window.terms.term(object).is_blank()
                && window.terms.term(object).text().contains('_')
            {
                self.owners.borrow_mut().insert(object, (table, root));
                self.parents
                    .borrow_mut()
                    .insert(object, [subject, predicate, object]);
            }
            triples.push([subject, predicate, object]);
        }
        triples.sort_unstable();
        let triples = Triples::from(triples);
        self.entities
            .borrow_mut()
            .insert((table, root), Some(Rc::clone(&triples)));
        (root, triples)
    }

    /// The triples of the table's entity that the node is, or is within.
    pub(super) fn around(
        &self,
        window: &RowGraph<'_>,
        table: usize,
        node: TermId,
    ) -> Option<Triples> {
        let (own, owner) = (
            &window.tables.all[table],
            self.owners.borrow().get(&node).copied(),
        );
        let root = owner.map_or(Some(node), |(home, root)| (home == table).then_some(root))?;
        let key = window
            .tables
            .namespace
            .key_in(own.input.name(), window.terms.term(root))?;
        if table != window.tables.checked_index
            || window
                .notes
                .borrow()
                .as_ref()
                .is_some_and(|notes| notes.focus != root)
        {
            window.track(|| dependencies::row(own, &key), 0);
        }
        let known = || self.entities.borrow().get(&(table, root)).cloned();
        known().unwrap_or_else(|| {
            window.tables.beat();
            let (page, alone) = (self.page.borrow(), BTreeSet::from([root]));
            window.or_fault(self.fetch(
                window,
                table,
                if page.contains(&root) { &page } else { &alone },
            ));
            known()?
        })
    }

    pub(super) fn blanks(
        &self,
        window: &RowGraph<'_>,
        table: usize,
        entity: TermId,
    ) -> Vec<TermId> {
        let triples = window.tables.all[table]
            .graph
            .as_ref()
            .and_then(|_| self.around(window, table, entity));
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
        window: &RowGraph<'_>,
        subject: TermId,
        pattern: Pattern,
        out: &mut Vec<Triple>,
    ) {
        let (tables, mut found_in) = (window.tables, None);
        for table in graphs(window, pattern) {
            let vocabulary = tables.binding.and(tables.all[table].vocabulary);
            // An instance is in only one of a view's datasets. To a wildcard, a checked one has only its own view's properties.
            if vocabulary.is_some()
                && found_in.is_some_and(|own: usize| {
                    tables.all[own].vocabulary == vocabulary
                        || own == tables.checked_index && pattern[1].is_none()
                })
            {
                continue;
            }
            let Some(triples) = self.around(window, table, subject) else {
                continue;
            };
            found_in.get_or_insert(table);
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
        window: &RowGraph<'_>,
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
        if let Some((triples, _)) =
            known.filter(|(triples, are_all)| *are_all || triples.len() >= enough)
        {
            return out.extend(triples.iter());
        }
        let (start, text) = (out.len(), |id| window.terms.term(id).to_string());
        for table in graphs(window, pattern) {
            let found = window.tables.referrers(
                &window.tables.all[table],
                predicate.map(text).as_deref(),
                &text(object),
                enough,
            );
            for entity in window.or_fault(found).unwrap_or_default() {
                out.extend(
                    self.keep(window, table, &entity)
                        .1
                        .iter()
                        .filter(|triple| fits(pattern, triple)),
                );
            }
        }
        self.referrers.borrow_mut().insert(
            (predicate, object),
            (out[start..].into(), out.len() - start < enough),
        );
    }

    pub(super) fn scan(
        &self,
        window: &RowGraph<'_>,
        predicate: Option<TermId>,
        out: &mut Vec<Triple>,
    ) {
        window.notes.take();
        for table in graphs(window, [None, predicate, None]) {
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

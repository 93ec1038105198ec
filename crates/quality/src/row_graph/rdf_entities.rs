//! The part of a [`RowGraph`] that serves datasets which hold RDF rather than columns.
//!
//! In such a dataset, an *entity* is one subject with the blank nodes that hang from it, and its
//! row holds all of their triples in N-Triples syntax. That subject is the entity's *root*.
//!
//! A *pattern* is a triple in which any term may be left open. To *track* a read is to note it as a
//! dependency of the row that is being validated. A *view* here is a type of instance in Cognite
//! Data Fusion.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::iter;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Entity, JobError};
use plimsoll_rdf::{Pattern, Term, TermId, TermPool, TermRef, Triple};

use super::dependencies::row_key;
use super::{Matches, RowGraph, Tables};

/// The triples of one entity, sorted.
type Triples = Rc<[Triple]>;

/// The entities of RDF datasets that have been fetched so far.
#[derive(Default)]
pub(super) struct RdfEntities {
    /// The triples of each entity, or `None` if it is known not to exist.
    entities: RefCell<HashMap<EntityId, Option<Triples>>>,
    /// The blank nodes within those entities. No other entity can refer to such a node.
    inner_blanks: RefCell<HashMap<TermId, InnerBlank>>,
    /// The triples that were found to match a pattern without a subject.
    by_object: RefCell<HashMap<Pattern, Matches<Triple>>>,
    /// The nodes that are being worked on. What is asked about one is likely to be asked about
    /// all, so they are fetched together.
    current_page: RefCell<BTreeSet<TermId>>,
    /// For each reverse relation of a view (a name for following a property backwards), that
    /// property.
    inverses: HashMap<TermId, TermId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EntityId {
    table: usize,
    root: TermId,
}

/// Where a blank node sits within an entity.
#[derive(Clone, Copy)]
struct InnerBlank {
    entity: EntityId,
    /// The one triple that has the blank node as its object.
    parent: Triple,
}

impl RdfEntities {
    pub(super) fn new(tables: &Tables<'_>, terms: &TermPool<'_>) -> Self {
        let inverses = tables
            .binding
            .iter()
            .flat_map(|binding| &binding.inverses)
            .map(|(reverse, forward)| (terms.iri(reverse), terms.iri(forward)))
            .collect();
        Self {
            inverses,
            ..Self::default()
        }
    }

    /// If the predicate is a view's reverse relation, returns the property that it reverses.
    pub(super) fn inverse(&self, predicate: TermId) -> Option<TermId> {
        self.inverses.get(&predicate).copied()
    }

    /// Caches a page of a table's entities, and returns their roots.
    ///
    /// It also fetches the entities that the page refers to through the `followed` predicates.
    pub(super) fn load_page(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        page: &[Entity],
        followed: &BTreeSet<String>,
    ) -> Result<Vec<TermId>, JobError> {
        let followed: HashSet<TermId> = followed.iter().map(|iri| graph.terms.iri(iri)).collect();
        let mut roots = Vec::with_capacity(page.len());
        let mut referred = Vec::new();
        for entity in page {
            let (root, triples) = self.cache_entity(graph, table, entity);
            roots.push(root);
            for &[_, predicate, object] in triples.iter() {
                if followed.contains(&predicate) && graph.terms.term(object).is_iri() {
                    referred.push(object);
                }
            }
        }

        let referred = referred.into_iter().collect();
        for other_table in candidate_tables(graph, [None; 3]) {
            self.fetch_missing(graph, other_table, &referred)?;
        }
        self.set_current_page(roots.iter().copied());
        Ok(roots)
    }

    /// Sets the nodes that are fetched together as soon as one of them is asked about.
    pub(super) fn set_current_page(&self, nodes: impl Iterator<Item = TermId>) {
        self.current_page.replace(nodes.collect());
    }

    /// Returns the triples of the table's entity that the node is, or is within. Tracks the read.
    pub(super) fn entity_triples(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        node: TermId,
    ) -> Option<Triples> {
        let root = match self.inner_blanks.borrow().get(&node) {
            Some(blank) if blank.entity.table == table => blank.entity.root,
            Some(_) => return None,
            None => node,
        };
        let tables = graph.tables;
        let dataset = tables.all[table].input.name();
        let key = tables.namespace.key_in(dataset, graph.terms.term(root))?;
        let is_focus_row = table == tables.checked_index && graph.is_tracked_focus(root);
        if !is_focus_row {
            graph.track(|| row_key(&tables.all[table], &key), 0);
        }

        let id = EntityId { table, root };
        if let Some(cached) = self.entities.borrow().get(&id) {
            return cached.clone();
        }
        tables.beat();
        let page = self.current_page.borrow();
        let fetched = if page.contains(&root) {
            self.fetch_missing(graph, table, &page)
        } else {
            self.fetch_missing(graph, table, &BTreeSet::from([root]))
        };
        graph.keep_error(fetched);
        self.entities.borrow().get(&id)?.clone()
    }

    /// Returns the blank nodes within one of the table's entities.
    pub(super) fn blank_nodes(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        root: TermId,
    ) -> Vec<TermId> {
        let Some(triples) = self.entity_triples(graph, table, root) else {
            return Vec::new();
        };
        let inner_blanks = self.inner_blanks.borrow();
        triples
            .iter()
            .map(|&[_, _, object]| object)
            .filter(|object| inner_blanks.contains_key(object))
            .collect()
    }

    /// Appends the triples that match a pattern with this subject.
    pub(super) fn match_subject(
        &self,
        graph: &RowGraph<'_>,
        subject: TermId,
        pattern: Pattern,
        out: &mut Vec<Triple>,
    ) {
        let [_, predicate, object] = pattern;
        // The triples are sorted, so those that match the pattern's leading terms are adjacent.
        let prefix = [Some(subject), predicate, predicate.and(object)];
        let mut first_found_in = None;
        for table in candidate_tables(graph, pattern) {
            if first_found_in.is_some_and(|first| rules_out(graph.tables, first, table, pattern)) {
                continue;
            }
            let Some(triples) = self.entity_triples(graph, table, subject) else {
                continue;
            };
            first_found_in.get_or_insert(table);

            let start = triples.partition_point(|triple| triple.map(Some) < prefix);
            let adjacent = triples[start..]
                .iter()
                .take_while(|triple| is_match(prefix, triple));
            out.extend(adjacent.filter(|triple| is_match(pattern, triple)));
        }
    }

    /// Appends at least `enough` of the triples with this object, or else all of them. The caller
    /// tracks the question.
    pub(super) fn match_object(
        &self,
        graph: &RowGraph<'_>,
        predicate: Option<TermId>,
        object: TermId,
        enough: usize,
        out: &mut Vec<Triple>,
    ) {
        let pattern = [None, predicate, Some(object)];
        if let Some(blank) = self.inner_blanks.borrow().get(&object) {
            if is_match(pattern, &blank.parent) {
                out.push(blank.parent);
            }
            return;
        }
        if let Some(matches) = self.by_object.borrow().get(&pattern)
            && matches.suffice_for(enough)
        {
            out.extend(matches.found.iter());
            return;
        }

        let start = out.len();
        let ntriples = |id| graph.terms.term(id).to_string();
        for table in candidate_tables(graph, pattern) {
            let found = graph.tables.entities_with_object(
                &graph.tables.all[table],
                predicate.map(ntriples).as_deref(),
                &ntriples(object),
                enough,
            );
            self.match_in_entities(graph, table, found, pattern, out);
        }
        let matches = Matches::new(out[start..].into(), enough);
        self.by_object.borrow_mut().insert(pattern, matches);
    }

    /// Appends all triples of one predicate, or all triples. It reads whole tables.
    pub(super) fn match_predicate(
        &self,
        graph: &RowGraph<'_>,
        predicate: Option<TermId>,
        out: &mut Vec<Triple>,
    ) {
        graph.abandon_tracking();
        let pattern = [None, predicate, None];
        for table in candidate_tables(graph, pattern) {
            for page in graph.tables.all[table].input.pages() {
                graph.tables.beat();
                self.match_in_entities(graph, table, page, pattern, out);
            }
        }
    }

    /// Caches the entities that a lookup found, and appends their triples that match the pattern.
    fn match_in_entities(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        found: Result<Vec<Entity>, JobError>,
        pattern: Pattern,
        out: &mut Vec<Triple>,
    ) {
        for entity in graph.keep_error(found).unwrap_or_default() {
            let (_, triples) = self.cache_entity(graph, table, &entity);
            out.extend(triples.iter().filter(|triple| is_match(pattern, triple)));
        }
    }

    /// Looks up in a table, in one batch, those of the nodes that are not cached yet.
    fn fetch_missing(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        nodes: &BTreeSet<TermId>,
    ) -> Result<(), JobError> {
        let input = graph.tables.all[table].input;
        let namespace = &graph.tables.namespace;
        let mut keys = Vec::new();
        for &root in nodes {
            let id = EntityId { table, root };
            let mut entities = self.entities.borrow_mut();
            if !entities.contains_key(&id)
                && let Some(key) = namespace.key_in(input.name(), graph.terms.term(root))
            {
                // The entity counts as absent unless the store returns it below.
                entities.insert(id, None);
                keys.push(key.into_owned());
            }
        }

        let rows = input.get(&keys)?;
        for (key, row) in keys.into_iter().zip(rows) {
            if let Some(row) = row {
                self.cache_entity(graph, table, &Entity::new(key, row, input.version()));
            }
        }
        Ok(())
    }

    /// Parses and caches an entity, unless it is cached already. Returns its root and its triples.
    fn cache_entity(
        &self,
        graph: &RowGraph<'_>,
        table: usize,
        entity: &Entity,
    ) -> (TermId, Triples) {
        let root = graph.node(table, &entity.key);
        let id = EntityId { table, root };
        if let Some(Some(triples)) = self.entities.borrow().get(&id) {
            return (root, Rc::clone(triples));
        }

        let intern = |text: &str| match bracketed_iri(text) {
            Some(iri) if iri == entity.key => Some(root),
            _ => intern_ntriples(&graph.terms, text),
        };
        let mut triples = Vec::new();
        for texts in entity.row.triples() {
            let [Some(subject), Some(predicate), Some(object)] = texts.map(intern) else {
                let message = format!("the stored triples of {} are damaged", entity.key);
                graph.fail(JobError::permanent(message));
                continue;
            };
            let triple = [subject, predicate, object];
            if is_inner_blank(graph.terms.term(object)) {
                let blank = InnerBlank {
                    entity: id,
                    parent: triple,
                };
                self.inner_blanks.borrow_mut().insert(object, blank);
            }
            triples.push(triple);
        }
        triples.sort_unstable();

        let triples = Triples::from(triples);
        let cached = Some(Rc::clone(&triples));
        self.entities.borrow_mut().insert(id, cached);
        (root, triples)
    }
}

/// Returns the RDF datasets that could have a triple for the pattern, with the checked one first.
///
/// In the check of a view, a class or a predicate belongs to the vocabulary of one view, so only
/// the datasets of that view are asked.
fn candidate_tables<'g>(
    graph: &'g RowGraph<'_>,
    [_, predicate, object]: Pattern,
) -> impl Iterator<Item = usize> + 'g {
    let tables = graph.tables;
    let class_or_predicate = if tables.binding.is_none() {
        None
    } else if predicate == Some(graph.rdf_type) {
        object
    } else {
        predicate
    };
    let iri = class_or_predicate.map(|id| graph.terms.term(id).text());

    let checked = tables.checked_index;
    let others = (0..tables.all.len()).filter(move |&index| index != checked);
    iter::once(checked).chain(others).filter(move |&index| {
        // A listener has no checked table, so that index may be out of range.
        let vocabulary = tables.all.get(index).and_then(|table| table.vocabulary);
        vocabulary.is_some_and(|start| iri.is_none_or(|iri| iri.starts_with(start)))
    })
}

/// Returns whether a subject that was found in the table `first` need not be looked up in `other`.
///
/// That is only so in the check of a view. An instance is in just one of a view's datasets. And a
/// checked instance shows only its view's properties to a pattern without a predicate.
fn rules_out(tables: &Tables<'_>, first: usize, other: usize, [_, predicate, _]: Pattern) -> bool {
    if tables.binding.is_none() {
        return false;
    }
    let is_same_view = tables.all[first].vocabulary == tables.all[other].vocabulary;
    is_same_view || (first == tables.checked_index && predicate.is_none())
}

fn is_match(pattern: Pattern, triple: &Triple) -> bool {
    let mut terms = pattern.iter().zip(triple);
    terms.all(|(wanted, term)| wanted.is_none_or(|wanted| wanted == *term))
}

/// Returns whether the term is a blank node within an entity. Only those have a `_` in their stored
/// label.
fn is_inner_blank(term: TermRef<'_>) -> bool {
    term.is_blank() && term.text().contains('_')
}

/// Interns a term that is given in N-Triples syntax. Returns `None` if it does not parse.
fn intern_ntriples(terms: &TermPool<'_>, text: &str) -> Option<TermId> {
    if let Some(term) = parse_without_copying(text) {
        return Some(terms.intern(term));
    }
    let term = Term::from_ntriples(text)?;
    Some(terms.intern(term.as_ref()))
}

/// Parses the common terms: an IRI or a literal, without escapes or a language tag.
fn parse_without_copying(text: &str) -> Option<TermRef<'_>> {
    if text.contains('\\') {
        return None;
    }
    let Some(quoted) = text.strip_prefix('"') else {
        return bracketed_iri(text).map(Term::Iri);
    };
    let (lexical, suffix) = quoted.rsplit_once('"')?;
    if suffix.is_empty() {
        return Some(Term::string(lexical));
    }
    let datatype = bracketed_iri(suffix.strip_prefix("^^")?)?;
    Some(Term::typed(lexical, datatype))
}

/// Returns the IRI within `<` and `>`.
fn bracketed_iri(text: &str) -> Option<&str> {
    text.strip_prefix('<')?.strip_suffix('>')
}

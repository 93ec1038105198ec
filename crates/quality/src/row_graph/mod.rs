//! Shows stored rows to the SHACL engine as an RDF graph.
//!
//! A row is a node. Each of its cells is a triple, with the column as the predicate, and its
//! table's class is its `rdf:type`. The triples are never built up front: a [`RowGraph`] fetches
//! rows from the store as the engine asks about them, and caches them.
//!
//! - [`tables`] describes a job's inputs, and is shared by its threads.
//! - [`column_index`] finds rows by value, through the store's indexes.
//! - [`triples`] answers the engine's questions.
//! - [`rdf_entities`] does the same for datasets that hold RDF rather than columns.
//! - [`dependencies`] tracks what was asked, so that a change revalidates only affected rows.
//!
//! In this module, a `table` of type `usize` is an index into [`Tables::all`].

mod column_index;
mod dependencies;
mod rdf_entities;
mod tables;
mod triples;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_contract::{ColumnType, Entity, JobError, Row};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Term, TermId, TermPool};
use serde_json::{Value, json};

pub(crate) use self::dependencies::RowChange;
use self::dependencies::Tracker;
use self::rdf_entities::RdfEntities;
pub(crate) use self::tables::{EdgeEnd, Table, Tables};
use crate::spec::binding::instance_of;

/// A thread starts a new graph past this many terms, which bounds its memory.
const MAX_TERMS: usize = 400_000;

/// One thread's view of a job's inputs as a graph.
///
/// The [`Graph`](plimsoll_rdf::Graph) trait cannot return errors. So a lookup that fails finds
/// nothing, and the caller must ask for [`Self::first_error`] before it trusts a result.
pub(crate) struct RowGraph<'a> {
    tables: &'a Tables<'a>,
    terms: TermPool<'static>,
    rdf_type: TermId,
    /// The class of each table.
    classes: Vec<Option<TermId>>,
    /// For each table, the predicate of each of its columns.
    predicates: Vec<Vec<TermId>>,
    /// The rows fetched so far. A node that is known not to be a row has `None`.
    rows: RefCell<HashMap<TermId, Option<Rc<CachedRow>>>>,
    /// The rows that were found to have a value in a column.
    rows_by_value: RefCell<HashMap<(ColumnId, TermId), Matches<TermId>>>,
    /// The cache for RDF datasets, if any input is one.
    rdf_entities: Option<RdfEntities>,
    first_error: OnceCell<JobError>,
    /// What the focus node has read. It is `None` while reads are not tracked.
    tracker: RefCell<Option<Tracker>>,
}

struct CachedRow {
    table: usize,
    row: Row,
}

/// One column of one table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ColumnId {
    table: usize,
    /// An index into [`Table::columns`].
    column: usize,
}

/// The cached answer to a lookup that may have stopped early.
struct Matches<T> {
    found: Rc<[T]>,
    is_complete: bool,
}

impl<T> Matches<T> {
    /// Wraps what a lookup found when it was asked for at least `enough` matches.
    fn new(found: Rc<[T]>, enough: usize) -> Self {
        let is_complete = found.len() < enough;
        Self { found, is_complete }
    }

    /// Returns whether these matches also answer a request for at least `enough`.
    fn suffice_for(&self, enough: usize) -> bool {
        self.is_complete || self.found.len() >= enough
    }
}

impl<'a> RowGraph<'a> {
    /// Creates a graph that has fetched nothing yet.
    pub(crate) fn new(tables: &'a Tables<'a>) -> Self {
        let terms = TermPool::default();
        let mut classes = Vec::new();
        for table in &tables.all {
            classes.push(table.class.as_deref().map(|class| terms.iri(class)));
        }
        let mut predicates = Vec::new();
        for table in &tables.all {
            let columns = table.columns.iter();
            predicates.push(columns.map(|column| terms.iri(&column.predicate)).collect());
        }
        let has_rdf = tables.all.iter().any(Table::is_graph);
        let rdf_entities = has_rdf.then(|| RdfEntities::new(tables, &terms));
        Self {
            tables,
            rdf_type: terms.iri(rdf::TYPE),
            terms,
            classes,
            predicates,
            rows: RefCell::default(),
            rows_by_value: RefCell::default(),
            rdf_entities,
            first_error: OnceCell::new(),
            tracker: RefCell::default(),
        }
    }

    /// Caches a page of a table's rows, and returns their nodes.
    ///
    /// It also fetches, in one batch for each column, the rows that the page refers to through the
    /// `followed` predicates.
    pub(crate) fn load_page(
        &self,
        table: usize,
        page: &[Entity],
        followed: &BTreeSet<String>,
    ) -> Result<Vec<TermId>, JobError> {
        if let Some(entities) = self.rdf_entities_of(table) {
            return entities.load_page(self, table, page, followed);
        }
        let nodes = page
            .iter()
            .map(|entity| self.cache_row(table, &entity.key, Some(entity.row.clone())))
            .collect();
        for column in &self.tables.all[table].columns {
            if let ColumnType::Ref(dataset) = column.kind
                && followed.contains(&column.predicate)
                && let Some(target) = self.tables.position(dataset)
                && !self.tables.all[target].is_graph()
            {
                let rows = page.iter().map(|entity| &entity.row);
                let keys = rows.filter_map(|row| row.cell(column.cell_index)).collect();
                self.fetch_missing_rows(target, keys)?;
            }
        }
        Ok(nodes)
    }

    /// Fetches, in one batch, those of the keys that are not cached yet.
    fn fetch_missing_rows(&self, table: usize, keys: BTreeSet<&str>) -> Result<(), JobError> {
        let missing: Vec<String> = keys
            .into_iter()
            .filter(|key| !self.rows.borrow().contains_key(&self.node(table, key)))
            .map(String::from)
            .collect();
        let rows = self.tables.all[table].input.get(&missing)?;
        for (key, row) in missing.iter().zip(rows) {
            self.cache_row(table, key, row);
        }
        Ok(())
    }

    /// Fetches in batches the rows of nodes that are about to be asked about, and the rows that
    /// those refer to through the `followed` predicates.
    pub(crate) fn prefetch(
        &self,
        iris: &[String],
        followed: &BTreeSet<String>,
    ) -> Result<(), JobError> {
        if let Some(entities) = &self.rdf_entities {
            entities.set_current_page(iris.iter().map(|iri| self.terms.iri(iri)));
        }

        let mut keys_by_table = vec![Vec::new(); self.tables.all.len()];
        for iri in iris {
            if let Some((dataset, key)) = self.tables.namespace.parse_entity(Term::Iri(iri))
                && let Some(table) = self.tables.position(dataset)
            {
                keys_by_table[table].push(key.to_string());
            }
        }

        for (table, keys) in keys_by_table.into_iter().enumerate() {
            if keys.is_empty() {
                continue;
            }
            let input = self.tables.all[table].input;
            let rows = input.get(&keys)?;
            let page: Vec<Entity> = keys
                .into_iter()
                .zip(rows)
                .filter_map(|(key, row)| Some(Entity::new(key, row?, input.version())))
                .collect();
            self.load_page(table, &page, followed)?;
        }
        Ok(())
    }

    /// Returns the node that stands for a key of a table, whether or not the key has a row.
    pub(crate) fn node(&self, table: usize, key: &str) -> TermId {
        let dataset = self.tables.all[table].input.name();
        let entity = self.tables.namespace.entity(dataset, key);
        self.terms.intern(entity.as_ref())
    }

    /// Returns whether the node is an entity of the table, or a blank node within one.
    pub(crate) fn is_in_table(&self, table: usize, node: TermId) -> bool {
        match self.rdf_entities_of(table) {
            Some(entities) => entities.entity_triples(self, table, node).is_some(),
            None => self.row(node).is_some_and(|cached| cached.table == table),
        }
    }

    /// Returns the blank nodes within an entity. Only the entities of an RDF dataset have any.
    pub(crate) fn blank_nodes(&self, table: usize, entity: TermId) -> Vec<TermId> {
        match self.rdf_entities_of(table) {
            Some(entities) => entities.blank_nodes(self, table, entity),
            None => Vec::new(),
        }
    }

    /// Returns the `focusNodeInstance` that records give for a node, if the node is a row.
    pub(crate) fn instance(&self, iri: &str) -> Option<Value> {
        if self.rdf_entities.is_some()
            && let Some(instance) = instance_of(iri)
        {
            return Some(json!(instance));
        }
        let (_, key) = self.tables.namespace.parse_entity(Term::Iri(iri))?;
        let cached = self.row(self.terms.iri(iri))?;
        let table = &self.tables.all[cached.table];
        table.instance(table.space(&cached.row), &key)
    }

    /// Returns whether the node is a row in this instance space.
    pub(crate) fn is_in_space(&self, node: TermId, space: &str) -> bool {
        self.row(node)
            .is_some_and(|cached| self.tables.all[cached.table].space(&cached.row) == space)
    }

    /// Returns the error of the first lookup that failed.
    pub(crate) fn first_error(&self) -> Option<JobError> {
        self.first_error.get().cloned()
    }

    /// Returns the cache for RDF datasets, if this table is one.
    fn rdf_entities_of(&self, table: usize) -> Option<&RdfEntities> {
        let entities = self.rdf_entities.as_ref()?;
        self.tables.all[table].is_graph().then_some(entities)
    }

    /// Caches a row, or with `None` its absence, and returns its node.
    fn cache_row(&self, table: usize, key: &str, row: Option<Row>) -> TermId {
        let node = self.node(table, key);
        let cached = row.map(|row| Rc::new(CachedRow { table, row }));
        self.rows.borrow_mut().insert(node, cached);
        node
    }

    /// Returns the row that a node stands for, from the cache or the store, and tracks the read.
    fn row(&self, node: TermId) -> Option<Rc<CachedRow>> {
        self.track_row(node);
        let mut rows = self.rows.borrow_mut();
        let cached = rows.entry(node).or_insert_with(|| self.fetch_row(node));
        cached.clone()
    }

    fn fetch_row(&self, node: TermId) -> Option<Rc<CachedRow>> {
        let (dataset, key) = self.tables.namespace.parse_entity(self.terms.term(node))?;
        let table = self.tables.position(dataset)?;
        self.tables.beat();
        let fetched = self.tables.all[table].input.get(&[key.into()]);
        let row = self.keep_error(fetched)?.pop().flatten()?;
        Some(Rc::new(CachedRow { table, row }))
    }

    /// Returns the value of a lookup, or else keeps its error for [`Self::first_error`].
    fn keep_error<T>(&self, result: Result<T, JobError>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.fail(error);
                None
            }
        }
    }

    fn fail(&self, error: JobError) {
        self.first_error.get_or_init(|| error);
    }
}

/// Decides when a [`RowGraph`] has cached so much that it should be replaced by a new one.
///
/// Whatever the first batch needed, such as a whole table, a new graph would need again. So the
/// limit grows with the size of the graph after that batch.
#[derive(Default)]
pub(crate) struct GraphLimit {
    batches_started: usize,
    terms_after_first_batch: usize,
}

impl GraphLimit {
    /// Returns whether the graph has room for another batch. Call it once before each batch.
    pub(crate) fn allows(&mut self, graph: &RowGraph<'_>) -> bool {
        let term_count = graph.terms.added();
        if self.batches_started == 1 {
            self.terms_after_first_batch = term_count;
        }
        self.batches_started += 1;
        term_count < MAX_TERMS + 2 * self.terms_after_first_batch
    }
}

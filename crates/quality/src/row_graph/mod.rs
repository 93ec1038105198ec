//! One thread's view of stored rows as a graph. It fetches rows as they are asked about, and keeps them.

pub(crate) mod dependencies;
mod subjects;
mod tables;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_contract::{ColumnType, DependencyKey, Entity, JobError, Row};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, Term, TermId, TermPool, Triple};

use self::subjects::Subjects;
pub(crate) use self::tables::{Table, Tables};
use crate::spec::binding::instance_of;

/// A row, and its table.
type Loaded = Rc<(usize, Row)>;

type Holders = (Rc<[TermId]>, bool);

/// A count that only chooses among lookups stops here.
const MANY: usize = 64;

/// A thread starts a new window past this many terms, which bounds its memory.
const TERMS: usize = 400_000;

/// Says when a window is full. What its first batch needed, such as a whole table, the next would need again.
#[derive(Default)]
pub(crate) struct GraphLimit {
    batches: usize,
    first: usize,
}

impl GraphLimit {
    pub(crate) fn allows(&mut self, window: &RowGraph<'_>) -> bool {
        self.first = if self.batches == 1 {
            window.terms.added()
        } else {
            self.first
        };
        self.batches += 1;
        window.terms.added() < TERMS + 2 * self.first
    }
}

pub(crate) struct RowGraph<'a> {
    tables: &'a Tables<'a>,
    terms: TermPool<'static>,
    rdf_type: TermId,
    /// By table.
    classes: Vec<Option<TermId>>,
    /// By table, then column.
    predicates: Vec<Vec<TermId>>,
    /// `None` for a node that is known to be no row.
    rows: RefCell<HashMap<TermId, Option<Loaded>>>,
    /// By table, column and value: the rows that have it, and whether those are all.
    holders: RefCell<HashMap<(usize, usize, TermId), Holders>>,
    /// Set if any table is a graph.
    subjects: Option<Subjects>,
    fault: OnceCell<JobError>,
    /// `None` while nothing is noted, and once a whole table has been read.
    notes: RefCell<Option<Notes>>,
}

/// What one focus node has read.
pub(crate) struct TrackedReads {
    pub(crate) dependencies: Vec<DependencyKey>,
    pub(crate) cost: u64,
}

/// What has been asked for one focus node.
struct Notes {
    focus: TermId,
    rows: Vec<TermId>,
    values: Vec<DependencyKey>,
    /// How many referrers the values led to.
    found: usize,
}

impl<'a> RowGraph<'a> {
    pub(crate) fn new(tables: &'a Tables<'a>) -> Self {
        let terms = TermPool::default();
        let classes = tables
            .all
            .iter()
            .map(|table| table.class.as_deref().map(|class| terms.iri(class)))
            .collect();
        let predicates = tables
            .all
            .iter()
            .map(|table| {
                table
                    .columns
                    .iter()
                    .map(|column| terms.iri(&column.predicate))
                    .collect()
            })
            .collect();
        let subjects = tables.has_graphs().then(|| Subjects::new(tables, &terms));
        Self {
            tables,
            rdf_type: terms.iri(rdf::TYPE),
            terms,
            classes,
            predicates,
            rows: RefCell::default(),
            holders: RefCell::default(),
            subjects,
            fault: OnceCell::new(),
            notes: RefCell::default(),
        }
    }

    /// Takes in a page of a table, and in one go the rows that it names through the `followed` predicates.
    pub(crate) fn load_page(
        &self,
        table: usize,
        page: &[Entity],
        followed: &BTreeSet<String>,
    ) -> Result<Vec<TermId>, JobError> {
        if let Some(subjects) = self
            .subjects
            .as_ref()
            .filter(|_| self.tables.all[table].graph.is_some())
        {
            return subjects.load_page(self, table, page, followed);
        }
        let nodes = page
            .iter()
            .map(|entity| self.keep(table, &entity.key, Some(entity.row.clone())))
            .collect();
        for column in self.tables.all[table]
            .columns
            .iter()
            .filter(|column| followed.contains(&column.predicate))
        {
            let ColumnType::Ref(dataset) = column.kind else {
                continue;
            };
            let Some(target) = self
                .tables
                .position(dataset)
                .filter(|&own| self.tables.all[own].graph.is_none())
            else {
                continue;
            };
            let named: BTreeSet<_> = page
                .iter()
                .filter_map(|entity| entity.row.cell(column.place))
                .collect();
            let unknown = named
                .into_iter()
                .filter(|key| !self.rows.borrow().contains_key(&self.node(target, key)));
            let keys: Vec<String> = unknown.map(String::from).collect();
            for (key, row) in keys.iter().zip(self.tables.all[target].input.get(&keys)?) {
                self.keep(target, key, row);
            }
        }
        Ok(nodes)
    }

    /// Fetches in one go the rows of the nodes that are about to be asked about, and those that they name.
    pub(crate) fn prefetch(
        &self,
        iris: &[String],
        followed: &BTreeSet<String>,
    ) -> Result<(), JobError> {
        self.subjects
            .iter()
            .for_each(|own| own.turn_to(iris.iter().map(|iri| self.terms.iri(iri))));
        let mut keys = vec![Vec::new(); self.tables.all.len()];
        for (dataset, key) in iris
            .iter()
            .filter_map(|iri| self.tables.namespace.parse_entity(Term::Iri(iri)))
        {
            self.tables
                .position(dataset)
                .into_iter()
                .for_each(|table| keys[table].push(key.to_string()));
        }
        for (table, keys) in keys
            .into_iter()
            .enumerate()
            .filter(|(_, keys)| !keys.is_empty())
        {
            let input = self.tables.all[table].input;
            let rows = input.get(&keys)?.into_iter().zip(keys);
            let page = rows.filter_map(|(row, key)| Some(Entity::new(key, row?, input.version())));
            self.load_page(table, &Vec::from_iter(page), followed)?;
        }
        Ok(())
    }

    /// Whether the node is an entity of the table, or a blank node of one.
    pub(crate) fn is_in(&self, table: usize, node: TermId) -> bool {
        match self
            .subjects
            .as_ref()
            .filter(|_| self.tables.all[table].graph.is_some())
        {
            Some(subjects) => subjects.around(self, table, node).is_some(),
            None => self.row(node).is_some_and(|row| row.0 == table),
        }
    }

    /// The blank nodes that belong to an entity.
    pub(crate) fn blanks(&self, table: usize, entity: TermId) -> Vec<TermId> {
        self.subjects
            .as_ref()
            .map(|subjects| subjects.blanks(self, table, entity))
            .unwrap_or_default()
    }

    /// Notes from now on what is asked beyond the focus node's own row, or with `None` notes nothing.
    pub(crate) fn start_tracking(&self, focus: Option<TermId>) {
        self.notes.replace(focus.map(|focus| Notes {
            focus,
            rows: Vec::new(),
            values: Vec::new(),
            found: 0,
        }));
    }

    /// The facts asked about since and what that cost, unless they were not noted.
    pub(crate) fn finish_tracking(&self) -> Option<TrackedReads> {
        let Notes {
            mut rows,
            values: mut facts,
            found,
            ..
        } = self.notes.take()?;
        rows.sort_unstable();
        rows.dedup();
        let cost = (rows.len() + facts.len() + found) as u64;
        facts.extend(rows.into_iter().filter_map(|node| {
            let (dataset, key) = self.tables.namespace.parse_entity(self.terms.term(node))?;
            Some(dependencies::row(
                &self.tables.all[self.tables.position(dataset)?],
                &key,
            ))
        }));
        Some(TrackedReads {
            dependencies: facts,
            cost,
        })
    }

    /// The first lookup that failed.
    pub(crate) fn first_error(&self) -> Option<JobError> {
        self.fault.get().cloned()
    }

    /// The `focusNodeInstance` of a node, if it is a row.
    pub(crate) fn instance(&self, iri: &str) -> Option<serde_json::Value> {
        if let Some(instance) = instance_of(iri).filter(|_| self.subjects.is_some()) {
            return Some(serde_json::json!(instance));
        }
        let ((_, key), row) = (
            self.tables.namespace.parse_entity(Term::Iri(iri))?,
            self.row(self.terms.iri(iri))?,
        );
        self.tables.all[row.0].instance(self.tables.all[row.0].space(&row.1), &key)
    }

    /// The instance space of a node, if it is a row.
    pub(crate) fn space_of(&self, node: TermId) -> Option<String> {
        let (table, row) = &*self.row(node)?;
        Some(self.tables.all[*table].space(row).into())
    }

    pub(crate) fn track(&self, fact: impl FnOnce() -> DependencyKey, found: usize) {
        if let Some(notes) = self.notes.borrow_mut().as_mut() {
            notes.values.push(fact());
            notes.found += found;
        }
    }

    /// Whether it is, or could become, the predicate of a column.
    fn could_be_column(&self, predicate: TermId) -> bool {
        self.subjects.is_some()
            || self
                .terms
                .term(predicate)
                .text()
                .starts_with(self.tables.namespace.as_str())
    }

    pub(crate) fn node(&self, table: usize, key: &str) -> TermId {
        self.terms.intern(
            self.tables
                .namespace
                .entity(self.tables.all[table].input.name(), key)
                .as_ref(),
        )
    }

    fn keep(&self, table: usize, key: &str, row: Option<Row>) -> TermId {
        let node = self.node(table, key);
        self.rows
            .borrow_mut()
            .insert(node, row.map(|row| Rc::new((table, row))));
        node
    }

    /// What a reverse relation is the inverse of.
    fn inverse(&self, predicate: TermId) -> Option<TermId> {
        self.subjects.as_ref()?.inverses.get(&predicate).copied()
    }

    /// A view's check reads only graphs.
    fn plain_row(&self, node: TermId) -> Option<Loaded> {
        self.tables
            .binding
            .is_none()
            .then(|| self.row(node))
            .flatten()
    }

    fn row(&self, node: TermId) -> Option<Loaded> {
        if let Some(notes) = self
            .notes
            .borrow_mut()
            .as_mut()
            .filter(|notes| notes.focus != node && notes.rows.last() != Some(&node))
        {
            notes.rows.push(node);
        }
        let fetch = || {
            let (dataset, key) = self.tables.namespace.parse_entity(self.terms.term(node))?;
            let table = self.tables.position(dataset)?;
            self.tables.beat();
            let row = self
                .or_fault(self.tables.all[table].input.get(&[key.into()]))?
                .pop()??;
            Some(Rc::new((table, row)))
        };
        self.rows
            .borrow_mut()
            .entry(node)
            .or_insert_with(fetch)
            .clone()
    }

    fn or_fault<T>(&self, outcome: Result<T, JobError>) -> Option<T> {
        outcome
            .inspect_err(|error| drop(self.fault.set(error.clone())))
            .ok()
    }

    fn value(&self, table: usize, row: &Row, predicate: TermId) -> Option<TermId> {
        if predicate == self.rdf_type {
            return self.classes[table];
        }
        let column = &self.tables.all[table].columns[self.predicates[table]
            .iter()
            .position(|&own| own == predicate)?];
        Some(
            self.tables
                .with_term(column, row.cell(column.place)?, |term| {
                    self.terms.intern(term)
                }),
        )
    }

    /// The table's predicates, or just the one wanted if it has that.
    fn predicates_of(&self, table: usize, wanted: Option<TermId>) -> impl Iterator<Item = TermId> {
        let typing = self.classes[table].map(|_| self.rdf_type);
        typing
            .into_iter()
            .chain(
                self.predicates[table]
                    .iter()
                    .zip(&self.tables.all[table].columns)
                    .filter(move |(_, column)| wanted.is_some() || !column.is_hidden)
                    .map(|(&own, _)| own),
            )
            .filter(move |&own| wanted.is_none_or(|wanted| wanted == own))
    }

    fn row_triples(
        &self,
        subject: TermId,
        table: usize,
        row: &Row,
        [_, predicate, object]: Pattern,
        out: &mut Vec<Triple>,
    ) {
        let triples = self
            .predicates_of(table, predicate)
            .filter_map(|p| Some([subject, p, self.value(table, row, p)?]));
        out.extend(triples.filter(|triple| object.is_none_or(|object| object == triple[2])));
    }

    fn scan(&self, table: usize, pattern: Pattern, out: &mut Vec<Triple>) {
        self.notes.take();
        for page in self.tables.all[table].input.pages() {
            self.tables.beat();
            for entity in self.or_fault(page).unwrap_or_default() {
                self.row_triples(
                    self.node(table, &entity.key),
                    table,
                    &entity.row,
                    pattern,
                    out,
                );
            }
        }
    }

    /// At least `enough` of the rows that have the value in a column, or else all. Nothing is noted.
    fn holders(&self, table: usize, column: usize, value: TermId, enough: usize) -> Rc<[TermId]> {
        let known = self.holders.borrow().get(&(table, column, value)).cloned();
        if let Some((nodes, _)) = known.filter(|(nodes, are_all)| *are_all || nodes.len() >= enough)
        {
            return nodes;
        }
        let own = &self.tables.all[table];
        let Some(cell) = self
            .tables
            .cell_for(&own.columns[column], self.terms.term(value))
        else {
            return Rc::default();
        };
        let found =
            self.or_fault(
                self.tables
                    .holders(own, &own.columns[column], &[cell.into()], enough),
            );
        let nodes: Rc<[_]> = found
            .into_iter()
            .flatten()
            .flatten()
            .map(|entity| self.keep(table, &entity.key, Some(entity.row)))
            .collect();
        self.holders.borrow_mut().insert(
            (table, column, value),
            (Rc::clone(&nodes), nodes.len() < enough),
        );
        nodes
    }

    /// Each column of that predicate, or of any, with its table and its own predicate.
    fn columns_of(&self, wanted: Option<TermId>) -> impl Iterator<Item = (usize, usize, TermId)> {
        let tables = self.predicates.iter().enumerate();
        let all = tables.flat_map(|(table, own)| {
            own.iter()
                .enumerate()
                .map(move |(column, &predicate)| (table, column, predicate))
        });
        all.filter(move |&(table, column, own)| {
            wanted.map_or(
                !self.tables.all[table].columns[column].is_hidden,
                |wanted| wanted == own,
            )
        })
    }

    fn matches(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let [subject, predicate, object] = pattern;
        if let Some((reverse, forward)) = predicate.and_then(|own| Some((own, self.inverse(own)?)))
        {
            let start = out.len();
            self.matches([object, Some(forward), subject], out);
            return out[start..]
                .iter_mut()
                .for_each(|triple| *triple = [triple[2], reverse, triple[0]]);
        }
        if let Some(subject) = subject {
            self.plain_row(subject)
                .inspect(|row| self.row_triples(subject, row.0, &row.1, pattern, out));
            return self
                .subjects
                .iter()
                .for_each(|subjects| subjects.about(self, subject, pattern, out));
        }
        if let Some(object) = object {
            return self.referrers(predicate, object, usize::MAX, out);
        }
        if let Some(predicate) = predicate.filter(|&predicate| self.could_be_column(predicate)) {
            self.track(
                || dependencies::any_value(self.terms.term(predicate).text()),
                0,
            );
        }
        self.subjects
            .iter()
            .for_each(|subjects| subjects.scan(self, predicate, out));
        for table in (0..self.tables.all.len())
            .filter(|&table| self.predicates_of(table, predicate).next().is_some())
        {
            self.scan(table, pattern, out);
        }
    }

    fn referrers(
        &self,
        predicate: Option<TermId>,
        object: TermId,
        enough: usize,
        out: &mut Vec<Triple>,
    ) {
        if predicate.is_some_and(|own| self.inverse(own).is_some()) {
            return self.matches([None, predicate, Some(object)], out);
        }
        if predicate.is_none_or(|predicate| predicate == self.rdf_type) {
            for table in
                (0..self.classes.len()).filter(|&table| self.classes[table] == Some(object))
            {
                self.scan(table, [None, Some(self.rdf_type), None], out);
            }
        }
        if predicate.is_none_or(|predicate| self.could_be_column(predicate)) {
            let before = out.len();
            self.subjects
                .iter()
                .for_each(|subjects| subjects.referrers(self, predicate, object, enough, out));
            for (table, column, own) in self.columns_of(predicate) {
                out.extend(
                    self.holders(table, column, object, enough)
                        .iter()
                        .take(enough)
                        .map(|&node| [node, own, object]),
                );
            }
            let text = |id| self.terms.term(id).text();
            self.track(
                || dependencies::value(predicate.map(text), text(object)),
                out.len() - before,
            );
        }
    }
}

impl Graph for RowGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        &self.terms
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let start = out.len();
        self.matches(pattern, out);
        // Several datasets may have the same triple.
        if self.subjects.is_some() {
            let mut found = out.split_off(start);
            found.sort_unstable();
            found.dedup();
            out.append(&mut found);
        }
    }

    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        if self.subjects.is_none() {
            return out.extend(
                self.row(subject)
                    .and_then(|row| self.value(row.0, &row.1, predicate)),
            );
        }
        let mut triples = Vec::new();
        self.triples([Some(subject), Some(predicate), None], &mut triples);
        out.extend(triples.iter().map(|triple| triple[2]));
    }

    fn some_subjects(
        &self,
        predicate: TermId,
        object: TermId,
        enough: usize,
        out: &mut Vec<TermId>,
    ) {
        let mut triples = Vec::new();
        self.referrers(Some(predicate), object, enough, &mut triples);
        if self.subjects.is_some() {
            triples.sort_unstable();
            triples.dedup();
        }
        out.extend(triples.iter().map(|triple| triple[0]));
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        if predicate == self.rdf_type || self.inverse(predicate).is_some() {
            return usize::MAX;
        }
        let mut triples = Vec::new();
        self.subjects.iter().for_each(|subjects| {
            subjects.referrers(self, Some(predicate), object, MANY, &mut triples)
        });
        triples.len()
            + self
                .columns_of(Some(predicate))
                .map(|(table, column, _)| self.holders(table, column, object, MANY).len())
                .sum::<usize>()
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        let mut count = None;
        for (place, table) in self.tables.all.iter().enumerate() {
            let Some(column) = table.edge_column(inwards) else {
                continue;
            };
            let edges = self.holders(place, column, node, usize::MAX);
            self.track(
                || {
                    dependencies::value(
                        Some(&table.columns[column].predicate),
                        self.terms.term(node).text(),
                    )
                },
                edges.len(),
            );
            let is_wanted = |&&edge: &&TermId| match table.fixed_edge_type() {
                Some(own) => own == edge_type,
                None => self.row(edge).is_some_and(|row| {
                    table.edge_type_place().and_then(|place| row.1.cell(place)) == Some(edge_type)
                }),
            };
            *count.get_or_insert(0) += edges.iter().filter(is_wanted).count();
        }
        count
    }

    /// A row outside the instance spaces, or of another view, can be read, and is no target: it is nobody's twin.
    fn is_background(&self, triple @ [subject, ..]: Triple) -> bool {
        if let Some(subjects) = self
            .subjects
            .as_ref()
            .filter(|_| self.tables.binding.is_some())
        {
            return subjects
                .around(self, self.tables.checked_index, subject)
                .is_none_or(|own| own.binary_search(&triple).is_err());
        }
        self.tables.scope.is_some()
            && self
                .row(subject)
                .is_some_and(|row| !self.tables.is_in_scope(&self.tables.all[row.0], &row.1))
    }

    fn contains(&self, [subject, predicate, object]: Triple) -> bool {
        if self.subjects.is_none() {
            return self
                .row(subject)
                .and_then(|row| self.value(row.0, &row.1, predicate))
                == Some(object);
        }
        let mut triples = Vec::new();
        self.matches([subject, predicate, object].map(Some), &mut triples);
        !triples.is_empty()
    }

    fn fault(&self) -> Option<String> {
        self.fault.get().map(JobError::to_string)
    }
}

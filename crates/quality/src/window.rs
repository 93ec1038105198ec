//! One thread's view of stored rows as a graph. It fetches rows as they are asked about, and keeps them.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_contract::{ColumnType, Entity, Fact, JobError, Row};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, Term, TermId, TermPool, Triple};

use crate::reads;
use crate::tables::{Table, Tables};

/// A row, and its table.
type Loaded = Rc<(usize, Row)>;

pub(crate) struct Window<'a> {
    tables: &'a Tables<'a>,
    terms: TermPool<'static>,
    rdf_type: TermId,
    /// By table.
    classes: Vec<Option<TermId>>,
    /// By table, then column.
    predicates: Vec<Vec<TermId>>,
    /// `None` for a node that is known to be no row.
    rows: RefCell<HashMap<TermId, Option<Loaded>>>,
    fault: OnceCell<String>,
    /// `None` while nothing is noted, and once a whole table has been read.
    notes: RefCell<Option<Notes>>,
}

/// What has been asked for one focus node.
struct Notes {
    focus: TermId,
    rows: Vec<TermId>,
    values: Vec<Fact>,
    /// How many referrers the values led to.
    found: usize,
}

impl<'a> Window<'a> {
    pub(crate) fn new(tables: &'a Tables<'a>) -> Self {
        let terms = TermPool::default();
        let classes =
            tables.all.iter().map(|table| table.class.as_deref().map(|class| terms.iri(class))).collect();
        let predicates = tables
            .all
            .iter()
            .map(|table| table.columns.iter().map(|column| terms.iri(&column.predicate)).collect())
            .collect();
        Self {
            tables,
            rdf_type: terms.iri(rdf::TYPE),
            terms,
            classes,
            predicates,
            rows: RefCell::default(),
            fault: OnceCell::new(),
            notes: RefCell::default(),
        }
    }

    /// Takes in a page of a table, and in one go the rows that it names through the `followed` predicates.
    pub(crate) fn admit(
        &self,
        table: usize,
        page: &[Entity],
        followed: &BTreeSet<String>,
    ) -> Result<Vec<TermId>, JobError> {
        let nodes =
            page.iter().map(|entity| self.keep(table, &entity.key, Some(entity.row.clone()))).collect();
        for column in
            self.tables.all[table].columns.iter().filter(|column| followed.contains(&column.predicate))
        {
            let ColumnType::Ref(dataset) = column.kind else { continue };
            let Some(target) = self.tables.position(dataset) else { continue };
            let named: BTreeSet<_> = page.iter().filter_map(|entity| entity.row.cell(column.place)).collect();
            let unknown =
                named.into_iter().filter(|key| !self.rows.borrow().contains_key(&self.node(target, key)));
            let keys: Vec<String> = unknown.map(String::from).collect();
            for (key, row) in keys.iter().zip(self.tables.all[target].input.get(&keys)?) {
                self.keep(target, key, row);
            }
        }
        Ok(nodes)
    }

    /// The table of which the node is a row.
    pub(crate) fn table_of(&self, node: TermId) -> Option<usize> {
        self.row(node).map(|row| row.0)
    }

    /// Notes from now on what is asked beyond the focus node's own row, or with `None` notes nothing.
    pub(crate) fn start_noting(&self, focus: Option<TermId>) {
        self.notes.replace(focus.map(|focus| Notes {
            focus,
            rows: Vec::new(),
            values: Vec::new(),
            found: 0,
        }));
    }

    /// The facts asked about since, unless they were not noted, or cost more than is left of the allowance.
    pub(crate) fn noted(&self, allowance: &mut u64) -> Option<Vec<Fact>> {
        let Notes { mut rows, values: mut facts, found, .. } = self.notes.take()?;
        rows.sort_unstable();
        rows.dedup();
        *allowance = allowance.checked_sub((rows.len() + facts.len() + found) as u64)?;
        facts.extend(rows.into_iter().filter_map(|node| {
            let (dataset, key) = self.tables.namespace.parse_entity(self.terms.term(node))?;
            Some(reads::row(&self.tables.all[self.tables.position(dataset)?], &key))
        }));
        Some(facts)
    }

    pub(crate) fn node(&self, table: usize, key: &str) -> TermId {
        self.terms.iri(&self.tables.namespace.entity(self.tables.all[table].input.name(), key))
    }

    fn keep(&self, table: usize, key: &str, row: Option<Row>) -> TermId {
        let node = self.node(table, key);
        self.rows.borrow_mut().insert(node, row.map(|row| Rc::new((table, row))));
        node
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
            let row = self.or_fault(self.tables.all[table].input.get(&[key.into()]))?.pop()??;
            Some(Rc::new((table, row)))
        };
        self.rows.borrow_mut().entry(node).or_insert_with(fetch).clone()
    }

    fn or_fault<T>(&self, outcome: Result<T, JobError>) -> Option<T> {
        outcome.inspect_err(|error| drop(self.fault.set(error.to_string()))).ok()
    }

    fn value(&self, table: usize, row: &Row, predicate: TermId) -> Option<TermId> {
        if predicate == self.rdf_type {
            return self.classes[table];
        }
        let column = &self.tables.all[table].columns
            [self.predicates[table].iter().position(|&own| own == predicate)?];
        Some(self.tables.with_term(column.kind, row.cell(column.place)?, |term| self.terms.intern(term)))
    }

    /// The table's predicates, or just the one wanted if it has that.
    fn predicates_of(&self, table: usize, wanted: Option<TermId>) -> impl Iterator<Item = TermId> {
        let typing = self.classes[table].map(|_| self.rdf_type);
        typing
            .into_iter()
            .chain(self.predicates[table].iter().copied())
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
            for entity in self.or_fault(page).unwrap_or_default() {
                self.row_triples(self.node(table, &entity.key), table, &entity.row, pattern, out);
            }
        }
    }

    fn referrers(&self, table: usize, predicate: TermId, object: TermId, out: &mut Vec<Triple>) {
        let Some(column) = self.predicates[table].iter().position(|&own| own == predicate) else {
            if self.classes[table] == Some(object) {
                self.scan(table, [None, Some(predicate), None], out);
            }
            return;
        };
        let (own, term) = (&self.tables.all[table], self.terms.term(object));
        let column = &own.columns[column];
        // The index goes by text, so first make sure that the column could hold such a term at all.
        let could_hold = match column.kind {
            ColumnType::Ref(_) => term.is_iri(),
            kind => {
                matches!(term, Term::Literal { lexical, .. } if self.tables.with_term(kind, lexical, |own| own == term))
            }
        };
        if could_hold && let Some(keys) = self.or_fault(self.tables.keys_with(own, column, term.text())) {
            if let Some(notes) = self.notes.borrow_mut().as_mut() {
                notes.values.push(reads::value(own, column, term.text()));
                notes.found += keys.len();
            }
            out.extend(keys.iter().map(|key| [self.node(table, key), predicate, object]));
        }
    }
}

impl Graph for Window<'_> {
    fn terms(&self) -> &TermPool<'_> {
        &self.terms
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let [subject, predicate, object] = pattern;
        if let Some(subject) = subject {
            self.row(subject).inspect(|row| self.row_triples(subject, row.0, &row.1, pattern, out));
            return;
        }
        for table in 0..self.tables.all.len() {
            match object {
                Some(object) => self
                    .predicates_of(table, predicate)
                    .for_each(|own| self.referrers(table, own, object, out)),
                None if self.predicates_of(table, predicate).next().is_some() => {
                    self.scan(table, pattern, out)
                }
                None => {}
            }
        }
    }

    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        out.extend(self.row(subject).and_then(|row| self.value(row.0, &row.1, predicate)));
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        let count = |(table, predicates): (&Table<'_>, &Vec<TermId>)| {
            let column = &table.columns[predicates.iter().position(|&own| own == predicate)?];
            self.or_fault(self.tables.keys_with(table, column, self.terms.term(object).text()))
                .map(<[_]>::len)
        };
        if predicate == self.rdf_type {
            usize::MAX
        } else {
            self.tables.all.iter().zip(&self.predicates).filter_map(count).sum()
        }
    }

    fn contains(&self, [subject, predicate, object]: Triple) -> bool {
        self.row(subject).and_then(|row| self.value(row.0, &row.1, predicate)) == Some(object)
    }

    fn fault(&self) -> Option<String> {
        self.fault.get().cloned()
    }
}

//! Finds the cells that a violation rests on. Only accepted violations need that, so it is worked out on
//! demand.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Entity, Finding, JobError, MalformedRow, Row, Schema, fold_name};
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Term, TermId};
use plimsoll_runtime::JobContext;
use plimsoll_shacl::{NodeValidation, NodeValidator, Rule, RuleGraph};
use serde::{Deserialize, Serialize};

use super::joins::QueryReads;
use super::recording::{Reads, RecordingGraph};
use crate::row_graph::RowGraph;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::spec::analysis::strictness::{Strictness, short_digest};

/// What a violation rests on, as digests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    /// What tells its row from another with the same key: the names of the key columns, or else every cell.
    row: String,
    /// By folded name, each cell of its row that was read.
    cells: BTreeMap<String, String>,
    /// All that was read from other rows.
    others: String,
    /// The rows that a query returned for it.
    query_rows: Option<String>,
}

impl Evidence {
    /// Whether all that both have read is the same. A looser rule may read fewer cells, or have a further
    /// condition.
    pub(super) fn agrees_with(&self, later: &Self) -> bool {
        self.row == later.row
            && self.others == later.others
            && self
                .query_rows
                .as_ref()
                .is_none_or(|rows| Some(rows) == later.query_rows.as_ref())
            && self
                .cells
                .iter()
                .all(|(name, cell)| later.cells.get(name).is_none_or(|other| other == cell))
    }
}

fn cell_digest(schema: &Schema, row: &Row, column: &str) -> String {
    short_digest(schema.place(column).and_then(|place| row.cell(place)))
}

fn row_identity(schema: &Schema, key: &str, row: &Row) -> String {
    let is_line_number = schema.key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit());
    if !is_line_number {
        return short_digest(schema.key.iter().map(|name| fold_name(name)));
    }
    let columns = schema.current_columns();
    let cells = columns
        .filter_map(|(place, column)| Some([fold_name(&column.name), row.cell(place)?.into()]));
    short_digest(BTreeSet::from_iter(cells).into_iter().flatten())
}

/// What one violation has read, before it is digested.
#[derive(Default)]
struct Gathered {
    columns: BTreeSet<String>,
    others: BTreeSet<String>,
}

/// Gathers evidence for the violations of one job.
pub(super) struct Investigator<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    /// The rules in the check's files of shapes, by the name and the fingerprint that their findings have.
    rules: HashMap<[String; 2], Vec<&'a Rule>>,
    /// The numbers of the rules that were seen to read a whole dataset. They are not run again for each row.
    scanning_rules: HashSet<usize>,
    /// By the text of the query.
    queries: HashMap<&'a str, QueryReads>,
}

impl<'a> Investigator<'a> {
    pub(super) fn new(check: &'a Check, job: &'a JobContext, tables: &'a Tables<'a>) -> Self {
        let mut rules = HashMap::<_, Vec<_>>::default();
        for rule in check.written_shapes.rules_for(tables.class()) {
            rules
                .entry([check.rule_name(rule), format!("{:x}", rule.fingerprint())])
                .or_default()
                .push(rule);
        }
        Self {
            check,
            job,
            tables,
            rules,
            scanning_rules: HashSet::default(),
            queries: HashMap::default(),
        }
    }

    fn rules_of(&self, finding: &Finding) -> Vec<&'a Rule> {
        self.rules
            .get(&[finding.rule.clone(), finding.fingerprint.clone()])
            .cloned()
            .unwrap_or_default()
    }

    /// What the rule of a finding asks, unless the check no longer has that rule.
    pub(super) fn strictness(&self, finding: &Finding) -> Option<Strictness> {
        match self.rules_of(finding).first() {
            Some(rule) => Some(Strictness::of_rule(&self.check.written_shapes, rule)),
            None => self.check.expectations.as_ref()?.strictness(finding),
        }
    }

    /// The evidence for each violation, which comes with the key of its row.
    pub(super) fn investigate(
        &mut self,
        violations: &[(&str, &Finding)],
    ) -> Result<Vec<Evidence>, JobError> {
        if violations.is_empty() {
            return Ok(Vec::new());
        }
        thread::scope(|scope| {
            let thread = thread::Builder::new().stack_size(plimsoll_shacl::STACK_BYTES);
            let worker = thread
                .spawn_scoped(scope, || self.work(violations))
                .map_err(JobError::temporary)?;
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn work(&mut self, violations: &[(&str, &Finding)]) -> Result<Vec<Evidence>, JobError> {
        let check = self.check;
        let tables = self.tables;
        let input = tables.checked().input;
        let window = RowGraph::new(tables);
        let validation = NodeValidation::new(&*check.written_shapes).now(self.job.started_at());
        let inferred = (check.rules.count > 0).then(|| validation.with_rules(&window));
        let inferred = inferred.transpose().map_err(JobError::permanent)?;
        let inferred = inferred.as_ref().map(RuleGraph::start);
        let graph =
            RecordingGraph::new(inferred.map_or(&window as &dyn Graph, |inferred| inferred));
        let mut validator = validation.on(&graph);

        let keys = Vec::from_iter(violations.iter().map(|(key, _)| String::from(*key)));
        let mut all = Vec::new();
        for (&(key, finding), row) in violations.iter().zip(input.get(&keys)?) {
            self.job.carry_on()?;
            let mut evidence = Evidence {
                query_rows: finding.query_rows.clone(),
                ..Evidence::default()
            };
            // A finding without a row, as of the whole dataset, says all that it rests on in its value.
            if let Some(row) = row.filter(|_| finding.component != MalformedRow::COMPONENT) {
                let entity = Entity::new(key.into(), row, input.version());
                let node = window.load_page(
                    tables.checked_index,
                    std::slice::from_ref(&entity),
                    &BTreeSet::new(),
                )?[0];
                let mut gathered = Gathered::default();
                self.gather_from_shapes(finding, node, &graph, &mut validator, &mut gathered)?;
                self.gather_from_lines(finding, &entity.row, &mut gathered)?;
                let cell = |name: &String| {
                    (
                        fold_name(name),
                        cell_digest(input.schema(), &entity.row, name),
                    )
                };
                evidence.cells = gathered.columns.iter().map(cell).collect();
                evidence.others = short_digest(gathered.others);
                evidence.row = row_identity(input.schema(), key, &entity.row);
            }
            all.push(evidence);
        }
        window.first_error().map_or(Ok(all), Err)
    }

    fn gather_from_shapes(
        &mut self,
        finding: &Finding,
        row: TermId,
        graph: &RecordingGraph<'_>,
        validator: &mut NodeValidator<'_>,
        gathered: &mut Gathered,
    ) -> Result<(), JobError> {
        let focus = Term::from_ntriples(&finding.focus_node);
        let focus = focus.map_or(row, |focus| graph.terms().intern(focus.as_ref()));
        for rule in self.rules_of(finding) {
            if !self.scanning_rules.contains(&rule.number()) {
                validator
                    .validate_afresh(rule, focus)
                    .map_err(JobError::permanent)?;
                let reads = graph.take();
                if !reads.is_scan {
                    self.sort_reads(&reads, row, graph, gathered);
                    continue;
                }
                self.scanning_rules.insert(rule.number());
            }
            // The rule rests on a whole dataset, so any change to the inputs may matter.
            let mut versions =
                Vec::from_iter(self.tables.all.iter().map(|table| table.input.version().0));
            versions.sort_unstable();
            gathered.others.insert(format!("versions {versions:?}"));
        }
        Ok(())
    }

    /// Tells the row's own cells from the rest. Rows go by their keys alone, so that a dataset can be
    /// renamed.
    fn sort_reads(&self, reads: &Reads, row: TermId, graph: &dyn Graph, gathered: &mut Gathered) {
        let namespace = &self.tables.namespace;
        let table = self.tables.checked();
        let term = |id| graph.terms().term(id);
        let is_column = |predicate| {
            !table.is_graph()
                && table
                    .columns
                    .iter()
                    .any(|column| column.predicate == term(predicate).text())
        };
        for &[_, predicate] in reads
            .questions
            .iter()
            .filter(|[subject, _]| *subject == row)
        {
            if !table.is_graph() && term(predicate).text().starts_with(namespace.as_str()) {
                gathered
                    .columns
                    .insert(namespace.text(term(predicate)).into());
            }
        }
        for &[subject, predicate, object] in &reads.triples {
            let is_class_of_row = term(predicate).text() == rdf::TYPE
                && namespace.parse_entity(term(subject)).is_some();
            if subject == row && (is_class_of_row || is_column(predicate)) {
                continue;
            }
            // A dataset without a `class` has its name for one.
            let object = if is_class_of_row {
                "".into()
            } else {
                namespace.text(term(object))
            };
            let triple = [
                namespace.text(term(subject)),
                namespace.text(term(predicate)),
                object,
            ];
            gathered
                .others
                .insert(serde_json::json!(triple).to_string());
        }
    }

    fn gather_from_lines(
        &mut self,
        finding: &Finding,
        row: &Row,
        gathered: &mut Gathered,
    ) -> Result<(), JobError> {
        let Some(lines) = &self.check.expectations else {
            return Ok(());
        };
        let input = self.tables.checked().input;
        gathered.columns.extend(lines.columns_read(finding));
        for (query, datasets) in lines.queries_of(finding) {
            let reads = self
                .queries
                .entry(query)
                .or_insert_with(|| QueryReads::new(query, datasets, input));
            let columns = reads.columns(input.schema()).into_iter();
            gathered
                .columns
                .extend(columns.map(|place| input.schema().columns[place].name.clone()));
            gathered
                .others
                .extend(reads.joined_cells(self.job, self.tables, input, row)?);
        }
        Ok(())
    }
}

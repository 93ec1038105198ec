//! The datasets of a job, as sources of triples.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use plimsoll_contract::{ColumnType, EdgeType, Entity, JobError, Row};
use plimsoll_invalidation::Zone;
use plimsoll_rdf::{Term, TermRef};
use plimsoll_runtime::{InputReader, JobContext, Namespace, fits};
use plimsoll_shacl::Shapes;

use crate::spec::binding::{Binding, instance_of};
use crate::spec::expectations::{Manner, Reading, local_form, value_form};
use crate::spec::{Check, PredicateNames, class_of};

/// The datasets of one job.
pub(crate) struct Tables<'a> {
    pub(crate) namespace: Namespace,
    pub(crate) all: Vec<Table<'a>>,
    /// The checked dataset's place among them.
    pub(crate) checked_index: usize,
    /// The instance spaces that are checked, or `None` for all.
    pub(crate) scope: Option<&'a [String]>,
    pub(crate) binding: Option<&'a Binding>,
    /// Grows while work goes on.
    pub(crate) heartbeat: &'a AtomicU64,
}

pub(crate) struct Table<'a> {
    pub(crate) input: &'a InputReader,
    pub(crate) class: Option<String>,
    pub(crate) columns: Vec<Column<'a>>,
    /// The place of the column that holds each row's instance space.
    space: Option<usize>,
    /// If it is a graph, whether its objects are indexed.
    pub(crate) graph: Option<AtomicBool>,
    /// How the IRIs of a graph's classes and properties start. `None` if it has no triples.
    pub(crate) vocabulary: Option<&'a str>,
}

pub(crate) struct Column<'a> {
    pub(crate) place: usize,
    pub(crate) predicate: String,
    pub(crate) kind: &'a ColumnType,
    /// Whether only a question that names its predicate sees it.
    pub(crate) is_hidden: bool,
    manner: Manner,
    /// See [`Reading::zone`].
    zone: Option<&'a Zone>,
    is_indexed: AtomicBool,
}

impl Table<'_> {
    pub(crate) fn is_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// Empty if the row has no value for it.
    pub(crate) fn space<'r>(&'r self, row: &'r Row) -> &'r str {
        self.space.map_or(self.input.name(), |place| {
            row.cell(place).unwrap_or_default()
        })
    }

    /// A row's `focusNodeInstance`. An edge has none.
    pub(crate) fn instance(&self, space: &str, key: &str) -> Option<serde_json::Value> {
        self.input
            .schema()
            .edges
            .is_none()
            .then(|| serde_json::json!({ "space": space, "externalId": key }))
    }

    /// The column, by its order among the table's, where its edges start or end.
    pub(crate) fn edge_column(&self, inwards: bool) -> Option<usize> {
        let schema = self.input.schema();
        let place = schema.place(
            schema
                .edges
                .as_ref()
                .map(|edges| if inwards { &edges.end } else { &edges.start })?,
        )?;
        self.columns.iter().position(|column| column.place == place)
    }

    /// The type of all its edges, unless a column holds each one's.
    pub(crate) fn fixed_edge_type(&self) -> Option<&str> {
        if let EdgeType::Fixed(name) = &self.input.schema().edges.as_ref()?.kind {
            Some(name)
        } else {
            None
        }
    }

    /// The place of the column that holds each edge's type.
    pub(crate) fn edge_type_place(&self) -> Option<usize> {
        let schema = self.input.schema();
        if let EdgeType::Column(name) = &schema.edges.as_ref()?.kind {
            schema.place(name)
        } else {
            None
        }
    }
}

impl<'a> Tables<'a> {
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        scope: Option<&'a [String]>,
        heartbeat: &'a AtomicU64,
    ) -> Result<Self, JobError> {
        Self::with_inputs(check, job, job.inputs(), scope, heartbeat)
    }

    /// `inputs` are those of the job, in its order, at any versions.
    pub(crate) fn with_inputs(
        check: &'a Check,
        job: &JobContext,
        inputs: impl Iterator<Item = &'a InputReader>,
        scope: Option<&'a [String]>,
        heartbeat: &'a AtomicU64,
    ) -> Result<Self, JobError> {
        let own = job
            .inputs()
            .position(|input| input.name() == check.options.dataset);
        let own =
            own.ok_or_else(|| JobError::permanent("the check's dataset is not among its inputs"))?;
        let binding = check.binding.as_deref();
        let mut tables = Self {
            checked_index: own,
            scope,
            binding,
            ..Self::of_inputs(
                &check.namespace,
                &check.written_shapes,
                job,
                inputs,
                heartbeat,
            )
        };
        for (place, (_, vocabulary)) in Vec::from_iter(
            binding
                .iter()
                .flat_map(|own| &own.datasets)
                .filter_map(|own| Some((tables.position(&own.0)?, own))),
        ) {
            tables.all[place].vocabulary = vocabulary.as_deref();
        }
        for table in tables
            .all
            .iter_mut()
            .filter(|table| check.expectations.is_some() && table.graph.is_none())
        {
            table.class = Some(
                check
                    .namespace
                    .iri(class_of(table.input.name(), table.input.schema())),
            );
        }
        tables.all[own]
            .columns
            .extend(check.generated.readings.iter().map(
                |(
                    predicate,
                    Reading {
                        place,
                        kind,
                        manner,
                        zone,
                    },
                )| Column {
                    zone: zone.as_ref(),
                    manner: *manner,
                    place: *place,
                    predicate: predicate.clone(),
                    kind,
                    is_hidden: true,
                    is_indexed: AtomicBool::new(false),
                },
            ));
        Ok(tables)
    }

    /// None of them is [checked](Self::checked).
    pub(crate) fn for_listener(
        namespace: &Namespace,
        shapes: &Shapes,
        job: &'a JobContext,
        heartbeat: &'a AtomicU64,
    ) -> Self {
        Self::of_inputs(namespace, shapes, job, job.inputs(), heartbeat)
    }

    fn of_inputs(
        namespace: &Namespace,
        shapes: &Shapes,
        job: &JobContext,
        inputs: impl Iterator<Item = &'a InputReader>,
        heartbeat: &'a AtomicU64,
    ) -> Self {
        let spellings = PredicateNames::new(namespace, shapes, job.tables());
        let table = |input: &'a InputReader| {
            let schema = input.schema();
            let columns = schema
                .current_columns()
                .filter(|(_, own)| !schema.is_graph || matches!(own.kind, Some(ColumnType::Ref(_))))
                .map(|(place, column)| Column {
                    place,
                    predicate: spellings.predicate(namespace, schema, place),
                    is_hidden: schema.is_graph,
                    manner: Manner::Strict,
                    zone: None,
                    kind: column.kind.as_ref().unwrap_or(&ColumnType::Text),
                    is_indexed: AtomicBool::new(false),
                });
            Table {
                input,
                class: schema.class.as_deref().map(|class| namespace.iri(class)),
                columns: columns.collect(),
                space: schema.space.as_deref().and_then(|name| schema.place(name)),
                graph: schema.is_graph.then(AtomicBool::default),
                vocabulary: (schema.is_graph && schema.edges.is_none()).then_some(""),
            }
        };
        Self {
            namespace: namespace.among(job.tables()),
            all: inputs.map(table).collect(),
            checked_index: usize::MAX,
            scope: None,
            binding: None,
            heartbeat,
        }
    }

    /// The checked dataset.
    pub(crate) fn checked(&self) -> &Table<'a> {
        &self.all[self.checked_index]
    }

    /// One of these datasets, or else a view that the job can read.
    pub(crate) fn input<'s>(
        &'s self,
        job: &'s JobContext,
        name: &str,
    ) -> Result<&'s InputReader, JobError> {
        self.position(name)
            .map_or_else(|| job.input(name), |place| Ok(self.all[place].input))
    }

    /// The IRI of the checked dataset's class.
    pub(crate) fn class(&self) -> Option<&str> {
        self.binding
            .map_or(&self.checked().class, |own| &own.class)
            .as_deref()
    }

    /// The `focusNodeInstance` of one of its rows.
    pub(crate) fn instance(&self, space: &str, key: &str) -> Option<serde_json::Value> {
        match self.binding {
            Some(binding) => instance_of(key)
                .filter(|_| !binding.is_edge)
                .map(|own| serde_json::json!(own)),
            None => self.checked().instance(space, key),
        }
    }

    pub(crate) fn is_in_scope(&self, table: &Table<'_>, row: &Row) -> bool {
        self.scope
            .is_none_or(|spaces| spaces.iter().any(|space| space == table.space(row)))
    }

    pub(crate) fn beat(&self) {
        self.heartbeat.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn position(&self, dataset: &str) -> Option<usize> {
        self.all
            .iter()
            .position(|table| table.input.name() == dataset)
    }

    pub(crate) fn has_graphs(&self) -> bool {
        self.all.iter().any(|table| table.graph.is_some())
    }

    /// At least `enough` of a graph's entities that have the object, for one predicate or for any. Both are in N-Triples syntax.
    pub(crate) fn referrers(
        &self,
        table: &Table<'_>,
        predicate: Option<&str>,
        object: &str,
        enough: usize,
    ) -> Result<Vec<Entity>, JobError> {
        let Some(is_indexed) = &table.graph else {
            return Ok(Vec::new());
        };
        while !is_indexed.load(Ordering::Relaxed) {
            is_indexed.fetch_or(table.input.index(Row::OBJECTS)?, Ordering::Relaxed);
            self.beat();
        }
        let value = predicate.map_or(object.into(), |predicate| format!("{predicate} {object}"));
        Ok(table.input.find(Row::OBJECTS, &[value], enough)?.concat())
    }

    /// Has the store index the column, if it has not.
    pub(crate) fn index(&self, table: &Table<'_>, column: &Column<'_>) -> Result<(), JobError> {
        while !column.is_indexed.load(Ordering::Relaxed) {
            column
                .is_indexed
                .fetch_or(table.input.index(column.place)?, Ordering::Relaxed);
            self.beat();
        }
        Ok(())
    }

    pub(crate) fn with_term<T>(
        &self,
        column: &Column<'_>,
        cell: &str,
        take: impl FnOnce(TermRef<'_>) -> T,
    ) -> T {
        let cell = if column.manner == Manner::ByValue {
            value_form(cell, column.zone)
        } else {
            cell.into()
        };
        let kind = column.manner.type_of(column.kind, &cell);
        if let Some(zone) = column.zone
            && matches!(kind, ColumnType::Date | ColumnType::Timestamp)
            && fits(kind, &cell)
            && let Some(instant) = zone.instant(&cell)
        {
            return self
                .namespace
                .with_term(&ColumnType::Timestamp, &instant.to_string(), take);
        }
        self.namespace.with_term(kind, &cell, take)
    }

    /// The cell that stands for a term in the column, if any can.
    pub(crate) fn cell_for<'t>(
        &self,
        column: &Column<'_>,
        term: TermRef<'t>,
    ) -> Option<Cow<'t, str>> {
        let cell = match (column.kind, term) {
            (ColumnType::Ref(dataset), _) => self.namespace.key_in(dataset, term)?,
            (_, Term::Literal { lexical, .. }) => lexical.into(),
            _ => return None,
        };
        self.with_term(column, &cell, |own| own == term)
            .then_some(cell)
    }

    /// For each cell, the rows whose cell in the column is the same term: at least `enough` of them, or else all.
    pub(crate) fn holders(
        &self,
        table: &Table<'_>,
        column: &Column<'_>,
        cells: &[String],
        enough: usize,
    ) -> Result<Vec<Vec<Entity>>, JobError> {
        self.index(table, column)?;
        self.beat();
        let mut found = table.input.find(column.place, cells, enough)?;
        for (cell, entities) in cells.iter().zip(&mut found) {
            let is_same = |own: &str| {
                own == cell
                    || self.with_term(column, own, |a| self.with_term(column, cell, |b| a == b))
            };
            let mut may_be_more = entities.len() >= enough;
            // The index takes a time without an offset to be in UTC, so the local spelling is looked up as well.
            if let Some(local) = column.zone.and_then(|zone| local_form(cell, zone)) {
                let spelt_locally = table.input.find(column.place, &[local], enough)?.concat();
                may_be_more |= spelt_locally.len() >= enough;
                entities.extend(spelt_locally);
            }
            entities.retain(|entity| entity.row.cell(column.place).is_some_and(is_same));
            if may_be_more && entities.len() < enough {
                *entities = self
                    .holders(table, column, std::slice::from_ref(cell), usize::MAX)?
                    .concat();
            }
        }
        Ok(found)
    }
}

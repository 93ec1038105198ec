//! The handler.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_contract::{ColumnType, Digest, JobError, Outcome, Row, Schema};
use plimsoll_cursor::model::ModelCursor;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{
    Description, Handler, JobContext, Look, OneOrMany, Product, ProjectError, Review, Setup, Table,
    async_trait, suggestion,
};
use serde::Deserialize;

use crate::query::Query;
use crate::results::{Results, narrow_to_partitions};
use crate::session::Session;
use crate::{clock, tables};

/// A recursive query may never end.
const MAX_ROWS: u64 = 50_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    sql: Option<String>,
    file: Option<PathBuf>,
    #[serde(default)]
    key: OneOrMany<String>,
    class: Option<String>,
    #[serde(default)]
    columns: BTreeMap<String, ColumnType>,
    #[serde(default)]
    view: bool,
}

pub(crate) struct Model {
    options: Options,
    query: Query,
    zone: Zone,
    fault: Option<String>,
}

type Put<'a> = &'a mut dyn FnMut(String, Row) -> Result<(), JobError>;

impl Model {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        let of_file = |option, path: PathBuf| {
            Ok(Query::new(
                setup
                    .read_text(option, &path)?
                    .replace("\r\n", "\n")
                    .replace('\r', "\n"),
                path.display().to_string(),
                false,
            ))
        };
        let mut query = match (&options.sql, &options.file) {
            (None, Some(file)) => of_file("file", setup.path(file))?,
            (Some(file), None) if file.ends_with(".sql") && !file.contains(char::is_whitespace) => {
                of_file("sql", setup.path(file))?
            }
            (Some(sql), None) => Query::new(
                sql.clone(),
                setup
                    .error("sql", "")
                    .to_string()
                    .trim_end_matches([':', ' '])
                    .into(),
                true,
            ),
            _ => {
                return Err(
                    setup.error("sql", "a model has either `sql`, or a `file` that holds it")
                );
            }
        };
        if options.key.0.is_empty() && !options.view {
            return Err(setup.error(
                "key",
                "a model needs a `key`: the column or columns that identify a row",
            ));
        }
        Ok(Self {
            fault: query.examine(setup).err(),
            options,
            query,
            zone: setup.zone().clone(),
        })
    }

    /// Runs the query, and returns an outcome with the schema.
    fn evaluate(
        &self,
        job: &JobContext,
        before: &Schema,
        is_same_logic: bool,
        put: Put<'_>,
    ) -> Result<Outcome, JobError> {
        let (failed, refused) = (
            |error| self.query.failure(&error, job),
            |cause| JobError::permanent(self.query.fault(None, cause)),
        );
        let zone = job
            .partition()
            .map_or(&self.zone, |(_, calendar)| calendar.zone());
        let (mut session, mut outcome) = (
            Session::open(zone, Some(job)).map_err(failed)?,
            Outcome::default(),
        );
        let sizes = self
            .query
            .tables
            .iter()
            .map(|name| tables::load(&session, job, job.input(name)?));
        outcome.read = sizes
            .collect::<Result<Vec<_>, _>>()?
            .first()
            .copied()
            .unwrap_or_default();
        clock::register(&session.db, &self.query.text, job).map_err(failed)?;
        session.seal().map_err(failed)?;
        let (written, exact) = self.query.prepare(&session, job)?;
        let is_decimal = |name: &String| {
            job.input(name).is_ok_and(|input| {
                input
                    .schema()
                    .current_columns()
                    .any(|(_, own)| own.kind == Some(ColumnType::Decimal))
            })
        };
        if exact.is_none()
            && self.query.tables.iter().any(is_decimal)
            && self.query.reckons(&session)
        {
            outcome.warnings.push("in this query `+`, `-` and `*` have only double precision; for exact ones call decimal_add, decimal_sub and decimal_mul".into());
        }
        let mut results = Results::new(
            &written,
            &session.numbers,
            before,
            &self.options.key.0,
            &self.options.columns,
        )
        .map_err(refused)?;
        let (mut statement, mut count) = (exact.unwrap_or(written), 0);
        let mut rows = statement.raw_query();
        while let Some(result) = rows.next().map_err(failed)? {
            count += 1;
            if count > MAX_ROWS {
                return Err(refused(format!("a query gives at most {MAX_ROWS} rows")));
            }
            let (key, row) = results.row(result).map_err(refused)?;
            put(
                if self.options.key.0.is_empty() {
                    format!("{count:08}")
                } else {
                    key
                },
                row,
            )?;
        }
        let keeps_other_rows = job.partition().is_some() || !job.tracks_deletions();
        let places = results.places();
        outcome.inferred_types = results.inferred_types();
        let mut columns = results.finish(is_same_logic && keeps_other_rows);
        if is_same_logic && job.tracks_deletions() {
            narrow_to_partitions(&mut columns, &outcome.inferred_types, job)?;
        }
        let mut schema = Schema::new(self.options.class.clone(), columns);
        schema.arrange(places);
        // A partition's keys may get its name in front.
        schema.key.extend(
            self.options
                .key
                .0
                .iter()
                .filter(|_| job.partition().is_none())
                .cloned(),
        );
        outcome.schema = Some(schema);
        Ok(outcome)
    }

    fn build(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let cursor = ModelCursor {
            logic: job.logic().clone(),
        };
        let previous: Option<ModelCursor> =
            decode_for_node(job.cursor()?, job.logic(), || job.state())?;
        let is_same_logic = previous.as_ref() == Some(&cursor);
        let mut keys = Keys::default();
        let mut outcome = job.write(|output| {
            let outcome = self.evaluate(
                job,
                job.previous().schema(),
                is_same_logic,
                &mut |key, row| {
                    let key = job.stored_key(key);
                    keys.insert(&key)
                        .map_err(|cause| JobError::permanent(self.query.fault(None, cause)))?;
                    output.put(key, Some(row))
                },
            )?;
            output.retain(|key| keys.contains(key)).map(|()| outcome)
        })?;
        outcome.cursor = Some(encode(&cursor)?);
        // A model of constants is a source that never has news.
        outcome.observed = job.versions().is_empty().then(|| Digest::of([""]));
        Ok(outcome)
    }
}

/// Keys by 128 bits of keyed hash, which takes less memory than their text.
#[derive(Default)]
struct Keys(HashSet<[u64; 2], foldhash::fast::RandomState>, RandomState);

impl Keys {
    fn hash(&self, key: &str) -> [u64; 2] {
        [false, true].map(|half| self.1.hash_one((half, key)))
    }

    fn insert(&mut self, key: &str) -> Result<(), String> {
        if self.0.insert(self.hash(key)) {
            Ok(())
        } else {
            Err(format!(
                "two rows have the key `{key}`; add a column to `key`, or group by it"
            ))
        }
    }

    fn contains(&self, key: &str) -> bool {
        self.0.contains(&self.hash(key))
    }
}

#[async_trait]
impl Handler for Model {
    fn describe(&self) -> Description {
        let references = self.options.columns.iter().filter_map(|(column, kind)| {
            if let ColumnType::Ref(dataset) = kind {
                Some((column.clone(), dataset.clone()))
            } else {
                None
            }
        });
        let table = Product::Table(Table::new(self.options.class.clone(), references.collect()));
        let own = Description::new()
            .makes(table)
            .builds_partitions()
            .reproducible(true)
            .may_read_clock(clock::may_be_read_by(&self.query.text))
            .with_logic(Digest::of([&self.query.text, &self.zone.to_string()]))
            .tuned_by(&["sql", "file"]);
        let own = self
            .query
            .tables
            .iter()
            .chain(&self.query.asked)
            .fold(own, |own, dataset| own.reads(dataset));
        let own = if self.options.view {
            own.as_view()
        } else {
            own
        };
        let own = if self.query.text.to_lowercase().contains("completeness") {
            own.asks_completeness()
        } else {
            own
        };
        self.fault.iter().fold(own, Description::faulty)
    }

    async fn observe(self: Arc<Self>, _look: Look) -> Result<Option<Digest>, JobError> {
        Ok(self.query.tables.is_empty().then(|| Digest::of([""])))
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        let mut schemas = Vec::new();
        for name in &self.query.tables {
            match review.schema(name) {
                Some(schema) => schemas.push((name.as_str(), schema)),
                None => {
                    review.skip(name);
                    return Ok(());
                }
            }
        }
        let mut schema = Schema::new(
            self.options.class.clone(),
            self.query.outline(&schemas).map_err(JobError::permanent)?,
        );
        for name in self.options.key.0.iter().chain(self.options.columns.keys()) {
            let known = || suggestion(name, schema.columns.iter().map(|own| own.name.as_str()));
            let place = schema.place(name).ok_or_else(|| {
                JobError::permanent(self.query.fault(
                    None,
                    format!("the query gives no column `{name}`; {}", known()),
                ))
            })?;
            schema.columns[place].kind = self
                .options
                .columns
                .get(name)
                .cloned()
                .or(schema.columns[place].kind.take());
        }
        schema.key.clone_from(&self.options.key.0);
        review.makes(schema);
        Ok(())
    }

    fn view(&self, job: &JobContext) -> Result<(Schema, Vec<(String, Row)>), JobError> {
        let (mut rows, mut keys) = (Vec::new(), Keys::default());
        let outcome = self.evaluate(job, &Schema::default(), false, &mut |key, row| {
            keys.insert(&key).map_err(JobError::permanent)?;
            rows.push((key, row));
            job.carry_on()
        })?;
        Ok((outcome.schema.unwrap_or_default(), rows))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.build(job)).await
    }
}

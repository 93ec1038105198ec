//! The source of a table: what its three modes share.

use std::io::BufRead;
use std::sync::Arc;

use plimsoll_contract::{ColumnType, Digest, JobError, Outcome, Period, fold_name};
use plimsoll_formats::{Cells, Field, Shape, Sink};
use plimsoll_runtime::{
    Description, Handler, JobContext, Origin, Product, ProjectError, Setup, async_trait,
};
use postgres::Client;
use serde::Deserialize;

use super::catalog::Relation;
use super::connection::{Database, copy_failed, failed, read, read_row};
use super::release::Address;
use super::{copy, cursor, identifier, list, replication};
use crate::tables::{Columns, Layout, Mode, Options, Rows};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceOptions {
    url: String,
    password: Option<String>,
    table: Option<String>,
    pub(super) cursor: Option<String>,
    pub(super) lookback: Option<Period>,
    pub(super) publication: Option<String>,
    pub(super) slot: Option<String>,
}

pub(crate) struct Source {
    options: SourceOptions,
    pub(super) database: Database,
    pub(super) address: Address,
    table: String,
    /// The name of its slot, unless the options or its cursor have another.
    default_slot: String,
    layout: Layout,
}

/// The table as one job finds it.
pub(super) struct Reading<'a> {
    pub(super) job: &'a JobContext,
    pub(super) options: &'a SourceOptions,
    pub(super) relation: Relation,
    /// With its key.
    pub(super) layout: Layout,
    pub(super) kinds: Vec<ColumnType>,
    fields: Vec<Field>,
    /// While it is the same, rows that were read before need not be again.
    pub(super) shape: Digest,
}

impl Source {
    pub(crate) fn new(
        setup: &Setup<'_>,
        options: SourceOptions,
        rows: Options,
    ) -> Result<Self, ProjectError> {
        let refuse =
            |option: &str, cause: &str| Err(setup.error(&format!("postgres.{option}"), cause));
        let implied = match (&options.cursor, &options.publication) {
            (Some(_), Some(_)) => {
                return refuse(
                    "cursor",
                    "a table is followed by either a `cursor` or a `publication`",
                );
            }
            (Some(_), _) => Mode::Cursor,
            (_, Some(_)) => Mode::Replication,
            _ => Mode::Snapshot,
        };
        let layout = rows
            .only("a PostgreSQL source", &["postgres", "key", "on_malformed"])
            .and_then(|()| Layout::keyless(rows, implied))
            .map_err(|(option, cause)| setup.error(option, cause))?;
        let name = setup
            .name()
            .to_ascii_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let default_slot = format!(
            "plimsoll_{name:.40}_{:.8}",
            Digest::of([setup.namespace(), setup.name()]).as_str()
        );
        match layout.mode {
            mode if mode != implied => return Err(setup.error("mode", "the mode of a table is `cursor` with a `cursor` column, `replication` with a `publication`, and else `snapshot`")),
            Mode::Snapshot | Mode::Replication if options.lookback.is_some() => return refuse("lookback", "`lookback` goes with a `cursor`"),
            Mode::Snapshot | Mode::Cursor if options.slot.is_some() => return refuse("slot", "`slot` goes with a `publication`"),
            _ => {}
        }
        let database = Database::new(&options.url, options.password.as_deref(), |file| {
            setup.path(file)
        })
        .map_err(|cause| setup.error("postgres.url", cause))?;
        Ok(Self {
            table: options
                .table
                .clone()
                .unwrap_or_else(|| identifier(setup.name())),
            options,
            database,
            address: Address::of(setup),
            default_slot,
            layout,
        })
    }

    fn load(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let client = &mut super::connection::connect(&self.database)?;
        let reading = self.reading(job, client)?;
        let outcome = match self.layout.mode {
            Mode::Cursor => cursor::load(&reading, client),
            Mode::Replication => {
                replication::load(&reading, client, &self.default_slot, &self.address)
            }
            _ => reading.select(client, None).map(|mut outcome| {
                // The cursor of another mode would no longer describe the dataset.
                outcome.cursor = Some(serde_json::Value::Null);
                outcome
            }),
        }?;
        if self.relation(client)?.shape() != reading.relation.shape() {
            return Err(JobError::temporary(format!(
                "{} was altered while it was read",
                reading.relation.name
            )));
        }
        Ok(outcome)
    }

    fn relation(&self, client: &mut Client) -> Result<Relation, JobError> {
        read(client, |transaction| {
            Relation::require(transaction, &self.table)
        })
    }

    fn reading<'a>(
        &'a self,
        job: &'a JobContext,
        client: &mut Client,
    ) -> Result<Reading<'a>, JobError> {
        let (relation, mut layout) = (self.relation(client)?, self.layout.clone());
        if layout.options.key.0.is_empty() {
            layout.options.key.0.clone_from(&relation.primary_key);
        }
        if layout.options.key.0.is_empty() {
            return Err(JobError::permanent(format!(
                "{} has no primary key, so name the columns that identify a row with `key`",
                relation.name
            )));
        }
        layout
            .options
            .key
            .0
            .iter()
            .chain(layout.options.columns.keys())
            .try_for_each(|name| relation.column(name).map(drop))?;
        let mut fields = Vec::from_iter(relation.columns.iter().map(|own| Field {
            name: own.name.clone(),
            kind: Some(own.kind()),
        }));
        let kin = job
            .tables()
            .iter()
            .filter_map(|(name, table)| Some((name, table.origin.as_ref()?)))
            .filter(|(_, origin)| origin.system == self.database.identity());
        // Of several datasets of one table, the first by name wins.
        for (dataset, origin) in kin
            .rev()
            .filter(|_| relation.columns.iter().any(|own| own.target.is_some()))
        {
            // Its own job reports what is wrong with it.
            let Some(other) = read(client, |transaction| {
                Relation::find(transaction, &origin.name)
            })
            .or_else(|error| {
                if error.is_temporary() {
                    Err(error)
                } else {
                    Ok(None)
                }
            })?
            else {
                continue;
            };
            let key = if origin.key.is_empty() {
                &other.primary_key
            } else {
                &origin.key
            };
            for (field, (oid, column)) in fields
                .iter_mut()
                .zip(&relation.columns)
                .filter_map(|(field, own)| Some((field, own.target.as_ref()?)))
            {
                if *oid == other.oid
                    && matches!(&key[..], [only] if fold_name(only) == fold_name(column))
                {
                    field.kind = Some(ColumnType::Ref(dataset.clone()));
                }
            }
        }
        let shape = Digest::of(
            [
                self.database.identity(),
                relation.shape(),
                layout.reading(),
                layout.dialect(),
            ]
            .iter()
            .map(Digest::as_str),
        );
        Ok(Reading {
            job,
            options: &self.options,
            kinds: relation.columns.iter().map(|own| own.kind()).collect(),
            relation,
            layout,
            fields,
            shape,
        })
    }
}

impl Reading<'_> {
    pub(super) fn rows(&self, replaces: bool) -> Rows<'_> {
        Rows::new(
            &self.layout,
            Columns::new(
                self.job.previous().schema(),
                &self.layout.options.columns,
                replaces,
            ),
        )
    }

    pub(super) fn announce(&self, sink: &mut impl Sink<Error = JobError>) -> Result<(), JobError> {
        sink.fields(0, &self.fields, Shape::Fixed)
    }

    /// Loads the rows that meet a condition, or with none makes the dataset equal to the table.
    pub(super) fn select(
        &self,
        client: &mut Client,
        condition: Option<&str>,
    ) -> Result<Outcome, JobError> {
        let mut rows = self.rows(condition.is_none());
        // A stream of changes cannot follow a row that has no key.
        rows.reports_malformed =
            self.layout.mode != Mode::Replication && self.layout.reports_malformed(self.job);
        self.job.write(|output| {
            let put = &mut |key, row| output.put(key, row);
            rows.stream(&self.relation.name, put, |intake| {
                self.announce(intake)
                    .and_then(|()| self.copy(client, condition.unwrap_or("true"), intake))
            })?;
            if condition.is_none() {
                rows.sweep(self.job, "", put)
            } else {
                Ok(())
            }
        })?;
        rows.conclude(false)
    }

    /// A condition that also finds the rows that share a key with those that meet this one, if any can.
    pub(super) fn with_same_keys(
        &self,
        client: &mut Client,
        condition: &str,
    ) -> Result<String, JobError> {
        const IS_UNIQUE: &str = "
            SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid
              AND indpred IS NULL AND indexprs IS NULL
              AND $2 @> ARRAY(SELECT attname::text FROM pg_attribute
                WHERE attrelid = $1 AND attnum = ANY (indkey[0:indnkeyatts - 1])))";
        let mut names = Vec::new();
        for name in &self.layout.options.key.0 {
            names.push(&self.relation.column(name)?.name);
        }
        if read_row(client, IS_UNIQUE, &[&self.relation.oid, &names])?.get(0) {
            return Ok(condition.into());
        }
        let key = list(names.iter().map(|name| identifier(name)));
        Ok(format!(
            "{condition} OR ({key}) IN (SELECT {key} FROM {} WHERE {condition})",
            self.relation.name
        ))
    }

    /// The rows stream in from one statement, so they are of one moment.
    pub(super) fn copy(
        &self,
        client: &mut Client,
        condition: &str,
        sink: &mut impl Sink<Error = JobError>,
    ) -> Result<(), JobError> {
        let columns = list(
            self.relation
                .columns
                .iter()
                .map(|own| identifier(&own.name)),
        );
        let sql = format!(
            "COPY (SELECT {columns} FROM {} WHERE {condition}) TO STDOUT",
            self.relation.name
        );
        read(client, |transaction| {
            let mut reader = transaction.copy_out(&sql).map_err(failed)?;
            let mut line = String::new();
            let mut cells = Cells::default();
            let mut count = 0;
            while reader.read_line(&mut line).map_err(copy_failed)? > 0 {
                count += 1;
                copy::read_row(line.trim_end_matches('\n'), &self.kinds, &mut cells);
                sink.row(count, &mut cells)?;
                line.clear();
            }
            Ok(())
        })
    }
}

#[async_trait]
impl Handler for Source {
    fn describe(&self) -> Description {
        let mut product = self.layout.product();
        if let Product::Table(table) = &mut product {
            table.origin = Some(Origin::new(
                self.database.identity(),
                self.table.clone(),
                self.layout.options.key.0.clone(),
            ));
        }
        Description::new()
            .as_source()
            .makes(product)
            .tuned_by(&["max_deletions"])
            .reproducible(self.layout.mode == Mode::Snapshot)
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.load(job)).await
    }
}

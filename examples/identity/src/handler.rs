//! The `identity` handler, which finds the records in several datasets that are about one person.
//!
//! Records that share an identifier, such as an email address, get the same id. The node's dataset
//! has a row for each record of the datasets that it maps: its `dataset`, `record` key and `id`.

use std::collections::{BTreeMap, HashMap};

use plimsoll::handler::{
    ColumnType, Columns, Cursor, Description, Handler, InputRow, JobContext, JobError, OneOrMany,
    Outcome, ProjectError, Review, Schema, Setup, WithCursor, join_key, suggestion,
};
use serde::{Deserialize, Serialize};

use crate::groups::{Groups, Id, Identifier};

/// Progress is reported once for this many records.
const PROGRESS_INTERVAL: usize = 1000;

/// For each kind of identifier, such as `email`, the columns of one dataset that hold it.
type Mapping = BTreeMap<String, OneOrMany<String>>;

/// The handler, whose fields are the node's options.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Identity {
    /// The mapping of each dataset, by the dataset's name.
    mappings: BTreeMap<String, Mapping>,
    /// Placeholders such as `guest@example.org`, which would merge strangers.
    #[serde(default)]
    ignore: Vec<String>,
}

/// The highest id that has ever been given. It is committed with the rows, so that no id is used
/// twice, even after all of its records have gone.
#[derive(Serialize, Deserialize)]
pub(crate) struct LastId(pub(crate) Id);

impl Cursor for LastId {
    const KIND: &str = "identity.last_id";
}

/// One row of a mapped dataset.
struct Record<'a> {
    dataset: &'a str,
    key: String,
}

impl Handler for Identity {
    /// The node's edges come from its mappings, so by default a change to any of them runs it.
    fn describe(&self) -> Description {
        let mut description = Description::new().makes_table();
        for dataset in self.mappings.keys() {
            description = description.reads(dataset);
        }
        description
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (records, groups) = self.read_records(job)?;

        // Without this handler's cursor, any rows that the node has are another handler's.
        let (mut last_id, ids_by_key) = match job.load_cursor()? {
            Some(LastId(id)) => (id, read_previous_ids(job)?),
            None => (0, HashMap::new()),
        };
        let mut previous_ids = Vec::new();
        for record in &records {
            let key = join_key([record.dataset, &record.key].into_iter());
            previous_ids.push(ids_by_key.get(&key).copied());
        }
        let ids = groups.assign_ids(&previous_ids, &mut last_id);

        let mut table = job.table_writer(&output_columns())?;
        for (record, id) in records.iter().zip(ids) {
            table
                .row()
                .set("dataset", record.dataset)
                .set("record", &record.key)
                .set("id", id)
                .write()?;
        }
        table.replace_all()?.with_cursor(&LastId(last_id))
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        review.makes(output_columns().schema());
        for (dataset, mapping) in &self.mappings {
            if let Some(schema) = review.schema(dataset) {
                validate_mapping(dataset, mapping, schema)?;
            }
        }
        Ok(())
    }
}

impl Identity {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let mut identity: Self = setup.options()?;
        if identity.mappings.is_empty() || identity.mappings.values().any(Mapping::is_empty) {
            return Err(setup.error(
                "mappings",
                "map at least one dataset, each with an identifier, as in `crm: { email: mail }`",
            ));
        }
        for value in &mut identity.ignore {
            *value = normalize(value);
        }
        Ok(identity)
    }

    /// Reads the records of every mapped dataset, and groups them by their identifiers.
    fn read_records(&self, job: &JobContext) -> Result<(Vec<Record<'_>>, Groups), JobError> {
        let total = job.inputs().map(|input| input.size()).sum();
        let mut records = Vec::new();
        let mut groups = Groups::new();

        for (dataset, mapping) in &self.mappings {
            let input = job.input(dataset)?;
            validate_mapping(dataset, mapping, input.schema())?;
            // Reading fails once the job is canceled.
            for row in input.rows() {
                let row = row?;
                groups.add_record(self.identifiers(mapping, &row)?);
                let key = row.key().to_owned();
                records.push(Record { dataset, key });

                if records.len().is_multiple_of(PROGRESS_INTERVAL) {
                    job.progress(records.len() as u64, total);
                }
            }
            job.progress(records.len() as u64, total);
        }
        Ok((records, groups))
    }

    /// Returns a row's identifiers, apart from those that are empty or ignored.
    fn identifiers(
        &self,
        mapping: &Mapping,
        row: &InputRow<'_>,
    ) -> Result<Vec<Identifier>, JobError> {
        let mut identifiers = Vec::new();
        for (kind, OneOrMany(columns)) in mapping {
            for column in columns {
                let value = normalize(row.get(column)?.unwrap_or_default());
                if !value.is_empty() && !self.ignore.contains(&value) {
                    let kind = kind.clone();
                    identifiers.push(Identifier { kind, value });
                }
            }
        }
        Ok(identifiers)
    }
}

fn output_columns() -> Columns {
    Columns::new()
        .key("dataset", ColumnType::Text)
        .key("record", ColumnType::Text)
        .column("id", ColumnType::Integer)
}

/// Returns the id that the last job gave to each key of the node's dataset.
fn read_previous_ids(job: &JobContext) -> Result<HashMap<String, Id>, JobError> {
    let mut ids = HashMap::new();
    for row in job.previous().rows() {
        let row = row?;
        ids.insert(row.key().to_owned(), row.require("id")?);
    }
    Ok(ids)
}

/// Fails if a mapping names a column that its dataset lacks, even while that has no rows.
fn validate_mapping(dataset: &str, mapping: &Mapping, schema: &Schema) -> Result<(), JobError> {
    for column in mapping.values().flat_map(|columns| &columns.0) {
        if schema.place(column).is_none() {
            let columns = schema.current_columns();
            let hint = suggestion(column, columns.map(|(_, known)| known.name.as_str()));
            return Err(JobError::permanent(format!(
                "{dataset} has no column `{column}`; {hint}"
            )));
        }
    }
    Ok(())
}

/// Identifiers match whatever their letter case and the spaces around them.
fn normalize(value: &str) -> String {
    value.trim().to_lowercase()
}

//! The `identity` handler. It has a row for each record of the datasets that it maps, with that record's id.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use plimsoll::contract::{Column, ColumnType, JobError, Outcome, Schema, join_key};
use plimsoll::runtime::{
    Description, Handler, JobContext, OneOrMany, Product, ProjectError, Review, Setup, Table,
    async_trait, suggestion,
};
use serde::Deserialize;

use crate::resolve::{Groups, Id};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Identity {
    /// By dataset and by identifier, the columns that hold it.
    mappings: BTreeMap<String, BTreeMap<String, OneOrMany<String>>>,
    /// Placeholders, which would merge strangers.
    #[serde(default)]
    ignore: Vec<String>,
}

fn normal(value: &str) -> String {
    value.trim().to_lowercase()
}

fn schema() -> Schema {
    let columns = [
        ("dataset", ColumnType::Text),
        ("record", ColumnType::Text),
        ("id", ColumnType::Integer),
    ];
    let mut schema = Schema::new(
        None,
        columns
            .map(|(name, kind)| Column::new(name, Some(kind)))
            .into(),
    );
    schema.key = vec!["dataset".into(), "record".into()];
    schema
}

impl Identity {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let own: Self = setup.options()?;
        if own.mappings.is_empty() || own.mappings.values().any(BTreeMap::is_empty) {
            return Err(setup.error(
                "mappings",
                "map at least one dataset, each with an identifier, as in `crm: { email: mail }`",
            ));
        }
        Ok(Self {
            ignore: own.ignore.iter().map(|value| normal(value)).collect(),
            ..own
        })
    }

    /// Each identifier of a dataset, with its place in a row.
    fn places(&self, dataset: &str, schema: &Schema) -> Result<Vec<(&String, usize)>, JobError> {
        let missing = |column| {
            JobError::permanent(format!(
                "{dataset} has no column `{column}`; {}",
                suggestion(
                    column,
                    schema.current_columns().map(|(_, own)| own.name.as_str())
                )
            ))
        };
        let columns = self.mappings[dataset]
            .iter()
            .flat_map(|(name, columns)| columns.0.iter().map(move |column| (name, column)));
        columns
            .map(|(name, column)| Ok((name, schema.place(column).ok_or_else(|| missing(column))?)))
            .collect()
    }

    fn resolve(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let (mut groups, mut records, mut outcome) =
            (Groups::default(), Vec::new(), Outcome::default());
        for dataset in self.mappings.keys() {
            let (input, total) = (
                job.input(dataset)?,
                job.inputs().map(|input| input.size()).sum(),
            );
            let places = self.places(dataset, input.schema())?;
            // Reading fails once the job is canceled.
            for page in input.pages() {
                for entity in page? {
                    let values = places.iter().filter_map(|&(name, place)| {
                        Some((name.clone(), normal(entity.row.cell(place)?)))
                    });
                    groups
                        .add(values.filter(|(_, value)| {
                            !value.is_empty() && !self.ignore.contains(value)
                        }));
                    records.push([dataset.clone(), entity.key]);
                }
                job.progress(records.len() as u64, total);
            }
        }
        let keys = Vec::from_iter(
            records
                .iter()
                .map(|parts| join_key(parts.iter().map(String::as_str))),
        );
        let before = Vec::from_iter(
            job.previous()
                .get(&keys)?
                .into_iter()
                .map(|row| row?.cell(2)?.parse::<Id>().ok()),
        );
        // The cursor is committed with the rows.
        let mut last = job
            .cursor()?
            .and_then(|cursor| cursor.as_u64())
            .unwrap_or_default();
        job.write(|output| {
            for ((key, [dataset, record]), id) in keys
                .iter()
                .zip(&records)
                .zip(groups.ids(&before, &mut last))
            {
                output.put(
                    key.clone(),
                    Some(
                        [dataset, record, &id.to_string()]
                            .into_iter()
                            .map(|cell| Some(cell.as_str()))
                            .collect(),
                    ),
                )?;
            }
            let present = HashSet::<&str>::from_iter(keys.iter().map(String::as_str));
            output.retain(|key| present.contains(key))
        })?;
        (outcome.read, outcome.schema, outcome.cursor) =
            (records.len() as u64, Some(schema()), Some(last.into()));
        Ok(outcome)
    }
}

#[async_trait]
impl Handler for Identity {
    /// Its edges come from its mappings. With the default trigger, news on any of them runs it.
    fn describe(&self) -> Description {
        self.mappings
            .keys()
            .fold(Description::new(), |own, dataset| own.reads(dataset))
            .makes(Product::Table(Table::default()))
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        review.makes(schema());
        self.mappings
            .keys()
            .filter_map(|dataset| Some((dataset, review.schema(dataset)?)))
            .try_for_each(|(dataset, own)| self.places(dataset, own).map(drop))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| self.resolve(job)).await
    }
}

//! Puts what a job has written in partitions, so that no handler has to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use plimsoll_contract::{JobError, Outcome, Row, Schema, Window};
use plimsoll_graph::Partitioning;
use plimsoll_store::Position;

use super::input::PAGE;
use crate::{InputReader, JobContext, Product, suggestion};

/// Cells repeat, and reading one takes a search of the zone's history. So many are remembered.
const REMEMBERED: usize = 100_000;

impl JobContext {
    fn whole_previous(&self) -> Result<InputReader, JobError> {
        Ok(InputReader::open(
            Arc::clone(&self.0.around.store),
            self.node(),
            self.0.job.base,
        )?
        .for_job(&self.0.life))
    }

    /// Before a partition is built: deletes the rows of other calendars, or those of a partition that is vacant.
    pub(crate) fn clear_partition(&self) -> Result<(), JobError> {
        let Some((partition, _)) = self.partition() else {
            return Ok(());
        };
        let (whole, is_recut) = (
            self.whole_previous()?,
            !self.0.around.is_cut_as_declared(self.previous()),
        );
        self.write(|output| match partition.is_vacant {
            _ if is_recut => whole.pages().try_for_each(|page| {
                page?
                    .into_iter()
                    .try_for_each(|entity| output.push(None, entity.key, None))
            }),
            true => output.retain(|_| false),
            false => Ok(()),
        })
    }

    /// After the handler has run.
    pub(crate) fn assign_partitions(&self, outcome: &mut Outcome) -> Result<(), JobError> {
        let (partitioning, before) = (
            self.0.around.partitioning(self.node()),
            self.previous().schema(),
        );
        let is_table = matches!(
            self.0.around.project.product(self.node()),
            Some(Product::Table(_))
        );
        if !is_table || partitioning.is_none() && before.partitioning.is_none() {
            return Ok(());
        }
        let schema = outcome.schema.get_or_insert_with(|| before.clone());
        schema.partitioning = partitioning.map(Partitioning::stamp);
        let mut sorter = Sorter {
            job: self,
            column: column(partitioning, schema)?,
            known: HashMap::new(),
            unplaced: BTreeSet::new(),
        };
        if schema.partitioning != before.partitioning {
            self.whole_previous()?.pages().try_for_each(|page| {
                sorter.sort(
                    page?
                        .into_iter()
                        .map(|entity| (entity.key, Some(entity.row))),
                )
            })?;
        }
        let mut after = sorter.column.map(|_| Position::default());
        while let Some(position) = after {
            let page = self.store().pending(self.lease(), position, PAGE)?;
            after = page.get(PAGE as usize - 1).map(|(position, _)| *position);
            sorter.sort(page.into_iter().map(|(_, change)| (change.key, change.row)))?;
        }
        if let (Some(first), Some(column)) = (
            sorter.unplaced.first(),
            partitioning.and_then(|own| own.column.as_ref()),
        ) {
            let count = sorter.unplaced.len();
            outcome.warnings.push(format!(
                "`{column}` is no date or time in {count} of the rows, such as `{first}`; they are kept, in no partition, so only readers of the whole dataset see them"
            ));
        }
        Ok(())
    }
}

/// The place of the column that puts a row in its partition. Without any column no table has come yet.
fn column<'a>(
    partitioning: Option<&'a Partitioning>,
    schema: &Schema,
) -> Result<Option<(usize, &'a Partitioning)>, JobError> {
    let named = partitioning.and_then(|own| Some((own.column.as_ref()?, own)));
    let Some((name, own)) = named.filter(|_| !schema.columns.is_empty()) else {
        return Ok(None);
    };
    let known = schema
        .current_columns()
        .map(|(_, column)| column.name.as_str());
    let missing = || {
        JobError::permanent(format!(
            "there is no column `{name}` to partition by; {}",
            suggestion(name, known)
        ))
    };
    schema
        .place(name)
        .map(|place| Some((place, own)))
        .ok_or_else(missing)
}

struct Sorter<'a> {
    job: &'a JobContext,
    column: Option<(usize, &'a Partitioning)>,
    known: HashMap<String, Option<Window>>,
    unplaced: BTreeSet<String>,
}

impl Sorter<'_> {
    fn sort(&mut self, rows: impl Iterator<Item = (String, Option<Row>)>) -> Result<(), JobError> {
        let mut keys = Vec::new();
        for (key, row) in rows {
            self.unplaced.remove(&key);
            let Some(row) = row else { continue };
            let partition = self.partition_of(&row);
            self.unplaced
                .extend((partition.is_none() && self.column.is_some()).then(|| key.clone()));
            keys.push((key, partition));
        }
        self.job.carry_on()?;
        Ok(self.job.store().assign(self.job.lease(), &keys)?)
    }

    fn partition_of(&mut self, row: &Row) -> Option<Window> {
        let Some((place, partitioning)) = self.column else {
            return self.job.partition().map(|(own, _)| own.window);
        };
        let cell = row.cell(place)?;
        if self.known.len() >= REMEMBERED {
            self.known.clear();
        }
        self.known.get(cell).copied().unwrap_or_else(|| {
            *self
                .known
                .entry(cell.into())
                .or_insert(partitioning.calendar.of_cell(cell))
        })
    }
}

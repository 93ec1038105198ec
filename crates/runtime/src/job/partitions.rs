//! Puts the rows that a job has written in partitions, so that no handler has to.

use std::collections::{BTreeSet, HashMap};

use plimsoll_contract::{JobError, Outcome, Row, Schema, Window, suggestion};
use plimsoll_graph::Partitioning;
use plimsoll_handler::Product;
use plimsoll_handler::host::{PAGE_SIZE, RunningJob, next_position};
use plimsoll_store::FeedPosition;

use crate::Project;

/// How many cells' partitions are cached. Cells repeat, and parsing one takes a search of the time
/// zone's history.
const MAX_CACHED_CELLS: usize = 100_000;

/// Prepares the dataset before a partition is built. It deletes all rows if they were partitioned
/// by another calendar, and the partition's rows if it is *vacant*, which means that the job only
/// removes it.
pub(crate) fn clear_partition(project: &Project, job: &RunningJob) -> Result<(), JobError> {
    let context = job.context();
    let Some((partition, _)) = context.partition() else {
        return Ok(());
    };
    let declared = partitioning(project, job).map(Partitioning::schema_label);
    if context.previous().schema().partitioning != declared {
        job.delete_whole_previous()
    } else if partition.is_vacant {
        context.write(|output| output.retain(|_| false))
    } else {
        Ok(())
    }
}

/// Assigns a partition to each row that the handler has written, and to every earlier row if the
/// node's partitioning has changed.
pub(crate) fn assign_partitions(
    project: &Project,
    job: &RunningJob,
    outcome: &mut Outcome,
) -> Result<(), JobError> {
    let partitioning = partitioning(project, job);
    let previous = job.context().previous().schema();
    let product = project.product(job.context().node());
    let is_table = matches!(product, Some(Product::Table(_)));
    if !is_table || (partitioning.is_none() && previous.partitioning.is_none()) {
        return Ok(());
    }

    let schema = outcome.schema.get_or_insert_with(|| previous.clone());
    schema.partitioning = partitioning.map(Partitioning::schema_label);
    let mut assigner = Assigner {
        job,
        column: partition_column(partitioning, schema)?,
        cache: HashMap::new(),
        unplaced: BTreeSet::new(),
    };

    if schema.partitioning != previous.partitioning {
        for page in job.open_whole_previous()?.pages() {
            let entities = page?.into_iter();
            assigner.assign(entities.map(|entity| (entity.key, Some(entity.row))))?;
        }
    }
    // Without a column, the job's rows got their partition as they were written.
    let mut next = assigner.column.map(|_| FeedPosition::default());
    while let Some(position) = next {
        let page = job
            .store()
            .pending_changes(job.job().lease(), position, PAGE_SIZE)?;
        next = next_position(&page);
        assigner.assign(page.into_iter().map(|(_, change)| (change.key, change.row)))?;
    }

    outcome.warnings.extend(assigner.unplaced_warning());
    Ok(())
}

fn partitioning<'a>(project: &'a Project, job: &RunningJob) -> Option<&'a Partitioning> {
    let node = project.dag().node(job.context().node())?;
    node.partitioning.as_ref()
}

/// The column whose date or time puts a row in its partition.
#[derive(Clone, Copy)]
struct PartitionColumn<'a> {
    name: &'a str,
    index: usize,
    partitioning: &'a Partitioning,
}

fn partition_column<'a>(
    partitioning: Option<&'a Partitioning>,
    schema: &Schema,
) -> Result<Option<PartitionColumn<'a>>, JobError> {
    let Some(partitioning) = partitioning else {
        return Ok(None);
    };
    let Some(name) = &partitioning.column else {
        return Ok(None);
    };
    // A dataset has no columns until its first table has come.
    if schema.columns.is_empty() {
        return Ok(None);
    }

    let Some(index) = schema.place(name) else {
        let columns = schema.current_columns();
        let known = columns.map(|(_, column)| column.name.as_str());
        return Err(JobError::permanent(format!(
            "there is no column `{name}` to partition by; {}",
            suggestion(name, known)
        )));
    };
    Ok(Some(PartitionColumn {
        name,
        index,
        partitioning,
    }))
}

/// Works out and stores the partitions of one job's rows.
struct Assigner<'a> {
    job: &'a RunningJob,
    column: Option<PartitionColumn<'a>>,
    /// The partition of each cell that has been read.
    cache: HashMap<String, Option<Window>>,
    /// The keys of the rows whose cell is no date or time.
    unplaced: BTreeSet<String>,
}

impl Assigner<'_> {
    /// Stores the partition of each keyed row. A key with no row has been deleted.
    fn assign(
        &mut self,
        rows: impl Iterator<Item = (String, Option<Row>)>,
    ) -> Result<(), JobError> {
        let mut assignments = Vec::new();
        for (key, row) in rows {
            self.unplaced.remove(&key);
            let Some(row) = row else { continue };
            let partition = self.partition_of(&row);
            if partition.is_none() && self.column.is_some() {
                self.unplaced.insert(key.clone());
            }
            assignments.push((key, partition));
        }
        self.job.context().carry_on()?;
        let lease = self.job.job().lease();
        Ok(self.job.store().assign_partitions(lease, &assignments)?)
    }

    fn partition_of(&mut self, row: &Row) -> Option<Window> {
        let Some(column) = self.column else {
            let (partition, _) = self.job.context().partition()?;
            return Some(partition.window);
        };
        let cell = row.cell(column.index)?;
        if let Some(&cached) = self.cache.get(cell) {
            return cached;
        }

        if self.cache.len() >= MAX_CACHED_CELLS {
            self.cache.clear();
        }
        let partition = column.partitioning.calendar.partition_of_cell(cell);
        self.cache.insert(cell.into(), partition);
        partition
    }

    fn unplaced_warning(&self) -> Option<String> {
        let column = self.column?.name;
        let first = self.unplaced.first()?;
        let count = self.unplaced.len();
        Some(format!(
            "`{column}` is not a date or time in {count} of the rows, such as `{first}`; they are \
             kept, in no partition, so only readers of the whole dataset see them"
        ))
    }
}

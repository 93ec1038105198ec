//! A destination's circuit breaker, which holds a delivery that would destroy much of what has
//! been sent.
//!
//! A delivery can *delete* rows, and it can *blank* a column, which removes that column's value
//! from rows that stay. If either exceeds the option `max_deletions`, the job fails until a person
//! runs `plimsoll confirm`.

use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, ErrorCode, JobError, Row, Schema};
use plimsoll_graph::Tolerance;
use plimsoll_handler::{InputReader, exceeds_deletion_limit};

use super::outgoing::{KEYS_PER_LOOKUP, OutgoingRows};

/// What a delivery would take away from the rows that have been sent.
#[derive(Default)]
pub(super) struct Loss {
    sent_count: u64,
    deleted_count: u64,
    /// The keys of the deleted rows, as far as they are known.
    deleted_keys: BTreeSet<String>,
    columns: Vec<ColumnLoss>,
}

/// What a delivery would take away from one column that has been sent.
struct ColumnLoss {
    name: String,
    /// The column's index in a row that was sent.
    sent_index: usize,
    /// The column's index in an outgoing row, or `None` if the column has vanished.
    current_index: Option<usize>,
    /// How many rows would lose their value in this column.
    blanked_count: u64,
}

/// The rows that a destination has sent.
pub(super) struct SentRows<'a> {
    pub(super) rows: &'a InputReader,
    pub(super) schema: &'a Schema,
    pub(super) count: u64,
}

/// # Measuring
impl Loss {
    /// Compares the sent rows with the outgoing ones. `changed_keys` are the only keys whose rows
    /// may differ, if those are known.
    pub(super) fn measure(
        outgoing: &OutgoingRows<'_>,
        sent: &SentRows<'_>,
        changed_keys: Option<&[String]>,
    ) -> Result<Self, JobError> {
        let mut loss = Self {
            sent_count: sent.count,
            ..Self::default()
        };
        for (sent_index, column) in sent.schema.current_columns() {
            loss.columns.push(ColumnLoss {
                name: column.name.clone(),
                sent_index,
                current_index: outgoing.schema.place(&column.name),
                blanked_count: 0,
            });
        }

        // A vanished column affects every row, changed or not.
        let has_vanished_column = loss.columns.iter().any(ColumnLoss::has_vanished);
        match changed_keys {
            Some(keys) if !has_vanished_column => loss.compare_keys(outgoing, sent, keys)?,
            _ => loss.compare_all(outgoing, sent)?,
        }
        Ok(loss)
    }

    /// Estimates the loss when the sent rows cannot be read again, from the names of their columns.
    /// A vanished column counts as lost from every row.
    pub(super) fn from_column_names(
        outgoing: &OutgoingRows<'_>,
        sent_count: u64,
        sent_names: &[String],
    ) -> Self {
        let mut loss = Self {
            sent_count,
            ..Self::default()
        };
        for (sent_index, name) in sent_names.iter().enumerate() {
            if outgoing.schema.place(name).is_none() {
                loss.columns.push(ColumnLoss {
                    name: name.clone(),
                    sent_index,
                    current_index: None,
                    blanked_count: sent_count,
                });
            }
        }
        loss
    }

    /// If the store has been restored, adds the rows that were first sent after its backup was
    /// made. The target has them, but the restored record of the sent rows does not.
    pub(super) fn add_sent_before_restore(
        &mut self,
        outgoing: &OutgoingRows<'_>,
    ) -> Result<(), JobError> {
        let job = outgoing.job;
        let dependency_key = DependencyKey::sent_before_restore();
        let sent_keys = job.dependencies().dependents(&[dependency_key])?;
        for keys in sent_keys.chunks(KEYS_PER_LOOKUP) {
            let backup_rows = job.previous().get(keys)?;
            let current_rows = outgoing.get(keys)?;
            for ((key, in_backup), current) in keys.iter().zip(backup_rows).zip(current_rows) {
                if in_backup.is_some() {
                    continue;
                }
                self.sent_count += 1;
                if current.is_none() {
                    self.note_deletion(key);
                }
            }
        }
        Ok(())
    }

    /// Raises the count of deletions to what it must be if only this many rows remain.
    pub(super) fn note_remaining_rows(&mut self, remaining_count: u64) {
        let fewest_deletions = self.sent_count.saturating_sub(remaining_count);
        self.deleted_count = self.deleted_count.max(fewest_deletions);
    }

    fn compare_keys(
        &mut self,
        outgoing: &OutgoingRows<'_>,
        sent: &SentRows<'_>,
        changed_keys: &[String],
    ) -> Result<(), JobError> {
        // No row need be read if losing every changed one would be within the limit.
        let worst_case = changed_keys.len() as u64;
        let may_be_emptied = worst_case >= sent.count;
        if !exceeds_deletion_limit(
            outgoing.max_deletions,
            worst_case,
            sent.count,
            may_be_emptied,
        ) {
            return Ok(());
        }
        for keys in changed_keys.chunks(KEYS_PER_LOOKUP) {
            self.compare_page(outgoing, keys, sent.rows.get(keys)?)?;
        }
        Ok(())
    }

    fn compare_all(
        &mut self,
        outgoing: &OutgoingRows<'_>,
        sent: &SentRows<'_>,
    ) -> Result<(), JobError> {
        for page in sent.rows.pages() {
            let (keys, sent_rows): (Vec<_>, Vec<_>) = page?
                .into_iter()
                .map(|entity| (entity.key, Some(entity.row)))
                .unzip();
            self.compare_page(outgoing, &keys, sent_rows)?;
        }
        Ok(())
    }

    fn compare_page(
        &mut self,
        outgoing: &OutgoingRows<'_>,
        keys: &[String],
        sent_rows: Vec<Option<Row>>,
    ) -> Result<(), JobError> {
        let current_rows = outgoing.get(keys)?;
        for ((key, sent), current) in keys.iter().zip(sent_rows).zip(current_rows) {
            match (sent, current) {
                (Some(sent), Some(current)) => self.count_blanks(&sent, &current),
                (Some(_), None) => self.note_deletion(key),
                (None, _) => {}
            }
        }
        Ok(())
    }

    fn note_deletion(&mut self, key: &str) {
        self.deleted_count += 1;
        self.deleted_keys.insert(key.into());
    }

    fn count_blanks(&mut self, sent: &Row, current: &Row) {
        let sent_cells: Vec<_> = sent.cells().collect();
        let current_cells: Vec<_> = current.cells().collect();
        let had_value = |column: &ColumnLoss| is_filled(&sent_cells, column.sent_index);
        let has_value = |column: &ColumnLoss| {
            let index = column.current_index;
            index.is_some_and(|index| is_filled(&current_cells, index))
        };

        // When a misspelled header is corrected, its column vanishes and its value fills the right
        // column. That loses nothing.
        let gains_a_value = self
            .columns
            .iter()
            .any(|column| !had_value(column) && has_value(column));
        for column in &mut self.columns {
            let has_moved = column.has_vanished() && gains_a_value;
            if had_value(column) && !has_value(column) && !has_moved {
                column.blanked_count += 1;
            }
        }
    }
}

/// # Holding
impl Loss {
    /// Holds the delivery, by failing, if the loss exceeds the limit and nobody has confirmed it.
    pub(super) fn hold_if_too_large(&self, outgoing: &OutgoingRows<'_>) -> Result<(), JobError> {
        let mut harms = Vec::new();
        let mut lost_count = 0;
        if self.deletes_too_much(outgoing)? {
            harms.push(self.describe_deletions(outgoing)?);
            lost_count += self.deleted_count;
        }
        for column in &self.columns {
            if self.blanks_too_much(column, outgoing.max_deletions) {
                harms.push(self.describe_blanks(column, outgoing.input.name()));
                lost_count += column.blanked_count;
            }
        }

        if harms.is_empty() || outgoing.job.deletions().is_confirmed(lost_count)? {
            return Ok(());
        }
        let message = format!(
            "the delivery is held: it would {}. If that is right, run `plimsoll confirm {}`",
            harms.join("; and it would "),
            outgoing.job.node()
        );
        Err(JobError::permanent(message).with_code(ErrorCode::Held(lost_count)))
    }

    fn deletes_too_much(&self, outgoing: &OutgoingRows<'_>) -> Result<bool, JobError> {
        let deletes_all = self.deleted_count > 0 && self.deleted_count >= self.sent_count;
        let is_emptied = deletes_all && outgoing.is_empty()?;
        let limit = outgoing.max_deletions;
        if !exceeds_deletion_limit(limit, self.deleted_count, self.sent_count, is_emptied) {
            return Ok(false);
        }
        if limit.is_some() {
            return Ok(true);
        }

        // Under the default limit, deletions that were approved upstream are not asked about again.
        let approved_upstream = outgoing.job.deletions().approved_upstream()?;
        let approved_count = approved_upstream.min(self.deleted_count);
        let unapproved_count = self.deleted_count - approved_count;
        let other_row_count = self.sent_count.saturating_sub(approved_count);
        Ok(exceeds_deletion_limit(
            None,
            unapproved_count,
            other_row_count,
            is_emptied,
        ))
    }

    fn blanks_too_much(&self, column: &ColumnLoss, limit: Option<Tolerance>) -> bool {
        // A column that vanishes is treated like a dataset that is emptied.
        let is_emptied = column.has_vanished();
        exceeds_deletion_limit(limit, column.blanked_count, self.sent_count, is_emptied)
    }

    /// Says how many rows would be deleted, and whether the gate or the dataset is the reason.
    fn describe_deletions(&self, outgoing: &OutgoingRows<'_>) -> Result<String, JobError> {
        let input = outgoing.input;
        let mut quarantined_count = 0;
        let mut first_quarantined = None;
        input.for_each_quarantined_page(|page| {
            for row in page {
                if self.deleted_keys.is_empty() || self.deleted_keys.contains(&row.key) {
                    quarantined_count += 1;
                    first_quarantined.get_or_insert(row);
                }
            }
            Ok(())
        })?;
        let quarantined_count = self.deleted_count.min(quarantined_count);
        let missing_count = self.deleted_count - quarantined_count;

        let mut reasons = Vec::new();
        if let Some(example) = first_quarantined
            && let Some(check) = input.gate_check()
        {
            reasons.push(format!(
                "{check} quarantines {quarantined_count}, such as `{}` ({})",
                example.key,
                example.verdict.reasons()
            ));
        }
        if missing_count > 0 {
            let example = match self.deleted_keys.first() {
                Some(key) if quarantined_count == 0 => format!(", such as `{key}`"),
                _ => String::new(),
            };
            reasons.push(format!(
                "{} no longer has {missing_count}{example}",
                input.name()
            ));
        }
        Ok(format!(
            "delete {}, because {}",
            self.describe_share(self.deleted_count),
            reasons.join(", and ")
        ))
    }

    fn describe_blanks(&self, column: &ColumnLoss, dataset: &str) -> String {
        let reason = if column.has_vanished() {
            "no longer has that column"
        } else {
            "has no value for them"
        };
        format!(
            "blank `{}` in {}, because {dataset} {reason}",
            column.name,
            self.describe_share(column.blanked_count)
        )
    }

    /// Describes `count` of the rows that have been sent, as in "3 of the 5 rows delivered".
    fn describe_share(&self, count: u64) -> String {
        if count == 1 && self.sent_count == 1 {
            return "the only row delivered".into();
        }
        format!("{count} of the {} rows delivered", self.sent_count)
    }
}

impl ColumnLoss {
    fn has_vanished(&self) -> bool {
        self.current_index.is_none()
    }
}

fn is_filled(cells: &[Option<&str>], index: usize) -> bool {
    cells.get(index).is_some_and(Option::is_some)
}

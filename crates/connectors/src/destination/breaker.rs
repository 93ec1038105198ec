//! A destination's circuit breaker: a delivery that would delete or blank much of what was sent is held.

use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, ErrorCode, JobError, Row, Schema};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::{InputReader, exceeds_limit};

use super::Feed;

const PAGE: usize = 4096;

/// The rows that a destination has sent.
pub(super) struct Sent<'a> {
    pub(super) rows: &'a InputReader,
    pub(super) schema: &'a Schema,
    /// How many there are.
    pub(super) count: u64,
}

/// What a delivery would take away from what was sent.
#[derive(Default)]
pub(super) struct Loss {
    /// How many rows were sent.
    sent: u64,
    deleted: u64,
    /// The keys of the deleted rows, as far as they are known.
    deleted_keys: BTreeSet<String>,
    columns: Vec<ColumnLoss>,
}

/// A column that was sent.
struct ColumnLoss {
    name: String,
    /// Its place in a row that was sent.
    old_place: usize,
    /// Its place in a row now. `None` if it has vanished.
    new_place: Option<usize>,
    /// How many rows would lose their value in it.
    blanked: u64,
}

impl Loss {
    /// Compares what was sent with the feed. `changed` has the keys that may differ, if those are known.
    pub(super) fn measure(
        feed: &Feed<'_>,
        sent: &Sent<'_>,
        changed: Option<&[String]>,
    ) -> Result<Self, JobError> {
        let columns = sent
            .schema
            .current_columns()
            .map(|(old_place, column)| ColumnLoss {
                name: column.name.clone(),
                old_place,
                new_place: feed.schema.place(&column.name),
                blanked: 0,
            });
        let mut loss = Self {
            sent: sent.count,
            columns: columns.collect(),
            ..Self::default()
        };

        let has_vanished_column = loss.columns.iter().any(|column| column.new_place.is_none());
        match changed.filter(|_| !has_vanished_column) {
            Some(keys) => {
                let at_most = keys.len() as u64;
                if exceeds_limit(
                    feed.max_deletions,
                    at_most,
                    sent.count,
                    at_most >= sent.count,
                ) {
                    for keys in keys.chunks(PAGE) {
                        loss.compare(feed, keys, sent.rows.get(keys)?)?;
                    }
                }
            }
            None => {
                for page in sent.rows.pages() {
                    let (keys, rows): (Vec<_>, Vec<_>) = page?
                        .into_iter()
                        .map(|entity| (entity.key, Some(entity.row)))
                        .unzip();
                    loss.compare(feed, &keys, rows)?;
                }
            }
        }
        Ok(loss)
    }

    /// For when the rows that were sent cannot be read again. A vanished column then counts as lost from all of them.
    pub(super) fn of_columns(feed: &Feed<'_>, sent: u64, names: &[String]) -> Self {
        let vanished = names
            .iter()
            .enumerate()
            .filter(|(_, name)| feed.schema.place(name).is_none());
        let columns = vanished.map(|(old_place, name)| ColumnLoss {
            name: name.clone(),
            old_place,
            new_place: None,
            blanked: sent,
        });
        Self {
            sent,
            columns: columns.collect(),
            ..Self::default()
        }
    }

    /// Counts the rows that were sent after the backup that the store has been restored from.
    pub(super) fn add_sent_before_restore(&mut self, feed: &Feed<'_>) -> Result<(), JobError> {
        for keys in feed
            .job
            .readers(&[DependencyKey::sent_before_restore()])?
            .chunks(PAGE)
        {
            let in_backup = feed.job.previous().get(keys)?;
            for ((key, old), new) in keys.iter().zip(in_backup).zip(feed.get(keys)?) {
                if old.is_some() {
                    continue;
                }
                self.sent += 1;
                if new.is_none() {
                    self.deleted += 1;
                    self.deleted_keys.insert(key.clone());
                }
            }
        }
        Ok(())
    }

    /// Takes into account that only so many rows would be left.
    pub(super) fn leaving(mut self, rows: u64) -> Self {
        self.deleted = self.deleted.max(self.sent.saturating_sub(rows));
        self
    }

    fn compare(
        &mut self,
        feed: &Feed<'_>,
        keys: &[String],
        old_rows: Vec<Option<Row>>,
    ) -> Result<(), JobError> {
        for ((key, old), new) in keys.iter().zip(old_rows).zip(feed.get(keys)?) {
            match (old, new) {
                (Some(old), Some(new)) => self.count_blanks(&old, &new),
                (Some(_), None) => {
                    self.deleted += 1;
                    self.deleted_keys.insert(key.clone());
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    fn count_blanks(&mut self, old: &Row, new: &Row) {
        let old_cells = Vec::from_iter(old.cells());
        let new_cells = Vec::from_iter(new.cells());
        let has_value =
            |cells: &[Option<&str>], place: usize| cells.get(place).is_some_and(Option::is_some);
        let had = |column: &ColumnLoss| has_value(&old_cells, column.old_place);
        let has = |column: &ColumnLoss| {
            column
                .new_place
                .is_some_and(|place| has_value(&new_cells, place))
        };

        // When a misspelt header is mended, its column vanishes and its value fills the right one. Nothing is lost.
        let fills_a_gap = self
            .columns
            .iter()
            .any(|column| !had(column) && has(column));
        for column in &mut self.columns {
            let has_moved = column.new_place.is_none() && fills_a_gap;
            column.blanked += u64::from(had(column) && !has(column) && !has_moved);
        }
    }

    /// Fails with a held error if the loss is past the limit, and nobody has confirmed it.
    pub(super) fn check(&self, feed: &Feed<'_>) -> Result<(), JobError> {
        let mut harms = Vec::new();
        let mut lost = 0;
        if self.deletes_too_much(feed)? {
            harms.push(self.describe_deletions(feed)?);
            lost += self.deleted;
        }
        for column in self
            .columns
            .iter()
            .filter(|column| self.blanks_too_much(column, feed.max_deletions))
        {
            harms.push(self.describe_blanks(column, feed.input.name()));
            lost += column.blanked;
        }
        if harms.is_empty() || feed.job.is_confirmed(lost)? {
            return Ok(());
        }
        let cause = format!(
            "the delivery is held: it would {}. If that is right, run `plimsoll confirm {}`",
            harms.join("; and it would "),
            feed.job.node()
        );
        Err(JobError::permanent(cause).with_code(ErrorCode::Held(lost)))
    }

    fn deletes_too_much(&self, feed: &Feed<'_>) -> Result<bool, JobError> {
        let is_emptied = self.deleted > 0 && self.deleted >= self.sent && feed.is_empty()?;
        if !exceeds_limit(feed.max_deletions, self.deleted, self.sent, is_emptied) {
            return Ok(false);
        }
        if feed.max_deletions.is_some() {
            return Ok(true);
        }
        let approved = feed.job.deletions_approved_upstream()?.min(self.deleted);
        Ok(exceeds_limit(
            None,
            self.deleted - approved,
            self.sent.saturating_sub(approved),
            is_emptied,
        ))
    }

    /// A column that vanishes loses all of its values, as an emptied dataset loses all of its rows.
    fn blanks_too_much(&self, column: &ColumnLoss, limit: Option<Tolerance>) -> bool {
        exceeds_limit(limit, column.blanked, self.sent, column.new_place.is_none())
    }

    fn describe_deletions(&self, feed: &Feed<'_>) -> Result<String, JobError> {
        let mut quarantined = 0;
        let mut example = None;
        feed.input.withheld(|page| {
            let was_sent =
                |key: &String| self.deleted_keys.is_empty() || self.deleted_keys.contains(key);
            for withheld in page.into_iter().filter(|withheld| was_sent(&withheld.key)) {
                quarantined += 1;
                example.get_or_insert(withheld);
            }
            Ok(())
        })?;
        let quarantined = self.deleted.min(quarantined);

        let mut reasons = Vec::new();
        if let Some((example, check)) = example.zip(feed.input.check()) {
            let findings = example.verdict.reasons();
            reasons.push(format!(
                "{check} quarantines {quarantined}, such as `{}` ({findings})",
                example.key
            ));
        }
        if quarantined < self.deleted {
            let example = self.deleted_keys.first().filter(|_| quarantined == 0);
            let example = example
                .map(|key| format!(", such as `{key}`"))
                .unwrap_or_default();
            reasons.push(format!(
                "{} no longer has {}{example}",
                feed.input.name(),
                self.deleted - quarantined
            ));
        }
        Ok(format!(
            "delete {} of the {} rows delivered, because {}",
            self.deleted,
            self.sent,
            reasons.join(", and ")
        ))
    }

    fn describe_blanks(&self, column: &ColumnLoss, dataset: &str) -> String {
        let reason = match column.new_place {
            Some(_) => "has no value for them",
            None => "no longer has that column",
        };
        format!(
            "blank `{}` in {} of the {} rows delivered, because {dataset} {reason}",
            column.name, column.blanked, self.sent
        )
    }
}

//! The rows that a destination is to have.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Column, ColumnType, JobError, MalformedKind, Row, Schema};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::{InputReader, JobContext, Withheld};

use super::changes::{is_same_feed, last_sent};
use crate::tables::widened_for;

pub(crate) type Page = Vec<(String, Row)>;

pub(crate) struct Feed<'a> {
    pub(crate) job: &'a JobContext,
    pub(super) input: &'a InputReader,
    pub(crate) schema: Schema,
    pub(super) is_quarantine: bool,
    /// The circuit breaker's limit, unless it is the default.
    pub(super) max_deletions: Option<Tolerance>,
    /// The quarantined rows that stay as they were last sent.
    kept: BTreeMap<String, Row>,
}

/// The keys that have no row because their source gave them several.
fn contested_keys(input: &InputReader) -> impl Iterator<Item = String> {
    let repeated = input
        .schema()
        .flaws
        .iter()
        .filter(|flaw| flaw.kind == MalformedKind::RepeatedKey);
    repeated.filter_map(|flaw| flaw.key.clone())
}

impl<'a> Feed<'a> {
    /// What the gate lets through.
    pub(crate) fn plain(job: &'a JobContext, input: &'a InputReader) -> Self {
        let mut schema = input.schema().clone();
        schema.flaws.clear();
        schema.gaps.clear();
        Self {
            job,
            input,
            schema,
            is_quarantine: false,
            max_deletions: None,
            kept: BTreeMap::new(),
        }
    }

    pub(super) fn with_last_good(
        job: &'a JobContext,
        input: &'a InputReader,
    ) -> Result<Self, JobError> {
        let mut feed = Self::plain(job, input);
        if input.keeps_last_good()
            && let Some(sent) = last_sent(job)?
            && is_same_feed(&sent, &feed)?
        {
            input.withheld(|page| {
                let failing = page.into_iter().filter(|withheld| withheld.row.is_some());
                feed.keep_as_sent(failing.map(|withheld| withheld.key).collect())
            })?;
            feed.keep_as_sent(contested_keys(input).collect())?;
            feed.widen_types_for_kept_rows();
        }
        Ok(feed)
    }

    /// Keeps what was last sent for those of the keys that have no row to send.
    fn keep_as_sent(&mut self, keys: Vec<String>) -> Result<(), JobError> {
        let sent = self.job.previous().get(&keys)?;
        let standing = self.input.get(&keys)?;
        let absent = keys
            .into_iter()
            .zip(sent)
            .zip(standing)
            .filter(|(_, standing)| standing.is_none());
        self.kept
            .extend(absent.filter_map(|((key, row), _)| Some((key, row?))));
        Ok(())
    }

    /// The dataset's types were inferred without the kept rows, which must not be read as other values.
    fn widen_types_for_kept_rows(&mut self) {
        for row in self.kept.values() {
            for (column, cell) in self.schema.columns.iter_mut().zip(row.cells()) {
                if let Some(cell) = cell.filter(|_| column.inferred) {
                    column.kind = Some(widened_for(column.kind.take(), cell));
                }
            }
        }
    }

    /// What the gate holds back, after its key and its reasons. All is text, since a wrong type is a common reason.
    pub(super) fn quarantine(job: &'a JobContext, input: &'a InputReader) -> Self {
        let own = ["_key", "_reasons"].map(|name| Column::new(name, None));
        let mut schema = Schema::new(
            None,
            own.into_iter()
                .chain(input.schema().columns.iter().cloned())
                .collect(),
        );
        schema
            .columns
            .iter_mut()
            .for_each(|column| column.kind = Some(ColumnType::Text));
        schema.key = vec!["_key".into()];
        let places = input.schema().current_columns().map(|(place, _)| place + 2);
        schema.arrange([0, 1].into_iter().chain(places).collect());
        Self {
            schema,
            is_quarantine: true,
            ..Self::plain(job, input)
        }
    }

    /// The columns in use, each with its place and its type.
    pub(crate) fn columns(&self) -> Vec<(usize, &str, &ColumnType)> {
        self.schema
            .current_columns()
            .map(|(place, own)| {
                (
                    place,
                    own.name.as_str(),
                    own.kind.as_ref().unwrap_or(&ColumnType::Text),
                )
            })
            .collect()
    }

    /// In byte order of the keys. Returns how many rows there are.
    pub(crate) fn pages(
        &self,
        mut take: impl FnMut(Page) -> Result<(), JobError>,
    ) -> Result<u64, JobError> {
        let mut count = 0;
        let mut take = |page: Page| {
            count += page.len() as u64;
            self.job.progress(count, self.input.size());
            take(page)
        };
        if self.is_quarantine {
            let explain = |own: Withheld| {
                let reasons = own.verdict.reasons();
                let row = [Some(own.key.as_str()), Some(&reasons)]
                    .into_iter()
                    .chain(own.row.iter().flat_map(Row::cells))
                    .collect();
                (own.key, row)
            };
            self.input
                .withheld(|page| take(page.into_iter().map(explain).collect()))?;
            return Ok(count);
        }
        let mut kept = self
            .kept
            .iter()
            .map(|(key, row)| (key.clone(), row.clone()))
            .peekable();
        for page in self.input.pages() {
            let mut page = Vec::from_iter(page?.into_iter().map(|entity| (entity.key, entity.row)));
            let among = Vec::from_iter(std::iter::from_fn(|| {
                kept.next_if(|(key, _)| page.last().is_some_and(|(last, _)| key < last))
            }));
            if !among.is_empty() {
                page.extend(among);
                page.sort_by(|a, b| a.0.cmp(&b.0));
            }
            take(page)?;
        }
        take(kept.collect()).map(|()| count)
    }

    /// As [`pages`](Self::pages), with the cells of each row's columns in use.
    pub(super) fn rows(
        &self,
        mut take: impl FnMut(&str, &[Option<&str>]) -> Result<(), JobError>,
    ) -> Result<u64, JobError> {
        let places = Vec::from_iter(self.schema.current_columns().map(|(place, _)| place));
        self.pages(|page| {
            let mut stored = Vec::new();
            let mut cells = Vec::new();
            page.iter().try_for_each(|(key, row)| {
                stored.clear();
                stored.extend(row.cells());
                cells.clear();
                cells.extend(
                    places
                        .iter()
                        .map(|&place| stored.get(place).copied().flatten()),
                );
                take(key, &cells)
            })
        })
    }

    /// Not of a quarantine.
    pub(super) fn is_empty(&self) -> Result<bool, JobError> {
        for page in self.input.pages() {
            if !page?.is_empty() {
                return Ok(false);
            }
        }
        Ok(self.kept.is_empty())
    }

    /// The keys whose rows or verdicts have changed since an earlier state of the input.
    pub(super) fn keys_changed_since(
        &self,
        earlier: &InputReader,
    ) -> Result<BTreeSet<String>, JobError> {
        let mut keys = BTreeSet::new();
        for page in self.input.keys_changed_since(earlier) {
            keys.extend(page?);
        }
        // A row that was kept while its key was repeated goes if the key then vanishes, which no change feed
        // shows.
        keys.extend(contested_keys(earlier));
        Ok(keys)
    }

    /// Not of a quarantine.
    pub(super) fn get(&self, keys: &[String]) -> Result<Vec<Option<Row>>, JobError> {
        Ok(self
            .input
            .get(keys)?
            .into_iter()
            .zip(keys)
            .map(|(row, key)| row.or_else(|| self.kept.get(key).cloned()))
            .collect())
    }
}

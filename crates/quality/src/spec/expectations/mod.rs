//! Checks of one line each. Those about rows become SHACL, and those about a whole dataset are worked out beside it.

mod demands;
mod options;
mod reading;
mod shacl;
mod whole;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use options::Expectation;
use options::Test;
use plimsoll_contract::{JobError, Schema};
use plimsoll_invalidation::Zone;
use plimsoll_runtime::{Handler, ProjectError, Review, Setup, Table, suggestion};
pub(crate) use reading::{Manner, Reading, local_form, value_form};
pub(crate) use shacl::Generated;
pub(crate) use whole::Extras;

/// Each dataset that a check reads.
pub(crate) type Schemas<'a> = [(&'a str, &'a Schema)];

pub(crate) struct Expectations {
    dataset: String,
    zone: Zone,
    all: Vec<Entry>,
}

struct Entry {
    line: Expectation,
    tests: Vec<Test>,
    /// Its file and line, for errors.
    place: String,
    query: Option<Arc<dyn Handler>>,
}

impl Entry {
    fn name(&self, test: &Test) -> String {
        self.line.name.clone().unwrap_or_else(|| test.labels().0)
    }

    fn dimension(&self, test: &Test) -> String {
        self.line
            .dimension
            .clone()
            .unwrap_or_else(|| test.labels().1.into())
    }

    fn error(&self, cause: impl std::fmt::Display) -> JobError {
        JobError::permanent(format!("{}{cause}", self.place))
    }

    /// The place in a row of a column that it names.
    fn column(&self, (dataset, schema): (&str, &Schema), name: &str) -> Result<usize, JobError> {
        let known = || {
            suggestion(
                name,
                schema.current_columns().map(|(_, own)| own.name.as_str()),
            )
        };
        schema
            .place(name)
            .ok_or_else(|| self.error(format!("{dataset} has no column `{name}`; {}", known())))
    }
}

impl Expectations {
    pub(crate) fn new(
        setup: &Setup<'_>,
        dataset: &str,
        lines: &[Expectation],
    ) -> Result<Self, ProjectError> {
        let entry = |(at, line): (usize, &Expectation)| {
            let option = format!("checks.{at}");
            let tests = line.tests().map_err(|cause| setup.error(&option, cause))?;
            let query = line
                .sql
                .as_ref()
                .map(|sql| setup.query(&format!("{option}.sql"), sql))
                .transpose()?;
            Ok(Entry {
                line: line.clone(),
                tests,
                place: setup.error(&option, "").to_string(),
                query,
            })
        };
        Ok(Self {
            dataset: dataset.into(),
            zone: setup.zone().clone(),
            all: lines
                .iter()
                .enumerate()
                .map(entry)
                .collect::<Result<_, ProjectError>>()?,
        })
    }

    fn tests(&self) -> impl Iterator<Item = (&Entry, &Test)> {
        self.all
            .iter()
            .flat_map(|entry| entry.tests.iter().map(move |test| (entry, test)))
    }

    /// The datasets that they refer to or query.
    pub(crate) fn reads(&self) -> Vec<String> {
        let queried = self
            .all
            .iter()
            .flat_map(|entry| &entry.query)
            .flat_map(|query| query.describe().datasets().to_vec());
        self.tests()
            .filter_map(|(_, test)| test.referred())
            .map(String::from)
            .chain(queried)
            .collect()
    }

    /// The rules that the lines declare.
    pub(crate) fn rules(&self) -> impl Iterator<Item = crate::spec::DeclaredRule> {
        self.tests().map(|(entry, test)| crate::spec::DeclaredRule {
            name: entry.name(test),
            dimension: Some(entry.dimension(test)),
            severity: format!("{:?}", entry.line.severity),
            is_whole: matches!(
                test,
                Test::RowCount(_) | Test::VolumeChange(_) | Test::Freshness(..)
            ),
        })
    }

    /// The names of those that can have results as records.
    pub(crate) fn unique_rules(&self) -> impl Iterator<Item = String> {
        self.tests()
            .filter(|(_, test)| matches!(test, Test::Unique(columns) if columns.len() == 1))
            .map(|(entry, test)| entry.name(test))
    }

    /// Of what they rest on beyond the node's options.
    pub(crate) fn logic(&self) -> impl Iterator<Item = String> {
        let queries = self
            .all
            .iter()
            .flat_map(|entry| &entry.query)
            .map(|query| query.describe().logic().as_str().into());
        queries.chain([self.zone.to_string()])
    }

    pub(crate) fn may_read_clock(&self) -> bool {
        self.all
            .iter()
            .flat_map(|entry| &entry.query)
            .any(|query| query.describe().is_clock_reader())
    }

    /// The node's zone, unless that is UTC, in which SHACL reads a time without an offset anyway.
    pub(crate) fn local_zone(&self) -> Option<&Zone> {
        Some(&self.zone).filter(|zone| zone.to_string() != "UTC")
    }

    pub(crate) fn objection(&self, tables: &BTreeMap<String, Table>) -> Option<String> {
        let mut named = self
            .tests()
            .filter_map(|(_, test)| test.referred())
            .chain([self.dataset.as_str()]);
        named
            .find(|&name| tables.get(name).is_some_and(|table| table.is_graph))
            .map(|name| format!("`{name}` is RDF, which has no columns; check it with `shapes`"))
    }

    pub(crate) fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        let own = review.schema(review.node()).cloned().unwrap_or_default();
        self.all
            .iter()
            .flat_map(|entry| &entry.query)
            .try_for_each(|query| query.review(review))?;
        // A check has no columns, whatever its queries give.
        review.makes(own);
        Ok(())
    }
}

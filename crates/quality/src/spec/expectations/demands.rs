//! What a line asks and reads, for the acceptances of its findings.
//!
//! A finding names its rule and no line, so lines that share a name are taken together.

use plimsoll_contract::{ColumnType, Finding, fold_name};
use plimsoll_graph::Tolerance;

use super::options::{Test, ValueTest};
use super::{Entry, Expectations};
use crate::spec::analysis::strictness::{Bound, Strictness};
use crate::spec::analysis::tokens::Language;

impl Expectations {
    fn tests_of<'a>(&'a self, finding: &Finding) -> Vec<(&'a Entry, &'a Test)> {
        self.tests()
            .filter(|(entry, test)| entry.name(test) == finding.rule)
            .collect()
    }

    /// `None` if the finding is not of a line.
    pub(crate) fn strictness(&self, finding: &Finding) -> Option<Strictness> {
        let tests = self.tests_of(finding);
        // Without the rows that it returned, nothing would tell a later finding of the query from this one.
        let lacks_rows = finding.query_rows.is_none()
            && tests.iter().any(|(_, test)| matches!(test, Test::Query));
        let each = tests.iter().map(|(entry, test)| strictness(entry, test));
        (!tests.is_empty() && !lacks_rows).then(|| Strictness::All(each.collect()))
    }

    /// The columns of its own row that a finding rests on, other than through a query.
    pub(crate) fn columns_read(&self, finding: &Finding) -> Vec<String> {
        let mut columns = Vec::new();
        for (entry, test) in self.tests_of(finding) {
            match test {
                Test::Required(column) | Test::Value(column, _) => columns.push(column.clone()),
                Test::Unique(names) => columns.extend_from_slice(names),
                Test::Compare(names, _) => columns.extend_from_slice(names),
                Test::RowCount(_) | Test::VolumeChange(_) | Test::Freshness(..) | Test::Query => {}
            }
            columns.extend(entry.line.when.keys().cloned());
        }
        columns
    }

    /// The queries that a finding may come from, each with the datasets that it reads.
    pub(crate) fn queries_of(&self, finding: &Finding) -> Vec<(&str, Vec<String>)> {
        let queries = self
            .tests_of(finding)
            .into_iter()
            .filter(|(_, test)| matches!(test, Test::Query));
        queries
            .filter_map(|(entry, _)| Some((entry.line.sql.as_deref()?, entry.queried())))
            .collect()
    }

    /// Whether the SHACL of a finding's line depends on the node's zone.
    pub(crate) fn uses_zone_for(&self, finding: &Finding) -> bool {
        let orders_values = |test: &Test| {
            matches!(
                test,
                Test::Compare(..) | Test::Value(_, ValueTest::Range(..))
            )
        };
        self.local_zone().is_some()
            && self
                .tests_of(finding)
                .iter()
                .any(|(_, test)| orders_values(test))
    }

    /// Whether the SHACL or the query of a finding's line names one of these datasets.
    pub(crate) fn names_dataset_for(&self, finding: &Finding, datasets: &[&str]) -> bool {
        self.tests_of(finding).iter().any(|(entry, test)| {
            let mut named = entry
                .queried()
                .into_iter()
                .chain(test.referred().map(String::from));
            named.any(|dataset| datasets.contains(&dataset.as_str()))
        })
    }
}

impl Entry {
    /// The datasets that its query reads.
    pub(super) fn queried(&self) -> Vec<String> {
        self.query
            .iter()
            .flat_map(|query| query.describe().datasets().to_vec())
            .collect()
    }
}

fn strictness(entry: &Entry, test: &Test) -> Strictness {
    match test {
        Test::Required(column) => Strictness::exactly("required").on(fold_name(column)),
        // Rows that differ in some columns differ in any more of them too.
        Test::Unique(columns) => {
            Strictness::one_of(columns.iter().map(|name| fold_name(name))).on("unique")
        }
        Test::Value(column, test) => value_strictness(test).on(fold_name(column)),
        Test::Compare([left, right], operator) => {
            let orders = if *operator == "!=" { "<>" } else { operator };
            Strictness::one_of(orders.chars().map(String::from))
                .on(fold_name(left))
                .on(fold_name(right))
        }
        Test::RowCount(count) => Strictness::between(&[count.min, count.max]).on("row count"),
        Test::VolumeChange(limit) => {
            let unit = if matches!(limit, Tolerance::Count(_)) {
                "rows"
            } else {
                "share"
            };
            Strictness::AtMost(Bound::inclusive(limit.to_string().trim_end_matches('%')))
                .on(unit)
                .on("volume")
        }
        Test::Freshness(column, within) => {
            Strictness::AtMost(Bound::inclusive(within.duration().as_secs()))
                .on("age")
                .on(fold_name(column))
        }
        Test::Query => Strictness::of_query(
            entry.line.sql.as_deref().unwrap_or_default(),
            Language::Sql,
            &entry.queried(),
        ),
    }
}

fn value_strictness(test: &ValueTest) -> Strictness {
    match test {
        ValueTest::Type(kind) => {
            let numbers = [ColumnType::Integer, ColumnType::Decimal, ColumnType::Float];
            let narrower = numbers
                .iter()
                .position(|number| number == kind)
                .map_or(&[][..], |at| &numbers[..at]);
            Strictness::one_of(narrower.iter().chain([kind]).map(ToString::to_string)).on("type")
        }
        ValueTest::Range(bounds, _) => Strictness::between(bounds).on("value"),
        ValueTest::Length(bounds) => Strictness::between(bounds).on("length"),
        ValueTest::Pattern(pattern) => Strictness::of_pattern(pattern).on("pattern"),
        ValueTest::Values(values) => Strictness::one_of(values).on("values"),
        ValueTest::Reference(dataset, column) => Strictness::Dataset(dataset.clone())
            .on(column.as_deref().unwrap_or_default())
            .on("reference"),
    }
}

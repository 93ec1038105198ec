//! Searches the records in a project's store: the operations behind `records`.
//!
//! The store narrows the search by node. All other criteria are tested here, in a fixed order, so
//! that a search which finds nothing can name the criterion that ruled out the last record.

use plimsoll_contract::{JobRunId, Record, Timestamp};
use plimsoll_quality::is_retraction;
use plimsoll_store::{RecordQuery, StoredRecord};
use serde_json::Value;

use crate::error::Result;
use crate::{Lineage, OperationError, RecordReport, Workspace};

/// Which records to list. A record must meet every criterion that is set, and meets a list by
/// matching any of its values. The default lists the latest version of every record.
#[derive(Clone, Debug, Default)]
pub struct RecordFilter {
    /// The node that wrote the record.
    pub node: Option<String>,
    /// The record's stream.
    pub streams: Vec<String>,
    /// A rule that the record names.
    pub rules: Vec<String>,
    /// The record's rule set.
    pub rule_sets: Vec<String>,
    /// The version of the record's rule set.
    pub rule_set_versions: Vec<String>,
    /// The IRI of the node that the record is about.
    pub focus_nodes: Vec<String>,
    /// The instance that the record is about, as `SPACE:KEY`.
    pub focus_instances: Vec<String>,
    /// The record's data product.
    pub data_products: Vec<String>,
    /// The historic scan that wrote the record, itself or through the sync that follows it.
    pub job_runs: Vec<JobRunId>,
    /// Whether to list only the records of rows that did not pass.
    pub only_failed: bool,
    /// Whether to also list retractions, which withdraw an earlier rule result, and versions that
    /// later ones have replaced.
    pub include_history: bool,
}

/// Names one criterion of a [`RecordFilter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordCriterion {
    /// [`RecordFilter::streams`].
    Stream,
    /// [`RecordFilter::rules`].
    Rule,
    /// [`RecordFilter::rule_sets`].
    RuleSet,
    /// [`RecordFilter::rule_set_versions`].
    RuleSetVersion,
    /// [`RecordFilter::focus_nodes`].
    FocusNode,
    /// [`RecordFilter::focus_instances`].
    FocusInstance,
    /// [`RecordFilter::data_products`].
    DataProduct,
    /// [`RecordFilter::job_runs`].
    JobRun,
    /// [`RecordFilter::only_failed`].
    Failed,
}

/// A record that a search has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoundRecord {
    /// The record.
    pub report: RecordReport,
    /// When the record was committed.
    pub committed_at: Timestamp,
    /// The names of the rules that the record mentions, sorted.
    pub rules: Vec<String>,
}

/// A search that is ready to run. It reads the records a page at a time.
pub struct RecordSearch<'a> {
    workspace: &'a Workspace,
    filter: &'a RecordFilter,
}

impl Workspace {
    /// Prepares a search for the records that pass `filter`.
    pub fn search_records<'a>(&'a self, filter: &'a RecordFilter) -> Result<RecordSearch<'a>> {
        if let Some(name) = &filter.node {
            self.node(name)?;
        }
        for id in &filter.job_runs {
            if id.is_legacy() {
                self.host.warn(&format!(
                    "{id} names an entry of the queue, which no record carries; \
                     `plimsoll historic` shows its run's id"
                ));
            }
        }
        Ok(RecordSearch {
            workspace: self,
            filter,
        })
    }

    /// Returns the record with this id, and all records that caused it.
    pub fn lineage(&self, id: &str) -> Result<Lineage> {
        Lineage::trace(self.existing_store()?.as_deref(), id)
    }

    /// Calls `visit` with each record that `query` selects, over all pages.
    pub(crate) fn for_each_record<E: From<OperationError>>(
        &self,
        mut query: RecordQuery,
        mut visit: impl FnMut(StoredRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(store) = self.existing_store()? else {
            return Ok(());
        };
        loop {
            let page = store.records(&query).map_err(OperationError::from)?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            query.after = last.position;
            for stored in page {
                visit(stored)?;
            }
        }
    }
}

impl RecordSearch<'_> {
    /// Calls `visit` with each record that passes the filter, oldest first. It stops at the first
    /// error.
    ///
    /// If there were records and none passed, it returns the criterion that ruled out the last.
    pub fn try_for_each<E: From<OperationError>>(
        &self,
        mut visit: impl FnMut(FoundRecord) -> Result<(), E>,
    ) -> Result<Option<RecordCriterion>, E> {
        let filter = self.filter;
        let criteria = filter.criteria();
        let mut query = RecordQuery::default();
        query.node.clone_from(&filter.node);
        query.history = filter.include_history;

        // The largest number of leading criteria that any record has met.
        let mut most_met = None;
        self.workspace.for_each_record(query, |stored| {
            if is_retraction(&stored.record) && !filter.include_history {
                return Ok(());
            }
            let met_count = criteria
                .iter()
                .take_while(|&&criterion| filter.is_met(criterion, &stored.record))
                .count();
            most_met = most_met.max(Some(met_count));
            if met_count < criteria.len() {
                return Ok(());
            }
            let rules = rule_names(&stored.record);
            visit(FoundRecord {
                rules: rules.into_iter().map(String::from).collect(),
                committed_at: stored.at,
                report: RecordReport::from(stored),
            })
        })?;
        Ok(most_met.and_then(|count| criteria.get(count).copied()))
    }
}

impl RecordFilter {
    /// Returns the criteria that are set, in the order in which they are tested.
    fn criteria(&self) -> Vec<RecordCriterion> {
        use RecordCriterion::*;

        let all = [
            (Stream, !self.streams.is_empty()),
            (Rule, !self.rules.is_empty()),
            (RuleSet, !self.rule_sets.is_empty()),
            (RuleSetVersion, !self.rule_set_versions.is_empty()),
            (FocusNode, !self.focus_nodes.is_empty()),
            (FocusInstance, !self.focus_instances.is_empty()),
            (DataProduct, !self.data_products.is_empty()),
            (JobRun, !self.job_runs.is_empty()),
            (Failed, self.only_failed),
        ];
        all.into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(criterion, _)| criterion)
            .collect()
    }

    fn is_met(&self, criterion: RecordCriterion, record: &Record) -> bool {
        let property_is_among = |name: &str, wanted: &[String]| {
            let value = property(record, name);
            wanted.iter().any(|wanted| value == wanted)
        };
        match criterion {
            RecordCriterion::Stream => self.streams.contains(&record.stream),
            RecordCriterion::Rule => {
                let names = rule_names(record);
                self.rules.iter().any(|rule| names.contains(&rule.as_str()))
            }
            RecordCriterion::RuleSet => property_is_among("ruleSetId", &self.rule_sets),
            RecordCriterion::RuleSetVersion => {
                property_is_among("ruleSetVersion", &self.rule_set_versions)
            }
            RecordCriterion::FocusNode => property_is_among("focusNode", &self.focus_nodes),
            RecordCriterion::FocusInstance => {
                self.focus_instances.contains(&focus_instance(record))
            }
            RecordCriterion::DataProduct => {
                property_is_among("dataDomainExternalId", &self.data_products)
            }
            RecordCriterion::JobRun => self.job_runs.iter().any(|id| is_from_run(record, id)),
            RecordCriterion::Failed => {
                property(record, "passedValidation").as_bool() == Some(false)
            }
        }
    }
}

fn property<'a>(record: &'a Record, name: &str) -> &'a Value {
    record.properties.get(name).unwrap_or(&Value::Null)
}

/// Returns the rules that a validation record's violations name, or a rule result's one rule.
fn rule_names(record: &Record) -> Vec<&str> {
    let mut names = Vec::new();
    if let Some(violations) = property(record, "validationReport")["violations"].as_array() {
        for violation in violations {
            names.extend(violation["shaclName"].as_str());
        }
    }
    names.extend(property(record, "ruleId").as_str());
    names.sort_unstable();
    names.dedup();
    names
}

fn focus_instance(record: &Record) -> String {
    let instance = property(record, "focusNodeInstance");
    let space = instance["space"].as_str().unwrap_or_default();
    let key = instance["externalId"].as_str().unwrap_or_default();
    format!("{space}:{key}")
}

/// Whether a record is from this run. A validation record names its run in `jobRunId`, and a rule
/// result in `runId`.
fn is_from_run(record: &Record, id: &JobRunId) -> bool {
    let names_it = |name| id.matches(property(record, name).as_str().unwrap_or_default());
    names_it("jobRunId") || names_it("runId")
}

//! The names that a check's records carry, and the stream, space and container that they go to.
//!
//! The defaults are those of Cognite's `cognite-data-quality`, so that its dashboards can read the
//! records.

use std::collections::BTreeMap;

use plimsoll_handler::{JobContext, Table};
use plimsoll_records::Source;

use super::Check;

/// The default container of rule results.
pub const RESULTS: &str = "RuleEngineResult";
/// The default stream of all records.
pub(crate) const DEFAULT_STREAM: &str = "dq_validation_stream";
/// The default space of all records.
pub(crate) const DEFAULT_SPACE: &str = "dataQuality";
const DEFAULT_RULE_SET_VERSION: &str = "1.0";

/// The rule set that a check's records name.
#[derive(Clone, Copy)]
pub(crate) struct RuleSetName<'a> {
    pub(crate) id: &'a str,
    pub(crate) version: &'a str,
}

impl Check {
    /// Returns the check's name in run ids: its `view`, or else its class, or else its dataset.
    pub(crate) fn view<'a>(&'a self, tables: &'a BTreeMap<String, Table>) -> &'a str {
        let view = self.options.view.as_deref();
        view.or(self.class(tables)).unwrap_or(&self.options.dataset)
    }

    /// Returns the rule set that the records of this job name.
    pub(crate) fn rule_set<'a>(&'a self, job: &'a JobContext) -> RuleSetName<'a> {
        self.rule_set_for_node(job.node(), job.env().tables())
    }

    /// Returns the rule set that the check's records name, given that its node is called `node`.
    pub(crate) fn rule_set_for_node<'a>(
        &'a self,
        node: &'a str,
        tables: &'a BTreeMap<String, Table>,
    ) -> RuleSetName<'a> {
        let class = self.class(tables).map(|class| self.namespace.iri(class));
        let product = self.product.as_ref();
        let default = match product.and_then(|product| product.rule_set(class.as_deref())) {
            Some(rule_set) => RuleSetName {
                id: &rule_set.id,
                version: &rule_set.version,
            },
            None => RuleSetName {
                id: self.default_rule_set_id(node, tables),
                version: DEFAULT_RULE_SET_VERSION,
            },
        };
        let id = self.options.rule_set_id.as_deref();
        let version = self.options.rule_set_version.as_deref();
        RuleSetName {
            id: id.unwrap_or(default.id),
            version: version.unwrap_or(default.version),
        }
    }

    /// Returns the rule set id for a check without a data product. The first check of a dataset
    /// uses its `view` name, and any other its node's name, unless it sets `view`. Otherwise their
    /// records would have the same ids, and replace each other.
    fn default_rule_set_id<'a>(
        &'a self,
        node: &'a str,
        tables: &'a BTreeMap<String, Table>,
    ) -> &'a str {
        let table = tables.get(&self.options.dataset);
        let first_check = table.and_then(|table| table.checks.first());
        let is_first = first_check.is_none_or(|first| first == node);
        if is_first || self.options.view.is_some() {
            self.view(tables)
        } else {
            node
        }
    }

    /// Returns the `dataDomainExternalId` of the check's records.
    pub(crate) fn domain(&self) -> Option<&String> {
        if let Some(binding) = &self.binding
            && let Some(domain) = &binding.recording.data_domain_external_id
        {
            return Some(domain);
        }
        self.product.as_ref().map(|product| &product.id)
    }

    /// Returns the stream of the check's validation records.
    pub(crate) fn record_stream(&self) -> &str {
        self.options.stream_id.as_deref().unwrap_or(DEFAULT_STREAM)
    }

    /// Returns the space of the check's records, other than those that go to their row's space.
    pub(crate) fn record_space(&self) -> &str {
        self.options
            .records_space
            .as_deref()
            .unwrap_or(DEFAULT_SPACE)
    }

    /// Returns where the results of the check's inference rules go.
    pub(crate) fn results_target(&self) -> Source {
        let stream = self.options.rule_engine_stream_id.as_deref();
        let container = self.options.rule_engine_container.as_deref();
        Source::new(
            stream.unwrap_or(self.record_stream()),
            self.record_space(),
            container.unwrap_or(RESULTS),
        )
    }
}

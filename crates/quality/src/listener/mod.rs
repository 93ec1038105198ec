//! The `listener` handler, which reads new rule results and runs further rules on them.
//!
//! A *rule result* is a record that a SHACL inference rule has produced about a *focus node*, such
//! as a row. A listener *consumes* the results that pass its filter, and shows them to its rules
//! together with the project's data. What those rules *derive* is written as further results, which
//! another listener may consume in turn. A listener without rules only reports what it has read.
//!
//! A listener runs like any other node. [`execute`] runs one on demand, and [`probe`] shows what it
//! would read.

mod consume;
mod derive;
mod execute;
mod job;
mod materialize;
mod options;
mod read;
mod result_graph;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_handler::{
    Description, Handler, JobContext, Namespace, ProjectError, RecordPublisher, RecordTopic, Setup,
    Table,
};
use plimsoll_records::{Api, Connection, HttpRecords, Records};
use plimsoll_shacl::{RuleInfo, Shapes};
use plimsoll_store::StoreRecords;

pub use self::execute::{execute, names, probe, response};
pub(crate) use self::options::Options;
use self::options::TUNING_OPTIONS;
use crate::spec::{load_shapes, shapes_digest};
use crate::validation::{ResultBuilder, channel, topic};

const DEFAULT_RULE_SET_VERSION: &str = "1.0";

/// One `listener` node.
pub(crate) struct Listener {
    /// The `listener_id`, which defaults to the node's name.
    id: String,
    options: Options,
    namespace: Namespace,
    shapes: Shapes,
    rules: RuleInfo,
    /// Turns what the rules derive into records.
    result_builder: ResultBuilder,
    /// The server that has the records. With `None`, they are in the project's store.
    connection: Option<Connection>,
}

impl Listener {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        options.validate(setup)?;
        let files: Vec<_> = options
            .shapes
            .0
            .iter()
            .map(|file| setup.path(file))
            .collect();
        let (shapes, rules) = load_shapes(setup, "shapes", &files)?;
        validate_rules(setup, &options, &rules)?;

        let id = options
            .listener_id
            .as_deref()
            .unwrap_or(setup.name())
            .to_owned();
        let version = options.rule_set_version.as_deref();
        let result_builder = ResultBuilder {
            target: options.target(),
            rule_set: options.rule_set_id.clone().unwrap_or_else(|| id.clone()),
            version: version.unwrap_or(DEFAULT_RULE_SET_VERSION).into(),
            domain: options.data_domain_external_id.clone(),
        };
        let connection = options
            .connection()
            .map_err(|error| setup.error("url", error))?;
        Ok(Self {
            id,
            options,
            namespace: Namespace::new(setup.namespace()),
            shapes,
            rules,
            result_builder,
            connection,
        })
    }

    fn has_rules(&self) -> bool {
        self.rules.count > 0
    }

    /// Returns whether the records are on a server, and not in the project's store.
    fn is_remote(&self) -> bool {
        self.connection.is_some()
    }

    /// Returns the client of the listener's server, or else `store`.
    fn client(&self, store: StoreRecords) -> Result<Box<dyn Records>, JobError> {
        match &self.connection {
            Some(connection) => Ok(Box::new(HttpRecords::from_api(Api::new(connection)?))),
            None => Ok(Box::new(store)),
        }
    }

    /// Describes the results that the listener reads, so that it runs after their producers.
    fn subscription(&self) -> RecordTopic {
        let filter = &self.options.filter;
        let rule_ids = filter.rule_ids.iter().cloned().collect();
        let reads_any_rule = filter.rule_ids.is_empty();
        let mut topic = RecordTopic::new(channel(&self.options.source()), rule_ids, reads_any_rule);
        topic
            .rule_set_ids
            .extend(filter.rule_set_ids.iter().cloned());
        topic
    }
}

/// Refuses rules that do not fit the results which the listener's filter lets through.
fn validate_rules(
    setup: &Setup<'_>,
    options: &Options,
    rules: &RuleInfo,
) -> Result<(), ProjectError> {
    if rules.count == 0 && options.has_shapes() {
        let message = "a listener runs rules, and these shapes have no sh:rule";
        return Err(setup.error("shapes", message));
    }

    let wanted_ids = &options.filter.rule_ids;
    let writes_where_it_reads = channel(&options.target()) == channel(&options.source());
    for id in wanted_ids {
        if writes_where_it_reads && rules.results.contains(id) {
            let message = format!(
                "its own rules produce `{id}`, so the chain would feed itself; within one file, \
                 order them with sh:order instead"
            );
            return Err(setup.error("filter", message));
        }
    }

    for (id, dependency) in &rules.needs {
        if !wanted_ids.is_empty() && !wanted_ids.contains(id) {
            let message = format!(
                "{dependency}, which is none of these rules, and which `rule_ids` leaves out"
            );
            return Err(setup.error("filter", message));
        }
    }
    Ok(())
}

impl Handler for Listener {
    fn describe(&self) -> Description {
        let shapes = shapes_digest(&self.shapes, []);
        let mut description = Description::new()
            .reads_all_inputs()
            .requires_unique("listener_id", &self.id)
            .subscribes(self.subscription())
            .publishes(topic(&self.result_builder.target, &self.rules))
            .with_logic(Digest::from_parts([
                shapes.as_str(),
                env!("CARGO_PKG_VERSION"),
            ]))
            .may_read_clock(self.shapes.reads_clock())
            .exclude_from_logic(&TUNING_OPTIONS);

        // Anyone may write to a server's stream, so the project need not produce what it reads.
        if self.is_remote() {
            return description.as_source();
        }
        for (rule_id, dependency) in &self.rules.needs {
            description = description.expects_rule(rule_id, dependency);
        }
        description
    }

    /// Rules may read any table of the project.
    fn optional_inputs(&self, tables: &BTreeMap<String, Table>) -> Vec<String> {
        if !self.has_rules() {
            return Vec::new();
        }
        tables.keys().cloned().collect()
    }

    fn publisher(&self, _node: &str, _tables: &BTreeMap<String, Table>) -> Option<RecordPublisher> {
        Some(RecordPublisher::new(
            self.result_builder.rule_set.clone(),
            None,
        ))
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.shapes.files().any(|file| file == path)
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        job::run(self, job)
    }
}

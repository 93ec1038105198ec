//! The `listener` handler: it reads new rule results, and runs further rules on them.

mod execute;
mod job;
mod known;
mod materialize;
mod options;
mod read;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use execute::{execute, names, probe, response};
use options::{Options, TUNING};
use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_records::{Api, Connection, HttpRecords, Records};
use plimsoll_runtime::{
    Description, Handler, JobContext, Namespace, ProjectError, Publisher, Setup, Table, Topic,
    async_trait,
};
use plimsoll_shacl::{RuleInfo, Shapes};
use plimsoll_store::StoreRecords;

use crate::spec::{load_shapes, shapes_digest};
use crate::validation::{ResultBuilder, channel, topic};

pub(crate) struct Listener {
    id: String,
    options: Options,
    namespace: Namespace,
    shapes: Shapes,
    rules: RuleInfo,
    author: ResultBuilder,
    connection: Option<Connection>,
}

impl Listener {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        options
            .objection()
            .map_or(Ok(()), |(option, cause)| Err(setup.error(option, cause)))?;
        let (shapes, rules) = load_shapes(
            setup,
            "shapes",
            &Vec::from_iter(options.shapes.0.iter().map(|file| setup.path(file))),
        )?;
        let (id, wanted) = (
            options.listener_id.clone().unwrap_or(setup.name().into()),
            &options.filter.rule_ids,
        );
        if rules.count == 0 && !options.shapes.0.is_empty() {
            return Err(setup.error(
                "shapes",
                "a listener runs rules, and these shapes have no sh:rule",
            ));
        }
        if let Some(own) = wanted.iter().find(|&id| {
            rules.results.contains(id)
                && channel(&options.target()) == channel(&options.selection().source)
        }) {
            return Err(setup.error("filter", format!("its own rules produce `{own}`, so the chain would feed itself; within one file, order them with sh:order instead")));
        }
        if let Some((_, place)) = rules
            .needs
            .iter()
            .find(|(id, _)| !wanted.is_empty() && !wanted.contains(id))
        {
            return Err(setup.error(
                "filter",
                format!("{place}, which is none of these rules, and which `rule_ids` leaves out"),
            ));
        }
        let author = ResultBuilder {
            target: options.target(),
            rule_set: options.rule_set_id.clone().unwrap_or(id.clone()),
            version: options.rule_set_version.clone().unwrap_or("1.0".into()),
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
            author,
            connection,
        })
    }

    fn client(&self, store: StoreRecords) -> Result<Box<dyn Records>, JobError> {
        Ok(match &self.connection {
            Some(connection) => Box::new(HttpRecords::through(Api::new(connection)?)),
            None => Box::new(store),
        })
    }
}

#[async_trait]
impl Handler for Listener {
    fn describe(&self) -> Description {
        let wanted = &self.options.filter.rule_ids;
        let channel = channel(&self.options.selection().source);
        let mut subscription =
            Topic::new(channel, wanted.iter().cloned().collect(), wanted.is_empty());
        subscription
            .rule_set_ids
            .extend(self.options.filter.rule_set_ids.iter().cloned());
        let own = Description::new()
            .reads_all_inputs()
            .claims("listener_id", &self.id)
            .subscribes(subscription)
            .publishes(topic(&self.author.target, &self.rules))
            .with_logic(Digest::of([
                shapes_digest(&self.shapes, []).as_str(),
                env!("CARGO_PKG_VERSION"),
            ]))
            .may_read_clock(self.shapes.reads_clock())
            .tuned_by(&TUNING);
        // Anyone may write to a server's stream.
        if self.options.url.is_some() {
            own.as_source()
        } else {
            self.rules
                .needs
                .iter()
                .fold(own, |own, (id, place)| own.expects(id, place))
        }
    }

    fn context(&self, tables: &BTreeMap<String, Table>) -> Vec<String> {
        tables
            .keys()
            .filter(|_| self.rules.count > 0)
            .cloned()
            .collect()
    }

    fn publisher(&self, _node: &str, _tables: &BTreeMap<String, Table>) -> Option<Publisher> {
        Some(Publisher::new(self.author.rule_set.clone(), None))
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.shapes.files().any(|file| file == path)
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| job::run(&self, job)).await
    }
}

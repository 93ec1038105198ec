use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_contract::{Digest, Edges, JobError, Outcome, Row, Schema, Timestamp};
use plimsoll_graph::Scans;

use crate::{JobContext, Publisher, Review, Topic};

/// What a node does: a source, a check, a destination, or anything of your own.
#[async_trait]
pub trait Handler: Any + Send + Sync {
    /// What it reads and makes. The graph's edges follow from this.
    fn describe(&self) -> Description;

    /// Further datasets that it can use, given the project's tables by name. It gets those that are not
    /// downstream of it.
    fn context(&self, _tables: &BTreeMap<String, Table>) -> Vec<String> {
        Vec::new()
    }

    /// Objects to one of its options, by name, in the light of the project's tables.
    fn objection(&self, _tables: &BTreeMap<String, Table>) -> Option<(&str, String)> {
        None
    }

    /// Whose records it writes, as the node of this name among the project's tables.
    fn publisher(&self, _node: &str, _tables: &BTreeMap<String, Table>) -> Option<Publisher> {
        None
    }

    /// Whether it would read this file, were it there. A project in which another node writes it is refused.
    fn reads_file(&self, _path: &Path) -> bool {
        false
    }

    /// Looks at the outside world, and changes nothing. The node is due if the digest differs from the
    /// [`Outcome::observed`] of its last success.
    ///
    /// # Errors
    /// If it cannot tell. The node is then due, so that a job reports what is wrong.
    async fn observe(self: Arc<Self>, _look: Look) -> Result<Option<Digest>, JobError> {
        Ok(None)
    }

    /// For `lint`: says what its dataset would hold, and warns of what looks wrong. It may block, and changes nothing.
    ///
    /// # Errors
    /// If its job would fail.
    fn review(&self, _review: &mut Review<'_>) -> Result<(), JobError> {
        Ok(())
    }

    /// If it is a [view](Description::as_view), works out its rows from the inputs of a reader's job. It may block.
    ///
    /// # Errors
    /// If it cannot. The reader's job then fails.
    fn view(&self, _job: &JobContext) -> Result<(Schema, Vec<(String, Row)>), JobError> {
        Err(JobError::permanent("it is no view"))
    }

    /// If it [takes pushes](Description::takes_pushes), counts the entities of one, given its dataset's schema. It may block.
    ///
    /// # Errors
    /// If its job could not take them all. The push is then refused.
    fn admit(&self, _body: &[u8], _schema: &Schema) -> Result<u64, JobError> {
        Err(JobError::permanent("it takes no pushes"))
    }

    /// Does a part that a job of its own has [dispatched](JobContext::dispatch), on this worker. It may block.
    ///
    /// # Errors
    /// If it fails. The job gets that error.
    fn part(
        &self,
        _job: &JobContext,
        _asked: serde_json::Value,
    ) -> Result<serde_json::Value, JobError> {
        Err(JobError::permanent("its jobs have no parts"))
    }

    /// Does one job. Whatever it writes is committed if it succeeds, and dropped if not.
    ///
    /// # Errors
    /// If the job fails.
    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError>;
}

/// What a handler is told when it looks at the outside world.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Look {
    /// The cursor that the node last committed.
    pub cursor: Arc<Option<serde_json::Value>>,
    /// The time.
    pub now: Timestamp,
    /// Whether some check judges the node's dataset.
    pub is_checked: bool,
}

/// What a handler reads and makes.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub(crate) reads: Vec<String>,
    pub(crate) follows: Vec<String>,
    pub(crate) reads_all_inputs: bool,
    pub(crate) is_source: bool,
    pub(crate) backfills: bool,
    pub(crate) builds_partitions: bool,
    pub(crate) is_view: bool,
    pub(crate) takes_pushes: bool,
    pub(crate) target: Option<String>,
    pub(crate) asks_completeness: bool,
    pub(crate) fault: Option<String>,
    pub(crate) publishes: Option<Topic>,
    /// The channel that it would publish on, whether or not it has any rule.
    pub(crate) channel: Option<String>,
    pub(crate) subscribes: Option<Topic>,
    pub(crate) expects: Vec<(String, String)>,
    pub(crate) claim: Option<(String, String)>,
    pub(crate) product: Product,
    pub(crate) logic: Digest,
    pub(crate) tuning: Vec<String>,
    pub(crate) scans: Option<Scans>,
    pub(crate) writes_file: Option<PathBuf>,
    pub(crate) keeps_last_good: bool,
    pub(crate) is_reproducible: bool,
    pub(crate) may_read_clock: bool,
    pub(crate) reads_quarantine: Option<String>,
}

impl Description {
    /// A handler that reads and makes no dataset.
    pub fn new() -> Self {
        Self::default()
    }

    /// It needs this dataset.
    pub fn reads(mut self, dataset: &str) -> Self {
        self.reads.push(dataset.into());
        self
    }

    /// It reads the [records](JobContext::records_of) of this node, which need not make a dataset.
    pub fn follows(mut self, node: &str) -> Self {
        self.follows.push(node.into());
        self
    }

    /// The datasets that it [needs](Self::reads).
    pub fn datasets(&self) -> &[String] {
        &self.reads
    }

    /// What its result [depends on](Self::with_logic).
    pub fn logic(&self) -> &Digest {
        &self.logic
    }

    /// It reads the rows of whatever the node lists under `inputs`.
    pub fn reads_all_inputs(self) -> Self {
        Self {
            reads_all_inputs: true,
            ..self
        }
    }

    /// It brings data in from outside, even if the node has inputs. A source is not tried again within its job.
    pub fn as_source(self) -> Self {
        Self {
            is_source: true,
            ..self
        }
    }

    /// It is a source whose jobs take what has been [pushed](JobContext::pushes) to it.
    pub fn takes_pushes(self) -> Self {
        Self {
            takes_pushes: true,
            ..self.as_source()
        }
    }

    /// It delivers to this place, such as a folder or a host, which is shown to people.
    pub fn delivers_to(self, target: impl ToString) -> Self {
        Self {
            target: Some(target.to_string()),
            ..self
        }
    }

    /// It can load any [part](plimsoll_contract::Task::Backfill) of the past.
    pub fn backfills(self) -> Self {
        Self {
            backfills: true,
            ..self
        }
    }

    /// It can run once for each [partition](JobContext::partition).
    pub fn builds_partitions(self) -> Self {
        Self {
            builds_partitions: true,
            ..self
        }
    }

    /// It never runs. Its readers read what it reads, and get its [rows](Handler::view) afresh in each job.
    pub fn as_view(self) -> Self {
        Self {
            is_view: true,
            ..self
        }
    }

    /// Its jobs ask [how complete](JobContext::completeness) their inputs are.
    pub fn asks_completeness(self) -> Self {
        Self {
            asks_completeness: true,
            ..self
        }
    }

    /// Its logic cannot be used. The node is paused for that reason, and the rest of the project runs.
    pub fn faulty(self, cause: impl ToString) -> Self {
        Self {
            fault: Some(cause.to_string()),
            ..self
        }
    }

    /// It writes these records.
    pub fn publishes(self, topic: Topic) -> Self {
        Self {
            channel: Some(topic.channel.clone()),
            publishes: Some(topic).filter(|own| own.is_open || !own.rule_ids.is_empty()),
            ..self
        }
    }

    /// It reads these records, and so depends on the other nodes that write any of them.
    pub fn subscribes(self, topic: Topic) -> Self {
        Self {
            subscribes: Some(topic),
            ..self
        }
    }

    /// Another node must publish this rule on the channel that it subscribes to. `place` starts the error if none does.
    pub fn expects(mut self, rule_id: &str, place: impl ToString) -> Self {
        self.expects.push((rule_id.into(), place.to_string()));
        self
    }

    /// No other node may have this value for this option.
    pub fn claims(self, option: &str, value: &str) -> Self {
        Self {
            claim: Some((option.into(), value.into())),
            ..self
        }
    }

    /// Its own dataset holds this.
    pub fn makes(self, product: Product) -> Self {
        Self { product, ..self }
    }

    /// Its result depends on this as well as on its options, so it runs again when this changes.
    pub fn with_logic(self, logic: Digest) -> Self {
        Self { logic, ..self }
    }

    /// These options change how it works and not its result, so changing them runs nothing again.
    pub fn tuned_by(self, options: &[&str]) -> Self {
        Self {
            tuning: options.iter().map(|&option| option.into()).collect(),
            ..self
        }
    }

    /// It gets a [scan](plimsoll_contract::Task::Scan) for each version of its rules, and other jobs only once that
    /// has set up its sync.
    pub fn scans(self, scans: Scans) -> Self {
        Self {
            scans: Some(scans),
            ..self
        }
    }

    /// It heeds a gate's [`keep_last_good`](crate::InputReader::keeps_last_good).
    pub fn keeps_last_good(self) -> Self {
        Self {
            keeps_last_good: true,
            ..self
        }
    }

    /// It reads what the quarantine on this dataset [holds back](crate::InputReader::withheld), so there must be one.
    pub fn reads_quarantine(self, dataset: &str) -> Self {
        Self {
            reads_quarantine: Some(dataset.into()),
            ..self.reads(dataset)
        }
    }

    /// Says whether a first run would make the same state as any history of runs. Such a node may be renamed or removed
    /// without holding up a run. By default it is not so.
    pub fn reproducible(self, is_reproducible: bool) -> Self {
        Self {
            is_reproducible,
            ..self
        }
    }

    /// Says whether its jobs may [depend on the clock](JobContext::depends_on_clock). This is part of the node's logic,
    /// so a result that was stored without the time that it is for gets worked out again.
    pub fn may_read_clock(self, may_read_clock: bool) -> Self {
        Self {
            may_read_clock,
            ..self
        }
    }

    /// Whether it [may read the clock](Self::may_read_clock).
    pub fn is_clock_reader(&self) -> bool {
        self.may_read_clock
    }

    /// It replaces this file.
    pub fn writes_file(self, path: PathBuf) -> Self {
        Self {
            writes_file: Some(path),
            ..self
        }
    }
}

/// What a node's own dataset holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "there is one for each node, and most are tables"
)]
pub enum Product {
    /// Nothing: the node's effects are outside the store.
    #[default]
    Nothing,
    /// Rows that other nodes may read.
    Table(Table),
    /// A verdict for each entity of the named dataset that has findings. Gates may use these.
    Verdicts(String),
}

/// What is known about a dataset of rows before it is loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// The class of its entities.
    pub class: Option<String>,
    /// For each column that holds keys, the dataset that they are keys of.
    pub references: BTreeMap<String, String>,
    /// Set if its entities are edges.
    pub edges: Option<Edges>,
    /// The checks that judge it, in the order of the project file. The project fills this in.
    pub checks: Vec<String>,
    /// Whether its entities are RDF subjects.
    pub is_graph: bool,
    /// Set if it mirrors a table elsewhere. It may turn out to refer to any other of the same system.
    pub origin: Option<Origin>,
}

/// The table that a dataset mirrors.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// Stands for its database.
    pub system: Digest,
    /// Its name there.
    pub name: String,
    /// The columns that the dataset is keyed by, if not by the table's own key.
    pub key: Vec<String>,
}

impl Origin {
    /// An origin.
    pub fn new(system: Digest, name: String, key: Vec<String>) -> Self {
        Self { system, name, key }
    }
}

impl Table {
    /// A table.
    pub fn new(class: Option<String>, references: BTreeMap<String, String>) -> Self {
        Self {
            class,
            references,
            ..Self::default()
        }
    }
}

//! The `check` handler: its options, and which datasets its shapes can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{Deployment, Digest, JobError, Outcome, Period, Schema, Task, fold_name};
use plimsoll_graph::Scans;
use plimsoll_rdf::{Source, Term};
use plimsoll_records as records;
use plimsoll_runtime::{
    Description, Handler, JobContext, Namespace, OneOrMany, Product, Project, ProjectError,
    Publisher, Review, Setup, Table, async_trait,
};
use plimsoll_shacl::{RuleInfo, Shapes, ShapesBuilder};
use serde::Deserialize;

use crate::binding::Binding;
use crate::doubts::misses;
use crate::lines::{Generated, Line, Lines, Schemas};
use crate::products::Membership;
use crate::records::UNIQUENESS;
use crate::results::{RESULTS, SPACE, STREAM, topic};
use crate::tables::{Spellings, class_of};
use crate::{historic, orders, sync};

const MAX_PARTITIONS: u32 = 1000;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    pub(crate) dataset: String,
    #[serde(default)]
    checks: Vec<Line>,
    shapes: Option<OneOrMany<PathBuf>>,
    data_product: Option<String>,
    pub(crate) view: Option<String>,
    used_for: Option<UsedFor>,
    #[serde(alias = "instance_space")]
    instance_spaces: Option<OneOrMany<String>>,
    historic_reprocess_on_update: Option<bool>,
    pub(crate) partitions: Option<u32>,
    pub(crate) max_retries: Option<u32>,
    pub(crate) stall_after: Option<Period>,
    #[serde(default)]
    pub(crate) records: Recording,
    pub(crate) rule_set_id: Option<String>,
    pub(crate) rule_set_version: Option<String>,
    pub(crate) stream_id: Option<String>,
    pub(crate) records_space: Option<String>,
    #[serde(default)]
    pub(crate) use_instance_space: bool,
    rule_engine_stream_id: Option<String>,
    rule_engine_container: Option<String>,
    #[serde(default)]
    pub(crate) uniqueness_results: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum UsedFor {
    Node,
    Edge,
}

/// Which validations leave a record.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Recording {
    #[default]
    Changes,
    All,
}

#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) options: Options,
    pub(crate) namespace: Namespace,
    pub(crate) shapes: Arc<Shapes>,
    pub(crate) rules: RuleInfo,
    pub(crate) product: Option<Membership>,
    pub(crate) lines: Option<Arc<Lines>>,
    /// Its files of shapes as they were read, and those shapes alone.
    files: Vec<(PathBuf, Arc<[u8]>)>,
    pub(crate) written: Arc<Shapes>,
    /// What its lines have become, once it has been [fitted](Self::fitted).
    pub(crate) generated: Generated,
    pub(crate) binding: Option<Arc<Binding>>,
}

impl Check {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        if options
            .partitions
            .is_some_and(|count| !(1..=MAX_PARTITIONS).contains(&count))
        {
            return Err(setup.error(
                "partitions",
                format!("a scan has 1 to {MAX_PARTITIONS} partitions"),
            ));
        }
        if options
            .stall_after
            .is_some_and(|period| period < Period::seconds(1))
        {
            return Err(setup.error("stall_after", "a partition must be given at least 1 second"));
        }
        if options
            .instance_spaces
            .as_ref()
            .is_some_and(|spaces| spaces.0.is_empty())
        {
            return Err(setup.error(
                "instance_spaces",
                "name at least one instance space, or leave the key out for all",
            ));
        }
        let (option, files, product) = match (&options.shapes, &options.data_product) {
            (Some(files), None) => (
                "shapes",
                files.0.iter().map(|file| setup.path(file)).collect(),
                None,
            ),
            (None, Some(id)) => {
                let product = Membership::of(setup, id)
                    .map_err(|cause| setup.error("data_product", cause))?;
                ("data_product", product.files.clone(), Some(product))
            }
            (None, None) if !options.checks.is_empty() => ("checks", Vec::new(), None),
            _ => {
                return Err(setup.error(
                    "shapes",
                    "a check needs `checks`, or either `shapes` or a `data_product`",
                ));
            }
        };
        let (shapes, rules) = load_shapes(setup, option, &files)?;
        if let Some((_, place)) = rules.needs.first() {
            let cause = format!(
                "{place}, which is no rule of these shapes; the results of an earlier stage reach only a `listener`"
            );
            return Err(setup.error(option, cause));
        }
        let lines = (!options.checks.is_empty())
            .then(|| Lines::new(setup, &options.dataset, &options.checks).map(Arc::new))
            .transpose()?;
        let files = files
            .into_iter()
            .filter_map(|file| setup.read(&file).ok().map(|content| (file, content)))
            .collect();
        let (namespace, shapes) = (Namespace::new(setup.namespace()), Arc::new(shapes));
        Ok(Self {
            options,
            namespace,
            written: Arc::clone(&shapes),
            shapes,
            rules,
            product,
            lines,
            files,
            generated: Generated::default(),
            binding: None,
        })
    }

    pub(crate) fn bound(
        binding: Binding,
        shapes: Arc<Shapes>,
        namespace: &str,
    ) -> Result<Self, String> {
        let (rules, own) = (
            shapes.rule_info().map_err(|error| error.to_string())?,
            binding.recording.clone(),
        );
        if let Some((_, place)) = rules.needs.first() {
            return Err(format!("{place}, which is no rule of these shapes"));
        }
        let options = Options {
            dataset: binding
                .datasets
                .first()
                .ok_or("it has no dataset")?
                .0
                .clone(),
            view: Some(binding.view.clone()),
            historic_reprocess_on_update: Some(!binding.keeps_older_verdicts),
            partitions: binding
                .partitions
                .map(|count| count.clamp(1, MAX_PARTITIONS)),
            max_retries: binding.max_retries,
            records: Recording::All,
            rule_set_id: own.rule_set_id,
            rule_set_version: own.rule_set_version,
            stream_id: own.stream_id,
            records_space: own.records_space,
            use_instance_space: own.use_instance_space,
            rule_engine_stream_id: own.rule_engine_stream_id,
            rule_engine_container: own.rule_engine_container,
            ..Options::default()
        };
        Ok(Self {
            options,
            namespace: Namespace::new(namespace),
            written: Arc::clone(&shapes),
            shapes,
            rules,
            product: binding
                .product
                .clone()
                .map(|(id, version)| Membership::published(id, version)),
            lines: None,
            files: Vec::new(),
            generated: Generated::default(),
            binding: Some(Arc::new(binding)),
        })
    }

    /// Its records' `dataDomainExternalId`.
    pub(crate) fn domain(&self) -> Option<&String> {
        let own = self
            .binding
            .as_ref()
            .and_then(|own| own.recording.data_domain_external_id.as_ref());
        own.or(self.product.as_ref().map(|product| &product.id))
    }

    /// The IRI of the class that it checks.
    pub(crate) fn class_iri(&self, tables: &BTreeMap<String, Table>) -> Option<String> {
        self.binding.as_ref().map_or_else(
            || self.class(tables).map(|class| self.namespace.iri(class)),
            |own| own.class.clone(),
        )
    }

    /// The check with its lines among its shapes, as they are for inputs with these columns.
    pub(crate) fn fitted(
        &self,
        tables: &BTreeMap<String, Table>,
        schemas: &Schemas<'_>,
    ) -> Result<Self, JobError> {
        let Some(lines) = &self.lines else {
            return Ok(self.clone());
        };
        schemas
            .iter()
            .filter(|(name, _)| *name == self.options.dataset)
            .try_for_each(|own| self.check_aim(*own))?;
        let generated = lines.generate(
            &self.namespace,
            &Spellings::new(&self.namespace, &self.written, tables),
            schemas,
        )?;
        let mut builder = ShapesBuilder::new();
        let mut sources = self
            .files
            .iter()
            .map(|(file, content)| Source::file(file).with_content(Arc::clone(content)))
            .chain([Source::turtle("its `checks` as SHACL", &generated.turtle)]);
        let shapes = sources
            .try_for_each(|source| builder.read(source).map(drop))
            .and_then(|()| builder.build())
            .map_err(JobError::permanent)?;
        drop(sources);
        Ok(Self {
            shapes: Arc::new(shapes),
            generated,
            ..self.clone()
        })
    }

    /// A misspelt class must not pass everything, even where lines give every row a shape.
    fn check_aim(&self, (name, schema): (&str, &Schema)) -> Result<(), JobError> {
        let class = if self.lines.is_some() {
            class_of(name, schema)
        } else {
            schema.class.as_deref().unwrap_or_default()
        };
        if self.files.is_empty()
            || schema.is_graph
            || self.written.may_target(&self.namespace.iri(class))
        {
            return Ok(());
        }
        Err(JobError::permanent(format!(
            "none of its `shapes` targets the rows of {name}; give the source the `class` that they name"
        )))
    }

    /// The instance spaces that a scan starting now would cover, or `None` for all.
    pub(crate) fn scope(&self) -> Option<Vec<String>> {
        let own = self
            .options
            .instance_spaces
            .as_ref()
            .map(|spaces| spaces.0.clone());
        own.or_else(|| self.product.as_ref()?.instance_spaces.clone())
    }

    /// The name of the class that it checks, without the namespace.
    pub(crate) fn class<'t>(&self, tables: &'t BTreeMap<String, Table>) -> Option<&'t str> {
        tables.get(&self.options.dataset)?.class.as_deref()
    }

    pub(crate) fn view<'a>(&'a self, tables: &'a BTreeMap<String, Table>) -> &'a str {
        self.options
            .view
            .as_deref()
            .or(self.class(tables))
            .unwrap_or(&self.options.dataset)
    }

    /// Where its rule results go.
    pub(crate) fn results_target(&self) -> records::Source {
        let Options {
            rule_engine_stream_id,
            stream_id,
            records_space,
            rule_engine_container,
            ..
        } = &self.options;
        let stream = rule_engine_stream_id
            .as_deref()
            .or(stream_id.as_deref())
            .unwrap_or(STREAM);
        records::Source::new(
            stream,
            records_space.as_deref().unwrap_or(SPACE),
            rule_engine_container.as_deref().unwrap_or(RESULTS),
        )
    }
}

pub(crate) fn load_shapes(
    setup: &Setup<'_>,
    option: &str,
    files: &[PathBuf],
) -> Result<(Shapes, RuleInfo), ProjectError> {
    let mut builder = ShapesBuilder::new();
    let read = files
        .iter()
        .try_for_each(|file| builder.read(source(setup, file)).map(drop));
    let shapes = read
        .and_then(|()| builder.build())
        .map_err(|error| setup.error(option, error))?;
    shapes.files().for_each(|file| setup.watch(file));
    shapes
        .rule_info()
        .map(|rules| (shapes, rules))
        .map_err(|error| setup.error(option, error))
}

/// Of the shapes as parsed, so that editing a comment reruns nothing.
pub(crate) fn digest(shapes: &Shapes, more: impl IntoIterator<Item = String>) -> Digest {
    let graph = shapes.graph();
    let terms = graph
        .triples([None; 3])
        .into_iter()
        .flatten()
        .map(|id| graph.dictionary().term(id).to_string());
    Digest::of(
        terms
            .chain(
                shapes
                    .prefixes()
                    .iter()
                    .map(|(prefix, namespace)| format!("{prefix}: {namespace}")),
            )
            .chain(more),
    )
}

/// A file that cannot be read is left for the parser to report.
pub(crate) fn source(setup: &Setup<'_>, file: &Path) -> Source<'static> {
    setup.read(file).map_or_else(
        |_| Source::file(file),
        |content| Source::file(file).with_content(content),
    )
}

#[async_trait]
impl Handler for Check {
    fn describe(&self) -> Description {
        let (rules, version) = (
            digest(
                &self.shapes,
                self.product
                    .iter()
                    .flat_map(Membership::rule_set_names)
                    .chain(self.lines.iter().flat_map(|own| own.logic())),
            ),
            self.product
                .as_ref()
                .map(|product| product.version.as_str()),
        );
        // Another release of Plimsoll may judge differently.
        let binding = self
            .binding
            .as_deref()
            .map(|own| serde_json::json!(own).to_string());
        // Verdicts in a store of format 1 read every time in UTC, so those of another zone must be renewed.
        let local_times = self
            .lines
            .as_ref()
            .and_then(|lines| lines.local_zone())
            .map(|_| "local times");
        let lines_read_clock = self
            .lines
            .as_ref()
            .is_some_and(|lines| lines.may_read_clock());
        let logic = Digest::of(
            [
                rules.as_str(),
                version.unwrap_or_default(),
                env!("CARGO_PKG_VERSION"),
            ]
            .into_iter()
            .chain(binding.as_deref())
            .chain(local_times),
        );
        let start = self
            .binding
            .iter()
            .flat_map(|own| &own.fault)
            .fold(Description::new(), Description::faulty);
        let release = version.map(|version| Deployment::new(version, rules));
        let spaces = self
            .options
            .instance_spaces
            .iter()
            .flat_map(|spaces| &spaces.0);
        let subject = Digest::of(
            [&self.options.dataset, self.namespace.as_str()]
                .into_iter()
                .chain(spaces.map(String::as_str)),
        );
        let mut results = topic(&self.results_target(), &self.rules);
        let unique = self
            .shapes
            .rules_for(None)
            .into_iter()
            .filter(|rule| self.options.uniqueness_results && rule.component() == UNIQUENESS);
        results
            .rule_ids
            .extend(unique.map(|rule| self.rule_name(rule)));
        results.rule_ids.extend(
            self.lines
                .iter()
                .flat_map(|own| own.unique_rules())
                .filter(|_| self.options.uniqueness_results),
        );
        self.lines
            .iter()
            .flat_map(|own| own.reads())
            .chain(
                self.binding
                    .iter()
                    .flat_map(|own| &own.datasets[1..])
                    .map(|(name, _)| name.clone()),
            )
            .fold(start, |own, dataset| own.reads(&dataset))
            .publishes(results)
            .reads(&self.options.dataset)
            .makes(Product::Verdicts(self.options.dataset.clone()))
            .with_logic(logic)
            .may_read_clock(self.shapes.reads_clock() || lines_read_clock)
            .tuned_by(&["partitions", "max_retries", "stall_after"])
            .scans(Scans::new(
                self.options.historic_reprocess_on_update.unwrap_or(true),
                release,
                subject,
            ))
    }

    fn context(&self, tables: &BTreeMap<String, Table>) -> Vec<String> {
        if self.files.is_empty() {
            return Vec::new();
        }
        let reach = self.shapes.reach(self.class_iri(tables).as_deref());
        // An RDF subject can refer to anything, by any predicate.
        if reach.anything
            || tables
                .get(&self.options.dataset)
                .is_some_and(|own| own.is_graph)
        {
            return tables.keys().cloned().collect();
        }
        let references = tables.iter().flat_map(|(from, table)| {
            table
                .references
                .iter()
                .map(move |(column, to)| (from, column, to))
        });
        let references: Vec<_> = references
            .map(|(from, column, to)| (from, fold_name(column), to))
            .collect();
        let [forward, backward] = [&reach.forward, &reach.backward].map(|iris| {
            BTreeSet::from_iter(
                iris.iter()
                    .map(|iri| fold_name(&self.namespace.text(Term::Iri(iri)))),
            )
        });
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![&self.options.dataset]);
        let system = |table: &'_ Table| table.origin.as_ref().map(|origin| origin.system.clone());
        while let Some(dataset) = waiting.pop() {
            let Some(table) = tables.get(dataset).filter(|_| reached.insert(dataset)) else {
                continue;
            };
            for (from, column, to) in &references {
                waiting.extend((*from == dataset && forward.contains(column)).then_some(*to));
                waiting.extend((*to == dataset && backward.contains(column)).then_some(*from));
            }
            // Foreign keys are not known before a job has connected.
            let may_be_reached = |other: &Table| {
                table.is_graph || table.origin.is_some() && system(other) == system(table)
            };
            waiting.extend(
                tables
                    .iter()
                    .filter(|(_, other)| may_be_reached(other))
                    .map(|(name, _)| name),
            );
        }
        let edges = tables
            .iter()
            .filter(|(_, table)| table.edges.is_some() && !reach.edge_types.is_empty());
        let twins = tables.iter().filter(|(_, table)| {
            table.is_graph && !(reach.twins.is_empty() && reach.backward.is_empty())
                || table
                    .class
                    .as_ref()
                    .is_some_and(|class| reach.twins.contains(&self.namespace.iri(class)))
        });
        reached
            .into_iter()
            .chain(edges.chain(twins).map(|(name, _)| name))
            .cloned()
            .collect()
    }

    fn objection(&self, tables: &BTreeMap<String, Table>) -> Option<(&str, String)> {
        let dataset = &self.options.dataset;
        if let Some(cause) = self.lines.as_ref().and_then(|own| own.objection(tables)) {
            return Some(("checks", cause));
        }
        let cause = match (self.options.used_for?, tables.get(dataset)?.edges.is_some()) {
            (UsedFor::Edge, false) => {
                format!("`{dataset}` holds no edges; its source needs `edge`")
            }
            (UsedFor::Node, true) => format!("`{dataset}` holds edges, not nodes"),
            _ => return None,
        };
        Some(("used_for", cause))
    }

    fn publisher(&self, node: &str, tables: &BTreeMap<String, Table>) -> Option<Publisher> {
        Some(self.as_publisher(node, tables))
    }

    fn reads_file(&self, path: &Path) -> bool {
        self.shapes.files().any(|file| file == path)
    }

    fn review(&self, review: &mut Review<'_>) -> Result<(), JobError> {
        let schemas = match review.inputs(review.node()).map_err(String::from) {
            Ok(schemas) => schemas,
            // Its shapes were held to its view's definition as the project was loaded.
            Err(_) if self.binding.is_some() => return Ok(()),
            Err(input) => {
                review.skip(&input);
                return Ok(());
            }
        };
        let fitted = self.fitted(review.tables(), &schemas)?;
        let warnings = misses(&fitted, review.tables(), &schemas)?;
        let aim = schemas
            .iter()
            .find(|(name, _)| *name == self.options.dataset)
            .map_or(Ok(()), |own| self.check_aim(*own));
        warnings
            .into_iter()
            .for_each(|warning| review.warn(warning));
        aim?;
        self.lines.as_ref().map_or(Ok(()), |own| own.review(review))
    }

    fn part(
        &self,
        job: &JobContext,
        asked: serde_json::Value,
    ) -> Result<serde_json::Value, JobError> {
        let slice: historic::Slice = serde_json::from_value(asked).map_err(JobError::permanent)?;
        Ok(serde_json::json!(slice.judge(
            &Arc::new(self.fitted(job.tables(), &schemas(job))?),
            job
        )?))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| {
            let check = &Arc::new(self.fitted(job.tables(), &schemas(job))?);
            match job.task() {
                Task::Scan(_) => historic::run(check, job),
                Task::Order(order) => orders::carry_out(check, job, order),
                _ => sync::run(check, job),
            }
        })
        .await
    }
}

pub(crate) fn schemas(job: &JobContext) -> Vec<(&str, &Schema)> {
    job.inputs()
        .map(|input| (input.name(), input.schema()))
        .collect()
}

/// The SHACL that a node's `checks` become, in Turtle. `None` if it has none.
///
/// # Errors
/// If the columns of an input are not known, or a line names one that it lacks.
pub fn generated_shapes(
    project: &Project,
    review: &Review<'_>,
    node: &str,
) -> Result<Option<String>, JobError> {
    let Some(check) = project
        .handler_as::<Check>(node)
        .filter(|own| own.lines.is_some())
    else {
        return Ok(None);
    };
    let schemas = review.inputs(node).map_err(|input| {
        JobError::permanent(format!(
            "the columns of `{input}` are not known until it has run"
        ))
    })?;
    check
        .fitted(project.tables(), &schemas)
        .map(|own| Some(own.generated.turtle))
}

//! The `check` handler: its options, and which datasets its shapes can reach.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{Digest, JobError, Period, Schema};
use plimsoll_rdf::Source;
use plimsoll_records as records;
use plimsoll_runtime::{JobContext, Namespace, OneOrMany, ProjectError, Setup, Table};
use plimsoll_shacl::{RuleInfo, Shapes, ShapesBuilder};
use serde::Deserialize;

use super::binding::{Binding, BindingError};
use super::expectations::{Expectation, Expectations, Generated, Schemas};
use super::{Membership, PredicateNames, RESULTS, SPACE, STREAM, class_of};

const MAX_PARTITIONS: u32 = 1000;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    pub(crate) dataset: String,
    #[serde(default)]
    checks: Vec<Expectation>,
    shapes: Option<OneOrMany<PathBuf>>,
    data_product: Option<String>,
    pub(crate) view: Option<String>,
    pub(crate) used_for: Option<UsedFor>,
    #[serde(alias = "instance_space")]
    pub(crate) instance_spaces: Option<OneOrMany<String>>,
    pub(crate) historic_reprocess_on_update: Option<bool>,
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
pub(crate) enum UsedFor {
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
    pub(crate) expectations: Option<Arc<Expectations>>,
    /// Its files of shapes as they were read, and those shapes alone.
    pub(crate) files: Vec<(PathBuf, Arc<[u8]>)>,
    pub(crate) written_shapes: Arc<Shapes>,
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
            .then(|| Expectations::new(setup, &options.dataset, &options.checks).map(Arc::new))
            .transpose()?;
        let files = files
            .into_iter()
            .filter_map(|file| setup.read(&file).ok().map(|content| (file, content)))
            .collect();
        let (namespace, shapes) = (Namespace::new(setup.namespace()), Arc::new(shapes));
        Ok(Self {
            options,
            namespace,
            written_shapes: Arc::clone(&shapes),
            shapes,
            rules,
            product,
            expectations: lines,
            files,
            generated: Generated::default(),
            binding: None,
        })
    }

    pub(crate) fn bound(
        binding: Binding,
        shapes: Arc<Shapes>,
        namespace: &str,
    ) -> Result<Self, BindingError> {
        let (rules, own) = (shapes.rule_info()?, binding.recording.clone());
        if let Some((_, place)) = rules.needs.first() {
            return Err(BindingError::MissingRule {
                dependency: place.to_string(),
            });
        }
        let options = Options {
            dataset: binding
                .datasets
                .first()
                .ok_or(BindingError::NoDataset)?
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
            written_shapes: Arc::clone(&shapes),
            shapes,
            rules,
            product: binding
                .product
                .clone()
                .map(|(id, version)| Membership::published(id, version)),
            expectations: None,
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
        let Some(lines) = &self.expectations else {
            return Ok(self.clone());
        };
        schemas
            .iter()
            .filter(|(name, _)| *name == self.options.dataset)
            .try_for_each(|own| self.check_aim(*own))?;
        let generated = lines.generate(
            &self.namespace,
            &PredicateNames::new(&self.namespace, &self.written_shapes, tables),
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
    pub(crate) fn check_aim(&self, (name, schema): (&str, &Schema)) -> Result<(), JobError> {
        let class = if self.expectations.is_some() {
            class_of(name, schema)
        } else {
            schema.class.as_deref().unwrap_or_default()
        };
        if self.files.is_empty()
            || schema.is_graph
            || self.written_shapes.may_target(&self.namespace.iri(class))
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
pub(crate) fn shapes_digest(shapes: &Shapes, more: impl IntoIterator<Item = String>) -> Digest {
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

pub(crate) fn input_schemas(job: &JobContext) -> Vec<(&str, &Schema)> {
    job.inputs()
        .map(|input| (input.name(), input.schema()))
        .collect()
}

impl Check {
    /// The id and version that its records name. Of a dataset's checks only the first goes by the view, or their
    /// records would replace each other.
    pub(crate) fn rule_set<'a>(&'a self, job: &'a JobContext) -> (&'a str, &'a str) {
        self.rule_set_as(job.node(), job.tables())
    }

    /// As [`rule_set`](Self::rule_set), for the node of this name.
    pub(crate) fn rule_set_as<'a>(
        &'a self,
        node: &'a str,
        tables: &'a BTreeMap<String, Table>,
    ) -> (&'a str, &'a str) {
        let is_first = tables
            .get(&self.options.dataset)
            .is_none_or(|table| table.checks.first().is_none_or(|first| first == node));
        let unnamed = if is_first || self.options.view.is_some() {
            self.view(tables)
        } else {
            node
        };
        let class = self.class(tables).map(|class| self.namespace.iri(class));
        let bound = self
            .product
            .as_ref()
            .and_then(|product| product.rule_set(class.as_deref()));
        (
            self.options
                .rule_set_id
                .as_deref()
                .or(bound.map(|set| set.id.as_str()))
                .unwrap_or(unnamed),
            self.options
                .rule_set_version
                .as_deref()
                .or(bound.map(|set| set.version.as_str()))
                .unwrap_or("1.0"),
        )
    }
}

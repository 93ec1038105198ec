//! The `check` handler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::{Deployment, Digest, JobError, Outcome, Task, fold_name};
use plimsoll_graph::Scans;
use plimsoll_rdf::Term;
use plimsoll_runtime::{
    Description, Handler, JobContext, Product, Project, Publisher, RecordIds, Review, Table,
    async_trait,
};
use plimsoll_shacl::Shapes;

use crate::jobs::{lint::misses, orders, scan, sync};
use crate::spec::binding::{Binding, BindingError};
use crate::spec::{
    Check, Membership, SPACE, STREAM, UNIQUENESS, UsedFor, input_schemas, shapes_digest,
};
use crate::validation::topic;

#[async_trait]
impl Handler for Check {
    fn describe(&self) -> Description {
        let (rules, version) = (
            shapes_digest(
                &self.shapes,
                self.product
                    .iter()
                    .flat_map(Membership::rule_set_names)
                    .chain(self.expectations.iter().flat_map(|own| own.logic())),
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
            .expectations
            .as_ref()
            .and_then(|lines| lines.local_zone())
            .map(|_| "local times");
        let lines_read_clock = self
            .expectations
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
            self.expectations
                .iter()
                .flat_map(|own| own.unique_rules())
                .filter(|_| self.options.uniqueness_results),
        );
        self.expectations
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
        if let Some(cause) = self
            .expectations
            .as_ref()
            .and_then(|own| own.objection(tables))
        {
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
        self.expectations
            .as_ref()
            .map_or(Ok(()), |own| own.review(review))
    }

    fn part(
        &self,
        job: &JobContext,
        asked: serde_json::Value,
    ) -> Result<serde_json::Value, JobError> {
        let slice: scan::Slice = serde_json::from_value(asked).map_err(JobError::permanent)?;
        Ok(serde_json::json!(slice.judge(
            &Arc::new(self.fitted(job.tables(), &input_schemas(job))?),
            job
        )?))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| {
            let check = &Arc::new(self.fitted(job.tables(), &input_schemas(job))?);
            match job.task() {
                Task::Scan(_) => scan::run(check, job),
                Task::Order(order) => orders::carry_out(check, job, order),
                _ => sync::run(check, job),
            }
        })
        .await
    }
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
        .filter(|own| own.expectations.is_some())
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

impl Binding {
    /// The check, in a project with this namespace.
    ///
    /// # Errors
    /// If a rule is ill-formed, or depends on one that the shapes lack.
    #[deprecated(note = "use `into_handler`")]
    pub fn check(self, shapes: Arc<Shapes>, namespace: &str) -> Result<Arc<dyn Handler>, String> {
        self.into_handler(shapes, namespace)
            .map_err(|error| error.to_string())
    }

    /// Returns the check's handler, for a project with this namespace.
    ///
    /// # Errors
    /// Fails if a rule is ill-formed, or depends on one that the shapes lack.
    pub fn into_handler(
        self,
        shapes: Arc<Shapes>,
        namespace: &str,
    ) -> Result<Arc<dyn Handler>, BindingError> {
        Ok(Arc::new(Check::bound(self, shapes, namespace)?))
    }
}

impl Check {
    pub(crate) fn as_publisher(&self, node: &str, tables: &BTreeMap<String, Table>) -> Publisher {
        let options = &self.options;
        let stream = options.stream_id.as_deref().unwrap_or(STREAM);
        let space = match options.use_instance_space {
            true => "",
            false => options.records_space.as_deref().unwrap_or(SPACE),
        };
        // The records of a view in Cognite Data Fusion keep the ids that its dashboards expect.
        let ids = self.binding.is_none().then(|| {
            RecordIds::new(
                format!("{stream}/{space}"),
                options.dataset.clone(),
                self.scope(),
            )
        });
        Publisher::new(self.rule_set_as(node, tables).0.into(), ids)
    }
}

//! Builds the nodes that validate views in Cognite Data Fusion (CDF).
//!
//! Each checked view gets a source that mirrors it, further sources for the instances that its
//! shapes read, a check, and a *sender*: a destination that sends the check's records to CDF.
//! Checks that select the same instances share one source.

use std::sync::Arc;

use plimsoll_contract::{Digest, JobError, Period};
use plimsoll_handler::{Expansion, Handler};
use plimsoll_quality::binding::Binding;
use plimsoll_rdf::Source;
use plimsoll_records::Connection;
use plimsoll_shacl::{Dialect, Shapes};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::instances::Typing;
use crate::read_set::ReadSet;
use crate::records::{RecordSender, Streams, sender_name};
use crate::rules::{CheckError, compile};
use crate::selection::{Selection, Spaces};
use crate::source::InstanceSource;
use crate::view::{InstanceKind, View, ViewId};

/// Collects nodes, to be added to a project together.
pub(crate) struct NodeSet {
    lifetime: Lifetime,
    settings: SourceSettings,
    /// The namespace of the project that the nodes are for.
    namespace: String,
    nodes: Vec<Node>,
    /// The name of the source of each selection that has one.
    sources: Vec<(Selection, String)>,
    record_writers: Vec<RecordWriter>,
    pub(crate) warnings: Vec<String>,
    /// The views that are checked. When the shapes of another view name one of these, this version
    /// of it is meant.
    pub(crate) checked_views: Vec<ViewId>,
}

/// What the nodes are built for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// The nodes belong to a project file. A check that cannot run is paused, so that the other
    /// checks go on and its gates stay shut.
    Project,
    /// The nodes serve one payload (a request to `invoke`), and a check that cannot run is an
    /// error. The nodes of all payloads share an account, so each name includes a digest of all
    /// that it stands for.
    Payload,
}

/// How sources read instances from CDF.
#[derive(Clone)]
pub(crate) struct SourceSettings {
    pub(crate) connection: Connection,
    pub(crate) typing: Typing,
    pub(crate) reload_every: Period,
    /// The `trigger` key of each source's node.
    pub(crate) trigger: Value,
}

/// A request to check one view.
pub(crate) struct ViewCheck {
    pub(crate) view: ViewId,
    /// With `None`, the view's definition decides the kind.
    pub(crate) kind: Option<InstanceKind>,
    pub(crate) spaces: Spaces,
    pub(crate) filter: Option<Value>,
    pub(crate) shapes: Result<Arc<Shapes>, CheckError>,
    /// The check's settings. The fields about its view and datasets are filled in here.
    pub(crate) binding: Binding,
    /// Where to send the records. With `None`, they stay in the store.
    pub(crate) streams: Option<Streams>,
}

struct Node {
    name: String,
    kind: &'static str,
    handler: Arc<dyn Handler>,
    /// The node's keys other than its handler's options, such as `trigger`.
    keys: Value,
}

/// The dataset that mirrors the instances of a checked view.
struct Mirror {
    dataset: String,
    selection: Selection,
    /// The view's definition, unless CDF lacks the view.
    definition: Option<View>,
}

/// What decides the ids of a check's records. Checks that agree on it overwrite each other.
struct RecordWriter {
    check: String,
    class: String,
    rule_set_id: Option<String>,
    spaces: Spaces,
}

impl NodeSet {
    pub(crate) fn new(lifetime: Lifetime, settings: &SourceSettings, namespace: &str) -> Self {
        Self {
            lifetime,
            settings: settings.clone(),
            namespace: namespace.into(),
            nodes: Vec::new(),
            sources: Vec::new(),
            record_writers: Vec::new(),
            warnings: Vec::new(),
            checked_views: Vec::new(),
        }
    }

    /// Adds all the nodes that these checks need, and returns the names of the checks.
    ///
    /// `purpose` tells apart checks that have the same view and rule set.
    pub(crate) fn add_view_checks(
        &mut self,
        checks: Vec<ViewCheck>,
        purpose: &str,
        catalog: &mut Catalog,
    ) -> Result<Vec<String>, JobError> {
        // The checked views get their sources first, and so get the plain names.
        let mut mirrors = Vec::new();
        for check in &checks {
            self.checked_views.push(check.view.clone());
            mirrors.push(self.add_mirror(check, catalog)?);
        }

        let mut names = Vec::new();
        for (check, mirror) in checks.into_iter().zip(&mirrors) {
            names.push(self.add_view_check(check, mirror, &mirrors, purpose, catalog)?);
        }
        Ok(names)
    }

    /// Adds a check of datasets that already have sources, and its sender if it has `streams`.
    pub(crate) fn add_check(
        &mut self,
        name: &str,
        binding: Binding,
        shapes: Result<Arc<Shapes>, CheckError>,
        streams: Option<Streams>,
    ) -> Result<(), JobError> {
        let handler = self
            .check_handler(binding, shapes)
            .map_err(JobError::permanent)?;
        self.add_node(name, "check", handler, json!({}));

        if let Some(streams) = streams {
            let sender = RecordSender {
                connection: self.settings.connection.clone(),
                check: name.into(),
                streams,
            };
            self.add_node(
                &sender_name(name),
                "destination",
                Arc::new(sender),
                json!({}),
            );
        }
        Ok(())
    }

    pub(crate) fn add_node(
        &mut self,
        name: &str,
        kind: &'static str,
        handler: Arc<dyn Handler>,
        keys: Value,
    ) {
        self.nodes.push(Node {
            name: name.into(),
            kind,
            handler,
            keys,
        });
    }

    /// Returns `wanted` as a node name, with a digest of `identity` if it may be taken.
    pub(crate) fn unique_name(&self, wanted: &str, identity: &Value) -> String {
        let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let is_taken = self.nodes.iter().any(|node| node.name == name);
        if self.lifetime == Lifetime::Project && !is_taken {
            return name;
        }
        let digest = Digest::from_parts([identity.to_string()]);
        format!("{name}_{:.12}", digest.as_str())
    }

    /// Adds the nodes and warnings to a project that is being loaded.
    pub(crate) fn add_to(&self, expansion: &mut Expansion<'_>) {
        for node in &self.nodes {
            expansion.add(&node.name, node.kind, Arc::clone(&node.handler), &node.keys);
        }
        for warning in &self.warnings {
            expansion.warn(warning);
        }
    }

    fn add_mirror(&mut self, check: &ViewCheck, catalog: &mut Catalog) -> Result<Mirror, JobError> {
        let definition = catalog.view(&check.view)?;
        let kind = check.kind.or(definition.as_ref().map(View::instance_kind));
        let selection = Selection::View {
            view: check.view.clone(),
            is_edge: kind == Some(InstanceKind::Edge),
            spaces: check.spaces.clone(),
            filter: check.filter.clone(),
        };
        Ok(Mirror {
            dataset: self.ensure_source(&selection),
            selection,
            definition,
        })
    }

    /// Adds the check of `mirror` and the sources of what it reads, and returns its name.
    fn add_view_check(
        &mut self,
        check: ViewCheck,
        mirror: &Mirror,
        all_mirrors: &[Mirror],
        purpose: &str,
        catalog: &mut Catalog,
    ) -> Result<String, JobError> {
        let view = check.view;
        let shapes = match mirror.definition {
            Some(_) => check.shapes,
            None => Err(CheckError::MissingView(view.clone())),
        };
        let read_set = match &shapes {
            Ok(shapes) => {
                let checked = mirror.definition.as_slice();
                ReadSet::analyze(shapes, checked, &self.checked_views, catalog)?
            }
            Err(_) => ReadSet::default(),
        };

        let mut binding = check.binding;
        binding.datasets = vec![(mirror.dataset.clone(), Some(view.iri_prefix()))];
        for selection in selections_to_read(&read_set, mirror, all_mirrors) {
            let prefix = selection.view().map(ViewId::iri_prefix);
            binding
                .datasets
                .push((self.ensure_source(&selection), prefix));
        }
        binding.view = view.external_id.clone();
        binding.class = Some(view.class());
        binding.is_edge = mirror.selection.kind() == InstanceKind::Edge;
        binding.inverses = read_set.inverses;

        let identity = json!([
            mirror.selection,
            purpose,
            binding.recording.rule_set_id,
            binding.recording.stream_id,
            binding.product.as_ref().map(|(id, _version)| id),
        ]);
        let name = self.unique_name(&format!("{}_quality", view.external_id), &identity);
        for warning in &read_set.warnings {
            self.warnings.push(format!("{name}: {warning}"));
        }
        self.add_record_writer(RecordWriter {
            check: name.clone(),
            class: view.class(),
            rule_set_id: binding.recording.rule_set_id.clone(),
            spaces: check.spaces,
        });

        self.add_check(&name, binding, shapes, check.streams)?;
        Ok(name)
    }

    /// Notes a writer of records, and warns if an earlier one may use the same ids.
    fn add_record_writer(&mut self, writer: RecordWriter) {
        let rival = self.record_writers.iter().find(|earlier| {
            earlier.class == writer.class
                && earlier.rule_set_id == writer.rule_set_id
                && earlier.spaces.overlaps(&writer.spaces)
        });
        if let Some(rival) = rival {
            self.warnings.push(format!(
                "{} and {} would replace each other's records; give them different `rule_set_id`s",
                rival.check, writer.check
            ));
        }
        self.record_writers.push(writer);
    }

    /// Returns the name of the selection's source, which is added if there is none yet.
    fn ensure_source(&mut self, selection: &Selection) -> String {
        if let Some((_, name)) = self.sources.iter().find(|(known, _)| known == selection) {
            return name.clone();
        }

        let wanted_name = match selection {
            Selection::View { view, spaces, .. } => match spaces {
                Spaces::Except(_) => format!("{}_elsewhere", view.external_id),
                _ => view.external_id.clone(),
            },
            Selection::Edges(edge_type) => format!("{}_edges", edge_type.external_id),
        };
        let name = self.unique_name(&wanted_name, &json!(selection));
        let reload_every = match selection {
            // CDF does not report that an instance has stopped matching a filter, so always reload.
            Selection::View {
                filter: Some(_), ..
            } => Period::default(),
            _ => self.settings.reload_every,
        };

        let source = InstanceSource {
            connection: self.settings.connection.clone(),
            selection: selection.clone(),
            typing: self.settings.typing,
            reload_every,
        };
        let keys = json!({ "trigger": self.settings.trigger });
        self.add_node(&name, "source", Arc::new(source), keys);
        self.sources.push((selection.clone(), name.clone()));
        name
    }

    fn check_handler(
        &self,
        mut binding: Binding,
        shapes: Result<Arc<Shapes>, CheckError>,
    ) -> Result<Arc<dyn Handler>, CheckError> {
        let bind = |binding: Binding, shapes| {
            let handler = binding.into_handler(shapes, &self.namespace);
            handler.map_err(|error| CheckError::Binding(Arc::new(error)))
        };
        match shapes.and_then(|shapes| bind(binding.clone(), shapes)) {
            Err(error) if self.lifetime == Lifetime::Project => {
                // The check is added with no shapes, and is paused with the error as its reason.
                binding.setup_error = Some(error.to_string());
                bind(binding, compile(Source::turtle("", ""), Dialect::Cognite)?)
            }
            handler => handler,
        }
    }
}

/// Returns the selections that the check of `mirror` reads, apart from the mirror itself.
///
/// A view that is checked too is not loaded twice. Its mirror is reused, and only the instances in
/// the remaining spaces are selected in addition.
fn selections_to_read(
    read_set: &ReadSet,
    mirror: &Mirror,
    all_mirrors: &[Mirror],
) -> Vec<Selection> {
    let mut selections = Vec::new();
    for view in &read_set.views {
        let mut candidates = std::iter::once(mirror).chain(all_mirrors);
        let selection = match candidates.find(|other| other.selection.view() == Some(&view.id)) {
            Some(existing) => existing.selection.clone(),
            None => Selection::for_view(&view.id, view.instance_kind(), Spaces::All),
        };
        let remainder = selection.in_other_spaces();
        if selection != mirror.selection {
            selections.push(selection);
        }
        selections.extend(remainder);
    }
    selections.extend(read_set.edge_types.iter().cloned().map(Selection::Edges));
    selections
}

//! The nodes that validate one view: its source, those of what its shapes read, its check, and the sender of its records.

use std::sync::Arc;

use plimsoll_contract::{Digest, JobError, Period};
use plimsoll_quality::binding::Binding;
use plimsoll_rdf::Source as Text;
use plimsoll_records::Connection;
use plimsoll_runtime::{Expansion, Handler};
use plimsoll_shacl::{Dialect, Shapes, ShapesBuilder};
use serde_json::{Value, json};

use crate::catalog::{Catalog, Question};
use crate::instances::Typing;
use crate::needs::Needs;
use crate::records::{Sender, Streams};
use crate::source::Source;
use crate::view::{Selection, Spaces, View, ViewId};

pub(crate) fn compile(text: Text<'_>, dialect: Dialect) -> Result<Arc<Shapes>, String> {
    let mut builder = ShapesBuilder::new();
    builder
        .dialect(dialect)
        .read(text)
        .map_err(|error| error.to_string())?;
    let shapes = builder.build().map_err(|error| error.to_string())?;
    shapes.rule_info().map_err(|error| error.to_string())?;
    Ok(Arc::new(shapes))
}

/// How instances are read.
#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) connection: Connection,
    pub(crate) typing: Typing,
    pub(crate) reload_every: Period,
    /// Of each source.
    pub(crate) trigger: Value,
}

pub(crate) struct Validation {
    pub(crate) view: ViewId,
    /// `None` leaves it to the view.
    pub(crate) is_edge: Option<bool>,
    pub(crate) spaces: Spaces,
    pub(crate) filter: Option<Value>,
    /// Or why there are none.
    pub(crate) shapes: Result<Arc<Shapes>, String>,
    /// With what is known before the datasets are.
    pub(crate) binding: Binding,
    /// `None` keeps the records in the store.
    pub(crate) streams: Option<Streams>,
}

/// A node that is yet to be added.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) keys: Value,
}

#[derive(Clone, Default)]
pub(crate) struct Nodes {
    pub(crate) all: Vec<Node>,
    pub(crate) warnings: Vec<String>,
    /// The views that are checked, whose versions count for the shapes of others too.
    pub(crate) views: Vec<ViewId>,
    sources: Vec<(Selection, String)>,
    /// Set where the nodes of many projects share an account, so that a name must say all that it stands for.
    pub(crate) are_transient: bool,
}

pub(crate) fn sender_of(check: &str) -> String {
    format!("{check}_records")
}

impl Nodes {
    /// The name as it is if that is free. `identity` tells apart those that would share it.
    pub(crate) fn name(&self, wanted: &str, identity: &Value) -> String {
        let wanted = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        match self.are_transient || self.all.iter().any(|own| own.name == wanted) {
            true => format!(
                "{wanted}_{:.12}",
                Digest::of([identity.to_string()]).as_str()
            ),
            false => wanted,
        }
    }

    fn source(&mut self, reading: &Reading, selection: &Selection) -> String {
        if let Some((_, name)) = self.sources.iter().find(|(own, _)| own == selection) {
            return name.clone();
        }
        let (wanted, has_filter) = match selection {
            Selection::View {
                view,
                spaces: Spaces::Except(_),
                ..
            } => (format!("{}_elsewhere", view.external_id), false),
            Selection::View { view, filter, .. } => (view.external_id.clone(), filter.is_some()),
            Selection::Edges(kind) => (format!("{}_edges", kind.external_id), false),
        };
        // An instance can stop matching a filter unseen.
        let (name, reload_every) = (
            self.name(&wanted, &json!(selection)),
            if has_filter {
                Period::default()
            } else {
                reading.reload_every
            },
        );
        let source = Source {
            connection: reading.connection.clone(),
            selection: selection.clone(),
            typing: reading.typing,
            reload_every,
        };
        self.all.push(Node {
            name: name.clone(),
            kind: "source",
            handler: Arc::new(source),
            keys: json!({ "trigger": reading.trigger }),
        });
        self.sources.push((selection.clone(), name.clone()));
        name
    }

    /// Returns the names of their checks. `purpose` tells apart the checks of one view and rule set.
    pub(crate) fn validate(
        &mut self,
        reading: &Reading,
        all: Vec<Validation>,
        purpose: &str,
        catalog: &mut Catalog,
        namespace: &str,
    ) -> Result<Vec<String>, JobError> {
        self.views.extend(all.iter().map(|own| own.view.clone()));
        let (configured, mut own, mut writers) = (
            self.views.clone(),
            Vec::new(),
            Vec::<(Value, Spaces, String)>::new(),
        );
        for Validation {
            view: id,
            is_edge,
            spaces,
            filter,
            ..
        } in &all
        {
            let view: Option<View> = catalog.get(Question::View(id.clone()))?;
            let is_edge = is_edge.unwrap_or(view.as_ref().is_some_and(View::is_for_edges));
            let selection = Selection::View {
                view: id.clone(),
                is_edge,
                spaces: spaces.clone(),
                filter: filter.clone(),
            };
            own.push((self.source(reading, &selection), selection, view));
        }
        let mut checks = Vec::new();
        for (
            Validation {
                view: id,
                spaces,
                shapes,
                mut binding,
                streams,
                ..
            },
            (dataset, selection, view),
        ) in all.into_iter().zip(&own)
        {
            let usable = view
                .as_ref()
                .ok_or_else(|| {
                    format!("CDF has no view {id}, or does not show it to these credentials")
                })
                .and_then(|view| Ok((view, shapes?)));
            let needs = usable
                .as_ref()
                .map_or(Ok(Needs::default()), |(view, shapes)| {
                    Needs::of(shapes, &[View::clone(view)], &configured, catalog)
                })?;
            binding.datasets = vec![(dataset.clone(), Some(id.vocabulary()))];
            for other in &needs.views {
                // A view that is checked too is not loaded twice.
                let mut loaded = own
                    .iter()
                    .map(|own| &own.1)
                    .filter(|own| own.view() == Some(&other.id));
                let within = if other.id == id {
                    Some(selection)
                } else {
                    loaded.next()
                };
                let within = within
                    .cloned()
                    .unwrap_or_else(|| Selection::of(&other.id, other.is_for_edges(), Spaces::All));
                for part in [
                    Some(within.clone()).filter(|own| own != selection),
                    within.elsewhere(),
                ]
                .into_iter()
                .flatten()
                {
                    binding
                        .datasets
                        .push((self.source(reading, &part), Some(other.id.vocabulary())));
                }
            }
            for kind in needs.edge_types {
                binding
                    .datasets
                    .push((self.source(reading, &Selection::Edges(kind)), None));
            }
            (binding.class, binding.is_edge, binding.inverses) =
                (Some(id.class()), selection.kind() == "edge", needs.inverses);
            let identity = json!([
                selection,
                purpose,
                binding.recording.rule_set_id,
                binding.recording.stream_id,
                binding.product.as_ref().map(|own| &own.0)
            ]);
            let name = self.name(&format!("{}_quality", id.external_id), &identity);
            self.warnings.extend(
                needs
                    .warnings
                    .iter()
                    .map(|warning| format!("{name}: {warning}")),
            );
            let ids = json!([id.class(), binding.recording.rule_set_id]);
            if let Some((.., other)) = writers
                .iter()
                .find(|own| own.0 == ids && own.1.overlaps(&spaces))
            {
                let cause = format!(
                    "{other} and {name} would replace each other's records; give them different `rule_set_id`s"
                );
                self.warnings.push(cause);
            }
            writers.push((ids, spaces, name.clone()));
            binding.view = id.external_id;
            self.check(
                &name,
                binding,
                usable.map(|(_, shapes)| shapes),
                streams.map(|own| (own, &reading.connection)),
                namespace,
            )?;
            checks.push(name);
        }
        Ok(checks)
    }

    /// One that cannot run is paused for that reason, so that the rest of the estate goes on and its gates stay shut.
    pub(crate) fn check(
        &mut self,
        name: &str,
        mut binding: Binding,
        shapes: Result<Arc<Shapes>, String>,
        streams: Option<(Streams, &Connection)>,
        namespace: &str,
    ) -> Result<(), JobError> {
        let handler = shapes
            .and_then(|shapes| binding.clone().check(shapes, namespace))
            .or_else(|fault| {
                if self.are_transient {
                    return Err(fault);
                }
                binding.fault = Some(fault);
                binding.check(compile(Text::turtle("", ""), Dialect::Cognite)?, namespace)
            });
        self.all.push(Node {
            name: name.into(),
            kind: "check",
            handler: handler.map_err(JobError::permanent)?,
            keys: json!({}),
        });
        if let Some((streams, connection)) = streams {
            let sender = Sender {
                connection: connection.clone(),
                check: name.into(),
                streams,
            };
            self.all.push(Node {
                name: sender_of(name),
                kind: "destination",
                handler: Arc::new(sender),
                keys: json!({}),
            });
        }
        Ok(())
    }

    pub(crate) fn add_to(&self, expansion: &mut Expansion<'_>) {
        self.all.iter().for_each(|node| {
            expansion.add(&node.name, node.kind, Arc::clone(&node.handler), &node.keys)
        });
        self.warnings
            .iter()
            .for_each(|warning| expansion.warn(warning));
    }
}

//! [`Shapes`], the crate's main type.
//!
//! This file has the type and its accessors. Its other methods are in the module for their job:
//! `validate`, `infer`, `inspect`, `reach`, `footprint` and `declaration`.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use plimsoll_rdf::{MemoryGraph, Source};

use crate::load::{ShapesGraph, blank_scope};
use crate::model::{Const, Constants, InferenceRule, Shape, ShapeId};
use crate::sparql::Function;
use crate::{Diagnostic, Error, Prefixes, ShapesBuilder};

/// Compiled shapes. Compile them once, and validate any number of graphs from any number of
/// threads.
#[derive(Debug)]
pub struct Shapes {
    pub(crate) shapes_graph: ShapesGraph,
    pub(crate) constants: Constants,
    /// Every shape, indexed by [`ShapeId`].
    pub(crate) shapes: Vec<Shape>,
    /// The shapes that have targets. Validation starts at these.
    pub(crate) root_shapes: Vec<ShapeId>,
    /// The properties that each class allows under `sh:closed sh:ByTypes`.
    pub(crate) properties_by_class: HashMap<Const, Vec<Const>>,
    /// The `sh:SPARQLFunction`s that some query or node expression calls.
    pub(crate) functions: Vec<Function>,
    /// The number of SPARQL-based targets in all shapes.
    pub(crate) query_target_count: usize,
    /// The inference rules in the order in which they run, or the error in one of them. The error
    /// is kept for later, because shapes with an ill-formed inference rule can still validate.
    pub(crate) inference_rules: Result<Vec<InferenceRule>, Box<Diagnostic>>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Shapes {
    /// Compiles one document. Use a [`ShapesBuilder`] for several documents, or to set options.
    ///
    /// # Errors
    /// Fails if the document cannot be read, or if a shape is ill-formed.
    pub fn read(source: Source<'_>) -> Result<Self, Error> {
        let mut builder = ShapesBuilder::new();
        builder.read(source)?;
        builder.build()
    }

    /// Returns what looks like a mistake in the shapes, but does not make their meaning unclear.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Returns the prefixes that the documents declare.
    pub fn prefixes(&self) -> &Prefixes {
        &self.shapes_graph.prefixes
    }

    /// Returns the shapes graph.
    pub fn graph(&self) -> &MemoryGraph {
        &self.shapes_graph.graph
    }

    /// Returns the files that were read, including imported ones.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.shapes_graph
            .documents
            .iter()
            .filter_map(|document| document.path.as_ref())
    }

    /// Returns a source that reads a file as data. If shapes were read from the same file, its
    /// blank nodes get the same labels in the data graph as in the shapes graph.
    pub fn data_source(&self, path: impl AsRef<Path>) -> Source<'static> {
        match self.shapes_graph.document_index(path.as_ref()) {
            Some(index) => Source::file(path).with_blank_scope(blank_scope(index)),
            None => Source::file(path),
        }
    }

    pub(crate) fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0]
    }
}

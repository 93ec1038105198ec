//! Gathers the documents of a shapes graph.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_rdf::vocab::{rdf, xsd};
use plimsoll_rdf::{GraphBuilder, Imports, MemoryGraph, Source, Term, TermRef, Triple};

use crate::sparql::NativeFunction;
use crate::vocab::SH;
use crate::{Diagnostic, Error, Prefixes, Shapes, compile};

/// Compiles several documents into one set of [`Shapes`].
#[derive(Debug, Default)]
pub struct ShapesBuilder {
    graph: GraphBuilder,
    documents: Vec<Document>,
    places: HashMap<Triple, Place>,
    imports: Imports,
    functions: HashMap<String, NativeFunction>,
    dialect: Dialect,
}

/// How shapes are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// As the standards say.
    #[default]
    Standard,
    /// As `cognite-data-quality` does. `?v p:x $this . FILTER NOT EXISTS { ?v a T }` also matches where there is no
    /// `?v`, and a `dqs:` constraint's property is in its class's namespace, whatever its own.
    Cognite,
    /// The same, with no `dqs:` constraints, for a batch that is too small a part of the data to judge them on.
    CogniteBatch,
}

#[derive(Debug)]
pub(crate) struct Document {
    name: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) prefixes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    document: usize,
    line: u32,
}

impl ShapesBuilder {
    /// A builder with no documents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a document. A file that was added before is skipped.
    ///
    /// # Errors
    /// If it cannot be read or parsed.
    pub fn read(&mut self, source: Source<'_>) -> Result<&mut Self, Error> {
        let (name, path) = (
            source.name().to_owned(),
            source.path().and_then(|path| path.canonicalize().ok()),
        );
        if path.is_some() && self.documents.iter().any(|document| document.path == path) {
            return Ok(self);
        }
        let (document, start) = (self.documents.len(), self.graph.triples().len());
        let read = self
            .graph
            .read(source.with_lines().with_blank_scope(document + 1))?;
        for (&triple, &line) in self.graph.triples()[start..].iter().zip(&read.lines) {
            self.places
                .entry(triple)
                .or_insert(Place { document, line });
        }
        self.imports.note(&name, path.as_deref(), &read);
        self.documents.push(Document {
            name,
            path,
            prefixes: read.prefixes,
        });
        Ok(self)
    }

    /// Looks for `owl:imports` in this folder, as well as beside the file that imports them.
    pub fn search(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.imports.search(folder);
        self
    }

    /// Reads the shapes in this dialect.
    pub fn dialect(&mut self, dialect: Dialect) -> &mut Self {
        self.dialect = dialect;
        self
    }

    /// Lets queries and node expressions call `function` by an IRI.
    ///
    /// It returns `Ok(None)` where its arguments give no value, which makes a filter false, and `Err` to end the
    /// validation with an error. It is not called with an unbound argument.
    pub fn function(
        &mut self,
        iri: &str,
        function: impl Fn(&[TermRef<'_>]) -> Result<Option<Term>, String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.functions
            .insert(iri.into(), NativeFunction(Arc::new(function)));
        self
    }

    /// Reads the imports that local files have, and compiles the shapes.
    ///
    /// # Errors
    /// If one is ill-formed, or asks for something that is not supported.
    pub fn build(mut self) -> Result<Shapes, Error> {
        while let Some(file) = self.imports.next_file()? {
            self.read(Source::file(file))?;
        }
        let missing = self
            .imports
            .missing()
            .map(|(file, message)| Diagnostic {
                file: file.into(),
                line: None,
                message,
            })
            .collect();
        let mut prefixes = Prefixes::default();
        for (prefix, namespace) in self
            .documents
            .iter()
            .flat_map(|document| &document.prefixes)
        {
            prefixes.declare(prefix, namespace);
        }
        for (prefix, namespace) in [("sh", SH), ("xsd", xsd::NAMESPACE), ("rdf", rdf::NAMESPACE)] {
            prefixes.declare(prefix, namespace);
        }
        compile::compile(
            ShapesGraph {
                graph: self.graph.build(),
                documents: self.documents,
                places: self.places,
                prefixes,
            },
            &self.functions,
            self.dialect,
            missing,
        )
    }
}

/// The shapes as written, and where each triple stands.
#[derive(Debug)]
pub(crate) struct ShapesGraph {
    pub(crate) graph: MemoryGraph,
    pub(crate) documents: Vec<Document>,
    pub(crate) prefixes: Prefixes,
    places: HashMap<Triple, Place>,
}

impl ShapesGraph {
    pub(crate) fn document_at(&self, path: &Path) -> Option<usize> {
        let path = path.canonicalize().ok()?;
        self.documents
            .iter()
            .position(|document| document.path.as_ref() == Some(&path))
    }

    pub(crate) fn document_of(&self, triple: Triple) -> Option<&Document> {
        self.place(triple)
            .map(|place| &self.documents[place.document])
    }

    pub(crate) fn place(&self, triple: Triple) -> Option<Place> {
        self.places.get(&triple).copied()
    }

    pub(crate) fn diagnostic(&self, triple: Triple, message: String) -> Diagnostic {
        let place = self.place(triple);
        Diagnostic {
            file: place
                .map(|place| self.documents[place.document].name.clone())
                .unwrap_or_default(),
            line: place.map(|place| place.line).filter(|&line| line > 0),
            message,
        }
    }
}

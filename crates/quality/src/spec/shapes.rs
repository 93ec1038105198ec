//! Loads files of SHACL shapes for a node, and digests what they say.

use std::path::{Path, PathBuf};

use plimsoll_contract::Digest;
use plimsoll_handler::{ProjectError, Setup};
use plimsoll_rdf::Source;
use plimsoll_shacl::{RuleInfo, Shapes, ShapesBuilder};

/// Compiles the files into one set of shapes, and has the project watch them and their imports.
///
/// An error is reported at the node's `option`.
pub(crate) fn load_shapes(
    setup: &Setup<'_>,
    option: &str,
    files: &[PathBuf],
) -> Result<(Shapes, RuleInfo), ProjectError> {
    let at_option = |error| setup.error(option, error);
    let mut builder = ShapesBuilder::new();
    for file in files {
        builder.read(rdf_source(setup, file)).map_err(at_option)?;
    }
    let shapes = builder.build().map_err(at_option)?;
    for file in shapes.files() {
        setup.watch(file);
    }
    let rules = shapes.rule_info().map_err(at_option)?;
    Ok((shapes, rules))
}

/// Returns a digest of the shapes, followed by `more`.
///
/// It covers the triples and prefixes as parsed, so that editing a comment reruns nothing.
pub(crate) fn shapes_digest(shapes: &Shapes, more: impl IntoIterator<Item = String>) -> Digest {
    let graph = shapes.graph();
    let term_ids = graph.triples([None; 3]).into_iter().flatten();
    let terms = term_ids.map(|id| graph.dictionary().term(id).to_string());
    let prefixes = shapes
        .prefixes()
        .iter()
        .map(|(prefix, namespace)| format!("{prefix}: {namespace}"));
    Digest::from_parts(terms.chain(prefixes).chain(more))
}

/// Returns a file of the project as input for the RDF parser.
pub(super) fn rdf_source(setup: &Setup<'_>, file: &Path) -> Source<'static> {
    match setup.read(file) {
        Ok(content) => Source::file(file).with_content(content),
        // The parser tries the file itself, and reports why it cannot be read.
        Err(_) => Source::file(file),
    }
}

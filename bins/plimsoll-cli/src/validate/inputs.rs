//! The files that `validate` reads.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plimsoll::rdf::{Format, GraphBuilder, MemoryGraph, Source, file_iri};
use plimsoll::shacl::{Prefixes, Shapes, ShapesBuilder};

use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// RDF files, gzipped or not; `-` is standard input
    #[arg(default_value = "-")]
    data: Vec<PathBuf>,
    /// A file of shapes; give it once for each
    #[arg(long, short, required = true, value_name = "FILE")]
    shapes: Vec<PathBuf>,
    /// The data's format, where neither its extension nor its first lines tell it
    #[arg(long, value_name = "FORMAT", value_parser = parse_format)]
    data_format: Option<Format>,
}

fn parse_format(name: &str) -> Result<Format, &'static str> {
    Format::from_name(name).ok_or("the formats are turtle, ntriples, trig, nquads, rdfxml and jsonld")
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn stdin() -> Source<'static> {
    Source::reader("standard input", io::stdin()).with_base(file_iri(Path::new("stdin")))
}

impl Inputs {
    /// The prefixes are those of the shapes, then of the data.
    pub(super) fn load(&self) -> Result<(Shapes, MemoryGraph, Prefixes)> {
        ensure!(
            self.data.iter().chain(&self.shapes).filter(|path| is_stdin(path)).count() < 2,
            "standard input can be read only once"
        );
        ensure!(
            !self.data.iter().any(|path| is_stdin(path)) || !io::IsTerminal::is_terminal(&io::stdin()),
            "name a data file, or pipe one in"
        );
        let mut builder = ShapesBuilder::new();
        for path in &self.shapes {
            builder.read(if is_stdin(path) { stdin() } else { Source::file(path) })?;
        }
        let shapes = builder.build()?;
        shapes.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));

        let (mut data, mut prefixes) = (GraphBuilder::new(), shapes.prefixes().clone());
        for path in &self.data {
            let source = if is_stdin(path) { stdin() } else { shapes.data_source(path) };
            let document = data.read(self.data_format.into_iter().fold(source, Source::with_format))?;
            document.prefixes.iter().for_each(|(prefix, namespace)| prefixes.declare(prefix, namespace));
        }
        Ok((shapes, data.build(), prefixes))
    }
}

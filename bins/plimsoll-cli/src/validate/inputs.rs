//! The files that `validate` and `infer` read.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plimsoll::rdf::{Format, GraphBuilder, Imports, MemoryGraph, Source, file_iri};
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
    /// A file that is read with the data, and whose own nodes are not validated
    #[arg(long, value_name = "FILE")]
    ontology: Vec<PathBuf>,
    /// A folder in which to look for owl:imports, as well as beside the file that has them
    #[arg(long, value_name = "FOLDER")]
    imports: Vec<PathBuf>,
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
            self.data.iter().chain(&self.shapes).chain(&self.ontology).filter(|path| is_stdin(path)).count()
                < 2,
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
        for folder in &self.imports {
            builder.search(folder);
        }
        let shapes = builder.build()?;
        shapes.warnings().iter().for_each(|warning| say(format_args!("warning: {warning}")));

        let (mut data, mut prefixes) = (GraphBuilder::new(), shapes.prefixes().clone());
        for path in &self.data {
            let source = if is_stdin(path) { stdin() } else { shapes.data_source(path) };
            let document = data.read(self.data_format.into_iter().fold(source, Source::with_format))?;
            document.prefixes.iter().for_each(|(prefix, namespace)| prefixes.declare(prefix, namespace));
        }
        self.read_ontologies(&shapes, &mut data)?;
        Ok((shapes, data.build(), prefixes))
    }

    fn read_ontologies(&self, shapes: &Shapes, data: &mut GraphBuilder) -> Result<()> {
        let (mut imports, mut named) = (Imports::default(), self.ontology.iter().cloned());
        self.imports.iter().for_each(|folder| imports.search(folder));
        while let Some(path) = named.next().map_or_else(|| imports.next_file(), |path| Ok(Some(path)))? {
            let source = if is_stdin(&path) { stdin() } else { shapes.data_source(&path) };
            let name = source.name().to_owned();
            imports.note(&name, Some(&path), &data.read(source.as_background())?);
        }
        let is_new =
            |(_, warning): &(&str, String)| shapes.warnings().iter().all(|said| said.message != *warning);
        imports
            .missing()
            .filter(is_new)
            .for_each(|(file, warning)| say(format_args!("warning: {file}: {warning}")));
        Ok(())
    }
}

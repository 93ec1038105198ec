//! The files that `validate` and `infer` read.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plimsoll::rdf::{Format, GraphBuilder, Imports, MemoryGraph, Source, Term, file_iri};
use plimsoll::shacl::{Prefixes, Shapes, ShapesBuilder};

use super::tables::{TableArgs, is_table};
use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// RDF files or tables (CSV, JSON, Parquet, Excel), gzipped or not; `-` is RDF on standard input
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
    #[command(flatten)]
    tables: TableArgs,
}

/// Each malformed row of a table is a node that fails this.
const WELL_FORMED: &str = r#"
    @prefix sh: <http://www.w3.org/ns/shacl#> .
    <urn:plimsoll:MalformedRow> sh:targetSubjectsOf <urn:plimsoll:malformed> ;
      sh:property [ sh:name "malformed row" ; sh:path <urn:plimsoll:malformed> ; sh:in () ; sh:message "The row cannot be read" ] ."#;

fn parse_format(name: &str) -> Result<Format, &'static str> {
    Format::from_name(name)
        .ok_or("the formats are turtle, ntriples, trig, nquads, rdfxml and jsonld")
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
            self.data
                .iter()
                .chain(&self.shapes)
                .chain(&self.ontology)
                .filter(|path| is_stdin(path))
                .count()
                < 2,
            "standard input can be read only once"
        );
        ensure!(
            !self.data.iter().any(|path| is_stdin(path))
                || !io::IsTerminal::is_terminal(&io::stdin()),
            "name a data file, or pipe one in"
        );
        let mut piped = Vec::new();
        if self.shapes.iter().any(|path| is_stdin(path)) {
            io::Read::read_to_end(&mut io::stdin(), &mut piped)?;
        }
        let mut shapes = self.read_shapes(&piped, None)?;
        shapes
            .warnings()
            .iter()
            .for_each(|warning| say(format_args!("warning: {warning}")));

        let (mut data, mut prefixes) = (GraphBuilder::new(), shapes.prefixes().clone());
        let (tables, graphs): (Vec<_>, Vec<_>) = self
            .data
            .iter()
            .partition(|path| self.data_format.is_none() && is_table(path));
        let flaws = self.tables.read(&tables, &shapes, &mut data)?;
        for flaw in &flaws {
            let (row, cause) = (
                format!("{}#line={}", file_iri(Path::new(&flaw.file)), flaw.line),
                format!("{}: {}", flaw.place(), flaw.cause),
            );
            data.insert([
                Term::Iri(&row),
                Term::Iri("urn:plimsoll:malformed"),
                Term::string(&cause),
            ]);
        }
        if !flaws.is_empty() {
            shapes = self.read_shapes(&piped, Some(WELL_FORMED))?;
        }
        for path in graphs {
            let source = if is_stdin(path) {
                stdin()
            } else {
                shapes.data_source(path)
            };
            let document = data.read(
                self.data_format
                    .into_iter()
                    .fold(source, Source::with_format),
            )?;
            document
                .prefixes
                .iter()
                .for_each(|(prefix, namespace)| prefixes.declare(prefix, namespace));
        }
        self.read_ontologies(&shapes, &mut data)?;
        Ok((shapes, data.build(), prefixes))
    }

    /// `piped` is standard input.
    fn read_shapes(&self, piped: &[u8], more: Option<&str>) -> Result<Shapes> {
        let mut builder = ShapesBuilder::new();
        for path in &self.shapes {
            builder.read(if is_stdin(path) {
                stdin().with_content(piped.into())
            } else {
                Source::file(path)
            })?;
        }
        more.map(|text| builder.read(Source::turtle("malformed rows", text)))
            .transpose()?;
        for folder in &self.imports {
            builder.search(folder);
        }
        Ok(builder.build()?)
    }

    fn read_ontologies(&self, shapes: &Shapes, data: &mut GraphBuilder) -> Result<()> {
        let (mut imports, mut named) = (Imports::default(), self.ontology.iter().cloned());
        self.imports
            .iter()
            .for_each(|folder| imports.search(folder));
        while let Some(path) = named
            .next()
            .map_or_else(|| imports.next_file(), |path| Ok(Some(path)))?
        {
            let source = if is_stdin(&path) {
                stdin()
            } else {
                shapes.data_source(&path)
            };
            let name = source.name().to_owned();
            imports.note(&name, Some(&path), &data.read(source.as_background())?);
        }
        let is_new = |(_, warning): &(&str, String)| {
            shapes
                .warnings()
                .iter()
                .all(|said| said.message != *warning)
        };
        imports
            .missing()
            .filter(is_new)
            .for_each(|(file, warning)| say(format_args!("warning: {file}: {warning}")));
        Ok(())
    }
}

//! Resolves `owl:imports` from local files. Nothing is ever fetched.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::source::path_of;
use crate::{Document, Format, GraphBuilder, ReadError, Source};

/// A file beside the importer may be bulk data, so a larger one is not searched. Its folder can be named instead.
const MAX_NEIGHBOUR_BYTES: u64 = 16 << 20;

/// The imports of the documents read so far.
///
/// An import is met by a document already read, by the file that a relative or `file:` IRI names, or by a file
/// that declares that ontology and lies beside the importer or in a folder to [`search`](Self::search).
#[derive(Debug, Default)]
pub struct Imports {
    folders: Vec<PathBuf>,
    /// Each with the name and path of its importer.
    waiting: VecDeque<(String, String, Option<PathBuf>)>,
    met: BTreeSet<String>,
    read: BTreeSet<PathBuf>,
    /// By folder: the ontologies that its files declare.
    catalogs: BTreeMap<PathBuf, Vec<(String, PathBuf)>>,
    missing: Vec<(String, String)>,
}

impl Imports {
    /// Looks in this folder too.
    pub fn search(&mut self, folder: impl Into<PathBuf>) {
        self.folders.push(folder.into());
    }

    /// Notes what a document declares and imports.
    pub fn note(&mut self, name: &str, path: Option<&Path>, document: &Document) {
        self.read
            .extend(path.and_then(|path| path.canonicalize().ok()));
        self.met
            .extend(document.ontologies.iter().map(|iri| stem(iri).into()));
        self.waiting.extend(
            document
                .imports
                .iter()
                .map(|iri| (iri.clone(), name.into(), path.map(Into::into))),
        );
    }

    /// The next file to read, and then to [`note`](Self::note).
    ///
    /// # Errors
    /// If several files in one folder declare the ontology, or a folder to search cannot be read.
    pub fn next_file(&mut self) -> Result<Option<PathBuf>, ReadError> {
        while let Some((iri, name, importer)) = self.waiting.pop_front() {
            if self.met.insert(stem(&iri).into()) {
                match self.locate(&iri, &name, importer.as_deref())? {
                    Some(file)
                        if file
                            .canonicalize()
                            .is_ok_and(|file| self.read.contains(&file)) => {}
                    Some(file) => return Ok(Some(file)),
                    None => self.missing.push((name, iri)),
                }
            }
        }
        Ok(None)
    }

    /// For each import that no file met: the name of its importer, and a warning.
    pub fn missing(&self) -> impl Iterator<Item = (&str, String)> {
        self.missing.iter().map(|(name, iri)| {
            (
                name.as_str(),
                format!("owl:imports <{iri}> is in no local file, so it is left out"),
            )
        })
    }

    fn locate(
        &mut self,
        iri: &str,
        name: &str,
        importer: Option<&Path>,
    ) -> Result<Option<PathBuf>, ReadError> {
        if let Some(file) = path_of(iri).filter(|file| file.is_file()) {
            return Ok(Some(file));
        }
        let beside = importer
            .and_then(Path::parent)
            .map(|folder| Path::new(".").join(folder));
        for (folder, is_named) in self
            .folders
            .iter()
            .map(|folder| (folder.clone(), true))
            .chain(beside.map(|folder| (folder, false)))
        {
            if !self.catalogs.contains_key(&folder) {
                let catalog = catalog(&folder, is_named, &self.read);
                let unreadable = |error: std::io::Error| ReadError {
                    name: folder.display().to_string(),
                    line: None,
                    cause: error.to_string(),
                };
                self.catalogs.insert(
                    folder.clone(),
                    if is_named {
                        catalog.map_err(unreadable)?
                    } else {
                        catalog.unwrap_or_default()
                    },
                );
            }
            let mut files = self.catalogs[&folder]
                .iter()
                .filter(|(declared, _)| declared == stem(iri))
                .map(|(_, file)| file);
            match (files.next(), files.next()) {
                (Some(one), Some(other)) => {
                    let cause = format!(
                        "owl:imports <{iri}> could be {} or {}; name the right one as an input",
                        one.display(),
                        other.display()
                    );
                    return Err(ReadError {
                        name: name.into(),
                        line: None,
                        cause,
                    });
                }
                (Some(file), None) => return Ok(Some(file.clone())),
                (None, _) => {}
            }
        }
        Ok(None)
    }
}

/// An ontology is named with and without the `#` or `/` of its namespace.
fn stem(iri: &str) -> &str {
    iri.trim_end_matches(['#', '/'])
}

fn catalog(
    folder: &Path,
    is_named: bool,
    read: &BTreeSet<PathBuf>,
) -> std::io::Result<Vec<(String, PathBuf)>> {
    let mut catalog = BTreeSet::new();
    for entry in folder.read_dir()? {
        let file = entry?.path();
        let is_rdf = Format::from_path(&file).is_some()
            || file.extension().is_some_and(|extension| extension == "owl");
        if is_rdf
            && file.is_file()
            && !read.contains(&file.canonicalize()?)
            && (is_named || may_declare(&file))
        {
            // A file that does not parse declares nothing, and the import is then reported as missing.
            let document = GraphBuilder::new()
                .read(Source::file(&file))
                .unwrap_or_default();
            catalog.extend(
                document
                    .ontologies
                    .iter()
                    .map(|iri| (stem(iri).to_owned(), file.clone())),
            );
        }
    }
    Ok(catalog.into_iter().collect())
}

fn may_declare(file: &Path) -> bool {
    let mut text = Vec::new();
    let is_small = file
        .metadata()
        .is_ok_and(|metadata| metadata.len() <= MAX_NEIGHBOUR_BYTES);
    is_small
        && File::open(file)
            .and_then(|mut file| file.read_to_end(&mut text))
            .is_ok()
        && memchr::memmem::find(&text, b"Ontology").is_some()
}

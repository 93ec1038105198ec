//! Resolves `owl:imports` from local files. Nothing is ever fetched.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::DocumentError;
use super::source::file_path;
use crate::{Document, Format, GraphBuilder, ReadError, Source};

/// A file beside the importer may be bulk data, so a larger one is not searched unless its folder
/// is given to [`Imports::search`].
const MAX_NEIGHBOUR_BYTES: u64 = 16 << 20;

/// Finds the files that the documents read so far import.
///
/// An import is satisfied by the first of these:
///
/// 1. a document that has already been read;
/// 2. the file that a relative or `file:` IRI names;
/// 3. a file that declares the ontology, in a folder given to [`search`](Self::search);
/// 4. a file that declares the ontology, beside the importing document.
#[derive(Debug, Default)]
pub struct Imports {
    search_folders: Vec<PathBuf>,
    pending: VecDeque<Import>,
    /// The normalized IRIs of the ontologies that have been read or looked for.
    seen_ontologies: BTreeSet<String>,
    /// The canonical paths of the documents that have been read.
    read_files: BTreeSet<PathBuf>,
    /// The catalog of each folder that has been searched.
    catalogs: BTreeMap<PathBuf, Catalog>,
    missing: Vec<Import>,
}

/// One `owl:imports` statement.
#[derive(Debug)]
struct Import {
    iri: String,
    importer_name: String,
    importer_path: Option<PathBuf>,
}

/// The ontologies that the files of one folder declare: each normalized IRI, with its file.
type Catalog = BTreeSet<(String, PathBuf)>;

/// Why a folder is searched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FolderRole {
    /// The user named it. Every RDF file in it is parsed, and it must be readable.
    Named,
    /// The importer is in it. Only likely files are parsed, and it may be unreadable.
    BesideImporter,
}

impl Imports {
    /// Adds a folder in which to look for imported ontologies.
    pub fn search(&mut self, folder: impl Into<PathBuf>) {
        self.search_folders.push(folder.into());
    }

    /// Records what a document that has been read declares and imports.
    pub fn note(&mut self, name: &str, path: Option<&Path>, document: &Document) {
        // A path that cannot be resolved is not on disk, so no search can find it again.
        if let Some(path) = path
            && let Ok(canonical) = path.canonicalize()
        {
            self.read_files.insert(canonical);
        }
        for iri in &document.ontologies {
            self.seen_ontologies.insert(normalize(iri).into());
        }
        for iri in &document.imports {
            self.pending.push_back(Import {
                iri: iri.clone(),
                importer_name: name.into(),
                importer_path: path.map(Into::into),
            });
        }
    }

    /// Returns the next imported file. The caller reads it, and passes it to [`note`](Self::note).
    ///
    /// # Errors
    /// Fails if several files in one folder declare the ontology, or if a folder given to
    /// [`search`](Self::search) cannot be read.
    pub fn next_file(&mut self) -> Result<Option<PathBuf>, ReadError> {
        while let Some(import) = self.pending.pop_front() {
            let is_new = self.seen_ontologies.insert(normalize(&import.iri).into());
            if !is_new {
                continue;
            }
            let Some(file) = self.locate(&import)? else {
                self.missing.push(import);
                continue;
            };
            let is_read = file
                .canonicalize()
                .is_ok_and(|file| self.read_files.contains(&file));
            if !is_read {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// Returns the importer's name and a warning for each import that no file satisfied.
    pub fn missing(&self) -> impl Iterator<Item = (&str, String)> {
        self.missing.iter().map(|import| {
            let iri = &import.iri;
            let warning = format!("owl:imports <{iri}> is in no local file, so it is left out");
            (import.importer_name.as_str(), warning)
        })
    }

    fn locate(&mut self, import: &Import) -> Result<Option<PathBuf>, ReadError> {
        if let Some(file) = file_path(&import.iri)
            && file.is_file()
        {
            return Ok(Some(file));
        }
        for folder in self.search_folders.clone() {
            let catalog = self.catalog(folder, FolderRole::Named)?;
            if let Some(file) = find_in_catalog(catalog, import)? {
                return Ok(Some(file));
            }
        }
        let Some(parent) = import.importer_path.as_deref().and_then(Path::parent) else {
            return Ok(None);
        };
        // The parent of a bare file name is the empty path, which cannot be listed.
        let folder = Path::new(".").join(parent);
        find_in_catalog(self.catalog(folder, FolderRole::BesideImporter)?, import)
    }

    /// Returns a folder's catalog, which is built when it is first needed.
    fn catalog(&mut self, folder: PathBuf, role: FolderRole) -> Result<&Catalog, ReadError> {
        let entry = match self.catalogs.entry(folder) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let folder = entry.key();
        let catalog = match build_catalog(folder, role, &self.read_files) {
            Ok(catalog) => catalog,
            Err(_) if role == FolderRole::BesideImporter => Catalog::new(),
            Err(error) => {
                return Err(DocumentError::from(error).in_document(folder.display().to_string()));
            }
        };
        Ok(entry.insert(catalog))
    }
}

fn find_in_catalog(catalog: &Catalog, import: &Import) -> Result<Option<PathBuf>, ReadError> {
    let mut files = catalog
        .iter()
        .filter(|(declared, _)| declared == normalize(&import.iri))
        .map(|(_, file)| file);
    let Some(file) = files.next() else {
        return Ok(None);
    };
    if let Some(other_file) = files.next() {
        let cause = format!(
            "owl:imports <{}> could be {} or {}; name the right one as an input",
            import.iri,
            file.display(),
            other_file.display()
        );
        return Err(DocumentError::new(cause).in_document(import.importer_name.clone()));
    }
    Ok(Some(file.clone()))
}

/// Drops a trailing `#` or `/`, since people name an ontology both with and without it.
fn normalize(iri: &str) -> &str {
    iri.trim_end_matches(['#', '/'])
}

fn build_catalog(
    folder: &Path,
    role: FolderRole,
    read_files: &BTreeSet<PathBuf>,
) -> io::Result<Catalog> {
    let mut catalog = Catalog::new();
    for entry in folder.read_dir()? {
        let file = entry?.path();
        let is_rdf = Format::from_path(&file).is_some()
            || file.extension().is_some_and(|extension| extension == "owl");
        if !is_rdf || !file.is_file() || read_files.contains(&file.canonicalize()?) {
            continue;
        }
        if role == FolderRole::BesideImporter && !may_declare_ontology(&file) {
            continue;
        }
        // A file that does not parse declares nothing, and the import is then reported as missing.
        let Ok(document) = GraphBuilder::new().read(Source::file(&file)) else {
            continue;
        };
        for iri in &document.ontologies {
            catalog.insert((normalize(iri).to_owned(), file.clone()));
        }
    }
    Ok(catalog)
}

/// Returns whether a file is small and has the word `Ontology`, and so is worth parsing.
fn may_declare_ontology(file: &Path) -> bool {
    let is_small = file
        .metadata()
        .is_ok_and(|metadata| metadata.len() <= MAX_NEIGHBOUR_BYTES);
    is_small && fs::read(file).is_ok_and(|text| memchr::memmem::find(&text, b"Ontology").is_some())
}

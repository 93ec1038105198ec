//! Everything that a project was made from. A child process makes the same project from it, whatever has been edited.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use plimsoll_contract::{MalformedRow, Redactor};
use plimsoll_handler::host::ProjectFiles;
use plimsoll_handler::host::yaml::{Variables, Yaml};
use plimsoll_handler::{Stamp, decode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ProjectError;

const MAX_BYTES: u64 = 16 << 20;
const MAX_NAMED_BYTES: u64 = 256 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) file: PathBuf,
    pub(crate) text: String,
    pub(crate) variables: BTreeMap<String, String>,
    files: BTreeMap<PathBuf, Content>,
    #[serde(skip)]
    redactor: OnceLock<Redactor>,
}

/// Serialised with a character for each byte, which keeps ASCII as it is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Content(Arc<[u8]>);

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(text.chars().map(|c| c as u8).collect())
    }
}

impl From<Content> for String {
    fn from(content: Content) -> Self {
        content.0.iter().copied().map(char::from).collect()
    }
}

impl Snapshot {
    pub(crate) fn of(file: &Path, text: &str, gatherer: &Gatherer) -> Self {
        Self {
            file: file.into(),
            text: text.into(),
            redactor: OnceLock::new(),
            ..gatherer.snapshot.take()
        }
    }

    /// The text, with `${NAME}` for the value of each variable that the project uses.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.redactor().redact(text)
    }

    /// Malformed rows are stored and shown as they were written, and a program may print a secret among its rows.
    pub(crate) fn redact_flaws(&self, flaws: &mut [MalformedRow]) {
        if self.variables.is_empty() {
            return;
        }
        let redactor = self.redactor();
        for flaw in flaws {
            // A key finds its row, unless it is all of a line that is no row.
            flaw.key = flaw.key.as_ref().map(|key| {
                let is_whole_line = key.trim() == flaw.text.trim();
                if is_whole_line {
                    redactor.redact(key)
                } else {
                    redactor.redact_credentials(key)
                }
            });
            flaw.text = redactor.redact(&flaw.text);
            flaw.cause = redactor.redact(&flaw.cause);
        }
    }

    fn redactor(&self) -> &Redactor {
        self.redactor
            .get_or_init(|| Redactor::for_variables(&self.variables))
    }
}

/// Each file as it was just before it was read.
pub(crate) type Stamps = BTreeMap<PathBuf, Option<Stamp>>;

/// Reads what a project asks for, once each, and keeps it.
#[derive(Default)]
pub(crate) struct Gatherer {
    pub(crate) snapshot: RefCell<Snapshot>,
    pub(crate) stamps: RefCell<Stamps>,
}

impl Gatherer {
    pub(crate) fn variable(&self, name: &str, variables: Variables<'_>) -> Option<String> {
        variables(name).inspect(|value| {
            drop(
                self.snapshot
                    .borrow_mut()
                    .variables
                    .insert(name.into(), value.clone()),
            )
        })
    }

    /// The names in a folder, in order. They are kept as if they were its content.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        if !self.snapshot.borrow().files.contains_key(folder) {
            self.watch(folder);
            let names = std::fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let names =
                Vec::from_iter(names.collect::<io::Result<std::collections::BTreeSet<_>>>()?)
                    .join("/");
            self.snapshot
                .borrow_mut()
                .files
                .insert(folder.into(), Content(names.as_bytes().into()));
        }
        Ok(String::from_utf8_lossy(&self.read(folder)?)
            .split('/')
            .map(String::from)
            .collect())
    }

    fn read_at_most(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.watch(path);
        let mut bytes = Vec::new();
        if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!(
                "the file is larger than {} MiB",
                limit >> 20
            )));
        }
        Ok(bytes)
    }

    pub(crate) fn read_text(&self, file: &Path) -> Result<String, ProjectError> {
        let error = |cause: io::Error| ProjectError::new(file, None, cause);
        decode(file, &self.read_at_most(file, MAX_BYTES).map_err(error)?)
    }
}

impl ProjectFiles for Gatherer {
    fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        if let Some(content) = self.snapshot.borrow().files.get(path) {
            return Ok(Arc::clone(&content.0));
        }
        let content: Arc<[u8]> = self.read_at_most(path, MAX_NAMED_BYTES)?.into();
        self.snapshot
            .borrow_mut()
            .files
            .insert(path.into(), Content(Arc::clone(&content)));
        Ok(content)
    }

    fn yaml_files(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for name in self.list(folder)? {
            let lowercase = name.to_lowercase();
            let is_yaml = lowercase.ends_with(".yaml") || lowercase.ends_with(".yml");
            if is_yaml && !name.starts_with('.') {
                paths.push(folder.join(name));
            }
        }
        Ok(paths)
    }

    fn replace(&self, path: &Path, content: &[u8]) {
        self.snapshot
            .borrow_mut()
            .files
            .insert(path.into(), Content(content.into()));
        self.stamps
            .borrow_mut()
            .insert(path.into(), Stamp::of(path));
    }

    fn watch(&self, path: &Path) {
        self.stamps
            .borrow_mut()
            .entry(path.into())
            .or_insert_with(|| Stamp::of(path));
    }

    fn used_variable(&self, name: &str) -> Option<String> {
        self.snapshot.borrow().variables.get(name).cloned()
    }
}

/// Reads any YAML file as a project file is read, except that a `${VARIABLE}` stays as it is.
///
/// # Errors
/// Fails if the file cannot be read, or does not fit `T`.
pub fn read_yaml<T: DeserializeOwned>(file: &Path) -> Result<T, ProjectError> {
    let text = Gatherer::default().read_text(file)?;
    Yaml::parse(&text, &|name| Some(format!("${{{name}}}")))
        .and_then(|yaml| yaml.read())
        .map_err(|error| error.in_file(file))
}

//! Everything that a project was made from. A child process makes the same project from it, whatever has been edited.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use plimsoll_contract::{MalformedRow, Redactor};
use serde::{Deserialize, Serialize};

use crate::yaml::Variables;
use crate::{ProjectError, Stamp};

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

    pub(crate) fn watch(&self, path: &Path) {
        self.stamps
            .borrow_mut()
            .entry(path.into())
            .or_insert_with(|| Stamp::of(path));
    }

    pub(crate) fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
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

    pub(crate) fn replace(&self, path: &Path, content: &[u8]) {
        self.snapshot
            .borrow_mut()
            .files
            .insert(path.into(), Content(content.into()));
        self.stamps
            .borrow_mut()
            .insert(path.into(), Stamp::of(path));
    }

    /// The names in a folder, in order. They are kept as if they were its content.
    pub(crate) fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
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
        let error = |cause: io::Error| ProjectError {
            file: file.into(),
            line: None,
            cause: cause.to_string(),
        };
        decode(file, &self.read_at_most(file, MAX_BYTES).map_err(error)?)
    }
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
///
/// # Errors
/// If it is neither.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<String, ProjectError> {
    let error = |line, cause: String| ProjectError {
        file: file.into(),
        line,
        cause,
    };
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text = String::from_utf16(&Vec::from_iter(pairs.iter().map(|&pair| unit(pair))))
            .ok()
            .filter(|_| odd.is_empty());
        text.ok_or_else(|| error(None, "the UTF-16 text is damaged or cut off".into()))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map(String::from).map_err(|cause| {
            let line = bytes[..cause.valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            error(
                Some(line),
                "this line is not UTF-8; save the file as UTF-8".into(),
            )
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

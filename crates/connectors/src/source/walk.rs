//! Finds the files that match a pattern. What cannot be looked into is an error, since it may hold some of
//! them.

use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use plimsoll_contract::JobError;

use crate::digests::about;

/// Hidden files are editors' and uploaders' drafts.
pub(super) const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// What one part of a pattern, between two slashes, stands for.
enum Step<'a> {
    Name(&'a str),
    Wildcard(Pattern),
    /// `**`: any number of folders.
    Descent,
}

struct Walk<'a> {
    is_ignored: &'a dyn Fn(&Path) -> bool,
    /// The folders that `**` is within, with their links resolved, so that a loop of links ends.
    ancestors: Vec<PathBuf>,
    found: Vec<PathBuf>,
}

/// The matching files below `folder` that are not ignored, in no order, and perhaps more than once.
pub(super) fn matching_files(
    folder: &Path,
    pattern: &str,
    is_ignored: &dyn Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, JobError> {
    let step = |part| match part {
        "**" => Ok(Step::Descent),
        _ if part.contains(['*', '?', '[']) => Pattern::new(part).map(Step::Wildcard),
        _ => Ok(Step::Name(part)),
    };
    let parts = pattern.split('/').filter(|part| !part.is_empty());
    let steps: Vec<_> = parts
        .map(step)
        .collect::<Result<_, _>>()
        .map_err(about(&folder.join(pattern)))?;
    let mut walk = Walk {
        is_ignored,
        ancestors: Vec::new(),
        found: Vec::new(),
    };
    walk.visit(folder, &steps)?;
    Ok(walk.found)
}

impl Walk<'_> {
    /// Follows the remaining steps from a path.
    fn visit(&mut self, path: &Path, steps: &[Step<'_>]) -> Result<(), JobError> {
        if steps.is_empty() && (self.is_ignored)(path) {
            return Ok(());
        }
        let Some(kind) = file_type(path)? else {
            return Ok(());
        };
        match steps {
            [] if kind.is_dir() => {}
            [] if kind.is_file() => self.found.push(path.into()),
            [] => {
                return Err(about(path)(
                    "it is not a regular file; move it, or narrow the pattern",
                ));
            }
            _ if !kind.is_dir() => {}
            [Step::Name(name), rest @ ..] => self.visit(&path.join(name), rest)?,
            [Step::Wildcard(pattern), rest @ ..] => {
                for entry in entries(path, |name| pattern.matches_with(name, MATCHING))? {
                    self.visit(&entry, rest)?;
                }
            }
            [Step::Descent, rest @ ..] => {
                let resolved = path.canonicalize().map_err(about(path))?;
                if self.ancestors.contains(&resolved) {
                    return Ok(());
                }
                self.visit(path, rest)?;
                self.ancestors.push(resolved);
                for entry in entries(path, |name| !name.starts_with('.'))? {
                    self.visit(&entry, steps)?;
                }
                self.ancestors.pop();
            }
        }
        Ok(())
    }
}

/// The type of what a path leads to, or `None` if there is nothing of that name.
fn file_type(path: &Path) -> Result<Option<FileType>, JobError> {
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(metadata.file_type())),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(about(path)(error)),
        Err(_) if path.is_symlink() => Err(about(path)(
            "it is a link to something that is not there; mend or remove the link",
        )),
        Err(_) => Ok(None),
    }
}

fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>, JobError> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(about(folder))? {
        let entry = entry.map_err(about(folder))?;
        if is_wanted(&entry.file_name().to_string_lossy()) {
            paths.push(entry.path());
        }
    }
    // Of several faults, every run then names the same.
    paths.sort_unstable();
    Ok(paths)
}

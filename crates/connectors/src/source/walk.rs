//! Finds the files that match a glob.
//!
//! A folder or a link that cannot be inspected is an error, since it may hide matching files.

use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern, PatternError};
use plimsoll_contract::JobError;

use crate::digests::file_error;

/// The characters that make a path a glob.
pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Wildcards do not match hidden files, which are often the drafts of editors and uploaders.
pub(super) const MATCH_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Returns the files below `folder` that match and are not ignored. They are in no particular
/// order, and one may be listed twice.
pub(super) fn matching_files(
    folder: &Path,
    pattern: &str,
    is_ignored: &dyn Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, JobError> {
    let segments = parse_segments(pattern).map_err(file_error(&folder.join(pattern)))?;
    let mut walk = Walk {
        is_ignored,
        ancestors: Vec::new(),
        found: Vec::new(),
    };
    walk.visit(folder, &segments)?;
    Ok(walk.found)
}

/// The part of a glob between two slashes.
enum Segment<'a> {
    Name(&'a str),
    Wildcard(Pattern),
    /// `**`, which stands for any number of folders.
    AnyFolders,
}

fn parse_segments(pattern: &str) -> Result<Vec<Segment<'_>>, PatternError> {
    let mut segments = Vec::new();
    for text in pattern.split('/') {
        if text == "**" {
            segments.push(Segment::AnyFolders);
        } else if text.contains(WILDCARDS) {
            segments.push(Segment::Wildcard(Pattern::new(text)?));
        } else if !text.is_empty() {
            segments.push(Segment::Name(text));
        }
    }
    Ok(segments)
}

/// A depth-first search of a folder.
struct Walk<'a> {
    is_ignored: &'a dyn Fn(&Path) -> bool,
    /// The folders that `**` has entered, with their links resolved, so that a loop of links ends.
    ancestors: Vec<PathBuf>,
    found: Vec<PathBuf>,
}

impl Walk<'_> {
    /// Matches the remaining segments, starting from `path`.
    fn visit(&mut self, path: &Path, segments: &[Segment<'_>]) -> Result<(), JobError> {
        let Some((segment, rest)) = segments.split_first() else {
            return self.add_match(path);
        };
        let is_folder = file_type(path)?.is_some_and(|kind| kind.is_dir());
        if !is_folder {
            return Ok(());
        }

        match segment {
            Segment::Name(name) => self.visit(&path.join(name), rest)?,
            Segment::Wildcard(pattern) => {
                for entry in entries(path, |name| pattern.matches_with(name, MATCH_OPTIONS))? {
                    self.visit(&entry, rest)?;
                }
            }
            Segment::AnyFolders => {
                let resolved = path.canonicalize().map_err(file_error(path))?;
                if self.ancestors.contains(&resolved) {
                    return Ok(());
                }
                self.visit(path, rest)?;

                self.ancestors.push(resolved);
                for entry in entries(path, |name| !name.starts_with('.'))? {
                    self.visit(&entry, segments)?;
                }
                self.ancestors.pop();
            }
        }
        Ok(())
    }

    /// Adds a path that matches the whole glob, if it is a file.
    fn add_match(&mut self, path: &Path) -> Result<(), JobError> {
        if (self.is_ignored)(path) {
            return Ok(());
        }
        let Some(kind) = file_type(path)? else {
            return Ok(());
        };
        if kind.is_file() {
            self.found.push(path.into());
        } else if !kind.is_dir() {
            let cause = "it is not a regular file; move it, or narrow the pattern";
            return Err(file_error(path)(cause));
        }
        Ok(())
    }
}

/// Returns the type of what a path leads to, or `None` if nothing has that name.
fn file_type(path: &Path) -> Result<Option<FileType>, JobError> {
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(metadata.file_type())),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(file_error(path)(error)),
        Err(_) if path.is_symlink() => {
            let cause = "it is a link to something that is not there; fix or remove the link";
            Err(file_error(path)(cause))
        }
        Err(_) => Ok(None),
    }
}

/// Returns the paths of a folder's entries whose names are wanted.
fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>, JobError> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(file_error(folder))? {
        let entry = entry.map_err(file_error(folder))?;
        if is_wanted(&entry.file_name().to_string_lossy()) {
            paths.push(entry.path());
        }
    }
    // If several entries cause errors, a fixed order makes every run report the same one.
    paths.sort_unstable();
    Ok(paths)
}

//! Helpers for handlers that read files: noticing changes, comparing paths and decoding text.

use std::fs::{File, Metadata};
use std::path::{Component, Path, PathBuf};

use plimsoll_contract::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ProjectError;

/// The coarsest resolution that common file systems have for a file's times.
const COARSEST_TICK_SECONDS: i64 = 2;

/// A file's identity, size and time of change, which together differ after any write to it.
///
/// On Unix the time is the inode's `ctime`. Unlike the time of modification, that cannot be set
/// back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    /// The numbers of the device and the inode. Both are 0 on systems other than Unix.
    inode: (u64, u64),
    size: u64,
    changed: Timestamp,
}

impl FileStamp {
    /// Returns a file's stamp, or `None` if it is no regular file or cannot be opened.
    pub fn read(path: &Path) -> Option<Self> {
        // Opening a pipe would wait for its writer.
        if !path.is_file() {
            return None;
        }
        // Opening the file makes a network file system ask its server, and not its cache.
        let metadata = File::open(path).ok()?.metadata().ok()?;
        Self::from_metadata(&metadata)
    }

    /// Returns when the file last changed.
    pub fn changed_at(&self) -> Timestamp {
        self.changed
    }

    /// Returns whether any write after `now` is sure to change the stamp. A second write within
    /// one tick of the file system's clock might not.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        cfg!(unix) && self.changed.as_second() + COARSEST_TICK_SECONDS < now.as_second()
    }

    #[cfg(unix)]
    fn from_metadata(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;

        let nanoseconds = metadata.ctime_nsec().try_into().ok()?;
        Some(Self {
            inode: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed: Timestamp::new(metadata.ctime(), nanoseconds).ok()?,
        })
    }

    #[cfg(not(unix))]
    fn from_metadata(metadata: &Metadata) -> Option<Self> {
        Some(Self {
            inode: (0, 0),
            size: metadata.len(),
            changed: metadata.modified().ok()?.try_into().ok()?,
        })
    }
}

/// Returns the absolute form of a path, without `..`, and with symbolic links followed as far as
/// the path exists. Two paths to one file then compare equal, even before the file is made.
pub fn resolve_path(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            // A path that does not exist yet stays as it is.
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// Decodes the content of `file` as UTF-8, or as UTF-16 if it has that byte order mark.
///
/// # Errors
/// Fails if the bytes are not valid in that encoding.
pub fn decode_text(file: &Path, bytes: &[u8]) -> Result<String, ProjectError> {
    let text = match bytes {
        [0xff, 0xfe, ..] => decode_utf16(file, bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => decode_utf16(file, bytes, u16::from_be_bytes)?,
        _ => decode_utf8(file, bytes)?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn decode_utf8(file: &Path, bytes: &[u8]) -> Result<String, ProjectError> {
    str::from_utf8(bytes).map(String::from).map_err(|error| {
        let valid = &bytes[..error.valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        let cause = "this line is not UTF-8; save the file as UTF-8";
        ProjectError::new(file, Some(line), cause)
    })
}

fn decode_utf16(
    file: &Path,
    bytes: &[u8],
    read_unit: fn([u8; 2]) -> u16,
) -> Result<String, ProjectError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(read_unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(ProjectError::new(
            file,
            None,
            "the UTF-16 text is damaged or cut off",
        )),
    }
}

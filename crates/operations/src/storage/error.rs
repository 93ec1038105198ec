//! The error of the operations on a whole store.

use std::io;
use std::path::PathBuf;

use plimsoll_store::StoreError;

use crate::tokens::TokenError;
use crate::{OperationError, counted};

/// Why a store could not be backed up, restored or checked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// The backup's destination is a database URL.
    #[error("a backup is a file; to fill a database, set `store` to it and restore")]
    NotAFile,
    /// The backup would overwrite this file.
    #[error("{} is there already; name a new file", .0.display())]
    AlreadyExists(PathBuf),
    /// SQLite could not move all of the backup from its write-ahead log into the file.
    #[error("the backup could not be finished; is the disk full?")]
    Unfinished,
    /// The store that was to be read does not exist.
    #[error("there is no store there")]
    NoStore,
    /// What was to be restored is neither a path nor a PostgreSQL URL.
    #[error("{0}")]
    InvalidSource(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The store was to be restored from itself.
    #[error("that is the project's own store; set `store` to where the copy is to go")]
    SameStore,
    /// The store that was to be restored holds nothing.
    #[error("that store is empty")]
    EmptySource,
    /// The file that was to be restored is not a whole SQLite database.
    #[error("{} is cut off, or is not a Plimsoll store", .0.display())]
    TruncatedSource(PathBuf),
    /// A store that breaks its invariants was to replace another.
    #[error(
        "that store has {}, so it replaces nothing; to save what it has, restore it into a new \
         store",
        counted(*.fault_count as u64, "fault")
    )]
    DamagedSource {
        /// The number of broken invariants.
        fault_count: usize,
    },
    /// A backup in an older format could not be copied and upgraded.
    #[error("{}: {source}", .path.display())]
    Upgrade {
        /// The backup.
        path: PathBuf,
        /// What went wrong.
        source: Box<BackupError>,
    },
    /// The project's store has data, and the restore was not allowed to replace it.
    #[error("{0}; --replace drops what it has")]
    TargetNotEmpty(#[source] StoreError),
    /// The database of the project's store failed during a restore.
    #[error("{0}; if the project's store is damaged, move it aside first")]
    TargetFailed(#[source] StoreError),
    /// A file or folder could not be created.
    #[error("{}: {source}", .path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// A temporary copy could not be made.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The tokens could not be compared after a restore.
    #[error(transparent)]
    Tokens(#[from] TokenError),
    /// The project's store could not be opened after a restore.
    #[error(transparent)]
    Operation(#[from] OperationError),
}

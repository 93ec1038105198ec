//! Where a project's store is: in a SQLite file, or in PostgreSQL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{Clock, Digest};
use plimsoll_handler::resolve_path;
use plimsoll_store::{PostgresUrl, PostgresUrlError, SqlStore, StoreError};

/// Where a store is.
#[derive(Clone)]
#[non_exhaustive]
pub enum StoreLocation {
    /// A SQLite file.
    File(PathBuf),
    /// A schema in PostgreSQL.
    Postgres(Box<PostgresUrl>),
}

/// Why some text does not say where a store is. It never quotes the text, which may be secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreLocationError {
    /// The text is neither a path nor a PostgreSQL URL.
    #[error("the store must be the path of a SQLite file, or a postgres:// URL")]
    Unrecognised,
    /// The text is a PostgreSQL URL that cannot be used.
    #[error(transparent)]
    Url(#[from] PostgresUrlError),
}

impl StoreLocation {
    /// Parses a path or a `postgres://` URL. Paths are relative to `folder`.
    ///
    /// # Errors
    /// Fails if the text is neither.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, StoreLocationError> {
        match text.split_once("://") {
            None if !text.is_empty() && !looks_like_connection_string(text) => {
                Ok(Self::File(folder.join(text)))
            }
            Some(("postgres" | "postgresql", _)) => {
                let url = PostgresUrl::new(text, None, |path| folder.join(path))?;
                Ok(Self::Postgres(Box::new(url)))
            }
            _ => Err(StoreLocationError::Unrecognised),
        }
    }

    /// Returns `false` if this is a file that does not exist. It asks no server.
    pub fn exists(&self) -> bool {
        match self {
            Self::File(path) => path.exists(),
            Self::Postgres(_) => true,
        }
    }

    /// Returns whether a store has been made here. It makes none.
    ///
    /// # Errors
    /// Fails if the server cannot be reached.
    pub fn has_store(&self) -> Result<bool, StoreError> {
        match self {
            Self::File(path) => Ok(path.metadata().is_ok_and(|metadata| metadata.len() > 0)),
            Self::Postgres(url) => url.has_store(),
        }
    }

    /// Opens an account in the store. The store is made if it is missing.
    ///
    /// # Errors
    /// Fails if the store cannot be opened.
    pub fn open(&self, account: &str, clock: Arc<dyn Clock>) -> Result<SqlStore, StoreError> {
        match self {
            Self::File(path) => SqlStore::sqlite(path, account, clock),
            Self::Postgres(url) => SqlStore::postgres(url, account, clock),
        }
    }

    /// Returns a digest that is equal for two locations of the same store.
    pub fn identity(&self) -> Digest {
        match self {
            Self::File(path) => {
                Digest::from_parts([resolve_path(path).as_os_str().as_encoded_bytes()])
            }
            Self::Postgres(url) => Digest::from_parts([url.identity().as_str(), url.schema()]),
        }
    }
}

/// Returns whether the text is a mistyped URL, or PostgreSQL's `key=value` form. Taken for a path,
/// it would give each machine a separate store, with the password in the file's name.
fn looks_like_connection_string(text: &str) -> bool {
    const KEYS: [&str; 3] = ["host=", "dbname=", "password="];
    let is_setting = |word: &str| KEYS.iter().any(|key| word.starts_with(key));
    let has_scheme = text.starts_with("postgres:") || text.starts_with("postgresql:");
    has_scheme || text.split(' ').any(is_setting)
}

//! Where a project's store is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{Clock, Digest};
use plimsoll_handler::resolve;
use plimsoll_store::{PostgresUrl, SqlStore, StoreError};

/// A store's place.
#[derive(Clone)]
#[non_exhaustive]
// RENAME: StoreLocation
pub enum Home {
    /// A SQLite file.
    File(PathBuf),
    /// A schema in PostgreSQL.
    Postgres(Box<PostgresUrl>),
}

impl Home {
    /// From a path or a `postgres://` URL. Paths are relative to `folder`.
    ///
    /// # Errors
    /// If it is neither. That never quotes it.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        // As a path, each machine would get a store of its own, with the password in its name.
        let is_slip = text.starts_with("postgres:")
            || text.starts_with("postgresql:")
            || text.split(' ').any(|word| {
                ["host=", "dbname=", "password="]
                    .iter()
                    .any(|key| word.starts_with(key))
            });
        match text.split_once("://") {
            None if !text.is_empty() && !is_slip => Ok(Self::File(folder.join(text))),
            Some(("postgres" | "postgresql", _)) => {
                PostgresUrl::new(text, None, |path| folder.join(path))
                    .map(|url| Self::Postgres(url.into()))
                    .map_err(|error| error.to_string())
            }
            _ => Err("the store must be the path of a SQLite file, or a postgres:// URL".into()),
        }
    }

    /// Whether a store may be there.
    pub fn exists(&self) -> bool {
        !matches!(self, Self::File(path) if !path.exists())
    }

    /// Whether one is there. It makes none.
    ///
    /// # Errors
    /// If the server cannot be reached.
    pub fn has_store(&self) -> Result<bool, StoreError> {
        match self {
            Self::File(path) => Ok(path.metadata().is_ok_and(|own| own.len() > 0)),
            Self::Postgres(url) => url.has_store(),
        }
    }

    /// Opens an account there. The store is made if it is missing.
    ///
    /// # Errors
    /// If it cannot be opened.
    pub fn open(&self, account: &str, clock: Arc<dyn Clock>) -> Result<SqlStore, StoreError> {
        match self {
            Self::File(path) => SqlStore::sqlite(path, account, clock),
            Self::Postgres(url) => SqlStore::postgres(url, account, clock),
        }
    }

    /// It is the same for the same place.
    pub fn identity(&self) -> Digest {
        match self {
            Self::File(path) => Digest::of([resolve(path).as_os_str().as_encoded_bytes()]),
            Self::Postgres(url) => Digest::of([url.identity().as_str(), url.schema()]),
        }
    }
}

//! The handler that keeps the catalog's cache file up to date with CDF.
//!
//! That file holds the answers of Cognite Data Fusion (CDF) to the queries for views, rule sets and
//! data products that loading the project needed.

use std::path::PathBuf;
use std::{fs, io};

use plimsoll_handler::{Description, Handler, JobContext, JobError, Outcome};
use plimsoll_records::{Api, Connection};

use super::{Answers, Query, format_cache, parse_cache, save_cache, with_api};

/// Repeats the queries of a cache file, and rewrites the file if an answer has changed.
#[derive(Clone)]
pub(crate) struct Refresher {
    pub(crate) connection: Connection,
    pub(crate) cache_file: PathBuf,
}

/// How many answers a refresh has looked at, and how many of those had changed.
#[derive(Default)]
pub(crate) struct RefreshCounts {
    pub(crate) total: u64,
    pub(crate) changed: u64,
}

impl Refresher {
    pub(crate) fn refresh(&self) -> Result<RefreshCounts, JobError> {
        let path = &self.cache_file;
        let file_error = |error| JobError::temporary(format!("{}: {error}", path.display()));
        let previous = match fs::read(path) {
            Ok(bytes) => parse_cache(&bytes),
            // Deleting the file makes the project load again, which asks CDF afresh.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(RefreshCounts::default());
            }
            Err(error) => return Err(file_error(error)),
        };

        let current = with_api(&self.connection, |api| fetch_again(api, &previous))?;
        let pairs = previous.values().zip(current.values());
        let changed = pairs.filter(|(old, new)| old != new).count();
        if changed > 0 {
            save_cache(path, &format_cache(&current)).map_err(file_error)?;
        }
        Ok(RefreshCounts {
            total: current.len() as u64,
            changed: changed as u64,
        })
    }
}

fn fetch_again(api: &Api, previous: &Answers) -> Result<Answers, JobError> {
    let mut current = Answers::new();
    for (query, answer) in previous {
        // A version of a rule set never changes once it exists.
        let is_final = matches!(query, Query::Rules(..)) && !answer.is_null();
        let answer = if is_final {
            answer.clone()
        } else {
            query.fetch(api)?
        };
        current.insert(query.clone(), answer);
    }
    Ok(current)
}

impl Handler for Refresher {
    fn describe(&self) -> Description {
        Description::new().as_source()
    }

    fn run_blocking(&self, _job: &JobContext) -> Result<Outcome, JobError> {
        let counts = self.refresh()?;
        let mut outcome = Outcome::default();
        outcome.read = counts.total;
        outcome.written = counts.changed;
        Ok(outcome)
    }
}

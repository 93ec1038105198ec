//! Caches what a project must know of Cognite Data Fusion (CDF) before it can run: views, rule sets
//! and data products.
//!
//! The answers are kept in a file beside the project. So loading a project needs no network, and a
//! server notices a change in CDF as it notices an edit of any other file. The [`Refresher`] node
//! keeps that file up to date.

mod query;
mod refresher;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::thread;

use plimsoll_contract::JobError;
use plimsoll_records::{Api, Connection};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::query::Query;
pub(crate) use self::refresher::Refresher;
use crate::identifier::validate_identifier;
use crate::rules::{CheckError, RuleSetId};
use crate::view::{View, ViewId};

type Answers = BTreeMap<Query, Value>;

/// Answers queries from the cache, and asks CDF for the rest.
pub(crate) struct Catalog {
    connection: Connection,
    /// The cached answers that nobody has asked for yet.
    unused: Answers,
    /// The answers that have been asked for, whether they came from the cache or from CDF.
    used: Answers,
    has_fetched: bool,
}

impl Catalog {
    /// Creates a catalog from the content of a cache file, which may be empty.
    pub(crate) fn new(connection: &Connection, cache: &[u8]) -> Self {
        Self {
            connection: connection.clone(),
            unused: parse_cache(cache),
            used: Answers::new(),
            has_fetched: false,
        }
    }

    /// Returns the answer to a query, or `None` if CDF has no such thing.
    pub(crate) fn get<T: DeserializeOwned>(&mut self, query: Query) -> Result<Option<T>, JobError> {
        if !self.used.contains_key(&query) {
            let answer = match self.unused.remove(&query) {
                Some(answer) => answer,
                None => {
                    self.has_fetched = true;
                    with_api(&self.connection, |api| query.fetch(api))?
                }
            };
            self.used.insert(query.clone(), answer);
        }

        Option::deserialize(&self.used[&query]).map_err(|error| {
            let query = json!(query);
            JobError::permanent(format!("CDF's answer for {query} cannot be read: {error}"))
        })
    }

    pub(crate) fn view(&mut self, id: &ViewId) -> Result<Option<View>, JobError> {
        self.get(Query::View(id.clone()))
    }

    /// Returns the Turtle of these rule sets as one document.
    ///
    /// CDF stores a long document in several parts, and the prefixes of one part hold for the next.
    /// The outer error means that CDF cannot be asked, and the inner that a rule set is missing.
    pub(crate) fn turtle(
        &mut self,
        rule_sets: &[RuleSetId],
    ) -> Result<Result<String, CheckError>, JobError> {
        let mut parts: Vec<String> = Vec::new();
        for rule_set in rule_sets {
            let id = rule_set.external_id.clone();
            let version = rule_set.version.clone();
            let validity = validate_identifier("rule set", &id)
                .and_then(|()| validate_identifier("version", &version));
            if let Err(error) = validity {
                return Ok(Err(error.into()));
            }

            match self.get::<Vec<String>>(Query::Rules(id.clone(), version.clone()))? {
                Some(rules) => parts.extend(rules),
                None => return Ok(Err(CheckError::MissingRuleSet { id, version })),
            }
        }
        Ok(Ok(parts.join("\n\n")))
    }

    /// Returns whether any query has been answered.
    pub(crate) fn is_used(&self) -> bool {
        !self.used.is_empty()
    }

    /// Returns the cache file's new content, unless it already has just the answers that were used.
    pub(crate) fn updated_cache(&self) -> Option<String> {
        let is_outdated = self.has_fetched || !self.unused.is_empty();
        is_outdated.then(|| format_cache(&self.used))
    }
}

fn parse_cache(bytes: &[u8]) -> Answers {
    // A damaged cache counts as empty, so that CDF is asked again.
    let pairs: Vec<(Query, Value)> = serde_json::from_slice(bytes).unwrap_or_default();
    pairs.into_iter().collect()
}

fn format_cache(answers: &Answers) -> String {
    let pairs: Vec<_> = answers.iter().collect();
    json!(pairs).to_string()
}

/// Replaces the cache file atomically, and creates its folder if that is missing.
pub(crate) fn save_cache(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

/// Runs `work` on a new thread, since the client blocks and an async thread does not allow that.
fn with_api<T: Send>(
    connection: &Connection,
    work: impl FnOnce(&Api) -> Result<T, JobError> + Send,
) -> Result<T, JobError> {
    thread::scope(|scope| crate::join(scope.spawn(|| work(&Api::new(connection)?))))
}

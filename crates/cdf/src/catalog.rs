//! What a project needs to know of CDF before it can run: views, rule sets and data products.
//!
//! The answers are kept in a file, so that loading a project needs no network, and so that a server sees a change of
//! them as it sees an edit.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::{JobError, Outcome};
use plimsoll_records::{Api, Connection};
use plimsoll_runtime::{Description, Handler, JobContext, async_trait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::view::{ViewId, verify};

/// CDF has at most 100 data products of 10 versions each, so more pages than this never end.
const MAX_PAGES: usize = 1000;

/// The answer is null for what does not exist.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Question {
    View(ViewId),
    /// Every version of the view with this space and id.
    Versions(String, String),
    /// The rules of a rule set's version.
    Rules(String, String),
    /// Every version of a data product.
    Product(String),
    /// The ids of the data products.
    Products,
}

type Answers = BTreeMap<Question, Value>;

pub(crate) fn ask(api: &Api, question: &Question) -> Result<Value, JobError> {
    let get = |path: &[&str], query: &[(&str, &str)]| match api.get(path, query) {
        Err(refusal) if refusal.status() == 404 => Ok(Value::Null),
        reply => Ok::<_, JobError>(reply?),
    };
    let list = |path: &[&str], limit| {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let mut page = get(
                path,
                &Vec::from_iter(
                    [("limit", limit)]
                        .into_iter()
                        .chain(cursor.as_deref().map(|own| ("cursor", own))),
                ),
            )?;
            let Some(more) = page.get_mut("items").and_then(Value::as_array_mut) else {
                return Ok(None);
            };
            items.append(more);
            cursor = page["nextCursor"].as_str().map(String::from);
            if cursor.is_none() {
                return Ok(Some(items));
            }
        }
        Err(JobError::temporary(format!(
            "CDF's list of {} does not end",
            path.join("/")
        )))
    };
    let views = |id: Value| {
        let body = json!({ "items": [id] }).to_string();
        let reply = api.call(
            &["models", "views", "byids"],
            &[("includeInheritedProperties", "true")],
            Some(&body),
            |bytes| serde_json::from_slice::<Value>(bytes),
        );
        match reply {
            // An IRI that only looks like a view's may be no valid id.
            Err(refusal) if refusal.status() == 400 && id["version"].is_null() => Ok(json!([])),
            reply => Ok::<_, JobError>(reply?["items"].clone()),
        }
    };
    Ok(match question {
        Question::View(id) => views(json!(id))?[0].clone(),
        Question::Versions(space, id) => views(json!({ "space": space, "externalId": id }))?,
        Question::Rules(id, version) => {
            get(&["rulesets", id, "versions", version], &[])?["rules"].clone()
        }
        Question::Product(id) => json!(list(&["dataproducts", id, "versions"], "10")?),
        Question::Products => {
            let all = list(&["dataproducts"], "100")?.ok_or_else(|| {
                JobError::permanent("CDF has no API for data products in this project")
            })?;
            all.iter().map(|own| own["externalId"].clone()).collect()
        }
    })
}

/// Answers from what it knows, and asks CDF for the rest.
pub(crate) struct Catalog {
    connection: Connection,
    known: Answers,
    used: Answers,
    has_asked: bool,
}

fn parse(bytes: &[u8]) -> Answers {
    // A file that is damaged is only a reason to ask again.
    serde_json::from_slice::<Vec<_>>(bytes)
        .unwrap_or_default()
        .into_iter()
        .collect()
}

fn text(answers: &Answers) -> String {
    json!(Vec::from_iter(answers)).to_string()
}

/// The client blocks, which the caller's thread may not allow.
fn with_api<T: Send>(
    connection: &Connection,
    work: impl FnOnce(&Api) -> Result<T, JobError> + Send,
) -> Result<T, JobError> {
    std::thread::scope(|scope| scope.spawn(|| work(&Api::new(connection)?)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(crate) fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut draft = std::fs::create_dir_all(folder).and_then(|()| {
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))
    })?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

impl Catalog {
    pub(crate) fn new(connection: &Connection, kept: &[u8]) -> Self {
        Self {
            connection: connection.clone(),
            known: parse(kept),
            used: Answers::new(),
            has_asked: false,
        }
    }

    pub(crate) fn get<T: DeserializeOwned>(
        &mut self,
        question: Question,
    ) -> Result<Option<T>, JobError> {
        if !self.used.contains_key(&question) {
            self.has_asked |= !self.known.contains_key(&question);
            let answer = self
                .known
                .remove(&question)
                .map_or_else(|| with_api(&self.connection, |api| ask(api, &question)), Ok)?;
            self.used.insert(question.clone(), answer);
        }
        Option::deserialize(&self.used[&question]).map_err(|error| {
            JobError::permanent(format!(
                "CDF's answer for {} cannot be read: {error}",
                json!(question)
            ))
        })
    }

    /// The Turtle of these rule sets. A long file is split between statements, and the prefixes of one part hold for the next.
    pub(crate) fn rules(
        &mut self,
        references: &[Reference],
    ) -> Result<Result<String, String>, JobError> {
        let mut parts = Vec::new();
        for Reference {
            external_id: id,
            version,
        } in references
        {
            if let Err(cause) = verify("rule set", id).and_then(|()| verify("version", version)) {
                return Ok(Err(cause));
            }
            match self.get::<Vec<String>>(Question::Rules(id.clone(), version.clone()))? {
                Some(rules) => parts.extend(rules),
                None => {
                    return Ok(Err(format!(
                        "CDF has no version {version} of the rule set `{id}`"
                    )));
                }
            }
        }
        Ok(Ok(parts.join("\n\n")))
    }

    pub(crate) fn is_used(&self) -> bool {
        !self.used.is_empty()
    }

    /// What is to be kept, if that is not what it was given.
    pub(crate) fn news(&self) -> Option<String> {
        (self.has_asked || !self.known.is_empty()).then(|| text(&self.used))
    }
}

/// A version of a rule set.
#[derive(Clone, Deserialize)]
pub(crate) struct Reference {
    #[serde(alias = "externalId")]
    pub(crate) external_id: String,
    pub(crate) version: String,
}

/// The node that asks all of the questions again.
#[derive(Clone)]
pub(crate) struct Refresher {
    pub(crate) connection: Connection,
    pub(crate) file: PathBuf,
}

impl Refresher {
    /// Returns how many answers there are, and how many have changed.
    pub(crate) fn refresh(&self) -> Result<(u64, u64), JobError> {
        let unusable = |error| JobError::temporary(format!("{}: {error}", self.file.display()));
        let before = match std::fs::read(&self.file) {
            Ok(bytes) => parse(&bytes),
            // The project is loaded again for that, and asks afresh.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok((0, 0)),
            Err(error) => return Err(unusable(error)),
        };
        let after: Answers = with_api(&self.connection, |api| {
            let again = |(question, answer): (&Question, &Value)| match question {
                Question::Rules(..) if !answer.is_null() => Ok((question.clone(), answer.clone())),
                _ => Ok((question.clone(), ask(api, question)?)),
            };
            before.iter().map(again).collect()
        })?;
        let changed = before
            .values()
            .zip(after.values())
            .filter(|(old, new)| old != new)
            .count();
        if changed > 0 {
            save(&self.file, &text(&after)).map_err(unusable)?;
        }
        Ok((after.len() as u64, changed as u64))
    }
}

#[async_trait]
impl Handler for Refresher {
    fn describe(&self) -> Description {
        Description::new().as_source()
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        let mut outcome = Outcome::default();
        (outcome.read, outcome.written) = job.blocking(move |_| self.refresh()).await?;
        Ok(outcome)
    }
}

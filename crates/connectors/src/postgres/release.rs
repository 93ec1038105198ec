//! Drops the replication slot of a source that has been changed or dropped, since a server keeps its log for
//! a slot.

use std::path::PathBuf;

use plimsoll_contract::JobError;
use plimsoll_handler::{ReleaseContext, Resource, Setup, resolve};
use serde::{Deserialize, Serialize};

use super::Source;
use super::connection::{Database, connect, read_row};
use super::slot::Slot;

/// The kind of resource that a slot is.
pub(crate) const SLOT_KIND: &str = "replication slot";

/// How a source reached its server. It names variables without their values, and has no password of its own.
#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    url: String,
    password: Option<String>,
    /// What the files that the URL names are relative to.
    folder: String,
}

impl Address {
    pub(super) fn of(setup: &Setup<'_>) -> Self {
        Self {
            url: without_password(&setup.written("postgres.url").unwrap_or_default()),
            password: setup
                .written("postgres.password")
                .filter(|password| is_variable(password)),
            folder: resolve(&setup.path(".")).to_string_lossy().into(),
        }
    }

    fn database(&self, project: &ReleaseContext<'_>) -> Result<Database, JobError> {
        let expand = |written: &str| {
            project
                .expand(written)
                .ok_or_else(|| JobError::permanent(format!("a variable of `{written}` is not set")))
        };
        let password = self.password.as_deref().map(expand).transpose()?;
        let place = |file: &str| PathBuf::from(&self.folder).join(file);
        Database::new(&expand(&self.url)?, password.as_deref(), place).map_err(JobError::permanent)
    }
}

/// Whether the text is one `${NAME}` and nothing else.
fn is_variable(text: &str) -> bool {
    text.strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'))
        .is_some_and(|name| !name.contains('}'))
}

/// The URL without any password that is spelt out in it.
fn without_password(url: &str) -> String {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let mut kept = address.to_owned();
    if let Some((credentials, _)) = address.rsplit_once('@') {
        let user_at = credentials.find("://").map_or(0, |at| at + "://".len());
        if let Some((user, password)) = credentials[user_at..].split_once(':')
            && !is_variable(password)
        {
            kept.replace_range(user_at + user.len()..credentials.len(), "");
        }
    }
    let is_kept =
        |pair: &&str| !pair.is_empty() && pair.strip_prefix("password=").is_none_or(is_variable);
    match Vec::from_iter(query.split('&').filter(is_kept)) {
        parameters if parameters.is_empty() => kept,
        parameters => format!("{kept}?{}", parameters.join("&")),
    }
}

/// Drops a slot, through the address that its source had or through any source that the project has on that
/// server.
pub(crate) fn release_slot(project: &ReleaseContext<'_>, slot: &Resource) -> Result<(), JobError> {
    let sources = project.handlers::<Source>();
    let noted = Option::<Address>::deserialize(&slot.address)
        .map_err(|error| JobError::permanent(format!("its address is damaged: {error}")))
        .and_then(|address| {
            address.ok_or_else(|| JobError::permanent("its server's address is not known"))
        })
        .and_then(|address| address.database(project));
    let Err(error) = noted.and_then(|database| release_through(&database, slot)) else {
        return Ok(());
    };

    let mut tried = Vec::new();
    for source in sources {
        // A server that is away takes long to fail, and a project may have hundreds of its tables.
        let login = (source.database.identity(), &source.address.url);
        if !tried.contains(&login) && release_through(&source.database, slot).is_ok() {
            return Ok(());
        }
        tried.push(login);
    }
    Err(error.reworded(|cause| {
        format!(
            "{cause}; its server keeps its log until you run `SELECT pg_drop_replication_slot('{}')` there",
            slot.name
        )
    }))
}

fn release_through(database: &Database, slot: &Resource) -> Result<(), JobError> {
    let client = &mut connect(database)?;
    // A variable may have come to lead elsewhere, where a slot of that name is someone else's.
    let system: String = read_row(
        client,
        "SELECT system_identifier::text FROM pg_control_system()",
        &[],
    )?
    .get(0);
    if system != slot.system {
        return Err(JobError::permanent("its address leads to another server"));
    }
    match Slot::find(client, &slot.name)? {
        Some(_) => Slot::remove(client, &slot.name),
        None => Ok(()),
    }
}

#[test]
fn an_address_keeps_its_variables_and_no_password() {
    for (written, kept) in [
        ("${URL}", "${URL}"),
        (
            "postgres://app:${PASSWORD}@db:5432/shop",
            "postgres://app:${PASSWORD}@db:5432/shop",
        ),
        (
            "postgres://app:s3:cret@db:5432/shop?sslmode=require",
            "postgres://app@db:5432/shop?sslmode=require",
        ),
        (
            "postgres://${USER}:s3cret${MORE}@db/shop",
            "postgres://${USER}@db/shop",
        ),
        (
            "postgres://db:5432/shop?password=s3cret&user=app",
            "postgres://db:5432/shop?user=app",
        ),
    ] {
        assert_eq!(without_password(written), kept);
    }
}

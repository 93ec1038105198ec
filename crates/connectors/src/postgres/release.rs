//! Drops the replication slot of a source that has been changed or removed from the project.
//!
//! A server keeps its write-ahead log for as long as a slot needs it, so a forgotten slot fills the
//! disk. By the time that a slot is dropped, its source's options may be gone. The store therefore
//! keeps an [`Address`] with each slot.

use std::path::PathBuf;

use plimsoll_contract::JobError;
use plimsoll_handler::{ReleaseContext, Resource, Setup, resolve_path};
use plimsoll_store::PostgresUrl;
use serde::{Deserialize, Serialize};

use super::connection::{connect, query_one};
use super::{Source, slot};

/// The kind of [`Resource`] that a slot is recorded as.
pub(crate) const SLOT_KIND: &str = "replication slot";

/// Drops a slot through the address that its source had, or else through any source of the project
/// that is on the same server.
pub(crate) fn release_slot(project: &ReleaseContext<'_>, slot: &Resource) -> Result<(), JobError> {
    let Err(error) = drop_through_stored_address(project, slot) else {
        return Ok(());
    };

    // An unreachable server takes long to fail, and a project may have hundreds of sources on it.
    // So each login is tried once.
    let mut tried_logins = Vec::new();
    for source in project.handlers::<Source>() {
        let login = (source.database.identity(), &source.address.url);
        if tried_logins.contains(&login) {
            continue;
        }
        // This fails for every source on another server, so only the error from the stored address
        // is reported.
        if drop_through(&source.database, slot).is_ok() {
            return Ok(());
        }
        tried_logins.push(login);
    }

    Err(error.map_message(|cause| {
        format!(
            "{cause}; its server keeps write-ahead log for it until you run \
             `SELECT pg_drop_replication_slot('{}')` there",
            slot.name
        )
    }))
}

fn drop_through_stored_address(
    project: &ReleaseContext<'_>,
    slot: &Resource,
) -> Result<(), JobError> {
    let address = Option::<Address>::deserialize(&slot.address)
        .map_err(|error| JobError::permanent(format!("its address is damaged: {error}")))?;
    let Some(address) = address else {
        return Err(JobError::permanent("its server's address is not known"));
    };
    drop_through(&address.to_url(project)?, slot)
}

/// Drops the slot if it exists. It fails if `database` is not on the slot's server.
fn drop_through(database: &PostgresUrl, resource: &Resource) -> Result<(), JobError> {
    let mut client = connect(database)?;

    // A variable may have come to name another server, where a slot of this name is someone else's.
    let sql = "SELECT system_identifier::text FROM pg_control_system()";
    let system_id: String = query_one(&mut client, sql, &[])?.get(0);
    if system_id != resource.system {
        return Err(JobError::permanent("its address leads to another server"));
    }

    if slot::find(&mut client, &resource.name)?.is_some() {
        slot::remove(&mut client, &resource.name)?;
    }
    Ok(())
}

/// How a source reached its server, in a form that is safe to store.
///
/// Variables stay as `${NAME}`, and a password that the project file spells out is left out.
#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    url: String,
    password: Option<String>,
    /// The folder that files named in the URL, such as certificates, are relative to.
    folder: String,
}

impl Address {
    pub(super) fn from_options(setup: &Setup<'_>) -> Self {
        let url = setup
            .option_with_variable_names("postgres.url")
            .unwrap_or_default();
        let password = setup.option_with_variable_names("postgres.password");
        Self {
            url: without_password(&url),
            password: password.filter(|password| is_variable(password)),
            folder: resolve_path(&setup.path(".")).to_string_lossy().into(),
        }
    }

    /// Fills in the variables with the values that they have today.
    fn to_url(&self, project: &ReleaseContext<'_>) -> Result<PostgresUrl, JobError> {
        let expand = |text: &str| {
            project
                .expand(text)
                .ok_or_else(|| JobError::permanent(format!("a variable of `{text}` is not set")))
        };
        let password = self.password.as_deref().map(expand).transpose()?;
        let url = expand(&self.url)?;

        let resolve_file = |file: &str| PathBuf::from(&self.folder).join(file);
        PostgresUrl::new(&url, password.as_deref(), resolve_file).map_err(JobError::permanent)
    }
}

/// Returns whether the text is one `${NAME}` and nothing else.
fn is_variable(text: &str) -> bool {
    text.strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'))
        .is_some_and(|name| !name.contains('}'))
}

/// Returns the URL without any password that is spelled out in it, before the host or in the query.
fn without_password(url: &str) -> String {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));

    let mut safe_url = address.to_owned();
    if let Some((before_host, _)) = address.rsplit_once('@') {
        let user_start = match before_host.find("://") {
            Some(index) => index + "://".len(),
            None => 0,
        };
        if let Some((user, password)) = before_host[user_start..].split_once(':')
            && !is_variable(password)
        {
            safe_url.replace_range(user_start + user.len()..before_host.len(), "");
        }
    }

    let parameters: Vec<&str> = query
        .split('&')
        .filter(|parameter| !parameter.is_empty())
        .filter(|parameter| parameter.strip_prefix("password=").is_none_or(is_variable))
        .collect();
    if parameters.is_empty() {
        return safe_url;
    }
    format!("{safe_url}?{}", parameters.join("&"))
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn an_address_keeps_its_variables_and_no_password() {
        let cases = [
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
        ];
        for (url, expected) in cases {
            assert_eq!(without_password(url), expected);
        }
    }
}

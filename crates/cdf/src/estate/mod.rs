//! The section `cdf`, which turns a team's files and data products into nodes.

mod files;
mod products;

use std::path::PathBuf;
use std::sync::Arc;

use files::Files;
pub(crate) use files::LISTENER_KEYS;
use plimsoll_contract::{Digest, JobError, Period};
use plimsoll_records::{Connection, OAuth};
use plimsoll_runtime::{Expansion, OneOrMany, Project, ProjectError};
pub(crate) use products::Skipped;
use serde::Deserialize;
use serde_json::json;

use crate::catalog::{self, Catalog, Refresher};
use crate::instances::Typing;
use crate::nodes::{Nodes, Reading, sender_of};
use crate::view::ViewId;

pub(crate) const SECTION: &str = "cdf";
const CATALOG: &str = "cdf_catalog";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    url: String,
    token: Option<String>,
    oauth: Option<OAuth>,
    settings: Option<PathBuf>,
    views: Option<PathBuf>,
    #[serde(default)]
    data_products: OneOrMany<String>,
    #[serde(default)]
    typing: Typing,
    poll_every: Option<Period>,
    reload_every: Option<Period>,
}

/// What the section leaves with its project.
pub(crate) struct Estate {
    pub(crate) reading: Reading,
    pub(crate) refresher: Refresher,
    /// The options with which a listener reaches CDF.
    pub(crate) server: serde_json::Value,
    /// Those that are checked.
    pub(crate) views: Vec<ViewId>,
    /// The data products that give no check.
    pub(crate) skipped: Vec<Skipped>,
    /// The template of a stream that is missing.
    pub(crate) stream_type: Option<String>,
}

/// Asks CDF again for the views and data products that a project was loaded with. Returns whether it should be loaded
/// again. It blocks.
///
/// # Errors
/// If CDF cannot be asked.
pub fn refresh(project: &Project) -> Result<bool, JobError> {
    let estate = project
        .section::<Estate>(SECTION)
        .filter(|_| project.dag().node(CATALOG).is_some());
    estate.map_or(Ok(false), |own| Ok(own.refresher.refresh()?.1 > 0))
}

pub(crate) fn expand(expansion: &mut Expansion<'_>) -> Result<Estate, ProjectError> {
    let (section, options) = (
        expansion.section.clone(),
        expansion.section.read::<Options>()?,
    );
    let connection = Connection::new(
        &options.url,
        options.token.as_deref(),
        options.oauth.as_ref(),
    )
    .map_err(|error| section.error("url", error))?;
    let poll_every = options
        .poll_every
        .unwrap_or(Period::seconds(60))
        .duration()
        .as_secs();
    if poll_every == 0 {
        return Err(section.error("poll_every", "CDF is asked at most once a second"));
    }
    let reading = Reading {
        connection: connection.clone(),
        typing: options.typing,
        reload_every: options.reload_every.unwrap_or(Period::days(1)),
        trigger: json!({ "every": format!("{poll_every} seconds") }),
    };
    let name = Digest::of([
        connection.url().as_bytes(),
        section
            .file()
            .file_name()
            .unwrap_or_default()
            .as_encoded_bytes(),
    ]);
    let file = section
        .file()
        .with_file_name(format!(".plimsoll/cdf-{:.16}.json", name.as_str()));
    let mut catalog = Catalog::new(&connection, &expansion.read(&file).unwrap_or_default());

    let unanswered = |error: JobError| section.error("url", error);
    let files = Files::read(
        expansion,
        options.settings.as_deref(),
        options.views.as_deref(),
    )?;
    let published = products::gather(&files.followed(&options.data_products.0), &mut catalog)
        .map_err(unanswered)?;
    let (validations, mut nodes) = (
        files.validations(expansion, published.views, &mut catalog)?,
        Nodes::default(),
    );
    let checks = nodes
        .validate(
            &reading,
            validations,
            "",
            &mut catalog,
            expansion.namespace(),
        )
        .map_err(unanswered)?;
    nodes.add_to(expansion);
    published
        .skipped
        .iter()
        .filter(|own| !files.publishes(&own.id))
        .for_each(|own| expansion.warn(own));

    published
        .unchecked
        .iter()
        .for_each(|own| expansion.warn(own));

    let oauth = options.oauth.map(|own| json!({ "token_url": own.token_url, "tenant_id": own.tenant_id, "client_id": own.client_id, "client_secret": own.client_secret, "scopes": own.scopes }));
    let server = json!({ "url": options.url, "token": options.token, "oauth": oauth });
    // They read what the senders have sent.
    let inputs =
        serde_json::Map::from_iter(checks.iter().map(|check| (sender_of(check), json!({}))));
    for listener in &files.listeners {
        let mut more = server.clone();
        (more["stream_id"], more["limit"], more["listener_id"]) = (
            json!(files.streams.results.stream),
            json!(listener.limit),
            json!(listener.id),
        );
        expansion.add_from(
            &nodes.name(&listener.id, &json!(listener.id)),
            "listener",
            (&listener.document, &LISTENER_KEYS),
            &more,
            &json!({ "trigger": { "cron": listener.cron }, "inputs": inputs }),
        );
    }
    let refresher = Refresher { connection, file };
    if let Some(text) = catalog.news() {
        let file = &refresher.file;
        catalog::save(file, &text)
            .map_err(|cause| section.error("", format!("{}: {cause}", file.display())))?;
        expansion.replace(file, text.as_bytes());
    }
    if catalog.is_used() {
        expansion.add(
            CATALOG,
            "source",
            Arc::new(refresher.clone()),
            &json!({ "trigger": { "every": "1 hour" } }),
        );
    }
    Ok(Estate {
        reading,
        refresher,
        server,
        views: nodes.views,
        skipped: published.skipped,
        stream_type: files.stream_type,
    })
}

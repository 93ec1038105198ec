//! The source of a paged JSON API.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::tz::Offset;
use plimsoll_contract::{Digest, JobError, Outcome, Period, Timestamp, Window};
use plimsoll_formats::json::RecordReader;
use plimsoll_net::Url;
use plimsoll_runtime::{Description, Handler, JobContext, ProjectError, Setup, async_trait};
use serde::Deserialize;

use super::listing::Listing;
use super::pager::Pager;
use super::paging::{Paging, with_query};
use super::{Client, Endpoint, EndpointOptions, is_credential};
use crate::tables::{IncrementalOptions, Mode, Options, Turn, Turns};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceOptions {
    url: String,
    token: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    query: BTreeMap<String, String>,
    records: Option<String>,
    paging: Option<Paging>,
    streams: Option<BTreeMap<String, StreamOptions>>,
    incremental: Option<IncrementalOptions>,
    #[serde(default)]
    time_format: TimeFormat,
    retries: Option<u8>,
    timeout: Option<Period>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct StreamOptions {
    path: Option<String>,
    query: BTreeMap<String, String>,
    records: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TimeFormat {
    #[default]
    Rfc3339,
    Date,
    Seconds,
    Milliseconds,
}

impl TimeFormat {
    fn write(self, window: Window) -> [String; 2] {
        let date = |time: Timestamp| Offset::UTC.to_datetime(time).date().to_string();
        let times = [window.from, window.to];
        match self {
            Self::Rfc3339 => times.map(|time| time.to_string()),
            // Whole days that cover the window.
            Self::Date => [window.from, Period::seconds(86_399).after(window.to)].map(date),
            Self::Seconds => times.map(|time| time.as_second().to_string()),
            Self::Milliseconds => times.map(|time| time.as_millisecond().to_string()),
        }
    }
}

impl SourceOptions {
    fn stream(&self, name: Option<&str>) -> Option<&StreamOptions> {
        self.streams.as_ref()?.get(name?)
    }

    fn url(
        &self,
        base: &Url,
        name: Option<&str>,
        window: Option<Window>,
    ) -> Result<Url, &'static str> {
        let stream = self.stream(name);
        let mut url = base.clone();
        if let Some(path) = stream.and_then(|own| own.path.as_ref()) {
            let mut segments = url
                .path_segments_mut()
                .ok()
                .filter(|_| !path.contains(['?', '#']) && !path.contains("://"))
                .ok_or("a `path` is only that: what follows the `url`")?;
            segments
                .pop_if_empty()
                .extend(path.trim_start_matches('/').split('/'));
        }
        let given = self
            .query
            .iter()
            .chain(stream.into_iter().flat_map(|own| &own.query));
        let url = given.fold(url, |url, (name, value)| with_query(&url, name, value));
        let times = window.map(|window| self.time_format.write(window));
        let slots = Vec::from_iter(
            ["{from}", "{to}"]
                .into_iter()
                .zip(times.into_iter().flatten())
                .chain(name.map(|name| ("{stream}", name.into()))),
        );
        let pairs = url.query_pairs().map(|(name, value)| {
            (
                name,
                slots
                    .iter()
                    .fold(value.into_owned(), |value, (slot, text)| {
                        value.replace(slot, text)
                    }),
            )
        });
        let mut filled = url.clone();
        if url.query().is_some() {
            filled.query_pairs_mut().clear().extend_pairs(pairs);
        }
        Ok(filled)
    }

    /// Where a stream's replies have their records.
    fn records(&self, stream: Option<&str>) -> Option<&str> {
        self.stream(stream)
            .and_then(|stream| stream.records.as_deref())
            .or(self.records.as_deref())
    }

    /// The same options, with the names of the variables that hold credentials in place of their values.
    fn without_credentials(&self, setup: &Setup<'_>) -> Self {
        let mask = |keys: &[&str], value: &mut String| {
            if let Some(masked) = setup.without_credentials(&[&["http"], keys].concat()) {
                *value = masked;
            }
        };
        let mut masked = self.clone();
        mask(&["url"], &mut masked.url);
        masked
            .headers
            .iter_mut()
            .for_each(|(name, value)| mask(&["headers", name], value));
        masked
            .query
            .iter_mut()
            .for_each(|(name, value)| mask(&["query", name], value));
        for (stream, options) in masked.streams.iter_mut().flatten() {
            options
                .path
                .iter_mut()
                .for_each(|path| mask(&["streams", stream, "path"], path));
            for (name, value) in &mut options.query {
                mask(&["streams", stream, "query", name], value);
            }
        }
        masked
    }
}

pub(crate) struct Source {
    options: SourceOptions,
    /// The options as they stay when a credential is renewed.
    public_options: SourceOptions,
    endpoint: Endpoint,
    turns: Turns,
}

impl Source {
    pub(crate) fn new(
        setup: &Setup<'_>,
        mut options: SourceOptions,
        rows: Options,
    ) -> Result<Self, ProjectError> {
        let refuse = |option: &str, cause: &str| setup.error(&format!("http.{option}"), cause);
        rows.only(
            "an HTTP source",
            &["http", "key", "records", "on_malformed"],
        )
        .map_err(|(option, cause)| setup.error(option, cause))?;
        options.records = options.records.or(rows.records.clone());
        let endpoint = Endpoint::new(&EndpointOptions {
            url: &options.url,
            token: options.token.as_deref(),
            headers: &options.headers,
            retries: options.retries,
            timeout: options.timeout,
        })
        .map_err(|error| refuse(error.option(), &error.to_string()))?;
        options
            .paging
            .iter()
            .try_for_each(Paging::check)
            .map_err(|cause| refuse("paging", cause))?;
        let streams = options
            .streams
            .as_ref()
            .map(|streams| streams.keys().cloned().collect());
        let turns = Turns::new(
            Some(rows),
            streams,
            options.incremental.clone(),
            setup.zone(),
            table_name,
        )
        .map_err(|(option, cause)| {
            if matches!(option, "streams" | "incremental") {
                refuse(option, &cause)
            } else {
                setup.error(option, cause)
            }
        })?;
        let public_options = options.without_credentials(setup);
        let source = Self {
            options,
            public_options,
            endpoint,
            turns,
        };
        let names = source.turns.streams.as_ref().map_or(vec![None], |names| {
            names.iter().map(|name| Some(name.as_str())).collect()
        });
        let urls = names
            .iter()
            .map(|&name| source.options.url(&source.endpoint.url, name, None))
            .collect::<Result<BTreeSet<_>, _>>()
            .map_err(|cause| refuse("streams", cause))?;
        let has = |url: &Url, slot: &str| url.query_pairs().any(|(_, value)| value.contains(slot));
        match source.turns.incremental {
            _ if urls.len() < names.len() => Err(refuse(
                "streams",
                "two streams ask for the same; give each its own `path` or `query`",
            )),
            Some(_) if !urls.iter().all(|url| has(url, "{from}")) => Err(refuse(
                "incremental",
                "no `query` has `{from}`, so the server would not learn the window",
            )),
            None if urls
                .iter()
                .any(|url| has(url, "{from}") || has(url, "{to}")) =>
            {
                Err(refuse(
                    "query",
                    "`{from}` and `{to}` need the option `incremental`",
                ))
            }
            _ => Ok(source),
        }
    }

    /// Stands for the records that a stream asks for. A renewed credential asks for no others.
    fn request(&self, stream: Option<&str>) -> Digest {
        let options = &self.public_options;
        // It is no URL if a variable with a credential's name holds all of it.
        let base = Url::parse(&options.url).unwrap_or_else(|_| self.endpoint.url.clone());
        // Each stream's URL was found sound when the source was set up.
        let Ok(url) = options.url(&base, stream, None) else {
            return Digest::default();
        };
        let parameters = url
            .query_pairs()
            .filter(|(name, value)| !is_credential(name, value));
        let headers = options
            .headers
            .iter()
            .filter(|(name, value)| !is_credential(name, value));
        let mut filters =
            BTreeSet::from_iter(parameters.map(|(name, value)| format!("?{name}={value}")));
        filters.extend(headers.map(|(name, value)| format!("{}: {value}", name.to_lowercase())));
        let port = url.port().map(|port| port.to_string());
        let place = [
            url.host_str(),
            port.as_deref(),
            Some(url.path()),
            options.records(stream),
        ];
        let place = place.map(Option::unwrap_or_default);
        Digest::of(place.into_iter().chain(filters.iter().map(String::as_str)))
    }

    fn fetch(
        &self,
        job: &JobContext,
        client: &Client<'_>,
        turn: Turn<'_, '_>,
    ) -> Result<(), JobError> {
        let Some((layout, rows)) = self.turns.layout.as_ref().zip(turn.rows) else {
            return Ok(());
        };
        let url = self
            .options
            .url(&self.endpoint.url, turn.stream, turn.window)
            .map_err(JobError::permanent)?;
        let pager = Pager {
            client,
            records: self.options.records(turn.stream),
        };
        let scratch = job.scratch()?;
        let mut listing = Listing::new(&layout.options.key.0, scratch.path())?;
        let would_delete = |listing: &Listing<'_>| match layout.mode {
            Mode::Snapshot if job.tracks_deletions() => lacks_stored_row(job, turn.stream, listing),
            _ => Ok(false),
        };
        match &self.options.paging {
            Some(paging) => rows.outcome.warnings.extend(pager.list(
                &url,
                paging,
                &mut listing,
                would_delete,
            )?),
            None => pager.list_one(&url, &mut listing)?,
        }
        let mut records = RecordReader::default();
        let mut number = 0;
        rows.stream(turn.table_name, turn.put, |intake| {
            listing.replay(|text| {
                number += 1;
                records.read(number, text, intake)
            })
        })
    }
}

fn lacks_stored_row(
    job: &JobContext,
    stream: Option<&str>,
    listing: &Listing<'_>,
) -> Result<bool, JobError> {
    let prefix = stream.map(|name| format!("{name}/"));
    // `0` follows `/`.
    for page in job
        .previous()
        .pages_between(prefix.clone(), stream.map(|name| format!("{name}0")))
    {
        let page = page?;
        let mut keys = page
            .iter()
            .filter_map(|entity| entity.key.strip_prefix(prefix.as_deref().unwrap_or("")));
        if keys.any(|key| !listing.has_key(key)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What errors and findings call a listing, before the number of a record.
fn table_name(stream: Option<&str>) -> String {
    stream.map_or("record".into(), |name| format!("{name} record"))
}

#[async_trait]
impl Handler for Source {
    fn describe(&self) -> Description {
        self.turns
            .describe(Description::new().as_source().tuned_by(&["max_deletions"]))
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| {
            let client = Client::new(&self.endpoint, job)?;
            self.turns
                .run(job, &|stream| self.request(stream), &|turn| {
                    self.fetch(job, &client, turn)
                })
        })
        .await
    }
}

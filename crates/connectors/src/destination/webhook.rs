//! Posts what has changed, in batches.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use plimsoll_contract::{Change, Digest, JobError, Outcome, Period};
use plimsoll_formats::json_object;
use plimsoll_runtime::{ProjectError, Setup};
use serde::Deserialize;
use serde_json::Value;

use super::{Changes, Feed};
use crate::http::{Client, Endpoint, is_credential};

const BATCH: usize = 500;
/// Many servers refuse more.
const BATCH_BYTES: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    url: String,
    token: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    batch: Option<NonZeroU16>,
    retries: Option<u8>,
    timeout: Option<Period>,
}

pub(super) struct Webhook {
    endpoint: Endpoint,
    /// The URL, with the names of the variables that hold credentials in place of their values.
    public_url: reqwest::Url,
    batch: usize,
}

impl Webhook {
    pub(super) fn new(setup: &Setup<'_>, options: Options) -> Result<Self, ProjectError> {
        let endpoint = Endpoint::new(
            &options.url,
            options.token,
            &options.headers,
            options.retries,
            options.timeout,
        );
        let endpoint =
            endpoint.map_err(|(option, cause)| setup.error(&format!("webhook.{option}"), cause))?;
        let public_url = setup
            .without_credentials(&["webhook", "url"])
            .and_then(|url| url.parse().ok());
        let public_url = public_url.unwrap_or_else(|| endpoint.url.clone());
        Ok(Self {
            endpoint,
            public_url,
            batch: options.batch.map_or(BATCH, |own| own.get().into()),
        })
    }

    pub(super) fn host(&self) -> String {
        self.endpoint.url.host_str().unwrap_or_default().into()
    }

    pub(super) fn send(&self, feed: &Feed<'_>) -> Result<Outcome, JobError> {
        let (url, columns) = (&self.endpoint.url, feed.columns());
        let fields = super::text::fields(feed);
        let target = Digest::of([&url.origin().ascii_serialization(), url.path()]);
        // A token that is renewed makes no new address.
        let address = self
            .public_url
            .query_pairs()
            .filter(|(name, value)| !is_credential(name, value));
        let changes = Changes::new(
            feed,
            target,
            Digest::of(address.map(|(name, value)| format!("{name}={value}"))),
        )?;
        let (client, round) = (Client::new(&self.endpoint, feed.job)?, changes.round());
        let post = |batch: &mut Vec<String>| {
            let body = format!(
                r#"{{"dataset":{},"changes":[{}]}}"#,
                Value::from(feed.input.name()),
                std::mem::take(batch).join(",")
            );
            client.post(Digest::of([round.as_str(), &body]).as_str(), body)
        };
        let item = |Change { key, row, .. }: &Change| match row
            .as_ref()
            .map(|row| Vec::from_iter(row.cells()))
        {
            Some(cells) => format!(
                r#"{{"key":{},"row":{}}}"#,
                Value::from(key.as_str()),
                json_object(
                    &fields,
                    columns
                        .iter()
                        .map(|(place, ..)| cells.get(*place).copied().flatten())
                )
            ),
            None => format!(r#"{{"key":{},"deleted":true}}"#, Value::from(key.as_str())),
        };
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let outcome = changes.deliver(|page| {
            for item in page.iter().map(item) {
                if batch.len() == self.batch
                    || !batch.is_empty() && bytes + item.len() > BATCH_BYTES
                {
                    bytes = post(&mut batch).map(|()| 0)?;
                }
                bytes += item.len() + 1;
                batch.push(item);
            }
            Ok(())
        })?;
        if batch.is_empty() {
            Ok(outcome)
        } else {
            post(&mut batch).map(|()| outcome)
        }
    }
}

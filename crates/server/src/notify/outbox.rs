//! Delivers each notification to each channel at least once, and in order.

use std::sync::Arc;

use plimsoll_contract::{Clock, Digest, Period, Timestamp};
use plimsoll_runtime::Project;
use plimsoll_store::{Edit, Store, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::channels::{Channel, Letter};
use super::{Attempt, Notice, Settings};
use crate::Account;

/// By channel, and then oldest first.
const OUTBOX: &str = "outbox";
/// After so long a notification is no longer worth sending.
const LIFE: Period = Period::days(3);
/// Another process takes over a delivery that has not ended by then.
const CLAIM: Period = Period::seconds(120);
const FIRST_WAIT_SECONDS: u32 = 5;
const LONGEST_WAIT_SECONDS: u32 = 900;

#[derive(Serialize, Deserialize)]
struct Delivery {
    notice: Notice,
    not_before: Timestamp,
    failures: u32,
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Undelivered {
    /// Such as `email 1`.
    channel: String,
    /// The notification's title.
    title: String,
    error: String,
    #[schemars(with = "String")]
    retry_at: Timestamp,
}

impl Delivery {
    fn edit(&self, key: &str, seen: Option<serde_json::Value>) -> Edit {
        Edit::new(OUTBOX, key, seen, Some(json!(self))).until(LIFE.after(self.notice.at))
    }
}

pub(super) fn queue(settings: &Settings, notice: &Notice) -> Vec<Edit> {
    let delivery = Delivery {
        notice: notice.clone(),
        not_before: notice.at,
        failures: 0,
        error: None,
    };
    let wanting = settings
        .channels()
        .filter(|(_, own)| own.kinds().is_none_or(|kinds| kinds.contains(&notice.kind)));
    wanting
        .map(|(name, _)| delivery.edit(&format!("{name}/{:020}", notice.id), None))
        .collect()
}

pub(super) fn undelivered(store: &dyn Store) -> Result<Vec<Undelivered>, StoreError> {
    let failed = store
        .documents(OUTBOX, "", 1000)?
        .into_iter()
        .filter_map(|(key, own)| {
            let own = Delivery::deserialize(own).ok()?;
            Some(Undelivered {
                channel: key.split('/').next()?.into(),
                title: own.notice.title,
                error: own.error?,
                retry_at: own.not_before,
            })
        });
    Ok(failed.collect())
}

/// Delivers what is in one account's outbox.
pub(super) struct Courier {
    pub(super) project: Arc<Project>,
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Courier {
    pub(super) fn of(account: &Account) -> Self {
        Self {
            project: account.project.current(),
            store: Arc::clone(&account.store),
            clock: Arc::clone(&account.clock),
        }
    }

    /// It blocks. A channel that hangs holds up no other's turn.
    pub(super) fn deliver(&self) -> Attempt<()> {
        let settings = &Settings::of(&self.project);
        if settings.channels().next().is_none() || self.store.documents(OUTBOX, "", 1)?.is_empty() {
            return Ok(());
        }
        std::thread::scope(|scope| {
            let threads =
                Vec::from_iter(settings.channels().map(|(name, channel)| {
                    scope.spawn(move || self.drain(settings, &name, channel))
                }));
            threads.into_iter().try_for_each(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|_| Err("a delivery panicked".into()))
            })
        })
    }

    /// Sends one channel's messages in order, up to the first that is not due or that fails.
    fn drain(&self, settings: &Settings, name: &str, channel: &dyn Channel) -> Attempt<()> {
        let account = self.project.account();
        let prefix = format!("{name}/");
        while let Some((key, seen)) = self
            .store
            .documents(OUTBOX, &prefix, 1)?
            .pop()
            .filter(|(key, _)| key.starts_with(&prefix))
        {
            let mut delivery = Delivery::deserialize(&seen)?;
            let now = self.clock.now();
            if delivery.not_before > now {
                break;
            }
            delivery.not_before = CLAIM.after(now);
            if !self.store.edit(&[delivery.edit(&key, Some(seen))])? {
                break;
            }
            let claimed = Some(json!(delivery));
            let Err(error) = channel.send(&letter(account, settings, &delivery.notice)) else {
                self.store.edit(&[Edit::new(OUTBOX, &key, claimed, None)])?;
                continue;
            };
            let error = self.project.redact(&error.to_string());
            let wait = (FIRST_WAIT_SECONDS << delivery.failures.min(16)).min(LONGEST_WAIT_SECONDS);
            tracing::warn!(
                account,
                channel = name,
                error,
                "a notification was not delivered; a server or a run tries it again after {wait} s"
            );
            delivery.not_before = Period::seconds(wait).after(self.clock.now());
            delivery.failures += 1;
            delivery.error = Some(error);
            self.store.edit(&[delivery.edit(&key, claimed)])?;
        }
        Ok(())
    }
}

fn letter(account: &str, settings: &Settings, notice: &Notice) -> Letter {
    let encoded =
        |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
    let page = match (notice.job, &notice.node) {
        (Some(job), _) => format!("jobs/{job}"),
        (_, Some(node)) => format!("nodes/{}", encoded(node)),
        _ => String::new(),
    };
    let link = settings.console_url.as_ref().map(|url| {
        format!(
            "\n\n{}/#/{}/{page}",
            url.trim_end_matches('/'),
            encoded(account)
        )
    });
    Letter {
        id: Digest::of([account, &notice.id.to_string(), &notice.at.to_string()])
            .as_str()
            .into(),
        subject: format!("[{account}] {}", notice.title),
        text: format!("{}{}", notice.text, link.unwrap_or_default()),
    }
}

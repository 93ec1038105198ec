//! Delivers each notification to each channel at least once, and in order.

use plimsoll_contract::{Digest, Period, Timestamp};
use plimsoll_store::{Edit, Store, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::channels::{Channel, Letter, choose_cryptography};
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
    let delivery = Delivery { notice: notice.clone(), not_before: notice.at, failures: 0, error: None };
    let wanting =
        settings.channels().filter(|(_, own)| own.kinds().is_none_or(|kinds| kinds.contains(&notice.kind)));
    wanting.map(|(name, _)| delivery.edit(&format!("{name}/{:020}", notice.id), None)).collect()
}

pub(super) fn undelivered(store: &dyn Store) -> Result<Vec<Undelivered>, StoreError> {
    let failed = store.documents(OUTBOX, "", 1000)?.into_iter().filter_map(|(key, own)| {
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

/// It blocks. A channel that hangs holds up no other's turn.
pub(super) fn deliver(account: &Account) -> Attempt<()> {
    let settings = &Settings::of(&account.project.current());
    if settings.channels().next().is_none() || account.store.documents(OUTBOX, "", 1)?.is_empty() {
        return Ok(());
    }
    choose_cryptography();
    std::thread::scope(|scope| {
        let each = Vec::from_iter(
            settings
                .channels()
                .map(|(name, channel)| scope.spawn(move || drain(account, settings, &name, channel))),
        );
        each.into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|_| Err("a delivery panicked".into())))
    })
}

fn drain(account: &Account, settings: &Settings, name: &str, channel: &dyn Channel) -> Attempt<()> {
    let (store, prefix) = (&account.store, format!("{name}/"));
    while let Some((key, seen)) =
        store.documents(OUTBOX, &prefix, 1)?.pop().filter(|(key, _)| key.starts_with(&prefix))
    {
        let (mut delivery, now) = (Delivery::deserialize(&seen)?, account.clock.now());
        if std::mem::replace(&mut delivery.not_before, CLAIM.after(now)) > now
            || !store.edit(&[delivery.edit(&key, Some(seen))])?
        {
            break;
        }
        let claimed = Some(json!(delivery));
        let Err(error) = channel.send(&letter(account, settings, &delivery.notice)) else {
            store.edit(&[Edit::new(OUTBOX, &key, claimed, None)])?;
            continue;
        };
        let (error, wait) = (
            account.project.current().redact(&error),
            (FIRST_WAIT_SECONDS << delivery.failures.min(16)).min(LONGEST_WAIT_SECONDS),
        );
        tracing::warn!(
            account = account.name,
            channel = name,
            error,
            "a notification was not delivered; the next try is in {wait} s"
        );
        (delivery.not_before, delivery.failures, delivery.error) =
            (Period::seconds(wait).after(account.clock.now()), delivery.failures + 1, Some(error));
        store.edit(&[delivery.edit(&key, claimed)])?;
    }
    Ok(())
}

fn letter(account: &Account, settings: &Settings, notice: &Notice) -> Letter {
    let encoded = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
    let page = match (notice.job, &notice.node) {
        (Some(job), _) => format!("jobs/{job}"),
        (_, Some(node)) => format!("nodes/{}", encoded(node)),
        _ => String::new(),
    };
    let link = settings
        .console_url
        .as_ref()
        .map(|url| format!("\n\n{}/#/{}/{page}", url.trim_end_matches('/'), encoded(&account.name)));
    Letter {
        id: Digest::of([&account.name, &notice.id.to_string(), &notice.at.to_string()]).as_str().into(),
        subject: format!("[{}] {}", account.name, notice.title),
        text: format!("{}{}", notice.text, link.unwrap_or_default()),
    }
}

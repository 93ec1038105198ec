//! A notification, as it is stored and as the API lists it.

use plimsoll_contract::{JobId, Period, Timestamp};
use plimsoll_store::DocumentEdit;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The collection of documents that holds the notifications. Its keys sort the newest first.
pub(super) const COLLECTION: &str = "notices";
const RETENTION: Period = Period::days(30);

/// A notification.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Notice")]
pub(super) struct Notification {
    /// The notification's id. Later ones have larger ids.
    pub(super) id: u64,
    pub(super) kind: Kind,
    /// When the notification was created.
    #[serde(rename = "at")]
    #[schemars(with = "String")]
    pub(super) created_at: Timestamp,
    /// The node that is the root cause.
    pub(super) node: Option<String>,
    /// The job whose log has the details.
    #[schemars(with = "Option<i64>")]
    pub(super) job: Option<JobId>,
    pub(super) title: String,
    pub(super) text: String,
}

/// What a notification is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    CredentialsExpired,
    NodeUnhealthy,
    NodeRecovered,
    CheckFailing,
    DestinationFailing,
    DailySummary,
}

impl Notification {
    /// Returns the edit that stores this notification until its retention ends.
    pub(super) fn insertion(&self) -> DocumentEdit {
        let key = format!("{:020}", u64::MAX - self.id);
        let edit = DocumentEdit::new(COLLECTION, &key, None, Some(json!(self)));
        edit.until(RETENTION.after(self.created_at))
    }
}

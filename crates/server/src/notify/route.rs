//! The route that lists notifications, and the deliveries that have failed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::notification::{self, Notification};
use super::outbox::{self, Undelivered};
use crate::api::{ApiRequest, Empty, Paging, Route, Routes};
use crate::error::Result;

pub(crate) fn declare(routes: &mut Routes) {
    let summary = "List the notifications of the last 30 days, newest first";
    routes.add(Route::get("notifications", summary), list);
}

#[derive(Serialize, JsonSchema)]
struct Notifications {
    notifications: Vec<Notification>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
    /// The deliveries that have failed, and will be tried again.
    undelivered: Vec<Undelivered>,
}

fn list(request: &ApiRequest, paging: Paging, _: Empty) -> Result<Notifications> {
    let store = &*request.account().store;
    // The cursor is the key of the page's first document.
    let first_key = paging.cursor.unwrap_or_default();
    let documents = store.documents(
        notification::COLLECTION,
        &first_key,
        paging.limit.plus_one(),
    )?;
    let mut documents = documents.into_iter();

    let mut notifications = Vec::new();
    for (_, document) in documents.by_ref().take(paging.limit.get()) {
        // A notification that cannot be decoded, such as one of a kind from a later release, must
        // not hide the rest.
        if let Ok(notification) = Notification::deserialize(document) {
            notifications.push(notification);
        }
    }
    Ok(Notifications {
        notifications,
        next: documents.next().map(|(key, _)| key),
        undelivered: outbox::list_undelivered(store)?,
    })
}

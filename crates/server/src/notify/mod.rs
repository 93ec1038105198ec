//! Notifications: one for each incident, at its root cause.
//!
//! They follow from the stored state and never from a job, so no delivery can fail one. Any number of processes may look,
//! since the incidents, their notices and their deliveries change in one compare and swap.

mod channels;
mod incidents;
mod outbox;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Clock, JobId, Period, Timestamp};
use plimsoll_operations::Survey;
use plimsoll_runtime::{Project, Runner};
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use settings::{SECTION, Settings};

use self::incidents::ProjectFile;
use self::outbox::Courier;
use crate::Account;
use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::Result;
use crate::routes::Paging;

/// Its keys put the newest first.
const NOTICES: &str = "notices";
const TURN: Duration = Duration::from_secs(1);
/// How often to look though nothing is stored, for what time alone brings.
const IDLE_LOOK: Period = Period::seconds(60);
/// How often a single pass looks again after another process has changed the incidents.
const MAX_LOOKS: usize = 5;

/// What a notification is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
enum Kind {
    CredentialsExpired,
    NodeUnhealthy,
    NodeRecovered,
    CheckFailing,
    DestinationFailing,
    DailySummary,
}

/// A notification.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Notice {
    /// Later ones have larger ids.
    id: u64,
    kind: Kind,
    #[schemars(with = "String")]
    at: Timestamp,
    /// The node at the root of it.
    node: Option<String>,
    /// The job whose log tells more.
    #[schemars(with = "Option<i64>")]
    job: Option<JobId>,
    title: String,
    text: String,
}

/// Notices incidents and delivers their notifications, until it is dropped.
pub async fn notify(account: Arc<Account>) {
    let watch = async {
        let mut looked = None;
        loop {
            let own = Arc::clone(&account);
            looked = off_thread(move || {
                let (seen, now) = (
                    (
                        own.store.revision()?,
                        Arc::as_ptr(&own.project.current()).addr(),
                        own.project.fault(),
                    ),
                    own.clock.now(),
                );
                match looked {
                    Some((before, at))
                        if before == seen && (at..IDLE_LOOK.after(at)).contains(&now) =>
                    {
                        Ok(Some((before, at)))
                    }
                    _ => Ok(look_at_served(&own)?.then_some((seen, now))),
                }
            })
            .await
            .flatten();
            tokio::time::sleep(TURN).await;
        }
    };
    let deliver = async {
        loop {
            let own = Arc::clone(&account);
            off_thread(move || Courier::of(&own).deliver()).await;
            tokio::time::sleep(TURN).await;
        }
    };
    tokio::join!(watch, deliver);
}

fn look_at_served(account: &Account) -> Attempt<bool> {
    let file = account
        .project
        .fault()
        .map_or(ProjectFile::Sound, ProjectFile::Broken);
    incidents::look(&*account.store, file, || Ok(account.survey()?))
}

/// Notices incidents once, and tries each delivery that is due. It is for a process that ends after a run.
///
/// It shares its incidents with any server on the same store, so each is told once. It does nothing for a
/// project that has no channel. What goes wrong is logged, and what is undelivered waits for the next call.
pub async fn notify_once(project: Arc<Project>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) {
    if Settings::of(&project).channels().next().is_none() {
        return;
    }
    let courier = Courier {
        project,
        store,
        clock,
    };
    off_thread(move || {
        let Courier {
            project,
            store,
            clock,
        } = &courier;
        let survey = || -> Attempt<Arc<Survey>> {
            let runner = Runner::new(Arc::clone(project), Arc::clone(store), Arc::clone(clock));
            let plan =
                tokio::runtime::Handle::current().block_on(runner.without_looking().survey())?;
            Ok(Arc::new(Survey::new(
                Arc::clone(project),
                Some(Arc::clone(store)),
                plan,
                clock.now(),
            )))
        };
        // A look only loses to a process that has just noted the incidents itself.
        for _ in 0..MAX_LOOKS {
            if incidents::look(&**store, ProjectFile::Unwatched, survey)? {
                break;
            }
        }
        courier.deliver()
    })
    .await;
}

type Attempt<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Attempt<T> + Send + 'static,
) -> Option<T> {
    let outcome = tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|panic| Err(panic.into()));
    outcome
        .inspect_err(|error| tracing::error!(%error, "notifications are held up"))
        .ok()
}

pub(crate) fn declare(routes: &mut Routes) {
    routes.add(
        Route::get(
            "notifications",
            "The notifications of the last 30 days, newest first",
        ),
        list,
    );
}

#[derive(Serialize, JsonSchema)]
struct Notifications {
    notifications: Vec<Notice>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
    /// The deliveries that have failed, and will be tried again.
    undelivered: Vec<outbox::Undelivered>,
}

fn list(call: &Call, Paging { cursor, limit }: Paging, _: Nothing) -> Result<Notifications> {
    let store = &*call.account().store;
    let mut found = store
        .documents(NOTICES, &cursor.unwrap_or_default(), limit.0 + 1)?
        .into_iter();
    let notifications = found
        .by_ref()
        .take(limit.0 as usize)
        .filter_map(|(_, own)| Notice::deserialize(own).ok())
        .collect();
    Ok(Notifications {
        notifications,
        next: found.next().map(|(key, _)| key),
        undelivered: outbox::undelivered(store)?,
    })
}

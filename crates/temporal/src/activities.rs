//! Each errand as a standalone activity.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::JobError;
use plimsoll_runtime::async_trait;
use plimsoll_runtime::dispatch::{Dispatcher, Lane, Ticket, WorkItem};
use temporalio_protos::temporal::api::common::v1::{ActivityType, Payload, Payloads, RetryPolicy};
use temporalio_protos::temporal::api::enums::v1::ActivityIdConflictPolicy;
use temporalio_protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_protos::temporal::api::failure::v1::{ApplicationFailureInfo, Failure};
use temporalio_protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_protos::temporal::api::workflowservice::v1 as api;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::settings::Settings;

type Client = api::workflow_service_client::WorkflowServiceClient<Channel>;

const CALL: Duration = Duration::from_secs(10);
/// The server answers a long poll within a minute.
const LONG_POLL: Duration = Duration::from_secs(70);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A worker that is silent for so long is lost.
const SILENCE: Duration = Duration::from_secs(8);
/// Temporal wants some limit. A job's own is its `timeout`.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);
/// An errand that nobody takes ends, and is sent again if it is still wanted.
const UNTAKEN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Activities {
    settings: Arc<Settings>,
    /// It starts the names of its task queues and of its activities.
    prefix: String,
    identity: String,
    client: Arc<OnceCell<Client>>,
}

fn failed(status: Status) -> JobError {
    let hint = if status.code() == Code::Unimplemented {
        "; it needs server 1.31 or later, with `activity.enableStandalone`"
    } else {
        ""
    };
    JobError::temporary(format!("Temporal: {}{hint}", status.message()))
}

impl Activities {
    pub(crate) fn new(settings: Settings, account: &str) -> Self {
        let prefix = format!(
            "{}-{account}",
            settings.task_queue.as_deref().unwrap_or("plimsoll")
        );
        let identity = format!(
            "{}@{}",
            std::process::id(),
            std::env::var("HOSTNAME").unwrap_or_default()
        );
        Self {
            settings: Arc::new(settings),
            prefix,
            identity,
            client: Arc::default(),
        }
    }

    async fn client(&self) -> Result<Client, JobError> {
        self.client
            .get_or_try_init(async || self.settings.channel().map(Client::new))
            .await
            .cloned()
    }

    fn queue(&self, lane: Lane) -> Option<TaskQueue> {
        Some(TaskQueue {
            name: format!("{}-{lane}", self.prefix),
            ..TaskQueue::default()
        })
    }

    fn id(&self, errand: &WorkItem) -> String {
        format!("{}-{errand}", self.prefix)
    }

    async fn beat(self, task_token: Vec<u8>) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let beat = api::RecordActivityTaskHeartbeatRequest {
                task_token: task_token.clone(),
                namespace: self.settings.namespace(),
                ..Default::default()
            };
            // The work goes on whatever Temporal thinks of it.
            if let Ok(mut client) = self.client().await {
                let _ = client
                    .record_activity_task_heartbeat(self.settings.request(beat, HEARTBEAT))
                    .await;
            }
        }
    }
}

#[async_trait]
impl Dispatcher for Activities {
    async fn send(&self, lane: Lane, errand: &WorkItem) -> Result<(), JobError> {
        let payload = Payload {
            metadata: [("encoding".into(), "json/plain".into())].into(),
            data: serde_json::json!(errand).to_string().into(),
            ..Payload::default()
        };
        let start = api::StartActivityExecutionRequest {
            namespace: self.settings.namespace(),
            identity: self.identity.clone(),
            request_id: getrandom::u64().map_err(JobError::temporary)?.to_string(),
            activity_id: self.id(errand),
            activity_type: Some(ActivityType {
                name: if lane == Lane::Parts {
                    "plimsoll.part"
                } else {
                    "plimsoll.job"
                }
                .into(),
            }),
            task_queue: self.queue(lane),
            schedule_to_start_timeout: UNTAKEN.try_into().ok(),
            start_to_close_timeout: LONGEST.try_into().ok(),
            heartbeat_timeout: SILENCE.try_into().ok(),
            retry_policy: Some(RetryPolicy {
                maximum_attempts: 1,
                ..RetryPolicy::default()
            }),
            input: Some(Payloads {
                payloads: vec![payload],
            }),
            id_conflict_policy: ActivityIdConflictPolicy::UseExisting.into(),
            ..Default::default()
        };
        self.client()
            .await?
            .start_activity_execution(self.settings.request(start, CALL))
            .await
            .map(drop)
            .map_err(failed)
    }

    async fn ended(&self, errand: &WorkItem) -> Result<(), JobError> {
        let poll = api::PollActivityExecutionRequest {
            namespace: self.settings.namespace(),
            activity_id: self.id(errand),
            ..Default::default()
        };
        let mut client = self.client().await?;
        while client
            .poll_activity_execution(self.settings.request(poll.clone(), LONG_POLL))
            .await
            .map_err(failed)?
            .get_ref()
            .outcome
            .is_none()
        {}
        Ok(())
    }

    async fn take(&self, lane: Lane) -> Result<Option<(WorkItem, Box<dyn Ticket>)>, JobError> {
        let poll = api::PollActivityTaskQueueRequest {
            namespace: self.settings.namespace(),
            task_queue: self.queue(lane),
            identity: self.identity.clone(),
            ..Default::default()
        };
        let task = self
            .client()
            .await?
            .poll_activity_task_queue(self.settings.request(poll, LONG_POLL))
            .await
            .map_err(failed)?
            .into_inner();
        let Some(payload) = task.input.as_ref().and_then(|input| input.payloads.first()) else {
            return Ok(None);
        };
        let errand = serde_json::from_slice(&payload.data).map_err(|_| {
            JobError::permanent(format!(
                "the activity `{}` is none of this release's",
                task.activity_id
            ))
        })?;
        let mut heart = JoinSet::new();
        heart.spawn(self.clone().beat(task.task_token.clone()));
        Ok(Some((
            errand,
            Box::new(Taken {
                activities: self.clone(),
                task_token: task.task_token,
                _heart: heart,
            }),
        )))
    }
}

struct Taken {
    activities: Activities,
    task_token: Vec<u8>,
    /// It stops when this is dropped.
    _heart: JoinSet<()>,
}

#[async_trait]
impl Ticket for Taken {
    async fn close(self: Box<Self>, has_succeeded: bool) {
        let (Activities { settings, .. }, task_token) = (&self.activities, self.task_token.clone());
        let (Ok(mut client), namespace) = (self.activities.client().await, settings.namespace())
        else {
            return;
        };
        let closed = if has_succeeded {
            let done = api::RespondActivityTaskCompletedRequest {
                task_token,
                namespace,
                ..Default::default()
            };
            client
                .respond_activity_task_completed(settings.request(done, CALL))
                .await
                .map(drop)
        } else {
            let failure_info = Some(FailureInfo::ApplicationFailureInfo(
                ApplicationFailureInfo {
                    non_retryable: true,
                    ..Default::default()
                },
            ));
            let failure = Some(Failure {
                message: "see `plimsoll jobs`".into(),
                failure_info,
                ..Failure::default()
            });
            let done = api::RespondActivityTaskFailedRequest {
                task_token,
                namespace,
                failure,
                ..Default::default()
            };
            client
                .respond_activity_task_failed(settings.request(done, CALL))
                .await
                .map(drop)
        };
        if let Err(status) = closed {
            tracing::debug!(
                error = status.message(),
                "an activity could not be closed, and will time out"
            );
        }
    }
}

//! The dispatcher that carries each work item as a *standalone activity*: one that belongs to no
//! workflow.
//!
//! A *work item* is the id of a job, or of a part of one. An activity's id is made from its work
//! item, so sending an item twice starts one activity. The worker that receives it sends heartbeats
//! until the work is over, so that whoever waits for the activity learns if that worker is lost.

use std::sync::Arc;
use std::time::Duration;
use std::{env, process};

use plimsoll_contract::JobError;
use plimsoll_handler::async_trait;
use plimsoll_runtime::dispatch::{DispatchQueue, Dispatcher, WorkClaim, WorkItem};
use serde_json::json;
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

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The server answers a long poll within a minute.
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(70);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A worker that sends no heartbeat for this long counts as lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(8);
/// Temporal requires a limit on an activity's length. The real one is its node's `timeout`.
const MAX_ACTIVITY_DURATION: Duration = Duration::from_secs(365 * 86_400);
/// An activity that no worker takes ends after this long, and is sent again if it is still wanted.
const MAX_QUEUED_DURATION: Duration = Duration::from_secs(3600);

/// One account's connection to Temporal. Its clones share that connection.
#[derive(Clone)]
pub(crate) struct TemporalDispatcher {
    settings: Arc<Settings>,
    /// The start of the names of the account's task queues, and of its activities' ids.
    prefix: String,
    /// The name under which Temporal shows this process.
    identity: String,
    /// The client is made on first use, since that needs an async runtime.
    client: Arc<OnceCell<Client>>,
}

#[async_trait]
impl Dispatcher for TemporalDispatcher {
    async fn send(&self, queue: DispatchQueue, item: &WorkItem) -> Result<(), JobError> {
        let start = self.start_message(queue, item)?;
        let request = self.settings.request(start, CALL_TIMEOUT);
        let mut client = self.client().await?;
        client
            .start_activity_execution(request)
            .await
            .map_err(to_job_error)?;
        Ok(())
    }

    async fn wait_for_end(&self, item: &WorkItem) -> Result<(), JobError> {
        let poll = api::PollActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: self.activity_id(item),
            ..Default::default()
        };
        let mut client = self.client().await?;
        loop {
            let request = self.settings.request(poll.clone(), LONG_POLL_TIMEOUT);
            let response = client.poll_activity_execution(request).await;
            if response.map_err(to_job_error)?.get_ref().outcome.is_some() {
                return Ok(());
            }
        }
    }

    async fn receive(
        &self,
        queue: DispatchQueue,
    ) -> Result<Option<(WorkItem, Box<dyn WorkClaim>)>, JobError> {
        let poll = api::PollActivityTaskQueueRequest {
            namespace: self.namespace(),
            task_queue: Some(self.task_queue(queue)),
            identity: self.identity.clone(),
            ..Default::default()
        };
        let request = self.settings.request(poll, LONG_POLL_TIMEOUT);
        let response = self.client().await?.poll_activity_task_queue(request).await;
        let task = response.map_err(to_job_error)?.into_inner();

        // A poll that finds no activity in time is answered with an empty task.
        let Some(payload) = task.input.as_ref().and_then(|input| input.payloads.first()) else {
            return Ok(None);
        };
        let item = serde_json::from_slice(&payload.data).map_err(|_| {
            let id = &task.activity_id;
            JobError::permanent(format!(
                "the activity `{id}` was not sent by this release of Plimsoll"
            ))
        })?;
        let claim = ActivityClaim::start(self.clone(), task.task_token);
        Ok(Some((item, Box::new(claim))))
    }
}

impl TemporalDispatcher {
    pub(crate) fn new(settings: Settings, account: &str) -> Self {
        let host = env::var("HOSTNAME").unwrap_or_default();
        Self {
            prefix: format!("{}-{account}", settings.task_queue_prefix()),
            identity: format!("{}@{host}", process::id()),
            settings: Arc::new(settings),
            client: Arc::default(),
        }
    }

    async fn client(&self) -> Result<Client, JobError> {
        let connect = async || self.settings.channel().map(Client::new);
        self.client.get_or_try_init(connect).await.cloned()
    }

    fn namespace(&self) -> String {
        self.settings.namespace().into()
    }

    fn task_queue(&self, queue: DispatchQueue) -> TaskQueue {
        TaskQueue {
            name: format!("{}-{queue}", self.prefix),
            ..TaskQueue::default()
        }
    }

    fn activity_id(&self, item: &WorkItem) -> String {
        format!("{}-{item}", self.prefix)
    }

    /// Returns the message that starts a work item's activity, unless that is running already.
    fn start_message(
        &self,
        queue: DispatchQueue,
        item: &WorkItem,
    ) -> Result<api::StartActivityExecutionRequest, JobError> {
        let activity_type = match queue {
            DispatchQueue::Parts => "plimsoll.part",
            _ => "plimsoll.job",
        };
        let payload = Payload {
            metadata: [("encoding".into(), "json/plain".into())].into(),
            data: json!(item).to_string().into(),
            ..Payload::default()
        };
        // The store decides about further attempts.
        let try_once = RetryPolicy {
            maximum_attempts: 1,
            ..RetryPolicy::default()
        };

        Ok(api::StartActivityExecutionRequest {
            namespace: self.namespace(),
            identity: self.identity.clone(),
            request_id: getrandom::u64().map_err(JobError::temporary)?.to_string(),
            activity_id: self.activity_id(item),
            activity_type: Some(ActivityType {
                name: activity_type.into(),
            }),
            task_queue: Some(self.task_queue(queue)),
            // These conversions fail only for durations far longer than the constants.
            schedule_to_start_timeout: MAX_QUEUED_DURATION.try_into().ok(),
            start_to_close_timeout: MAX_ACTIVITY_DURATION.try_into().ok(),
            heartbeat_timeout: HEARTBEAT_TIMEOUT.try_into().ok(),
            retry_policy: Some(try_once),
            input: Some(Payloads {
                payloads: vec![payload],
            }),
            id_conflict_policy: ActivityIdConflictPolicy::UseExisting.into(),
            ..Default::default()
        })
    }

    /// Sends heartbeats for an activity until the future is dropped.
    async fn send_heartbeats(self, task_token: Vec<u8>) {
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let heartbeat = api::RecordActivityTaskHeartbeatRequest {
                task_token: task_token.clone(),
                namespace: self.namespace(),
                ..Default::default()
            };
            let request = self.settings.request(heartbeat, HEARTBEAT_INTERVAL);
            // Failures are ignored, since the store decides whether the work goes on.
            if let Ok(mut client) = self.client().await {
                let _ = client.record_activity_task_heartbeat(request).await;
            }
        }
    }
}

/// An activity that this worker has received.
struct ActivityClaim {
    dispatcher: TemporalDispatcher,
    /// The token by which Temporal knows this attempt at the activity.
    task_token: Vec<u8>,
    /// The task that sends heartbeats, which stops when the claim is dropped.
    _heartbeats: JoinSet<()>,
}

impl ActivityClaim {
    fn start(dispatcher: TemporalDispatcher, task_token: Vec<u8>) -> Self {
        let mut heartbeats = JoinSet::new();
        heartbeats.spawn(dispatcher.clone().send_heartbeats(task_token.clone()));
        Self {
            dispatcher,
            task_token,
            _heartbeats: heartbeats,
        }
    }

    async fn report_success(&self, mut client: Client) -> Result<(), Status> {
        let message = api::RespondActivityTaskCompletedRequest {
            task_token: self.task_token.clone(),
            namespace: self.dispatcher.namespace(),
            ..Default::default()
        };
        let request = self.dispatcher.settings.request(message, CALL_TIMEOUT);
        client.respond_activity_task_completed(request).await?;
        Ok(())
    }

    /// Fails the activity. The job's error may quote data, so it stays in the store.
    async fn report_failure(&self, mut client: Client) -> Result<(), Status> {
        let details = ApplicationFailureInfo {
            non_retryable: true,
            ..Default::default()
        };
        let failure = Failure {
            message: "see `plimsoll jobs`".into(),
            failure_info: Some(FailureInfo::ApplicationFailureInfo(details)),
            ..Failure::default()
        };
        let message = api::RespondActivityTaskFailedRequest {
            task_token: self.task_token.clone(),
            namespace: self.dispatcher.namespace(),
            failure: Some(failure),
            ..Default::default()
        };
        let request = self.dispatcher.settings.request(message, CALL_TIMEOUT);
        client.respond_activity_task_failed(request).await?;
        Ok(())
    }
}

#[async_trait]
impl WorkClaim for ActivityClaim {
    async fn close(self: Box<Self>, has_succeeded: bool) {
        // The activity was received through this client, so it has been made already.
        let Ok(client) = self.dispatcher.client().await else {
            return;
        };
        let result = if has_succeeded {
            self.report_success(client).await
        } else {
            self.report_failure(client).await
        };
        if let Err(status) = result {
            tracing::debug!(
                error = status.message(),
                "an activity could not be closed, and will time out"
            );
        }
    }
}

fn to_job_error(status: Status) -> JobError {
    let hint = match status.code() {
        Code::Unimplemented => "; it needs server 1.31 or later, with `activity.enableStandalone`",
        _ => "",
    };
    JobError::temporary(format!("Temporal: {}{hint}", status.message()))
}

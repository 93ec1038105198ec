//! The route with Prometheus metrics, for the accounts that the caller may use.
//!
//! Apart from the count of responses, each value is worked out from the stored state when it is
//! asked for. So every server on a store reports the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use plimsoll_contract::{Job, JobStatus, Queue, Timestamp};
use plimsoll_operations::{Health, NodeSummary, Survey};

use crate::api::{ApiRequest, Empty, Route, Routes};
use crate::error::Result;

const CONTENT_TYPE_OF_METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A metric's name, without the prefix `plimsoll_`, and its help text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Metric(&'static str, &'static str);

const PROJECT_BROKEN: Metric = Metric(
    "project_broken",
    "Whether the last edit of the project is broken",
);
const NODE_FAILING: Metric = Metric("node_failing", "Whether the node has an incident");
const NODE_PAUSED: Metric = Metric("node_paused", "Whether the node is paused");
const NODE_ISSUES: Metric = Metric("node_issues", "The number of the node's issues");
const NODE_ROWS: Metric = Metric(
    "node_rows",
    "The rows that the node has, has validated or has delivered",
);
const NODE_COMPLETE_THROUGH: Metric = Metric(
    "node_complete_through_seconds",
    "The time through which the node's data is complete",
);
const NODE_LAST_SUCCESS: Metric =
    Metric("node_last_success_seconds", "When the node last succeeded");
const NODE_LAST_DURATION: Metric = Metric(
    "node_last_duration_seconds",
    "How long the node's last successful job took",
);
const CHECK_FAILING_ROWS: Metric = Metric("check_failing_rows", "The rows that a gate holds back");
const CHECK_DATASET_VIOLATIONS: Metric = Metric(
    "check_dataset_violations",
    "The open violations of the dataset as a whole",
);
const CHECK_RULE_ROWS: Metric = Metric("check_rule_rows", "The rows with a finding of a rule");
const JOBS: Metric = Metric("jobs", "The active jobs");
const HTTP_RESPONSES: Metric = Metric("http_responses_total", "The HTTP responses of this process");

/// The name and the value of a label.
type Label<'a> = (&'a str, &'a str);

pub(super) fn declare(routes: &mut Routes) {
    let route = Route::get("/metrics", "Get metrics in the Prometheus text format");
    routes.add_async::<Empty, Empty, String, _>(route, "text/plain", respond);
}

async fn respond(request: Arc<ApiRequest>) -> Result<Response> {
    let text = request.run_blocking(collect_metrics).await?;
    Ok(([(CONTENT_TYPE, CONTENT_TYPE_OF_METRICS)], text).into_response())
}

fn collect_metrics(request: &ApiRequest) -> Result<String> {
    let mut samples = Samples::default();
    for grant in &request.grants {
        let account = &grant.account;
        let survey = account.survey()?;
        let account_label = ("account", account.name.as_str());

        let is_broken = account.project.load_error().is_some();
        samples.add(PROJECT_BROKEN, &[account_label], is_broken.into());
        for summary in survey.health_graph().nodes {
            add_node(&mut samples, account_label, &summary, &survey);
        }
        add_active_jobs(&mut samples, account_label, &survey);
    }

    for (status, &count) in request.state.response_counts().iter() {
        let status = status.to_string();
        samples.add(HTTP_RESPONSES, &[("status", &status)], count as f64);
    }
    Ok(samples.render())
}

fn add_node(
    samples: &mut Samples,
    account_label: Label<'_>,
    summary: &NodeSummary,
    survey: &Survey,
) {
    let node_label = ("node", summary.node.as_str());
    let labels = [account_label, node_label];

    let is_failing = summary.health == Health::Failing;
    let is_paused = summary.state == "paused";
    samples.add(NODE_FAILING, &labels, is_failing.into());
    samples.add(NODE_PAUSED, &labels, is_paused.into());
    samples.add(NODE_ISSUES, &labels, summary.issues.len() as f64);
    if let Some(rows) = summary.rows {
        samples.add(NODE_ROWS, &labels, rows as f64);
    }
    if let Some(time) = summary.complete_through {
        samples.add(NODE_COMPLETE_THROUGH, &labels, unix_seconds(time));
    }
    if let Some(job) = &survey.state(&summary.node).last_success {
        add_last_success(samples, &labels, job);
    }

    if let Some(latest) = survey.latest_sample(&summary.node) {
        for (rule, &row_count) in &latest.by_rule {
            let labels = [account_label, node_label, ("rule", rule)];
            samples.add(CHECK_RULE_ROWS, &labels, row_count as f64);
        }
    }
}

fn add_last_success(samples: &mut Samples, labels: &[Label<'_>], job: &Job) {
    if let Some(end) = job.ended_at {
        samples.add(NODE_LAST_SUCCESS, labels, unix_seconds(end));
        if let Some(start) = job.started_at {
            let duration = end.duration_since(start);
            samples.add(NODE_LAST_DURATION, labels, duration.as_secs_f64());
        }
    }
    if let Some(tally) = &job.outcome.tally {
        samples.add(CHECK_FAILING_ROWS, labels, tally.failing as f64);
        samples.add(
            CHECK_DATASET_VIOLATIONS,
            labels,
            tally.dataset_violations as f64,
        );
    }
}

fn add_active_jobs(samples: &mut Samples, account_label: Label<'_>, survey: &Survey) {
    for queue in [Queue::Routine, Queue::Backfill] {
        for status in [JobStatus::Queued, JobStatus::Pending, JobStatus::Running] {
            let nodes = survey.plan.state.nodes.values();
            let count = nodes
                .flat_map(|node| node.active_jobs())
                .filter(|job| job.spec.queue() == queue && job.status == status)
                .count();
            let labels = [
                account_label,
                ("queue", &queue.to_string()),
                ("status", &status.to_string()),
            ];
            samples.add(JOBS, &labels, count as f64);
        }
    }
}

fn unix_seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

/// The lines of each metric so far. The text format needs a metric's lines to be together.
#[derive(Default)]
struct Samples {
    lines_by_metric: BTreeMap<Metric, String>,
}

impl Samples {
    fn add(&mut self, metric: Metric, labels: &[Label<'_>], value: f64) {
        let Metric(name, _) = metric;
        let labels: Vec<String> = labels.iter().map(format_label).collect();
        let labels = labels.join(",");
        let lines = self.lines_by_metric.entry(metric).or_default();
        *lines += &format!("plimsoll_{name}{{{labels}}} {value}\n");
    }

    fn render(self) -> String {
        let mut text = String::new();
        for (Metric(name, help), lines) in self.lines_by_metric {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            text += &format!("# HELP plimsoll_{name} {help}\n");
            text += &format!("# TYPE plimsoll_{name} {kind}\n");
            text += &lines;
        }
        text
    }
}

fn format_label(&(name, value): &Label<'_>) -> String {
    let escaped = value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n");
    format!("{name}=\"{escaped}\"")
}

//! Prometheus metrics, of the accounts that the caller may see.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use plimsoll_contract::{JobStatus, Queue, Timestamp};
use plimsoll_operations::Health;

use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::Result;

pub(super) fn declare(routes: &mut Routes) {
    routes.add_async::<Nothing, Nothing, String, _>(
        Route::get("/metrics", "Prometheus metrics"),
        "text/plain",
        |call| async move {
            Ok((
                [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
                call.work(metrics).await?,
            )
                .into_response())
        },
    );
}

/// By name and help, the lines of each.
#[derive(Default)]
struct Families(BTreeMap<(&'static str, &'static str), String>);

impl Families {
    fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&str, &str)],
        value: Option<f64>,
    ) {
        let label = |(name, text): &(&str, &str)| {
            format!(
                "{name}=\"{}\"",
                text.replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n")
            )
        };
        if let Some(value) = value {
            *self.0.entry((name, help)).or_default() += &format!(
                "plimsoll_{name}{{{}}} {value}\n",
                Vec::from_iter(labels.iter().map(label)).join(",")
            );
        }
    }
}

fn metrics(call: &Call) -> Result<String> {
    let (mut all, seconds, flag) = (
        Families::default(),
        |time: Timestamp| time.as_millisecond() as f64 / 1000.0,
        |is: bool| Some(f64::from(u8::from(is))),
    );
    for (account, _) in &call.grant {
        let (survey, own) = (account.survey()?, ("account", account.name.as_str()));
        all.add(
            "project_broken",
            "Whether the last edit of the project is broken",
            &[own],
            flag(account.project.fault().is_some()),
        );
        for card in survey.flow().nodes {
            let (labels, success) = (
                [own, ("node", card.node.as_str())],
                survey.state(&card.node).last_success.as_ref(),
            );
            let took = success
                .and_then(|job| Some(job.ended_at?.duration_since(job.started_at?).as_secs_f64()));
            all.add(
                "node_failing",
                "Whether it is the root cause of a trouble",
                &labels,
                flag(card.health == Health::Failing),
            );
            all.add(
                "node_paused",
                "Whether it starts no job",
                &labels,
                flag(card.state == "paused"),
            );
            all.add(
                "node_issues",
                "How many things about it need attention",
                &labels,
                Some(card.issues.len() as f64),
            );
            all.add(
                "node_rows",
                "The rows that it has, judges or has delivered",
                &labels,
                card.rows.map(|rows| rows as f64),
            );
            all.add(
                "node_complete_through_seconds",
                "How far it is complete",
                &labels,
                card.complete_through.map(seconds),
            );
            all.add(
                "node_last_success_seconds",
                "When it last succeeded",
                &labels,
                success.and_then(|job| job.ended_at).map(seconds),
            );
            all.add(
                "node_last_duration_seconds",
                "How long that took",
                &labels,
                took,
            );
            if let Some(tally) = success.and_then(|job| job.outcome.tally.as_ref()) {
                all.add(
                    "check_failing_rows",
                    "The rows that a gate holds back",
                    &labels,
                    Some(tally.failing as f64),
                );
                all.add(
                    "check_dataset_violations",
                    "The open violations of the dataset as a whole",
                    &labels,
                    Some(tally.whole as f64),
                );
            }
            if let Some(sample) = survey.latest_sample(&card.node) {
                for (rule, &count) in &sample.by_rule {
                    all.add(
                        "check_rule_rows",
                        "The rows with a finding of a rule",
                        &[labels[0], labels[1], ("rule", rule)],
                        Some(count as f64),
                    );
                }
            }
        }
        for (queue, status) in [Queue::Routine, Queue::Backfill]
            .into_iter()
            .flat_map(|queue| {
                [JobStatus::Queued, JobStatus::Pending, JobStatus::Running]
                    .map(|status| (queue, status))
            })
        {
            let count = survey
                .plan
                .state
                .nodes
                .values()
                .flat_map(|node| node.active_jobs())
                .filter(|job| (job.spec.queue(), job.status) == (queue, status))
                .count();
            all.add(
                "jobs",
                "The active jobs",
                &[
                    own,
                    ("queue", &queue.to_string()),
                    ("status", &status.to_string()),
                ],
                Some(count as f64),
            );
        }
    }
    for (status, &count) in &*call
        .shared
        .answers
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
    {
        all.add(
            "http_responses_total",
            "This process's answers",
            &[("status", &status.to_string())],
            Some(count as f64),
        );
    }
    let family = |((name, help), lines): ((&str, &str), String)| {
        format!(
            "# HELP plimsoll_{name} {help}\n# TYPE plimsoll_{name} {}\n{lines}",
            if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            }
        )
    };
    Ok(all.0.into_iter().map(family).collect())
}

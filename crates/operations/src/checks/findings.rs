//! A check's standing findings.

use std::collections::BTreeSet;

use plimsoll_contract::{Acceptance, Finding, Timestamp, Verdict, Version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{OperationError, Survey};

/// A search gives what it has after so many failing rows, so that no page takes long.
const MAX_SEARCHED: usize = 10_000;

/// One validation result. Terms are in N-Triples syntax.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FindingReport {
    /// The dataset that is checked.
    pub dataset: String,
    /// The row's key.
    pub key: String,
    /// The rule's name.
    pub rule: String,
    /// The column at fault.
    pub column: Option<String>,
    /// The rule's dimension.
    pub dimension: Option<String>,
    /// The node that does not conform.
    pub focus_node: String,
    /// The constraint component's local name.
    pub component: String,
    /// The severity's local name.
    pub severity: String,
    /// The path to the value.
    pub path: Option<String>,
    /// The value at fault.
    pub value: Option<String>,
    /// That value for people.
    pub value_text: Option<String>,
    /// The shape that declares the rule.
    pub shape: String,
    /// What is wrong.
    pub message: String,
    /// When it was first found.
    #[schemars(with = "crate::schema::Time")]
    pub first_seen: Timestamp,
    /// Its `reason` and `expires_at`, while it is part of a baseline.
    #[schemars(with = "Option<serde_json::Value>")]
    pub accepted: Option<Acceptance>,
}

impl FindingReport {
    /// The report of a finding about a row.
    pub fn new(dataset: &str, key: &str, finding: &Finding) -> Self {
        let Finding {
            rule,
            column,
            dimension,
            focus_node,
            severity,
            path,
            value,
            value_text,
            shape,
            message,
            first_seen,
            accepted,
            ..
        } = finding.clone();
        let (dataset, key, component) =
            (dataset.into(), key.into(), finding.component_name().into());
        Self {
            dataset,
            key,
            rule,
            column,
            dimension,
            focus_node,
            component,
            severity,
            path,
            value,
            value_text,
            shape,
            message,
            first_seen,
            accepted,
        }
    }
}

/// Which findings are wanted.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Search {
    /// Only those whose key, value, rule or message has this text, in any letter case.
    pub search: Option<String>,
    /// Only those of this rule.
    pub rule: Option<String>,
    /// Only those of this severity.
    pub severity: Option<String>,
}

/// A page of findings, in order of their keys.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Violations {
    /// The findings. A search may give a short page, or an empty one, before its end.
    pub results: Vec<FindingReport>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
    /// Why the check is not up to date, if it is not.
    pub outdated: Option<String>,
}

impl Survey {
    /// Up to `limit` of a check's findings, from a cursor or from the start.
    pub fn violations(
        &self,
        check: &str,
        search: &Search,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Violations> {
        let (dataset, (_, decision), state) = (
            Self::judged_by(&self.project, check)?,
            self.node(check)?,
            self.state(check),
        );
        if state.last_success.is_none() {
            return Err(OperationError::Conflict(format!(
                "{check} has not succeeded yet"
            )));
        }
        // Shapes may have severities of their own.
        let standing = state
            .last_success
            .iter()
            .flat_map(|job| &job.outcome.tally)
            .flat_map(|own| own.by_severity.keys());
        let known = BTreeSet::from_iter(standing.map(String::as_str).chain([
            "Violation",
            "Warning",
            "Info",
        ]));
        if let Some(asked) = search
            .severity
            .as_ref()
            .filter(|asked| !known.iter().any(|own| own.eq_ignore_ascii_case(asked)))
        {
            let known = Vec::from_iter(known).join(", ");
            return Err(OperationError::Invalid(format!(
                "there is no severity `{asked}`; {check} has {known}"
            )));
        }
        let mut page = Violations {
            results: Vec::new(),
            next: None,
            outdated: self.outdated(decision),
        };
        let (text, mut rows) = (
            search
                .search
                .as_deref()
                .unwrap_or_default()
                .trim()
                .to_lowercase(),
            self.verdicts(check, state.version, cursor, limit)?
                .enumerate(),
        );
        let is_wanted = |key: &str, own: &Finding| {
            search.rule.as_ref().is_none_or(|rule| *rule == own.rule)
                && search
                    .severity
                    .as_ref()
                    .is_none_or(|severity| severity.eq_ignore_ascii_case(&own.severity))
                && (text.is_empty()
                    || [
                        key,
                        &own.rule,
                        &own.message,
                        own.value_text.as_deref().unwrap_or_default(),
                    ]
                    .iter()
                    .any(|part| part.to_lowercase().contains(&text)))
        };
        page.next = loop {
            let Some((searched, row)) = rows.next() else {
                break None;
            };
            let (key, first, verdict) = row?;
            let mut wanted = verdict
                .findings
                .iter()
                .enumerate()
                .skip(first)
                .filter(|(_, own)| is_wanted(&key, own));
            let room = if searched < MAX_SEARCHED {
                limit - page.results.len()
            } else {
                break Some(format!("0:{key}"));
            };
            page.results.extend(
                wanted
                    .by_ref()
                    .take(room)
                    .map(|(_, own)| FindingReport::new(dataset, &key, own)),
            );
            if let Some((place, _)) = wanted.next() {
                break Some(format!("{place}:{key}"));
            }
        };
        Ok(page)
    }

    /// Each with its key, and the place of its first finding that no earlier page had.
    fn verdicts(
        &self,
        check: &str,
        version: Version,
        cursor: Option<&str>,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<(String, usize, Verdict)>>> {
        let start = cursor.map(|text| {
            text.split_once(':')
                .and_then(|(place, key)| Some((key.to_owned(), place.parse().ok()?)))
        });
        let start = start
            .map(|own| {
                own.ok_or_else(|| {
                    OperationError::Invalid("the cursor is not one of this list's".into())
                })
            })
            .transpose()?;
        let (store, mut after, mut rows) = (
            self.store()?,
            start.as_ref().map(|(key, _)| key.clone()),
            Vec::new(),
        );
        if let Some((key, place)) = start {
            rows.extend(
                store
                    .get(check, version, std::slice::from_ref(&key))?
                    .pop()
                    .flatten()
                    .map(|row| (key, place, row)),
            );
        }
        let mut next = move || {
            if rows.is_empty() {
                rows.extend(
                    store
                        .scan(
                            check,
                            version,
                            after.clone(),
                            size.clamp(200, 1000) as u32 + 1,
                        )?
                        .into_iter()
                        .rev()
                        .map(|own| (own.key, 0, own.row)),
                );
                after = rows.first().map(|(key, ..)| key.clone());
            }
            rows.pop()
                .map(|(key, place, row)| Ok((key, place, Verdict::from_row(&row)?)))
                .transpose()
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

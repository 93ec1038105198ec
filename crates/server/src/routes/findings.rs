//! A check's findings, and its pass rates.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use plimsoll_contract::spreadsheet_text;
use plimsoll_operations::{Sample, Search, Survey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Call, Limit, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

pub(super) fn declare(routes: &mut Routes) {
    routes.add(
        Route::get("nodes/{node}/violations", "A check's standing findings"),
        |call, asked: Asked, Nothing {}| {
            Ok(call.survey()?.violations(
                call.param("node"),
                &asked.search(),
                asked.cursor.as_deref(),
                asked.limit.0 as usize,
            )?)
        },
    );
    routes.add_async::<Search, Nothing, String, _>(
        Route::get(
            "nodes/{node}/violations.csv",
            "All of them, for a spreadsheet",
        ),
        "text/csv",
        download,
    );
    routes.add(
        Route::get(
            "nodes/{node}/rates",
            "A check's findings over time, counted",
        ),
        |call, Nothing {}, Nothing {}| {
            Ok(Rates {
                samples: call.survey()?.rates(call.param("node"))?,
            })
        },
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Asked {
    /// Only those whose key, value, rule or message has this text, in any letter case.
    search: Option<String>,
    /// Only those of this rule.
    rule: Option<String>,
    /// Only those of this severity.
    severity: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

impl Asked {
    fn search(&self) -> Search {
        let mut search = Search::default();
        (search.search, search.rule, search.severity) = (
            self.search.clone(),
            self.rule.clone(),
            self.severity.clone(),
        );
        search
    }
}

#[derive(Serialize, JsonSchema)]
struct Rates {
    /// Oldest first.
    samples: Vec<Sample>,
}

/// Every page is of one version. If that is pruned meanwhile, the download breaks off rather than seem whole.
async fn download(call: Arc<Call>) -> Result<Response> {
    let (search, survey) = (
        call.query::<Asked>()?.search(),
        call.work(Call::survey).await?,
    );
    let page = move |cursor: Option<String>| {
        let (call, survey, search) = (Arc::clone(&call), Arc::clone(&survey), search.clone());
        async move {
            call.work(move |call| rows(&survey, call.param("node"), &search, cursor.as_deref()))
                .await
        }
    };
    let (first, next) = page(None).await?;
    let rest = stream::try_unfold(next, move |cursor| {
        let rows = cursor.map(|cursor| page(Some(cursor)));
        async move {
            let Some(rows) = rows else { return Ok(None) };
            rows.await
                .map(Some)
                .map_err(|_| std::io::Error::other("a page of the download failed"))
        }
    });
    Ok((
        [(CONTENT_TYPE, "text/csv; charset=utf-8")],
        Body::from_stream(stream::iter([Ok(first)]).chain(rest)),
    )
        .into_response())
}

fn rows(
    survey: &Survey,
    check: &str,
    search: &Search,
    cursor: Option<&str>,
) -> Result<(Vec<u8>, Option<String>)> {
    let (page, mut writer) = (
        survey.violations(check, search, cursor, Limit::MAX.0 as usize)?,
        csv::Writer::from_writer(Vec::new()),
    );
    if cursor.is_none() {
        writer
            .write_record([
                "key",
                "rule",
                "value",
                "severity",
                "first_seen",
                "message",
                "accepted",
            ])
            .map_err(Problem::failure)?;
    }
    for own in &page.results {
        let (value, accepted) = (
            own.value_text.as_deref().unwrap_or_default(),
            own.accepted.as_ref().map_or("", |own| &own.reason),
        );
        let cells = [
            &own.key,
            &own.rule,
            value,
            &own.severity,
            &format!("{:.0}", own.first_seen),
            &own.message,
            accepted,
        ];
        writer
            .write_record(cells.map(|cell| spreadsheet_text(cell).into_owned()))
            .map_err(Problem::failure)?;
    }
    Ok((writer.into_inner().map_err(Problem::failure)?, page.next))
}

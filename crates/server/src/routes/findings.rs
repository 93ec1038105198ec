//! The routes for a check's findings, as pages or as a CSV download, and for its pass rates.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use plimsoll_contract::escape_formula;
use plimsoll_operations::{FindingPage, FindingReport, FindingSearch, RateSample, Survey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{ApiRequest, Empty, PageSize, Route, Routes};
use crate::error::{ApiError, Result};

const CSV_HEADER: [&str; 7] = [
    "key",
    "rule",
    "value",
    "severity",
    "first_seen",
    "message",
    "accepted",
];

pub(super) fn declare(routes: &mut Routes) {
    let summary = "List a check's current findings";
    routes.add(Route::get("nodes/{node}/violations", summary), list);

    let summary = "Download a check's current findings as CSV";
    let route = Route::get("nodes/{node}/violations.csv", summary);
    routes.add_async::<FindingSearch, Empty, String, _>(route, "text/csv", download);

    let summary = "Get the counts of a check's findings over time";
    routes.add(Route::get("nodes/{node}/rates", summary), rates);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FindingsQuery {
    /// Only the findings whose key, value, rule or message has this text, in any letter case.
    search: Option<String>,
    /// Only the findings of this rule.
    rule: Option<String>,
    /// Only the findings of this severity.
    severity: Option<String>,
    /// The `next` of the previous page.
    cursor: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

impl FindingsQuery {
    fn to_search(&self) -> FindingSearch {
        let mut search = FindingSearch::default();
        search.search = self.search.clone();
        search.rule = self.rule.clone();
        search.severity = self.severity.clone();
        search
    }
}

fn list(request: &ApiRequest, query: FindingsQuery, _: Empty) -> Result<FindingPage> {
    let survey = request.survey()?;
    let cursor = query.cursor.as_deref();
    Ok(survey.violations(
        request.node(),
        &query.to_search(),
        cursor,
        query.limit.get(),
    )?)
}

#[derive(Serialize, JsonSchema)]
struct Rates {
    /// What the check found at each time, oldest first.
    samples: Vec<RateSample>,
}

fn rates(request: &ApiRequest, _: Empty, _: Empty) -> Result<Rates> {
    let samples = request.survey()?.rates(request.node())?;
    Ok(Rates { samples })
}

/// Streams all findings as CSV, a page at a time.
async fn download(request: Arc<ApiRequest>) -> Result<Response> {
    let download = Download {
        search: request.query::<FindingsQuery>()?.to_search(),
        survey: request.run_blocking(ApiRequest::survey).await?,
        request,
    };
    // The first page is read before the response starts, so that an error still gets its status.
    let first_page = download.clone().read_page(None).await?;
    let later_pages = stream::try_unfold(first_page.next_cursor, move |cursor| {
        download.clone().read_later_page(cursor)
    });

    let body = Body::from_stream(stream::iter([Ok(first_page.csv)]).chain(later_pages));
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response())
}

/// A CSV download in progress.
///
/// All pages come from one survey (a snapshot of the nodes' state), and so from one version of the
/// verdicts. If that version is pruned meanwhile, the response breaks off, so that it cannot be
/// taken for complete.
#[derive(Clone)]
struct Download {
    request: Arc<ApiRequest>,
    survey: Arc<Survey>,
    search: FindingSearch,
}

struct CsvPage {
    csv: Vec<u8>,
    next_cursor: Option<String>,
}

impl Download {
    /// Reads the page at `cursor`, or without one the first page, which has the header.
    async fn read_page(self, cursor: Option<String>) -> Result<CsvPage> {
        let request = Arc::clone(&self.request);
        let read = move |request: &ApiRequest| {
            let cursor = cursor.as_deref();
            let limit = PageSize::MAX.get();
            let survey = &self.survey;
            let page = survey.violations(request.node(), &self.search, cursor, limit)?;

            let mut csv = Vec::new();
            if cursor.is_none() {
                csv.extend(format!("{}\n", CSV_HEADER.join(",")).bytes());
            }
            write_csv_rows(&page.results, &mut csv).map_err(ApiError::internal)?;
            let next_cursor = page.next;
            Ok(CsvPage { csv, next_cursor })
        };
        request.run_blocking(read).await
    }

    /// Returns the next chunk of the body with the cursor after it, or `None` at the end.
    async fn read_later_page(
        self,
        cursor: Option<String>,
    ) -> io::Result<Option<(Vec<u8>, Option<String>)>> {
        if cursor.is_none() {
            return Ok(None);
        }
        match self.read_page(cursor).await {
            Ok(page) => Ok(Some((page.csv, page.next_cursor))),
            // The HTTP status has already been sent, so the client cannot be given the error. The
            // log has it.
            Err(_) => Err(io::Error::other("a page of the download failed")),
        }
    }
}

fn write_csv_rows(findings: &[FindingReport], csv: &mut Vec<u8>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(csv);
    for finding in findings {
        let acceptance = finding.accepted.as_ref();
        let cells = [
            finding.key.as_str(),
            &finding.rule,
            finding.value_text.as_deref().unwrap_or_default(),
            &finding.severity,
            &format!("{:.0}", finding.first_seen),
            &finding.message,
            acceptance.map_or("", |acceptance| &acceptance.reason),
        ];
        writer.write_record(cells.map(|cell| escape_formula(cell).into_owned()))?;
    }
    writer.flush()
}

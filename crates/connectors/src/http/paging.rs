//! Walks through the pages of one listing. A page that could hide a gap is asked for again, and never believed at once.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::time::Duration;

use plimsoll_contract::{Digest, JobError, fold_name};
use reqwest::header::LINK;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Client, Reply};
use super::links;
use crate::formats::json::{Object, member, records_of, scalar};

/// An empty page ends the listing only if it stays empty for so many more tries.
const CONFIRMATIONS: u32 = 2;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PAGES: u64 = 1_000_000;
const MAX_EMPTY_PAGES: u32 = 1000;
/// Folded names.
const TOTALS: [&str; 4] = ["total", "totalcount", "totalresults", "totalitems"];

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    by: Style,
    /// Where a reply has the next cursor or link.
    next: Option<String>,
    param: Option<String>,
    /// Where a reply says whether there is more.
    more: Option<String>,
    /// Where a reply says how many records there are in all.
    total: Option<String>,
    size: Option<NonZeroU32>,
    size_param: Option<String>,
    first: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Style {
    Cursor,
    Link,
    Offset,
    Page,
}

impl Paging {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (self.by, &self.next) {
            (Style::Cursor, None) => Err("paging by cursor needs `next`: where a reply has the next cursor"),
            (Style::Offset | Style::Page, Some(_)) => Err("paging by number has no use for `next`"),
            _ => Ok(()),
        }
    }

    fn param(&self) -> &str {
        self.param.as_deref().unwrap_or(match self.by {
            Style::Offset => "offset",
            Style::Page => "page",
            Style::Cursor | Style::Link => "cursor",
        })
    }

    fn first(&self) -> u64 {
        self.first.unwrap_or((self.by == Style::Page).into())
    }
}

/// The URL, with this value alone for the name.
pub(super) fn with_query(url: &Url, name: &str, value: &str) -> Url {
    let mut changed = url.clone();
    changed
        .query_pairs_mut()
        .clear()
        .extend_pairs(url.query_pairs().filter(|(own, _)| own != name))
        .append_pair(name, value);
    changed
}

pub(super) struct Pager<'a> {
    client: &'a Client<'a>,
    paging: Option<&'a Paging>,
    records: Option<&'a str>,
    /// `None` at the end.
    url: Option<Url>,
    pages: u64,
    /// The page's number or offset.
    position: u64,
    /// Of the requests that have been answered, and of the pages that they gave.
    asked: HashSet<Digest>,
    given: HashSet<Digest>,
    /// The length of the page before, if this one is to start with its last record.
    overlap: Option<u64>,
    empty_pages: u32,
    /// What the replies have at `paging.total`.
    pub(super) total: Option<u64>,
    /// What the last reply seems to give as the total.
    pub(super) apparent_total: Option<u64>,
    /// Whether the only page was full, and had nothing at `paging.next`.
    pub(super) is_doubtful: bool,
}

/// Takes a page's records, and says of each whether its key had come before.
type Take<'t> = &'t mut dyn FnMut(&[&RawValue]) -> Result<Vec<bool>, JobError>;

impl<'a> Pager<'a> {
    pub(super) fn new(
        client: &'a Client<'a>,
        mut url: Url,
        paging: Option<&'a Paging>,
        records: Option<&'a str>,
    ) -> Self {
        if let Some(own) = paging {
            url = own.size.iter().fold(url, |url, size| {
                with_query(&url, own.size_param.as_deref().unwrap_or("limit"), &size.to_string())
            });
            if matches!(own.by, Style::Offset | Style::Page) {
                url = with_query(&url, own.param(), &own.first().to_string());
            }
        }
        let (position, [asked, given]) = (paging.map_or(0, Paging::first), Default::default());
        Self {
            client,
            paging,
            records,
            url: Some(url),
            pages: 0,
            position,
            asked,
            given,
            overlap: None,
            empty_pages: 0,
            total: None,
            apparent_total: None,
            is_doubtful: false,
        }
    }

    pub(super) fn walk(&mut self, take: Take<'_>) -> Result<(), JobError> {
        while let Some(url) = self.url.take() {
            let (client, mut confirmations) = (self.client, 0);
            self.pages += 1;
            self.asked.insert(Digest::of([url.as_str()]));
            if self.pages > MAX_PAGES || self.empty_pages > MAX_EMPTY_PAGES {
                return Err(JobError::permanent(format!(
                    "there are more than {MAX_PAGES} pages, or {MAX_EMPTY_PAGES} empty ones in a row; if replies say when they end, set `paging.more`"
                )));
            }
            let turn = || loop {
                if self.turn(&url, &client.get(&url)?, confirmations == CONFIRMATIONS, take)? {
                    return Ok(());
                }
                confirmations += 1;
                client.rest(PAUSE)?;
            };
            client
                .persist(turn)
                .map_err(|error| error.reworded(|cause| format!("page {}: {cause}", self.pages)))?;
        }
        Ok(())
    }

    /// Returns false if the page is empty, and is to be asked for again.
    fn turn(
        &mut self,
        url: &Url,
        reply: &Reply,
        is_confirmed: bool,
        take: Take<'_>,
    ) -> Result<bool, JobError> {
        let body: &RawValue = serde_json::from_str(&reply.body).map_err(JobError::temporary)?;
        let records = records_of(body, self.records)
            .map_err(|cause| JobError::permanent(format!("the reply has no records: {cause}")))?;
        let complaint = ["errors", "error"]
            .into_iter()
            .find_map(|name| member(body, name).filter(|own| has_content(own.get())));
        // Beside records only a list of errors counts, and the records may be that list.
        let is_complaint = |own: &&RawValue| {
            let listed = serde_json::from_str::<Vec<&RawValue>>(own.get()).unwrap_or_default();
            records.first().is_none_or(|first| listed.first().is_some_and(|error| error.get() != first.get()))
        };
        if let Some(complaint) = complaint.filter(is_complaint) {
            return Err(JobError::temporary(format!(
                "the reply {}, and says: {}",
                if records.is_empty() { "has no records" } else { "may lack records" },
                self.client.quote(url, complaint.get())
            )));
        }
        if records.is_empty() && !is_confirmed {
            return Ok(false);
        }
        let link = reply.headers.get_all(LINK).iter().find_map(|value| links::next(value.to_str().ok()?));
        let counted = reply.headers.get("x-total-count").and_then(|own| own.to_str().ok()?.parse().ok());
        let total = |name: &str, value: &str| {
            value.parse().ok().filter(|_| TOTALS.contains(&name) || name == "count")
        };
        self.apparent_total =
            counted.or_else(|| find(body, 0, is_about_paging, &total).map(|(_, total)| total));
        let Some(paging) = self.paging else {
            let signs = [
                (link.is_some(), "a `Link` header"),
                (reply.status == StatusCode::PARTIAL_CONTENT, "the status 206"),
                (counted > Some(records.len() as u64), "an `X-Total-Count` header"),
            ];
            let sign = signs.into_iter().find_map(|(holds, sign)| holds.then(|| sign.into()));
            return match sign.or_else(|| sign_of_more(body, records.len())) {
                Some(sign) => Err(JobError::permanent(format!(
                    "the reply has {sign}, so there are more pages; set `paging`"
                ))),
                None => take(&records).map(|_| true),
            };
        };
        let said = |path: &Option<String>| {
            member(body, path.as_ref()?).and_then(scalar).filter(|text| !text.is_empty())
        };
        let digest = Digest::of(records.iter().map(|own| own.get()));
        let more = match said(&paging.more).map(|own| own.to_lowercase()).as_deref() {
            None => None,
            Some("true" | "1") => Some(true),
            Some("false" | "0") => Some(false),
            Some(_) => {
                return Err(JobError::permanent("the reply has neither true nor false at `paging.more`"));
            }
        };
        let is_repeat = !records.is_empty() && self.given.contains(&digest);
        let repeated = || JobError::temporary("the server gave an earlier page again; is `paging` right?");
        self.total = said(&paging.total).and_then(|total| total.parse().ok()).or(self.total);
        if paging.total.is_some() && self.total.is_none() {
            return Err(JobError::permanent("the reply has no number at `paging.total`"));
        }
        let next = match paging.by {
            Style::Cursor | Style::Link => {
                let next = if paging.next.is_some() { said(&paging.next) } else { link.map(String::from) }
                    .filter(|_| more != Some(false));
                let is_lost = next.is_none()
                    && more != Some(false)
                    && self.pages == 1
                    && paging.next.as_ref().is_none_or(|path| member(body, path).is_none());
                self.is_doubtful = is_lost
                    && paging.next.is_some()
                    && paging.size.is_some_and(|size| size.get() as usize == records.len());
                if let Some(sign) = is_lost.then(|| sign_of_more(body, records.len())).flatten() {
                    return Err(JobError::permanent(format!(
                        "the reply has {sign}, and nothing where `paging` looks for the next page"
                    )));
                }
                let next = next
                    .map(|next| {
                        if paging.by == Style::Link {
                            follow(url, &next)
                        } else {
                            Ok(with_query(url, paging.param(), &next))
                        }
                    })
                    .transpose()?;
                match next {
                    // A feed stays at its last cursor.
                    Some(next) if next == *url && records.is_empty() => None,
                    Some(next) if is_repeat || self.asked.contains(&Digest::of([next.as_str()])) => {
                        return Err(repeated());
                    }
                    None if more.unwrap_or_else(|| says_more(body)) => {
                        return Err(JobError::temporary("the reply says that there is more, and not where"));
                    }
                    next => {
                        take(&records)?;
                        self.given.insert(digest);
                        next
                    }
                }
            }
            _ if is_repeat => return Err(repeated()),
            _ if records.is_empty() && more == Some(true) => {
                return Err(JobError::temporary("the reply is empty, and says that there is more"));
            }
            _ => {
                let known = take(&records)?;
                self.given.insert(digest);
                self.step(paging, &known)
                    .filter(|&position| more != Some(false) || position < self.position)
                    .map(|position| {
                        self.position = position;
                        with_query(url, paging.param(), &position.to_string())
                    })
            }
        };
        self.empty_pages = if records.is_empty() { self.empty_pages + 1 } else { 0 };
        self.url = next;
        Ok(true)
    }

    /// The next number or offset. An offset's page starts with the last record of the one before, so that records which
    /// have moved up, since earlier ones were deleted, are noticed and fetched.
    fn step(&mut self, paging: &Paging, known: &[bool]) -> Option<u64> {
        let len = known.len() as u64;
        match (paging.by, self.overlap.take(), known) {
            (Style::Offset, Some(before), [] | [false, ..]) if self.position > paging.first() => {
                self.overlap = Some(before);
                self.given.clear();
                Some(self.position.saturating_sub(before.max(2) - 1).max(paging.first()))
            }
            (_, _, []) | (Style::Offset, Some(_), [true]) => None,
            (Style::Offset, _, [_, _, ..]) => {
                self.overlap = Some(len);
                Some(self.position + len - 1)
            }
            _ => Some(self.position + 1),
        }
    }
}

/// The credentials go with every request, so a link must not lead elsewhere.
fn follow(url: &Url, link: &str) -> Result<Url, JobError> {
    url.join(link)
        .ok()
        .filter(|next| next.origin() == url.origin())
        .ok_or_else(|| JobError::permanent("the link to the next page leads to another server, or is no URL"))
}

fn has_content(json: &str) -> bool {
    !matches!(json, "null" | "false" | "\"\"" | "0" | "{}" | "[]")
}

/// The first member near the top of a reply that `judge` makes something of, given its folded name and its JSON. It
/// looks into the members whose folded names it `enters`.
fn find<T>(
    value: &RawValue,
    depth: usize,
    enters: fn(&str) -> bool,
    judge: &dyn Fn(&str, &str) -> Option<T>,
) -> Option<(String, T)> {
    Object::of(value).filter(|_| depth < 3)?.0.into_iter().find_map(|(name, value)| {
        let folded = fold_name(&name);
        let found = judge(&folded, value.get()).map(|own| (format!("`{name}`"), own));
        found.or_else(|| enters(&folded).then(|| find(value, depth + 1, enters, judge))?)
    })
}

fn is_about_paging(name: &str) -> bool {
    name.contains("meta") || name.starts_with("pag")
}

fn says_more(body: &RawValue) -> bool {
    let says = |name: &str, value: &str| {
        (matches!(name, "hasmore" | "hasnextpage") && value == "true").then_some(())
    };
    find(body, 0, is_about_paging, &says).is_some()
}

/// A member that looks as if there were more than this first page of `count` records.
fn sign_of_more(body: &RawValue, count: usize) -> Option<String> {
    let leads_on = |name: &str, value: &str| {
        let exceeds = |least| value.parse::<usize>().is_ok_and(|number| number > least);
        match name {
            _ if TOTALS.contains(&name) => exceeds(count),
            "pages" | "totalpages" | "pagecount" | "lastpage" => exceeds(1),
            "more" | "hasmore" | "cursor" | "continuationtoken" => has_content(value),
            other => other.contains("next") && has_content(value),
        }
        .then_some(())
    };
    find(body, 0, |_| true, &leads_on).map(|(name, ())| name)
}

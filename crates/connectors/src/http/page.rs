//! One reply of a listing: its records, and what it says about the other pages.

use percent_encoding::{CONTROLS, percent_encode};
use plimsoll_contract::{Digest, JobError, fold_name};
use reqwest::StatusCode;
use reqwest::header::LINK;
use serde_json::value::RawValue;

use super::client::Reply;
use super::links;
use crate::formats::json::{Object, member, records_of, scalar};

/// The folded names under which APIs count all the records of a listing.
const TOTALS: [&str; 9] = [
    "total",
    "totalcount",
    "totalresults",
    "totalitems",
    "totalelements",
    "totalrecords",
    "totalentries",
    "totalsize",
    "@odata.count",
];
/// The folded names under which they count its pages.
const PAGE_COUNTS: [&str; 4] = ["pages", "totalpages", "pagecount", "lastpage"];
/// How many objects deep such members are looked for.
const MAX_DEPTH: usize = 3;

pub(super) struct Page<'a> {
    reply: &'a Reply,
    body: &'a RawValue,
    pub(super) records: Vec<&'a RawValue>,
}

impl<'a> Page<'a> {
    /// `path` is where the reply has its records.
    pub(super) fn parse(reply: &'a Reply, path: Option<&str>) -> Result<Self, JobError> {
        let body = serde_json::from_str(&reply.body).map_err(JobError::temporary)?;
        let records = records_of(body, path)
            .map_err(|cause| JobError::permanent(format!("the reply has no records: {cause}")))?;
        Ok(Self { reply, body, records })
    }

    /// The errors that a reply with a status of success reports, as JSON.
    pub(super) fn complaint(&self) -> Option<&'a str> {
        let complaint = ["errors", "error"]
            .into_iter()
            .find_map(|name| member(self.body, name).filter(|value| has_content(value.get())))?;
        let Some(first_record) = self.records.first() else { return Some(complaint.get()) };
        // Beside records only a list of errors counts, and the records may be that list.
        let listed = serde_json::from_str::<Vec<&RawValue>>(complaint.get()).unwrap_or_default();
        listed.first().filter(|error| error.get() != first_record.get()).map(|_| complaint.get())
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(self.records.iter().map(|record| record.get()))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        member(self.body, path).is_some()
    }

    /// The value at a path, unless it is null or empty.
    pub(super) fn text_at(&self, path: &str) -> Option<String> {
        member(self.body, path).and_then(scalar).filter(|text| !text.is_empty())
    }

    /// The next page according to the `Link` header, whose bytes may be in any encoding.
    pub(super) fn link(&self) -> Option<String> {
        self.reply.headers.get_all(LINK).iter().find_map(|value| {
            let bytes = value.as_bytes().iter().map(|&byte| if byte == b'\t' { b' ' } else { byte });
            let ascii = percent_encode(&Vec::from_iter(bytes), CONTROLS).to_string();
            links::next(&ascii).map(String::from)
        })
    }

    /// How many records the listing has, if the reply says so under a usual name.
    pub(super) fn apparent_total(&self) -> Option<u64> {
        // `count` comes last, since it may count only this page.
        self.total_in_header()
            .or_else(|| self.number_named(&TOTALS))
            .or_else(|| self.number_named(&["count"]))
    }

    /// How many pages the listing has, if the reply says so under a usual name.
    pub(super) fn apparent_page_count(&self) -> Option<u64> {
        self.number_named(&PAGE_COUNTS)
    }

    pub(super) fn says_more(&self) -> bool {
        let says = |name: &str, value: &str| {
            (matches!(name, "hasmore" | "hasnext" | "hasnextpage") && value == "true").then_some(())
        };
        find(self.body, 0, is_about_paging, &says).is_some()
    }

    /// What in a first page shows that more follow, in words. Totals are a sign only if it `heeds_totals`.
    pub(super) fn sign_of_more(&self, heeds_totals: bool) -> Option<String> {
        let count = self.records.len() as u64;
        let leads_on = |name: &str, value: &str| {
            let exceeds = |least| heeds_totals && number(value).is_some_and(|number| number > least);
            let is_sign = match name {
                _ if TOTALS.contains(&name) => exceeds(count),
                _ if PAGE_COUNTS.contains(&name) => exceeds(1),
                "more" | "hasmore" | "cursor" | "continuationtoken" => has_content(value),
                other => other.contains("next") && has_content(value),
            };
            is_sign.then_some(())
        };
        find(self.body, 0, |_| true, &leads_on).map(|(name, ())| format!("`{name}`"))
    }

    /// The same of its status and headers.
    pub(super) fn header_sign_of_more(&self) -> Option<String> {
        let signs = [
            (self.link().is_some(), "a `Link` header"),
            (self.reply.status == StatusCode::PARTIAL_CONTENT, "the status 206"),
            (self.total_in_header() > Some(self.records.len() as u64), "an `X-Total-Count` header"),
        ];
        signs.into_iter().find_map(|(holds, sign)| holds.then(|| sign.into()))
    }

    fn total_in_header(&self) -> Option<u64> {
        number(self.reply.headers.get("x-total-count")?.to_str().ok()?)
    }

    fn number_named(&self, names: &[&str]) -> Option<u64> {
        let judge = |name: &str, value: &str| number(value).filter(|_| names.contains(&name));
        find(self.body, 0, is_about_paging, &judge).map(|(_, number)| number)
    }
}

/// A count, which some APIs put in quotes.
fn number(json: &str) -> Option<u64> {
    json.trim_matches('"').parse().ok()
}

fn has_content(json: &str) -> bool {
    !matches!(json, "null" | "false" | "\"\"" | "0" | "{}" | "[]")
}

fn is_about_paging(name: &str) -> bool {
    name.contains("meta") || name.starts_with("pag")
}

/// The first member near the top of a reply that `judge` makes something of, given its folded name and its
/// JSON. It looks into the members whose folded names it `enters`.
fn find<T>(
    value: &RawValue,
    depth: usize,
    enters: fn(&str) -> bool,
    judge: &dyn Fn(&str, &str) -> Option<T>,
) -> Option<(String, T)> {
    Object::of(value).filter(|_| depth < MAX_DEPTH)?.0.into_iter().find_map(|(name, value)| {
        let folded = fold_name(&name);
        let found = judge(&folded, value.get()).map(|judged| (name.into_owned(), judged));
        found.or_else(|| enters(&folded).then(|| find(value, depth + 1, enters, judge))?)
    })
}

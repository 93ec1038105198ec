//! One reply of a listing: its records, and what it says about the other pages.

use percent_encoding::{CONTROLS, percent_encode};
use plimsoll_contract::{Digest, JobError, fold_name};
use plimsoll_formats::json::{Object, find_records, member, scalar};
use plimsoll_net::{StatusCode, Url};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::TextReply;
use super::links;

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
/// The headers in which they count its records.
const TOTAL_HEADERS: [&str; 4] = ["X-Total-Count", "X-Total", "X-Total-Results", "X-WP-Total"];
/// The headers other than `Link` that lead to the next page.
const NEXT_HEADERS: [&str; 5] = [
    "X-Next-Page",
    "X-Next-Cursor",
    "X-Next-Page-Token",
    "X-Continuation-Token",
    "X-Ms-Continuation",
];
/// The folded names of cursors that some APIs give on the last page too.
const CURSORS: [&str; 6] = [
    "after",
    "endcursor",
    "marker",
    "pagetoken",
    "continuation",
    "scrollid",
];
/// The folded names of the flags by which a search admits that it has left out records.
const INCOMPLETE: [&str; 3] = ["incompleteresults", "incompletesearch", "timedout"];
/// How many objects deep such members are looked for.
const MAX_DEPTH: usize = 3;

pub(super) struct Page<'a> {
    reply: &'a TextReply,
    body: &'a RawValue,
    pub(super) records: Vec<&'a RawValue>,
}

impl<'a> Page<'a> {
    /// `path` is where the reply has its records.
    pub(super) fn parse(reply: &'a TextReply, path: Option<&str>) -> Result<Self, JobError> {
        let body = serde_json::from_str(&reply.body).map_err(JobError::temporary)?;
        let records = find_records(body, path)
            .map_err(|cause| JobError::permanent(format!("the reply has no records: {cause}")))?;
        Ok(Self {
            reply,
            body,
            records,
        })
    }

    /// The errors that a reply with a status of success reports, as JSON.
    pub(super) fn complaint(&self) -> Option<&'a str> {
        let complaint = ["errors", "error"]
            .into_iter()
            .find_map(|name| member(self.body, name).filter(|value| has_content(value.get())))?;
        let Some(first_record) = self.records.first() else {
            return Some(complaint.get());
        };
        // Beside records only a list of errors counts, and the records may be that list.
        let listed = serde_json::from_str::<Vec<&RawValue>>(complaint.get()).unwrap_or_default();
        listed
            .first()
            .filter(|error| error.get() != first_record.get())
            .map(|_| complaint.get())
    }

    /// The flag by which the reply admits that it lacks records.
    pub(super) fn incomplete_flag(&self) -> Option<String> {
        let is_raised =
            |name: &str, value: &str| (INCOMPLETE.contains(&name) && value == "true").then_some(());
        find(self.body, 0, is_about_paging, &is_raised).map(|(name, ())| name)
    }

    /// The name of a member that looks like a cursor, and does not merely repeat a parameter of the request.
    pub(super) fn apparent_cursor(&self, asked: &Url) -> Option<String> {
        let is_cursor = |name: &str, value: &str| {
            let is_echo = || {
                asked
                    .query_pairs()
                    .any(|(_, sent)| sent == value.trim_matches('"'))
            };
            (CURSORS.contains(&name) && has_content(value) && !is_echo()).then_some(())
        };
        find(self.body, 0, |_| true, &is_cursor).map(|(name, ())| name)
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(self.records.iter().map(|record| record.get()))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        member(self.body, path).is_some()
    }

    /// The value at a path, unless it is null or empty.
    pub(super) fn text_at(&self, path: &str) -> Option<String> {
        member(self.body, path)
            .and_then(scalar)
            .filter(|text| !text.is_empty())
    }

    /// The next page according to the `Link` header, whose bytes may be in any encoding.
    pub(super) fn link(&self) -> Option<String> {
        self.reply.headers.get_all("link").iter().find_map(|value| {
            let bytes = value
                .as_bytes()
                .iter()
                .map(|&byte| if byte == b'\t' { b' ' } else { byte });
            let ascii = percent_encode(&Vec::from_iter(bytes), CONTROLS).to_string();
            links::next(&ascii).map(String::from)
        })
    }

    /// How many records the listing has, if the reply says so under a usual name.
    pub(super) fn apparent_total(&self) -> Option<u64> {
        // `count` comes last, since it may count only this page.
        self.total_in_header()
            .map(|(_, total)| total)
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
            let exceeds =
                |least| heeds_totals && number(value).is_some_and(|number| number > least);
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
        let is_partial = self.reply.status == StatusCode::PARTIAL_CONTENT;
        let larger_total = self
            .total_in_header()
            .filter(|&(_, total)| total > self.records.len() as u64);
        self.header_that_leads_on()
            .or_else(|| is_partial.then(|| "the status 206".into()))
            .or_else(|| larger_total.map(|(name, _)| format!("an `{name}` header")))
    }

    /// The header that points to a next page, in words.
    pub(super) fn header_that_leads_on(&self) -> Option<String> {
        if self.link().is_some() {
            return Some("a `Link` header".into());
        }
        let is_set = |name: &&str| {
            self.header(name)
                .is_some_and(|text| !text.is_empty() && has_content(text))
        };
        NEXT_HEADERS
            .into_iter()
            .find(is_set)
            .map(|name| format!("an `{name}` header"))
    }

    fn total_in_header(&self) -> Option<(&'static str, u64)> {
        TOTAL_HEADERS
            .into_iter()
            .find_map(|name| Some((name, number(self.header(name)?)?)))
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.reply.headers.get(name)?.to_str().ok()
    }

    fn number_named(&self, names: &[&str]) -> Option<u64> {
        let judge =
            |name: &str, value: &str| names.contains(&name).then(|| number(value)).flatten();
        find(self.body, 0, is_about_paging, &judge).map(|(_, number)| number)
    }
}

/// A count, which some APIs put in quotes, and search engines in an object.
fn number(json: &str) -> Option<u64> {
    /// An object with other members, such as a currency, counts no records.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Hits {
        value: u64,
        #[serde(rename = "relation")]
        _relation: Option<String>,
    }

    if json.starts_with('{') {
        return serde_json::from_str::<Hits>(json)
            .ok()
            .map(|hits| hits.value);
    }
    json.trim_matches('"').parse().ok()
}

fn has_content(json: &str) -> bool {
    !matches!(json, "null" | "false" | "\"\"" | "0" | "{}" | "[]")
}

fn is_about_paging(name: &str) -> bool {
    name.contains("meta") || name.starts_with("pag") || name == "hits"
}

/// The first member near the top of a reply that `judge` makes something of, given its folded name and its
/// JSON. It looks into the members whose folded names it `enters`.
fn find<T>(
    value: &RawValue,
    depth: usize,
    enters: fn(&str) -> bool,
    judge: &dyn Fn(&str, &str) -> Option<T>,
) -> Option<(String, T)> {
    Object::parse(value)
        .filter(|_| depth < MAX_DEPTH)?
        .0
        .into_iter()
        .find_map(|(name, value)| {
            let folded = fold_name(&name);
            let found = judge(&folded, value.get()).map(|judged| (name.into_owned(), judged));
            found.or_else(|| enters(&folded).then(|| find(value, depth + 1, enters, judge))?)
        })
}

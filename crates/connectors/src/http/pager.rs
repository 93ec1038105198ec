//! Reads one listing whole, or fails.
//!
//! Numbered pages shift while they are read. A deletion moves records to earlier pages, which a pass from
//! first to last can miss; an insertion moves them to later ones, which only a pass from last to first can
//! miss. So such a listing is read both ways, and again while that still turns up records.

use std::time::Duration;

use plimsoll_contract::{Digest, ErrorKind, JobError};
use plimsoll_net::Url;

use super::client::{Client, TextReply};
use super::listing::{Listing, Sighting};
use super::page::Page;
use super::paging::{Paging, Style, without_query};
use super::walk::{LonePage, Start, Walk};

/// An empty page is believed only if it stays empty for so many more tries.
const CONFIRMATIONS: u32 = 2;
const PAUSE: Duration = Duration::from_millis(125);
/// How often a listing is read before the job gives up on it.
const MAX_ROUNDS: u32 = 3;

pub(super) struct Pager<'a> {
    pub(super) client: &'a Client<'a>,
    /// Where a reply has its records.
    pub(super) records: Option<&'a str>,
}

impl Pager<'_> {
    /// Reads a listing that has only one page.
    pub(super) fn list_one(&self, url: &Url, listing: &mut Listing<'_>) -> Result<(), JobError> {
        let take = |page: &Page<'_>| {
            let counts_more = page.apparent_total() > Some(page.records.len() as u64);
            let sign = page
                .header_sign_of_more()
                .or_else(|| page.sign_of_more(true));
            match sign
                .or_else(|| counts_more.then(|| "a count of more records than it gives".into()))
            {
                Some(sign) => Err(JobError::permanent(format!(
                    "the reply has {sign}, so there are more pages; set `paging`"
                ))),
                None => listing.add_page(&page.records).map(drop),
            }
        };
        self.read(url, is_empty, take).map_err(on_page(1))
    }

    /// Reads every page. `would_delete` says whether the listing so far lacks a stored row. Returns a
    /// warning, if any.
    pub(super) fn list(
        &self,
        url: &Url,
        paging: &Paging,
        listing: &mut Listing<'_>,
        would_delete: impl Fn(&Listing<'_>) -> Result<bool, JobError>,
    ) -> Result<Option<String>, JobError> {
        let url = paging.size.map_or_else(
            || url.clone(),
            |size| paging.sized(url, size.get() as usize),
        );
        let start = match paging.first {
            None if paging.by == Style::Page => self.find_first_page(&url, paging, listing)?,
            first => Start::At(first.unwrap_or(0)),
        };
        let mut round = 1;
        loop {
            let count_before = listing.count();
            let mut walk = Walk::new(&url, paging, start);
            walk.run(self, listing)?;
            let has_second_pass = round > 1 || walk.may_have_shifted();
            let is_steady =
                !walk.may_have_shifted() || self.read_backwards(walk.pages(), listing)?;
            let count = listing.count();
            let is_last_round = round == MAX_ROUNDS || round > 1 && count == count_before;
            match walk.shortfall(count).or_else(|| walk.displacement(listing)) {
                Some(error) if is_last_round => return Err(error),
                Some(_) => {}
                None if listing.has_conflict() && !has_second_pass => {}
                // An opaque cursor may hold an offset, so a row goes only if two passes both lack it.
                None if !has_second_pass && walk.has_several_pages() && would_delete(listing)? => {}
                None if is_steady || is_last_round && walk.has_total() => {
                    return walk
                        .lone_page()
                        .map_or(Ok(None), |page| self.doubt(&url, paging, page));
                }
                None if round == MAX_ROUNDS => {
                    return Err(JobError::temporary(format!(
                        "each of {MAX_ROUNDS} readings of the pages gave records that the others had not; \
                         have the server sort them by a column that does not change, or page by cursor"
                    )));
                }
                None => {}
            }
            round += 1;
        }
    }

    /// Whether the pages count from 0 or from 1. A request without a number gets the first page either way,
    /// so a server that counts from 1 is not asked for a page 0 that it may choke on.
    fn find_first_page(
        &self,
        url: &Url,
        paging: &Paging,
        listing: &Listing<'_>,
    ) -> Result<Start, JobError> {
        let keys = |page: &Page<'_>| Ok(listing.keys_of(&page.records));
        let page_one =
            unless_refused(self.read(&paging.at(url, 1), |_| false, keys)).map_err(on_page(1))?;
        let unnumbered_url = without_query(url, paging.param());
        let mut unnumbered = None;
        for _ in 0..=CONFIRMATIONS {
            // A server may need the number, and fail in any way without it. Page 0 then decides.
            let reply = self.client.get_json(&unnumbered_url);
            unnumbered = reply
                .and_then(|reply| keys(&self.parse(&unnumbered_url, &reply)?))
                .ok();
            if unnumbered.as_ref().is_some_and(|keys| !keys.is_empty()) {
                break;
            }
            self.client.sleep(PAUSE)?;
        }
        if page_one.is_some() && unnumbered == page_one {
            return Ok(Start::At(1));
        }
        let page_zero =
            unless_refused(self.read(&paging.at(url, 0), is_empty, keys)).map_err(|error| {
                error.reworded(|cause| {
                    format!("page 0: {cause}; if the pages start at 1, set `paging.first: 1`")
                })
            })?;
        let has_page_zero =
            page_zero.as_ref().is_some_and(|keys| !keys.is_empty()) && page_zero != page_one;
        Ok(if has_page_zero {
            Start::GuessedZero
        } else {
            Start::At(1)
        })
    }

    /// Returns false if it finds a new record between known ones. Those at either end are what a growing
    /// listing has anyway.
    fn read_backwards(&self, pages: &[Url], listing: &mut Listing<'_>) -> Result<bool, JobError> {
        listing.start_pass();
        let mut last_digest = None::<Digest>;
        let mut has_met_known = false;
        let mut has_met_new = false;
        let mut is_steady = true;
        for (index, url) in pages.iter().enumerate().rev() {
            let is_suspect = |page: &Page<'_>| is_empty(page) || Some(page.digest()) == last_digest;
            let take = |page: &Page<'_>| Ok((page.digest(), listing.add_page(&page.records)?));
            let (digest, sightings) = self
                .read(url, is_suspect, take)
                .map_err(on_page(index + 1))?;
            last_digest = Some(digest);
            for sighting in sightings.into_iter().rev() {
                match sighting {
                    Sighting::First => has_met_new |= has_met_known,
                    Sighting::FirstInPass => {
                        has_met_known = true;
                        is_steady &= !has_met_new;
                    }
                    Sighting::Repeat => {}
                }
            }
        }
        Ok(is_steady)
    }

    /// The only page had nothing where the next is looked for. Either it is the last, or `paging` looks in
    /// the wrong place: a page of another size tells which, or else a cursor in another place.
    fn doubt(
        &self,
        url: &Url,
        paging: &Paging,
        page: &LonePage,
    ) -> Result<Option<String>, JobError> {
        let length = page.length;
        let unless_cursor = |warning| match &page.other_cursor {
            Some(name) if length > 0 => Err(JobError::permanent(format!(
                "the reply has `{name}`, and nothing where `paging` looks for the next page; \
                 check `paging.next`"
            ))),
            _ => Ok(warning),
        };
        let Some(size) = paging.size.map(|size| size.get() as usize) else {
            return unless_cursor(None);
        };
        let other_size = match length {
            1 if size == 1 => 2,
            0 | 1 => return Ok(None),
            _ => length - 1,
        };
        let look = |page: &Page<'_>| Ok((page.records.len(), paging.pointer(page).is_some()));
        match unless_refused(self.read(&paging.sized(url, other_size), is_empty, look))? {
            Some((other_length, leads_on))
                if other_length == other_size && (length == 1 || !leads_on) =>
            {
                Err(JobError::permanent(
                    "there is more than one page, and nothing where `paging` looks for the next; \
                     check `paging.by` and `paging.next`",
                ))
            }
            Some((_, true)) => Ok(None),
            _ => unless_cursor((length == size && paging.next.is_some()).then(|| {
                "the only page is full, and has nothing at `paging.next`; is `paging` right?".into()
            })),
        }
    }

    /// Asks for a page until `take` accepts it. One that `is_suspect` is asked for again before it is
    /// believed.
    pub(super) fn read<T>(
        &self,
        url: &Url,
        is_suspect: impl Fn(&Page<'_>) -> bool,
        mut take: impl FnMut(&Page<'_>) -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        let mut confirmations = 0;
        self.client.retry(|| {
            loop {
                let reply = self.client.get_json(url)?;
                let page = self.parse(url, &reply)?;
                if confirmations == CONFIRMATIONS || !is_suspect(&page) {
                    return take(&page);
                }
                confirmations += 1;
                self.client.sleep(PAUSE)?;
            }
        })
    }

    fn parse<'r>(&self, url: &Url, reply: &'r TextReply) -> Result<Page<'r>, JobError> {
        let page = Page::parse(reply, self.records)?;
        if let Some(flag) = page.incomplete_flag() {
            return Err(JobError::temporary(format!(
                "the reply may lack records, since its `{flag}` is true"
            )));
        }
        let Some(complaint) = page.complaint() else {
            return Ok(page);
        };
        let what = if page.records.is_empty() {
            "has no records"
        } else {
            "may lack records"
        };
        Err(JobError::temporary(format!(
            "the reply {what}, and says: {}",
            self.client.quote(url, complaint)
        )))
    }
}

pub(super) fn is_empty(page: &Page<'_>) -> bool {
    page.records.is_empty()
}

pub(super) fn on_page(number: usize) -> impl Fn(JobError) -> JobError {
    move |error| error.reworded(|cause| format!("page {number}: {cause}"))
}

/// For a request that may ask for what does not exist: `None` if the server refuses it.
pub(super) fn unless_refused<T>(result: Result<T, JobError>) -> Result<Option<T>, JobError> {
    match result {
        Err(error) if error.kind() == ErrorKind::Permanent && error.code().is_none() => Ok(None),
        other => other.map(Some),
    }
}

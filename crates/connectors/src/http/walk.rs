//! One pass through the pages of a listing, from the first to the last.

use std::collections::{BTreeSet, HashSet};

use plimsoll_contract::{Digest, JobError};
use plimsoll_net::Url;

use super::listing::{Fingerprint, Listing, Sighting};
use super::page::Page;
use super::pager::{Pager, is_empty, on_page, unless_refused};
use super::paging::{Paging, Style, counts_on};

const MAX_PAGES: usize = 1_000_000;
const MAX_EMPTY_PAGES: usize = 1000;

/// The number or offset of the first page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    At(u64),
    /// Page 0 has other records than page 1. They may still be those of some later page, such as the last.
    GuessedZero,
}

impl Start {
    fn position(self) -> u64 {
        match self {
            Self::At(position) => position,
            Self::GuessedZero => 0,
        }
    }
}

/// The end of the page before, with which an offset's page is to start.
#[derive(Clone, Copy)]
struct Overlap {
    page_length: u64,
    last_key: Fingerprint,
}

/// The only page of a listing, which lacks the member or header that leads to the next.
pub(super) struct LonePage {
    pub(super) length: usize,
    /// The name of a member that looks like the cursor that `paging` does not find.
    pub(super) other_cursor: Option<String>,
}

pub(super) struct Walk<'a> {
    paging: &'a Paging,
    start: Start,
    /// `None` at the end.
    next: Option<Url>,
    /// The next page's number or offset.
    position: u64,
    overlap: Option<Overlap>,
    /// The pages that have been read, in order.
    urls: Vec<Url>,
    /// How many of the last of them were empty.
    empty_pages: usize,
    records_read: u64,
    /// Of the requests that have been answered.
    asked: HashSet<Digest>,
    /// Of the pages that they gave.
    given: HashSet<Digest>,
    /// The lowest that any page gave: no more records than that were there throughout.
    total: Option<u64>,
    page_count: Option<u64>,
    may_have_shifted: bool,
    lone_page: Option<LonePage>,
    longest_page: u64,
    /// Whether the last page has said at `paging.more` that it is the last.
    has_declared_end: bool,
    /// The length of page 0, if that is a guess.
    guess_length: Option<usize>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(url: &Url, paging: &'a Paging, start: Start) -> Self {
        Self {
            paging,
            start,
            next: Some(if paging.is_numbered() {
                paging.at(url, start.position())
            } else {
                url.clone()
            }),
            position: start.position(),
            overlap: None,
            urls: Vec::new(),
            empty_pages: 0,
            records_read: 0,
            asked: HashSet::new(),
            given: HashSet::new(),
            total: None,
            page_count: None,
            may_have_shifted: paging.by == Style::Page,
            lone_page: None,
            longest_page: 0,
            has_declared_end: false,
            guess_length: None,
        }
    }

    pub(super) fn run(
        &mut self,
        pager: &Pager<'_>,
        listing: &mut Listing<'_>,
    ) -> Result<(), JobError> {
        listing.start_pass();
        while let Some(url) = self.next.take() {
            if self.urls.len() >= MAX_PAGES || self.empty_pages > MAX_EMPTY_PAGES {
                return Err(JobError::permanent(format!(
                    "there are more than {MAX_PAGES} pages, or {MAX_EMPTY_PAGES} empty ones in a row; \
                     if replies say when they end, set `paging.more`"
                )));
            }
            self.asked.insert(Digest::of([url.as_str()]));
            let is_past_the_end = self.paging.by == Style::Page && self.empty_pages > 0;
            let is_suspect = |page: &Page<'_>| is_empty(page) && !is_past_the_end;
            let taken = pager.read(&url, is_suspect, |page| self.take(&url, page, listing));
            let taken = if is_past_the_end {
                unless_refused(taken).map(drop)
            } else {
                taken
            };
            taken.map_err(on_page(self.urls.len() + 1))?;
            if self.next.is_none() && self.paging.by == Style::Offset {
                self.look_past_the_end(&url, pager, listing)
                    .map_err(on_page(self.urls.len() + 1))?;
            }
        }
        Ok(())
    }

    /// A server may filter its records after it has cut them into pages, so an offset with nothing new need
    /// not be the end. The walk goes on if one of the next two pages has a new record.
    fn look_past_the_end(
        &mut self,
        url: &Url,
        pager: &Pager<'_>,
        listing: &Listing<'_>,
    ) -> Result<(), JobError> {
        if self.has_declared_end || self.total == Some(listing.count()) {
            return Ok(());
        }
        let size = self
            .paging
            .size
            .map_or(0, |size| size.get().into())
            .max(self.longest_page);
        // The server's pages may be smaller than those that it is asked for.
        let distances = BTreeSet::from([self.longest_page, size, 2 * size]);
        for distance in distances.into_iter().filter(|&distance| distance > 0) {
            let position = self.position.saturating_add(distance);
            let further = self.paging.at(url, position);
            let has_new = |page: &Page<'_>| {
                Ok(page
                    .records
                    .iter()
                    .any(|record| listing.is_new_in_pass(record)))
            };
            match unless_refused(pager.read(&further, |_| false, has_new))? {
                None => break,
                Some(false) => {}
                Some(true) => {
                    self.position = position;
                    self.next = Some(further);
                    break;
                }
            }
        }
        Ok(())
    }

    /// The pages up to the last that had records.
    pub(super) fn pages(&self) -> &[Url] {
        &self.urls[..self.urls.len() - self.empty_pages]
    }

    /// Whether a record may have moved past this pass, from a page that it had yet to read.
    pub(super) fn may_have_shifted(&self) -> bool {
        self.may_have_shifted && self.has_several_pages()
    }

    pub(super) fn has_several_pages(&self) -> bool {
        self.urls.len() > 1
    }

    pub(super) fn lone_page(&self) -> Option<&LonePage> {
        self.lone_page.as_ref()
    }

    /// The error if a record keeps coming on two numbered pages. A server that sorts with ties gives it in
    /// place of one that it never gives.
    pub(super) fn displacement(&self, listing: &Listing<'_>) -> Option<JobError> {
        // A server that counts from 1 may give one of its other pages as page 0.
        let is_zero_a_copy = self
            .guess_length
            .is_some_and(|length| listing.repeat_count() * 2 > length);
        let is_in_doubt =
            self.paging.by == Style::Page && self.paging.heeds_totals() && !is_zero_a_copy;
        (is_in_doubt && listing.has_lasting_repeat() && self.total != Some(listing.count())).then(|| {
            JobError::temporary(
                "a record keeps coming on two pages, so another may be on none; have the server sort by a \
                 unique column, or set `paging.total: none` if it really has that record twice",
            )
        })
    }

    pub(super) fn has_total(&self) -> bool {
        self.total.is_some()
    }

    /// The error if the server says that there is more than this pass's pages, and `count` records.
    pub(super) fn shortfall(&self, count: u64) -> Option<JobError> {
        let pages = self.urls.len() - self.empty_pages;
        let cause = match (self.total, self.page_count) {
            (Some(total), _) if count < total => {
                format!("the server has {total} records, and gave only {count} different ones")
            }
            // An empty listing may count as one page.
            (None, Some(all)) if (pages.max(1) as u64) < all => {
                format!("the server has {all} pages, and gave only {pages}")
            }
            _ => return None,
        };
        let escape = match self.paging.total_path() {
            Some(_) => "",
            None => ", or set `paging.total: none` if that number counts something else",
        };
        Some(JobError::temporary(format!(
            "{cause}; check `paging`{escape}"
        )))
    }

    /// An error leaves all as it was, so that the page can be asked for again.
    fn take(
        &mut self,
        url: &Url,
        page: &Page<'_>,
        listing: &mut Listing<'_>,
    ) -> Result<(), JobError> {
        let more = self.paging.has_more(page)?;
        let total = self.total_of(page)?;
        let digest = page.digest();
        let is_repeat = !is_empty(page) && self.given.contains(&digest);
        let is_guess = self.start == Start::GuessedZero && self.urls.is_empty();
        let pointed_to = match self.paging.by {
            Style::Cursor | Style::Link => self.follow(url, page, more, is_repeat)?,
            _ if is_repeat => return Err(repeated()),
            _ if is_empty(page) && more == Some(true) => {
                return Err(JobError::temporary(
                    "the reply is empty, and says that there is more",
                ));
            }
            _ => None,
        };
        if is_guess {
            self.guess_length = Some(page.records.len());
        } else {
            self.given.insert(digest);
        }
        self.longest_page = self.longest_page.max(page.records.len() as u64);
        self.has_declared_end = more == Some(false);
        // A page past the end may give 0 for its totals.
        if !is_empty(page) || self.urls.is_empty() {
            self.total = self.total.into_iter().chain(total).min();
            let counts_pages = self.paging.by == Style::Page && self.paging.heeds_totals();
            let page_count = counts_pages.then(|| page.apparent_page_count()).flatten();
            self.page_count = self.page_count.into_iter().chain(page_count).min();
        }
        self.urls.push(url.clone());
        self.records_read += page.records.len() as u64;
        self.empty_pages = if is_empty(page) {
            self.empty_pages + 1
        } else {
            0
        };
        let position = match self.paging.by {
            Style::Offset => self
                .next_offset(page, listing)?
                .filter(|&next| more != Some(false) || next < self.position),
            Style::Page => {
                listing.add_page(&page.records)?;
                self.next_number()
                    .filter(|_| more != Some(false) || is_guess && !self.is_counted_in_full())
            }
            Style::Cursor | Style::Link => listing.add_page(&page.records).map(|_| None)?,
        };
        self.next = pointed_to.or_else(|| Some(self.paging.at(url, position?)));
        self.position = position.unwrap_or(self.position);
        Ok(())
    }

    fn total_of(&self, page: &Page<'_>) -> Result<Option<u64>, JobError> {
        let Some(path) = self.paging.total_path() else {
            return Ok(self
                .paging
                .heeds_totals()
                .then(|| page.apparent_total())
                .flatten());
        };
        match page
            .text_at(path)
            .and_then(|text| text.parse().ok())
            .or(self.total)
        {
            None => Err(JobError::permanent(
                "the reply has no number at `paging.total`",
            )),
            total => Ok(total),
        }
    }

    fn is_counted_in_full(&self) -> bool {
        self.total.is_some_and(|total| total <= self.records_read)
    }

    /// The URL to which the page's cursor or link leads.
    fn follow(
        &mut self,
        url: &Url,
        page: &Page<'_>,
        more: Option<bool>,
        is_repeat: bool,
    ) -> Result<Option<Url>, JobError> {
        let paging = self.paging;
        let pointer = paging.pointer(page).filter(|_| more != Some(false));
        let Some(pointer) = pointer else {
            let lacks_pointer =
                more != Some(false) && paging.next.as_ref().is_none_or(|path| !page.has(path));
            let is_lone = self.urls.is_empty() && lacks_pointer;
            let sign = || {
                page.sign_of_more(paging.heeds_totals())
                    .or_else(|| page.header_that_leads_on())
            };
            if let Some(sign) = is_lone.then(sign).flatten() {
                return Err(JobError::permanent(format!(
                    "the reply has {sign}, and nothing where `paging` looks for the next page"
                )));
            }
            if more.unwrap_or_else(|| page.says_more()) {
                return Err(JobError::temporary(
                    "the reply says that there is more, and not where",
                ));
            }
            self.lone_page = is_lone.then(|| LonePage {
                length: page.records.len(),
                other_cursor: page
                    .apparent_cursor(url)
                    .filter(|_| paging.by == Style::Cursor),
            });
            return Ok(None);
        };
        let next = paging.follow(url, &pointer)?;
        // A feed stays at its last cursor.
        if next == *url && is_empty(page) {
            return Ok(None);
        }
        if is_repeat || self.asked.contains(&Digest::of([next.as_str()])) {
            return Err(repeated());
        }
        self.may_have_shifted |= self.urls.is_empty() && counts_on(url, &next, page.records.len());
        Ok(Some(next))
    }

    /// One empty page is not yet the end: a server may filter its records after it has cut them into pages.
    fn next_number(&self) -> Option<u64> {
        let is_end = self.empty_pages > 1 || self.empty_pages == 1 && self.is_counted_in_full();
        (!is_end).then_some(self.position.saturating_add(1))
    }

    /// Adds the page's records. An offset's page starts with the last record of the one before, so that a
    /// shift shows, and only then is the listing read backwards too.
    fn next_offset(
        &mut self,
        page: &Page<'_>,
        listing: &mut Listing<'_>,
    ) -> Result<Option<u64>, JobError> {
        let overlap = self.overlap.take();
        let first_key = page.records.first().map(|record| listing.key_of(record));
        let is_joined = overlap.is_some_and(|overlap| Some(overlap.last_key) == first_key);
        let sightings = listing.add_page(&page.records[usize::from(is_joined)..])?;
        self.may_have_shifted |= self.urls.len() > 1 && !is_joined;
        let starts_known = is_joined || sightings.first() == Some(&Sighting::Repeat);
        let first = self.start.position();
        if let Some(overlap) = overlap.filter(|_| !starts_known && self.position > first) {
            // Records have moved up, so it steps back until it meets one that it knows.
            self.overlap = Some(overlap);
            self.given.clear();
            return Ok(Some(
                self.position
                    .saturating_sub(overlap.page_length.max(2) - 1)
                    .max(first),
            ));
        }
        let page_length = page.records.len() as u64;
        Ok(match page.records[..] {
            [] => None,
            [_] if overlap.is_some() && starts_known => None,
            [_] => Some(self.position.saturating_add(1)),
            [.., last] => {
                self.overlap = Some(Overlap {
                    page_length,
                    last_key: listing.key_of(last),
                });
                Some(self.position.saturating_add(page_length - 1))
            }
        })
    }
}

fn repeated() -> JobError {
    JobError::temporary("the server gave an earlier page again; is `paging` right?")
}

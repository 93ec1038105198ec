//! The steps of a forward pass that follows *pointers*: the cursor or link that each page gives for
//! the next. A forward pass reads an API's pages from first to last.
//!
//! A *lone* page is a first page with no trace of a pointer. Either it is the only page, or the
//! `paging` options look for the pointer in the wrong place.

use plimsoll_contract::{Digest, JobError};
use plimsoll_net::Url;

use super::{ForwardPass, LonePage, repeated_page_error};
use crate::http::page::Page;
use crate::http::paging::Style;

impl ForwardPass<'_> {
    /// Returns the URL to which the page at `url` points, or `None` if the page is the last.
    ///
    /// `has_more` is what the page says at `paging.more`. `is_repeat` says that this pass has
    /// received the same records before.
    pub(super) fn follow_pointer(
        &mut self,
        url: &Url,
        page: &Page<'_>,
        has_more: Option<bool>,
        is_repeat: bool,
    ) -> Result<Option<Url>, JobError> {
        if has_more == Some(false) {
            return Ok(None);
        }
        let Some(pointer) = self.paging.pointer(page) else {
            self.accept_end(url, page, has_more)?;
            return Ok(None);
        };

        let next_url = self.paging.resolve_pointer(url, &pointer)?;
        // A feed of changes stays at its last cursor.
        if next_url == *url && page.is_empty() {
            return Ok(None);
        }
        let url_digest = Digest::from_parts([next_url.as_str()]);
        if is_repeat || self.requested_urls.contains(&url_digest) {
            return Err(repeated_page_error());
        }

        if self.urls.is_empty() && reveals_position(url, &next_url, page.records.len()) {
            self.is_exposed_to_shifts = true;
        }
        Ok(Some(next_url))
    }

    /// Takes a page without a pointer for the last one, unless it shows that more follow.
    fn accept_end(
        &mut self,
        url: &Url,
        page: &Page<'_>,
        has_more: Option<bool>,
    ) -> Result<(), JobError> {
        // A null or empty member at `paging.next` shows at least that the option is right.
        let next_path = self.paging.next.as_ref();
        let has_next_member = next_path.is_some_and(|path| page.has_member(path));
        let is_lone_page = self.urls.is_empty() && !has_next_member;

        if is_lone_page {
            let sign = page
                .sign_of_more_in_body(self.paging.totals())
                .or_else(|| page.describe_next_page_header());
            if let Some(sign) = sign {
                return Err(JobError::permanent(format!(
                    "the reply has {sign}, but `paging` finds no cursor or link to the next page"
                )));
            }
        }
        if has_more.unwrap_or_else(|| page.has_more_flag()) {
            return Err(JobError::temporary(
                "the reply says that more pages follow, but has no cursor or link to the next one",
            ));
        }

        if is_lone_page {
            let other_cursor = match self.paging.by {
                Style::Cursor => page.apparent_cursor(url),
                _ => None,
            };
            self.lone_page = Some(LonePage {
                record_count: page.records.len(),
                other_cursor,
            });
        }
        Ok(())
    }
}

/// Returns whether the URL of the second page seems to hold a page number or an offset, counted
/// from 0 or from 1. If so, a change on the server can move records between pages, as it can with
/// numbered pages.
fn reveals_position(first_url: &Url, second_url: &Url, first_page_length: usize) -> bool {
    let positions = [1, 2, first_page_length, first_page_length + 1];
    let is_position = |text: &str| text.parse().is_ok_and(|number| positions.contains(&number));

    for parameter in second_url.query_pairs() {
        let is_new = first_url.query_pairs().all(|known| known != parameter);
        let (_, value) = parameter;
        if is_new && is_position(&value) {
            return true;
        }
    }
    second_url.path() != first_url.path() && second_url.path().split('/').any(is_position)
}

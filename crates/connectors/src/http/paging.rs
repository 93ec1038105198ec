//! The `paging` options, and the URLs that they make.

use std::num::NonZeroU32;

use plimsoll_contract::JobError;
use plimsoll_net::Url;
use serde::Deserialize;

use super::page::Page;

/// As `paging.total`, it says that no number in a reply counts the records.
const NO_TOTAL: &str = "none";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    pub(super) by: Style,
    /// Where a reply has the next cursor or link.
    pub(super) next: Option<String>,
    param: Option<String>,
    /// Where a reply says whether there is more.
    more: Option<String>,
    /// Where a reply says how many records there are in all.
    total: Option<String>,
    pub(super) size: Option<NonZeroU32>,
    size_param: Option<String>,
    pub(super) first: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Style {
    Cursor,
    Link,
    Offset,
    Page,
}

impl Paging {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (self.by, &self.next) {
            (Style::Cursor, None) => {
                Err("paging by cursor needs `next`: where a reply has the next cursor")
            }
            (Style::Offset | Style::Page, Some(_)) => Err("paging by number has no use for `next`"),
            _ => Ok(()),
        }
    }

    pub(super) fn param(&self) -> &str {
        self.param.as_deref().unwrap_or(match self.by {
            Style::Offset => "offset",
            Style::Page => "page",
            Style::Cursor | Style::Link => "cursor",
        })
    }

    pub(super) fn is_numbered(&self) -> bool {
        matches!(self.by, Style::Offset | Style::Page)
    }

    pub(super) fn heeds_totals(&self) -> bool {
        self.total.as_deref() != Some(NO_TOTAL)
    }

    pub(super) fn total_path(&self) -> Option<&str> {
        self.total.as_deref().filter(|_| self.heeds_totals())
    }

    /// The URL of the page with this number or offset.
    pub(super) fn at(&self, url: &Url, position: u64) -> Url {
        with_query(url, self.param(), &position.to_string())
    }

    /// The URL that asks for pages of this size.
    pub(super) fn sized(&self, url: &Url, size: usize) -> Url {
        with_query(
            url,
            self.size_param.as_deref().unwrap_or("limit"),
            &size.to_string(),
        )
    }

    /// What the page has at `more`.
    pub(super) fn has_more(&self, page: &Page<'_>) -> Result<Option<bool>, JobError> {
        let said = self.more.as_ref().and_then(|path| page.text_at(path));
        match said.map(|text| text.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            Some(_) => Err(JobError::permanent(
                "the reply has neither true nor false at `paging.more`",
            )),
        }
    }

    /// The cursor or link that the page gives for the next.
    pub(super) fn pointer(&self, page: &Page<'_>) -> Option<String> {
        self.next
            .as_ref()
            .map_or_else(|| page.link(), |path| page.text_at(path))
    }

    /// Where the [pointer](Self::pointer) of the page at `url` leads.
    pub(super) fn follow(&self, url: &Url, pointer: &str) -> Result<Url, JobError> {
        if self.by != Style::Link {
            return Ok(with_query(url, self.param(), pointer));
        }
        // The credentials go with every request, so a link must not lead elsewhere.
        let mut next = url
            .join(pointer)
            .ok()
            .filter(|next| next.origin() == url.origin())
            .ok_or_else(|| {
                JobError::permanent(
                    "the link to the next page leads to another server, or is no URL",
                )
            })?;
        if next.username().is_empty() {
            // These fail only for a URL without a host.
            let _ = next
                .set_username(url.username())
                .and(next.set_password(url.password()));
        }
        Ok(next)
    }
}

/// The URL, with this value alone for the name.
pub(super) fn with_query(url: &Url, name: &str, value: &str) -> Url {
    let mut changed = without_query(url, name);
    changed.query_pairs_mut().append_pair(name, value);
    changed
}

pub(super) fn without_query(url: &Url, name: &str) -> Url {
    let mut changed = url.clone();
    changed
        .query_pairs_mut()
        .clear()
        .extend_pairs(url.query_pairs().filter(|(other, _)| other != name));
    if changed.query() == Some("") {
        changed.set_query(None);
    }
    changed
}

/// Whether the URL of the second page has a page number or an offset, given the length of the first page.
pub(super) fn counts_on(first: &Url, second: &Url, length: usize) -> bool {
    let is_position = |text: &str| {
        text.parse()
            .is_ok_and(|number| [1, 2, length, length + 1].contains(&number))
    };
    let is_new = |pair: &_| !first.query_pairs().any(|known| known == *pair);
    second
        .query_pairs()
        .filter(is_new)
        .any(|(_, value)| is_position(&value))
        || second.path() != first.path() && second.path().split('/').any(is_position)
}

//! Reads an input page by page: it merges the stored rows with the overlay, and applies the
//! reader's filters. The [parent module](super) explains those terms.

use std::ops::Bound;

use plimsoll_contract::{Entity, JobError, Window};

use super::gate::GateTally;
use super::{InputReader, PAGE_SIZE, last_if_full};

/// A part of an input that is read in the order of its keys.
#[derive(Clone, Copy)]
pub(super) enum Segment {
    /// The whole stored dataset, if the reader has no range, merged with the overlay.
    Unpartitioned,
    /// One partition in the reader's range.
    Partition(Window),
}

/// The iterator behind [`InputReader::pages_between`]. It ends after its first error.
pub(super) struct Pages<'a> {
    reader: &'a InputReader,
    /// The key after which each segment starts.
    after: Option<String>,
    /// The last key to read of each segment.
    through: Option<String>,
    /// The segments that are left, with the current one last. It is `None` before the first page.
    segments: Option<Vec<Segment>>,
    /// The key after which the next page starts.
    position: Option<String>,
    /// What the gate has done in this pass so far.
    tally: GateTally,
}

impl<'a> Pages<'a> {
    pub(super) fn new(
        reader: &'a InputReader,
        after: Option<String>,
        through: Option<String>,
    ) -> Self {
        Self {
            reader,
            position: after.clone(),
            after,
            through,
            segments: None,
            tally: GateTally::default(),
        }
    }

    fn next_page(&mut self) -> Result<Option<Vec<Entity>>, JobError> {
        // No segments are left while the page is read, so that an error ends the iterator.
        let mut segments = match self.segments.replace(Vec::new()) {
            Some(segments) => segments,
            None => self.reader.segments_last_first()?,
        };
        let Some(&segment) = segments.last() else {
            return Ok(None);
        };

        let mut page = self.reader.stored_page(segment, self.position.clone())?;
        let mut overlaid = match segment {
            Segment::Unpartitioned => self.overlay_page(),
            Segment::Partition(_) => Vec::new(),
        };

        // A full page of stored or overlay rows may have more after its last key, so the merged
        // page ends at the lower of those keys.
        let full_ends = last_if_full(&page)
            .into_iter()
            .chain(last_if_full(&overlaid));
        let page_end = full_ends.map(|entity| &entity.key).min().cloned();
        let is_on_page = |entity: &Entity| {
            let mut limits = page_end.iter().chain(&self.through);
            limits.all(|limit| entity.key <= *limit)
        };
        page.retain(|entity| is_on_page(entity) && !self.reader.is_held(entity.version));
        overlaid.retain(is_on_page);

        self.tally.add(self.reader.apply_gate(&mut page)?);
        self.reader.gate_counts.record(self.tally);
        if !overlaid.is_empty() {
            page.append(&mut overlaid);
            page.sort_by(|a, b| a.key.cmp(&b.key));
        }

        match page_end {
            Some(end) if self.through.as_ref().is_none_or(|through| end < *through) => {
                self.position = Some(end);
            }
            _ => {
                segments.pop();
                self.position = self.after.clone();
            }
        }
        self.segments = Some(segments);
        Ok(Some(page))
    }

    fn overlay_page(&self) -> Vec<Entity> {
        let start = match &self.position {
            Some(key) => Bound::Excluded(key),
            None => Bound::Unbounded,
        };
        self.reader
            .overlay
            .range::<String, _>((start, Bound::Unbounded))
            .take(PAGE_SIZE as usize)
            .map(|(key, overlaid)| overlaid.to_entity(key))
            .collect()
    }
}

impl Iterator for Pages<'_> {
    type Item = Result<Vec<Entity>, JobError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_page().transpose()
    }
}

impl InputReader {
    /// Returns the segments to read in reverse order, so that each can be popped when it is done.
    pub(super) fn segments_last_first(&self) -> Result<Vec<Segment>, JobError> {
        let mut segments = vec![Segment::Unpartitioned];
        if let Some(range) = self.range {
            let partitions = self.store.partitions(&self.name, range)?;
            segments.extend(partitions.into_iter().rev().map(Segment::Partition));
        }
        Ok(segments)
    }

    /// Returns the stored rows of a segment after a key, before the hold and the gate.
    pub(super) fn stored_page(
        &self,
        segment: Segment,
        after: Option<String>,
    ) -> Result<Vec<Entity>, JobError> {
        let page = match segment {
            Segment::Partition(partition) => {
                let store = self.live_store()?;
                store.scan_partition(&self.name, self.version, partition, after, PAGE_SIZE)?
            }
            Segment::Unpartitioned if self.range.is_some() => Vec::new(),
            Segment::Unpartitioned => {
                let store = self.live_store()?;
                store.scan(&self.name, self.version, after, PAGE_SIZE)?
            }
        };
        Ok(page)
    }
}

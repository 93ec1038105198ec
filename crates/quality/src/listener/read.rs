//! Reads a listener's new records from its stream, and reports on what was read.

use plimsoll_contract::{JobError, Record, Timestamp, suggestion};
use plimsoll_handler::RecordTopic;
use plimsoll_records::{Checkpoint, Item, MAX_PAGE, Reading, Records, RecordsError, Selection};
use serde_json::{Value, json};

use super::Listener;
use crate::validation::text_property;

/// What one job reads from the stream.
pub(super) struct Batch {
    /// The new records that pass the listener's filter.
    pub(super) reading: Reading,
    /// The new records that do not pass, marked as deleted, since an earlier version of one may
    /// have passed and must be dropped.
    pub(super) mismatches: Vec<Item>,
}

/// Whether to look for records whose new version fails the listener's filter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mismatches {
    Skip,
    /// A listener that has consumed results needs these, to drop their earlier versions. They are
    /// found only in the project's store, and not on a server.
    Include,
}

impl Listener {
    /// Reads the records after `checkpoint`, and advances it.
    ///
    /// `published` is what the project's other nodes write to the stream, if any of them writes to
    /// it.
    pub(super) fn read(
        &self,
        client: &dyn Records,
        checkpoint: &mut Checkpoint,
        published: Option<&RecordTopic>,
        mismatches: Mismatches,
        now: Timestamp,
    ) -> Result<Batch, JobError> {
        let options = &self.options;
        let mut selection = options.selection();
        if mismatches == Mismatches::Include && !self.is_remote() {
            // Only these two fields are the same in all versions of a result.
            let full_filter = std::mem::take(&mut selection.filter);
            selection.filter.rule_ids = full_filter.rule_ids;
            selection.filter.rule_set_ids = full_filter.rule_set_ids;
        }

        // A stream does not exist in the store until some node has written to it.
        let may_be_missing = published.is_some() && !self.is_remote();
        let page_limit = options.page_limit();
        let result = checkpoint.read(client, &selection, page_limit, options.max_records(), now);
        let mut reading = match result {
            Err(RecordsError::UnknownStream(_) | RecordsError::UnknownContainer(_))
                if may_be_missing =>
            {
                Reading::default()
            }
            result => result?,
        };
        let rule_set = &self.result_builder.rule_set;
        reading
            .items
            .retain(|item| !self.has_derived(&item.record, rule_set));

        let mut mismatches = Vec::new();
        if !self.is_remote() {
            let passes_filter = options.filter.matcher();
            for mut item in reading
                .items
                .extract_if(.., |item| !passes_filter(&item.record))
            {
                item.is_deleted = true;
                mismatches.push(item);
            }
        }
        Ok(Batch {
            reading,
            mismatches,
        })
    }

    /// Returns whether the record is a result of one of this listener's rules under `rule_set`.
    pub(super) fn has_derived(&self, record: &Record, rule_set: &str) -> bool {
        let is_listeners_rule = |id| self.rules.computes_ids || self.rules.results.contains(id);
        text_property(record, "ruleSetId") == Some(rule_set)
            && text_property(record, "ruleId").is_some_and(is_listeners_rule)
    }

    /// For a listener without a checkpoint, returns a warning if the project's store has matching
    /// records from before its starting point.
    pub(super) fn late_start_warning(
        &self,
        client: &dyn Records,
        now: Timestamp,
    ) -> Option<String> {
        if self.is_remote() {
            return None;
        }
        let start = self.options.starting_point(now);
        let first = peek(
            client,
            Checkpoint::filter(0),
            &self.options.selection(),
            now,
        );
        if first.iter().all(|item| item.updated_ms >= start.time_ms) {
            return None;
        }
        Some(format!(
            "some matching records are older than its start, and are not read; to read them, set \
             an earlier `{}`",
            start.option
        ))
    }

    /// Warns of each of the filter's `rule_ids` that no node of the project produces.
    pub(super) fn unproduced_rule_warnings(&self, published: Option<&RecordTopic>) -> Vec<String> {
        let nothing = RecordTopic::default();
        let published = published.unwrap_or(&nothing);
        if self.is_remote() || published.is_open {
            return Vec::new();
        }

        let mut warnings = Vec::new();
        for id in &self.options.filter.rule_ids {
            if !published.rule_ids.contains(id) {
                let hint = suggestion(id, published.rule_ids.iter().map(String::as_str));
                warnings.push(format!("no node produces the rule `{id}`; {hint}"));
            }
        }
        warnings
    }

    /// Explains why nothing was read, by applying the filter's lists, such as `rule_ids`, one by
    /// one.
    ///
    /// Returns the name of the list after which no new record is left, or `None` if the stream has
    /// no new record at all.
    pub(super) fn excluding_filter(
        &self,
        client: &dyn Records,
        checkpoint: &Checkpoint,
        now: Timestamp,
    ) -> Option<&'static str> {
        let finds_nothing =
            |selection: &Selection| peek(client, checkpoint.clone(), selection, now).is_empty();
        let mut selection = Selection::new(self.options.source());
        if finds_nothing(&selection) {
            return None;
        }
        for (name, filter) in self.options.filter.stages() {
            selection.filter = filter;
            if finds_nothing(&selection) {
                return Some(name);
            }
        }
        None
    }

    /// Returns the listener's *response*: the JSON that tells a caller what was read.
    pub(super) fn to_response(&self, reading: &Reading, checkpoint: &Checkpoint) -> Value {
        let ids: Vec<_> = reading
            .items
            .iter()
            .map(|item| &item.record.external_id)
            .collect();
        let mut response = json!({
            "status": "completed",
            "listener_id": self.id,
            "source_mode": self.options.source_mode,
            "records_read": reading.items.len(),
            "record_external_ids": ids,
            "has_more": reading.has_more,
            "page_limit": self.options.page_limit(),
            "max_records": self.options.max_records(),
            "watermark_ms": checkpoint.watermark_ms(),
            "cursor_present": checkpoint.cursor().is_some(),
        });
        if self.options.include_items {
            response["items"] = reading.items.iter().map(item_to_json).collect();
        }
        response
    }
}

/// Returns the first selected record after `checkpoint`, if there is one.
///
/// It serves only hints, so a stream that cannot be read counts as empty.
fn peek(
    client: &dyn Records,
    mut checkpoint: Checkpoint,
    selection: &Selection,
    now: Timestamp,
) -> Vec<Item> {
    let max_records = 1;
    let reading = checkpoint.read(client, selection, MAX_PAGE, max_records, now);
    reading.unwrap_or_default().items
}

fn item_to_json(item: &Item) -> Value {
    json!({
        "space": item.record.space,
        "externalId": item.record.external_id,
        "lastUpdatedTime": item.updated_ms,
        "properties": item.record.properties,
    })
}

//! One turn at the stream, and the response that tells of it.

use plimsoll_contract::{JobError, Timestamp};
use plimsoll_records::{Checkpoint, Item, Reading, Records, RecordsError, Selection};
use plimsoll_runtime::{Topic, suggestion};
use serde_json::{Value, json};

use super::Listener;
use crate::validation::text_property;

impl Listener {
    /// `published` is what the project's other nodes write to the stream, which until then does not exist in the store.
    /// Also returns, as deletions, the records that do not match, of which an earlier version may have.
    pub(super) fn read(
        &self,
        client: &dyn Records,
        checkpoint: &mut Checkpoint,
        published: Option<&Topic>,
        has_consumed: bool,
        now: Timestamp,
    ) -> Result<(Reading, Vec<Item>), JobError> {
        let mut selection = self.options.selection();
        if has_consumed && self.options.url.is_none() {
            // The other fields can change from one version of a result to the next.
            let wanted = std::mem::take(&mut selection.filter);
            (selection.filter.rule_ids, selection.filter.rule_set_ids) =
                (wanted.rule_ids, wanted.rule_set_ids);
        }
        let (options, is_awaited) = (
            &self.options,
            published.is_some() && self.options.url.is_none(),
        );
        let mut reading = match checkpoint.read(
            client,
            &selection,
            options.page_limit(),
            options.max_records(),
            now,
        ) {
            Err(RecordsError::UnknownStream(_) | RecordsError::UnknownContainer(_))
                if is_awaited =>
            {
                Reading::default()
            }
            reading => reading?,
        };
        reading
            .items
            .retain(|item| !self.has_written(item, &self.author.rule_set));
        let passes = options.filter.matcher();
        let mut strays = Vec::from_iter(
            reading
                .items
                .extract_if(.., |item| options.url.is_none() && !passes(&item.record)),
        );
        strays.iter_mut().for_each(|item| item.is_deleted = true);
        Ok((reading, strays))
    }

    /// Whether the record is a result of one of its rules, under this rule set.
    pub(super) fn has_written(&self, Item { record, .. }: &Item, rule_set: &str) -> bool {
        text_property(record, "ruleSetId") == Some(rule_set)
            && text_property(record, "ruleId")
                .is_some_and(|id| self.rules.computes_ids || self.rules.results.contains(id))
    }

    /// Of a listener in the store that has read nothing yet: whether it starts after some of its records.
    pub(super) fn skipped(&self, client: &dyn Records, now: Timestamp) -> Option<String> {
        let (_, start_ms, option) = self.options.start(now);
        let first = self.options.url.is_none().then(|| {
            Checkpoint::filter(0)
                .read(client, &self.options.selection(), 1000, 1, now)
                .ok()
        })??;
        first.items.iter().any(|item| item.updated_ms < start_ms).then(|| format!("some matching records are older than its start, and are not read; to read them, set an earlier `{option}`"))
    }

    /// For each of its `rule_ids` that no node of the project produces.
    pub(super) fn unproduced(&self, published: &Topic) -> impl Iterator<Item = String> {
        let unknown = self.options.filter.rule_ids.iter().filter(|&id| {
            self.options.url.is_none() && !published.is_open && !published.rule_ids.contains(id)
        });
        unknown.map(|id| {
            format!(
                "no node produces the rule `{id}`; {}",
                suggestion(id, published.rule_ids.iter().map(String::as_str))
            )
        })
    }

    /// Given that nothing is new: the filter that rules out the last of the new records, if there are any.
    pub(super) fn culprit(
        &self,
        client: &dyn Records,
        checkpoint: &Checkpoint,
        now: Timestamp,
    ) -> Option<&'static str> {
        let mut selection = Selection::new(self.options.selection().source);
        let has_news = |selection: &Selection| {
            checkpoint
                .clone()
                .read(client, selection, 1000, 1, now)
                .is_ok_and(|own| !own.items.is_empty())
        };
        has_news(&selection).then_some(())?;
        self.options
            .filter
            .stages()
            .into_iter()
            .find_map(|(name, filter)| {
                selection.filter = filter;
                (!has_news(&selection)).then_some(name)
            })
    }

    pub(super) fn respond(&self, reading: &Reading, checkpoint: &Checkpoint) -> Value {
        let item = |Item {
                        record, updated_ms, ..
                    }: &Item| json!({ "space": record.space, "externalId": record.external_id, "lastUpdatedTime": updated_ms, "properties": record.properties });
        let mut response = json!({
            "status": "completed",
            "listener_id": self.id,
            "source_mode": self.options.source_mode,
            "records_read": reading.items.len(),
            "record_external_ids": Vec::from_iter(reading.items.iter().map(|item| &item.record.external_id)),
            "has_more": reading.has_more,
            "page_limit": self.options.page_limit(),
            "max_records": self.options.max_records(),
            "watermark_ms": checkpoint.watermark_ms(),
            "cursor_present": checkpoint.cursor().is_some(),
        });
        if self.options.include_items {
            response["items"] = reading.items.iter().map(item).collect();
        }
        response
    }
}

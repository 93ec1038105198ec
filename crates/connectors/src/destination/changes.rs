//! What a destination has not been sent.
//!
//! The node's own dataset is a copy of what its last success left there. A job that then failed may have sent more, so
//! each key is noted before it is sent, and is sent again by the next job even if its row has changed back.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use plimsoll_contract::{
    Change, ColumnType, DependencyKey, Digest, JobError, Outcome, Outdated, Row, Schema, Timestamp,
    Version,
};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use super::Feed;
use super::breaker::{Loss, Sent};

const PAGE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    target: Digest,
    address: Digest,
    dataset: (String, bool),
    schema: Schema,
    logic: Digest,
    /// Set if these alone say what was read.
    inputs: Option<BTreeMap<String, Version>>,
    /// Differs for each success.
    generation: Digest,
    /// The last order to send everything again that it has carried out.
    resent: Option<Timestamp>,
}

impl Cursor {
    /// Another handler's counts as none.
    pub(super) fn of(job: &JobContext) -> Result<Option<Self>, JobError> {
        Ok(job
            .cursor()?
            .and_then(|cursor| serde_json::from_value(cursor).ok()))
    }

    /// Whether it was the same rows that were sent, under this name of their dataset or a former one.
    pub(super) fn is_about(&self, feed: &Feed<'_>) -> Result<bool, JobError> {
        let (dataset, was_quarantine) = &self.dataset;
        let name = feed.input.name();
        let is_same_dataset = dataset == name || feed.job.former_names(name)?.contains(dataset);
        Ok(is_same_dataset && *was_quarantine == feed.is_quarantine)
    }
}

/// A whole number is delivered alike whether or not its column has fractions, so their coming or going
/// resends nothing.
fn as_delivered(schema: &Schema) -> Schema {
    let mut schema = schema.clone();
    for column in &mut schema.columns {
        if column.inferred && column.kind == Some(ColumnType::Integer) {
            column.kind = Some(ColumnType::Decimal);
        }
    }
    schema
}

pub(crate) struct Changes<'a> {
    feed: &'a Feed<'a>,
    target: Digest,
    address: Digest,
    /// Differs for each success, and for each store.
    generation: Digest,
    /// Unless it was of another target.
    before: Option<Cursor>,
    resend: Option<Timestamp>,
    /// Whether even a row that is as it was sent must be sent.
    pub(crate) resends: bool,
    /// Whether a job that fails can have changed the target.
    pub(super) may_be_partial: bool,
}

impl<'a> Changes<'a> {
    /// `target` stands for where they go. Another `address` may lead to the same place or to a new one, so it gets
    /// the deletions as well as every row.
    pub(crate) fn new(
        feed: &'a Feed<'a>,
        target: Digest,
        address: Digest,
    ) -> Result<Self, JobError> {
        let (agenda, mut before) = (
            feed.job.state()?.agenda,
            Cursor::of(feed.job)?.filter(|cursor| cursor.target == target),
        );
        let is_about_feed = before
            .as_ref()
            .map_or(Ok(false), |cursor| cursor.is_about(feed))?;
        let resends = before.as_ref().is_none_or(|own| {
            own.resent != agenda.resend
                || own.address != address
                || !is_about_feed
                || !as_delivered(&own.schema).reads_alike(&as_delivered(&feed.schema))
        });
        // After a restore the same versions come again with other rows, and must not get the same keys.
        if let Some(own) = before.as_mut().filter(|own| own.resent != agenda.resend) {
            own.generation = Digest::of([own.generation.as_str(), &format!("{:?}", agenda.resend)]);
        }
        let first = Digest::of([
            target.as_str(),
            &format!("{:?}", agenda.resend.or(agenda.anchor)),
        ]);
        Ok(Self {
            feed,
            target,
            address,
            generation: before.as_ref().map_or(first, |own| own.generation.clone()),
            before,
            resend: agenda.resend,
            resends,
            may_be_partial: true,
        })
    }

    /// It is the same for each job that sends the same changes after the same success, and for no other.
    pub(super) fn round(&self) -> Digest {
        Digest::of([
            self.generation.as_str(),
            self.feed.job.node(),
            &format!("{:?}", self.feed.job.versions()),
        ])
    }

    /// Hands `send` each change, a page at a time.
    pub(crate) fn deliver(
        &self,
        mut send: impl FnMut(&[Change]) -> Result<(), JobError>,
    ) -> Result<Outcome, JobError> {
        let (job, input, mut outcome) = (self.feed.job, self.feed.input, Outcome::default());
        let fact = DependencyKey::of(&["sent", self.generation.as_str()]);
        let doubtful =
            BTreeSet::from_iter(job.readers(&[fact, DependencyKey::sent_before_restore()])?);
        let touched = self.touched(&doubtful)?;
        self.check_loss(touched.as_deref())?;
        let mut offer = |page: Vec<(String, Option<Row>)>| {
            outcome.read += page.iter().filter(|(_, row)| row.is_some()).count() as u64;
            let (sent, mut changes) = (
                job.previous()
                    .get(&Vec::from_iter(page.iter().map(|(key, _)| key.clone())))?,
                Vec::new(),
            );
            job.write(|output| {
                for ((key, row), sent) in page.into_iter().zip(sent) {
                    if row != sent {
                        output.put(key.clone(), row.clone())?;
                    }
                    let is_news = if row.is_some() {
                        self.resends || row != sent
                    } else {
                        sent.is_some() && self.before.is_some()
                    };
                    changes.extend(
                        (is_news || doubtful.contains(&key)).then(|| Change::new(key, row)),
                    );
                }
                output.note_reads(
                    changes
                        .iter()
                        .filter(|_| self.may_be_partial)
                        .map(|change| (fact, change.key.clone()))
                        .collect(),
                )
            })?;
            outcome.written += changes.len() as u64;
            if changes.is_empty() {
                Ok(())
            } else {
                send(&changes)
            }
        };
        match touched {
            Some(keys) => {
                input.take_stock()?;
                keys.chunks(PAGE).try_for_each(|keys| {
                    offer(keys.iter().cloned().zip(self.feed.get(keys)?).collect())
                })?;
            }
            None => self.offer_all(&doubtful, &mut offer)?,
        }
        let cursor = Cursor {
            target: self.target.clone(),
            address: self.address.clone(),
            dataset: (input.name().into(), self.feed.is_quarantine),
            schema: self.feed.schema.clone(),
            resent: self.resend,
            logic: job.logic().clone(),
            inputs: input
                .earlier(job.versions())?
                .map(|_| job.versions().clone()),
            generation: Digest::of([self.generation.as_str(), &job.started_at().to_string()]),
        };
        (outcome.cursor, outcome.outdated) = (
            Some(serde_json::to_value(cursor).map_err(JobError::permanent)?),
            Outdated::ReadsBefore(job.id()),
        );
        Ok(outcome)
    }

    /// Holds the delivery, before any of it is sent, if it would take away too much.
    fn check_loss(&self, touched: Option<&[String]>) -> Result<(), JobError> {
        let was_quarantine = self.before.as_ref().is_some_and(|cursor| cursor.dataset.1);
        if was_quarantine || self.feed.is_quarantine {
            return Ok(());
        }
        let rows = self.feed.job.previous();
        let mut loss = match &self.before {
            Some(Cursor { schema, .. }) => Loss::measure(
                self.feed,
                &Sent {
                    rows,
                    schema,
                    count: rows.size(),
                },
                touched,
            )?,
            None => Loss::default(),
        };
        loss.add_sent_before_restore(self.feed)?;
        loss.check(self.feed)
    }

    /// The keys that may have changed, in order, if the change feeds can tell.
    fn touched(&self, doubtful: &BTreeSet<String>) -> Result<Option<Vec<String>>, JobError> {
        let before = self.before.as_ref().filter(|own| {
            !self.resends && !self.feed.is_quarantine && own.logic == *self.feed.job.logic()
        });
        // After a rename, the cursor's versions may be those of another dataset.
        let last_logic = self
            .feed
            .job
            .state()?
            .last_success
            .map(|job| job.spec.logic);
        let versions = before.filter(|cursor| last_logic.as_ref() == Some(&cursor.logic));
        let versions = versions.and_then(|cursor| cursor.inputs.as_ref());
        let earlier = versions.map(|versions| self.feed.input.earlier(versions));
        let Some(earlier) = earlier.transpose()?.flatten() else {
            return Ok(None);
        };
        let mut keys = self.feed.keys_changed_since(&earlier)?;
        keys.extend(doubtful.iter().cloned());
        Ok(Some(keys.into_iter().collect()))
    }

    fn offer_all(
        &self,
        doubtful: &BTreeSet<String>,
        mut offer: impl FnMut(Vec<(String, Option<Row>)>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let (sent, mut present) = (self.feed.job.previous(), HashSet::new());
        self.feed.pages(|page| {
            present.extend(
                page.iter()
                    .filter(|_| sent.size() > 0 || !doubtful.is_empty())
                    .map(|(key, _)| key.clone()),
            );
            offer(
                page.into_iter()
                    .map(|(key, row)| (key, Some(row)))
                    .collect(),
            )
        })?;
        let mut gone = BTreeSet::from_iter(
            doubtful
                .iter()
                .filter(|&key| !present.contains(key))
                .cloned(),
        );
        for page in sent.pages() {
            gone.extend(
                page?
                    .into_iter()
                    .map(|entity| entity.key)
                    .filter(|key| !present.contains(key)),
            );
        }
        Vec::from_iter(gone)
            .chunks(PAGE)
            .try_for_each(|keys| offer(keys.iter().map(|key| (key.clone(), None)).collect()))
    }
}

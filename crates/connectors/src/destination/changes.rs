//! What a destination has not been sent.
//!
//! The node's own dataset is a copy of what its last success left there. A job that then failed may have sent more, so
//! each key is noted before it is sent, and is sent again by the next job even if its row has changed back.

use std::collections::{BTreeSet, HashSet};

use plimsoll_contract::{
    Change, DependencyKey, Digest, JobError, Outcome, Outdated, Row, Timestamp,
};
use plimsoll_cursor::destination::{Generation, SentChanges, SentDataset};
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_runtime::JobContext;

use super::Feed;
use super::breaker::{Loss, Sent};

const PAGE: usize = 4096;

/// Returns what the node's last success sent, if it kept a copy of that.
pub(super) fn last_sent(job: &JobContext) -> Result<Option<SentChanges>, JobError> {
    decode_for_node(job.cursor()?, job.logic(), || job.state())
}

/// Whether the feed has the rows that were sent, under this name of their dataset or a former one.
pub(super) fn is_same_feed(sent: &SentChanges, feed: &Feed<'_>) -> Result<bool, JobError> {
    let sent_name = &sent.dataset.name;
    let name = feed.input.name();
    let is_same_dataset = sent_name == name || feed.job.former_names(name)?.contains(sent_name);
    Ok(is_same_dataset && sent.dataset.is_quarantine == feed.is_quarantine)
}

pub(crate) struct Changes<'a> {
    feed: &'a Feed<'a>,
    target: Digest,
    address: Digest,
    generation: Generation,
    /// Unless it was of another target.
    before: Option<SentChanges>,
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
        let agenda = feed.job.state()?.agenda;
        let before = last_sent(feed.job)?.filter(|sent| sent.target == target);
        let resends = match &before {
            Some(sent) => {
                !is_same_feed(sent, feed)?
                    || sent.must_resend(&address, &feed.schema, agenda.resend)
            }
            None => true,
        };
        let generation = match &before {
            Some(sent) => sent.generation_under(agenda.resend),
            None => Generation::first(&target, agenda.resend.or(agenda.anchor)),
        };
        Ok(Self {
            feed,
            target,
            address,
            generation,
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
        let cursor = SentChanges {
            target: self.target.clone(),
            address: self.address.clone(),
            dataset: SentDataset {
                name: input.name().into(),
                is_quarantine: self.feed.is_quarantine,
            },
            schema: self.feed.schema.clone(),
            resent: self.resend,
            logic: job.logic().clone(),
            inputs: input
                .earlier(job.versions())?
                .map(|_| job.versions().clone()),
            generation: self.generation.next(job.started_at()),
        };
        outcome.cursor = Some(encode(&cursor)?);
        outcome.outdated = Outdated::ReadsBefore(job.id());
        Ok(outcome)
    }

    /// Holds the delivery, before any of it is sent, if it would take away too much.
    fn check_loss(&self, touched: Option<&[String]>) -> Result<(), JobError> {
        let was_quarantine = self
            .before
            .as_ref()
            .is_some_and(|cursor| cursor.dataset.is_quarantine);
        if was_quarantine || self.feed.is_quarantine {
            return Ok(());
        }
        let rows = self.feed.job.previous();
        let mut loss = match &self.before {
            Some(SentChanges { schema, .. }) => Loss::measure(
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

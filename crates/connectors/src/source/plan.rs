//! Decides which files a job reads, so that the dataset is what applying all files in order would give.
//!
//! The store does not know which file a row came from. So rows are taken back only by reading every file
//! again, and a late file is put in its place only by applying the later ones again. If a file that this
//! needs is gone, the job is held.

use std::collections::BTreeSet;

use plimsoll_contract::{Digest, ErrorCode, JobError};
use plimsoll_cursor::files::{AppliedFile, Arrivals, FileName, Settings};
use plimsoll_runtime::JobContext;

use super::{Delivery, FileSource, Ledger};
use crate::digests::starts_with_lines;
use crate::tables::Mode;

/// Which of today's files a job reads.
#[derive(PartialEq, Eq)]
pub(super) enum Scope {
    /// All of them, and the dataset is then theirs alone.
    Rebuild,
    /// This one and the later ones, over the stored rows.
    From(FileName),
    Nothing,
}

impl Scope {
    pub(super) fn includes(&self, name: &FileName) -> bool {
        match self {
            Self::Rebuild => true,
            Self::From(first) => first <= name,
            Self::Nothing => false,
        }
    }
}

pub(super) struct Plan {
    pub(super) scope: Scope,
    pub(super) arrivals: Arrivals,
    /// The cursor to commit, but for what reading the files adds.
    pub(super) ledger: Ledger,
    /// Why the job must wait for someone to confirm it.
    pub(super) hold: Option<JobError>,
    /// The same, but only if the files that were applied before do not give the stored rows.
    pub(super) hold_if_rows_differ: Option<JobError>,
}

struct Planner<'a> {
    source: &'a FileSource,
    job: &'a JobContext,
    before: &'a Ledger,
    delivery: &'a Delivery,
    plan: Plan,
}

pub(super) fn plan(
    source: &FileSource,
    job: &JobContext,
    before: &Ledger,
    delivery: &Delivery,
) -> Result<Plan, JobError> {
    let layout = &source.layout;
    let settings = Settings {
        folder: source.files.written_folder.clone(),
        is_snapshot: layout.mode == Mode::Snapshot,
        declared: layout.options.columns.clone(),
    };
    let ledger = Ledger {
        reading: layout.reading(),
        dialect: layout.dialect(),
        pattern: Digest::of(&layout.options.file),
        settings: Some(settings),
        ..before.clone()
    };
    let plan = Plan {
        scope: Scope::Rebuild,
        arrivals: Arrivals::default(),
        ledger,
        hold: None,
        hold_if_rows_differ: None,
    };
    let mut planner = Planner {
        source,
        job,
        before,
        delivery,
        plan,
    };
    if layout.mode == Mode::Changes {
        planner.plan_changes()?;
    } else {
        planner.plan.arrivals.applied = delivery.as_snapshot();
    }

    let mut plan = planner.plan;
    plan.ledger.applied = plan.arrivals.applied.clone();
    if plan.scope == Scope::Rebuild {
        plan.ledger.record_rebuild(&plan.arrivals.gone);
    }
    Ok(plan)
}

impl Planner<'_> {
    fn plan_changes(&mut self) -> Result<(), JobError> {
        let Delivery { listed, ready, .. } = self.delivery;
        self.plan.arrivals = Arrivals::find(&self.before.applied, listed, ready);
        let excluded = self.leave_old_pattern();
        let corrected = self.first_corrected()?;
        let Plan {
            arrivals, ledger, ..
        } = &self.plan;
        let lost = arrivals.gone.last().or(ledger.forgotten.as_ref()).cloned();
        let overwritten = ledger.overwritten.clone();

        if self.before.reading != ledger.reading {
            if let Some(lost) = lost.or(overwritten) {
                self.hold_rebuild(format!(
                    "{}: `key` or `nulls` changed, so every file must be read again, and what this one \
                     held is gone; undo the change",
                    self.source.files.path(&lost).display()
                ));
            }
            return Ok(());
        }

        let take_back = match (corrected, excluded) {
            _ if !self.job.tracks_deletions() => None,
            (Some(name), _) => Some(format!("{name} was edited")),
            (None, name) => name.map(|name| format!("`file` no longer matches {name}")),
        };
        let has_new_options =
            self.before.dialect != ledger.dialect || self.before.settings != ledger.settings;
        let is_outdated = self
            .before
            .is_outdated(self.source.layout.reports_malformed(self.job));
        let needs_rebuild =
            take_back.is_some() || has_new_options || is_outdated || arrivals.is_out_of_order();
        self.plan.ledger.awaits_rebuild = needs_rebuild;
        match (lost, overwritten, take_back) {
            (None, None, _) if needs_rebuild => {}
            (None, Some(overwritten), Some(cause)) => self.hold_rebuild(format!(
                "{cause}, so its old rows must go, and with them go the rows that {overwritten} had \
                 before an earlier edit; to keep all of those, set `deletion_tracking: false`"
            )),
            (None, Some(overwritten), None) if self.job.tracks_deletions() => {
                self.plan.hold_if_rows_differ = Some(self.rebuild_hold(format!(
                    "{overwritten} was edited under an earlier release, which kept its old rows, and the \
                     dataset differs from what the files give; to keep those rows, set \
                     `deletion_tracking: false`"
                )));
            }
            (lost, _, take_back) => self.plan_over_stored_rows(lost.zip(take_back)),
        }
        Ok(())
    }

    /// `take_back` has a file that is gone, and the reason why some stored rows should go.
    fn plan_over_stored_rows(&mut self, take_back: Option<(FileName, String)>) {
        let arrivals = &self.plan.arrivals;
        let last_gone = arrivals.gone.last();
        let first_changed = arrivals.first_changed();
        let was_applied = |name: &&FileName| !arrivals.new.contains(name);
        let present = || {
            self.delivery
                .ready
                .iter()
                .map(|(name, _)| name)
                .filter(was_applied)
        };
        let may_respell_keys = self.may_respell_keys();
        let first_reread = present()
            .find(|name| last_gone.is_none_or(|gone| gone < *name))
            .filter(|_| may_respell_keys || self.has_other_types(|_| true));

        let doubt = if let Some((late, gone)) = first_changed
            .zip(last_gone)
            .filter(|(late, gone)| late < gone)
        {
            Some(format!(
                "{late} is new or edited and comes before {gone}, which is gone, so it could undo newer \
                 changes"
            ))
        } else if let Some((lost, cause)) = take_back {
            Some(format!(
                "{cause}, and its old rows cannot be taken back without {lost}, which is gone"
            ))
        } else if let Some((edited, gone)) = self
            .before
            .newly_found_overwritten()
            .zip(last_gone)
            .filter(|_| self.job.tracks_deletions())
        {
            Some(format!(
                "{edited} was edited under an earlier release, and its old rows cannot be taken back \
                 without {gone}, which is gone (to keep them, set `deletion_tracking: false`)"
            ))
        } else {
            let lost = last_gone
                .or(self.plan.ledger.forgotten.as_ref())
                .or(self.before.overwritten.as_ref());
            lost.filter(|_| may_respell_keys && present().next().is_some()).map(|lost| {
                format!(
                    "the options for reading the files changed, and what {lost} held cannot be read again"
                )
            })
        };
        let first_read = first_changed.into_iter().chain(first_reread).min();
        self.plan.scope = first_read.cloned().map_or(Scope::Nothing, Scope::From);
        self.plan.hold = doubt.map(|doubt| {
            let reason = format!(
                "{doubt}; the job is held: put the removed files back, or run `plimsoll confirm {}` to apply \
                 today's files over the rows that are there",
                self.job.node()
            );
            JobError::permanent(reason).with_code(ErrorCode::Held(0))
        });
    }

    fn hold_rebuild(&mut self, reason: String) {
        self.plan.hold = Some(self.rebuild_hold(reason));
    }

    /// The hold allows any number of deletions, so that one confirmation is enough.
    fn rebuild_hold(&self, reason: String) -> JobError {
        let reason = format!(
            "{reason}, or run `plimsoll confirm {}` to keep only the rows of today's files; the job is held",
            self.job.node()
        );
        JobError::permanent(reason).with_code(ErrorCode::Held(self.job.previous().size()))
    }

    /// Whether a file that is read again could give other keys than it did.
    fn may_respell_keys(&self) -> bool {
        let key = &self.source.layout.options.key.0;
        self.before.dialect != self.plan.ledger.dialect
            || self.has_other_types(|name| key.contains(name))
    }

    /// Whether the declared type of any of these columns has changed.
    fn has_other_types(&self, is_asked: impl Fn(&String) -> bool) -> bool {
        let Some(before) = self
            .before
            .settings
            .as_ref()
            .map(|settings| &settings.declared)
        else {
            return false;
        };
        let now = &self.source.layout.options.columns;
        before
            .keys()
            .chain(now.keys())
            .any(|name| is_asked(name) && before.get(name) != now.get(name))
    }

    /// The first edited file that has done more than gain lines at its end.
    fn first_corrected(&self) -> Result<Option<FileName>, JobError> {
        for name in &self.plan.arrivals.edited {
            let is_copy = self.plan.arrivals.applied[name].is_copy;
            let has_only_grown = match self.before.applied.get(name) {
                Some(AppliedFile {
                    digest,
                    size: Some(size),
                    ..
                }) if !is_copy => starts_with_lines(&self.source.files.path(name), *size, digest)?,
                _ => false,
            };
            if !has_only_grown {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }

    /// Lets go of the applied files that a new `file` does not match. Returns one that still exists: a new
    /// store would not have its rows. The rows of those that were removed stay, as they do under an unchanged
    /// `file`.
    fn leave_old_pattern(&mut self) -> Option<FileName> {
        if self.before.pattern == self.plan.ledger.pattern {
            return None;
        }
        let files = &self.source.files;
        let old_folder = self
            .before
            .settings
            .as_ref()
            .map_or(&files.written_folder, |old| &old.folder);
        let mut excluded = None;
        let mut still_matched = BTreeSet::new();
        for name in std::mem::take(&mut self.plan.arrivals.gone) {
            if files.project.join(old_folder).join(&name.0).exists() {
                self.plan.arrivals.applied.remove(&name);
                excluded.get_or_insert(name);
            } else if *old_folder == files.written_folder && files.matches(&name) {
                still_matched.insert(name);
            } else {
                self.plan.arrivals.applied.remove(&name);
                let warning =
                    format!("`file` changed, and the rows of earlier files such as {name} stay");
                if self.plan.ledger.forgotten.replace(name).is_none() {
                    self.plan.arrivals.warnings.push(warning);
                }
            }
        }
        self.plan.arrivals.gone = still_matched;
        excluded
    }
}

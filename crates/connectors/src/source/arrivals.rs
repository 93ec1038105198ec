//! How today's files of changes differ from those that have been applied.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Bound::Excluded;

use plimsoll_contract::Digest;

use super::Delivery;
use super::ledger::{AppliedFile, AppliedFiles, mark_copies};
use super::order::FileName;

#[derive(Default)]
pub(super) struct Arrivals {
    /// The files as they stand once today's are applied.
    pub(super) applied: AppliedFiles,
    /// Those whose rows are yet to be applied.
    pub(super) new: BTreeSet<FileName>,
    /// Those that were applied with another content.
    pub(super) edited: BTreeSet<FileName>,
    /// Those that were applied, and are no longer there.
    pub(super) gone: BTreeSet<FileName>,
    /// The new name of each file that has kept its place in the order.
    pub(super) renamed: HashMap<FileName, FileName>,
    /// The old names of those that have moved in the order, and so count as new.
    pub(super) moved: BTreeSet<FileName>,
    pub(super) warnings: Vec<String>,
}

impl Arrivals {
    pub(super) fn find(before: &AppliedFiles, delivery: &Delivery) -> Self {
        let mut arrivals = Self {
            applied: before.clone(),
            ..Self::default()
        };
        let is_listed = |name: &FileName| delivery.listed.binary_search(name).is_ok();
        // A copy has left no rows, so nothing is lost with it.
        arrivals
            .applied
            .retain(|name, file| !file.is_copy || is_listed(name));
        arrivals.gone = arrivals
            .applied
            .keys()
            .filter(|name| !is_listed(name))
            .cloned()
            .collect();
        arrivals.follow_renames(delivery);

        let known = arrivals.applied.clone();
        for (name, digest) in &delivery.ready {
            if known.get(name).is_none_or(|file| file.digest != *digest) {
                arrivals
                    .applied
                    .insert(name.clone(), AppliedFile::new(digest.clone()));
            }
        }
        let copies = mark_copies(&mut arrivals.applied);
        for (name, digest) in &delivery.ready {
            let applied_before = known.get(name).filter(|file| !file.is_copy);
            match (applied_before, copies.get(name)) {
                (Some(file), None) if file.digest == *digest => {}
                (Some(_), _) => drop(arrivals.edited.insert(name.clone())),
                (None, None) => drop(arrivals.new.insert(name.clone())),
                (None, Some(_)) if known.contains_key(name) => {}
                (None, Some(original)) => {
                    arrivals.warnings.push(format!(
                        "{name} is a copy of {original}, so it is not applied again"
                    ));
                }
            }
        }
        arrivals
    }

    /// A new file with the content of one that has gone sets the same keys, so it can stand in for that one.
    fn follow_renames(&mut self, delivery: &Delivery) {
        let mut gone_by_content: HashMap<Digest, VecDeque<FileName>> = HashMap::new();
        for name in &self.gone {
            gone_by_content
                .entry(self.applied[name].digest.clone())
                .or_default()
                .push_back(name.clone());
        }
        for (name, digest) in &delivery.ready {
            if self.applied.contains_key(name) {
                continue;
            }
            let Some(old_name) = gone_by_content
                .get_mut(digest)
                .and_then(VecDeque::pop_front)
            else {
                continue;
            };
            let between = (Excluded(name.min(&old_name)), Excluded(name.max(&old_name)));
            let keeps_its_place = self.applied.range::<FileName, _>(between).next().is_none();
            if !keeps_its_place && old_name < *name && old_name.is_named_like(name) {
                // It is a copy, and must not undo the files between them.
                continue;
            }
            self.gone.remove(&old_name);
            let file = self.applied.remove(&old_name);
            if keeps_its_place {
                self.applied.extend(file.map(|file| (name.clone(), file)));
                self.renamed.insert(old_name, name.clone());
            } else {
                self.moved.insert(old_name);
            }
        }
    }

    /// The earliest file that is new or edited.
    pub(super) fn first_changed(&self) -> Option<&FileName> {
        self.new
            .first()
            .into_iter()
            .chain(self.edited.first())
            .min()
    }

    /// Whether a file that is new or edited comes before one that has been applied.
    pub(super) fn is_out_of_turn(&self) -> bool {
        let mut applied = self
            .applied
            .iter()
            .filter(|(name, file)| !file.is_copy && !self.new.contains(name));
        let last_applied = applied.next_back().map(|(name, _)| name);
        self.first_changed()
            .zip(last_applied)
            .is_some_and(|(changed, last)| changed < last)
    }
}

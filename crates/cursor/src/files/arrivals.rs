//! How the files of changes that are there now differ from those that have been applied.
//!
//! A file is *applied* once its rows have been loaded, and files apply in the order of their names.
//! The *ledger* is the source's cursor, which lists the applied files.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Bound::Excluded;

use plimsoll_contract::Digest;

use super::{AppliedFile, AppliedFiles, FileName, mark_copies};

/// What has happened to a source's files since its last job.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Arrivals {
    /// The ledger's files, as they stand once the current ones are applied.
    pub applied: AppliedFiles,
    /// The files whose rows are yet to be applied.
    pub new: BTreeSet<FileName>,
    /// The files that were applied with another content.
    pub edited: BTreeSet<FileName>,
    /// The files that were applied, and are missing.
    pub gone: BTreeSet<FileName>,
    /// The new name of each renamed file that has kept its position in the order, by its old name.
    pub renamed: HashMap<FileName, FileName>,
    /// The old names of renamed files that have moved in the order, and so count as new.
    pub moved: BTreeSet<FileName>,
    /// What the user should be told, such as that a copy was left out.
    pub warnings: Vec<String>,
}

impl Arrivals {
    /// Compares the `previous` applied files with those that are there now.
    ///
    /// `listed` has every current file. `ready` has those that nobody is still writing, each with
    /// the digest of its content. Both are in order.
    ///
    /// | File | Counts as |
    /// |---|---|
    /// | A known name with the same content | Nothing |
    /// | A known name with other content | [`edited`](Self::edited) |
    /// | A known name that is not listed | [`gone`](Self::gone), unless it was a copy |
    /// | A new name with a missing file's content, in its position | [`renamed`](Self::renamed) |
    /// | The same, in another position | [`moved`](Self::moved) and [`new`](Self::new) |
    /// | A new name like an earlier file's, with that file's content | A copy, with a warning |
    /// | Any other new name | [`new`](Self::new) |
    pub fn find(
        previous: &AppliedFiles,
        listed: &[FileName],
        ready: &[(FileName, Digest)],
    ) -> Self {
        debug_assert!(listed.is_sorted(), "the listed files must be in order");

        let mut arrivals = Self::default();
        for (name, file) in previous {
            let is_listed = listed.binary_search(name).is_ok();
            // A copy has left no rows, so nothing is lost when it goes.
            if file.is_copy && !is_listed {
                continue;
            }
            arrivals.applied.insert(name.clone(), file.clone());
            if !is_listed {
                arrivals.gone.insert(name.clone());
            }
        }
        arrivals.follow_renames(ready);
        arrivals.apply(ready);
        arrivals
    }

    /// Returns the earliest file that is new or edited.
    pub fn first_changed(&self) -> Option<&FileName> {
        let candidates = [self.new.first(), self.edited.first()];
        candidates.into_iter().flatten().min()
    }

    /// Whether a file that is new or edited comes before one that has been applied.
    pub fn is_out_of_order(&self) -> bool {
        let Some(first_changed) = self.first_changed() else {
            return false;
        };
        let last_applied = self
            .applied
            .iter()
            .rfind(|(name, file)| !file.is_copy && !self.new.contains(name));
        last_applied.is_some_and(|(name, _)| first_changed < name)
    }

    /// Lets each new file with the content of a missing one stand in for it, since it sets the same
    /// rows.
    fn follow_renames(&mut self, ready: &[(FileName, Digest)]) {
        let mut gone_by_content: HashMap<Digest, VecDeque<FileName>> = HashMap::new();
        for name in &self.gone {
            let digest = self.applied[name].digest.clone();
            let same_content = gone_by_content.entry(digest).or_default();
            same_content.push_back(name.clone());
        }

        for (name, digest) in ready {
            if self.applied.contains_key(name) {
                continue;
            }
            let same_content = gone_by_content.get_mut(digest);
            if let Some(old_name) = same_content.and_then(VecDeque::pop_front) {
                self.rename(old_name, name);
            }
        }
    }

    fn rename(&mut self, old_name: FileName, name: &FileName) {
        let between = (Excluded(name.min(&old_name)), Excluded(name.max(&old_name)));
        let keeps_position = self.applied.range::<FileName, _>(between).next().is_none();
        if !keeps_position && old_name < *name && old_name.is_named_like(name) {
            // The file is a copy, and must not undo the files between it and its original.
            return;
        }

        self.gone.remove(&old_name);
        let file = self.applied.remove(&old_name);
        if !keeps_position {
            self.moved.insert(old_name);
            return;
        }
        if let Some(file) = file {
            self.applied.insert(name.clone(), file);
        }
        self.renamed.insert(old_name, name.clone());
    }

    /// Enters the ready files among the applied ones, and notes which are new or edited.
    fn apply(&mut self, ready: &[(FileName, Digest)]) {
        let known = self.applied.clone();
        for (name, digest) in ready {
            if known.get(name).is_none_or(|file| file.digest != *digest) {
                let file = AppliedFile::new(digest.clone());
                self.applied.insert(name.clone(), file);
            }
        }

        let originals_by_copy = mark_copies(&mut self.applied);
        for (name, digest) in ready {
            let loaded = known.get(name).filter(|file| !file.is_copy);
            match (loaded, originals_by_copy.get(name)) {
                (Some(file), None) if file.digest == *digest => {}
                (Some(_), _) => {
                    self.edited.insert(name.clone());
                }
                (None, None) => {
                    self.new.insert(name.clone());
                }
                // An earlier job has warned of this copy.
                (None, Some(_)) if known.contains_key(name) => {}
                (None, Some(original)) => self.warnings.push(format!(
                    "{name} is a copy of {original}, so it is not applied again"
                )),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is written as its name and its content.
    fn compare(previous: &AppliedFiles, files: &[(&str, &str)]) -> Arrivals {
        let mut ready = Vec::new();
        for (name, content) in files {
            ready.push((FileName(name.to_string()), Digest::from_parts([content])));
        }
        let listed: Vec<FileName> = ready.iter().map(|(name, _)| name.clone()).collect();
        Arrivals::find(previous, &listed, &ready)
    }

    /// The arrivals after `a.csv` and `c.csv` were applied.
    fn after_a_and_c(files: &[(&str, &str)]) -> Arrivals {
        let first = compare(&AppliedFiles::new(), &[("a.csv", "1"), ("c.csv", "3")]);
        compare(&first.applied, files)
    }

    fn names(files: &BTreeSet<FileName>) -> Vec<&str> {
        files.iter().map(|name| name.0.as_str()).collect()
    }

    #[test]
    fn files_are_new_edited_or_gone() {
        let unchanged = after_a_and_c(&[("a.csv", "1"), ("c.csv", "3")]);
        assert_eq!(unchanged.first_changed(), None);

        let arrivals = after_a_and_c(&[("c.csv", "corrected"), ("d.csv", "4")]);
        assert_eq!(names(&arrivals.gone), ["a.csv"]);
        assert_eq!(names(&arrivals.edited), ["c.csv"]);
        assert_eq!(names(&arrivals.new), ["d.csv"]);
        assert!(!arrivals.is_out_of_order());
    }

    #[test]
    fn a_late_file_is_out_of_order() {
        let arrivals = after_a_and_c(&[("a.csv", "1"), ("b.csv", "2"), ("c.csv", "3")]);
        assert!(arrivals.is_out_of_order());
    }

    #[test]
    fn a_renamed_file_is_read_again_only_if_it_moves_in_the_order() {
        let in_position = after_a_and_c(&[("b.csv", "1"), ("c.csv", "3")]);
        assert_eq!(in_position.renamed.len(), 1);
        assert_eq!(in_position.first_changed(), None);
        assert!(in_position.gone.is_empty());

        let moved = after_a_and_c(&[("c.csv", "3"), ("d.csv", "1")]);
        assert_eq!(names(&moved.moved), ["a.csv"]);
        assert_eq!(names(&moved.new), ["d.csv"]);
    }

    #[test]
    fn a_copy_is_left_out_with_one_warning() {
        let files = [("a.csv", "1"), ("a (1).csv", "1"), ("c.csv", "3")];
        let arrivals = after_a_and_c(&files);
        assert_eq!(arrivals.first_changed(), None);
        assert_eq!(arrivals.warnings.len(), 1);

        assert!(compare(&arrivals.applied, &files).warnings.is_empty());
    }
}

//! What each output entity of a node depends on.
//!
//! While a check validates a row, it looks up other rows and values. The store records each lookup
//! as a *dependency*: a [`DependencyKey`] paired with the key of the entity that made it. When the
//! data changes, the check finds the entities to validate again by those keys.

use crate::JobId;

/// Ends each part of a key in the hash. The byte never occurs in UTF-8.
const PART_TERMINATOR: u8 = 0xFF;

/// Identifies something that a node looked up while it made one of its entities.
///
/// It is a hash, and the same in every release. A collision only causes some needless work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DependencyKey(pub i64);

impl DependencyKey {
    /// Hashes the parts that name what was looked up, such as a dataset and a key.
    pub fn from_parts(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(part.as_bytes());
            hasher.update(&[PART_TERMINATOR]);
        }
        let hash = hasher.finalize();
        let prefix = hash.as_bytes().first_chunk().copied().unwrap_or_default();
        Self(i64::from_le_bytes(prefix))
    }

    /// Returns the key that marks the entities that a destination had sent, or may have sent,
    /// before its store was replaced by a backup.
    pub fn sent_before_restore() -> Self {
        Self::from_parts(&["sent before a restore"])
    }
}

/// The dependencies of earlier jobs that a commit removes.
///
/// Any of them that still holds has already been recorded again by the committing job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ObsoleteDependencies {
    /// Every dependency stays.
    #[default]
    Nothing,
    /// The dependencies on some keys are removed, and so are those of some entities.
    Listed {
        /// The keys on which every earlier dependency is removed.
        dependency_keys: Vec<DependencyKey>,
        /// The entities whose earlier dependencies are removed. Those are scattered through the
        /// store, so they are only removed by a commit that sets `sweep`.
        entity_keys: Vec<String>,
        /// Whether this commit goes through all of the node's dependencies, to remove the obsolete
        /// ones.
        sweep: bool,
    },
    /// Every dependency that was recorded before this job is removed.
    RecordedBefore(JobId),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_key_keeps_its_meaning() {
        let key = DependencyKey::from_parts(&["orders", "o1"]);
        assert_eq!(key, DependencyKey(-10_912_560_177_088_051));
    }
}

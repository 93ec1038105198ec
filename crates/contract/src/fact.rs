/// Stands for something that a node asked about while it made one of its entities.
///
/// It is a hash, and the same in every release. Two questions that share one cost some needless work, and no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DependencyKey(pub i64);

impl DependencyKey {
    /// The fact that these parts name.
    pub fn of(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            // The byte is in no text.
            hasher.update(part.as_bytes()).update(&[0xFF]);
        }
        Self(i64::from_le_bytes(
            hasher
                .finalize()
                .as_bytes()
                .first_chunk()
                .copied()
                .unwrap_or_default(),
        ))
    }

    /// A restore notes this for each key that a destination had sent, or may have, in the store that was replaced.
    pub fn sent_before_restore() -> Self {
        Self::of(&["sent before a restore"])
    }
}

/// Which of the reads that earlier jobs noted a commit drops, since its own job has noted those that still hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outdated {
    /// None of them.
    #[default]
    Nothing,
    /// Those of some facts, and those of some keys.
    Reads {
        /// The facts.
        facts: Vec<DependencyKey>,
        /// The keys. Their reads are scattered, so they stay until a commit sweeps.
        readers: Vec<String>,
        /// Whether to go through all of the node's reads now.
        sweep: bool,
    },
    /// All that jobs before this one noted.
    ReadsBefore(crate::JobId),
}

#[test]
fn stored_facts_keep_their_meaning() {
    assert_eq!(
        DependencyKey::of(&["orders", "o1"]),
        DependencyKey(-10_912_560_177_088_051)
    );
}

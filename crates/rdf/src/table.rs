//! The hash table behind interning.
//!
//! It stores only indexes into a collection that its owner keeps, so the owner decides equality.
//! It is not the standard table because loading a large graph spends its time on cache misses
//! here. This one keeps each hash beside its index, so a lookup costs one miss, and
//! [`IndexTable::touch`] lets a batch of lookups wait for memory together.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::fast::RandomState;

/// The number of slots that a table allocates first.
const MIN_SLOTS: usize = 16;

/// Finds indexes by hash, with linear probing.
#[derive(Clone, Debug, Default)]
pub(crate) struct IndexTable {
    /// The number of slots is zero or a power of two, and some slot is always free.
    slots: Vec<Slot>,
    len: usize,
}

/// A hash, and its index plus one, so that zero marks a free slot.
///
/// It is a tuple because `vec!` can then ask the allocator for zeroed memory and write nothing.
type Slot = (u32, u32);

const FREE_SLOT: Slot = (0, 0);

impl IndexTable {
    /// Returns the first index that is stored under `hash` and satisfies `is_match`.
    #[inline]
    pub(crate) fn find(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let mut position = hash as usize;
        loop {
            let (slot_hash, index_plus_one) = *self.slots.get(position & self.mask())?;
            // A free slot ends the search.
            let index = index_plus_one.checked_sub(1)?;
            if slot_hash == hash && is_match(index) {
                return Some(index);
            }
            position += 1;
        }
    }

    /// Loads the slot where a search for `hash` would start into the cache, without branching on
    /// what it holds. The result only exists to keep the read from being optimised away.
    #[inline]
    pub(crate) fn touch(&self, hash: u32) -> u32 {
        match self.slots.get(hash as usize & self.mask()) {
            Some(&(_, index_plus_one)) => index_plus_one,
            None => 0,
        }
    }

    /// Adds an index, which must not be in the table yet.
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, index: u32) {
        let is_two_thirds_full = self.len * 3 >= self.slots.len() * 2;
        if is_two_thirds_full {
            self.grow();
        }
        self.len += 1;
        self.fill_free_slot((hash, index + 1));
    }

    /// Removes every index and keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.slots.fill(FREE_SLOT);
        self.len = 0;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![FREE_SLOT; (self.slots.len() * 2).max(MIN_SLOTS)];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if !is_free(slot) {
                self.fill_free_slot(slot);
            }
        }
    }

    #[inline]
    fn fill_free_slot(&mut self, slot: Slot) {
        debug_assert!(self.slots.len().is_power_of_two(), "probing uses a mask");
        let mask = self.mask();
        let (hash, _) = slot;
        let mut position = hash as usize;
        while !is_free(self.slots[position & mask]) {
            position += 1;
        }
        self.slots[position & mask] = slot;
    }

    /// The mask that wraps a position around the end of the slots.
    #[inline]
    fn mask(&self) -> usize {
        self.slots.len().wrapping_sub(1)
    }
}

#[inline]
fn is_free((_, index_plus_one): Slot) -> bool {
    index_plus_one == 0
}

/// Hashes a value. The result is the same throughout this process, and differs in the next.
#[inline]
pub(crate) fn hash_of(value: impl Hash) -> u32 {
    /// 2^64 divided by the golden ratio: the multiplier of Fibonacci hashing.
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::default);

    // The multiplication mixes both halves of the hash into the bits that choose the slot.
    let mixed = STATE.hash_one(value).wrapping_mul(GOLDEN_RATIO);
    (mixed >> 32) as u32
}

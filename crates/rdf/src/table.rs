//! The hash table behind interning.
//!
//! It is not the standard one because a large graph's time goes on cache misses here. This one has a slot's hash
//! beside its number, so a lookup is one miss, and it lets a batch of lookups wait for memory together.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::fast::RandomState;

/// The same in every table of this process.
#[inline]
pub(crate) fn hash_of(value: impl Hash) -> u32 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    // Both halves, since the low bits choose the slot.
    (STATE.hash_one(value).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

/// Numbers by hash, with linear probing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    /// A hash, and its number plus one, so that zero is a free slot. Their count is a power of two.
    slots: Vec<(u32, u32)>,
    len: usize,
}

impl Table {
    #[inline]
    pub(crate) fn find(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let mut at = hash as usize;
        loop {
            let (other, number) = *self.slots.get(at & self.slots.len().wrapping_sub(1))?;
            let number = number.checked_sub(1)?;
            if other == hash && is_match(number) {
                return Some(number);
            }
            at += 1;
        }
    }

    /// Reads the slot where a search would start, without a branch on what it holds.
    #[inline]
    pub(crate) fn touch(&self, hash: u32) -> u32 {
        self.slots
            .get(hash as usize & self.slots.len().wrapping_sub(1))
            .map_or(0, |slot| slot.1)
    }

    /// The number must not be there yet.
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, number: u32) {
        if self.len * 3 >= self.slots.len() * 2 {
            self.grow();
        }
        self.len += 1;
        self.place((hash, number + 1));
    }

    pub(crate) fn clear(&mut self) {
        self.slots.fill((0, 0));
        self.len = 0;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![(0, 0); (self.slots.len() * 2).max(16)];
        std::mem::replace(&mut self.slots, larger)
            .into_iter()
            .filter(|slot| slot.1 > 0)
            .for_each(|slot| self.place(slot));
    }

    #[inline]
    fn place(&mut self, slot: (u32, u32)) {
        let (mask, mut at) = (self.slots.len() - 1, slot.0 as usize);
        while self.slots[at & mask].1 > 0 {
            at += 1;
        }
        self.slots[at & mask] = slot;
    }
}

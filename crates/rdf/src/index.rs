//! The two immutable indexes of a graph in memory.
//!
//! Each is made of sorted arrays of id pairs, so a triple costs 16 bytes in all and a lookup is a
//! binary search. [`SubjectIndex`] follows triples forwards, and [`PredicateIndex`] backwards.

use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use crate::{TermId, Triple};

/// Two terms of a triple. The third is the key under which an index keeps the pair.
pub(crate) type Pair = [TermId; 2];

/// The `[predicate, object]` pairs of each subject, in compressed sparse row form.
#[derive(Debug)]
pub(crate) struct SubjectIndex {
    /// The pairs of the subject with id `n` are `pairs[starts[n]..starts[n + 1]]`.
    starts: Vec<u32>,
    pairs: Vec<Pair>,
}

impl SubjectIndex {
    /// Indexes triples whose ids are all below `term_count`. Repeated triples are kept once.
    pub(crate) fn new(term_count: usize, triples: Vec<Triple>) -> Self {
        // This is a counting sort. `starts` first holds each subject's count, then the end of its
        // range, and at last the start, since each range is filled from the back.
        let mut starts = vec![0_u32; term_count + 1];
        for [subject, _, _] in &triples {
            starts[subject.index()] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut pairs = vec![[TermId(0); 2]; triples.len()];
        for [subject, predicate, object] in triples {
            starts[subject.index()] -= 1;
            pairs[starts[subject.index()] as usize] = [predicate, object];
        }

        let mut index = Self { starts, pairs };
        index.sort_and_deduplicate(term_count);
        index
    }

    /// Sorts the pairs of each subject, drops repeats, and closes the gaps that they leave.
    fn sort_and_deduplicate(&mut self, term_count: usize) {
        let mut kept_count = 0;
        for subject in 0..term_count {
            let start = self.starts[subject] as usize;
            let end = self.starts[subject + 1] as usize;
            self.starts[subject] = kept_count as u32;
            self.pairs[start..end].sort_unstable();

            let mut previous = None;
            for index in start..end {
                let pair = self.pairs[index];
                if previous != Some(pair) {
                    self.pairs[kept_count] = pair;
                    kept_count += 1;
                }
                previous = Some(pair);
            }
        }
        self.starts[term_count] = kept_count as u32;
        self.pairs.truncate(kept_count);
    }

    pub(crate) fn triple_count(&self) -> usize {
        self.pairs.len()
    }

    /// Returns a subject's sorted `[predicate, object]` pairs. A term that is newer than the index
    /// has none.
    #[inline]
    pub(crate) fn pairs(&self, subject: TermId) -> &[Pair] {
        match self.starts.get(subject.index()..subject.index() + 2) {
            Some(&[start, end]) => &self.pairs[start as usize..end as usize],
            _ => &[],
        }
    }
}

/// The `[object, subject]` pairs of each predicate.
#[derive(Debug)]
pub(crate) struct PredicateIndex {
    /// The entries are sorted by predicate.
    entries: Vec<(TermId, LazilySorted)>,
}

impl PredicateIndex {
    pub(crate) fn new(by_subject: &SubjectIndex) -> Self {
        // Counting first lets each vector be allocated once, at its final size.
        let mut counts: HashMap<TermId, usize> = HashMap::default();
        for [predicate, _] in &by_subject.pairs {
            *counts.entry(*predicate).or_default() += 1;
        }
        let mut pairs_by_predicate: HashMap<TermId, Vec<Pair>> = counts
            .into_iter()
            .map(|(predicate, count)| (predicate, Vec::with_capacity(count)))
            .collect();

        for (index, bounds) in by_subject.starts.windows(2).enumerate() {
            let subject = TermId(index as u32);
            for &[predicate, object] in &by_subject.pairs[bounds[0] as usize..bounds[1] as usize] {
                let pairs = pairs_by_predicate.entry(predicate).or_default();
                pairs.push([object, subject]);
            }
        }

        let mut entries: Vec<_> = pairs_by_predicate
            .into_iter()
            .map(|(predicate, pairs)| (predicate, LazilySorted::new(pairs)))
            .collect();
        entries.sort_unstable_by_key(|(predicate, _)| *predicate);
        Self { entries }
    }

    /// Returns a predicate's sorted `[object, subject]` pairs.
    pub(crate) fn pairs(&self, predicate: TermId) -> &[Pair] {
        match self
            .entries
            .binary_search_by_key(&predicate, |(key, _)| *key)
        {
            Ok(index) => self.entries[index].1.sorted(),
            Err(_) => &[],
        }
    }

    /// Returns every predicate with its sorted `[object, subject]` pairs.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (TermId, &[Pair])> {
        self.entries
            .iter()
            .map(|(predicate, pairs)| (*predicate, pairs.sorted()))
    }
}

/// Pairs that are sorted when first read, since most predicates are never followed backwards.
#[derive(Debug)]
struct LazilySorted {
    unsorted: Mutex<Vec<Pair>>,
    sorted: OnceLock<Vec<Pair>>,
}

impl LazilySorted {
    fn new(pairs: Vec<Pair>) -> Self {
        Self {
            unsorted: Mutex::new(pairs),
            sorted: OnceLock::new(),
        }
    }

    fn sorted(&self) -> &[Pair] {
        self.sorted.get_or_init(|| {
            let mut unsorted = self.unsorted.lock().unwrap_or_else(PoisonError::into_inner);
            let mut pairs = std::mem::take(&mut *unsorted);
            // Packing both ids into one integer makes each comparison a single instruction.
            pairs.sort_unstable_by_key(|[first, second]| {
                u64::from(first.0) << 32 | u64::from(second.0)
            });
            pairs
        })
    }
}

/// Returns the run of sorted pairs whose first term is `first`.
#[inline]
pub(crate) fn starting_with(sorted: &[Pair], first: TermId) -> &[Pair] {
    let start = sorted.partition_point(|pair| pair[0] < first);
    let rest = &sorted[start..];

    // Most runs are short and a few fill most of the slice, so a bound on the end is found by
    // doubling, before the binary search.
    let mut bound = 1;
    while rest.get(bound).is_some_and(|pair| pair[0] == first) {
        bound *= 2;
    }
    let candidates = &rest[..bound.min(rest.len())];
    &rest[..candidates.partition_point(|pair| pair[0] == first)]
}

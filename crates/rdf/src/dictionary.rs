//! Interns terms: stores each distinct term once, and names it by a small id.
//!
//! A term is split into its *text* (the IRI, label or lexical form) and its *kind*, which is all
//! the rest: whether it is an IRI, a blank node or a literal, and a literal's datatype and
//! language. Texts lie end to end in one buffer. Kinds are few, so terms share them.

use std::hint::black_box;

use crate::table::{IndexTable, hash_of};
use crate::vocab::xsd;
use crate::{Term, TermRef};

/// A set of interned terms. A term costs the length of its text and about 25 bytes.
#[derive(Clone, Debug)]
pub struct Dictionary {
    /// The texts of all terms, in the order of their ids.
    text: String,
    /// A sentinel that ends at 0, and then one entry for each term.
    entries: Vec<Entry>,
    /// Finds a term's id by its hash.
    table: IndexTable,
    kinds: Vec<Kind>,
    /// Finds a kind's id by its hash.
    kind_table: IndexTable,
}

/// A term's number in one [`Dictionary`] or [`TermPool`](crate::TermPool). Within one of those,
/// two ids are equal exactly if their terms are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(crate) u32);

impl TermId {
    /// Returns the id as an index into a table. Ids count up from zero.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One term. It is packed so that it takes 12 bytes rather than 16.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Entry {
    /// Where the term's text ends. It starts where the text of the previous entry ends.
    end: usize,
    kind: KindId,
}

/// What a term has besides its text.
#[derive(Clone, Debug)]
struct Kind {
    /// A term of this kind with empty text.
    template: Term<Box<str>>,
    hash: u32,
}

/// A kind's number in one dictionary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KindId(u32);

/// Every dictionary starts with these kinds, in this order.
impl KindId {
    pub(crate) const IRI: Self = Self(0);
    pub(crate) const BLANK: Self = Self(1);
    pub(crate) const STRING: Self = Self(2);
}

impl Default for Dictionary {
    fn default() -> Self {
        let mut dictionary = Self {
            text: String::new(),
            entries: vec![Entry {
                end: 0,
                kind: KindId::IRI,
            }],
            table: IndexTable::default(),
            kinds: Vec::new(),
            kind_table: IndexTable::default(),
        };
        for template in [Term::Iri(""), Term::Blank(""), Term::string("")] {
            dictionary.add_kind(template);
        }
        dictionary
    }
}

impl Dictionary {
    /// Returns the number of terms.
    pub fn len(&self) -> usize {
        self.entries.len() - 1
    }

    /// Returns whether there are no terms.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the term's id, and adds the term first if it is new.
    pub fn intern(&mut self, term: TermRef<'_>) -> TermId {
        let kind = self.intern_kind(term);
        self.intern_text(term.text(), kind)
    }

    /// Returns the term's id, if the dictionary has the term.
    pub fn get(&self, term: TermRef<'_>) -> Option<TermId> {
        let kind = self.find_kind(term)?;
        self.find(term.text(), kind, self.hash(term.text(), kind))
    }

    /// Returns the term behind an id.
    ///
    /// # Panics
    /// Panics if the id is not from this dictionary.
    #[inline]
    pub fn term(&self, id: TermId) -> TermRef<'_> {
        let (text, kind) = self.parts(id);
        with_text(self.kinds[kind.0 as usize].template.as_ref(), text)
    }

    /// Returns every id, in the order in which the terms were added.
    pub fn ids(&self) -> impl Iterator<Item = TermId> + use<> {
        (0..self.len() as u32).map(TermId)
    }

    /// Returns the id of the term's kind, and adds the kind first if it is new.
    pub(crate) fn intern_kind(&mut self, term: TermRef<'_>) -> KindId {
        self.find_kind(term)
            .unwrap_or_else(|| self.add_kind(with_text(term, "")))
    }

    /// Interns a term whose kind is already known, which saves looking the kind up.
    #[inline]
    pub(crate) fn intern_text(&mut self, text: &str, kind: KindId) -> TermId {
        self.intern_hashed(text, kind, self.hash(text, kind))
    }

    #[inline]
    fn intern_hashed(&mut self, text: &str, kind: KindId, hash: u32) -> TermId {
        if let Some(id) = self.find(text, kind, hash) {
            return id;
        }
        let id = self.len() as u32;
        self.text.push_str(text);
        self.entries.push(Entry {
            end: self.text.len(),
            kind,
        });
        self.table.insert(hash, id);
        TermId(id)
    }

    /// Returns the hash of each term. A term has the same hash in every dictionary.
    pub(crate) fn hashes(&self) -> Vec<u32> {
        self.ids()
            .map(|id| self.parts(id))
            .map(|(text, kind)| self.hash(text, kind))
            .collect()
    }

    /// Interns every term of `other`, and returns their new ids, indexed by their ids in `other`.
    ///
    /// `hashes` are the [`hashes`](Self::hashes) of `other`. They are an argument so that they can
    /// be computed before the lock on this dictionary is taken.
    pub(crate) fn merge(&mut self, other: &Dictionary, hashes: &[u32]) -> Vec<TermId> {
        /// How many lookups wait for memory together.
        const PREFETCH_COUNT: usize = 128;
        debug_assert_eq!(hashes.len(), other.len(), "each term needs its hash");

        let kinds: Vec<_> = other
            .kinds
            .iter()
            .map(|kind| self.intern_kind(kind.template.as_ref()))
            .collect();
        let mut ids = Vec::with_capacity(hashes.len());
        for chunk in hashes.chunks(PREFETCH_COUNT) {
            self.prefetch(chunk);
            for &hash in chunk {
                let other_id = TermId(ids.len() as u32);
                let (text, other_kind) = other.parts(other_id);
                ids.push(self.intern_hashed(text, kinds[other_kind.0 as usize], hash));
            }
        }
        ids
    }

    /// Loads into the cache what looking up these hashes will read.
    ///
    /// A lookup reads a slot, then an entry, then text, and each address depends on the previous
    /// read. Doing one level for all hashes before the next lets the cache misses overlap.
    /// `black_box` keeps the reads from being optimised away.
    fn prefetch(&self, hashes: &[u32]) {
        let mut checksum = 0;
        for &hash in hashes {
            checksum ^= self.table.touch(hash);
        }
        black_box(checksum);

        let likely_ids: Vec<_> = hashes
            .iter()
            .filter_map(|&hash| self.table.find(hash, |_| true))
            .collect();
        let text_starts: Vec<_> = likely_ids
            .iter()
            .map(|&id| self.entries[id as usize].end)
            .collect();

        let mut checksum = 0;
        for start in text_starts {
            checksum ^= self.text.as_bytes().get(start).copied().unwrap_or(0);
        }
        black_box(checksum);
    }

    /// Reserves room for `factor` times as much as the dictionary holds. Pages that stay unused
    /// cost no physical memory.
    pub(crate) fn reserve_multiple(&mut self, factor: usize) {
        let text_bytes = self.text.len().saturating_mul(factor);
        let entry_count = self.entries.len().saturating_mul(factor);
        // If the system refuses, the buffers grow as they are filled.
        let _ = self.text.try_reserve(text_bytes);
        let _ = self.entries.try_reserve(entry_count);
    }

    /// Forgets the terms and keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.truncate(1);
        self.table.clear();
    }

    /// Returns a term's text and kind.
    #[inline]
    fn parts(&self, id: TermId) -> (&str, KindId) {
        let previous = self.entries[id.index()];
        let entry = self.entries[id.index() + 1];
        (&self.text[previous.end..entry.end], entry.kind)
    }

    #[inline]
    fn hash(&self, text: &str, kind: KindId) -> u32 {
        hash_of(text) ^ self.kinds[kind.0 as usize].hash
    }

    #[inline]
    fn find(&self, text: &str, kind: KindId, hash: u32) -> Option<TermId> {
        self.table
            .find(hash, |id| self.parts(TermId(id)) == (text, kind))
            .map(TermId)
    }

    fn find_kind(&self, term: TermRef<'_>) -> Option<KindId> {
        match term {
            Term::Iri(_) => Some(KindId::IRI),
            Term::Blank(_) => Some(KindId::BLANK),
            Term::Literal {
                datatype: xsd::STRING,
                language: None,
                ..
            } => Some(KindId::STRING),
            Term::Literal { .. } => {
                let template = with_text(term, "");
                let same = |id: u32| self.kinds[id as usize].template.as_ref() == template;
                self.kind_table.find(hash_of(template), same).map(KindId)
            }
        }
    }

    fn add_kind(&mut self, template: TermRef<'_>) -> KindId {
        let id = self.kinds.len() as u32;
        let hash = hash_of(template);
        self.kinds.push(Kind {
            template: template.copied(),
            hash,
        });
        self.kind_table.insert(hash, id);
        KindId(id)
    }
}

/// Returns a term of the same kind as `template`, with this text.
#[inline]
pub(crate) fn with_text<'a>(template: TermRef<'a>, text: &'a str) -> TermRef<'a> {
    match template {
        Term::Iri(_) => Term::Iri(text),
        Term::Blank(_) => Term::Blank(text),
        Term::Literal {
            datatype, language, ..
        } => Term::Literal {
            lexical: text,
            datatype,
            language,
        },
    }
}

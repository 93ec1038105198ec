use std::hint::black_box;

use crate::table::{Table, hash_of};
use crate::vocab::xsd;
use crate::{Term, TermRef};

/// A term's number in one [`Dictionary`] or [`TermPool`](crate::TermPool). Equal ids are equal terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermId(pub(crate) u32);

impl TermId {
    /// The id as an index into a table. Ids count up from zero.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Interns terms. All text lies in one buffer, so a term costs its length and about 25 bytes.
#[derive(Clone, Debug)]
pub struct Dictionary {
    text: String,
    /// One before the first term, and then one for each.
    entries: Vec<Entry>,
    table: Table,
    kinds: Vec<Kind>,
    kind_table: Table,
}

/// A term's text runs from the end of the one before.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Entry {
    end: usize,
    kind: KindId,
}

/// What a term has besides its text. There are few, so terms share them.
#[derive(Clone, Debug)]
struct Kind {
    template: Term<Box<str>>,
    hash: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KindId(u32);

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
            table: Table::default(),
            kinds: Vec::new(),
            kind_table: Table::default(),
        };
        for template in [Term::Iri(""), Term::Blank(""), Term::string("")] {
            dictionary.add_kind(template);
        }
        dictionary
    }
}

impl Dictionary {
    /// The number of terms.
    pub fn len(&self) -> usize {
        self.entries.len() - 1
    }

    /// Whether there are no terms.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The term's id, which is new if the term is.
    pub fn intern(&mut self, term: TermRef<'_>) -> TermId {
        let kind = self.intern_kind(term);
        self.intern_text(term.text(), kind)
    }

    /// The term's id, if it has one.
    pub fn get(&self, term: TermRef<'_>) -> Option<TermId> {
        let kind = self.find_kind(term)?;
        self.find(term.text(), kind, self.hash(term.text(), kind))
    }

    /// The term behind an id.
    ///
    /// # Panics
    /// If the id is not from this dictionary.
    #[inline]
    pub fn term(&self, id: TermId) -> TermRef<'_> {
        let (text, kind) = self.parts(id);
        with_text(self.kinds[kind.0 as usize].template.as_ref(), text)
    }

    /// Every id, in the order given out.
    pub fn ids(&self) -> impl Iterator<Item = TermId> + use<> {
        (0..self.len() as u32).map(TermId)
    }

    pub(crate) fn intern_kind(&mut self, term: TermRef<'_>) -> KindId {
        self.find_kind(term)
            .unwrap_or_else(|| self.add_kind(with_text(term, "")))
    }

    #[inline]
    pub(crate) fn intern_text(&mut self, text: &str, kind: KindId) -> TermId {
        self.intern_hashed(text, kind, self.hash(text, kind))
    }

    #[inline]
    fn intern_hashed(&mut self, text: &str, kind: KindId, hash: u32) -> TermId {
        self.find(text, kind, hash).unwrap_or_else(|| {
            let id = self.len() as u32;
            self.text.push_str(text);
            self.entries.push(Entry {
                end: self.text.len(),
                kind,
            });
            self.table.insert(hash, id);
            TermId(id)
        })
    }

    /// Each term's hash, which is the same in every dictionary.
    pub(crate) fn hashes(&self) -> Vec<u32> {
        self.ids()
            .map(|id| self.parts(id))
            .map(|(text, kind)| self.hash(text, kind))
            .collect()
    }

    /// Interns all of `other`, given its [`hashes`](Self::hashes), and returns the id here of each id there.
    pub(crate) fn absorb(&mut self, other: &Dictionary, hashes: &[u32]) -> Vec<TermId> {
        const BATCH: usize = 128;
        let kinds: Vec<_> = other
            .kinds
            .iter()
            .map(|kind| self.intern_kind(kind.template.as_ref()))
            .collect();
        let mut ids = Vec::with_capacity(hashes.len());
        for batch in hashes.chunks(BATCH) {
            self.warm(batch);
            for &hash in batch {
                let (text, kind) = other.parts(TermId(ids.len() as u32));
                ids.push(self.intern_hashed(text, kinds[kind.0 as usize], hash));
            }
        }
        ids
    }

    /// Reads what these lookups will, one level at a time, so that their cache misses overlap.
    fn warm(&self, hashes: &[u32]) {
        black_box(
            hashes
                .iter()
                .fold(0, |sum, &hash| sum ^ self.table.touch(hash)),
        );
        let likely: Vec<_> = hashes
            .iter()
            .filter_map(|&hash| self.table.find(hash, |_| true))
            .collect();
        let starts: Vec<_> = likely
            .iter()
            .map(|&id| self.entries[id as usize].end)
            .collect();
        black_box(starts.iter().fold(0, |sum, &start| {
            sum ^ self.text.as_bytes().get(start).copied().unwrap_or(0)
        }));
    }

    /// Makes room for `factor` times as much as it holds, if the system allows. Room that stays unused costs nothing.
    pub(crate) fn expect(&mut self, factor: usize) {
        let _ = self
            .text
            .try_reserve(self.text.len().saturating_mul(factor));
        let _ = self
            .entries
            .try_reserve(self.entries.len().saturating_mul(factor));
    }

    /// Forgets the terms and keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.truncate(1);
        self.table.clear();
    }

    #[inline]
    fn parts(&self, id: TermId) -> (&str, KindId) {
        let (before, own) = (self.entries[id.index()], self.entries[id.index() + 1]);
        (&self.text[before.end..own.end], own.kind)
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
        let (id, hash) = (self.kinds.len() as u32, hash_of(template));
        self.kinds.push(Kind {
            template: template.copied(),
            hash,
        });
        self.kind_table.insert(hash, id);
        KindId(id)
    }
}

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

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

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
    /// Where each term's text starts, and then where the last one ends.
    bounds: Vec<usize>,
    kind_of: Vec<KindId>,
    table: Table,
    kinds: Vec<Kind>,
    kind_table: Table,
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
            bounds: vec![0],
            kind_of: Vec::new(),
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
        self.kind_of.len()
    }

    /// Whether there are no terms.
    pub fn is_empty(&self) -> bool {
        self.kind_of.is_empty()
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
        with_text(self.kinds[self.kind_of[id.index()].0 as usize].template.as_ref(), self.text_of(id))
    }

    /// Every id, in the order given out.
    pub fn ids(&self) -> impl Iterator<Item = TermId> + use<> {
        (0..self.len() as u32).map(TermId)
    }

    pub(crate) fn intern_kind(&mut self, term: TermRef<'_>) -> KindId {
        self.find_kind(term).unwrap_or_else(|| self.add_kind(with_text(term, "")))
    }

    #[inline]
    pub(crate) fn intern_text(&mut self, text: &str, kind: KindId) -> TermId {
        let hash = self.hash(text, kind);
        self.find(text, kind, hash).unwrap_or_else(|| {
            let id = self.len() as u32;
            self.text.push_str(text);
            self.bounds.push(self.text.len());
            self.kind_of.push(kind);
            self.table.insert(hash, id);
            TermId(id)
        })
    }

    /// Interns all of `other`, and returns the id here of each id there.
    pub(crate) fn absorb(&mut self, other: &Dictionary) -> Vec<TermId> {
        let kinds: Vec<_> = other.kinds.iter().map(|kind| self.intern_kind(kind.template.as_ref())).collect();
        other
            .ids()
            .map(|id| self.intern_text(other.text_of(id), kinds[other.kind_of[id.index()].0 as usize]))
            .collect()
    }

    /// Forgets the terms and keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.bounds.truncate(1);
        self.kind_of.clear();
        self.table.0.clear();
    }

    #[inline]
    fn text_of(&self, id: TermId) -> &str {
        &self.text[self.bounds[id.index()]..self.bounds[id.index() + 1]]
    }

    #[inline]
    fn hash(&self, text: &str, kind: KindId) -> u32 {
        hash_of(text) ^ self.kinds[kind.0 as usize].hash
    }

    #[inline]
    fn find(&self, text: &str, kind: KindId, hash: u32) -> Option<TermId> {
        self.table
            .find(hash, |id| self.kind_of[id as usize] == kind && self.text_of(TermId(id)) == text)
            .map(TermId)
    }

    fn find_kind(&self, term: TermRef<'_>) -> Option<KindId> {
        match term {
            Term::Iri(_) => Some(KindId::IRI),
            Term::Blank(_) => Some(KindId::BLANK),
            Term::Literal { datatype: xsd::STRING, language: None, .. } => Some(KindId::STRING),
            Term::Literal { .. } => {
                let template = with_text(term, "");
                let same = |id: u32| self.kinds[id as usize].template.as_ref() == template;
                self.kind_table.find(hash_of(template), same).map(KindId)
            }
        }
    }

    fn add_kind(&mut self, template: TermRef<'_>) -> KindId {
        let (id, hash) = (self.kinds.len() as u32, hash_of(template));
        self.kinds.push(Kind { template: boxed(template), hash });
        self.kind_table.insert(hash, id);
        KindId(id)
    }
}

#[inline]
pub(crate) fn with_text<'a>(template: TermRef<'a>, text: &'a str) -> TermRef<'a> {
    match template {
        Term::Iri(_) => Term::Iri(text),
        Term::Blank(_) => Term::Blank(text),
        Term::Literal { datatype, language, .. } => Term::Literal { lexical: text, datatype, language },
    }
}

pub(crate) fn boxed(term: TermRef<'_>) -> Term<Box<str>> {
    match term {
        Term::Iri(iri) => Term::Iri(iri.into()),
        Term::Blank(label) => Term::Blank(label.into()),
        Term::Literal { lexical, datatype, language } => Term::Literal {
            lexical: lexical.into(),
            datatype: datatype.into(),
            language: language.map(Into::into),
        },
    }
}

#[inline]
pub(crate) fn hash_of(value: impl std::hash::Hash) -> u32 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    (STATE.hash_one(value) >> 32) as u32
}

/// Numbers by hash. Each keeps its hash beside it, so that growing never reads a term's text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(HashTable<(u32, u32)>);

impl Table {
    #[inline]
    pub(crate) fn find(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        self.0.find(spread(hash), |&(other, id)| other == hash && is_match(id)).map(|&(_, id)| id)
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, id: u32) {
        self.0.insert_unique(spread(hash), (hash, id), |&(hash, _)| spread(hash));
    }
}

/// The table takes its buckets from the low bits and its tags from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

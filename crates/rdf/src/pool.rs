//! A thread's view of the terms: a shared dictionary, extended with terms of the thread's making.

use std::cell::RefCell;

use elsa::FrozenVec;

use crate::dictionary::with_text;
use crate::table::{IndexTable, hash_of};
use crate::{Dictionary, Term, TermId, TermRef};

/// One thread's terms: those of a shared [`Dictionary`], and any that the thread adds.
///
/// It interns through `&self`, so a graph can load terms, and a query can compute them, while
/// other terms are borrowed.
#[derive(Default)]
pub struct TermPool<'d> {
    base: Option<&'d Dictionary>,
    /// The number of terms in `base`. The ids of added terms start here.
    base_len: u32,
    /// The text of each added term. Each is boxed, so it stays in place while the vector grows.
    texts: FrozenVec<Box<str>>,
    /// Terms with empty text. All added terms of one kind, datatype and language share one.
    templates: FrozenVec<Box<Term<Box<str>>>>,
    tables: RefCell<Tables>,
}

/// The parts of a pool that no borrowed term points into.
#[derive(Default)]
struct Tables {
    /// For each added term, its index in [`TermPool::templates`].
    template_indexes: Vec<u32>,
    terms: IndexTable,
    templates: IndexTable,
}

impl<'d> TermPool<'d> {
    /// Creates a pool in which the terms of `base` keep their ids.
    pub fn over(base: &'d Dictionary) -> Self {
        Self {
            base: Some(base),
            base_len: base.len() as u32,
            ..Self::default()
        }
    }

    /// Returns the term's id, and adds the term first if it is new.
    pub fn intern(&self, term: TermRef<'_>) -> TermId {
        if let Some(base) = self.base
            && let Some(id) = base.get(term)
        {
            return id;
        }

        let tables = &mut *self.tables.borrow_mut();
        let template = self.intern_template(with_text(term, ""), &mut tables.templates);
        let hash = hash_of((term.text(), template));
        let is_match = |index: u32| {
            let index = index as usize;
            tables.template_indexes[index] == template && &self.texts[index] == term.text()
        };
        if let Some(index) = tables.terms.find(hash, is_match) {
            return TermId(self.base_len + index);
        }

        let index = tables.template_indexes.len() as u32;
        self.texts.push(term.text().into());
        tables.template_indexes.push(template);
        tables.terms.insert(hash, index);
        TermId(self.base_len + index)
    }

    /// Returns the id of an IRI, and adds the IRI first if it is new.
    pub fn iri(&self, iri: &str) -> TermId {
        self.intern(Term::Iri(iri))
    }

    /// Returns the term behind an id.
    ///
    /// # Panics
    /// Panics if the id is not from this pool or its dictionary.
    #[inline]
    pub fn term(&self, id: TermId) -> TermRef<'_> {
        if let Some(base) = self.base
            && id.0 < self.base_len
        {
            return base.term(id);
        }
        let index = (id.0 - self.base_len) as usize;
        let template_index = self.tables.borrow().template_indexes[index];
        let template = self.templates[template_index as usize].as_ref();
        with_text(template, &self.texts[index])
    }

    /// Returns how many terms the pool holds beyond those of its dictionary.
    pub fn added(&self) -> usize {
        self.texts.len()
    }

    fn intern_template(&self, template: TermRef<'_>, table: &mut IndexTable) -> u32 {
        let hash = hash_of(template);
        let is_match = |index: u32| self.templates[index as usize].as_ref() == template;
        if let Some(index) = table.find(hash, is_match) {
            return index;
        }
        let index = self.templates.len() as u32;
        self.templates.push(Box::new(template.copied()));
        table.insert(hash, index);
        index
    }
}

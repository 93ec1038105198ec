use std::cell::RefCell;

use elsa::FrozenVec;

use crate::dictionary::with_text;
use crate::table::{Table, hash_of};
use crate::{Dictionary, Term, TermId, TermRef};

/// One thread's terms: those of a shared [`Dictionary`], and any that the thread adds.
///
/// It interns through `&self`, so a graph can load terms, and a query compute them, while others are borrowed.
#[derive(Default)]
pub struct TermPool<'d> {
    base: Option<&'d Dictionary>,
    base_len: u32,
    texts: FrozenVec<Box<str>>,
    templates: FrozenVec<Box<Term<Box<str>>>>,
    index: RefCell<Index>,
}

#[derive(Default)]
struct Index {
    template_of: Vec<u32>,
    terms: Table,
    templates: Table,
}

impl<'d> TermPool<'d> {
    /// A pool in which the terms of `base` keep their ids.
    pub fn over(base: &'d Dictionary) -> Self {
        Self {
            base: Some(base),
            base_len: base.len() as u32,
            ..Self::default()
        }
    }

    /// The term's id, which is new if the term is.
    pub fn intern(&self, term: TermRef<'_>) -> TermId {
        if let Some(id) = self.base.and_then(|base| base.get(term)) {
            return id;
        }
        let index = &mut *self.index.borrow_mut();
        let template = self.intern_template(with_text(term, ""), &mut index.templates);
        let hash = hash_of((term.text(), template));
        let same = |n: u32| {
            index.template_of[n as usize] == template && &self.texts[n as usize] == term.text()
        };
        let n = index.terms.find(hash, same).unwrap_or_else(|| {
            let n = index.template_of.len() as u32;
            self.texts.push(term.text().into());
            index.template_of.push(template);
            index.terms.insert(hash, n);
            n
        });
        TermId(self.base_len + n)
    }

    /// The id of an IRI.
    pub fn iri(&self, iri: &str) -> TermId {
        self.intern(Term::Iri(iri))
    }

    /// The term behind an id.
    ///
    /// # Panics
    /// If the id is not from this pool or its dictionary.
    #[inline]
    pub fn term(&self, id: TermId) -> TermRef<'_> {
        match self.base {
            Some(base) if id.0 < self.base_len => base.term(id),
            _ => {
                let n = (id.0 - self.base_len) as usize;
                let template = self.index.borrow().template_of[n];
                with_text(self.templates[template as usize].as_ref(), &self.texts[n])
            }
        }
    }

    /// How many terms the pool holds beyond its dictionary's.
    pub fn added(&self) -> usize {
        self.texts.len()
    }

    fn intern_template(&self, template: TermRef<'_>, table: &mut Table) -> u32 {
        let hash = hash_of(template);
        table
            .find(hash, |n| self.templates[n as usize].as_ref() == template)
            .unwrap_or_else(|| {
                let n = self.templates.len() as u32;
                self.templates.push(Box::new(template.copied()));
                table.insert(hash, n);
                n
            })
    }
}

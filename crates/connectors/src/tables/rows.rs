//! The rows of one job, from however many tables.

use std::hash::{BuildHasher, RandomState};

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{Flaw, JobError, Outcome, Row, Schema};
use plimsoll_runtime::{InputReader, JobContext, suggestion};

use super::intake::Intake;
use super::{Columns, Layout, Mode};
use crate::formats::{Expected, Form, Sink, TableFile};

pub(crate) type Put<'a> = &'a mut dyn FnMut(String, Option<Row>) -> Result<(), JobError>;

/// Past this a file is not dirty but wrong.
pub(super) const MAX_FLAWS: usize = 1000;

pub(crate) struct Rows<'a> {
    pub(super) layout: &'a Layout,
    pub(crate) columns: Columns<'a>,
    /// Of the tables so far.
    pub(super) names: Vec<String>,
    pub(super) seen: Seen,
    /// Whether a key may come again in one table, and then replaces its row.
    pub(crate) allows_repeats: bool,
    /// Whether a malformed row is a flaw, and no error.
    pub(crate) reports_malformed: bool,
    /// Whether a declared column may be missing.
    pub(crate) is_lenient: bool,
    /// Names that a header may spell otherwise, beside those of the options and of the dataset.
    pub(super) vocabulary: &'a [String],
    /// Those of earlier jobs that still stand.
    pub(crate) old_flaws: Vec<Flaw>,
    pub(super) flaws: Vec<Flaw>,
    /// What may be the keys of malformed rows. Their last good states stay.
    pub(super) spared: HashSet<String>,
    pub(crate) outcome: Outcome,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(layout: &'a Layout, columns: Columns<'a>) -> Self {
        let (names, seen, old_flaws, flaws, spared, outcome) = Default::default();
        Self {
            layout,
            columns,
            names,
            seen,
            allows_repeats: false,
            reports_malformed: false,
            is_lenient: false,
            vocabulary: &[],
            old_flaws,
            flaws,
            spared,
            outcome,
        }
    }

    /// A column whose type is no longer declared gets one from the rows that stay, as well as from the new ones.
    pub(crate) fn notice_stored_rows(&mut self, stored: &InputReader) -> Result<(), JobError> {
        let pairs = stored.schema().columns.iter().zip(self.columns.all());
        let untyped = Vec::from_iter(pairs.map(|(before, now)| before.kind.is_some() && now.kind.is_none()));
        for page in stored.pages().take_while(|_| untyped.contains(&true)) {
            for entity in page? {
                let cells = entity
                    .row
                    .cells()
                    .enumerate()
                    .filter_map(|(place, cell)| Some((place, cell.filter(|_| untyped[place])?)));
                cells.for_each(|(place, cell)| self.columns.notice(place, cell, Form::Written));
            }
        }
        Ok(())
    }

    /// The names that the job knows of, those of the options last.
    pub(super) fn known(&self) -> impl Iterator<Item = &String> {
        let stored = self.columns.all().iter().map(|column| &column.name);
        self.vocabulary
            .iter()
            .chain(stored)
            .chain(self.layout.named_columns())
            .chain(&self.layout.options.key.0)
    }

    pub(crate) fn expected(&self) -> Expected {
        Expected::new(&self.layout.options.key.0, self.known())
    }

    /// `name` is what flaws, and the errors of later files, call it.
    pub(crate) fn file(&mut self, file: TableFile<'_>, name: &str, put: Put<'_>) -> Result<(), JobError> {
        let again = |sink: &mut dyn Sink| file.read(sink);
        let mut intake = Intake::new(self, [file.label, name], Some(&again), put);
        file.read(&mut intake).and_then(|()| intake.finish())
    }

    /// As [`file`](Self::file), of a table that can be read only once.
    pub(crate) fn stream(
        &mut self,
        label: &str,
        put: Put<'_>,
        read: impl FnOnce(&mut Intake<'_, 'a>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let mut intake = Intake::new(self, [label, label], None, put);
        read(&mut intake).and_then(|()| intake.finish())
    }

    /// Deletes the rows under `prefix` that no table has named, unless they are too many.
    pub(crate) fn sweep(&self, job: &JobContext, prefix: &str, put: Put<'_>) -> Result<(), JobError> {
        job.sweep(
            self.layout.max_deletions(),
            prefix,
            self.outcome.read,
            |key| self.seen.has(key) || self.spared.contains(key),
            put,
        )
    }

    /// The flaws that stand: the new ones, and the old ones whose file has not come again and whose row has not either.
    pub(crate) fn take_flaws(&mut self) -> Vec<Flaw> {
        let mut flaws = std::mem::take(&mut self.old_flaws);
        flaws.retain(|flaw| {
            !self.names.contains(&flaw.file) && !flaw.key.as_ref().is_some_and(|key| self.seen.has(key))
        });
        if let Some(first) = self.flaws.first() {
            let more = if self.flaws.len() > 1 {
                format!(", as are {} more", self.flaws.len() - 1)
            } else {
                String::new()
            };
            self.outcome.warnings.push(format!(
                "{}: {}; the row is malformed and left out{more}",
                first.place(),
                first.cause
            ));
        }
        flaws.append(&mut self.flaws);
        let forgotten = flaws.drain(..flaws.len().saturating_sub(MAX_FLAWS)).count();
        self.outcome.warnings.extend((forgotten > 0).then(|| format!("only {MAX_FLAWS} malformed rows are kept as findings, so the oldest {forgotten} no longer are")));
        flaws
    }

    /// The outcome, with its schema. `is_prefixed` says that the keys have more than their columns.
    pub(crate) fn conclude(mut self, is_prefixed: bool) -> Result<Outcome, JobError> {
        let (flaws, layout) = (self.take_flaws(), self.layout);
        let mut schema =
            Schema::new(layout.options.class.clone(), self.columns.finish(&mut self.outcome.warnings));
        (schema.space, schema.edges, schema.flaws) =
            (layout.options.space_column.clone(), layout.edges.clone(), flaws);
        schema.key.extend(layout.options.key.0.iter().filter(|_| !is_prefixed).cloned());
        // Without any column no table has come yet.
        if let Some(name) = layout
            .named_columns()
            .find(|name| !self.is_lenient && schema.place(name).is_none() && !schema.columns.is_empty())
        {
            let known = schema.current_columns().map(|(_, column)| column.name.as_str());
            return Err(JobError::permanent(format!(
                "the source has no column `{name}`, which is declared; {}",
                suggestion(name, known)
            )));
        }
        self.outcome.schema = Some(schema);
        Ok(self.outcome)
    }

    pub(super) fn is_snapshot(&self) -> bool {
        self.layout.mode == Mode::Snapshot
    }
}

/// The file and line where each key was last met. A keyed 128-bit hash stands for the key, to bound the memory.
#[derive(Default)]
pub(super) struct Seen {
    hashers: [RandomState; 2],
    places: HashMap<[u64; 2], (u32, u32)>,
}

impl Seen {
    pub(super) fn note(&mut self, key: &str, file: usize, line: u64) -> Option<(usize, u32)> {
        self.places
            .insert(self.hash(key), (file as u32, line as u32))
            .map(|(file, line)| (file as usize, line))
    }

    fn has(&self, key: &str) -> bool {
        self.places.contains_key(&self.hash(key))
    }

    fn hash(&self, key: &str) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}

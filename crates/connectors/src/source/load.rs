//! One job of a CSV source.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};

use foldhash::HashMap;
use plimsoll_contract::{Digest, JobError, Outcome, join_key};
use plimsoll_runtime::{InputReader, JobContext, Output, suggestion};

use super::columns::Columns;
use super::files::Applied;
use super::table::TableReader;
use super::{CsvSource, Mode};
use crate::streams::{Digesting, about};

const DELETED: &str = "_deleted";

pub(super) fn load(source: &CsvSource, job: &JobContext) -> Result<Outcome, JobError> {
    let options = &source.options;
    let mut applied = Applied::from_cursor(job.cursor()?);
    let reading =
        Digest::of([&options.key, &options.nulls].map(|list| Digest::of(&list.0).as_str().to_owned()));
    let pattern = Digest::of([&options.file]);
    let rereads = applied.reading != reading;
    let replaces = options.mode == Mode::Snapshot || rereads;
    let has_history = options.mode == Mode::Changes && !applied.files.is_empty();
    let present = source.files.list(has_history)?;
    let stamps = source.files.settled_stamps(&present, job.started_at());
    let names = if has_history { choose_files(source, present, &applied, replaces)? } else { present };
    applied.stamps = stamps;
    if replaces {
        (applied.reading, applied.files, applied.overwritten) = (reading, [].into(), None);
    }
    let sizes = names.iter().filter_map(|name| source.files.path(name).metadata().ok());
    let mut load = Load {
        source,
        names: &names,
        progress: Progress { job, done: 0, total: sizes.map(|metadata| metadata.len()).sum() },
        columns: Columns::new(job.previous().schema(), &options.columns, replaces, rereads),
        seen: Seen::default(),
        outcome: Outcome::default(),
    };
    if !replaces {
        load.notice_stored_rows(job.previous())?;
        if applied.pattern != pattern {
            load.outcome.warnings.push(
                "`file` changed, and the rows of the earlier files stay; rename the node to start afresh"
                    .into(),
            );
        }
    }
    applied.pattern = pattern;
    let edited = names.iter().filter(|name| applied.has_successors(name));
    load.outcome.warnings.extend(
        edited.map(|name| {
            format!("{name} was edited, so it is applied again, over the files that came after it")
        }),
    );
    job.write(|output| {
        for (file, name) in names.iter().enumerate() {
            applied.note_if_new(name, load.file(file, output)?);
        }
        if replaces { output.retain(|key| load.seen.has(key)) } else { Ok(()) }
    })?;

    let (mut outcome, mut schema) = (load.outcome, load.columns.finish(options.class.clone()));
    (schema.space, schema.edges) = (options.space_column.clone(), source.edges.clone());
    if let Some(name) = options
        .named_columns()
        .find(|&name| !schema.current_columns().any(|(_, column)| column.name == *name))
    {
        let known = schema.current_columns().map(|(_, column)| column.name.as_str());
        return Err(JobError::permanent(format!(
            "no file has the declared column `{name}`; {}",
            suggestion(name, known)
        )));
    }
    let vanished =
        job.previous().schema().current_columns().filter(|(place, _)| schema.columns[*place].dropped);
    outcome.warnings.extend(
        vanished.map(|(_, column)| format!("the column `{}` is no longer in the files", column.name)),
    );
    (outcome.schema, outcome.observed) = (Some(schema), Some(applied.digest()));
    outcome.cursor = Some(serde_json::to_value(&applied).map_err(JobError::permanent)?);
    Ok(outcome)
}

/// The files that a `changes` source reads, in order.
fn choose_files(
    source: &CsvSource,
    present: Vec<String>,
    applied: &Applied,
    replaces: bool,
) -> Result<Vec<String>, JobError> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for name in present {
        if applied.has(&name, &source.files.digest(&name, applied)?) { &mut old } else { &mut new }
            .push(name);
    }
    if !replaces {
        return Ok(new);
    }
    let gone = applied.files.keys().find(|&name| old.binary_search(name).is_err());
    if let Some(gone) = gone.or(applied.overwritten.as_ref()) {
        let cause = "`key` or `nulls` changed, so every file must be read again, and what this one held is gone; undo the change, or rename the node to start afresh";
        return Err(about(&source.files.path(gone))(cause));
    }
    old.sort_by_key(|name| applied.files.get(name).map(|(turn, _)| *turn));
    Ok([old, new].concat())
}

struct Load<'a> {
    source: &'a CsvSource,
    names: &'a [String],
    progress: Progress<'a>,
    columns: Columns<'a>,
    seen: Seen,
    outcome: Outcome,
}

/// What each cell of one file's rows is for.
struct Layout {
    width: usize,
    key: Vec<usize>,
    deleted: Option<usize>,
    /// For each place in a stored row, the cell that goes there.
    cells: Vec<Option<usize>>,
    unnamed: Vec<usize>,
    /// The dataset's columns that the file lacks.
    lacking: Vec<String>,
}

impl Load<'_> {
    /// A column whose type is no longer declared gets one from the rows that stay, as well as from the new ones.
    fn notice_stored_rows(&mut self, stored: &InputReader) -> Result<(), JobError> {
        let mut pairs = stored.schema().columns.iter().zip(self.columns.all());
        if pairs.any(|(before, now)| before.kind.is_some() && now.kind.is_none()) {
            for page in stored.pages() {
                for entity in page? {
                    let cells =
                        entity.row.cells().enumerate().filter_map(|(place, cell)| Some((place, cell?)));
                    cells.for_each(|(place, cell)| self.columns.notice(place, cell));
                }
            }
        }
        Ok(())
    }

    /// Returns the digest of what it read.
    fn file(&mut self, file: usize, output: &mut Output<'_>) -> Result<Digest, JobError> {
        let path = self.source.files.path(&self.names[file]);
        let mut bytes = Digesting::new(Counted(File::open(&path).map_err(about(&path))?, self.progress));
        let (mut table, header) = TableReader::open(&path, &mut bytes, &self.source.options.key.0[0])?;
        let (layout, mut has_rows) = (self.layout(&header, &table)?, false);
        while table.advance()? {
            let key = self.key(&table, &layout, file)?;
            let row = (!is_deleted(&table, &layout)?).then(|| {
                let value = |(place, cell): (usize, &Option<usize>)| {
                    let text = table.cell((*cell)?);
                    (!self.is_null(text)).then(|| self.columns.notice(place, text)).map(|()| text)
                };
                layout.cells.iter().enumerate().map(value).collect()
            });
            if row.is_none() && self.source.options.mode == Mode::Snapshot {
                return Err(
                    table.error(format!("this row is marked `{DELETED}`, which needs `mode: changes`"))
                );
            }
            has_rows |= row.is_some();
            self.outcome.read += 1;
            output.put(key, row)?;
        }
        if has_rows && !layout.lacking.is_empty() {
            let lacking = layout.lacking.join("`, `");
            self.outcome
                .warnings
                .push(format!("{} lacks `{lacking}`, so its rows have no value there", path.display()));
        }
        drop(table);
        self.progress = bytes.inner.1;
        Ok(bytes.digester.finish())
    }

    fn layout(&mut self, header: &[String], table: &TableReader<'_>) -> Result<Layout, JobError> {
        let options = &self.source.options;
        let find = |name: &str| header.iter().position(|own| own == name);
        let require = |name: &String| {
            let missing = || {
                format!(
                    "the header has no column `{name}`; {}",
                    suggestion(name, header.iter().map(String::as_str))
                )
            };
            find(name).ok_or_else(|| table.error(missing()))
        };
        let key = options.key.0.iter().map(require).collect::<Result<_, _>>()?;
        if options.mode == Mode::Snapshot {
            options.named_columns().try_for_each(|name| require(name).map(drop))?;
        }
        let deleted = find(DELETED);
        let (named, unnamed): (Vec<_>, Vec<_>) = (0..header.len())
            .filter(|&cell| Some(cell) != deleted)
            .partition(|&cell| !header[cell].is_empty());
        let places: Vec<_> = named.iter().map(|&cell| self.columns.place(&header[cell])).collect();
        let mut cells = vec![None; self.columns.all().len()];
        places.into_iter().zip(named).for_each(|(place, cell)| cells[place] = Some(cell));
        let lacking =
            self.columns.all().iter().zip(&cells).filter(|(column, cell)| !column.dropped && cell.is_none());
        let lacking = lacking.map(|(column, _)| column.name.clone()).collect();
        Ok(Layout { width: header.len(), key, deleted, cells, unnamed, lacking })
    }

    /// Checks the row's form too.
    fn key(&mut self, table: &TableReader<'_>, layout: &Layout, file: usize) -> Result<String, JobError> {
        let options = &self.source.options;
        if table.width() != layout.width {
            return Err(table.error(format!(
                "the header has {} cells, and this row has {}",
                layout.width,
                table.width()
            )));
        }
        if let Some(cell) = layout.unnamed.iter().find(|&&cell| !table.cell(cell).trim().is_empty()) {
            return Err(
                table.error(format!("column {} has a value here, and no name in the header", cell + 1))
            );
        }
        let parts = layout.key.iter().map(|&cell| table.cell(cell));
        if let Some((_, name)) =
            parts.clone().zip(&options.key.0).find(|(part, _)| self.is_null(part) || part.trim().is_empty())
        {
            return Err(table.error(format!("the key column `{name}` has no value")));
        }
        let key = join_key(parts);
        match self.seen.note(&key, file, table.line) {
            Some((first, line)) if first == file => {
                Err(table.error(format!("the key `{key}` is repeated; it is on line {line} too")))
            }
            Some((first, line)) if options.mode == Mode::Snapshot => Err(table.error(format!(
                "the key `{key}` is repeated; it is on line {line} of {} too",
                self.names[first]
            ))),
            _ => Ok(key),
        }
    }

    fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.source.options.nulls.0.iter().any(|null| null == cell)
    }
}

fn is_deleted(table: &TableReader<'_>, layout: &Layout) -> Result<bool, JobError> {
    let Some(cell) = layout.deleted.map(|cell| table.cell(cell)) else { return Ok(false) };
    match cell.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "1" => Ok(true),
        "false" | "f" | "no" | "0" | "" => Ok(false),
        _ => Err(table.error(format!("`{DELETED}` must be true, false or empty, not `{cell}`"))),
    }
}

/// The file and line where each key was last met. A keyed 128-bit hash stands for the key, to bound the memory.
#[derive(Default)]
struct Seen {
    hashers: [RandomState; 2],
    places: HashMap<[u64; 2], (u32, u32)>,
}

impl Seen {
    fn note(&mut self, key: &str, file: usize, line: u64) -> Option<(usize, u32)> {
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

#[derive(Clone, Copy)]
struct Progress<'a> {
    job: &'a JobContext,
    done: u64,
    total: u64,
}

struct Counted<'a>(File, Progress<'a>);

impl Read for Counted<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self(file, progress) = self;
        file.read(out).inspect(|&len| {
            progress.done += len as u64;
            progress.job.progress(progress.done, progress.total);
        })
    }
}

//! Turns the files of one job into keyed rows.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::Path;

use foldhash::HashMap;
use plimsoll_contract::{JobError, Outcome, Row, join_key};
use plimsoll_runtime::{InputReader, suggestion};

use super::table::TableReader;
use super::{Columns, Layout, Mode};

const DELETED: &str = "_deleted";

pub(crate) struct Rows<'a> {
    layout: &'a Layout,
    pub(crate) columns: Columns<'a>,
    /// Of the files so far.
    names: Vec<String>,
    seen: Seen,
    pub(crate) outcome: Outcome,
}

/// What each cell of one file's rows is for.
struct Cells {
    width: usize,
    key: Vec<usize>,
    deleted: Option<usize>,
    /// For each place in a stored row, the cell that goes there.
    cells: Vec<Option<usize>>,
    unnamed: Vec<usize>,
    /// The dataset's columns that the file lacks.
    lacking: Vec<String>,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(layout: &'a Layout, columns: Columns<'a>) -> Self {
        Self { layout, columns, names: Vec::new(), seen: Seen::default(), outcome: Outcome::default() }
    }

    /// Whether any file has named the key.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.seen.has(key)
    }

    /// A column whose type is no longer declared gets one from the rows that stay, as well as from the new ones.
    pub(crate) fn notice_stored_rows(&mut self, stored: &InputReader) -> Result<(), JobError> {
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

    /// `path` is for errors, and `name` for those of later files.
    pub(crate) fn file(
        &mut self,
        path: &Path,
        name: &str,
        bytes: impl Read + Send,
        mut put: impl FnMut(String, Option<Row>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        let file = self.names.len();
        self.names.push(name.into());
        let (mut table, header) = TableReader::open(path, bytes, &self.layout.options.key.0[0])?;
        let (layout, mut has_rows) = (self.cells(&header, &table)?, false);
        while table.advance()? {
            let key = self.key(&table, &layout, file)?;
            let row = (!is_deleted(&table, &layout)?).then(|| {
                let value = |(place, cell): (usize, &Option<usize>)| {
                    let text = table.cell((*cell)?);
                    (!self.is_null(text)).then(|| self.columns.notice(place, text)).map(|()| text)
                };
                layout.cells.iter().enumerate().map(value).collect()
            });
            if row.is_none() && self.layout.mode == Mode::Snapshot {
                return Err(
                    table.error(format!("this row is marked `{DELETED}`, which needs `mode: changes`"))
                );
            }
            has_rows |= row.is_some();
            self.outcome.read += 1;
            put(key, row)?;
        }
        if has_rows && !layout.lacking.is_empty() {
            let lacking = layout.lacking.join("`, `");
            self.outcome
                .warnings
                .push(format!("{} lacks `{lacking}`, so its rows have no value there", path.display()));
        }
        Ok(())
    }

    fn cells(&mut self, header: &[String], table: &TableReader<'_>) -> Result<Cells, JobError> {
        let options = &self.layout.options;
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
        if self.layout.mode == Mode::Snapshot {
            self.layout.named_columns().try_for_each(|name| require(name).map(drop))?;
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
        Ok(Cells { width: header.len(), key, deleted, cells, unnamed, lacking })
    }

    /// Checks the row's form too.
    fn key(&mut self, table: &TableReader<'_>, layout: &Cells, file: usize) -> Result<String, JobError> {
        let options = &self.layout.options;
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
            Some((first, line)) if self.layout.mode == Mode::Snapshot => Err(table.error(format!(
                "the key `{key}` is repeated; it is on line {line} of {} too",
                self.names[first]
            ))),
            _ => Ok(key),
        }
    }

    fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || self.layout.options.nulls.0.iter().any(|null| null == cell)
    }
}

fn is_deleted(table: &TableReader<'_>, layout: &Cells) -> Result<bool, JobError> {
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

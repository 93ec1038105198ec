//! One table of a job: its fields become columns, and its rows get their keys.

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{ColumnType, Flaw, JobError, fold_name, join_key};
use plimsoll_runtime::suggestion;

use super::rows::MAX_FLAWS;
use super::{Put, Rows};
use crate::formats::{Cells, Field, MAX_COLUMNS, MAX_ROW_BYTES, Malformed, Shape, Sink, at_line};
use crate::spelling::{Again, Speller, Wanted};

const DELETED: &str = "_deleted";

/// What a field is for.
#[derive(Clone, Copy)]
enum Role {
    Column(usize),
    Deleted,
    Unnamed,
}

pub(crate) struct Intake<'t, 'a> {
    rows: &'t mut Rows<'a>,
    label: &'t str,
    put: Put<'t>,
    speller: Speller<'t>,
    /// The names that were known before this table, as they are and folded.
    exact: HashSet<String>,
    folded: HashMap<String, String>,
    /// Those that came with this table, by their folded forms.
    arrivals: HashMap<String, String>,
    shape: Option<Shape>,
    roles: Vec<Role>,
    /// For each place in a stored row, the field that has its value in the current one.
    fields: Vec<Option<usize>>,
    /// The places of the key's columns, as far as they have come.
    key: Vec<Option<usize>>,
    has_rows: bool,
    /// The line of the latest row, if it may be one of totals.
    totals: Option<u64>,
}

impl<'t, 'a> Intake<'t, 'a> {
    pub(super) fn new(
        rows: &'t mut Rows<'a>,
        [label, name]: [&'t str; 2],
        again: Option<Again<'t>>,
        put: Put<'t>,
    ) -> Self {
        rows.names.push(name.into());
        let options = &rows.layout.options;
        Self {
            label,
            put,
            speller: Speller::new(label, rows.layout.choices(), &options.nulls.0, again),
            exact: rows.known().cloned().collect(),
            folded: rows.known().map(|name| (fold_name(name), name.clone())).collect(),
            arrivals: HashMap::default(),
            shape: None,
            roles: Vec::new(),
            fields: Vec::new(),
            key: vec![None; options.key.0.len()],
            has_rows: false,
            totals: None,
            rows,
        }
    }

    /// Deletes the row that these cells have the key of. Returns that key.
    pub(crate) fn delete(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells)?;
        let key = self.key_of(line, cells)?;
        self.rows.outcome.read += 1;
        (self.put)(key.clone(), None).map(|()| key)
    }

    /// How many different rows have come so far, malformed ones included.
    pub(crate) fn distinct(&self) -> u64 {
        self.rows.outcome.read + self.rows.flaws.len() as u64
    }

    /// The key of these cells.
    pub(crate) fn key(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells).and_then(|_| self.key_of(line, cells))
    }

    pub(super) fn finish(self) -> Result<(), JobError> {
        let (rows, label) = (self.rows, self.label);
        let present = HashSet::from_iter(
            self.roles
                .iter()
                .filter_map(|role| if let Role::Column(place) = role { Some(*place) } else { None }),
        );
        if self.shape.is_none() {
            rows.columns.keep_all();
        } else if self.shape == Some(Shape::Sparse) {
            // A record leaves out what it has no value for.
            for name in rows.layout.named_columns() {
                let is_new = !rows.columns.all().iter().any(|column| column.name == *name);
                if !rows.is_lenient
                    && !present.contains(&rows.columns.place(name, None))
                    && (is_new || rows.is_snapshot())
                {
                    rows.outcome
                        .warnings
                        .push(format!("no record of {label} has the declared column `{name}`"));
                }
            }
        } else if self.has_rows {
            let lacking = rows
                .columns
                .all()
                .iter()
                .enumerate()
                .filter(|(place, column)| !column.dropped && !present.contains(place));
            let lacking = Vec::from_iter(lacking.map(|(_, column)| column.name.as_str())).join("`, `");
            rows.outcome.warnings.extend(
                (!lacking.is_empty())
                    .then(|| format!("{label} lacks `{lacking}`, so its rows have no value there")),
            );
        }
        rows.outcome.warnings.extend(self.totals.map(|line| {
            format!("{label}:{line}: the last row looks like one of totals, and is loaded like any other")
        }));
        Ok(())
    }

    /// Gives each cell its place and its standard spelling. Returns what is wrong with the row.
    fn arrange(&mut self, line: u64, cells: &mut Cells) -> Result<Option<String>, JobError> {
        self.fields.fill(None);
        for at in 0..cells.width() {
            let Some((cell, form)) = cells.get(at) else { continue };
            match self.roles.get(at).copied().unwrap_or(Role::Unnamed) {
                _ if self.rows.layout.options.nulls.0.iter().any(|null| null == cell) => cells.unset(at),
                Role::Unnamed if !cell.trim().is_empty() => {
                    return Ok(Some(format!(
                        "column {} has a value here, and no name in the header",
                        at + 1
                    )));
                }
                Role::Unnamed | Role::Deleted => {}
                Role::Column(place) => {
                    let name = &self.rows.columns.all()[place].name;
                    if self.fields[place].replace(at).is_some() {
                        return Ok(Some(format!("it has two values for `{name}`")));
                    }
                    if let Some(standard) = self.speller.respell(line, (at, name), cell, form)? {
                        cells.set(at, &standard, form);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Without key columns it is the line.
    fn key_of(&self, line: u64, cells: &Cells) -> Result<String, JobError> {
        let parts = self
            .key
            .iter()
            .map(|place| place.and_then(|place| cells.text(self.fields[place]?)).unwrap_or_default());
        match parts.clone().zip(&self.rows.layout.options.key.0).find(|(part, _)| part.trim().is_empty()) {
            Some((_, name)) => {
                Err(at_line(self.label, line, format!("the key column `{name}` has no value")))
            }
            // Several records may share a line.
            None if self.key.is_empty() && self.shape == Some(Shape::Sparse) => {
                Ok((self.rows.outcome.read + 1).to_string())
            }
            None if self.key.is_empty() => Ok(line.to_string()),
            None => Ok(join_key(parts)),
        }
    }

    fn is_deleted(&self, line: u64, cells: &Cells) -> Result<bool, JobError> {
        let Some(cell) =
            self.roles.iter().position(|role| matches!(role, Role::Deleted)).and_then(|at| cells.text(at))
        else {
            return Ok(false);
        };
        match cell.trim().to_ascii_lowercase().as_str() {
            "false" | "f" | "no" | "0" | "" => Ok(false),
            "true" | "t" | "yes" | "1" if self.rows.is_snapshot() => Err(at_line(
                self.label,
                line,
                format!("this row is marked `{DELETED}`, which needs `mode: changes`"),
            )),
            "true" | "t" | "yes" | "1" => Ok(true),
            _ => Err(at_line(
                self.label,
                line,
                format!("`{DELETED}` must be true, false or empty, not `{cell}`"),
            )),
        }
    }

    /// Returns whether the key is new to the table.
    fn note(&mut self, line: u64, key: &str) -> Result<bool, JobError> {
        let file = self.rows.names.len() - 1;
        let (first, earlier) = match self.rows.seen.note(key, file, line) {
            Some((first, _)) if self.rows.allows_repeats => return Ok(first != file),
            Some((first, earlier)) if first == file || self.rows.is_snapshot() => (first, earlier),
            _ => return Ok(true),
        };
        let elsewhere = if first == file { String::new() } else { format!(" of {}", self.rows.names[first]) };
        Err(at_line(
            self.label,
            line,
            format!("the key `{key}` is repeated; it is on line {earlier}{elsewhere} too"),
        ))
    }
}

impl Sink for Intake<'_, '_> {
    fn fields(&mut self, line: u64, fields: &[Field], shape: Shape) -> Result<(), JobError> {
        let (error, layout) = (|cause: String| at_line(self.label, line, cause), self.rows.layout);
        self.shape = Some(shape);
        if self.roles.len() + fields.len() > MAX_COLUMNS {
            return Err(error(format!("there are more than {MAX_COLUMNS} columns")));
        }
        let (written, mut taken) =
            (HashSet::from_iter(fields.iter().map(|field| &field.name)), HashSet::default());
        for Field { name, kind } in fields {
            let known = self
                .folded
                .get(&fold_name(name))
                .filter(|known| !self.exact.contains(name) && !written.contains(known));
            let own = known.unwrap_or(name);
            let role = match own.as_str() {
                "" => Role::Unnamed,
                _ if !taken.insert(own) => {
                    return Err(error(format!("the header has two columns named `{own}`")));
                }
                _ if own.eq_ignore_ascii_case(DELETED) && layout.options.postgres.is_none() => Role::Deleted,
                _ => Role::Column(self.rows.columns.place(own, kind.as_ref())),
            };
            self.roles.push(role);
            // They may be two columns, as `id` and `_id` are.
            if shape == Shape::Sparse
                && !self.exact.contains(own)
                && let Some(other) = self.arrivals.insert(fold_name(own), own.clone())
                && !written.contains(&other)
            {
                self.rows.outcome.warnings.push(format!(
                    "{}:{line}: `{own}` is loaded as a column beside `{other}`; if they are one, declare one of them in `columns`",
                    self.label
                ));
            }
            let Role::Column(place) = role else {
                self.speller.add_field(Wanted::Kind(ColumnType::Text));
                continue;
            };
            self.speller.add_field(self.rows.columns.wanted(place));
            self.key
                .iter_mut()
                .zip(&layout.options.key.0)
                .filter(|(_, name)| *name == own)
                .for_each(|(key, _)| *key = Some(place));
        }
        self.fields.resize(self.rows.columns.all().len(), None);
        let declared = layout.named_columns().filter(|_| self.rows.is_snapshot() && !self.rows.is_lenient);
        match layout
            .options
            .key
            .0
            .iter()
            .chain(declared)
            .find(|name| shape != Shape::Sparse && !taken.contains(name))
        {
            Some(name) => Err(error(format!(
                "the header has no column `{name}`; {}",
                suggestion(name, fields.iter().map(|field| field.name.as_str()))
            ))),
            None => Ok(()),
        }
    }

    fn row(&mut self, line: u64, cells: &mut Cells) -> Result<(), JobError> {
        if cells.bytes() > MAX_ROW_BYTES {
            return Err(at_line(
                self.label,
                line,
                format!("the row is longer than {} MiB", MAX_ROW_BYTES >> 20),
            ));
        }
        if let Some(cause) = self.arrange(line, cells)? {
            return self.malformed(Malformed {
                line,
                cause,
                text: &Vec::from_iter(cells.texts()).join(","),
                cells,
            });
        }
        let key = self.key_of(line, cells)?;
        self.rows.outcome.read += u64::from(self.note(line, &key)?);
        let row = (!self.is_deleted(line, cells)?).then(|| {
            let value = |(place, field): (usize, &Option<usize>)| {
                let (cell, form) = cells.get((*field)?)?;
                self.rows.columns.notice(place, cell, form);
                Some(cell)
            };
            self.fields.iter().enumerate().map(value).collect()
        });
        self.has_rows |= row.is_some();
        self.totals = ["total", "totals", "sum", "grand total"]
            .iter()
            .any(|word| key.trim().eq_ignore_ascii_case(word))
            .then_some(line);
        (self.put)(key, row)
    }

    fn malformed(&mut self, row: Malformed<'_>) -> Result<(), JobError> {
        let rows = &mut *self.rows;
        if !rows.reports_malformed {
            return Err(at_line(self.label, row.line, row.cause));
        }
        if rows.allows_repeats && rows.flaws.iter().any(|flaw| flaw.text == format!("{:.300}", row.text)) {
            return Ok(());
        }
        let mut flaw = Flaw::default();
        (flaw.file, flaw.line, flaw.cause, flaw.text) = (
            rows.names.last().cloned().unwrap_or_default(),
            row.line,
            row.cause,
            format!("{:.300}", row.text),
        );
        let field = |place: &Option<usize>| {
            self.roles.iter().position(|role| matches!(role, Role::Column(own) if Some(*own) == *place))
        };
        let parts = self.key.iter().map(|place| row.cells.text(field(place)?)).collect::<Option<Vec<_>>>();
        flaw.key =
            parts.filter(|_| self.shape != Some(Shape::Sparse)).map(|parts| join_key(parts.into_iter()));
        // Its cells may have shifted.
        rows.spared.extend(
            row.cells
                .texts()
                .filter(|_| flaw.key.is_none() || self.key.first().and_then(field) != Some(0))
                .map(String::from)
                .chain(flaw.key.clone()),
        );
        rows.flaws.push(flaw);
        match &rows.flaws[..] {
            [first, ..] if rows.flaws.len() > MAX_FLAWS => Err(JobError::permanent(format!(
                "{}: {}; more than {MAX_FLAWS} rows are malformed",
                first.place(),
                first.cause
            ))),
            _ => Ok(()),
        }
    }

    fn warn(&mut self, line: u64, warning: String) {
        self.rows.outcome.warnings.push(format!("{}:{line}: {warning}", self.label));
    }
}

//! One table of a job: its fields become columns, and its rows get their keys.

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{
    ColumnType, Digest, JobError, MalformedKind, MalformedRow, Row, fold_name, join_key,
};
use plimsoll_formats::normalize::{ExpectedType, Normalizer};
use plimsoll_formats::{Cells, Field, MAX_ROW_BYTES, Malformed, Shape, Sink, TableFile};
use plimsoll_runtime::suggestion;

use super::flaws::{self, MAX_MALFORMED};
use super::gaps::Coverage;
use super::keys::{Occurrence, Position};
use super::{Put, Rows};

const DELETED: &str = "_deleted";
const MAX_COLUMNS: usize = 10_000;

/// Returns an error at a line of the table that is called `label`.
fn at_line(label: &str, line: u64, cause: impl std::fmt::Display) -> JobError {
    JobError::permanent(format!("{label}:{line}: {cause}"))
}

/// What a field is for.
#[derive(Clone, Copy)]
enum Role {
    Column(usize),
    Deleted,
    Unnamed,
}

/// A column of the key that has no value in some row.
struct MissingKey<'a> {
    column: &'a str,
}

impl std::fmt::Display for MissingKey<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the key column `{}` has no value", self.column)
    }
}

/// A row as its finding shows it.
fn text_of(cells: &Cells) -> String {
    Vec::from_iter(cells.texts()).join(",")
}

pub(crate) struct RowBuilder<'t, 'a> {
    rows: &'t mut Rows<'a>,
    label: &'t str,
    put: Put<'t>,
    normalizer: Normalizer<'t>,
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
    coverage: Coverage,
    /// The line of the latest row, if it may be one of totals.
    totals: Option<u64>,
    /// How many flaws the job had before this table.
    earlier_flaws: usize,
    malformed_count: usize,
    /// Whether its rows have no place of their own, so that the same malformed text is the same row.
    is_stream: bool,
    /// The texts of the flawed rows that count once however often they come.
    flawed_texts: HashSet<Digest>,
}

impl<'t, 'a> RowBuilder<'t, 'a> {
    pub(super) fn new(
        rows: &'t mut Rows<'a>,
        [label, name]: [&'t str; 2],
        file: Option<TableFile<'t>>,
        put: Put<'t>,
    ) -> Self {
        rows.names.push(name.into());
        let options = &rows.layout.options;
        Self {
            label,
            put,
            is_stream: file.is_none(),
            normalizer: Normalizer::new(label, rows.layout.conventions(), &options.nulls.0, file),
            exact: rows.known().cloned().collect(),
            folded: rows
                .known()
                .map(|name| (fold_name(name), name.clone()))
                .collect(),
            arrivals: HashMap::default(),
            shape: None,
            roles: Vec::new(),
            fields: Vec::new(),
            key: vec![None; options.key.0.len()],
            has_rows: false,
            coverage: Coverage::new(rows, name),
            totals: None,
            earlier_flaws: rows.flaws.len(),
            malformed_count: 0,
            flawed_texts: HashSet::default(),
            rows,
        }
    }

    /// Deletes the row that these cells have the key of. Returns that key.
    pub(crate) fn delete(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells)?;
        let key = self.key_of(line, cells)?;
        self.rows.outcome.read += 1;
        self.coverage.note_row(&key, false, &self.rows.columns.gaps);
        (self.put)(key.clone(), None).map(|()| key)
    }

    /// How many different rows have come so far, malformed ones included.
    pub(crate) fn distinct(&self) -> u64 {
        self.rows.outcome.read + self.rows.flaws.len() as u64
    }

    /// The key of these cells.
    pub(crate) fn key(&mut self, line: u64, cells: &mut Cells) -> Result<String, JobError> {
        self.arrange(line, cells)
            .and_then(|_| self.key_of(line, cells))
    }

    pub(super) fn finish(self) -> Result<(), JobError> {
        let (rows, label) = (self.rows, self.label);
        let present = HashSet::from_iter(self.roles.iter().filter_map(|role| {
            if let Role::Column(place) = role {
                Some(*place)
            } else {
                None
            }
        }));
        rows.drop_mended_flaws(self.earlier_flaws);
        let names = present
            .iter()
            .map(|&place| rows.columns.all()[place].name.clone())
            .collect();
        self.coverage
            .finish(names, self.shape == Some(Shape::Sparse), rows);
        if self.shape == Some(Shape::Sparse) {
            // A record leaves out what it has no value for.
            for name in rows.layout.named_columns() {
                let is_new = !rows.columns.all().iter().any(|column| column.name == *name);
                if !rows.is_lenient
                    && !present.contains(&rows.columns.place(name, None))
                    && (is_new || rows.is_snapshot())
                {
                    rows.outcome.warnings.push(format!(
                        "no record of {label} has the declared column `{name}`"
                    ));
                }
            }
        } else if self.has_rows {
            let lacking = rows
                .columns
                .all()
                .iter()
                .enumerate()
                .filter(|(place, column)| !column.dropped && !present.contains(place));
            let lacking =
                Vec::from_iter(lacking.map(|(_, column)| column.name.as_str())).join("`, `");
            rows.outcome
                .warnings
                .extend((!lacking.is_empty()).then(|| {
                    format!("{label} lacks `{lacking}`, so its rows have no value there")
                }));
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
            let Some((cell, form)) = cells.get(at) else {
                continue;
            };
            match self.roles.get(at).copied().unwrap_or(Role::Unnamed) {
                _ if self
                    .rows
                    .layout
                    .options
                    .nulls
                    .0
                    .iter()
                    .any(|null| null == cell) =>
                {
                    cells.unset(at)
                }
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
                    if let Some(standard) = self.normalizer.normalize(line, at, name, cell, form)? {
                        cells.set(at, &standard, form);
                    }
                }
            }
        }
        Ok(None)
    }

    fn key_of(&self, line: u64, cells: &Cells) -> Result<String, JobError> {
        self.find_key(line, cells)
            .map_err(|missing| at_line(self.label, line, missing))
    }

    /// Without key columns it is the line.
    fn find_key(&self, line: u64, cells: &Cells) -> Result<String, MissingKey<'a>> {
        let parts = self.key.iter().map(|place| {
            place
                .and_then(|place| cells.text(self.fields[place]?))
                .unwrap_or_default()
        });
        match parts
            .clone()
            .zip(&self.rows.layout.options.key.0)
            .find(|(part, _)| part.trim().is_empty())
        {
            Some((_, column)) => Err(MissingKey { column }),
            // Several records may share a line.
            None if self.key.is_empty() && self.shape == Some(Shape::Sparse) => {
                Ok((self.rows.outcome.read + 1).to_string())
            }
            None if self.key.is_empty() => Ok(line.to_string()),
            None => Ok(join_key(parts)),
        }
    }

    fn is_deleted(&self, line: u64, cells: &Cells) -> Result<bool, JobError> {
        let Some(cell) = self
            .roles
            .iter()
            .position(|role| matches!(role, Role::Deleted))
            .and_then(|at| cells.text(at))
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

    /// Writes a row, or with `None` a deletion, unless it repeats or contradicts an earlier one.
    fn take(
        &mut self,
        line: u64,
        key: String,
        row: Option<Row>,
        cells: &Cells,
    ) -> Result<(), JobError> {
        let mut here = Position {
            table: self.rows.names.len() as u32 - 1,
            line: line as u32,
            text: 0,
        };
        if self.rows.allows_repeats {
            self.rows.outcome.read += u64::from(self.rows.keys.replace(&key, here));
            return (self.put)(key, row);
        }
        self.coverage
            .note_row(&key, row.is_some(), &self.rows.columns.gaps);
        if self.rows.reports_malformed {
            here.text = self.rows.texts.add(cells);
        }
        let since_table = if self.rows.is_snapshot() {
            0
        } else {
            here.table
        };
        match self.rows.keys.note(&key, row.as_ref(), here, since_table) {
            Occurrence::First => {
                self.rows.outcome.read += 1;
                (self.put)(key, row)
            }
            Occurrence::Identical => Ok(()),
            Occurrence::Differing { first, is_second } => {
                let later = self.repeated_key(&key, here, first, &text_of(cells));
                if !self.rows.reports_malformed {
                    return Err(at_line(self.label, line, later.cause));
                }
                if is_second {
                    // Nothing says which row is right, so the first is taken back.
                    self.rows.outcome.read -= 1;
                    let text = self
                        .rows
                        .texts
                        .get(first.text)
                        .unwrap_or_else(|| key.clone());
                    self.report(self.repeated_key(&key, first, here, &text))?;
                    (self.put)(key, None)?;
                }
                self.report(later)
            }
        }
    }

    /// The flaw of the row `at`, which differs from the `other` row with its key.
    fn repeated_key(&self, key: &str, at: Position, other: Position, text: &str) -> MalformedRow {
        let name = |position: Position| &self.rows.names[position.table as usize];
        let elsewhere = if other.table == at.table {
            String::new()
        } else {
            format!(" of {}", name(other))
        };
        let cause = format!(
            "the key `{key}` is repeated; it is on line {}{elsewhere} too",
            other.line
        );
        let mut flaw = self.flaw(MalformedKind::RepeatedKey, at.line.into(), cause, text);
        flaw.file.clone_from(name(at));
        flaw.key = Some(key.into());
        flaw
    }

    fn missing_key(
        &mut self,
        line: u64,
        missing: &MissingKey<'_>,
        cells: &Cells,
    ) -> Result<(), JobError> {
        if !self.rows.reports_malformed {
            return Err(at_line(self.label, line, missing));
        }
        let text = text_of(cells);
        // A record's missing cells at the end depend on how many columns had come before it.
        if !self
            .flawed_texts
            .insert(Digest::of([text.trim_end_matches(',')]))
        {
            return Ok(());
        }
        self.report(self.flaw(MalformedKind::MissingKey, line, missing.to_string(), &text))
    }

    fn flaw(&self, kind: MalformedKind, line: u64, cause: String, text: &str) -> MalformedRow {
        let mut flaw = MalformedRow::default();
        flaw.kind = kind;
        flaw.file = self.rows.names.last().cloned().unwrap_or_default();
        flaw.line = line;
        flaw.cause = cause;
        flaw.text = format!("{text:.300}");
        flaw.window = self.rows.window;
        flaw
    }

    fn report(&mut self, flaw: MalformedRow) -> Result<(), JobError> {
        self.rows.flaws.push(flaw);
        flaws::check_count(&self.rows.flaws)
    }
}

impl Sink for RowBuilder<'_, '_> {
    type Error = JobError;

    fn fields(&mut self, line: u64, fields: &[Field], shape: Shape) -> Result<(), JobError> {
        let (error, layout) = (
            |cause: String| at_line(self.label, line, cause),
            self.rows.layout,
        );
        self.shape = Some(shape);
        if self.roles.len() + fields.len() > MAX_COLUMNS {
            return Err(error(format!("there are more than {MAX_COLUMNS} columns")));
        }
        let (written, mut taken) = (
            HashSet::from_iter(fields.iter().map(|field| &field.name)),
            HashSet::default(),
        );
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
                _ if own.eq_ignore_ascii_case(DELETED) && layout.options.postgres.is_none() => {
                    Role::Deleted
                }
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
                self.normalizer
                    .add_field(ExpectedType::Kind(ColumnType::Text));
                continue;
            };
            self.normalizer
                .add_field(self.rows.columns.wanted(place, kind.as_ref()));
            self.key
                .iter_mut()
                .zip(&layout.options.key.0)
                .filter(|(_, name)| *name == own)
                .for_each(|(key, _)| *key = Some(place));
        }
        self.fields.resize(self.rows.columns.all().len(), None);
        let declared = layout
            .named_columns()
            .filter(|_| self.rows.is_snapshot() && !self.rows.is_lenient);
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
                text: &text_of(cells),
                cells,
            });
        }
        let key = match self.find_key(line, cells) {
            Ok(key) => key,
            Err(missing) => return self.missing_key(line, &missing, cells),
        };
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
        self.take(line, key, row, cells)
    }

    fn malformed(&mut self, row: Malformed<'_>) -> Result<(), JobError> {
        if !self.rows.reports_malformed {
            return Err(at_line(self.label, row.line, row.cause));
        }
        if self.is_stream && !self.flawed_texts.insert(Digest::of([row.text])) {
            return Ok(());
        }
        let mut flaw = self.flaw(MalformedKind::Malformed, row.line, row.cause, row.text);
        let field = |place: &Option<usize>| {
            self.roles
                .iter()
                .position(|role| matches!(role, Role::Column(own) if Some(*own) == *place))
        };
        let parts = self
            .key
            .iter()
            .map(|place| row.cells.text(field(place)?))
            .collect::<Option<Vec<_>>>();
        flaw.key = parts
            .filter(|_| self.shape != Some(Shape::Sparse))
            .map(|parts| join_key(parts.into_iter()));
        if self.rows.is_snapshot() {
            // Unless its key is in the first column, its cells may have shifted, and any of them may be its
            // key.
            let is_key_sure = flaw.key.is_some() && self.key.first().and_then(field) == Some(0);
            let candidates = row.cells.texts().filter(|_| !is_key_sure).map(String::from);
            self.rows.spared.extend(candidates.chain(flaw.key.clone()));
        }
        self.report(flaw)?;
        self.malformed_count += 1;
        let mut flaws = self.rows.flaws[self.earlier_flaws..].iter();
        if self.malformed_count > MAX_MALFORMED
            && let Some(first) = flaws.find(|flaw| flaw.kind == MalformedKind::Malformed)
        {
            let cause = format!(
                "{}; more than {MAX_MALFORMED} rows are malformed",
                first.cause
            );
            return Err(JobError::permanent(format!("{}: {cause}", first.place())));
        }
        Ok(())
    }

    fn warn(&mut self, line: u64, warning: String) {
        self.rows
            .outcome
            .warnings
            .push(format!("{}:{line}: {warning}", self.label));
    }
}

//! Copies a job's inputs into tables of its session, and maps column types to SQLite's.

use plimsoll_contract::{ColumnType, JobError};
use plimsoll_handler::{InputReader, JobContext, fits};
use rusqlite::types::{Value, ValueRef};

use crate::session::{INSTANT, Session, quoted};

/// The name under which each type is declared in SQLite. The name gives a column the right
/// affinity, and SQLite reports it as the type of a result that is just that column.
const DECLARED: [(ColumnType, &str); 8] = [
    (ColumnType::Text, "TEXT"),
    (ColumnType::Integer, "INTEGER"),
    (ColumnType::Decimal, "DECIMAL_REAL"),
    (ColumnType::Float, "FLOAT"),
    (ColumnType::Boolean, "BOOLEAN"),
    (ColumnType::Date, "DATE_TEXT"),
    (ColumnType::Timestamp, "TIMESTAMP_TEXT"),
    (ColumnType::Json, "JSON_TEXT"),
];

pub(crate) fn declared(kind: Option<&ColumnType>) -> &'static str {
    DECLARED
        .iter()
        .find(|(candidate, _)| Some(candidate) == kind)
        .map_or("", |(_, name)| name)
}

pub(crate) fn type_named(declared: &str) -> Option<ColumnType> {
    DECLARED
        .into_iter()
        .find(|(_, name)| *name == declared)
        .map(|(kind, _)| kind)
}

/// A column of an input, with the type that it has in SQL.
struct SqlColumn {
    /// The index of the column's cell in a row of the input.
    index: usize,
    kind: ColumnType,
    /// The column's part of the `CREATE TABLE` statement.
    definition: String,
}

fn sql_columns(job: &JobContext, input: &InputReader) -> Result<Vec<SqlColumn>, JobError> {
    let mut columns = Vec::new();
    for (index, column) in input.schema().current_columns() {
        let kind = match &column.kind {
            Some(ColumnType::Ref(target)) => Some(key_type(job, target)?),
            Some(ColumnType::Text) if column.inferred && is_check(job) => {
                Some(usual_type(input, index)?)
            }
            kind => kind.clone(),
        };
        let declared = declared(kind.as_ref());
        let collation = if matches!(kind, Some(ColumnType::Date | ColumnType::Timestamp)) {
            INSTANT
        } else {
            "BINARY"
        };
        columns.push(SqlColumn {
            index,
            kind: kind.unwrap_or(ColumnType::Text),
            definition: format!("{} {declared} COLLATE {collation}", quoted(&column.name)),
        });
    }
    Ok(columns)
}

/// Copies an input into a table of the same name, and returns how many rows it has.
pub(crate) fn load(
    session: &Session,
    job: &JobContext,
    input: &InputReader,
) -> Result<u64, JobError> {
    let failed = |error: rusqlite::Error| {
        JobError::permanent(format!("{} cannot be read in SQL: {error}", input.name()))
    };
    let columns = sql_columns(job, input)?;
    if columns.is_empty() {
        return Err(JobError::permanent(format!(
            "{} has no columns yet, since no table has come",
            input.name()
        )));
    }

    let table = quoted(input.name());
    let definitions: Vec<&str> = columns.iter().map(|column| &*column.definition).collect();
    session
        .db
        .execute_batch(&format!(
            "BEGIN; CREATE TABLE {table} ({})",
            definitions.join(", ")
        ))
        .map_err(failed)?;
    let mut insert = session
        .db
        .prepare(&format!(
            "INSERT INTO {table} VALUES ({})",
            vec!["?"; columns.len()].join(",")
        ))
        .map_err(failed)?;

    let mut count = 0;
    for page in input.pages() {
        for entity in page? {
            let cells: Vec<_> = entity.row.cells().collect();
            for (parameter, column) in (1..).zip(&columns) {
                let cell = cells.get(column.index).copied().flatten();
                let value = cell.and_then(|cell| converted(session, &column.kind, cell));
                insert
                    .raw_bind_parameter(
                        parameter,
                        value.as_ref().map_or(ValueRef::from(cell), ValueRef::from),
                    )
                    .map_err(failed)?;
            }
            count += insert.raw_execute().map_err(failed)? as u64;
        }
    }
    session.db.execute_batch("COMMIT").map_err(failed)?;
    Ok(count)
}

fn is_check(job: &JobContext) -> bool {
    job.env()
        .tables()
        .values()
        .any(|table| table.checks.iter().any(|check| check == job.node()))
}

/// Returns the type that most of a column's cells fit.
///
/// One bad cell makes an inferred column text, and a check would then compare its numbers as text:
/// `a > 900` would miss 2000.
fn usual_type(input: &InputReader, index: usize) -> Result<ColumnType, JobError> {
    let mut counts = [
        (ColumnType::Integer, 0),
        (ColumnType::Decimal, 0),
        (ColumnType::Boolean, 0),
        (ColumnType::Timestamp, 0),
    ];
    let mut all = 0_u64;
    for page in input.pages() {
        for cell in page?.iter().filter_map(|entity| entity.row.cell(index)) {
            if matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])
                && fits(&ColumnType::Integer, cell)
            {
                return Ok(ColumnType::Text);
            }
            all += 1;
            counts
                .iter_mut()
                .for_each(|(kind, count)| *count += u64::from(fits(kind, cell)));
        }
    }
    // In a tie, the first type in the list wins.
    let best = counts.into_iter().rev().max_by_key(|(_, count)| *count);
    Ok(best
        .filter(|(_, count)| count * 2 >= all.max(1))
        .map_or(ColumnType::Text, |(kind, _)| kind))
}

/// Converts a cell to its value in SQL. Returns `None` if the cell's text is to be used as it is,
/// which is also so when it does not fit its type.
fn converted(session: &Session, kind: &ColumnType, cell: &str) -> Option<Value> {
    let standard = kind.normalize(cell);
    match kind {
        ColumnType::Integer => session.numbers.parse(cell),
        // The column would round a long integer to a double.
        ColumnType::Decimal => session.numbers.parse(cell).map(|number| match number {
            Value::Integer(whole) if whole.unsigned_abs() >= 10_u64.pow(15) => {
                Value::Real(session.numbers.encode(&whole.into()))
            }
            other => other,
        }),
        ColumnType::Float => cell
            .parse()
            .ok()
            .filter(|double: &f64| !double.is_nan())
            .map(Value::Real),
        ColumnType::Boolean => standard.parse::<bool>().ok().map(Value::from),
        _ => (standard != cell).then(|| standard.into_owned().into()),
    }
}

/// Returns the SQL type of a reference to the dataset `target`. SQLite cannot index text for a
/// join with numbers, so a reference to integer keys is an integer too.
fn key_type(job: &JobContext, target: &str) -> Result<ColumnType, JobError> {
    let Some(target) = job.inputs().find(|input| input.name() == target) else {
        return Ok(ColumnType::Text);
    };
    let sample = target
        .pages()
        .find(|page| page.as_ref().map_or(true, |page| !page.is_empty()))
        .transpose()?
        .unwrap_or_default();
    let mut integers = target
        .schema()
        .current_columns()
        .filter(|(_, column)| column.kind == Some(ColumnType::Integer));
    let is_key = |index| {
        !sample.is_empty()
            && sample
                .iter()
                .all(|entity| entity.row.cell(index) == Some(&entity.key))
    };
    Ok(if integers.any(|(index, _)| is_key(index)) {
        ColumnType::Integer
    } else {
        ColumnType::Text
    })
}

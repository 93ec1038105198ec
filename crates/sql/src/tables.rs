//! Copies a job's inputs into its session.

use plimsoll_contract::{ColumnType, JobError};
use plimsoll_runtime::{InputReader, JobContext, fits};
use rusqlite::types::{Value, ValueRef};

use crate::session::{INSTANT, Session, quoted};

/// Each name gives its column the right affinity, and comes back as the type of a result that is just that column.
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
        .find(|(own, _)| Some(own) == kind)
        .map_or("", |(_, name)| name)
}

pub(crate) fn type_named(declared: &str) -> Option<ColumnType> {
    DECLARED
        .into_iter()
        .find(|(_, name)| *name == declared)
        .map(|(kind, _)| kind)
}

/// Returns how many rows it has.
pub(crate) fn load(
    session: &Session,
    job: &JobContext,
    input: &InputReader,
) -> Result<u64, JobError> {
    let failed = |error: rusqlite::Error| {
        JobError::permanent(format!("{} cannot be read in SQL: {error}", input.name()))
    };
    let (mut columns, mut definitions) = (Vec::new(), Vec::new());
    for (place, column) in input.schema().current_columns() {
        let kind = match &column.kind {
            Some(ColumnType::Ref(target)) => Some(key_type(job, target)?),
            Some(ColumnType::Text) if column.inferred && is_check(job) => {
                Some(usual_type(input, place)?)
            }
            kind => kind.clone(),
        };
        let declared = declared(kind.as_ref());
        let collation = if matches!(kind, Some(ColumnType::Date | ColumnType::Timestamp)) {
            INSTANT
        } else {
            "BINARY"
        };
        definitions.push(format!(
            "{} {declared} COLLATE {collation}",
            quoted(&column.name)
        ));
        columns.push((place, kind.unwrap_or(ColumnType::Text)));
    }
    if columns.is_empty() {
        return Err(JobError::permanent(format!(
            "{} has no columns yet, since no table has come",
            input.name()
        )));
    }
    let (table, mut count) = (quoted(input.name()), 0);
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
    for page in input.pages() {
        for entity in page? {
            let cells = Vec::from_iter(entity.row.cells());
            let cells = columns
                .iter()
                .map(|(place, kind)| (kind, cells.get(*place).copied().flatten()));
            for (at, (kind, cell)) in (1..).zip(cells) {
                let value = cell.and_then(|cell| converted(session, kind, cell));
                insert
                    .raw_bind_parameter(
                        at,
                        value.as_ref().map_or(ValueRef::from(cell), ValueRef::from),
                    )
                    .map_err(failed)?;
            }
            count += insert.raw_execute().map_err(failed)? as u64;
        }
    }
    session
        .db
        .execute_batch("COMMIT")
        .map(|()| count)
        .map_err(failed)
}

fn is_check(job: &JobContext) -> bool {
    job.tables()
        .values()
        .any(|table| table.checks.iter().any(|check| check == job.node()))
}

/// One bad cell makes a column text, and a check's `a > 900` would then pass 2000. So it goes by most cells.
fn usual_type(input: &InputReader, place: usize) -> Result<ColumnType, JobError> {
    let (mut counts, mut all) = (
        [
            ColumnType::Integer,
            ColumnType::Decimal,
            ColumnType::Boolean,
            ColumnType::Timestamp,
        ]
        .map(|kind| (kind, 0)),
        0_u64,
    );
    for page in input.pages() {
        for cell in page?.iter().filter_map(|entity| entity.row.cell(place)) {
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
    // Of equals, the first.
    let best = counts.into_iter().rev().max_by_key(|(_, count)| *count);
    Ok(best
        .filter(|(_, count)| count * 2 >= all.max(1))
        .map_or(ColumnType::Text, |(kind, _)| kind))
}

/// `None` for a cell that stays the text that it is, as one does that does not fit its type.
fn converted(session: &Session, kind: &ColumnType, cell: &str) -> Option<Value> {
    let standard = kind.standard_form(cell);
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

/// SQLite cannot index text for a join with numbers, so a reference to whole numbers is one too.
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
    let is_key = |place| {
        !sample.is_empty()
            && sample
                .iter()
                .all(|entity| entity.row.cell(place) == Some(&entity.key))
    };
    Ok(if integers.any(|(place, _)| is_key(place)) {
        ColumnType::Integer
    } else {
        ColumnType::Text
    })
}

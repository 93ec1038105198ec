//! Writes Parquet. A first pass finds for each column a type that holds all of its values exactly.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use plimsoll_contract::{ColumnType, JobError};
use plimsoll_runtime::fits;

use super::Feed;
use crate::digests::about;

const GROUP_BYTES: usize = 64 << 20;
/// The most that other readers take.
const PRECISION: usize = 38;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stored {
    Integer,
    /// With the most digits before and after the point.
    Decimal(usize, usize),
    Float,
    Boolean,
    Date,
    /// Nanoseconds do not reach as far as microseconds.
    Timestamp {
        is_utc: bool,
        has_nanos: bool,
        is_far: bool,
    },
    Json,
    Text,
}

impl Stored {
    /// The narrowest that holds the cell.
    fn of(kind: &ColumnType, cell: &str) -> Self {
        let (whole, fraction) = cell
            .trim_start_matches(['+', '-', '0'])
            .split_once('.')
            .unwrap_or((cell.trim_start_matches(['+', '-', '0']), ""));
        match kind {
            _ if !fits(kind, cell) => Self::Text,
            ColumnType::Integer if cell.parse::<i64>().is_ok() => Self::Integer,
            ColumnType::Integer | ColumnType::Decimal => Self::Decimal(whole.len(), fraction.len()),
            ColumnType::Float if is_double(cell) => Self::Float,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Date if cell.parse::<Date>().is_ok() => Self::Date,
            ColumnType::Timestamp => {
                moment(cell).map_or(Self::Text, |(since, is_utc)| Self::Timestamp {
                    is_utc,
                    has_nanos: since.subsec_nanos() % 1000 != 0,
                    is_far: i64::try_from(since.as_nanos()).is_err(),
                })
            }
            ColumnType::Json => Self::Json,
            _ => Self::Text,
        }
    }

    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Decimal(a, b), Self::Decimal(c, d)) if a.max(c) + b.max(d) <= PRECISION => {
                Self::Decimal(a.max(c), b.max(d))
            }
            (Self::Decimal(..), Self::Decimal(..)) => Self::Text,
            (Self::Integer, own @ Self::Decimal(..)) | (own @ Self::Decimal(..), Self::Integer) => {
                own
            }
            (
                Self::Timestamp {
                    is_utc,
                    has_nanos: a,
                    is_far: b,
                },
                Self::Timestamp {
                    is_utc: also,
                    has_nanos: c,
                    is_far: d,
                },
            ) => {
                let (has_nanos, is_far) = (a || c, b || d);
                if is_utc != also || has_nanos && is_far {
                    Self::Text
                } else {
                    Self::Timestamp {
                        is_utc,
                        has_nanos,
                        is_far,
                    }
                }
            }
            _ if self == other => self,
            _ => Self::Text,
        }
    }

    /// For a column with no values.
    fn usual(kind: &ColumnType) -> Self {
        Self::of(
            kind,
            match kind {
                ColumnType::Date => "2000-01-01",
                ColumnType::Timestamp => "2000-01-01T00:00:00Z",
                _ => "0",
            },
        )
    }

    fn field(self, name: &str) -> Result<Arc<Type>, ParquetError> {
        let of = |physical, logical| {
            Type::primitive_type_builder(name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(logical)
        };
        let field = match self {
            Self::Integer => of(Physical::INT64, None),
            Self::Decimal(_, scale) => of(
                Physical::FIXED_LEN_BYTE_ARRAY,
                Some(LogicalType::decimal(scale as i32, PRECISION as i32)),
            )
            .with_length(16)
            .with_precision(PRECISION as i32)
            .with_scale(scale as i32),
            Self::Float => of(Physical::DOUBLE, None),
            Self::Boolean => of(Physical::BOOLEAN, None),
            Self::Date => of(Physical::INT32, Some(LogicalType::Date)),
            Self::Timestamp {
                is_utc, has_nanos, ..
            } => of(
                Physical::INT64,
                Some(LogicalType::timestamp(
                    is_utc,
                    if has_nanos {
                        TimeUnit::NANOS
                    } else {
                        TimeUnit::MICROS
                    },
                )),
            ),
            Self::Json => of(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            Self::Text => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        field.build().map(Arc::new)
    }

    fn write(
        self,
        column: &mut ColumnWriter<'_>,
        cells: &[Option<String>],
    ) -> Result<usize, ParquetError> {
        fn values<T>(
            cells: &[Option<String>],
            read: impl Fn(&str) -> Option<T>,
        ) -> Result<Vec<T>, ParquetError> {
            cells
                .iter()
                .flatten()
                .map(|cell| {
                    read(cell).ok_or_else(|| {
                        ParquetError::General(format!("`{cell}` is out of its column's range"))
                    })
                })
                .collect()
        }
        let levels = Vec::from_iter(cells.iter().map(|cell| i16::from(cell.is_some())));
        let levels = Some(&levels[..]);
        let long = |cell: &str| match self {
            Self::Timestamp { has_nanos, .. } => moment(cell).and_then(|(since, _)| {
                if has_nanos {
                    since.as_nanos()
                } else {
                    since.as_micros()
                }
                .try_into()
                .ok()
            }),
            _ => cell.parse().ok(),
        };
        let unscaled = |cell: &str| {
            let Self::Decimal(_, scale) = self else {
                return None;
            };
            let (digits, _) = cell
                .parse::<BigDecimal>()
                .ok()?
                .with_scale(scale as i64)
                .into_bigint_and_scale();
            Some(i128::try_from(digits).ok()?.to_be_bytes().to_vec().into())
        };
        let days = |cell: &str| {
            (cell
                .parse::<Date>()
                .ok()?
                .duration_since(jiff::civil::date(1970, 1, 1))
                .as_hours()
                / 24)
                .try_into()
                .ok()
        };
        match column {
            ColumnWriter::BoolColumnWriter(own) => own.write_batch(
                &values(cells, |cell| {
                    Some(cell == "1" || cell.eq_ignore_ascii_case("true"))
                })?,
                levels,
                None,
            ),
            ColumnWriter::Int32ColumnWriter(own) => {
                own.write_batch(&values(cells, days)?, levels, None)
            }
            ColumnWriter::Int64ColumnWriter(own) => {
                own.write_batch(&values(cells, long)?, levels, None)
            }
            ColumnWriter::DoubleColumnWriter(own) => {
                own.write_batch(&values(cells, |cell| cell.parse().ok())?, levels, None)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(own) => {
                own.write_batch(&values(cells, unscaled)?, levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(own) => own.write_batch(
                &values(cells, |cell| Some(ByteArray::from(cell)))?,
                levels,
                None,
            ),
            _ => Err(ParquetError::General("no column has this type".into())),
        }
    }
}

/// The time since 1970, and whether the cell has a zone.
fn moment(cell: &str) -> Option<(SignedDuration, bool)> {
    let cell = ColumnType::Timestamp.standard_form(cell);
    let pieces = jiff::fmt::temporal::Pieces::parse(&*cell).ok()?;
    let (local, offset) = (
        pieces.date().to_datetime(pieces.time()?),
        pieces.to_numeric_offset(),
    );
    Some((
        local.duration_since(Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH))
            - offset.unwrap_or(Offset::UTC).duration_since(Offset::UTC),
        offset.is_some(),
    ))
}

/// Whether a double holds it without overflow, and a whole number without rounding.
fn is_double(cell: &str) -> bool {
    let Ok(double) = cell.parse::<f64>() else {
        return false;
    };
    (double.is_finite() || !cell.contains(|c: char| c.is_ascii_digit()))
        && cell
            .parse::<i128>()
            .ok()
            .is_none_or(|whole| double as i128 == whole)
}

pub(super) fn write(
    feed: &Feed<'_>,
    path: &Path,
    out: impl Write + Send,
    warnings: &mut Vec<String>,
) -> Result<u64, JobError> {
    let (columns, failed) = (feed.columns(), about::<ParquetError>(path));
    let mut found = vec![None::<Stored>; columns.len()];
    feed.rows(|_, cells| {
        for (((_, name, kind), found), cell) in columns.iter().zip(&mut found).zip(cells).filter(|((_, found), _)| **found != Some(Stored::Text)) {
            let Some(cell) = cell else { continue };
            let own = Stored::of(kind, cell);
            if *found.insert(found.unwrap_or(own).join(own)) == Stored::Text && Stored::usual(kind) != Stored::Text {
                warnings.push(format!("`{name}` is written as text, since no {kind} of Parquet's holds `{cell:.60}` with its other values"));
            }
        }
        Ok(())
    })?;
    let stored = Vec::from_iter(
        found
            .into_iter()
            .zip(&columns)
            .map(|(found, (.., kind))| found.unwrap_or(Stored::usual(kind))),
    );
    let fields = stored
        .iter()
        .zip(&columns)
        .map(|(own, (_, name, _))| own.field(name))
        .collect::<Result<_, _>>()
        .map_err(&failed)?;
    let schema = Type::group_type_builder("schema")
        .with_fields(fields)
        .build()
        .map_err(&failed)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut writer =
        SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties)).map_err(&failed)?;
    let mut flush = |waiting: &mut [Vec<Option<String>>]| {
        let mut group = writer.next_row_group()?;
        for (own, cells) in stored.iter().zip(waiting) {
            if let Some(mut column) = group.next_column()? {
                own.write(column.untyped(), &std::mem::take(cells))?;
                column.close()?;
            }
        }
        group.close().map(drop)
    };
    let (mut waiting, mut bytes) = (vec![Vec::new(); columns.len()], 0);
    let written = feed.rows(|_, cells| {
        waiting
            .iter_mut()
            .zip(cells)
            .for_each(|(column, cell)| column.push(cell.map(String::from)));
        bytes += cells
            .iter()
            .map(|cell| size_of::<String>() + cell.map_or(0, str::len))
            .sum::<usize>();
        if bytes >= GROUP_BYTES {
            bytes = flush(&mut waiting).map(|()| 0).map_err(&failed)?;
        }
        Ok(())
    })?;
    if bytes > 0 {
        flush(&mut waiting).map_err(&failed)?;
    }
    writer.close().map(|_| written).map_err(&failed)
}

//! Reads Parquet. Columns keep their types, and nested ones become JSON.

use std::fmt::Write;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::Int96Type;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::record::Field as Value;
use parquet::schema::types::Type;
use plimsoll_contract::ColumnType;

use super::TableFile;
use crate::{Cells, Field, Form, Shape, Sink};

/// A day in nanoseconds.
const DAY: i128 = 86_400_000_000_000;

pub(super) fn read<S: Sink>(file: &TableFile<'_>, sink: &mut S) -> Result<(), S::Error> {
    file.guarded(|| {
        let reader = SerializedFileReader::new(file.seekable()?)
            .map_err(|cause| file.error(format!("it is not Parquet, or is cut off: {cause}")))?;
        let types = reader.metadata().file_metadata().schema().get_fields();
        let fields: Vec<Field> = types
            .iter()
            .map(|schema| Field {
                kind: Some(kind(schema)),
                ..Field::named(schema.name())
            })
            .collect();
        sink.fields(0, &fields, Shape::Fixed)?;
        let mut number = 0;
        let mut cells = Cells::default();
        let mut done = 0;
        for group in 0..reader.num_row_groups() {
            let group = reader.get_row_group(group).map_err(file.failed())?;
            let mut exact = old_timestamps(&*group, types).map_err(file.failed())?;
            for row in group.get_row_iter(None).map_err(file.failed())? {
                cells.clear();
                for (((_, value), schema), exact) in row
                    .map_err(file.failed())?
                    .get_column_iter()
                    .zip(types)
                    .zip(&mut exact)
                {
                    match value {
                        Value::Null => cells.push(None, Form::Exact),
                        Value::Str(text) => cells.push(Some(text), Form::Quoted),
                        _ => cells.push(
                            Some(&exact.next().map_or_else(
                                || text(value, Some(schema)),
                                |nanos| moment(nanos, true),
                            )),
                            Form::Exact,
                        ),
                    }
                }
                number += 1;
                sink.row(number, &mut cells)?;
            }
            done += group.metadata().compressed_size().unsigned_abs();
            (file.progress)(done);
        }
        Ok(())
    })
}

/// For each column, its INT96 timestamps, which the library's rows would round to milliseconds.
fn old_timestamps(
    group: &dyn RowGroupReader,
    types: &[std::sync::Arc<Type>],
) -> parquet::errors::Result<Vec<std::vec::IntoIter<i128>>> {
    const UNIX_DAY: i128 = 2_440_588;
    let read = |schema: &std::sync::Arc<Type>| {
        let mut values = Vec::new();
        let is_it = |column: &parquet::file::metadata::ColumnChunkMetaData| {
            column.column_type() == Physical::INT96
                && column.column_path().parts() == [schema.name()]
                && !is_nested(schema)
        };
        if let Some(index) = group.metadata().columns().iter().position(is_it) {
            let mut reader = parquet::column::reader::get_typed_column_reader::<Int96Type>(
                group.get_column_reader(index)?,
            );
            while reader
                .read_records(4096, Some(&mut Vec::new()), None, &mut values)?
                .0
                > 0
            {}
        }
        let nanos = |words: &[u32]| {
            (i128::from(words[2]) - UNIX_DAY) * DAY
                + (i128::from(words[1]) << 32)
                + i128::from(words[0])
        };
        let timestamps: Vec<i128> = values.iter().map(|value| nanos(value.data())).collect();
        Ok(timestamps.into_iter())
    };
    types.iter().map(read).collect()
}

fn is_nested(schema: &Type) -> bool {
    schema.is_group() || schema.get_basic_info().repetition() == Repetition::REPEATED
}

fn kind(schema: &Type) -> ColumnType {
    if is_nested(schema) {
        return ColumnType::Json;
    }
    let info = schema.get_basic_info();
    match (
        info.logical_type_ref(),
        info.converted_type(),
        schema.get_physical_type(),
    ) {
        (_, ConvertedType::DECIMAL, _) => ColumnType::Decimal,
        (_, ConvertedType::DATE, _) => ColumnType::Date,
        (_, ConvertedType::JSON, _) => ColumnType::Json,
        (Some(LogicalType::Timestamp(_)), ..)
        | (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS, _)
        | (.., Physical::INT96) => ColumnType::Timestamp,
        (Some(LogicalType::Time(_)), ..)
        | (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS, _) => ColumnType::Text,
        (Some(LogicalType::Float16), ..) | (.., Physical::FLOAT | Physical::DOUBLE) => {
            ColumnType::Float
        }
        (.., Physical::BOOLEAN) => ColumnType::Boolean,
        (.., Physical::INT32 | Physical::INT64) => ColumnType::Integer,
        _ => ColumnType::Text,
    }
}

fn text(value: &Value, schema: Option<&Type>) -> String {
    let logical = schema.and_then(|schema| schema.get_basic_info().logical_type_ref());
    let count = match *value {
        Value::Int(count) | Value::TimeMillis(count) => i128::from(count),
        Value::Long(count)
        | Value::TimeMicros(count)
        | Value::TimestampMillis(count)
        | Value::TimestampMicros(count) => count.into(),
        _ => 0,
    };
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => count * 1_000_000,
        TimeUnit::MICROS => count * 1000,
        TimeUnit::NANOS => count,
    };
    let time = |unit: &TimeUnit| {
        moment(nanos(unit), false)
            .split_once('T')
            .map_or_else(|| count.to_string(), |(_, time)| time.into())
    };
    match (value, logical) {
        (_, Some(LogicalType::Timestamp(stamp))) => {
            moment(nanos(&stamp.unit), stamp.is_adjusted_to_u_t_c)
        }
        (_, Some(LogicalType::Time(clock))) => time(&clock.unit),
        (Value::TimestampMillis(_), _) => moment(nanos(&TimeUnit::MILLIS), true),
        (Value::TimestampMicros(_), _) => moment(nanos(&TimeUnit::MICROS), true),
        (Value::TimeMillis(_), _) => time(&TimeUnit::MILLIS),
        (Value::TimeMicros(_), _) => time(&TimeUnit::MICROS),
        (Value::Date(days), _) => moment(i128::from(*days) * DAY, false)
            .split_once('T')
            .map_or_else(|| days.to_string(), |(date, _)| date.into()),
        (Value::Decimal(number), _) => BigDecimal::new(
            BigInt::from_signed_bytes_be(number.data()),
            number.scale().into(),
        )
        .to_plain_string(),
        (Value::Float(number), _) => format!("{number:?}"),
        (Value::Float16(number), _) => format!("{:?}", number.to_f32()),
        (Value::Double(number), _) => format!("{number:?}"),
        (Value::Str(text), _) => text.clone(),
        (Value::Bytes(bytes), Some(LogicalType::Uuid)) if bytes.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16]
                .map(|part| hex(&bytes.data()[part]))
                .join("-")
        }
        // Older writers do not mark text as such.
        (Value::Bytes(bytes), _) => bytes
            .as_utf8()
            .ok()
            .filter(|text| !text.contains('\0'))
            .map_or_else(|| format!("\\x{}", hex(bytes.data())), String::from),
        (Value::Group(_) | Value::ListInternal(_) | Value::MapInternal(_), _) => {
            json(value, schema)
        }
        (other, _) => other.to_string(),
    }
}

fn json(value: &Value, schema: Option<&Type>) -> String {
    fn child(schema: Option<&Type>, index: usize) -> Option<&Type> {
        schema
            .filter(|schema| schema.is_group())?
            .get_fields()
            .get(index)
            .map(|schema| &**schema)
    }
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let entry = child(schema, 0);
    let joined = |members: Vec<String>| members.join(",");
    match value {
        Value::Null => "null".into(),
        Value::Group(row) => format!(
            "{{{}}}",
            joined(
                row.get_column_iter()
                    .enumerate()
                    .map(|(index, (name, value))| format!(
                        "{}:{}",
                        quoted(name),
                        json(value, child(schema, index))
                    ))
                    .collect()
            )
        ),
        Value::ListInternal(list) => {
            let item = child(entry, 0)
                .filter(|_| child(entry, 1).is_none())
                .or(entry)
                .or(schema);
            format!(
                "[{}]",
                joined(
                    list.elements()
                        .iter()
                        .map(|value| json(value, item))
                        .collect()
                )
            )
        }
        Value::MapInternal(map) => format!(
            "{{{}}}",
            joined(
                map.entries()
                    .iter()
                    .map(|(key, value)| format!(
                        "{}:{}",
                        quoted(&text(key, child(entry, 0))),
                        json(value, child(entry, 1))
                    ))
                    .collect()
            )
        ),
        _ => {
            let text = text(value, schema);
            let is_bare = !matches!(value, Value::Str(_) | Value::Bytes(_))
                && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            if is_bare { text } else { quoted(&text) }
        }
    }
}

/// One that is out of range stays a number, for a check to report.
fn moment(nanos: i128, is_utc: bool) -> String {
    let start = Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH);
    let since = i64::try_from(nanos / 1_000_000_000)
        .ok()
        .map(|seconds| jiff::SignedDuration::new(seconds, (nanos % 1_000_000_000) as i32));
    since
        .and_then(|since| start.checked_add(since).ok())
        .map_or_else(
            || nanos.to_string(),
            |time| format!("{time}{}", if is_utc { "Z" } else { "" }),
        )
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        // Writing to a string cannot fail.
        let _ = write!(text, "{byte:02x}");
        text
    })
}

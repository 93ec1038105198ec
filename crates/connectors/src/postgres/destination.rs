//! Brings a table up to date, in one transaction.

use std::collections::HashMap;
use std::io::Write;

use plimsoll_contract::{Change, ColumnType, Digest, JobError, Outcome, join_key, split_key};
use plimsoll_runtime::{OneOrMany, ProjectError, Setup};
use postgres::Transaction;
use postgres::types::Type;
use serde::Deserialize;

use super::catalog::{Attribute, Relation};
use super::connection::{Database, copy_failed, failed};
use super::{copy, identifier, list, literal};
use crate::destination::{Changes, Feed};

/// Holds the dataset's key, where no columns of its own do.
const KEY: &str = "_key";
const MAX_NAME_BYTES: usize = 63;
/// Only a table with this comment is altered.
const OURS: &str = "Made by Plimsoll, which keeps its columns as those of its dataset.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableOptions {
    url: String,
    password: Option<String>,
    table: String,
    #[serde(default)]
    key: OneOrMany<String>,
}

pub(crate) struct TableTarget {
    database: Database,
    table: String,
    key: Vec<String>,
}

/// A column of the table, and the place in a row of its value. `None` is the key.
type Mapped<'a> = (&'a Attribute, Option<usize>);

impl TableTarget {
    pub(crate) fn new(setup: &Setup<'_>, options: TableOptions) -> Result<Self, ProjectError> {
        let database = Database::new(&options.url, options.password.as_deref(), |file| {
            setup.path(file)
        })
        .map_err(|cause| setup.error("postgres.url", cause))?;
        Ok(Self {
            database,
            table: options.table,
            key: options.key.0,
        })
    }

    pub(crate) fn host(&self) -> String {
        self.database.host()
    }

    pub(crate) fn update(&self, feed: &Feed<'_>) -> Result<Outcome, JobError> {
        let mut client = super::connection::connect(&self.database)?;
        let mut transaction = super::connection::write(&mut client)?;
        // A job that has lost its lease then cannot commit after the one that took its place.
        transaction
            .execute(
                "SELECT pg_advisory_xact_lock(hashtext('plimsoll'), hashtext($1))",
                &[&self.table],
            )
            .map_err(failed)?;
        let (table, retype_later) = self.prepare(feed, &mut transaction)?;
        let (columns, key) = self.map(feed, &table)?;
        let database = transaction
            .query_one("SELECT current_database()", &[])
            .map_err(failed)?
            .get(0);
        let target = [database, table.name.clone(), table.oid.to_string()]
            .into_iter()
            .chain(key.iter().map(|(own, _)| own.name.clone()));
        let mut changes = Changes::new(feed, Digest::of(target), self.database.identity())?;
        changes.resends |= transaction
            .query_opt(&format!("SELECT FROM {} LIMIT 1", table.name), &[])
            .map_err(failed)?
            .is_none();
        for (name, columns) in [("plimsoll_upserts", &columns), ("plimsoll_deletes", &key)] {
            // A column without a zone would drop a value's offset, and not apply it.
            let typed = columns.iter().map(|(own, _)| {
                identifier(&own.name)
                    + if own.base == Type::TIMESTAMP.oid() {
                        "::timestamptz"
                    } else {
                        ""
                    }
            });
            transaction
                .batch_execute(&format!(
                    "CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA",
                    list(typed),
                    table.name
                ))
                .map_err(failed)?;
        }
        let outcome = changes.deliver(|page| stage(page, &columns, &key, &mut transaction))?;
        let names = |columns: &[Mapped<'_>], prefix: &str| {
            list(
                columns
                    .iter()
                    .map(|(own, _)| format!("{prefix}{}", identifier(&own.name))),
            )
        };
        if key.iter().any(|(own, _)| has_spellings(&own.kind())) {
            // Only a row that meets another can be its twin, so rows that are merely added cost no pass over the dataset.
            let meets = format!(
                "SELECT EXISTS (SELECT FROM plimsoll_upserts JOIN {} USING ({key})) OR EXISTS (SELECT FROM plimsoll_upserts GROUP BY {key} HAVING count(*) > 1)",
                table.name,
                key = names(&key, "")
            );
            if transaction.query_one(&meets, &[]).map_err(failed)?.get(0) {
                refuse_twins(feed, &key)?;
            }
        }
        let sql = format!(
            "ANALYZE plimsoll_deletes;
             DELETE FROM {table} AS own USING plimsoll_deletes AS gone WHERE ({}) = ({});
             INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT * FROM plimsoll_upserts ON CONFLICT ({}) {}",
            names(&key, "own."),
            names(&key, "gone."),
            names(&key, ""),
            match Vec::from_iter(columns.iter().copied().filter(|(own, _)| key.iter().all(|(part, _)| part.name != own.name))) {
                others if others.is_empty() => "DO NOTHING".into(),
                others => format!("DO UPDATE SET ({}) = ROW ({})", names(&others, ""), names(&others, "excluded.")),
            },
            table = table.name,
            all = names(&columns, ""),
        );
        transaction
            .batch_execute(&(sql + ";" + &retype_later))
            .map_err(failed)?;
        feed.job.confirm_lease()?;
        transaction.commit().map(|()| outcome).map_err(failed)
    }

    /// Makes the table if it is missing, and adds columns to one that it has made.
    ///
    /// Also returns the SQL that gives columns the types that only today's rows fit, to run once those are
    /// written.
    fn prepare(
        &self,
        feed: &Feed<'_>,
        transaction: &mut Transaction<'_>,
    ) -> Result<(Relation, String), JobError> {
        let mut retype_later = String::new();
        let define = |(_, name, kind): &(usize, &str, &ColumnType)| {
            format!("{} {}", identifier(name), sql_type(kind))
        };
        let columns = feed.columns();
        if let Some((_, name, _)) = columns
            .iter()
            .find(|(_, name, _)| name.len() > MAX_NAME_BYTES)
        {
            return Err(JobError::permanent(format!(
                "PostgreSQL's names have at most {MAX_NAME_BYTES} bytes; rename `{name}` in a model"
            )));
        }
        let sql = match Relation::find(transaction, &self.table)? {
            Some(table) if table.comment.as_deref() != Some(OURS) => {
                return Ok((table, retype_later));
            }
            Some(table) => {
                let mut additions = String::new();
                for column @ (_, name, kind) in &columns {
                    match table.column(name) {
                        Err(_) => {
                            additions +=
                                &format!("ALTER TABLE {} ADD {};", table.name, define(column))
                        }
                        Ok(existing) if existing.sql_type == sql_type(kind) => {}
                        // Amounts may just happen to be whole today, and a new type rewrites the table.
                        Ok(existing)
                            if existing.sql_type == "numeric" && **kind == ColumnType::Integer => {}
                        Ok(existing) => {
                            retype_later.extend(retype(&table, existing, kind, transaction)?)
                        }
                    }
                }
                additions
            }
            None => {
                let parts: Vec<String> = transaction
                    .query_one("SELECT parse_ident($1)", &[&self.table])
                    .map_err(failed)?
                    .get(0);
                let name = Vec::from_iter(parts.iter().map(|part| identifier(part))).join(".");
                let key = [&self.key[..], &feed.schema.key]
                    .into_iter()
                    .find(|own| !own.is_empty())
                    .map_or(vec![KEY.into()], <[_]>::to_vec);
                let spelt = key.iter().map(|name| {
                    identifier(
                        feed.schema
                            .place(name)
                            .map_or(name, |place| &feed.schema.columns[place].name),
                    )
                });
                let own = (key == [KEY] && feed.schema.columns.iter().all(|own| own.name != KEY))
                    .then(|| format!("{KEY} text"));
                format!(
                    "CREATE TABLE {name} ({}, PRIMARY KEY ({})); COMMENT ON TABLE {name} IS {}",
                    list(own.into_iter().chain(columns.iter().map(define))),
                    list(spelt),
                    literal(OURS)
                )
            }
        };
        transaction.batch_execute(&sql).map_err(failed)?;
        Ok((Relation::require(transaction, &self.table)?, retype_later))
    }

    /// All the columns that are written, and those of the key.
    fn map<'t>(
        &self,
        feed: &Feed<'_>,
        table: &'t Relation,
    ) -> Result<(Vec<Mapped<'t>>, Vec<Mapped<'t>>), JobError> {
        let mut columns = feed
            .columns()
            .into_iter()
            .map(|(place, name, kind)| match table.column(name)? {
                own if own.kind() == ColumnType::Date && *kind == ColumnType::Timestamp => {
                    Err(JobError::permanent(format!(
                        "`{name}` is a timestamp, and in {} a date, which would lose its time",
                        table.name
                    )))
                }
                own => Ok((own, Some(place))),
            })
            .collect::<Result<Vec<_>, JobError>>()?;
        // A column that has vanished from the dataset must not keep its old values.
        let vanished = feed
            .schema
            .columns
            .iter()
            .enumerate()
            .filter(|(_, own)| own.dropped)
            .filter_map(|(place, own)| Some((table.column(&own.name).ok()?, Some(place))));
        for (own, place) in vanished.chain(
            table
                .columns
                .iter()
                .filter(|own| own.name == KEY)
                .map(|own| (own, None)),
        ) {
            columns.extend(
                columns
                    .iter()
                    .all(|(other, _)| other.name != own.name)
                    .then_some((own, place)),
            );
        }
        let mut names = [&self.key, &table.primary_key, &feed.schema.key]
            .into_iter()
            .find(|own| !own.is_empty())
            .cloned()
            .unwrap_or_default();
        // The order of the parts is the dataset's.
        names.sort_by_key(|name| {
            feed.schema
                .key
                .iter()
                .position(|own| feed.schema.place(own) == feed.schema.place(name))
        });
        let find = |name: &String| {
            let own = table.column(name)?;
            columns.iter().find(|(other, _)| other.name == own.name).copied().ok_or_else(|| JobError::permanent(format!("the dataset has no column `{name}`, which is in the key of {}; name other columns with `key`", table.name)))
        };
        match names.iter().map(find).collect::<Result<Vec<_>, _>>()? {
            key if key.is_empty() => Err(JobError::permanent(format!(
                "{} has no primary key, so name unique columns with `key`",
                table.name
            ))),
            key => Ok((columns, key)),
        }
    }
}

/// Changes a column's type. If its old values do not fit, it becomes text, and the SQL that finishes the
/// change is returned.
fn retype(
    table: &Relation,
    column: &Attribute,
    kind: &ColumnType,
    transaction: &mut Transaction<'_>,
) -> Result<Option<String>, JobError> {
    let name = identifier(&column.name);
    let alter = |to: &str| {
        format!(
            "ALTER TABLE {} ALTER {name} TYPE {to} USING {name}::text::{to};",
            table.name
        )
    };
    let mut attempt = transaction.transaction().map_err(failed)?;
    match attempt.batch_execute(&alter(sql_type(kind))) {
        Ok(()) => attempt.commit().map(|()| None).map_err(failed),
        // Class 22 is bad data, and class 23 is two old keys that have become one.
        Err(error)
            if error
                .code()
                .is_some_and(|state| matches!(&state.code()[..2], "22" | "23")) =>
        {
            attempt.rollback().map_err(failed)?;
            transaction.batch_execute(&alter("text")).map_err(failed)?;
            Ok(Some(alter(sql_type(kind))))
        }
        Err(error) => Err(failed(error)),
    }
}

fn sql_type(kind: &ColumnType) -> &'static str {
    match kind {
        ColumnType::Integer => "bigint",
        ColumnType::Decimal => "numeric",
        ColumnType::Float => "double precision",
        ColumnType::Boolean => "boolean",
        ColumnType::Date => "date",
        ColumnType::Timestamp => "timestamp with time zone",
        ColumnType::Json => "jsonb",
        _ => "text",
    }
}

fn has_spellings(kind: &ColumnType) -> bool {
    matches!(
        kind,
        ColumnType::Decimal | ColumnType::Float | ColumnType::Boolean | ColumnType::Timestamp
    )
}

/// Keys such as `1.0` and `1.00` would be one row in the table.
fn refuse_twins(feed: &Feed<'_>, columns: &[Mapped<'_>]) -> Result<(), JobError> {
    let (kinds, mut seen) = (
        Vec::from_iter(columns.iter().map(|(own, _)| own.kind())),
        HashMap::new(),
    );
    let value = |(part, kind): (&String, &ColumnType)| match (kind, part.parse::<f64>()) {
        (ColumnType::Float, Ok(number)) => number.to_string(),
        _ if has_spellings(kind) => ColumnType::common_form(part).into(),
        _ => part.clone(),
    };
    let mut note = |key: String| {
        let values = Vec::from_iter(split_key(&key, kinds.len()).iter().zip(&kinds).map(value));
        seen.insert(values, key.clone()).map_or(Ok(()), |twin| {
            Err(JobError::permanent(format!(
                "the keys `{twin}` and `{key}` would be one row in the table; mend one, or make the key's columns text"
            )))
        })
    };
    feed.pages(|page| page.into_iter().try_for_each(|(key, _)| note(key)))
        .map(drop)
}

fn stage(
    page: &[Change],
    columns: &[Mapped<'_>],
    key_columns: &[Mapped<'_>],
    transaction: &mut Transaction<'_>,
) -> Result<(), JobError> {
    let [mut upserts, mut deletes] = [String::new(), String::new()];
    for Change { key, row, .. } in page {
        let Some(cells) = row.as_ref().map(|row| Vec::from_iter(row.cells())) else {
            copy::write_row(
                split_key(key, key_columns.len())
                    .iter()
                    .map(|part| Some(part.as_str())),
                &mut deletes,
            );
            continue;
        };
        let value = |(_, place): &Mapped<'_>| {
            place.map_or(Some(key.as_str()), |place| {
                cells.get(place).copied().flatten()
            })
        };
        // Otherwise two rows could be one in the table, and a deletion could not find its row.
        if join_key(key_columns.iter().map(|own| value(own).unwrap_or_default())) != *key {
            let names = list(key_columns.iter().map(|(own, _)| format!("`{}`", own.name)));
            return Err(JobError::permanent(format!(
                "the table's key, {names}, is not the dataset's, as in the row `{key}`; make them alike, or key the table by a text column `{KEY}`"
            )));
        }
        let is_respelt = |cell: &str| {
            cell.trim()
                .parse::<i64>()
                .is_ok_and(|number| number.to_string() != cell)
        };
        if let Some((own, _)) = key_columns
            .iter()
            .find(|own| own.0.kind() == ColumnType::Integer && value(own).is_some_and(is_respelt))
        {
            return Err(JobError::permanent(format!(
                "as an integer, the key `{key}` could be another row's too; make the table's `{}` text",
                own.name
            )));
        }
        copy::write_row(columns.iter().map(value), &mut upserts);
    }
    for (name, rows) in [("plimsoll_upserts", upserts), ("plimsoll_deletes", deletes)]
        .into_iter()
        .filter(|(_, rows)| !rows.is_empty())
    {
        let mut writer = transaction
            .copy_in(&format!("COPY {name} FROM STDIN"))
            .map_err(failed)?;
        writer.write_all(rows.as_bytes()).map_err(copy_failed)?;
        writer
            .finish()
            .map_err(|error| failed(error).reworded(|cause| name_row(cause, name, page)))?;
    }
    Ok(())
}

/// The server names a line of what was staged, which means nothing to anyone.
fn name_row(cause: &str, staged: &str, page: &[Change]) -> String {
    let renamed = || {
        let (before, after) = cause.split_once(&format!("COPY {staged}, line "))?;
        let (line, after) = after.split_at(
            after
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(after.len()),
        );
        let change = page
            .iter()
            .filter(|own| own.row.is_some() == staged.ends_with("upserts"))
            .nth(line.parse::<usize>().ok()?.checked_sub(1)?)?;
        Some(format!("{before}the row `{}`{after}", change.key))
    };
    renamed().unwrap_or_else(|| cause.into())
}

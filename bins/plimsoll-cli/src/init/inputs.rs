//! Finds the tables that `init` is pointed at, and reads them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plimsoll::connectors::{TableRequest, is_table, survey_database};
use plimsoll::runtime::resolve;

use super::header::{self, Header};
use super::profile::{Profile, Reference, Table};
use super::starter::{list, scalar};
use crate::output::say;

/// One counts as no value if some column is of numbers or dates but for it.
const NULLS: [&str; 10] = [
    "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "\\N", "-",
];

pub(super) fn read(data: &[String], folder: &Path) -> Result<Vec<Table>> {
    let (mut tables, here) = (Vec::new(), [folder.display().to_string()]);
    for place in if data.is_empty() { &here[..] } else { data } {
        if place.contains("://") {
            from_database(place, &mut tables)?;
        } else if Path::new(place).is_dir() {
            let mut paths = fs::read_dir(place)
                .and_then(|all| {
                    all.map(|own| Ok(own?.path()))
                        .collect::<std::io::Result<Vec<PathBuf>>>()
                })
                .with_context(|| place.clone())?;
            paths.retain(|path| {
                path.is_file()
                    && is_table(path)
                    && !path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .starts_with(['.', '~'])
            });
            paths.sort();
            for path in paths {
                match from_file(&path, folder, &tables) {
                    Ok(table) => tables.push(table),
                    Err(error) => say(format_args!("warning: {error:#}; it is left out")),
                }
            }
        } else {
            ensure!(
                Path::new(place).exists() || !place.contains("password="),
                "name the database as a URL, such as postgres://user@host/database"
            );
            tables.push(from_file(Path::new(place), folder, &tables)?);
        }
    }
    ensure!(
        !tables.is_empty(),
        "there is no table to read; name CSV, JSON, Parquet or Excel files, or a postgres:// URL, or try `plimsoll demo`"
    );
    Ok(tables)
}

/// One that no table so far has, or has for its check.
fn node_name(wanted: &str, tables: &[Table]) -> String {
    let words = wanted
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem = Some(Vec::from_iter(words).join("_").to_lowercase())
        .filter(|own| !own.is_empty())
        .unwrap_or("table".into());
    let is_free = |name: &String| {
        tables.iter().all(|own| {
            own.name != *name
                && format!("{}_quality", own.name) != *name
                && format!("{name}_quality") != own.name
        })
    };
    [stem.clone()]
        .into_iter()
        .chain((2..).map(|n| format!("{stem}_{n}")))
        .find(is_free)
        .unwrap_or(stem)
}

fn relative(path: &Path, folder: &Path) -> String {
    let path = resolve(&path.with_file_name(".")).join(path.file_name().unwrap_or_default());
    let shared = path
        .components()
        .zip(folder.components())
        .take_while(|(a, b)| a == b)
        .count();
    let own = PathBuf::from_iter(
        folder
            .components()
            .skip(shared)
            .map(|_| std::path::Component::ParentDir)
            .chain(path.components().skip(shared)),
    );
    if shared > 1 { own } else { path }.display().to_string()
}

fn from_file(path: &Path, folder: &Path, others: &[Table]) -> Result<Table> {
    let (mut request, mut table) = (TableRequest::default(), Table::default());
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    table.name = node_name(
        stem.trim_end_matches(".gz")
            .rsplit_once('.')
            .map_or(&stem, |(stem, _)| stem),
        others,
    );
    table
        .options
        .push(format!("file: {}", scalar(&relative(path, folder))));
    let read = loop {
        // Either reading will do for a profile, and the project leaves the choice to its user.
        let (option, guess, cause) = match request.read(path).map_err(|error| error.to_string()) {
            Ok(read) => {
                table.columns = Profile::all(&read.schema, read.rows.iter().map(|(_, row)| row));
                let is_null = |null: &&str| {
                    table.columns.iter().any(|own| {
                        own.values.contains_key(*null) && own.hidden_kind(&NULLS).is_some()
                    })
                };
                let nulls = Vec::from_iter(NULLS.into_iter().filter(is_null).map(String::from));
                if nulls.is_empty() {
                    break read;
                }
                request.nulls.extend(nulls);
                continue;
            }
            Err(cause) if cause.contains("`date_order") && request.date_order.is_none() => {
                ("date_order", request.date_order.insert("dmy".into()), cause)
            }
            Err(cause) if cause.contains("`decimal_mark") && request.decimal_mark.is_none() => (
                "decimal_mark",
                request.decimal_mark.insert("point".into()),
                cause,
            ),
            Err(cause) => anyhow::bail!(cause),
        };
        table.options.push(format!(
            "# {option}: {guess}    # The file leaves this open: choose, and take the first # away."
        ));
        table.notes.push(cause);
    };
    ensure!(
        !read.schema.columns.is_empty(),
        "{}: it has no columns",
        path.display()
    );
    match header::judge(&table.columns) {
        Header::Names => {}
        Header::Doubtful(name) => table.notes.push(format!(
            "the first row is taken for the header, but `{name}` looks like a value; if it is one, add a \
             header"
        )),
        Header::Row(name) => anyhow::bail!(
            "{}: it has no header, as `{name}` in its first row is a value; add a line that names the \
             columns",
            path.display()
        ),
    }
    table
        .options
        .extend((!request.nulls.is_empty()).then(|| format!("nulls: {}", list(&request.nulls))));
    table.notes.extend(read.warnings);
    Ok(Table {
        rows: read.rows.len(),
        ..table
    })
}

/// The URL without its password, and whether it had one.
fn without_password(url: &str) -> (String, bool) {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let address = rest
        .rsplit_once('@')
        .map_or(address.into(), |(user, host)| {
            format!(
                "{scheme}://{}@{host}",
                user.split(':').next().unwrap_or_default()
            )
        });
    let query = Vec::from_iter(
        query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.starts_with("password=")),
    )
    .join("&");
    let plain = if query.is_empty() {
        address
    } else {
        format!("{address}?{query}")
    };
    let had_one = plain.len() < url.trim_end_matches('?').len();
    (plain, had_one)
}

fn from_database(url: &str, tables: &mut Vec<Table>) -> Result<()> {
    let (plain, has_password) = without_password(url);
    let (found, first) = (
        survey_database(
            url,
            std::env::var("PGPASSWORD")
                .ok()
                .as_deref()
                .filter(|_| !has_password),
        )?,
        tables.len(),
    );
    if has_password {
        say(
            "warning: the password is not written to the project; set PGPASSWORD before you run it",
        );
    }
    for own in &found {
        let target = |[column, table, key]: &[String; 3]| {
            let at = found.iter().position(|other| other.name == *table)?;
            Some(Reference {
                column: own.schema.place(column)?,
                to: (first + at, found[at].schema.place(key)?),
                reason: "a foreign key".into(),
            })
        };
        tables.push(Table {
            name: node_name(
                own.name.strip_prefix("public.").unwrap_or(&own.name),
                tables,
            ),
            table: Some(own.name.clone()),
            options: vec![format!(
                "postgres: {{ url: {}, password: \"${{PGPASSWORD:-}}\", table: {} }}",
                scalar(&plain),
                scalar(&own.name)
            )],
            rows: own.sample.len(),
            columns: Profile::all(&own.schema, own.sample.iter()),
            key: own
                .schema
                .key
                .iter()
                .filter_map(|name| own.schema.place(name))
                .collect(),
            references: own.references.iter().filter_map(target).collect(),
            ..Table::default()
        });
    }
    Ok(())
}

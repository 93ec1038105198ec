//! What a table's rows are to become.

use std::collections::BTreeMap;
use std::path::Path;

use plimsoll_contract::{ColumnType, Digest, EdgeType, Edges, Parsed, Period};
use plimsoll_formats::normalize::{Conventions, DateOrder, DecimalMark};
use plimsoll_formats::{Encoding, Format, KnownNames, TableFile};
use plimsoll_graph::Tolerance;
use plimsoll_runtime::{JobContext, OneOrMany, Product, Table};
use serde::Deserialize;

use crate::{http, postgres};

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Options {
    /// A source has one of these four.
    pub(crate) file: Option<String>,
    pub(crate) postgres: Option<postgres::SourceOptions>,
    pub(crate) http: Option<http::SourceOptions>,
    pub(crate) push: bool,
    pub(crate) key: OneOrMany<String>,
    pub(crate) class: Option<String>,
    pub(crate) mode: Option<Mode>,
    pub(crate) nulls: OneOrMany<String>,
    pub(crate) columns: BTreeMap<String, ColumnType>,
    pub(super) space_column: Option<String>,
    edge: Option<EdgeOptions>,
    pub(super) max_deletions: Option<Parsed<Tolerance>>,
    on_malformed: Option<OnMalformed>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) date_order: Option<DateOrder>,
    pub(crate) format: Option<Format>,
    pub(super) sheet: Option<String>,
    pub(crate) records: Option<String>,
    pub(super) encoding: Option<String>,
    delimiter: Option<String>,
    pub(crate) settle: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// What is read is the whole dataset.
    Snapshot,
    /// What is read sets or deletes the rows that it names.
    Changes,
    Cursor,
    Replication,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnMalformed {
    Report,
    Fail,
}

/// An option at fault, and why.
pub(crate) type Objection = (&'static str, String);

impl Options {
    /// Refuses those that the kind of source, which is `what`, has no use for.
    pub(crate) fn only(&self, what: &str, allowed: &[&str]) -> Result<(), Objection> {
        let given = [
            ("file", self.file.is_some()),
            ("postgres", self.postgres.is_some()),
            ("http", self.http.is_some()),
            ("push", self.push),
            ("key", !self.key.0.is_empty()),
            ("class", self.class.is_some()),
            ("nulls", !self.nulls.0.is_empty()),
            ("columns", !self.columns.is_empty()),
            ("space_column", self.space_column.is_some()),
            ("edge", self.edge.is_some()),
            ("on_malformed", self.on_malformed.is_some()),
            ("decimal_mark", self.decimal_mark.is_some()),
            ("date_order", self.date_order.is_some()),
            ("format", self.format.is_some()),
            ("sheet", self.sheet.is_some()),
            ("records", self.records.is_some()),
            ("encoding", self.encoding.is_some()),
            ("delimiter", self.delimiter.is_some()),
            ("settle", self.settle.is_some()),
        ];
        let is_allowed = |name| {
            allowed.contains(&name)
                || allowed.contains(&"key") && Self::OF_ROWS.contains(&name)
                || allowed.contains(&"sheet") && Self::OF_FILES.contains(&name)
        };
        match given
            .into_iter()
            .find(|&(name, is_given)| is_given && !is_allowed(name))
        {
            Some((name, _)) => Err((name, format!("{what} has no use for `{name}`"))),
            None if matches!(self.mode, Some(Mode::Cursor | Mode::Replication))
                && self.postgres.is_none() =>
            {
                Err((
                    "mode",
                    format!("the mode of {what} is `snapshot` or `changes`"),
                ))
            }
            None => Ok(()),
        }
    }

    /// They go with `key`.
    const OF_ROWS: [&str; 7] = [
        "class",
        "nulls",
        "columns",
        "space_column",
        "edge",
        "decimal_mark",
        "date_order",
    ];
    /// They go with `sheet`.
    const OF_FILES: [&str; 5] = ["format", "records", "encoding", "delimiter", "on_malformed"];
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct EdgeOptions {
    r#type: Option<String>,
    type_column: Option<String>,
    start: String,
    end: String,
}

impl EdgeOptions {
    fn resolve(&self, columns: &BTreeMap<String, ColumnType>) -> Result<Edges, String> {
        if let Some(column) = [&self.start, &self.end]
            .into_iter()
            .find(|&name| !matches!(columns.get(name), Some(ColumnType::Ref(_))))
        {
            return Err(format!(
                "an edge joins two rows, so `columns` must declare `{column}` as `{{ ref: DATASET }}`"
            ));
        }
        let kind = match (&self.r#type, &self.type_column) {
            (Some(name), None) if name.contains('/') => EdgeType::Fixed(name.clone()),
            (Some(name), None) => {
                return Err(format!(
                    "the type `{name}` must be written `space/externalId`"
                ));
            }
            (None, Some(column)) => EdgeType::Column(column.clone()),
            _ => return Err("an edge needs either `type` or `type_column`".into()),
        };
        Ok(Edges::new(kind, self.start.clone(), self.end.clone()))
    }
}

/// Options that have been found sound.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) options: Options,
    pub(crate) mode: Mode,
    pub(super) edges: Option<Edges>,
    encoding: Option<&'static Encoding>,
    delimiter: Option<u8>,
}

impl Layout {
    pub(crate) fn max_deletions(&self) -> Option<plimsoll_graph::Tolerance> {
        self.options.max_deletions.map(|limit| limit.0)
    }

    pub(crate) fn new(mut options: Options, default: Mode) -> Result<Self, Objection> {
        if options.key.0 == ["_line"] {
            options.key.0.clear();
            if options.mode.unwrap_or(default) != Mode::Snapshot || options.http.is_some() {
                return Err((
                    "key",
                    "only in one file, as a snapshot, does a line identify a row".into(),
                ));
            }
        } else if options.key.0.is_empty() {
            return Err((
                "key",
                "the key `key` is missing: name the column or columns that identify a row".into(),
            ));
        }
        Self::keyless(options, default)
    }

    /// Its key may come from elsewhere.
    pub(crate) fn keyless(options: Options, default: Mode) -> Result<Self, Objection> {
        if options.key.0.contains(&String::new()) {
            return Err(("key", "the key must name at least one column".into()));
        }
        let edges = options
            .edge
            .as_ref()
            .map(|edge| edge.resolve(&options.columns))
            .transpose()
            .map_err(|cause| ("edge", cause))?;
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                (
                    "encoding",
                    format!(
                        "`{label}` is no encoding; write one such as `utf-8`, `windows-1250` or `shift_jis`"
                    ),
                )
            })
        });
        let delimiter = options
            .delimiter
            .as_ref()
            .map(|text| match text.as_bytes() {
                b"tab" | b"\\t" => Ok(b'\t'),
                &[byte] if !b"\" \r\n".contains(&byte) => Ok(byte),
                _ => Err((
                    "delimiter",
                    "a delimiter is one ASCII character, or `tab`".into(),
                )),
            });
        Ok(Self {
            mode: options.mode.unwrap_or(default),
            edges,
            encoding: encoding.transpose()?,
            delimiter: delimiter.transpose()?,
            options,
        })
    }

    pub(crate) fn file<'a>(
        &'a self,
        path: &'a Path,
        label: &'a str,
        expected: &'a KnownNames,
    ) -> TableFile<'a> {
        let Options {
            format,
            sheet,
            records,
            ..
        } = &self.options;
        TableFile {
            path,
            label,
            format: *format,
            sheet: sheet.as_deref(),
            records: records.as_deref(),
            encoding: self.encoding,
            delimiter: self.delimiter,
            known_names: expected,
            progress: &|_| {},
        }
    }

    pub(super) fn conventions(&self) -> Conventions {
        Conventions {
            mark: self.options.decimal_mark,
            order: self.options.date_order,
        }
    }

    /// Whether a row that is malformed or has a bad key is a finding. By default it is if a check would
    /// report it.
    pub(crate) fn reports_flaws(&self, is_checked: bool) -> bool {
        self.options
            .on_malformed
            .map_or(is_checked, |choice| choice == OnMalformed::Report)
    }

    /// As [`reports_flaws`](Self::reports_flaws), for a job's dataset.
    pub(crate) fn reports_malformed(&self, job: &JobContext) -> bool {
        self.reports_flaws(
            job.tables()
                .get(job.node())
                .is_some_and(|table| !table.checks.is_empty()),
        )
    }

    /// Of the options that settle how a file is written.
    pub(crate) fn dialect(&self) -> Digest {
        let Options {
            decimal_mark,
            date_order,
            format,
            sheet,
            records,
            encoding,
            ..
        } = &self.options;
        Digest::of([format!(
            "{:?}",
            (
                decimal_mark,
                date_order,
                format,
                sheet,
                records,
                encoding,
                self.delimiter
            )
        )])
    }

    pub(crate) fn product(&self) -> Product {
        let references = self
            .options
            .columns
            .iter()
            .filter_map(|(column, kind)| match kind {
                ColumnType::Ref(dataset) => Some((column.clone(), dataset.clone())),
                _ => None,
            });
        let mut table = Table::new(self.options.class.clone(), references.collect());
        table.edges.clone_from(&self.edges);
        Product::Table(table)
    }

    /// Of the options that decide what a file's rows become.
    pub(crate) fn reading(&self) -> Digest {
        Digest::of(
            [&self.options.key, &self.options.nulls]
                .map(|list| Digest::of(&list.0).as_str().to_owned()),
        )
    }

    /// The columns that options other than the key name.
    pub(super) fn named_columns(&self) -> impl Iterator<Item = &String> {
        let Options {
            columns,
            space_column,
            edge,
            ..
        } = &self.options;
        columns
            .keys()
            .chain(space_column)
            .chain(edge.iter().flat_map(|edge| &edge.type_column))
    }
}

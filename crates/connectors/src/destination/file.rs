//! A file, which readers see whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_cursor::destination::WrittenFile;
use plimsoll_cursor::{decode_for_node, encode};
use plimsoll_runtime::{Namespace, ProjectError, Setup, resolve};

use super::breaker::{Loss, Sent};
use super::changes::last_sent;
use super::draft::Draft;
use super::{Changes, Feed, parquet, text};
use crate::digests::{BUFFER, Digesting, about};

#[derive(Clone, Copy)]
enum Syntax {
    Delimited(u8),
    JsonLines,
    Parquet,
    /// They are Turtle too.
    NTriples,
}

pub(super) struct FileTarget {
    pub(super) path: PathBuf,
    /// The path as the project names it.
    name: PathBuf,
    /// The folder that the name starts from.
    folder: PathBuf,
    syntax: Syntax,
    is_zipped: bool,
    for_spreadsheet: bool,
    namespace: Namespace,
}

impl FileTarget {
    pub(super) fn new(
        setup: &Setup<'_>,
        file: &Path,
        for_spreadsheet: bool,
    ) -> Result<Self, ProjectError> {
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let syntax = match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').unwrap_or_default().1 {
            "csv" => Syntax::Delimited(b','),
            "tsv" => Syntax::Delimited(b'\t'),
            "jsonl" | "ndjson" => Syntax::JsonLines,
            "parquet" => Syntax::Parquet,
            "nt" | "ttl" => Syntax::NTriples,
            _ => return Err(setup.error("file", "a destination's file must end with .csv, .tsv, .jsonl, .parquet, .nt or .ttl, and then .gz if you wish")),
        };
        Ok(Self {
            path: setup.path(file),
            name: file.into(),
            folder: setup.path(""),
            syntax,
            is_zipped: name.ends_with(".gz"),
            for_spreadsheet,
            namespace: Namespace::new(setup.namespace()),
        })
    }

    pub(super) fn is_csv(&self) -> bool {
        matches!(self.syntax, Syntax::Delimited(_))
    }

    pub(super) fn replace(&self, feed: &Feed<'_>) -> Result<Outcome, JobError> {
        let (failed, mut outcome) = (about::<io::Error>(&self.path), Outcome::default());
        // What was delivered can be read again from the input's versions, unless it is a view or holds rows back.
        let can_reread = feed.is_quarantine || feed.input.earlier(feed.job.versions())?.is_some();
        let keeps_copy = feed.input.keeps_last_good() || !can_reread;
        let had_copy = last_sent(feed.job)?.is_some();
        if keeps_copy || had_copy {
            let mut changes = Changes::new(feed, Digest::default(), Digest::default())?;
            changes.may_be_partial = false;
            outcome = changes.deliver(|_| Ok(()))?;
        }
        if !keeps_copy {
            let columns = feed
                .columns()
                .into_iter()
                .map(|(_, name, _)| name.into())
                .collect();
            let written = WrittenFile {
                file: self.name.clone(),
                is_quarantine: feed.is_quarantine,
                columns,
            };
            outcome.cursor = Some(encode(&written)?);
        }
        let (draft, file) = Draft::beside(&resolve(&self.path)).map_err(&failed)?;
        let mut out = Digesting::new(file);
        if self.is_zipped {
            let mut zipped = GzEncoder::new(&mut out, Compression::default());
            self.write(feed, &mut zipped, &mut outcome)?;
            zipped.finish().map_err(&failed)?;
        } else {
            self.write(feed, &mut out, &mut outcome)?;
        }
        if !had_copy && !feed.is_quarantine {
            self.loss(feed)?.leaving(outcome.written).check(feed)?;
        }
        out.inner.sync_all().map_err(&failed)?;
        feed.job.confirm_lease()?;
        draft.publish().map_err(&failed)?;
        (outcome.read, outcome.observed) = (feed.input.size(), Some(out.digester.finish()));
        Ok(outcome)
    }

    fn is_named(&self, name: &Path) -> bool {
        resolve(&self.folder.join(name)) == resolve(&self.path)
    }

    /// What the feed lacks of the rows that the node's last success wrote to this file.
    fn loss(&self, feed: &Feed<'_>) -> Result<Loss, JobError> {
        let Some(last) = feed.job.state()?.last_success else {
            return Ok(Loss::default());
        };
        // Of the nodes that are no sources, only a file's destination observes anything.
        if last.outcome.observed.is_none() || last.outcome.as_of.is_some() {
            return Ok(Loss::default());
        }
        let stored = feed.job.cursor()?.filter(|cursor| !cursor.is_null());
        let has_cursor = stored.is_some();
        let written: Option<WrittenFile> =
            decode_for_node(stored, feed.job.logic(), || feed.job.state())?;
        let columns = match written {
            Some(written) if written.is_quarantine || !self.is_named(&written.file) => {
                return Ok(Loss::default());
            }
            Some(written) => written.columns,
            // The last success was that of another kind of node.
            None if has_cursor => return Ok(Loss::default()),
            // In a store of format 1 the cursor of a file is null.
            None => Vec::new(),
        };
        let count = last.outcome.written;
        let Some(earlier) = feed
            .input
            .earlier(&last.spec.inputs)?
            .filter(|earlier| earlier.size() > 0)
        else {
            return Ok(Loss::of_columns(feed, count, &columns));
        };
        let changed = Vec::from_iter(feed.keys_changed_since(&earlier)?);
        Loss::measure(
            feed,
            &Sent {
                rows: &earlier,
                schema: earlier.schema(),
                count,
            },
            Some(&changed),
        )
    }

    fn write(
        &self,
        feed: &Feed<'_>,
        out: &mut (dyn Write + Send),
        outcome: &mut Outcome,
    ) -> Result<(), JobError> {
        let (path, out) = (&self.path, &mut BufWriter::with_capacity(BUFFER, out));
        outcome.written = match self.syntax {
            Syntax::Delimited(delimiter) => {
                text::write_csv(feed, path, out, delimiter, self.for_spreadsheet)
            }
            Syntax::JsonLines => text::write_json_lines(feed, path, out),
            Syntax::Parquet => parquet::write(feed, path, &mut *out, &mut outcome.warnings),
            Syntax::NTriples => {
                text::write_triples(feed, path, out, &self.namespace.among(feed.job.tables()))
            }
        }?;
        out.flush().map_err(about(path))
    }
}

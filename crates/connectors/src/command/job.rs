//! One job of a command: its program runs once, or once for each stream.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use plimsoll_contract::{Digest, JobError, Lineage, Outcome, Row, Task, Timestamp, Window};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Command;
use super::program::{self, Files};
use crate::digests::about;
use crate::tables::{Columns, Layout, Mode, Rows, write_csv};

/// Where the command, or one of its streams, has come to.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cursor {
    watermark: Option<Timestamp>,
    /// Of the options under which its rows were read.
    reading: Option<Digest>,
}

type Put<'a> = &'a mut dyn FnMut(String, Option<Row>) -> Result<(), JobError>;

struct Work<'a> {
    command: &'a Command,
    job: &'a JobContext,
    scratch: &'a Path,
    inputs: PathBuf,
    columns: Option<Columns<'a>>,
    outcome: Outcome,
    reads: Option<BTreeSet<String>>,
}

pub(super) fn run(command: &Command, job: &JobContext) -> Result<Outcome, JobError> {
    let (scratch, before) = (job.scratch()?, job.previous().schema());
    // A stream that fails keeps its rows, and so its columns.
    let replaces = |layout: &Layout| layout.mode == Mode::Snapshot && command.streams.is_none();
    let columns = command
        .output
        .as_ref()
        .map(|layout| Columns::new(before, &layout.options.columns, replaces(layout), false));
    let inputs = scratch.path().join("inputs");
    let mut work = Work {
        command,
        job,
        scratch: scratch.path(),
        inputs,
        columns,
        outcome: Outcome::default(),
        reads: None,
    };
    work.write_inputs()?;
    let cursor = match &command.streams {
        None => job.write(|output| work.turn(None, job.cursor()?, &mut |key, row| output.put(key, row)))?,
        Some(names) => {
            let all = job.load_streams(names, |stream| {
                stream.cursor = work.turn(Some(stream.name), stream.cursor.take(), &mut |key, row| {
                    stream.put(&key, row.as_ref())
                })?;
                Ok(())
            })?;
            work.outcome.warnings.extend(all.warnings);
            work.outcome.is_partial = all.is_partial;
            all.cursor
        }
    };
    let mut outcome = work.outcome;
    if let Some((layout, columns)) = command.output.as_ref().zip(work.columns) {
        layout.conclude(columns, before, &mut outcome)?;
    }
    outcome.cursor = cursor;
    outcome.lineage = work.reads.map(|reads| Lineage::new(job.logic().clone(), reads.into_iter().collect()));
    Ok(outcome)
}

impl<'a> Work<'a> {
    fn write_inputs(&mut self) -> Result<(), JobError> {
        fs::create_dir(&self.inputs).map_err(about(&self.inputs))?;
        let views = self.job.views().map(|name| self.job.input(name)).collect::<Result<Vec<_>, _>>()?;
        for input in self.job.inputs().chain(views) {
            let path = self.inputs.join(format!("{}.csv", input.name()));
            let mut file = File::create_new(&path).map_err(about(&path))?;
            self.outcome.read += write_csv(input, &path, &mut file, false, |_| {})?;
        }
        Ok(())
    }

    /// Runs the program, and returns the cursor to commit.
    fn turn(
        &mut self,
        stream: Option<&str>,
        cursor: Option<Value>,
        put: Put<'_>,
    ) -> Result<Option<Value>, JobError> {
        let (command, job) = (self.command, self.job);
        // Another handler's cursor counts as none.
        let mut cursor: Cursor =
            cursor.and_then(|cursor| serde_json::from_value(cursor).ok()).unwrap_or_default();
        if let Some(layout) = command.output.as_ref().filter(|layout| layout.mode == Mode::Changes)
            && cursor.reading.replace(layout.reading()).is_some_and(|before| before != layout.reading())
        {
            return Err(JobError::permanent(
                "`key` or `nulls` changed, and the stored rows were read under the old ones; undo the change, or rename the node to start afresh",
            ));
        }
        let window = match (job.task(), command.incremental) {
            (Task::Backfill(part), _) => Some(Some(*part)),
            (_, Some(rule)) => rule
                .window(cursor.watermark, job.started_at())
                .inspect(|window| cursor.watermark = Some(window.to))
                .map(Some),
            (_, None) => Some(None),
        };
        if command.incremental.is_some() {
            self.outcome.as_of = self
                .outcome
                .as_of
                .into_iter()
                .chain([cursor.watermark.unwrap_or(Timestamp::UNIX_EPOCH)])
                .min();
        }
        match window {
            Some(window) => self.run_program(stream, window, put)?,
            None => job.log("no new time has settled, so the program is not run"),
        }
        serde_json::to_value(cursor).map(Some).map_err(JobError::permanent)
    }

    fn run_program(
        &mut self,
        stream: Option<&str>,
        window: Option<Window>,
        put: Put<'_>,
    ) -> Result<(), JobError> {
        let (command, job) = (self.command, self.job);
        let folder = tempfile::tempdir_in(self.scratch).map_err(about(self.scratch))?;
        let files = Files::within(folder.path());
        let mut values: Vec<(_, OsString)> = Vec::from_iter(stream.map(|name| ("stream", name.into())));
        values.extend(command.output.as_ref().map(|_| ("output", files.output.clone().into())));
        values.extend(
            window
                .into_iter()
                .flat_map(|own| [("from", own.from), ("to", own.to)])
                .map(|(name, time)| (name, time.to_string().into())),
        );
        let context = Vec::from_iter(
            stream
                .map(|name| format!("stream {name}"))
                .into_iter()
                .chain(window.map(|own| format!("from {own}"))),
        );
        if !context.is_empty() {
            job.log(&context.join(", "));
        }
        let mut program = command.line.command(&command.folder, &self.inputs, &values);
        program.envs(&command.env);
        let report = program::run(program, &files, command.output.is_some(), job)?;
        if let Some(other) = report.reads.iter().flatten().find(|name| name.contains('/')) {
            return Err(JobError::permanent(format!(
                "its report names `{other}`, another account's data, and accounts share nothing"
            )));
        }
        if let Some(layout) = &command.output {
            self.take_table(layout, files.table(), stream, put)?;
        }
        if let Some(reads) = report.reads {
            self.reads.get_or_insert_default().extend(reads);
        }
        Ok(())
    }

    /// A stream's keys start with its name, so that streams cannot replace or delete each other's rows.
    fn take_table(
        &mut self,
        layout: &'a Layout,
        path: &Path,
        stream: Option<&str>,
        put: Put<'_>,
    ) -> Result<(), JobError> {
        let (file, previous) = (File::open(path).map_err(about(path))?, self.job.previous());
        let is_silent = file.metadata().map_err(about(path))?.len() == 0;
        // A copy, since a stream that fails must leave no trace.
        let Some(columns) = self.columns.clone() else { return Ok(()) };
        let (mut rows, prefix) =
            (Rows::new(layout, columns), stream.map(|name| format!("{name}/")).unwrap_or_default());
        if layout.mode == Mode::Changes {
            rows.notice_stored_rows(previous)?;
        }
        if layout.mode == Mode::Snapshot || !is_silent {
            rows.file(Path::new("its output"), "its output", file, |key, row| {
                put(prefix.clone() + &key, row)
            })?;
        }
        if layout.mode == Mode::Snapshot && self.job.tracks_deletions() {
            // `0` follows `/`.
            for page in
                previous.pages_between(stream.map(|_| prefix.clone()), stream.map(|name| format!("{name}0")))
            {
                let is_gone = |key: &String| key.strip_prefix(&prefix).is_some_and(|key| !rows.has(key));
                page?
                    .into_iter()
                    .map(|entity| entity.key)
                    .filter(is_gone)
                    .try_for_each(|key| put(key, None))?;
            }
        }
        self.outcome.read += if self.job.inputs().next().is_none() { rows.outcome.read } else { 0 };
        self.outcome.warnings.extend(rows.outcome.warnings);
        self.columns = Some(rows.columns);
        Ok(())
    }
}

//! One job of a command: its program runs once, or once for each stream.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;

use plimsoll_contract::{JobError, Lineage, Outcome};
use plimsoll_runtime::JobContext;

use super::Command;
use super::program::{self, Files};
use crate::destination::{Feed, write_csv};
use crate::digests::about;
use crate::tables::{Mode, Turn};

pub(super) fn run(command: &Command, job: &JobContext) -> Result<Outcome, JobError> {
    let scratch = job.scratch()?;
    let reads = RefCell::new(None::<BTreeSet<String>>);
    let read = write_inputs(job, &scratch.path().join("inputs"))?;
    let program = command.digest(job);
    let mut outcome = command.turns.run(job, &|_| program.clone(), &|turn| {
        if let Some(more) = run_program(command, job, scratch.path(), turn)? {
            reads.borrow_mut().get_or_insert_default().extend(more);
        }
        Ok(())
    })?;
    outcome.read = if job.inputs().next().is_none() {
        outcome.read
    } else {
        0
    } + read;
    outcome.lineage = reads
        .take()
        .map(|reads| Lineage::new(job.logic().clone(), reads.into_iter().collect()));
    Ok(outcome)
}

/// Returns how many rows they have.
fn write_inputs(job: &JobContext, folder: &Path) -> Result<u64, JobError> {
    fs::create_dir(folder).map_err(about(folder))?;
    let views = job
        .views()
        .map(|name| job.input(name))
        .collect::<Result<Vec<_>, _>>()?;
    let write = |input: &plimsoll_runtime::InputReader| {
        let path = folder.join(format!("{}.csv", input.name()));
        write_csv(
            &Feed::plain(job, input),
            &path,
            &mut File::create_new(&path).map_err(about(&path))?,
            b',',
            false,
        )
    };
    job.inputs().chain(views).map(write).sum()
}

/// Returns what it says that it reads.
fn run_program(
    command: &Command,
    job: &JobContext,
    scratch: &Path,
    turn: Turn<'_, '_>,
) -> Result<Option<Vec<String>>, JobError> {
    let folder = tempfile::tempdir_in(scratch).map_err(about(scratch))?;
    let files = Files::within(folder.path());
    let mut values: Vec<(_, OsString)> =
        Vec::from_iter(turn.stream.map(|name| ("stream", name.into())));
    values.extend(
        turn.rows
            .as_ref()
            .map(|_| ("output", files.output.clone().into())),
    );
    values.extend(
        turn.window
            .into_iter()
            .flat_map(|own| [("from", own.from), ("to", own.to)])
            .map(|(name, time)| (name, time.to_string().into())),
    );
    let mut program = command
        .line
        .command(&command.folder, &scratch.join("inputs"), &values)?;
    program.envs(&command.env);
    let report = program::run(program, &files, turn.rows.is_some(), job)?;
    if let Some(other) = report
        .reads
        .iter()
        .flatten()
        .find(|name| name.contains('/'))
    {
        return Err(JobError::permanent(format!(
            "its report names `{other}`, another account's data, and accounts share nothing"
        )));
    }
    if let Some((layout, rows)) = command.turns.layout.as_ref().zip(turn.rows) {
        let (path, expected) = (files.table(), rows.expected());
        if layout.mode == Mode::Snapshot || path.metadata().map_err(about(path))?.len() > 0 {
            rows.file(
                layout.file(path, "its output", &expected),
                turn.table_name,
                turn.put,
            )?;
        }
    }
    Ok(report.reads)
}

/// What findings call the program's output.
pub(super) fn table_name(stream: Option<&str>) -> String {
    stream.map_or("its output".into(), |name| format!("the output of {name}"))
}

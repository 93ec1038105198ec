//! One job of a command. It writes the inputs to files, runs the program once for each stream and
//! window of time, and loads the table that each run outputs.
//!
//! The program may also write a *report*: JSON that can list the datasets which it has read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;

use plimsoll_contract::{JobError, Lineage, Outcome};
use plimsoll_handler::JobContext;

use super::Command;
use super::command_line::{Placeholder, input_path};
use super::program::{self, Report, RunFiles, StdoutUse};
use crate::destination::{CsvStyle, OutgoingRows, write_csv};
use crate::digests::file_error;
use crate::tables::{FetchRequest, Mode};

/// The folder, within the job's scratch folder, that has a CSV file for each input.
const INPUTS_FOLDER: &str = "inputs";

/// Runs one job of the command.
pub(super) fn run(command: &Command, job: &JobContext) -> Result<Outcome, JobError> {
    let scratch = job.env().scratch_folder()?;
    let input_row_count = write_inputs(job, &scratch.path().join(INPUTS_FOLDER))?;

    // The datasets that the program reports having read. It is `None` if no report lists any.
    let dependencies: RefCell<Option<BTreeSet<String>>> = RefCell::new(None);
    let digest = command.request_digest(job);
    let mut outcome = command
        .pull_source
        .run(job, &|_| digest.clone(), &|request| {
            let report = run_program(command, job, scratch.path(), request)?;
            if let Some(reads) = report.reads {
                dependencies
                    .borrow_mut()
                    .get_or_insert_default()
                    .extend(reads);
            }
            Ok(())
        })?;

    // The rows that a command reads are those of its inputs. A command without inputs is a source,
    // and the rows of its output count as read.
    if job.inputs().next().is_some() {
        outcome.read = 0;
    }
    outcome.read += input_row_count;

    if let Some(datasets) = dependencies.into_inner() {
        let logic = job.details().logic().clone();
        outcome.commit.lineage = Some(Lineage::new(logic, datasets.into_iter().collect()));
    }
    Ok(outcome)
}

/// Returns what errors and findings call the program's output.
pub(super) fn table_name(stream: Option<&str>) -> String {
    match stream {
        Some(name) => format!("the output of {name}"),
        None => "its output".into(),
    }
}

/// Writes each input and view to a CSV file in a new folder, and returns the total count of rows.
fn write_inputs(job: &JobContext, folder: &Path) -> Result<u64, JobError> {
    fs::create_dir(folder).map_err(file_error(folder))?;
    let mut inputs: Vec<_> = job.inputs().collect();
    for view in job.details().views() {
        inputs.push(job.input(view)?);
    }

    let mut row_count = 0;
    for input in inputs {
        let path = input_path(folder, input.name());
        let mut file = File::create_new(&path).map_err(file_error(&path))?;
        row_count += write_csv(
            &OutgoingRows::passed(job, input),
            &path,
            &mut file,
            CsvStyle::PLAIN,
        )?;
    }
    Ok(row_count)
}

/// Runs the program once, loads its table if the node has an `output`, and returns its report.
fn run_program(
    command: &Command,
    job: &JobContext,
    scratch: &Path,
    request: FetchRequest<'_, '_>,
) -> Result<Report, JobError> {
    let run_folder = tempfile::tempdir_in(scratch).map_err(file_error(scratch))?;
    let files = RunFiles::in_folder(run_folder.path());
    let values = placeholder_values(&request, &files);
    let inputs_folder = scratch.join(INPUTS_FOLDER);
    let mut process = command
        .command_line
        .to_command(&command.folder, &inputs_folder, &values)?;
    process.envs(&command.env);

    let stdout_use = match request.rows {
        Some(_) => StdoutUse::Table,
        None => StdoutUse::Log,
    };
    let report = program::run(process, &files, stdout_use, job)?;
    validate_report(&report)?;

    if let Some(spec) = &command.pull_source.spec
        && let Some(rows) = request.rows
    {
        let path = files.table();
        // An empty file means that nothing has changed, but it is not a valid snapshot.
        if spec.mode == Mode::Snapshot || path.metadata().map_err(file_error(path))?.len() > 0 {
            let known_names = rows.expected();
            let file = spec.table_file(path, "its output", &known_names);
            rows.file(file, request.table_name, request.put)?;
        }
    }
    Ok(report)
}

fn placeholder_values(
    request: &FetchRequest<'_, '_>,
    files: &RunFiles,
) -> Vec<(Placeholder, OsString)> {
    let mut values = Vec::new();
    if let Some(stream) = request.stream {
        values.push((Placeholder::Stream, stream.into()));
    }
    if request.rows.is_some() {
        values.push((Placeholder::Output, files.output.clone().into()));
    }
    if let Some(window) = request.window {
        values.push((Placeholder::From, window.from.to_string().into()));
        values.push((Placeholder::To, window.to.to_string().into()));
    }
    values
}

/// Rejects a dependency that is written `ACCOUNT/DATASET`.
fn validate_report(report: &Report) -> Result<(), JobError> {
    for dataset in report.reads.iter().flatten() {
        if dataset.contains('/') {
            return Err(JobError::permanent(format!(
                "its report names `{dataset}`, another account's data, and accounts share nothing"
            )));
        }
    }
    Ok(())
}

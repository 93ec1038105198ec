//! The `command` handler, which runs any program.
//!
//! The node's inputs are written to CSV files for the program to read. With the option `output`,
//! the table that the program prints or writes becomes the node's dataset.
//!
//! | Module | Its part |
//! |---|---|
//! | `job` | Writes the inputs, runs the program for each stream and window, and loads its output |
//! | `command_line`, `shell` | Turns `run` or `shell` into a program and its arguments |
//! | `program`, `log_tail` | Watches one run, and copies what it prints to the job's log |
//! | `process_group` | Stops the program, and all that it started, when the job ends early |

mod command_line;
mod job;
mod log_tail;
mod process_group;
mod program;
mod shell;

use std::collections::BTreeMap;
use std::path::PathBuf;

use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_handler::{
    Description, Handler, JobContext, OneOrMany, ProjectError, Setup, resolve_path,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::command_line::{CommandLine, Placeholder};
use crate::tables::{self, IncrementalOptions, OptionError, PullSource};

/// Runs any program.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Command")]
pub(crate) struct CommandOptions {
    /// A program and its arguments, run without a shell. An argument may hold `{input:DATASET}`,
    /// `{output}`, `{stream}`, `{from}` or `{to}`.
    run: Option<OneOrMany<String>>,
    /// A shell script, in place of `run`. A failure anywhere in it fails the job.
    shell: Option<String>,
    /// Environment variables to add for the program.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The folder to run in. The default is the project's folder.
    folder: Option<PathBuf>,
    /// Files that the program depends on, such as its script. The node runs again if one changes.
    #[serde(default)]
    files: OneOrMany<PathBuf>,
    /// Loads the table that the program prints, or writes to `{output}`, as the node's dataset.
    #[serde(default)]
    #[schemars(schema_with = "tables::command_output_schema")]
    output: Option<tables::RowOptions>,
    /// Runs the program once for each of these names. A stream that fails does not stop the others.
    streams: Option<Vec<String>>,
    /// Runs the program for one window of time after another, given as `{from}` and `{to}`.
    incremental: Option<IncrementalOptions>,
}

/// The handler of a `command` node.
pub(crate) struct Command {
    command_line: CommandLine,
    /// The words of `run`, or the script of `shell`, before any placeholder is filled in.
    written_words: Vec<String>,
    env: BTreeMap<String, String>,
    /// The program's working directory.
    folder: PathBuf,
    /// A digest of the content of the option `files`.
    files_digest: Digest,
    pull_source: PullSource,
}

impl Handler for Command {
    fn describe(&self) -> Description {
        let mut description = Description::new();
        for dataset in self.command_line.inputs() {
            description = description.reads(dataset);
        }
        let description = description
            .reads_all_inputs()
            .with_logic(self.files_digest.clone());
        self.pull_source.describe(description)
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        job::run(self, job)
    }
}

impl Command {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: CommandOptions = setup.options()?;
        if let Some(output) = &options.output {
            validate_output(setup, output)?;
        }
        let pull_source = PullSource::new(
            options.output,
            options.streams,
            options.incremental,
            setup.zone(),
            job::table_name,
        )
        .map_err(|error| project_error(setup, &error))?;

        for name in options.env.keys() {
            if name.is_empty() || name.contains('=') {
                let message = format!("`{name}` cannot name a variable: it is empty or has a `=`");
                return Err(setup.error("env", message));
            }
        }

        let run_words = options.run.iter().flat_map(|words| &words.0);
        let written_words = run_words.chain(&options.shell).cloned().collect();
        let command_line = match (options.run, options.shell) {
            (Some(words), None) => {
                CommandLine::parse(&words.0, |placeholder| can_fill(&pull_source, placeholder))
                    .map_err(|error| setup.error("run", error))?
            }
            (None, Some(script)) => CommandLine::Shell(script),
            _ => {
                let message =
                    "a command needs either `run`, with a program and its arguments, or `shell`";
                return Err(setup.error("run", message));
            }
        };

        let folder = setup.path(options.folder.unwrap_or_default());
        Ok(Self {
            command_line,
            written_words,
            env: options.env,
            folder: resolve_path(&folder.join(".")),
            files_digest: digest_files(setup, &options.files.0)?,
            pull_source,
        })
    }

    /// Returns a digest of the program and of what it is given. A project variable counts by its
    /// name, since its value may be a credential that gets renewed.
    fn request_digest(&self, job: &JobContext) -> Digest {
        let mut parts = Vec::new();
        for word in &self.written_words {
            parts.push(job.env().redact(word));
        }
        for (name, value) in &self.env {
            parts.push(job.env().redact(name));
            parts.push(job.env().redact(value));
        }
        parts.push(self.files_digest.as_str().to_owned());
        Digest::from_parts(parts)
    }
}

fn validate_output(setup: &Setup<'_>, output: &tables::RowOptions) -> Result<(), ProjectError> {
    if output.file.is_some() {
        let message = "an output has no `file`: the program prints it, or writes it to `{output}`";
        return Err(setup.error("output", message));
    }
    output
        .allow_only("an output", &["key", "sheet"])
        .map_err(|error| project_error(setup, &error))
}

/// Locates an error in the project file. A command has its table's options under `output`.
fn project_error(setup: &Setup<'_>, error: &OptionError) -> ProjectError {
    match error.option() {
        option @ ("streams" | "incremental") => setup.error(option, error),
        _ => setup.error("output", error),
    }
}

/// Returns whether the node has the option that gives a placeholder its value.
fn can_fill(pull_source: &PullSource, placeholder: Placeholder) -> bool {
    match placeholder {
        Placeholder::Output => pull_source.spec.is_some(),
        Placeholder::Stream => pull_source.streams.is_some(),
        Placeholder::From | Placeholder::To => pull_source.incremental.is_some(),
    }
}

fn digest_files(setup: &Setup<'_>, files: &[PathBuf]) -> Result<Digest, ProjectError> {
    let mut contents = Vec::new();
    for file in files {
        let path = setup.path(file);
        let content = setup
            .read(&path)
            .map_err(|error| setup.error("files", format!("{}: {error}", path.display())))?;
        contents.push(content);
    }
    Ok(Digest::from_parts(contents))
}

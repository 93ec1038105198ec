//! Runs any program, with its inputs as files, and may take its output as the node's dataset.

mod group;
mod job;
mod line;
mod program;
mod shell;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use line::Line;
use plimsoll_contract::{Digest, JobError, Outcome};
use plimsoll_runtime::{
    Description, Handler, JobContext, OneOrMany, ProjectError, Setup, async_trait, resolve,
};
use serde::Deserialize;

use crate::tables::{self, IncrementalOptions, Turns};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    run: Option<OneOrMany<String>>,
    shell: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    folder: Option<PathBuf>,
    #[serde(default)]
    files: OneOrMany<PathBuf>,
    output: Option<tables::Options>,
    streams: Option<Vec<String>>,
    incremental: Option<IncrementalOptions>,
}

pub(crate) struct Command {
    line: Line,
    /// The words of `run`, or the script.
    written: Vec<String>,
    env: BTreeMap<String, String>,
    folder: PathBuf,
    files: Digest,
    turns: Turns,
}

impl Command {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        let refuse = |(option, cause)| {
            setup.error(
                if matches!(option, "streams" | "incremental") {
                    option
                } else {
                    "output"
                },
                cause,
            )
        };
        if options
            .output
            .as_ref()
            .is_some_and(|output| output.file.is_some())
        {
            return Err(setup.error(
                "output",
                "an output has no `file`: the program prints it, or writes it to `{output}`",
            ));
        }
        options
            .output
            .iter()
            .try_for_each(|output| output.only("an output", &["key", "sheet"]))
            .map_err(refuse)?;
        let turns = Turns::new(
            options.output,
            options.streams,
            options.incremental,
            setup.zone(),
            job::table_name,
        )
        .map_err(refuse)?;
        if let Some(name) = options
            .env
            .keys()
            .find(|name| name.is_empty() || name.contains('='))
        {
            return Err(setup.error("env", format!("`{name}` cannot name a variable")));
        }
        let has = |name: &str| match name {
            "output" => turns.layout.is_some(),
            "stream" => turns.streams.is_some(),
            _ => turns.incremental.is_some(),
        };
        let words = options.run.iter().flat_map(|words| &words.0);
        let written = words.chain(&options.shell).cloned().collect();
        let line = match (options.run, options.shell) {
            (Some(words), None) => {
                Line::program(words.0, has).map_err(|cause| setup.error("run", cause))?
            }
            (None, Some(script)) => Line::Shell(script),
            _ => {
                return Err(setup.error(
                    "run",
                    "a command needs either `run`, with a program and its arguments, or `shell`",
                ));
            }
        };
        let files = options
            .files
            .0
            .iter()
            .map(|file| setup.path(file))
            .map(|path| {
                setup
                    .read(&path)
                    .map_err(|error| setup.error("files", format!("{}: {error}", path.display())))
            });
        Ok(Self {
            line,
            written,
            env: options.env,
            folder: resolve(&setup.path(options.folder.unwrap_or_default()).join(".")),
            files: Digest::of(files.collect::<Result<Vec<_>, _>>()?),
            turns,
        })
    }

    /// Stands for the program and what it is given. The project's variables count by name, since their values
    /// may be credentials that are renewed.
    fn digest(&self, job: &JobContext) -> Digest {
        let env = self.env.iter().flat_map(|(name, value)| [name, value]);
        let texts = self.written.iter().chain(env).map(|text| job.redact(text));
        Digest::of(texts.chain([self.files.as_str().to_owned()]))
    }
}

#[async_trait]
impl Handler for Command {
    fn describe(&self) -> Description {
        let description = self
            .line
            .inputs()
            .fold(Description::new(), Description::reads);
        self.turns.describe(
            description
                .reads_all_inputs()
                .with_logic(self.files.clone()),
        )
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| job::run(&self, job)).await
    }
}

//! Runs any program, with its inputs as files, and may take its output as the node's dataset.

mod group;
mod job;
mod line;
mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use line::Line;
use plimsoll_contract::{Digest, JobError, Outcome, Period};
use plimsoll_cursor::Incremental;
use plimsoll_runtime::{
    Description, Handler, JobContext, OneOrMany, ProjectError, Setup, async_trait, resolve,
};
use serde::Deserialize;

use crate::tables::{self, Layout, Mode};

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IncrementalOptions {
    start: String,
    lag: Option<Period>,
    lookback: Option<Period>,
}

pub(crate) struct Command {
    line: Line,
    env: BTreeMap<String, String>,
    folder: PathBuf,
    files: Digest,
    output: Option<Layout>,
    streams: Option<Vec<String>>,
    incremental: Option<Incremental>,
}

impl Command {
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self, ProjectError> {
        let options: Options = setup.options()?;
        let incremental = options.incremental.map(|own| {
            let mut rule = Incremental::starting(setup.zone().start_of(&own.start)?);
            (rule.lag, rule.lookback) = (own.lag.unwrap_or(rule.lag), own.lookback.unwrap_or(rule.lookback));
            Ok::<_, String>(rule)
        });
        let incremental = incremental.transpose().map_err(|cause| setup.error("incremental", cause))?;
        let output = options.output.map(|output| {
            Layout::new(output, if incremental.is_some() { Mode::Changes } else { Mode::Snapshot })
        });
        let output = output.transpose().map_err(|(_, cause)| setup.error("output", cause))?;
        if let Some(layout) = &output {
            if layout.options.file.is_some() {
                return Err(setup.error(
                    "output",
                    "an output has no `file`: the program prints it, or writes it to `{output}`",
                ));
            }
            if incremental.is_some() && layout.mode == Mode::Snapshot {
                return Err(
                    setup.error("output", "a window of time is no snapshot: it would delete every other row")
                );
            }
        }
        if let Some(streams) = &options.streams {
            let is_name = |name: &String| !name.is_empty() && !name.contains('/');
            if streams.is_empty()
                || !streams.iter().all(is_name)
                || BTreeSet::from_iter(streams).len() < streams.len()
            {
                return Err(setup.error("streams", "list at least one stream, each once and without a `/`"));
            }
        }
        if let Some(name) = options.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(setup.error("env", format!("`{name}` cannot name a variable")));
        }
        let has = |name: &str| match name {
            "output" => output.is_some(),
            "stream" => options.streams.is_some(),
            _ => incremental.is_some(),
        };
        let line = match (options.run, options.shell) {
            (Some(words), None) => Line::program(words.0, has).map_err(|cause| setup.error("run", cause))?,
            (None, Some(script)) => Line::Shell(script),
            _ => {
                return Err(setup.error(
                    "run",
                    "a command needs either `run`, with a program and its arguments, or `shell`",
                ));
            }
        };
        let files = options.files.0.iter().map(|file| setup.path(file)).map(|path| {
            setup.read(&path).map_err(|error| setup.error("files", format!("{}: {error}", path.display())))
        });
        Ok(Self {
            line,
            env: options.env,
            folder: resolve(&setup.path(options.folder.unwrap_or_default()).join(".")),
            files: Digest::of(files.collect::<Result<Vec<_>, _>>()?),
            output,
            streams: options.streams,
            incremental,
        })
    }
}

#[async_trait]
impl Handler for Command {
    fn describe(&self) -> Description {
        let mut description = self
            .line
            .inputs()
            .fold(Description::new(), Description::reads)
            .reads_all_inputs()
            .with_logic(self.files.clone());
        if let Some(layout) = &self.output {
            description = description.makes(layout.product());
        }
        if self.streams.is_some() {
            description = description.as_source();
        }
        if self.incremental.is_some() { description.backfills() } else { description }
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| job::run(&self, job)).await
    }
}

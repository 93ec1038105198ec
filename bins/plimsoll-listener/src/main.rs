//! The `plimsoll-listener` command: a process that runs a project's listeners and no other nodes.
//!
//! Responses go to standard output, one JSON object a line, and errors go to the log.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::operations::{ListenMode, ListenerResponse, ListenerRunner};
use plimsoll::runtime::service;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long to wait before looking again when no listener was due.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

/// The exit code when a listener failed.
const EXIT_LISTENER_FAILED: u8 = 1;
/// The exit code when the process could not do its work.
const EXIT_ERROR: u8 = 2;

/// Runs a project's listeners as they fall due, and prints each response as a line of JSON.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The names of the listeners to run [default: all]
    nodes: Vec<String>,
    /// The project's folder or its project file
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: PathBuf,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
    /// Run each listener once now, and exit
    #[arg(long)]
    once: bool,
    /// Show what each listener would read, and exit
    #[arg(long, conflicts_with = "once")]
    probe: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_server = true;
    service::log_to_stderr(is_server, cli.log_json);
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock = Arc::new(Timestamp::now);

    match execute(&cli, clock) {
        Ok(exit_code) => exit_code,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(EXIT_ERROR)
        }
    }
}

fn execute(cli: &Cli, clock: Arc<dyn Clock>) -> Result<ExitCode> {
    let runner = ListenerRunner::open(&cli.project, plimsoll::registry(), clock)?;
    if cli.probe {
        return run_once(&runner, &cli.nodes, ListenMode::Probe);
    }
    if cli.once {
        return run_once(&runner, &cli.nodes, ListenMode::Execute);
    }

    loop {
        let responses = runner.run_due(&cli.nodes)?;
        print_responses(&responses)?;
        if responses.is_empty() {
            thread::sleep(IDLE_INTERVAL);
        }
        runner.refresh();
    }
}

fn run_once(runner: &ListenerRunner, names: &[String], mode: ListenMode) -> Result<ExitCode> {
    let responses = runner.run_once(names, mode)?;
    print_responses(&responses)?;
    if responses.iter().any(|response| response.outcome.is_err()) {
        return Ok(ExitCode::from(EXIT_LISTENER_FAILED));
    }
    Ok(ExitCode::SUCCESS)
}

fn print_responses(responses: &[ListenerResponse]) -> io::Result<()> {
    for response in responses {
        match &response.outcome {
            Ok(json) => writeln!(io::stdout(), "{json}")?,
            Err(error) => tracing::error!(node = response.node, "{error}"),
        }
    }
    Ok(())
}

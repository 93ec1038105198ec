#![doc = include_str!("../README.md")]

mod cli;
mod commands;
mod context;
mod host;
mod output;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use plimsoll::contract::Clock;
use plimsoll::runtime::{Registry, service};

use crate::cli::Cli;
use crate::commands::{Command, Exit};
use crate::context::Context;
use crate::output::log;

/// The exit code of a command that found violations, or whose job failed or was blocked.
const EXIT_PROBLEMS_FOUND: u8 = 1;
/// The exit code of a command that could not do its work.
const EXIT_ERROR: u8 = 2;

/// Runs the command in the process's arguments, with these handlers and this clock.
pub fn main(registry: Registry, clock: Arc<dyn Clock>) -> ExitCode {
    let cli = Cli::from_process_arguments();
    let is_server = matches!(cli.command, Command::Serve(_));
    let logs_as_json = service::log_to_stderr(is_server, cli.log_json);
    if logs_as_json {
        log::use_json(Arc::clone(&clock));
    }

    // Deeply nested shapes need more stack than the main thread has.
    let spawned = thread::Builder::new()
        .stack_size(plimsoll::shacl::STACK_BYTES)
        .spawn(move || execute(&cli, &registry, clock));
    let result = match spawned.map(thread::JoinHandle::join) {
        Ok(Ok(result)) => result,
        // The panic hook has printed the message.
        Ok(Err(_panic)) => return ExitCode::from(EXIT_ERROR),
        Err(error) => Err(error.into()),
    };

    match result {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::ProblemsFound) => ExitCode::from(EXIT_PROBLEMS_FOUND),
        Err(error) => {
            // The text of each of Plimsoll's errors includes its cause, so the chain of sources
            // would only repeat it.
            log::error(error);
            ExitCode::from(EXIT_ERROR)
        }
    }
}

fn execute(cli: &Cli, registry: &Registry, clock: Arc<dyn Clock>) -> Result<Exit> {
    // These two write from other threads, so they must not hold the lock on standard output that
    // a `Context` takes.
    match &cli.command {
        Command::Serve(args) => {
            return commands::serve::execute(args, &cli.project, registry, &clock);
        }
        Command::Child => {
            service::do_jobs(registry, &clock)?;
            return Ok(Exit::Success);
        }
        _ => {}
    }

    let [project_path] = cli.project.as_slice() else {
        bail!("only `serve` takes more than one --project");
    };
    let mut context = Context {
        project_path,
        registry,
        clock,
        format: cli.format,
        out: output::stdout(),
    };
    let exit = cli.command.execute(&mut context)?;
    context.out.flush()?;
    Ok(exit)
}

/// Compiles the program that the manual's embedding guide shows.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/embedding.md")]
struct EmbeddingGuide;

//! The `plimsoll` command.

mod output;
mod project;
mod validate;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::runtime::service::{self, Role};

use output::Format;
use project::Opened;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps a current SHACL verdict on every row of your data, and lets only checked data move downstream.
#[derive(Parser)]
#[command(
    name = "plimsoll",
    version,
    after_help = "Exit status: 0 fine; 1 results found, a job failed or a gate blocked; 2 could not do it."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The project's folder, or its file. `serve` takes several
    #[arg(long, global = true, default_value = ".", value_name = "PATH", display_order = 100)]
    project: Vec<PathBuf>,
    /// How to print results
    #[arg(long, global = true, default_value = "text", display_order = 101)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run whatever is due: load, check, gate and export
    Run(project::run::Args),
    /// Keep running: watch the sources, follow the triggers, and do the jobs
    Serve {
        /// Only queue jobs, or only do them
        #[arg(long, value_parser = ["orchestrator", "worker"], value_name = "ROLE")]
        only: Option<String>,
    },
    /// Run a node now, and then what follows from it
    Sync(project::orders::SyncArgs),
    /// Let a source do what its circuit breaker has held, and run it
    Confirm(project::orders::ConfirmArgs),
    /// Run a listener once and print its response, or show what it would read
    Listen(project::listen::Args),
    /// Load a range of the past, or build a range of partitions again
    Backfill(project::orders::BackfillArgs),
    /// Find why a node is late, or why one row has not reached it
    Why(project::why::Args),
    /// List jobs, or show one with its log
    Jobs(project::jobs::Args),
    /// Stop a job
    Cancel(project::jobs::CancelArgs),
    /// Let a node, and those below it, start no job
    Pause(project::orders::PauseArgs),
    /// Undo a pause, and reactivate the node's stopped streams
    Resume(project::orders::ResumeArgs),
    /// List a check's standing findings, for every row
    Violations(project::violations::Args),
    /// List the rows that a node's gates held back, with their reasons
    Quarantine(project::quarantine::Args),
    /// Compare a check's standing findings with a fresh validation of every row
    Verify(project::compare::Args),
    /// Show what a check's shapes, as they are now, would newly find or clear
    Preview(project::compare::Args),
    /// Take a check's standing violations as a baseline, so that gates stop only new ones
    Accept(project::accept::Args),
    /// List validation records
    Records(Box<project::records::Args>),
    /// List, queue or run the scans that validate every row of a check
    Historic(project::historic::Args),
    /// Deploy data products
    #[command(subcommand)]
    Products(project::historic::Products),
    /// Show each node's state, and each check's pass rates, sync and scan
    Status(project::status::Args),
    /// Validate RDF files or tables against SHACL shapes, without a project
    Validate(validate::Args),
    /// Print the triples that the rules in SHACL shapes infer
    Infer(validate::InferArgs),
    #[command(name = service::CHILD_COMMAND, hide = true)]
    Child,
}

/// How a command that did its work ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Fine,
    /// It found results, a job failed or a gate blocked.
    Found,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    service::log_to_stderr(matches!(cli.command, Command::Serve { .. }));
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock = Arc::new(Timestamp::now);
    let worker =
        thread::Builder::new().stack_size(plimsoll::shacl::STACK_BYTES).spawn(move || execute(cli, clock));
    match worker.map(thread::JoinHandle::join) {
        Ok(Ok(Ok(Exit::Fine))) => return ExitCode::SUCCESS,
        Ok(Ok(Ok(Exit::Found))) => return ExitCode::from(1),
        Ok(Ok(Err(error))) => output::say(format_args!("error: {error:#}")),
        Err(error) => output::say(format_args!("error: {error}")),
        // The panic has been printed.
        Ok(Err(_)) => {}
    }
    ExitCode::from(2)
}

fn execute(cli: Cli, clock: Arc<dyn Clock>) -> Result<Exit> {
    match &cli.command {
        Command::Child => return Ok(service::do_jobs(&plimsoll::registry(), &clock).map(|()| Exit::Fine)?),
        Command::Serve { only } => {
            let role = only
                .as_deref()
                .map_or(Role::Both, |role| if role == "worker" { Role::Worker } else { Role::Orchestrator });
            return Ok(
                service::serve(&cli.project, &plimsoll::registry(), &clock, role).map(|()| Exit::Fine)?
            );
        }
        _ => {}
    }
    let [project] = &cli.project[..] else { bail!("only `serve` takes more than one --project") };
    let (format, out) = (cli.format, &mut output::stdout());
    let clock = match cli.command {
        Command::Run(project::run::Args { now: Some(now), .. }) => Arc::new(move || now),
        _ => clock,
    };
    let now = clock.now();
    let opener = if matches!(cli.command, Command::Jobs(_) | Command::Cancel(_)) {
        Opened::for_jobs
    } else {
        Opened::new
    };
    let open = |formats| format.require(formats).and_then(|()| opener(project, clock));
    let exit = match &cli.command {
        Command::Run(args) => project::run::run(&open(&[])?, args, format, out),
        Command::Violations(args) => project::violations::list(&open(&[Format::Csv])?, args, format, out),
        Command::Quarantine(args) => project::quarantine::list(&open(&[Format::Csv])?, args, format, out),
        Command::Verify(args) => project::compare::verify(&open(&[])?, args, format, out),
        Command::Preview(args) => project::compare::preview(&open(&[])?, args, format, out),
        Command::Accept(args) => project::accept::accept(&open(&[])?, args, format, out),
        Command::Records(args) => project::records::list(&open(&[Format::Csv])?, args, format, out),
        Command::Historic(args) => project::historic::historic(&open(&[])?, args, format, out),
        Command::Products(args) => project::historic::products(&open(&[])?, args, format, out),
        Command::Status(args) => project::status::show(&open(&[])?, args, format, out),
        Command::Sync(args) => project::orders::sync(&open(&[])?, args, format, out),
        Command::Confirm(args) => project::orders::confirm(&open(&[])?, args, format, out),
        Command::Listen(args) => project::listen::listen(&open(&[])?, args, format, out),
        Command::Backfill(args) => project::orders::backfill(&open(&[])?, args, format, out),
        Command::Pause(args) => project::orders::pause(&open(&[])?, args, format, out),
        Command::Resume(args) => project::orders::resume(&open(&[])?, args, format, out),
        Command::Why(args) => project::why::why(&open(&[])?, args, format, out),
        Command::Jobs(args) => project::jobs::list(&open(&[])?, args, format, out),
        Command::Cancel(args) => project::jobs::cancel(&open(&[])?, args, format, out),
        Command::Serve { .. } | Command::Child => Ok(Exit::Fine),
        Command::Validate(args) => validate::validate(args, now, format, out),
        Command::Infer(args) => validate::infer(args, now, format, out),
    }?;
    out.flush()?;
    Ok(exit)
}

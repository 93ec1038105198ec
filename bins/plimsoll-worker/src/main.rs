//! The `plimsoll-worker` command: a process that does the jobs that an orchestrator has queued.
//!
//! A worker runs its jobs in child processes, which are this same program with a hidden argument.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::runtime::service::{self, Role, ServeError};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code when the process could not start or go on.
const EXIT_ERROR: u8 = 2;

/// Does the jobs that an orchestrator has queued.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// A project's folder or its project file. Repeat it for more projects
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: Vec<PathBuf>,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
    /// A worker passes this to the child processes that it starts
    #[arg(value_parser = [service::CHILD_COMMAND], hide = true)]
    child: Option<String>,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let registry = plimsoll::registry();
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock: Arc<dyn Clock> = Arc::new(Timestamp::now);
    let is_server = cli.child.is_none();
    service::log_to_stderr(is_server, cli.log_json);

    let result = if is_server {
        service::serve(&cli.project, &registry, &clock, Role::Worker)
    } else {
        service::do_jobs(&registry, &clock).map_err(ServeError::from)
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(EXIT_ERROR)
        }
    }
}

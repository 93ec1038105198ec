//! The `plimsoll-worker` command.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::runtime::service::{self, Role};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Does the jobs that an orchestrator has queued.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// A project's folder, or its file; repeat it for more accounts
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: Vec<PathBuf>,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
    /// Given by a worker to the children that it starts
    #[arg(value_parser = [service::CHILD_COMMAND], hide = true)]
    child: Option<String>,
}

fn main() -> ExitCode {
    let (cli, registry) = (Cli::parse(), plimsoll::registry());
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock: Arc<dyn Clock> = Arc::new(Timestamp::now);
    service::log_to_stderr(cli.child.is_none(), cli.log_json);
    let served = match cli.child {
        Some(_) => service::do_jobs(&registry, &clock).map_err(Into::into),
        None => service::serve(&cli.project, &registry, &clock, Role::Worker),
    };
    served
        .inspect_err(|error| tracing::error!("{error}"))
        .map_or(ExitCode::from(2), |()| ExitCode::SUCCESS)
}

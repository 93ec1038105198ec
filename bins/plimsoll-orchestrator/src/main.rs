//! The `plimsoll-orchestrator` command.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::runtime::service::{self, Role};
use plimsoll::server::{self, Listen};

/// Plans projects and queues their jobs, for workers to do.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// A project's folder, or its file; repeat it for more accounts
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: Vec<PathBuf>,
    /// Serve the console and the API here too
    #[arg(long, value_name = "ADDR")]
    listen: Option<std::net::SocketAddr>,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
}

fn main() -> ExitCode {
    let (cli, registry) = (Cli::parse(), plimsoll::registry());
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock: Arc<dyn Clock> = Arc::new(Timestamp::now);
    service::log_to_stderr(true, cli.log_json);
    let served = server::serve(
        &cli.project,
        &registry,
        &clock,
        Role::Orchestrator,
        cli.listen.map_or(Listen::Never, Listen::At),
    );
    served
        .inspect_err(|error| tracing::error!("{error}"))
        .map_or(ExitCode::from(2), |()| ExitCode::SUCCESS)
}

//! The `plimsoll-orchestrator` command: a process that queues jobs, and leaves them to workers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::runtime::service::{self, Role};
use plimsoll::server::{self, Listen};

/// The exit code when the process could not start or go on.
const EXIT_ERROR: u8 = 2;

/// Plans projects and queues their jobs, for workers to do.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// A project's folder or its project file. Repeat it for more projects
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: Vec<PathBuf>,
    /// Also serve the web console and the HTTP API, at this address
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let registry = plimsoll::registry();
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    let clock: Arc<dyn Clock> = Arc::new(Timestamp::now);
    let is_server = true;
    service::log_to_stderr(is_server, cli.log_json);

    let listen = match cli.listen {
        Some(address) => Listen::At(address),
        None => Listen::Never,
    };
    match server::serve(&cli.project, &registry, &clock, Role::Orchestrator, listen) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::from(EXIT_ERROR)
        }
    }
}

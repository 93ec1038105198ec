//! The `plimsoll-listener` command.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll::contract::{Clock, Timestamp};
use plimsoll::quality::listener;
use plimsoll::runtime::{LiveProject, Runner, service};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs a project's listeners as they fall due, and prints each response as a line of JSON.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Only these listeners
    nodes: Vec<String>,
    /// The project's folder, or its file
    #[arg(long, default_value = ".", value_name = "PATH")]
    project: PathBuf,
    /// Write each log line as a JSON object
    #[arg(long)]
    log_json: bool,
    /// Run each once, now, and exit
    #[arg(long)]
    once: bool,
    /// Show what each would read, and exit
    #[arg(long, conflicts_with = "once")]
    probe: bool,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    service::log_to_stderr(true, cli.log_json);
    #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
    listen(&cli, &(Arc::new(Timestamp::now) as _))
        .inspect_err(|error| tracing::error!("{error}"))
        .unwrap_or(ExitCode::from(2))
}

fn listen(cli: &Cli, clock: &Arc<dyn Clock>) -> Result<ExitCode> {
    let live = LiveProject::load(cli.project.clone(), plimsoll::registry())?;
    let (store, tokio) = (
        live.current().open_store(Arc::clone(clock))?,
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?,
    );
    loop {
        let (project, known) = (live.current(), listener::names(&live.current()));
        let nodes = if cli.nodes.is_empty() {
            &known
        } else {
            &cli.nodes
        };
        ensure!(
            !nodes.is_empty() && nodes.iter().all(|node| known.contains(node)),
            "name some of the project's listeners, which are [{}]",
            known.join(", ")
        );
        let responses = if cli.probe {
            Vec::from_iter(
                nodes
                    .iter()
                    .map(|node| (node.clone(), listener::probe(&project, &store, clock, node))),
            )
        } else if cli.once {
            nodes
                .iter()
                .map(|node| {
                    (
                        node.clone(),
                        tokio.block_on(listener::execute(&project, &store, clock, node)),
                    )
                })
                .collect()
        } else {
            let report = tokio.block_on(
                Runner::new(project, Arc::clone(&store), Arc::clone(clock)).step(nodes),
            )?;
            report
                .jobs
                .iter()
                .map(|job| (job.spec.node.clone(), listener::response(&*store, job)))
                .collect()
        };
        for (node, response) in &responses {
            response
                .as_ref()
                .inspect_err(|error| tracing::error!(node, "{error}"))
                .map_or(Ok(()), |own| writeln!(stdout(), "{own}"))?;
        }
        if cli.once || cli.probe {
            return Ok(u8::from(responses.iter().any(|(_, response)| response.is_err())).into());
        }
        std::thread::sleep(Duration::from_millis(if responses.is_empty() {
            500
        } else {
            0
        }));
        live.refresh();
    }
}

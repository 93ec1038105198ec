//! The command line's grammar.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use plimsoll::runtime::service;

use crate::output::Format;
use crate::{demo, init, project, validate};

/// Keeps a current SHACL verdict on every row of your data, and lets only checked data move downstream.
#[derive(Parser)]
#[command(
    name = "plimsoll",
    version,
    after_help = "Start with `plimsoll demo`, or with `plimsoll init` in a folder of data files.\n\nExit status: 0 fine; 1 results found, a job failed or a gate blocked; 2 could not do it."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The project's folder, or its file. `serve` takes several
    #[arg(
        long,
        global = true,
        default_value = ".",
        value_name = "PATH",
        display_order = 100
    )]
    pub(crate) project: Vec<PathBuf>,
    /// How to print results
    #[arg(long, global = true, default_value = "text", display_order = 101)]
    pub(crate) format: Format,
    /// Write each log line as a JSON object
    #[arg(long, global = true, display_order = 102)]
    pub(crate) log_json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write and run a small example project
    Demo(demo::Args),
    /// Write a project with starter checks, for files or a PostgreSQL database
    Init(init::Args),
    /// Check the project, its shapes and its SQL, without running anything
    Lint(project::lint::Args),
    /// Run whatever is due: load, check, gate and export
    Run(project::run::Args),
    /// Keep running: follow the sources and triggers, do the jobs, and serve the console and the API
    Serve {
        /// Only queue jobs, or only do them
        #[arg(long, value_parser = ["orchestrator", "worker"], value_name = "ROLE")]
        only: Option<String>,
        /// Where the console and the API are. Any address but loopback needs a token [default: 127.0.0.1:7566; with --only, nowhere]
        #[arg(long, value_name = "ADDR", value_parser = address)]
        listen: Option<SocketAddr>,
    },
    /// Back the store up, restore or move it, or verify it
    #[command(subcommand)]
    Store(project::store::Action),
    /// Make, list and revoke the tokens of the API
    #[command(subcommand)]
    Token(project::tokens::Action),
    /// Run a node now, and then what follows from it
    Sync(project::orders::SyncArgs),
    /// Let a source or a destination do what its circuit breaker has held, and run it
    Confirm(project::orders::ConfirmArgs),
    /// Carry a node's state over to its new name
    Rename(project::renames::RenameArgs),
    /// Remove the state of a node that has left the project, and retract its records
    Drop(project::renames::DropArgs),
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
    /// Run a `validation_type` payload of cognite-data-quality, and print its response
    Invoke(crate::invoke::Args),
    /// Show each node's state, and each check's pass rates, sync and scan
    Status(project::status::Args),
    /// Validate RDF files or tables against SHACL shapes, without a project
    Validate(validate::Args),
    /// Print the triples that the rules in SHACL shapes infer
    Infer(validate::InferArgs),
    /// Print the graph, as Mermaid or DOT
    Graph,
    /// Print the SHACL that a node's `checks` become
    Shapes(project::lint::ShapesArgs),
    /// Print the JSON Schema of the project file, for editors
    Schema,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(name = service::CHILD_COMMAND, hide = true)]
    Child,
}

/// A port alone is on loopback.
fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text
        .parse()
        .ok()
        .map(|port| SocketAddr::new(plimsoll::server::DEFAULT_ADDRESS.ip(), port));
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.min())
        .ok_or_else(|| "write an address such as 127.0.0.1:7566, or a port".into())
}

/// Each ends the help of its command.
const EXAMPLES: &str = "\
demo
demo /tmp/plant
init
init data/orders.csv data/customers.xlsx --dbt models/schema.yml
init postgres://reader@localhost/shop
lint
lint --strict
run
run --plan
serve
serve --listen 0.0.0.0:7566
serve --only worker --log-json
store backup monday.db
store restore monday.db --replace
store check
token create airflow
token create ana --operator
token revoke ana
sync orders
sync orders --only
confirm orders
rename orders shop_orders
drop old_orders
listen escalations --probe
backfill revenue --from 2026-01-01 --to 2026-01-31
why report
why report o42
jobs --status failed
jobs 17
cancel 17
pause orders
resume orders
resume tickets --stream north
violations order_quality
violations order_quality --new --format csv
quarantine clean_orders --format csv
verify order_quality
preview order_quality
accept order_quality --reason legacy --expires 2027-01-31
records --rule-id Late
records --lineage re_Order_Late_urn:late:o1
historic
historic run order_quality
invoke payload.json
products sync
status
status order_quality
validate data.ttl --shapes shapes.ttl
validate orders.csv customers.csv --shapes shapes.ttl --format json
infer data.ttl --shapes rules.ttl --iterate
graph
graph --format dot
shapes order_quality
schema
completions bash";

pub(crate) fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(|command| {
        let own = EXAMPLES
            .lines()
            .filter(|line| line.split(' ').next() == Some(command.get_name()));
        let examples = String::from_iter(own.map(|line| format!("\n  plimsoll {line}")));
        command.after_help(format!("Examples:{examples}"))
    })
}

#[test]
fn every_command_has_examples_and_they_parse() {
    for line in EXAMPLES.lines() {
        grammar()
            .try_get_matches_from(["plimsoll"].into_iter().chain(line.split(' ')))
            .unwrap();
    }
    for command in grammar().get_subcommands().filter(|own| !own.is_hide_set()) {
        assert!(
            command
                .get_after_help()
                .unwrap()
                .to_string()
                .contains("plimsoll"),
            "{}",
            command.get_name()
        );
    }
}

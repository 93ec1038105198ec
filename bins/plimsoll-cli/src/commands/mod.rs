//! The commands, each in a module of its name.
//!
//! A module has the command's `Args`, whose doc comments are its help, and an `execute` function.
//! That calls an operation of `plimsoll::operations`, and prints the result.

mod accept;
mod backfill;
mod cancel;
mod completions;
mod confirm;
mod demo;
mod drop;
mod graph;
mod historic;
mod infer;
mod init;
mod invoke;
mod jobs;
mod lint;
mod listen;
mod pause;
mod preview;
mod products;
mod quarantine;
mod records;
mod rename;
mod resume;
mod run;
mod schema;
pub(crate) mod serve;
mod shapes;
mod status;
mod store;
mod sync;
mod token;
mod validate;
mod verify;
mod violations;
mod why;

use anyhow::{Result, bail};
use plimsoll::runtime::service;

use crate::context::Context;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a small example project and run it
    Demo(demo::Args),
    /// Create a project with starter checks from data files or a PostgreSQL database
    Init(init::Args),
    /// Look for mistakes in the project, its shapes and its SQL, without running anything
    Lint(lint::Args),
    /// Run every job that is due: load, check, gate and export
    Run(run::Args),
    /// Keep running jobs as they fall due, and serve the web console and the HTTP API
    Serve(serve::Args),
    /// Back up, restore, move or check the store
    #[command(subcommand)]
    Store(store::Action),
    /// Create, list and revoke the tokens of the HTTP API
    #[command(subcommand)]
    Token(token::Action),
    /// Run a node now, and then the nodes downstream of it
    Sync(sync::Args),
    /// Allow a large deletion that a circuit breaker has held, and run the node
    Confirm(confirm::Args),
    /// Move a node's stored state to its new name
    Rename(rename::Args),
    /// Delete the stored state of a node that was removed from the project, and retract its records
    Drop(drop::Args),
    /// Run a listener once and print its response, or show what it would read
    Listen(listen::Args),
    /// Load a past range of time, or rebuild a range of partitions
    Backfill(backfill::Args),
    /// Explain why a node is late, or why one row has not reached it
    Why(why::Args),
    /// List jobs, or show one job with its log
    Jobs(jobs::Args),
    /// Stop a job
    Cancel(cancel::Args),
    /// Stop a node, and the nodes downstream of it, from starting jobs
    Pause(pause::Args),
    /// Undo a pause, and reactivate the node's stopped streams
    Resume(resume::Args),
    /// List a check's current findings
    Violations(violations::Args),
    /// List the rows that a node's gates have held back, and why
    Quarantine(quarantine::Args),
    /// Compare a check's stored findings with a fresh validation of every row
    Verify(verify::Args),
    /// Show which findings a check's edited rules would add or clear, without storing them
    Preview(preview::Args),
    /// Accept a check's current violations, so that gates stop only new ones
    Accept(accept::Args),
    /// List validation records, or show what caused one
    Records(Box<records::Args>),
    /// List, queue or run the historic scans that validate every row of a check
    Historic(historic::Args),
    /// Deploy data products
    #[command(subcommand)]
    Products(products::Action),
    /// Run a `validation_type` payload of cognite-data-quality, and print its response
    Invoke(invoke::Args),
    /// Show the state of each node, and the pass rates and progress of each check
    Status(status::Args),
    /// Validate RDF files or tables against SHACL shapes, without a project
    Validate(validate::Args),
    /// Print the triples that the rules in SHACL shapes infer
    Infer(infer::Args),
    /// Print the project's graph in Mermaid or DOT
    Graph,
    /// Print the SHACL shapes that are generated from a node's `checks`
    Shapes(shapes::Args),
    /// Print the JSON Schema of the project file, for editors
    Schema,
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Do jobs for the worker that started this process
    #[command(name = service::CHILD_COMMAND, hide = true)]
    Child,
}

/// How a command ends when it has done its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    /// It found violations or other problems, a job failed, or a gate blocked.
    ProblemsFound,
}

impl Exit {
    fn success_if(is_success: bool) -> Self {
        if is_success {
            Self::Success
        } else {
            Self::ProblemsFound
        }
    }
}

impl Command {
    /// Runs any command but `serve` and the worker's child, which need no [`Context`].
    pub(crate) fn execute(&self, context: &mut Context<'_>) -> Result<Exit> {
        if let Some(extra_formats) = self.extra_formats() {
            context.format.require_supported(extra_formats)?;
        }
        match self {
            Self::Accept(args) => accept::execute(args, context),
            Self::Backfill(args) => backfill::execute(args, context),
            Self::Cancel(args) => cancel::execute(args, context),
            Self::Completions(args) => completions::execute(args, context),
            Self::Confirm(args) => confirm::execute(args, context),
            Self::Demo(args) => demo::execute(args, context),
            Self::Drop(args) => drop::execute(args, context),
            Self::Graph => graph::execute(context),
            Self::Historic(args) => historic::execute(args, context),
            Self::Infer(args) => infer::execute(args, context),
            Self::Init(args) => init::execute(args, context),
            Self::Invoke(args) => invoke::execute(args, context),
            Self::Jobs(args) => jobs::execute(args, context),
            Self::Lint(args) => lint::execute(args, context),
            Self::Listen(args) => listen::execute(args, context),
            Self::Pause(args) => pause::execute(args, context),
            Self::Preview(args) => preview::execute(args, context),
            Self::Products(action) => products::execute(action, context),
            Self::Quarantine(args) => quarantine::execute(args, context),
            Self::Records(args) => records::execute(args, context),
            Self::Rename(args) => rename::execute(args, context),
            Self::Resume(args) => resume::execute(args, context),
            Self::Run(args) => run::execute(args, context),
            Self::Schema => schema::execute(context),
            Self::Shapes(args) => shapes::execute(args, context),
            Self::Status(args) => status::execute(args, context),
            Self::Store(action) => store::execute(action, context),
            Self::Sync(args) => sync::execute(args, context),
            Self::Token(action) => token::execute(action, context),
            Self::Validate(args) => validate::execute(args, context),
            Self::Verify(args) => verify::execute(args, context),
            Self::Violations(args) => violations::execute(args, context),
            Self::Why(args) => why::execute(args, context),
            Self::Serve(_) | Self::Child => bail!("this command must be started without a context"),
        }
    }

    /// Returns the formats that the command has besides text and JSON, or `None` if it ignores
    /// `--format`.
    fn extra_formats(&self) -> Option<&'static [Format]> {
        match self {
            Self::Schema | Self::Completions(_) => None,
            Self::Violations(_) | Self::Quarantine(_) | Self::Records(_) => Some(&[Format::Csv]),
            Self::Validate(_) => Some(&[Format::Turtle, Format::Junit]),
            Self::Infer(_) => Some(&[Format::Ntriples, Format::Turtle]),
            Self::Graph => Some(&[Format::Mermaid, Format::Dot]),
            Self::Shapes(_) => Some(&[Format::Turtle]),
            _ => Some(&[]),
        }
    }
}

#![doc = include_str!("../README.md")]

mod command;
mod demo;
mod init;
mod invoke;
mod output;
mod project;
mod validate;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail};
use clap::FromArgMatches;
use command::{Cli, Command};
use output::Format;
use plimsoll::contract::Clock;
use plimsoll::runtime::Registry;
use plimsoll::runtime::service::{self, Role};
use plimsoll::server::Listen;
use project::Opened;

/// How a command that did its work ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Fine,
    /// It found results, a job failed or a gate blocked.
    Found,
}

/// Carries out the process's command line, with these handlers and this clock.
pub fn main(registry: Registry, clock: Arc<dyn Clock>) -> ExitCode {
    let cli = Cli::from_arg_matches(&command::grammar().get_matches())
        .unwrap_or_else(|error| error.exit());
    if service::log_to_stderr(matches!(cli.command, Command::Serve { .. }), cli.log_json) {
        output::say_json(Arc::clone(&clock));
    }
    let worker = thread::Builder::new()
        .stack_size(plimsoll::shacl::STACK_BYTES)
        .spawn(move || execute(cli, &registry, clock));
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

fn execute(cli: Cli, registry: &Registry, clock: Arc<dyn Clock>) -> Result<Exit> {
    match &cli.command {
        Command::Child => return Ok(service::do_jobs(registry, &clock).map(|()| Exit::Fine)?),
        Command::Serve { only, listen } => {
            let role = only.as_deref().map_or(Role::Both, |role| {
                if role == "worker" {
                    Role::Worker
                } else {
                    Role::Orchestrator
                }
            });
            let listen = listen.map_or(
                if only.is_some() {
                    Listen::Never
                } else {
                    Listen::Loopback
                },
                Listen::At,
            );
            return Ok(
                plimsoll::server::serve(&cli.project, registry, &clock, role, listen)
                    .map(|()| Exit::Fine)?,
            );
        }
        _ => {}
    }
    let [project] = &cli.project[..] else {
        bail!("only `serve` takes more than one --project")
    };
    let (format, out) = (cli.format, &mut output::stdout());
    let clock = match cli.command {
        Command::Run(project::run::Args { now: Some(now), .. }) => Arc::new(move || now),
        _ => clock,
    };
    let now = clock.now();
    let opener = if matches!(
        cli.command,
        Command::Jobs(_) | Command::Cancel(_) | Command::Token(_)
    ) {
        Opened::for_jobs
    } else if matches!(
        cli.command,
        Command::Run(project::run::Args { plan: false, .. }) | Command::Products(_)
    ) {
        Opened::refreshed
    } else {
        Opened::new
    };
    let open = |formats| {
        format
            .require(formats)
            .and_then(|()| opener(project, registry, Arc::clone(&clock)))
    };
    let exit = match &cli.command {
        Command::Demo(args) => format
            .require(&[])
            .and_then(|()| demo::run(args, registry, &clock, format, out)),
        Command::Init(args) => format
            .require(&[])
            .and_then(|()| init::init(args, project, registry, format, out)),
        Command::Lint(args) => format
            .require(&[])
            .and_then(|()| project::lint::lint(open(&[]), args, format, out)),
        Command::Shapes(args) => {
            project::lint::shapes(&open(&[Format::Turtle])?, args, format, out)
        }
        Command::Invoke(args) => format
            .require(&[])
            .and_then(|()| invoke::invoke(args, project, registry, &clock, out)),
        Command::Graph => {
            project::graph::draw(&open(&[Format::Mermaid, Format::Dot])?, format, out)
        }
        Command::Schema => Ok(out
            .write_all(include_bytes!("../plimsoll.schema.json"))
            .map(|()| Exit::Fine)?),
        Command::Completions { shell } => {
            clap_complete::generate(*shell, &mut command::grammar(), "plimsoll", out);
            Ok(Exit::Fine)
        }
        Command::Run(args) => project::run::run(&open(&[])?, args, format, out),
        Command::Violations(args) => {
            project::violations::list(&open(&[Format::Csv])?, args, format, out)
        }
        Command::Quarantine(args) => {
            project::quarantine::list(&open(&[Format::Csv])?, args, format, out)
        }
        Command::Verify(args) => project::compare::verify(&open(&[])?, args, format, out),
        Command::Preview(args) => project::compare::preview(&open(&[])?, args, format, out),
        Command::Accept(args) => project::accept::accept(&open(&[])?, args, format, out),
        Command::Records(args) => project::records::list(&open(&[Format::Csv])?, args, format, out),
        Command::Historic(args) => project::historic::historic(&open(&[])?, args, format, out),
        Command::Products(args) => project::historic::products(&open(&[])?, args, format, out),
        Command::Status(args) => project::status::show(&open(&[])?, args, format, out),
        Command::Sync(args) => project::orders::sync(&open(&[])?, args, format, out),
        Command::Confirm(args) => project::orders::confirm(&open(&[])?, args, format, out),
        Command::Rename(args) => project::renames::rename(&open(&[])?, args, format, out),
        Command::Drop(args) => project::renames::drop_node(&open(&[])?, args, format, out),
        Command::Listen(args) => project::listen::listen(&open(&[])?, args, format, out),
        Command::Backfill(args) => project::orders::backfill(&open(&[])?, args, format, out),
        Command::Pause(args) => project::orders::pause(&open(&[])?, args, format, out),
        Command::Resume(args) => project::orders::resume(&open(&[])?, args, format, out),
        Command::Why(args) => project::why::why(&open(&[])?, args, format, out),
        Command::Jobs(args) => project::jobs::list(&open(&[])?, args, format, out),
        Command::Cancel(args) => project::jobs::cancel(&open(&[])?, args, format, out),
        Command::Store(action) => project::store::manage(&open(&[])?, action, format, out),
        Command::Token(action) => project::tokens::manage(&open(&[])?, action, format, out),
        Command::Serve { .. } | Command::Child => Ok(Exit::Fine),
        Command::Validate(args) => validate::validate(args, now, format, out),
        Command::Infer(args) => validate::infer(args, now, format, out),
    }?;
    out.flush()?;
    Ok(exit)
}

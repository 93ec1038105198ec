//! `plimsoll completions`: prints the completion script for a shell.

use anyhow::Result;
use clap_complete::Shell;

use super::Exit;
use crate::cli;
use crate::context::Context;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell that the script is for
    shell: Shell,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let mut definition = cli::definition();
    clap_complete::generate(args.shell, &mut definition, "plimsoll", &mut context.out);
    Ok(Exit::Success)
}

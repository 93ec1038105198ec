//! The top level of the command line: the options that every command takes, and the examples at
//! the end of each command's help.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::output::Format;

const AFTER_HELP: &str = "\
Start with `plimsoll demo`, or with `plimsoll init` in a folder of data files.

Exit status:
  0  The command succeeded
  1  It found violations, a job failed, or a gate blocked
  2  It could not do its work";

/// One example a line, without the leading `plimsoll`. The first word names the command.
const EXAMPLES: &str = include_str!("examples.txt");

/// Keeps a current SHACL verdict on every row of your data, and lets only checked data move
/// downstream.
#[derive(Parser)]
#[command(name = "plimsoll", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The project's folder or its project file. With `serve`, repeat it to serve several
    #[arg(
        long,
        global = true,
        default_value = ".",
        value_name = "PATH",
        display_order = 100
    )]
    pub(crate) project: Vec<PathBuf>,
    /// The format in which to print results
    #[arg(long, global = true, default_value = "text", display_order = 101)]
    pub(crate) format: Format,
    /// Write each log line as a JSON object
    #[arg(long, global = true, display_order = 102)]
    pub(crate) log_json: bool,
}

impl Cli {
    /// Parses the process's arguments. It exits if they are wrong, or ask for help.
    pub(crate) fn from_process_arguments() -> Self {
        let matches = definition().get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

/// Returns the definition of the command line, with each command's examples in its help.
pub(crate) fn definition() -> clap::Command {
    Cli::command().mut_subcommands(add_examples)
}

fn add_examples(command: clap::Command) -> clap::Command {
    let mut help = String::from("Examples:");
    for example in EXAMPLES.lines() {
        if example.split(' ').next() == Some(command.get_name()) {
            help += &format!("\n  plimsoll {example}");
        }
    }
    command.after_help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses() {
        for example in EXAMPLES.lines() {
            let line = format!("plimsoll {example}");
            definition().try_get_matches_from(line.split(' ')).unwrap();
        }
    }

    #[test]
    fn every_visible_command_has_an_example() {
        for command in definition().get_subcommands() {
            if command.is_hide_set() {
                continue;
            }
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("plimsoll"), "{}", command.get_name());
        }
    }
}

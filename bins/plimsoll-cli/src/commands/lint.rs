//! `plimsoll lint`: looks for mistakes in a project without running it.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use plimsoll::operations::{LintLevel, LintReport, lint};

use super::Exit;
use crate::context::Context;
use crate::host::Terminal;
use crate::output::text::{counted, printable};
use crate::output::{Output, write_sorted_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit with status 1 on a warning, as on an error
    #[arg(long)]
    strict: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let clock = Arc::clone(&context.clock);
    let host = Arc::new(Terminal);
    let report = lint(context.project_path, context.registry, clock, host)?;

    if context.wants_json() {
        write_sorted_json(&mut context.out, &report)?;
    } else {
        write_text(&report, &mut context.out)?;
    }

    let passes = if args.strict {
        report.problems.is_empty()
    } else {
        report.count(LintLevel::Error) == 0
    };
    Ok(Exit::success_if(passes))
}

fn write_text(report: &LintReport, out: &mut Output) -> io::Result<()> {
    for problem in &report.problems {
        write!(out, "{}: ", problem.level)?;
        if let Some(node) = &problem.node {
            write!(out, "{node}: ")?;
        }
        writeln!(out, "{}", printable(&problem.message))?;
    }
    let errors = counted(report.count(LintLevel::Error) as u64, "error");
    let warnings = counted(report.count(LintLevel::Warning) as u64, "warning");
    writeln!(out, "{errors}, {warnings}.")
}

//! `plimsoll init`: writes a first project for some data.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use plimsoll::operations::init::{InitOptions, InitReport, write_project};

use super::Exit;
use crate::context::Context;
use crate::host::Terminal;
use crate::output::{Output, Table, text, write_sorted_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The data files, folders or postgres:// URLs to read [default: the project's folder]
    data: Vec<String>,
    /// A dbt schema.yml whose tests become checks. Repeat it for more files [default: the one in
    /// the project's folder]
    #[arg(long, value_name = "FILE")]
    dbt: Vec<PathBuf>,
    /// Replace the project file if it exists
    #[arg(long)]
    force: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let options = InitOptions {
        data: args.data.clone(),
        dbt_files: args.dbt.clone(),
        overwrite: args.force,
    };
    let report = write_project(context.project_path, &options, context.registry, &Terminal)?;

    if context.wants_json() {
        write_sorted_json(&mut context.out, &report)?;
    } else {
        write_text(&report, &mut context.out)?;
    }
    Ok(Exit::Success)
}

fn write_text(report: &InitReport, out: &mut Output) -> io::Result<()> {
    let mut table = Table::new(out, &["source", "rows seen", "key", "references"]);
    for source in &report.sources {
        let key = if source.key.is_empty() {
            "its line".to_owned()
        } else {
            source.key.join(", ")
        };
        let rows = text::number(source.rows as u64);
        table.row(&[&source.node, &rows, &key, &source.references.join(", ")])?;
    }
    table.finish()?;

    writeln!(
        out,
        "\nWrote {}, with starter checks. Next: plimsoll run",
        report.file
    )
}

//! `plimsoll demo`: writes an example project, and runs it twice.
//!
//! The first run checks every row. Then a late work order is added, so the second run shows that
//! only a change is checked, and that a row waits until the data that it joins is complete.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use plimsoll::contract::Control;
use plimsoll::operations::{FinishedRun, Workspace};

use super::Exit;
use super::run::{RunExtent, print_run, write_job_table};
use crate::context::Context;
use crate::output::Output;
use crate::output::text::printable;

/// Pairs the name of a file in `demo/` with its content.
macro_rules! demo_file {
    ($name:literal) => {
        ($name, include_str!(concat!("../../demo/", $name)))
    };
}

const FILES: [(&str, &str); 6] = [
    demo_file!("plimsoll.yaml"),
    demo_file!("assets.csv"),
    demo_file!("work_orders.csv"),
    demo_file!("timesheets.csv"),
    demo_file!("overdue.ttl"),
    demo_file!("escalate.ttl"),
];

const LATE_ORDER: &str = "W7,V-201,done,2025-03-05,2025-03-12,2025-03-07,150.00";

const NEXT_STEPS: &str = concat!(
    "  plimsoll violations order_quality    # the gate: why W3 and W5 were held back\n",
    "  plimsoll records --lineage re_escalations_Escalate_order:W2\n",
    "                                       # the rule chain: why W2 was escalated\n",
    "  plimsoll why billing W7              # completeness: why W7 is not billed yet\n",
    "  plimsoll sync timesheets             # let the timesheets catch up, and it is\n",
    "\n",
    "Then change P-110 to P-101 in work_orders.csv and `plimsoll run`: ",
    "one row is checked again, and one day rebuilt.\n",
    "For your own data, run `plimsoll init` beside it.",
);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write the project to. It must be new or empty
    #[arg(default_value = "plimsoll-demo")]
    folder: PathBuf,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let folder_name = printable(&args.folder.display().to_string());
    write_project(&args.folder, &folder_name)?;

    let workspace = context.open_at(&args.folder)?;
    let first_run = run_from_scratch(&workspace)?;
    add_late_order(&args.folder)?;
    let second_run = workspace.run()?;

    let went_as_planned = first_run.report().is_success() && second_run.report().is_success();
    if context.wants_json() || !went_as_planned {
        let both_runs = second_run.preceded_by(first_run);
        return print_run(&both_runs, RunExtent::WholeProject, context);
    }
    write_tour(&folder_name, &first_run, &second_run, &mut context.out)?;
    Ok(Exit::Success)
}

fn write_project(folder: &Path, folder_name: &str) -> Result<()> {
    let name_folder = |error: io::Error| anyhow!("{folder_name}: {error}");
    fs::create_dir_all(folder).map_err(name_folder)?;
    if fs::read_dir(folder)?.next().is_some() {
        bail!("{folder_name} is not empty; remove it, or name another folder");
    }
    for (name, content) in FILES {
        fs::write(folder.join(name), content).map_err(name_folder)?;
    }
    Ok(())
}

/// Runs every node. The timesheets are loaded last, so that they are complete for every order so
/// far.
fn run_from_scratch(workspace: &Workspace) -> Result<FinishedRun> {
    let orders_run = workspace.run_only(&["labour".into()])?;
    let store = workspace.store()?;
    store.control("timesheets", &Control::Request)?;
    Ok(workspace.run()?.preceded_by(orders_run))
}

fn add_late_order(folder: &Path) -> io::Result<()> {
    let path = folder.join("work_orders.csv");
    let mut file = File::options().append(true).open(path)?;
    writeln!(file, "{LATE_ORDER}")
}

fn write_tour(
    folder_name: &str,
    first_run: &FinishedRun,
    second_run: &FinishedRun,
    out: &mut Output,
) -> io::Result<()> {
    writeln!(
        out,
        "A plant's assets, work orders and timesheets are in {folder_name}. The first run checks \
         every row:\n"
    )?;
    write_job_table(first_run, out)?;

    writeln!(
        out,
        "\nA late order, W7, arrives. Only that row is checked, and only its day is rebuilt:\n"
    )?;
    write_job_table(second_run, out)?;

    writeln!(out, "\nThe exports are in out/. Try these next:\n")?;
    if folder_name.contains(' ') {
        writeln!(out, "  cd \"{folder_name}\"")?;
    } else {
        writeln!(out, "  cd {folder_name}")?;
    }
    writeln!(out, "{NEXT_STEPS}")
}

//! `demo`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use plimsoll::contract::{Clock, Control};
use plimsoll::runtime::Registry;

use crate::Exit;
use crate::output::{Format, Out, printable};
use crate::project::{Opened, run};

const FILES: [(&str, &str); 6] = [
    ("plimsoll.yaml", include_str!("../demo/plimsoll.yaml")),
    ("assets.csv", include_str!("../demo/assets.csv")),
    ("work_orders.csv", include_str!("../demo/work_orders.csv")),
    ("timesheets.csv", include_str!("../demo/timesheets.csv")),
    ("overdue.ttl", include_str!("../demo/overdue.ttl")),
    ("escalate.ttl", include_str!("../demo/escalate.ttl")),
];
const LATE_ORDER: &str = "W7,V-201,done,2025-03-05,2025-03-12,2025-03-07,150.00";
const NEXT: &str = "  plimsoll violations order_quality    # the gate: why W3 and W5 were held back
  plimsoll records --lineage re_escalations_Escalate_order:W2
                                       # the rule chain: why W2 was escalated
  plimsoll why billing W7              # completeness: why W7 is not billed yet
  plimsoll sync timesheets             # let the timesheets catch up, and it is

Then change P-110 to P-101 in work_orders.csv and `plimsoll run`: one row is checked again, and one day rebuilt.
For your own data, run `plimsoll init` beside it.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write it. It must be new or empty
    #[arg(default_value = "plimsoll-demo")]
    folder: PathBuf,
}

pub(crate) fn run(
    args: &Args,
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let (folder, shown) = (&args.folder, printable(&args.folder.display().to_string()));
    fs::create_dir_all(folder).with_context(|| shown.clone())?;
    ensure!(
        fs::read_dir(folder)?.next().is_none(),
        "{shown} is not empty; remove it, or name another folder"
    );
    FILES
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))
        .with_context(|| shown.clone())?;
    let opened = Opened::new(folder, registry, Arc::clone(clock))?;
    // The timesheets are loaded last, so that they are complete for every order so far.
    let orders = run::execute(&opened, opened.runner()?.only_for(&["labour".into()]))?;
    opened.store()?.control("timesheets", &Control::Request)?;
    let first = run::execute(&opened, opened.runner()?)?.after(orders);
    writeln!(
        fs::File::options()
            .append(true)
            .open(folder.join("work_orders.csv"))?,
        "{LATE_ORDER}"
    )?;
    let second = run::execute(&opened, opened.runner()?)?;
    if format == Format::Json || !first.report.is_fine() || !second.report.is_fine() {
        return run::report(&second.after(first), run::Extent::Project, format, out);
    }
    writeln!(
        out,
        "A plant's assets, work orders and timesheets are in {shown}. The first run checks every row:\n"
    )?;
    run::tabulate(&first, out)?;
    writeln!(
        out,
        "\nA late order, W7, arrives. Only that row is checked, and only its day is rebuilt:\n"
    )?;
    run::tabulate(&second, out)?;
    writeln!(
        out,
        "\nThe exports are in out/. Try these next:\n\n  cd {}\n{NEXT}",
        if shown.contains(' ') {
            format!("\"{shown}\"")
        } else {
            shown
        }
    )?;
    Ok(Exit::Fine)
}

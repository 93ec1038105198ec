//! Python environments for the programs that Plimsoll is compared with.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

/// Makes a virtual environment with these requirements, unless `folder` already has one.
pub(crate) fn ensure_environment(folder: &Path, requirements: &Path) -> Result<()> {
    let wanted = fs::read(requirements).with_context(|| requirements.display().to_string())?;
    let record = folder.join("requirements.txt");
    if fs::read(&record).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }

    process::run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    let mut pip = Command::new(folder.join("bin/pip"));
    pip.args(["install", "--quiet", "--requirement"]);
    process::run(pip.arg(requirements))?;
    Ok(fs::write(record, wanted)?)
}

//! Times a whole process, under GNU `time` for its peak memory and `timeout` for its limit.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail};

pub(crate) struct Measured {
    pub(crate) seconds: f64,
    pub(crate) megabytes: f64,
    pub(crate) stdout: String,
    /// Whether it ran past the limit. The other figures are then those at that point.
    pub(crate) stopped: bool,
}

///  An exit status above `highest_status` is an error.
pub(crate) fn measure(
    command: &[OsString],
    limit_seconds: u32,
    highest_status: i32,
) -> Result<Measured> {
    const TIMED_OUT: i32 = 124;
    let folder = tempfile::tempdir()?;
    let [memory, stdout] = ["memory", "stdout"].map(|name| folder.path().join(name));
    let mut timed = Command::new("time");
    timed
        .args(["--quiet", "--format=%M", "--output"])
        .arg(&memory)
        .args(["timeout", &limit_seconds.to_string()])
        .args(command);
    let start = Instant::now();
    let output = timed
        .stdout(File::create(&stdout)?)
        .output()
        .context("cannot start GNU time; is it installed?")?;
    let seconds = start.elapsed().as_secs_f64();
    match output.status.code() {
        Some(status) if status <= highest_status || status == TIMED_OUT => {}
        _ => bail!(
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
                .lines()
                .last()
                .unwrap_or_default()
        ),
    }
    let megabytes = fs::read_to_string(memory)?.trim().parse::<f64>()? * 1024.0 / 1e6;
    Ok(Measured {
        seconds,
        megabytes,
        stdout: fs::read_to_string(stdout)?,
        stopped: output.status.code() == Some(TIMED_OUT),
    })
}

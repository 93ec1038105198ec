//! `invoke`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use plimsoll::cdf::InvokeError;
use plimsoll::contract::Clock;
use plimsoll::runtime::{LiveProject, Registry, decode};
use serde_json::{Value, json};

use crate::Exit;
use crate::output::{self, Out, say};

const MAX_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The payload, in JSON, or - for standard input
    file: PathBuf,
}

fn read(file: &Path) -> Result<Value> {
    let (named, mut bytes) = (|| file.display().to_string(), Vec::new());
    let reader: Box<dyn Read> = if file == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(file).with_context(named)?)
    };
    let size = reader
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_context(named)?;
    ensure!(
        size as u64 <= MAX_BYTES,
        "{}: a payload has at most {} MiB",
        named(),
        MAX_BYTES >> 20
    );
    serde_json::from_str(&decode(file, &bytes)?).with_context(named)
}

/// It prints a response whatever happens.
pub(crate) fn invoke(
    args: &Args,
    project: &Path,
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    out: &mut Out,
) -> Result<Exit> {
    let answer = read(&args.file).and_then(|payload| {
        Ok(plimsoll::cdf::invoke(
            &payload,
            &LiveProject::load(project, registry.clone())?,
            clock,
        )?)
    });
    let error = match answer {
        Ok(response) => {
            return output::json(out, &response).map(|()| {
                if response["status"] == "failed" {
                    Exit::Found
                } else {
                    Exit::Fine
                }
            });
        }
        Err(error) => error,
    };
    output::json(
        out,
        &json!({ "status": "error", "conforms": false, "error": format!("{error:#}") }),
    )?;
    std::io::Write::flush(out)?;
    if !matches!(error.downcast_ref(), Some(InvokeError::Failed(_))) {
        return Err(error);
    }
    say(format_args!("error: {error}"));
    Ok(Exit::Found)
}

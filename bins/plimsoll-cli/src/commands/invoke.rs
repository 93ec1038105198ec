//! `plimsoll invoke`: runs a *payload*, which is a JSON request in the form that the package
//! `cognite-data-quality` defines.
//!
//! The callers of that package expect a JSON response in every case, so an error is printed as a
//! response too, whatever the format.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use plimsoll::cdf::InvokeError;
use plimsoll::handler::decode_text;
use plimsoll::runtime::LiveProject;
use serde_json::{Value, json};

use super::Exit;
use crate::context::Context;
use crate::output::{log, write_json};

const MAX_PAYLOAD_MIB: u64 = 256;
const MAX_PAYLOAD_BYTES: u64 = MAX_PAYLOAD_MIB * 1024 * 1024;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The JSON file with the payload, or - for standard input
    file: PathBuf,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let error = match invoke(&args.file, context) {
        Ok(response) => {
            write_json(&mut context.out, &response)?;
            return Ok(Exit::success_if(response["status"] != "failed"));
        }
        Err(error) => error,
    };

    let response = json!({ "status": "error", "conforms": false, "error": error.to_string() });
    write_json(&mut context.out, &response)?;
    context.out.flush()?;

    let is_failed_job = matches!(error.downcast_ref(), Some(InvokeError::Failed(_)));
    if !is_failed_job {
        return Err(error);
    }
    log::error(error);
    Ok(Exit::ProblemsFound)
}

fn invoke(payload_path: &Path, context: &Context<'_>) -> Result<Value> {
    let payload = read_payload(payload_path)?;
    let project = LiveProject::load(context.project_path, context.registry.clone())?;
    Ok(plimsoll::cdf::invoke(&payload, &project, &context.clock)?)
}

fn read_payload(path: &Path) -> Result<Value> {
    let name = path.display();
    // One byte past the limit shows that the payload is too large.
    let bytes =
        read_at_most(path, MAX_PAYLOAD_BYTES + 1).map_err(|error| anyhow!("{name}: {error}"))?;
    if bytes.len() as u64 > MAX_PAYLOAD_BYTES {
        bail!("{name}: a payload has at most {MAX_PAYLOAD_MIB} MiB");
    }
    let text = decode_text(path, &bytes)?;
    serde_json::from_str(&text).map_err(|error| anyhow!("{name}: {error}"))
}

fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! `plimsoll schema`: prints the JSON Schema of the project file.

use std::io::Write;

use anyhow::Result;

use super::Exit;
use crate::context::Context;

const PROJECT_SCHEMA: &[u8] = include_bytes!("../../plimsoll.schema.json");

pub(super) fn execute(context: &mut Context<'_>) -> Result<Exit> {
    context.out.write_all(PROJECT_SCHEMA)?;
    Ok(Exit::Success)
}

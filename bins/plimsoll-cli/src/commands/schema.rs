//! `plimsoll schema`: prints the JSON Schema of the project file.

use std::io::Write;

use anyhow::Result;
use plimsoll::runtime::project_schema;

use super::Exit;
use crate::context::Context;

pub(super) fn execute(context: &mut Context<'_>) -> Result<Exit> {
    let schema = project_schema(context.registry);
    writeln!(context.out, "{schema:#}")?;
    Ok(Exit::Success)
}

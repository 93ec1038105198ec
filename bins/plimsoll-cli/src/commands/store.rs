//! `plimsoll store`: backs up, restores and checks the whole store, with all of its accounts.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use plimsoll::operations::TokenNotice;
use plimsoll::store::CopyMode;
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::text::{counted, printable};
use crate::output::{log, write_json};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Copy the store, as of one moment, into a new file. Servers can keep running
    Backup {
        /// The file to create. It is a SQLite store
        file: PathBuf,
    },
    /// Fill the store from a backup or another store. This also moves SQLite to PostgreSQL
    Restore {
        /// The backup file, or the postgres:// URL of the other store
        from: String,
        /// Replace the data in the store. Its tokens and its memory of what was sent are kept, and
        /// running jobs commit nothing
        #[arg(long)]
        replace: bool,
    },
    /// Read every row of the store, and report anything that is inconsistent
    Check,
}

pub(super) fn execute(action: &Action, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    match action {
        Action::Backup { file } => print_copied(workspace.back_up_store(file)?, context),
        Action::Restore { from, replace } => {
            let mode = if *replace {
                CopyMode::Replace
            } else {
                CopyMode::IntoEmpty
            };
            let restored = workspace.restore_store(from, mode)?;
            for notice in &restored.token_notices {
                log::info(describe_token_notice(notice));
            }
            print_copied(restored.row_count, context)
        }
        Action::Check => print_faults(&workspace.check_store()?, context),
    }
}

fn describe_token_notice(notice: &TokenNotice) -> String {
    match notice {
        TokenNotice::NotRestored(name) => format!(
            "the token `{}` was not restored, since this store did not have it",
            printable(name)
        ),
        TokenNotice::Copied(name) => format!(
            "the token `{}` came with the copy; revoke it if it should not work",
            printable(name)
        ),
    }
}

fn print_copied(row_count: u64, context: &mut Context<'_>) -> Result<Exit> {
    if context.wants_json() {
        write_json(&mut context.out, &json!({ "rows": row_count }))?;
    } else {
        writeln!(context.out, "Copied, with {}.", counted(row_count, "row"))?;
    }
    Ok(Exit::Success)
}

fn print_faults(faults: &[String], context: &mut Context<'_>) -> Result<Exit> {
    if context.wants_json() {
        write_json(&mut context.out, &json!({ "faults": faults }))?;
    } else {
        for fault in faults {
            writeln!(context.out, "{}", printable(fault))?;
        }
        writeln!(context.out, "{}.", counted(faults.len() as u64, "fault"))?;
    }
    Ok(Exit::success_if(faults.is_empty()))
}

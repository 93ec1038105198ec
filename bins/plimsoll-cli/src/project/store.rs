//! `store`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll::contract::Control;
use plimsoll::runtime::Home;
use plimsoll::store::StoreError;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted, printable};

/// Each is about the whole store, with all of its accounts.
#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Copy it, as of one moment, into a new file. Servers may go on
    Backup {
        /// The file, which is a SQLite store
        file: PathBuf,
    },
    /// Make it a copy of a backup or of another store. That also moves one from SQLite to PostgreSQL
    Restore {
        /// A file, or a postgres:// URL
        from: String,
        /// Drop what it has. Servers may go on, and their running jobs are done again
        #[arg(long)]
        replace: bool,
    },
    /// Verify its invariants, reading every row
    Check,
}

pub(crate) fn manage(opened: &Opened, action: &Action, format: Format, out: &mut Out) -> Result<Exit> {
    let (own, open) = (opened.project.store(), |home: &Home| home.open("", Arc::clone(&opened.clock)));
    let existing = |home: &Home| {
        ensure!(home.has_store()?, "there is no store there");
        Ok(open(home)?)
    };
    let entities = match action {
        Action::Check => return report(&existing(own)?.audit()?, format, out),
        Action::Backup { file } => {
            ensure!(!file.exists(), "{} is there already; name a new file", file.display());
            // Only a whole backup ever has the name.
            let folder = file.parent().filter(|own| !own.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let draft = tempfile::tempdir_in(folder).with_context(|| folder.display().to_string())?;
            let path = draft.path().join("draft");
            let entities = open(&Home::File(path.clone()))?.copy_from(&existing(own)?, false)?;
            ensure!(
                !draft.path().join("draft-wal").exists(),
                "the backup could not be finished; is the disk full?"
            );
            #[cfg(unix)]
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            std::fs::rename(path, file).with_context(|| file.display().to_string())?;
            entities
        }
        Action::Restore { from, replace } => {
            let source = Home::parse(from, Path::new("")).map_err(|cause| anyhow!(cause))?;
            ensure!(
                source.identity() != own.identity(),
                "that is the project's own store; set `store` to where the copy is to go"
            );
            let (scratch, mut opened_source) = (tempfile::tempdir()?, existing(&source));
            // SQLite must write beside a file to read it, which a backup's folder may not allow.
            if let (Err(_), Home::File(path)) = (&opened_source, &source)
                && path.is_file()
                && !PathBuf::from(format!("{}-wal", path.display())).exists()
            {
                let copy = scratch.path().join("backup");
                std::io::copy(&mut File::open(path)?, &mut File::create(&copy)?)?;
                opened_source = existing(&Home::File(copy)).or(opened_source);
            }
            let source = opened_source?;
            ensure!(!source.is_empty()?, "that store is empty");
            let entities = match open(own)?.copy_from(&source, *replace) {
                Err(error @ StoreError::NotEmpty(_)) => bail!("{error}; --replace drops what it has"),
                copied => copied?,
            };
            let (project, store) = (&opened.project, opened.store()?);
            for node in project.dag().nodes().iter().filter(|node| project.target(&node.name).is_some()) {
                if store.control(&node.name, &Control::Resend)?.last_success.is_some()
                    && node.trigger.follows_upstream()
                {
                    store.control(&node.name, &Control::Request)?;
                }
            }
            entities
        }
    };
    if format == Format::Json {
        output::json(out, &json!({ "rows": entities }))?
    } else {
        writeln!(out, "Copied, with {}.", counted(entities, "row"))?
    }
    Ok(Exit::Fine)
}

fn report(faults: &[String], format: Format, out: &mut Out) -> Result<Exit> {
    if format == Format::Json {
        output::json(out, &json!({ "faults": faults }))?;
    } else {
        faults.iter().try_for_each(|fault| writeln!(out, "{}", printable(fault)))?;
        writeln!(out, "{}.", counted(faults.len() as u64, "fault"))?;
    }
    Ok(if faults.is_empty() { Exit::Fine } else { Exit::Found })
}

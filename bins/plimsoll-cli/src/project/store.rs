//! `store`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll::contract::Control;
use plimsoll::runtime::Home;
use plimsoll::store::StoreError;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted, printable, say};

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
        /// Drop what it has. Servers may go on, but their running jobs commit nothing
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
            let home = Home::parse(&file.to_string_lossy(), Path::new(""));
            ensure!(
                matches!(home, Ok(Home::File(_))),
                "a backup is a file; to fill a database, set `store` to it and restore"
            );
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
            if let Home::File(path) = &source {
                ensure!(!is_cut_off(path), "{} is cut off, or is no store", path.display());
            }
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
            let faults = source.audit()?;
            faults.iter().for_each(|fault| say(format_args!("warning: {}", printable(fault))));
            ensure!(
                faults.is_empty() || !replace,
                "that store has {}, so it replaces nothing; to save what it has, restore it into a new store",
                counted(faults.len() as u64, "fault")
            );
            let entities = match open(own).and_then(|own| own.copy_from(&source, *replace)) {
                Err(error @ StoreError::NotEmpty(_)) => bail!("{error}; --replace drops what it has"),
                Err(error @ StoreError::Database(_)) => {
                    bail!("{error}; if the project's store is damaged, move it aside first")
                }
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

/// SQLite misses whole pages, but reads the rest of a part of one as zeros.
fn is_cut_off(path: &Path) -> bool {
    let (Ok(mut file), mut header) = (File::open(path), [0; 18]) else { return false };
    let (len, is_read) = (file.metadata().map_or(0, |own| own.len()), file.read_exact(&mut header).is_ok());
    !is_read || !len.is_multiple_of(u16::from_be_bytes([header[16], header[17]]).into())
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

//! `store`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll::contract::Control;
use plimsoll::runtime::Home;
use plimsoll::server::tokens;
use plimsoll::store::{SqlStore, StoreError, create_private_folder};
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
        /// Drop what it has, but for its tokens and its memory of what was sent. Running jobs commit nothing
        #[arg(long)]
        replace: bool,
    },
    /// Verify its invariants, reading every row
    Check,
}

pub(crate) fn manage(
    opened: &Opened,
    action: &Action,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let store = opened.project.store();
    let entities = match action {
        Action::Check => return report(&open_existing(opened, store, "")?.audit()?, format, out),
        Action::Backup { file } => {
            let home = Home::parse(&file.to_string_lossy(), Path::new(""));
            ensure!(
                matches!(home, Ok(Home::File(_))),
                "a backup is a file; to fill a database, set `store` to it and restore"
            );
            ensure!(
                !file.exists(),
                "{} is there already; name a new file",
                file.display()
            );
            // Only a whole backup ever has the name.
            let folder = file
                .parent()
                .filter(|own| !own.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            let draft =
                tempfile::tempdir_in(folder).with_context(|| folder.display().to_string())?;
            let path = draft.path().join("draft");
            let source = open_existing(opened, store, "")?;
            let entities = Home::File(path.clone())
                .open("", Arc::clone(&opened.clock))?
                .copy_from(&source, false)?;
            ensure!(
                !draft.path().join("draft-wal").exists(),
                "the backup could not be finished; is the disk full?"
            );
            std::fs::rename(path, file).with_context(|| file.display().to_string())?;
            entities
        }
        Action::Restore { from, replace } => restore(opened, from, *replace)?,
    };
    if format == Format::Json {
        output::json(out, &json!({ "rows": entities }))?
    } else {
        writeln!(out, "Copied, with {}.", counted(entities, "row"))?
    }
    Ok(Exit::Fine)
}

fn open_existing(opened: &Opened, home: &Home, account: &str) -> Result<SqlStore> {
    ensure!(home.has_store()?, "there is no store there");
    Ok(home.open(account, Arc::clone(&opened.clock))?)
}

/// Returns how many rows it has copied.
fn restore(opened: &Opened, from: &str, replace: bool) -> Result<u64> {
    let project = &opened.project;
    let home = Home::parse(from, Path::new("")).map_err(|cause| anyhow!(cause))?;
    ensure!(
        home.identity() != project.store().identity(),
        "that is the project's own store; set `store` to where the copy is to go"
    );
    let scratch = tempfile::tempdir()?;
    let source = open_source(opened, &home, scratch.path())?;
    ensure!(!source.is_empty()?, "that store is empty");
    let faults = source.audit()?;
    faults
        .iter()
        .for_each(|fault| say(format_args!("warning: {}", printable(fault))));
    ensure!(
        faults.is_empty() || !replace,
        "that store has {}, so it replaces nothing; to save what it has, restore it into a new store",
        counted(faults.len() as u64, "fault")
    );

    let unusable = |error| match error {
        StoreError::NotEmpty(_) => anyhow!("{error}; --replace drops what it has"),
        StoreError::Database(_) => {
            anyhow!("{error}; if the project's store is damaged, move it aside first")
        }
        _ => error.into(),
    };
    let target = project
        .store()
        .open("", Arc::clone(&opened.clock))
        .map_err(unusable)?;
    let was_empty = target.is_empty().map_err(unusable)?;
    let entities = target.copy_from(&source, replace).map_err(unusable)?;

    let store = opened.store()?;
    for node in project
        .dag()
        .nodes()
        .iter()
        .filter(|node| project.target(&node.name).is_some())
    {
        let has_succeeded = store
            .control(&node.name, &Control::Resend)?
            .last_success
            .is_some();
        if has_succeeded && node.trigger.follows_upstream() {
            store.control(&node.name, &Control::Request)?;
        }
    }
    let valid = tokens::list(&*store)?;
    for token in tokens::list(&source)? {
        let name = printable(&token.name);
        if !valid.contains(&token) {
            say(format_args!(
                "the token `{name}` was not restored, since this store did not have it"
            ));
        } else if was_empty {
            say(format_args!(
                "the token `{name}` came with the copy; revoke it if it should not work"
            ));
        }
    }
    Ok(entities)
}

/// Opens the store that is to be copied. A backup is read from a copy in `scratch` if reading would change
/// it.
fn open_source(opened: &Opened, home: &Home, scratch: &Path) -> Result<SqlStore> {
    let open = |home: &Home| open_existing(opened, home, opened.project.account());
    let Home::File(path) = home else {
        return open(home);
    };
    ensure!(
        !is_cut_off(path),
        "{} is cut off, or is no store",
        path.display()
    );
    let is_whole_in_one_file =
        path.is_file() && !PathBuf::from(format!("{}-wal", path.display())).exists();
    if !is_whole_in_one_file {
        return open(home);
    }
    let open_copy = || {
        let folder = scratch.join("private");
        create_private_folder(&folder)?;
        let copy = folder.join("backup");
        std::io::copy(&mut File::open(path)?, &mut File::create(&copy)?)?;
        open(&Home::File(copy))
    };
    // Opening it would upgrade it, and the release that made it could then no longer go back to it.
    if SqlStore::has_older_format(path) {
        return open_copy().with_context(|| path.display().to_string());
    }
    // SQLite must write beside a file to read it, which a backup's folder may not allow.
    open(home).or_else(|error| open_copy().map_err(|_| error))
}

/// SQLite misses whole pages, but reads the rest of a part of one as zeros.
fn is_cut_off(path: &Path) -> bool {
    let (Ok(mut file), mut header) = (File::open(path), [0; 18]) else {
        return false;
    };
    let (len, is_read) = (
        file.metadata().map_or(0, |own| own.len()),
        file.read_exact(&mut header).is_ok(),
    );
    !is_read || !len.is_multiple_of(u16::from_be_bytes([header[16], header[17]]).into())
}

fn report(faults: &[String], format: Format, out: &mut Out) -> Result<Exit> {
    if format == Format::Json {
        output::json(out, &json!({ "faults": faults }))?;
    } else {
        faults
            .iter()
            .try_for_each(|fault| writeln!(out, "{}", printable(fault)))?;
        writeln!(out, "{}.", counted(faults.len() as u64, "fault"))?;
    }
    Ok(if faults.is_empty() {
        Exit::Fine
    } else {
        Exit::Found
    })
}

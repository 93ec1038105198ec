//! Keeps a store's files from other users. Its rows may come from files and databases that they cannot read.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// The folder beside a project file that holds nothing but Plimsoll's state.
const STATE_FOLDER: &str = ".plimsoll";

/// Whose permissions to take away.
#[derive(Clone, Copy)]
pub(crate) enum Outsiders {
    /// Those of the file's group, and of everyone else.
    AllButOwner,
    /// Those of everyone else. An owner may share a store with a group on purpose.
    AllButGroup,
}

/// Makes a folder and its missing parents, which only their owner may enter. One that exists stays as it is.
///
/// # Errors
/// If it cannot be made.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Makes an empty database file and its folder, if they are missing. SQLite gives its log the file's
/// permissions.
pub(crate) fn create_database(path: &Path) -> io::Result<()> {
    // Closing a file drops all of the process's locks on it, so no other thread may have it open by then.
    static CREATING: Mutex<()> = Mutex::new(());

    path.parent().map_or(Ok(()), create_private_folder)?;
    let _creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Closes a database, what lies beside it, and its folder unless that may hold the user's files too.
pub(crate) fn close_database(path: &Path, outsiders: Outsiders) -> io::Result<()> {
    let file = path.canonicalize()?;
    for suffix in ["", "-wal", "-shm", "-scratch"] {
        let mut name = file.clone().into_os_string();
        name.push(suffix);
        close(Path::new(&name), outsiders)?;
    }
    match path.parent() {
        Some(folder) if folder.ends_with(STATE_FOLDER) => close(folder, outsiders),
        _ => Ok(()),
    }
}

#[cfg(unix)]
fn close(path: &Path, outsiders: Outsiders) -> io::Result<()> {
    use std::io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    use std::os::unix::fs::PermissionsExt;

    let forbidden = match outsiders {
        Outsiders::AllButOwner => 0o077,
        Outsiders::AllButGroup => 0o007,
    };
    let closed = path
        .metadata()
        .and_then(|metadata| match metadata.permissions().mode() {
            mode if mode & forbidden == 0 => Ok(()),
            mode => std::fs::set_permissions(path, PermissionsExt::from_mode(mode & !forbidden)),
        });
    match closed {
        // Only a file's owner can change its permissions, and some file systems have none.
        Err(error)
            if matches!(
                error.kind(),
                NotFound | PermissionDenied | ReadOnlyFilesystem | Unsupported
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// A file inherits the access list of its folder.
#[cfg(not(unix))]
fn close(_: &Path, _: Outsiders) -> io::Result<()> {
    Ok(())
}

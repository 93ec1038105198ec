//! Keeps a store's files private, since its rows may come from files and databases that other users
//! of the machine cannot read.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::Mutex;

use crate::mutex::lock;

/// The folder beside a project file that holds nothing but Plimsoll's state.
const STATE_FOLDER: &str = ".plimsoll";

/// What follows a database's path in the paths of its file, its write-ahead log, the log's index
/// and the jobs' scratch folder.
const DATABASE_SUFFIXES: [&str; 4] = ["", "-wal", "-shm", "-scratch"];

/// Who may keep the access that they have to a store's files.
#[derive(Clone, Copy)]
pub(crate) enum Audience {
    Owner,
    /// An owner may share a store with a group on purpose.
    OwnerAndGroup,
}

/// Creates a folder and its missing parents, so that only their owner may enter them. A folder that
/// exists keeps its permissions.
///
/// # Errors
/// Fails if a folder cannot be created.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Creates an empty, private database file and its folder, unless they exist. SQLite gives the same
/// permissions to the write-ahead log.
pub(crate) fn create_database_file(path: &Path) -> io::Result<()> {
    // Closing a file frees all of the process's locks on it. So no other thread may get to open the
    // new file in SQLite before this one has closed it.
    static CREATING: Mutex<()> = Mutex::new(());

    if let Some(folder) = path.parent() {
        create_private_folder(folder)?;
    }

    let _creating = lock(&CREATING);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Takes access to a database and the files beside it away from everyone but `audience`.
///
/// Its folder is restricted only if it is the state folder, since any other may hold the user's
/// files too.
pub(crate) fn restrict_database(path: &Path, audience: Audience) -> io::Result<()> {
    let database = path.canonicalize()?;
    for suffix in DATABASE_SUFFIXES {
        let mut file = database.clone().into_os_string();
        file.push(suffix);
        restrict(Path::new(&file), audience)?;
    }

    match path.parent() {
        Some(folder) if folder.ends_with(STATE_FOLDER) => restrict(folder, audience),
        _ => Ok(()),
    }
}

/// Restricts a file or folder, if it exists and its permissions can be changed.
#[cfg(unix)]
fn restrict(path: &Path, audience: Audience) -> io::Result<()> {
    use std::io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem, Unsupported};

    let forbidden_bits = match audience {
        Audience::Owner => 0o077,
        Audience::OwnerAndGroup => 0o007,
    };
    let Err(error) = clear_mode_bits(path, forbidden_bits) else {
        return Ok(());
    };
    match error.kind() {
        // Only a file's owner can change its permissions, and some file systems have none.
        NotFound | PermissionDenied | ReadOnlyFilesystem | Unsupported => Ok(()),
        _ => Err(error),
    }
}

#[cfg(unix)]
fn clear_mode_bits(path: &Path, bits: u32) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let mode = path.metadata()?.permissions().mode();
    if mode & bits == 0 {
        return Ok(());
    }
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode & !bits))
}

/// Does nothing, since a file inherits the access list of its folder.
#[cfg(not(unix))]
fn restrict(_path: &Path, _audience: Audience) -> io::Result<()> {
    Ok(())
}

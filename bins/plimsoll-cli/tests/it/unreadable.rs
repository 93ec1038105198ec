//! Files and folders that Plimsoll's user may not read.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::project;

const NOBODY: u32 = 65534;

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Permissions do not bind the superuser, who therefore runs the project as another user.
fn run_unprivileged(binary: &Path, folder: &Path) -> Output {
    let mut command = Command::new(binary);
    if folder.metadata().unwrap().uid() == 0 {
        command
            .uid(NOBODY)
            .gid(NOBODY)
            .env("HOME", folder)
            .env("TMPDIR", folder);
    }
    command.current_dir(folder).arg("run").output().unwrap()
}

#[test]
fn a_folder_or_a_file_that_cannot_be_read_fails_the_job() {
    // The build's folder may be closed to other users.
    let tools = tempfile::tempdir().unwrap();
    set_mode(tools.path(), 0o755);
    let built = env!("CARGO_BIN_EXE_plimsoll");
    let binary = tools.path().join("plimsoll");
    if fs::hard_link(built, &binary).is_err() {
        // A file that this process had written could be busy in another test's child.
        let copied = Command::new("cp").arg(built).arg(&binary).status().unwrap();
        assert!(copied.success());
    }
    for pattern in ["in/*/orders.csv", "in/*/*.csv", "in/**/orders.csv"] {
        let nodes = format!(
            "rows: {{ source: {{ file: '{pattern}', key: id }} }}
             out: {{ destination: {{ dataset: rows, file: out.csv }} }}"
        );
        let project = project("", &nodes);
        let folder = project.path();
        set_mode(folder, 0o777);
        for region in ["north", "south"] {
            fs::create_dir_all(folder.join("in").join(region)).unwrap();
            fs::write(
                folder.join(format!("in/{region}/orders.csv")),
                format!("id\n{region}\n"),
            )
            .unwrap();
        }
        for (name, mode) in [
            ("in/south", 0o000),
            ("in/south", 0o444),
            ("in/south/orders.csv", 0o000),
        ] {
            let allowed = run_unprivileged(&binary, folder);
            assert!(allowed.status.success(), "{allowed:?}");
            set_mode(&folder.join(name), mode);
            let denied = run_unprivileged(&binary, folder);
            set_mode(&folder.join(name), 0o755);
            assert_eq!(denied.status.code(), Some(1), "{denied:?}");
            assert!(
                String::from_utf8_lossy(&denied.stderr).contains("in/south"),
                "{denied:?}"
            );
            assert_eq!(
                fs::read_to_string(folder.join("out.csv")).unwrap(),
                "id\nnorth\nsouth\n"
            );
        }
    }
}

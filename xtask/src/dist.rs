//! The archive of a release.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::succeed;

/// Builds it, and proves it by running `demo` from where it is unpacked.
pub(crate) fn run() -> Result<()> {
    let (plimsoll, root) = (
        crate::build_plimsoll()?,
        Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
    );
    let (name, staged, elsewhere) = (
        format!("plimsoll-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION")),
        tempfile::tempdir()?,
        tempfile::tempdir()?,
    );
    let (folder, archive) = (
        staged.path().join(&name),
        crate::target_folder()?.join(format!("dist/{name}.tar.gz")),
    );
    fs::create_dir_all(folder.join("completions"))?;
    fs::create_dir_all(archive.with_file_name(""))?;
    let files = [
        "README.md",
        "ARCHITECTURE.md",
        "CHANGELOG.md",
        "LICENSE-APACHE",
        "LICENSE-MIT",
        "docs",
        "bins/plimsoll-cli/plimsoll.schema.json",
    ];
    succeed(
        Command::new("cp")
            .arg("-R")
            .args(files.map(|file| root.join(file)))
            .arg(&plimsoll)
            .arg(&folder),
    )?;
    for shell in ["bash", "zsh", "fish"] {
        succeed(
            Command::new(&plimsoll)
                .args(["completions", shell])
                .stdout(fs::File::create(
                    folder.join(format!("completions/plimsoll.{shell}")),
                )?),
        )?;
    }
    succeed(
        Command::new("tar")
            .arg("-czf")
            .arg(&archive)
            .arg(&name)
            .current_dir(&staged),
    )?;

    succeed(
        Command::new("tar")
            .arg("-xzf")
            .arg(&archive)
            .current_dir(&elsewhere),
    )?;
    let demo = Command::new(elsewhere.path().join(name).join("plimsoll"))
        .arg("demo")
        .current_dir(&elsewhere)
        .output()?;
    ensure!(
        demo.status.success(),
        "the demo fails from the archive: {}",
        String::from_utf8_lossy(&demo.stderr)
    );
    println!("{}", archive.display());
    Ok(())
}

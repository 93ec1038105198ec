//! The real binary, in scratch folders.
#![cfg(test)]

mod chains;
mod cognite;
mod crashes;
mod docs;
mod first_steps;
#[cfg(unix)]
mod golden;
mod orders;
mod partitions;
#[cfg(feature = "postgres-tests")]
mod postgres;
mod project;
mod renames;
mod reports;
mod restores;
mod secrets;
mod servers;
mod stores;
#[cfg(unix)]
mod unreadable;
mod validate;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }

    /// The given fields of each item of a list, as text.
    fn fields(&self, list: &str, fields: &[&str]) -> Vec<String> {
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        self.json()[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| {
                fields
                    .iter()
                    .map(|&field| text(&item[field]))
                    .collect::<Vec<_>>()
                    .join(" ")
            })
            .collect()
    }
}

fn command(folder: &Path, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command
        .current_dir(folder)
        .args(args.split_whitespace())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn pipe(folder: &Path, args: &str, input: &[u8]) -> Ran {
    let mut child = command(folder, args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran {
        status: output.status.code().unwrap(),
        out,
        err,
    }
}

fn plimsoll(folder: &Path, args: &str) -> Ran {
    pipe(folder, args, b"")
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

/// A copy of an example project, as it is before any run.
fn example(name: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(fixtures().join(name))
        .unwrap()
        .flatten()
        .filter(|file| file.path().is_file())
    {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn shop() -> tempfile::TempDir {
    example("shop")
}

/// A project of these nodes, each on a line of its own. `header` has any other top-level keys.
fn project(header: &str, nodes: &str) -> tempfile::TempDir {
    let (folder, nodes) = (
        tempfile::tempdir().unwrap(),
        String::from_iter(nodes.lines().map(|line| format!("  {}\n", line.trim()))),
    );
    fs::write(
        folder.path().join("plimsoll.yaml"),
        format!("name: t\n{header}\nnodes:\n{nodes}"),
    )
    .unwrap();
    folder
}

fn edit(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from));
    fs::write(path, text.replace(from, to)).unwrap();
}

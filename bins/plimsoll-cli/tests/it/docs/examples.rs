//! Runs the examples of each page in a scratch folder, from top to bottom.
//!
//! A block with `title="NAME"` writes that file. A `plimsoll.yaml` with another `name` than the
//! last one starts a new folder. In a `console` block, a line that starts with `$ ` is a shell
//! command, and the lines after it are all that it prints.

use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::Page;

/// What differs from run to run: times, durations, run ids, job ids and the digests of versions.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"\d{4}-\d\d-\d\dT[\d:.]+Z",
        r"\d+\.\d s\b",
        r"_\d{10}\b",
        r"jobs \d+",
        r"version [0-9a-f]{8}",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});

#[test]
fn every_example_prints_what_the_manual_shows() {
    let command_count: usize = Page::all().iter().map(run_examples).sum();
    assert!(
        command_count > 50,
        "only {command_count} commands were found"
    );
}

/// Returns how many commands the page has.
fn run_examples(page: &Page) -> usize {
    let mut folder = tempfile::tempdir().unwrap();
    let mut project_name = None;
    let mut command_count = 0;

    for block in page.blocks() {
        if block.file == Some("plimsoll.yaml") {
            let name = block.text.lines().find(|line| line.starts_with("name:"));
            if project_name.is_some() && project_name != name {
                folder = tempfile::tempdir().unwrap();
            }
            project_name = name;
        }
        if let Some(file) = block.file {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{}\n", block.text)).unwrap();
        }
        if block.language != "console" {
            continue;
        }
        for example in format!("\n{}", block.text).split("\n$ ").skip(1) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            let printed = run_in_shell(folder.path(), command);
            assert!(
                comparable(&printed) == comparable(shown),
                "in {}, `{command}` prints:\n{printed}\nand the page shows:\n{shown}",
                page.name()
            );
            command_count += 1;
        }
    }
    command_count
}

/// Runs a command with the built `plimsoll` on the path, and returns all that it prints.
fn run_in_shell(folder: &Path, command: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_plimsoll")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command}")])
        .env("PATH", path)
        .current_dir(folder)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Masks what varies, and ignores the widths of columns. It sorts the lines, because independent
/// jobs end in any order.
fn comparable(output: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in VARYING.replace_all(output, "*").lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        lines.push(words.join(" "));
    }
    lines.retain(|line| !line.is_empty());
    lines.sort();
    lines
}

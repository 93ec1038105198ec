//! Holds the manual to the product: its examples run, its project files load, and its links work.

#[cfg(unix)]
mod examples;
mod fragments;
mod links;
mod schema;

use std::fs;
use std::path::{Path, PathBuf};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A Markdown file.
struct Page {
    path: PathBuf,
    text: String,
}

/// A fenced block of code.
struct Block<'a> {
    /// The first word after the fence, such as `yaml`.
    language: &'a str,
    /// The name in `title="NAME"`, if the block is the content of a file.
    file: Option<&'a str>,
    text: &'a str,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        Self { path, text }
    }

    /// Reads the manual, and the Markdown files in the root of the repository.
    fn all() -> Vec<Self> {
        let mut pages = Vec::new();
        for folder in [".", "docs", "docs/guides", "docs/reference"] {
            for entry in fs::read_dir(repository().join(folder)).unwrap() {
                let path = entry.unwrap().path();
                if path.extension().is_some_and(|extension| extension == "md") {
                    pages.push(Self::read(path));
                }
            }
        }
        pages
    }

    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    fn blocks(&self) -> Vec<Block<'_>> {
        let mut blocks = Vec::new();
        for fenced in self.text.split("\n```").skip(1).step_by(2) {
            let (info, text) = fenced.split_once('\n').unwrap();
            blocks.push(Block {
                language: info.split(' ').next().unwrap(),
                file: info.split('"').nth(1),
                text,
            });
        }
        blocks
    }

    /// Returns the text outside the fenced blocks.
    fn prose(&self) -> String {
        self.text.split("\n```").step_by(2).collect()
    }
}

//! The values of `--format`.

use anyhow::{Result, bail};
use clap::ValueEnum;

/// A way to print results. Every command has text and JSON, and some have more.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Text and tables for people to read
    Text,
    /// JSON for programs to read
    Json,
    /// CSV, for `violations`, `quarantine` and `records`
    Csv,
    /// Turtle: the W3C report of `validate`, or the triples of `infer` and `shapes`
    #[value(alias = "ttl")]
    Turtle,
    /// A JUnit XML report, for `validate`
    Junit,
    /// N-Triples, which is the default of `infer`
    #[value(alias = "nt")]
    Ntriples,
    /// A Mermaid flowchart, which is the default of `graph`
    Mermaid,
    /// The DOT language of Graphviz, for `graph`
    Dot,
}

impl Format {
    /// Fails unless this is text, JSON, or one of a command's `extra_formats`.
    pub(crate) fn require_supported(self, extra_formats: &[Self]) -> Result<()> {
        let supported = [&[Self::Text, Self::Json], extra_formats].concat();
        if supported.contains(&self) {
            return Ok(());
        }
        let names: Vec<String> = supported
            .iter()
            .filter_map(Self::to_possible_value)
            .map(|value| value.get_name().to_owned())
            .collect();
        bail!("the formats of this command are {}", names.join(", "))
    }
}

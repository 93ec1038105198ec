//! Results go to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use plimsoll::contract::{Clock, spreadsheet_text};
pub(crate) use plimsoll::operations::counted;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    Text,
    /// For programs
    Json,
    /// For `violations`, `quarantine` and `records`
    Csv,
    /// For `validate`, the W3C report; for `infer`, the triples
    #[value(alias = "ttl")]
    Turtle,
    /// For `validate`: a JUnit XML report
    Junit,
    /// For `infer`, whose text it is
    #[value(alias = "nt")]
    Ntriples,
    /// For `graph`, whose text it is
    Mermaid,
    /// For `graph`: Graphviz
    Dot,
}

impl Format {
    /// Every command has text and JSON.
    pub(crate) fn require(self, others: &[Format]) -> Result<()> {
        let offered = [&[Self::Text, Self::Json], others].concat();
        let names: Vec<_> = offered
            .iter()
            .filter_map(Self::to_possible_value)
            .map(|value| value.get_name().to_owned())
            .collect();
        ensure!(
            offered.contains(&self),
            "the formats of this command are {}",
            names.join(", ")
        );
        Ok(())
    }
}

/// Standard output. When its reader has gone the rest is dropped, so that the exit status still tells the verdict.
pub(crate) struct Stdout(Option<StdoutLock<'static>>);

impl Stdout {
    fn attempt(
        &mut self,
        write: impl FnOnce(&mut StdoutLock<'static>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.0.as_mut().map(write) {
            Some(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => self.0 = None,
            Some(outcome) => outcome?,
            None => {}
        }
        Ok(())
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes))
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

pub(crate) type Out = BufWriter<Stdout>;

pub(crate) fn stdout() -> Out {
    BufWriter::with_capacity(1 << 16, Stdout(Some(io::stdout().lock())))
}

/// Set if standard error is to be JSON.
static JSON_CLOCK: OnceLock<Arc<dyn Clock>> = OnceLock::new();

pub(crate) fn say_json(clock: Arc<dyn Clock>) {
    JSON_CLOCK.get_or_init(|| clock);
}

/// Writes a line to standard error, if anyone is there.
pub(crate) fn say(line: impl Display) {
    let line = line.to_string();
    let as_json = |clock: &Arc<dyn Clock>| {
        let levels = [("error: ", "ERROR"), ("warning: ", "WARN"), ("", "INFO")];
        let (message, level) = levels
            .into_iter()
            .find_map(|(start, level)| Some((line.strip_prefix(start)?, level)))
            .unwrap_or_default();
        serde_json::json!({ "timestamp": clock.now(), "level": level, "message": message })
            .to_string()
    };
    let _ = writeln!(
        io::stderr(),
        "{}",
        JSON_CLOCK.get().map_or_else(|| printable(&line), as_json)
    );
}

/// Users' text must not drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| {
        if c.is_control() {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    });
    safe
}

pub(crate) fn json(out: &mut Out, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    Ok(writeln!(out)?)
}

/// Rows in one of the formats, written as they come.
pub(crate) enum Listing<'a> {
    /// The first rows wait, to set the widths of the columns.
    Text {
        out: &'a mut Out,
        waiting: Vec<Vec<String>>,
        widths: Vec<usize>,
    },
    Csv(Box<csv::Writer<&'a mut Out>>),
    Json {
        out: &'a mut Out,
        separator: &'static str,
    },
}

impl<'a> Listing<'a> {
    /// In JSON the rows are a list under `name`.
    pub(crate) fn new(
        out: &'a mut Out,
        format: Format,
        name: &str,
        header: &[&str],
    ) -> Result<Self> {
        let mut listing = match format {
            Format::Json => {
                return Ok(write!(out, "{{\"{name}\":[").map(|()| Self::Json {
                    out,
                    separator: "\n",
                })?);
            }
            Format::Csv => Self::Csv(Box::new(csv::Writer::from_writer(out))),
            _ => Self::Text {
                out,
                waiting: Vec::new(),
                widths: Vec::new(),
            },
        };
        listing.row(header, &())?;
        Ok(listing)
    }

    pub(crate) fn row(&mut self, cells: &[&str], as_json: &impl Serialize) -> Result<()> {
        match self {
            Self::Text {
                out,
                waiting,
                widths,
            } => {
                waiting.push(cells.iter().map(|cell| printable(cell)).collect());
                if waiting.len() == 1000 {
                    write_aligned(out, waiting, widths)?;
                }
            }
            Self::Csv(writer) => {
                writer.write_record(cells.iter().map(|cell| spreadsheet_text(cell).into_owned()))?
            }
            Self::Json { out, separator } => {
                out.write_all(std::mem::replace(separator, ",\n").as_bytes())?;
                serde_json::to_writer(out, as_json)?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        Ok(match self {
            Self::Text {
                out,
                mut waiting,
                mut widths,
            } => write_aligned(out, &mut waiting, &mut widths),
            Self::Csv(mut writer) => writer.flush(),
            Self::Json { out, .. } => writeln!(out, "]}}"),
        }?)
    }
}

fn write_aligned(
    out: &mut Out,
    rows: &mut Vec<Vec<String>>,
    widths: &mut Vec<usize>,
) -> io::Result<()> {
    const WIDEST: usize = 48;
    for row in rows.iter() {
        widths.resize(widths.len().max(row.len()), 0);
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().clamp(*width, WIDEST));
    }
    for row in rows.drain(..) {
        let line: String = row
            .iter()
            .zip(&*widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

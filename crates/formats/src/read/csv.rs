//! Reads CSV and TSV, and finds the delimiter and the header for itself.

use super::header::{HEAD_ROWS, Repeats, announce};
use super::lines::{Line, Lines};
use super::split::{Split, Splitter};
use super::{Format, TableFile};
use crate::{Cells, FormatError, Malformed, Shape, Sink};

/// The delimiters to try. Of those that fit equally well, the first wins.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// How a file is delimited, and where its header is.
struct Dialect {
    delimiter: u8,
    /// Whether a space follows each delimiter.
    is_spaced: bool,
    /// The first rows that are not blank, each with its line.
    head: Vec<(u64, Cells)>,
    header_index: usize,
}

/// Tries each delimiter on the first lines, and returns the one that gives the best header.
fn detect(file: &TableFile<'_>, lines: &mut Lines<'_>) -> Result<Dialect, FormatError> {
    let mut first = Line::default();
    lines.preview(1)?.next(&mut first)?;
    let stated = match first.content().strip_prefix("sep=").map(str::as_bytes) {
        Some(&[delimiter]) if delimiter != b'"' => {
            lines.next(&mut first).map(|_| Some(delimiter))?
        }
        _ => None,
    };
    let mut delimiters = match file.delimiter.or(stated) {
        Some(delimiter) => vec![delimiter],
        None => DELIMITERS.to_vec(),
    };
    let is_tsv = file.format.or(Format::from_path(file.path)) == Some(Format::Tsv);
    delimiters.sort_by_key(|&delimiter| !(is_tsv && delimiter == b'\t'));

    let mut candidates = Vec::new();
    for delimiter in delimiters {
        for is_spaced in [false, true] {
            let head = head(Splitter {
                is_spaced,
                ..Splitter::new(lines.preview(2 * HEAD_ROWS)?, delimiter)
            })?;
            if let Some((header_index, likeness)) = file.known_names.find(&head) {
                let dialect = Dialect {
                    delimiter,
                    is_spaced,
                    head,
                    header_index,
                };
                candidates.push((likeness, dialect));
            }
        }
    }
    let best = candidates
        .into_iter()
        .rev()
        .max_by_key(|(likeness, _)| *likeness);
    best.map(|(_, dialect)| dialect)
        .ok_or_else(|| file.error("the file is empty: it has no header"))
}

pub(super) fn read<S: Sink>(file: &TableFile<'_>, sink: &mut S) -> Result<(), S::Error> {
    let mut lines = Lines::open(file)?;
    let dialect = detect(file, &mut lines)?;
    let shape = Shape::Delimited(dialect.delimiter);
    announce(&dialect.head, dialect.header_index, shape, sink)?;

    let (start, header) = &dialect.head[dialect.header_index];
    let names: Vec<&str> = header.texts().collect();
    let has_spaced_names = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
    // A delimiter at the end of the header adds no column.
    let unnamed = names.iter().rev().take_while(|name| name.trim().is_empty());
    let least = header.width() - unnamed.count();
    // Nor does one at the end of most rows. In a single row it shows that the cells have shifted.
    let below = &dialect.head[dialect.header_index + 1..];
    let wider = below.iter().filter(|(_, row)| row.width() > header.width());
    let is_padded = wider.count() * 2 > below.len();
    let is_row = |cells: &Cells| {
        cells.width() >= least
            && (header.width()..cells.width()).all(|index| is_padded && cells.text(index).is_none())
    };

    let mut splitter = Splitter {
        is_spaced: dialect.is_spaced || has_spaced_names,
        ..Splitter::new(lines, dialect.delimiter)
    };
    let mut cells = Cells::default();
    let repeats = Repeats::new(file.label, header);
    while splitter.next(&mut cells, |_| true)?.is_some() && splitter.line.number < *start {}
    while let Some(split) = splitter.next(&mut cells, |width| {
        (least..=header.width()).contains(&width)
    })? {
        let line = &splitter.line;
        let width = cells.width();
        let cause = match split {
            Split::Whole if cells.is_blank() || repeats.is_header(line.number, &cells, sink)? => {
                continue;
            }
            Split::Whole if is_row(&cells) => {
                sink.row(line.number, &mut cells)?;
                continue;
            }
            Split::Whole => format!("the header has {least} cells, and this row has {width}"),
            Split::Open => "a quote opens here and is not closed where a cell ends".into(),
            Split::Stray => "a quoted cell has text after its closing quote".into(),
            Split::Doubtful => {
                "this line may be part of a cell whose quote opens on a line above".into()
            }
            Split::Garbled => Line::GARBLED.into(),
        };
        if !line.is_ended() && (split == Split::Open || width < least) {
            let cause = format!(
                "the file ends in the middle of a row, so it is taken to be half-written: {cause}"
            );
            return Err(FormatError::at_line(file.label, line.number, cause).into());
        }
        sink.malformed(Malformed {
            line: line.number,
            cause,
            text: line.content(),
            cells: &cells,
        })?;
    }
    Ok(())
}

/// Returns the first rows that are whole and not blank, each with its line.
fn head(mut splitter: Splitter<'_>) -> Result<Vec<(u64, Cells)>, FormatError> {
    let mut rows = Vec::new();
    let mut cells = Cells::default();
    while rows.len() < HEAD_ROWS
        && let Some(split) = splitter.next(&mut cells, |_| true)?
    {
        rows.extend(
            (split == Split::Whole && !cells.is_blank())
                .then(|| (splitter.line.number, cells.clone())),
        );
    }
    Ok(rows)
}

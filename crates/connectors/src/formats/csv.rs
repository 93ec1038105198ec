//! CSV and TSV, however they were saved.

use plimsoll_contract::JobError;

use super::header::{HEAD_ROWS, Repeats, announce};
use super::lines::{Line, Lines};
use super::split::{Split, Splitter};
use super::{Cells, Format, Malformed, Shape, Sink, TableFile, at_line};

/// Of those that fit equally, the first wins.
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) fn read(file: &TableFile<'_>, sink: &mut dyn Sink) -> Result<(), JobError> {
    let (mut lines, mut first) = (Lines::open(file)?, Line::default());
    lines.preview(1)?.next(&mut first)?;
    let stated = match first.content().strip_prefix("sep=").map(str::as_bytes) {
        Some(&[delimiter]) if delimiter != b'"' => {
            lines.next(&mut first).map(|_| Some(delimiter))?
        }
        _ => None,
    };
    let mut delimiters = file
        .delimiter
        .or(stated)
        .map_or(DELIMITERS.to_vec(), |own| vec![own]);
    delimiters.sort_by_key(|&own| {
        !(own == b'\t' && file.format.or(Format::from_path(file.path)) == Some(Format::Tsv))
    });
    let mut found = Vec::new();
    for delimiter in delimiters {
        for is_spaced in [false, true] {
            let rows = head(Splitter {
                is_spaced,
                ..Splitter::new(lines.preview(2 * HEAD_ROWS)?, delimiter)
            })?;
            found.extend(
                file.expected
                    .find(&rows)
                    .map(|(place, likeness)| (likeness, delimiter, is_spaced, place, rows)),
            );
        }
    }
    let Some((_, delimiter, is_spaced, place, rows)) =
        found.into_iter().rev().max_by_key(|own| own.0)
    else {
        return Err(file.failed()("the file is empty: it has no header"));
    };
    announce(&rows, place, Shape::Delimited(delimiter), sink)?;
    let (start, header) = &rows[place];
    let is_spaced =
        is_spaced || header.width() > 1 && header.texts().skip(1).all(|name| name.starts_with(' '));
    // A delimiter at the end of the header adds no column.
    let least = header.width()
        - Vec::from_iter(header.texts())
            .iter()
            .rev()
            .take_while(|name| name.trim().is_empty())
            .count();
    // Nor does one at the end of most rows. In a single row it shows that the cells have shifted.
    let below = &rows[place + 1..];
    let is_padded = below
        .iter()
        .filter(|(_, own)| own.width() > header.width())
        .count()
        * 2
        > below.len();
    let is_row = |cells: &Cells| {
        cells.width() >= least
            && (header.width()..cells.width()).all(|at| is_padded && cells.text(at).is_none())
    };
    let (mut splitter, mut cells, repeats) = (
        Splitter {
            is_spaced,
            ..Splitter::new(lines, delimiter)
        },
        Cells::default(),
        Repeats::new(file.label, header),
    );
    while splitter.next(&mut cells, |_| true)?.is_some() && splitter.line.number < *start {}
    while let Some(split) = splitter.next(&mut cells, |width| {
        (least..=header.width()).contains(&width)
    })? {
        let (line, width) = (&splitter.line, cells.width());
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
            return Err(at_line(
                file.label,
                line.number,
                format!(
                    "the file ends in the middle of a row, so it is taken to be half-written: {cause}"
                ),
            ));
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

fn head(mut splitter: Splitter<'_>) -> Result<Vec<(u64, Cells)>, JobError> {
    let (mut rows, mut cells) = (Vec::new(), Cells::default());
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

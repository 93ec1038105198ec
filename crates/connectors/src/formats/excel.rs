//! Workbooks. A cell gives its value, not its formula or its formatting.

use std::fs::File;
use std::io::{BufReader, Seek};

use calamine::{Data, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};
use plimsoll_contract::{JobError, fold_name};
use plimsoll_runtime::suggestion;

use super::header::{HEAD_ROWS, Repeats, announce};
use super::{Cells, Form, Shape, Sink, TableFile, at_line};

type Workbook = Sheets<BufReader<File>>;
/// A row and a column, from 0.
type Position = (u32, u32);
/// Returns whether to go on.
type Take<'a> = &'a mut dyn FnMut(u64, &mut Cells) -> Result<bool, JobError>;

/// As many as a sheet can have.
const MAX_WIDTH: u32 = 1 << 14;

pub(super) fn read(file: &TableFile<'_>, sink: &mut dyn Sink) -> Result<(), JobError> {
    file.guarded(|| {
        let (mut workbook, mut found) = (open(file)?, Vec::new());
        for sheet in sheets(file, &workbook)? {
            let mut head = Vec::new();
            rows(file, &mut workbook, &sheet, &mut |line, cells| {
                head.push((line, cells.clone()));
                Ok(head.len() < HEAD_ROWS)
            })?;
            found.extend(
                file.expected
                    .find(&head)
                    .map(|(place, likeness)| (likeness.has_keys, sheet, place, head)),
            );
        }
        let has_keys = found.iter().any(|own| own.0);
        found.retain(|own| own.0 == has_keys);
        let [(_, sheet, place, head)] = &found[..] else {
            let names = Vec::from_iter(found.iter().map(|own| own.1.as_str())).join("`, `");
            return Err(file.failed()(match found.len() {
                0 => "the sheet is empty: it has no header".into(),
                _ => format!(
                    "the table could be on any of the sheets `{names}`; name one with `sheet`"
                ),
            }));
        };
        announce(head, *place, Shape::Fixed, sink)?;
        let (start, repeats) = (head[*place].0, Repeats::new(file.label, &head[*place].1));
        let empty = rows(file, &mut workbook, sheet, &mut |line, cells| {
            if line > start && !repeats.is_header(line, cells, sink)? {
                sink.row(line, cells)?;
            }
            Ok(true)
        })?;
        refuse_uncalculated(
            file,
            &mut workbook,
            sheet,
            &empty[empty.partition_point(|own| u64::from(own.0) < start)..],
        )
    })
}

/// A program that writes a workbook leaves its formulas for a spreadsheet to calculate.
fn refuse_uncalculated(
    file: &TableFile<'_>,
    workbook: &mut Workbook,
    sheet: &str,
    empty: &[Position],
) -> Result<(), JobError> {
    let (Sheets::Xlsx(workbook), [_, ..]) = (workbook, empty) else {
        return Ok(());
    };
    let mut reader = workbook
        .worksheet_cells_reader(sheet)
        .map_err(file.failed())?;
    while let Some(cell) = reader.next_formula().map_err(file.failed())? {
        let position @ (row, column) = cell.get_position();
        if !cell.get_value().is_empty() && empty.binary_search(&position).is_ok() {
            let cause = format!(
                "column {} has a formula that was never calculated; open the workbook in a spreadsheet and save it",
                u64::from(column) + 1
            );
            return Err(at_line(file.label, u64::from(row) + 1, cause));
        }
    }
    Ok(())
}

fn open(file: &TableFile<'_>) -> Result<Workbook, JobError> {
    let bytes = file.seekable()?;
    let again = || {
        bytes
            .try_clone()
            .and_then(|mut copy| copy.rewind().map(|()| BufReader::new(copy)))
            .map_err(file.failed())
    };
    let cause = match Xlsx::new(again()?) {
        Ok(workbook) if !workbook.sheet_names().is_empty() => return Ok(Sheets::Xlsx(workbook)),
        other => other
            .err()
            .map_or("it has no sheet".into(), |cause| cause.to_string()),
    };
    if let Ok(workbook) = Xls::new(again()?) {
        return Ok(Sheets::Xls(workbook));
    }
    if let Ok(workbook) = Xlsb::new(again()?) {
        return Ok(Sheets::Xlsb(workbook));
    }
    Ods::new(again()?).map(Sheets::Ods).map_err(|_| {
        file.failed()(format!(
            "it is no workbook, or is cut off or locked: {cause}"
        ))
    })
}

/// Those that the table may be on.
fn sheets(file: &TableFile<'_>, workbook: &Workbook) -> Result<Vec<String>, JobError> {
    let all = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let Some(wanted) = file.sheet else {
        return Ok(all
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.clone())
            .collect());
    };
    let names = all.map(|sheet| sheet.name.as_str());
    let found = names.clone().find(|&name| name == wanted).or_else(|| {
        names
            .clone()
            .find(|name| fold_name(name) == fold_name(wanted))
    });
    found.map(|name| vec![name.into()]).ok_or_else(|| {
        file.failed()(format!(
            "there is no sheet `{wanted}`; {}",
            suggestion(wanted, names)
        ))
    })
}

/// Those that are not blank. Returns the cells that the sheet lists without a value.
fn rows(
    file: &TableFile<'_>,
    workbook: &mut Workbook,
    sheet: &str,
    take: Take<'_>,
) -> Result<Vec<Position>, JobError> {
    let (mut current, mut cells, mut empty) = (0, Cells::default(), Vec::new());
    let mut add = |cell: Option<(Position, &Data)>| {
        if cell.is_none_or(|((row, _), _)| row != current) {
            if !cells.is_blank() && !take(u64::from(current) + 1, &mut cells)? {
                return Ok(false);
            }
            cells.clear();
        }
        if let Some(((row, column), data)) = cell {
            current = row;
            match value(data) {
                Some(_) if column >= MAX_WIDTH => return Err(file.failed()("the file is damaged")),
                Some((text, form)) => cells.set(column as usize, &text, form),
                None => empty.push((row, column)),
            }
        }
        Ok(true)
    };
    // As a range, a sheet with one cell far out would take all memory.
    if let Sheets::Xlsx(workbook) = workbook {
        let mut reader = workbook
            .worksheet_cells_reader(sheet)
            .map_err(file.failed())?;
        while let Some(cell) = reader.next_cell().map_err(file.failed())? {
            if !add(Some((
                cell.get_position(),
                &cell.get_value().clone().into(),
            )))? {
                return Ok(empty);
            }
        }
    } else {
        let range = workbook.worksheet_range(sheet).map_err(file.failed())?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, data) in range.used_cells() {
            if !add(Some(((top + row as u32, left + column as u32), data)))? {
                return Ok(empty);
            }
        }
    }
    add(None)?;
    Ok(empty)
}

fn value(data: &Data) -> Option<(String, Form)> {
    Some(match data {
        Data::Empty => return None,
        Data::String(text) => (text.clone(), Form::Written),
        Data::Float(number) => (shown(*number), Form::Exact),
        Data::DateTime(own) if own.is_duration() || own.as_f64() < 1.0 => {
            let seconds = (own.as_f64() * 86_400.0).round().abs() as u64;
            let sign = if own.as_f64() < 0.0 { "-" } else { "" };
            (
                format!(
                    "{sign}{:02}:{:02}:{:02}",
                    seconds / 3600,
                    seconds / 60 % 60,
                    seconds % 60
                ),
                Form::Exact,
            )
        }
        Data::DateTime(own) => {
            let (year, month, day, hour, minute, second, milli) = own.to_ymd_hms_milli();
            let fraction = if milli > 0 {
                format!(".{milli:03}")
            } else {
                String::new()
            };
            (
                format!(
                    "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}"
                ),
                Form::Moment,
            )
        }
        other => (other.to_string(), Form::Exact),
    })
}

/// A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3. A whole number keeps all that it has.
fn shown(number: f64) -> String {
    if number.fract() == 0.0 {
        number
    } else {
        format!("{number:.14e}").parse().unwrap_or(number)
    }
    .to_string()
}

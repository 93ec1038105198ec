use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use plimsoll_contract::JobError;
use plimsoll_runtime::InputReader;

use crate::digests::{BUFFER, about};

/// Writes what the input's gate lets through, and returns how many rows that is. `path` is for errors.
pub(crate) fn write_csv(
    input: &InputReader,
    path: &Path,
    out: &mut dyn Write,
    for_spreadsheet: bool,
    progress: impl Fn(u64),
) -> Result<u64, JobError> {
    let (places, names): (Vec<_>, Vec<_>) =
        input.schema().current_columns().map(|(place, column)| (place, column.name.as_str())).unzip();
    let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER).from_writer(out);
    let mut write = |cells: &mut dyn Iterator<Item = &str>| {
        for cell in cells {
            writer
                .write_field(if for_spreadsheet { spreadsheet_text(cell) } else { cell.into() }.as_bytes())?;
        }
        writer.write_record(None::<&[u8]>)
    };
    write(&mut names.into_iter()).map_err(about(path))?;
    let mut written = 0;
    for page in input.pages() {
        let (page, mut cells) = (page?, Vec::new());
        for entity in &page {
            cells.clear();
            cells.extend(entity.row.cells());
            let mut row = places.iter().map(|&place| cells.get(place).copied().flatten().unwrap_or_default());
            write(&mut row).map_err(about(path))?;
        }
        written += page.len() as u64;
        progress(written);
    }
    writer.flush().map(|()| written).map_err(about(path))
}

/// Text that a spreadsheet would run as a formula, with a `'` in front. Numbers and all else stay as they are.
pub fn spreadsheet_text(cell: &str) -> Cow<'_, str> {
    let is_number = || cell.parse::<f64>().is_ok_and(f64::is_finite);
    if cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number() {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

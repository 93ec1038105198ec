//! Fuzzes the readers of delimited text and JSON: lines, cells, headers, and the normalising of
//! numbers and dates. The first byte of the input chooses the settings, and the rest is the file.
#![no_main]

use plimsoll::connectors::TableRequest;
use plimsoll::contract::ColumnType;

const EXTENSIONS: [&str; 3] = [".csv", ".json", ".jsonl"];
/// The bits of the first byte that turn a setting on.
const HAS_KEY: u8 = 4;
const HAS_DATE_ORDER: u8 = 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((&settings, content)) = bytes.split_first() {
        read_table(settings, content);
    }
});

fn read_table(settings: u8, content: &[u8]) {
    let extension = EXTENSIONS[usize::from(settings) % EXTENSIONS.len()];
    let file = tempfile::NamedTempFile::with_suffix(extension).unwrap();
    std::fs::write(&file, content).unwrap();

    let mut request = TableRequest::default();
    if settings & HAS_KEY != 0 {
        request.key.push("id".into());
    }
    if settings & HAS_DATE_ORDER != 0 {
        request.date_order = Some("ymd".into());
    }
    request.columns.insert("n".into(), ColumnType::Integer);
    request.columns.insert("day".into(), ColumnType::Date);
    // An error is a fine outcome. Only a panic or a hang is a failure.
    let _ = request.read(file.path());
}

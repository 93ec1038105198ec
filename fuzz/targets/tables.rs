//! Delimited text and JSON: lines, cells, headers, and the spellings of numbers and dates.
#![no_main]

use plimsoll::connectors::TableRequest;
use plimsoll::contract::ColumnType;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, content)) = bytes.split_first() else {
        return;
    };
    let file = tempfile::Builder::new()
        .suffix([".csv", ".json", ".jsonl"][usize::from(choice % 3)])
        .tempfile()
        .unwrap();
    std::fs::write(&file, content).unwrap();
    let mut request = TableRequest::default();
    request.key.extend((choice & 4 > 0).then(|| "id".into()));
    request.date_order = (choice & 8 > 0).then(|| "ymd".into());
    request.columns.extend([
        ("n".into(), ColumnType::Integer),
        ("day".into(), ColumnType::Date),
    ]);
    drop(request.read(file.path()));
});

//! A service that runs its own loop on `plimsoll-cursor` and `plimsoll-records`.
//!
//! Once a minute it writes a record to the stream `live` for the time that has passed, and reads
//! each new record once. It keeps its cursor in the file `loop.json`.
//!
//! ```sh
//! RECORDS_URL=https://HOST/api/v1/projects/PROJECT RECORDS_TOKEN=... cargo run -p example-loop
//! ```
#![allow(clippy::print_stdout, reason = "it is for a terminal")]

use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use plimsoll_cursor::{Cursor, Incremental, decode_strict, encode};
use plimsoll_records::contract::{Record, Timestamp, Window};
use plimsoll_records::{Checkpoint, HttpRecords, Records, Selection, Source};
use serde::{Deserialize, Serialize};
use serde_json::json;

const RULE: &str = "Inspected";
const PAGE_LIMIT: u32 = 1000;
const MAX_RECORDS: usize = 10_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How far the service has come.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoopCursor {
    /// The end of the last window that has a record.
    watermark: Option<Timestamp>,
    /// How far the stream has been read.
    checkpoint: Checkpoint,
}

impl Cursor for LoopCursor {
    const KIND: &str = "example_loop";
}

fn main() -> Result<()> {
    let url = env::var("RECORDS_URL").map_err(|_| "set RECORDS_URL to a records server")?;
    let token = env::var("RECORDS_TOKEN").ok();
    let client = HttpRecords::new(&url, token.as_deref())?;
    loop {
        #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
        let now = Timestamp::now();
        let print = |record: Record| println!("{}", record.external_id);
        run_once(&client, Path::new("loop.json"), now, print)?;
        std::thread::sleep(Duration::from_secs(60));
    }
}

/// Writes the record that is due, and passes each new record to `handle`.
///
/// The cursor is saved last, so after a crash the same work is done again. That is harmless, since
/// a record that is written again has the same id.
fn run_once(
    client: &dyn Records,
    cursor_path: &Path,
    now: Timestamp,
    mut handle: impl FnMut(Record),
) -> Result<()> {
    let mut cursor = match load(cursor_path)? {
        Some(cursor) => cursor,
        None => LoopCursor {
            watermark: None,
            checkpoint: Checkpoint::sync("1d-ago".parse()?),
        },
    };
    let stream = Source::new("live", "dataQuality", "RuleEngineResult");

    let rule = Incremental::starting("2026-01-01T00:00Z".parse()?);
    if let Some(window) = rule.window(cursor.watermark, now) {
        client.write(&stream, &[inspection(&stream, window)])?;
        cursor.watermark = Some(window.to);
    }

    let mut selection = Selection::new(stream);
    selection.filter.rule_ids.push(RULE.into());
    let checkpoint = &mut cursor.checkpoint;
    let reading = checkpoint.read(client, &selection, PAGE_LIMIT, MAX_RECORDS, now)?;
    for item in reading.items {
        handle(item.record);
    }

    save(cursor_path, &cursor)
}

fn inspection(stream: &Source, window: Window) -> Record {
    let mut record = Record::default();
    record.space = stream.space.clone();
    record.external_id = format!("inspected_{}", window.from.as_second());
    record.properties.extend([
        ("ruleId".into(), json!(RULE)),
        ("focusNode".into(), json!("urn:plant:site")),
    ]);
    record
}

/// Only a missing file is a first run. A file that cannot be decoded is an error.
fn load(path: &Path) -> Result<Option<LoopCursor>> {
    let stored = match fs::read(path) {
        Ok(bytes) => Some(serde_json::from_slice(&bytes)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    Ok(decode_strict(stored)?)
}

/// Replaces the file in one step, so that a crash cannot leave half of it.
fn save(path: &Path, cursor: &LoopCursor) -> Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, encode(cursor)?.to_string())?;
    Ok(fs::rename(draft, path)?)
}

#[test]
fn each_window_is_written_and_read_once() {
    let server = plimsoll_standin::StandIn::start().unwrap();
    let client = HttpRecords::new(&server.url(), Some(plimsoll_standin::TOKEN)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let cursor_path = folder.path().join("state");

    let mut seen = Vec::new();
    for time in [
        "2026-01-01T01:10Z",
        "2026-01-01T01:10Z",
        "2026-01-01T02:10Z",
    ] {
        let remember = |record: Record| seen.push(record.external_id);
        run_once(&client, &cursor_path, time.parse().unwrap(), remember).unwrap();
    }
    assert_eq!(seen, ["inspected_1767225600", "inspected_1767229200"]);
}

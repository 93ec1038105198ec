//! A service's own loop: it writes a record to the stream `live` for each window of time, and reads each new record once.
//!
//! ```sh
//! RECORDS_URL=https://HOST/api/v1/projects/PROJECT RECORDS_TOKEN=... cargo run -p example-loop
//! ```
#![allow(clippy::print_stdout, reason = "it is for a terminal")]

use std::error::Error;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use plimsoll_cursor::Incremental;
use plimsoll_records::contract::{Record, Timestamp};
use plimsoll_records::{Checkpoint, HttpRecords, Records, Selection, Source};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let url = env::var("RECORDS_URL").map_err(|_| "set RECORDS_URL to a records server")?;
    let client = HttpRecords::new(&url, env::var("RECORDS_TOKEN").ok().as_deref())?;
    loop {
        #[allow(clippy::disallowed_methods, reason = "main chooses the clock")]
        turn(
            &client,
            Path::new("loop.json"),
            Timestamp::now(),
            |record| println!("{}", record.external_id),
        )?;
        std::thread::sleep(Duration::from_secs(60));
    }
}

/// The state is saved last. After a crash the turn is done again, and a record that is written again is the same one.
fn turn(
    client: &dyn Records,
    state: &Path,
    now: Timestamp,
    handle: impl FnMut(Record),
) -> Result<(), Box<dyn Error>> {
    let (mut watermark, mut checkpoint): (Option<Timestamp>, Checkpoint) = match fs::read(state) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            (None, Checkpoint::sync("1d-ago".parse()?))
        }
        saved => serde_json::from_slice(&saved?)?,
    };
    let stream = Source::new("live", "dataQuality", "RuleEngineResult");
    if let Some(window) = Incremental::starting("2026-01-01T00:00Z".parse()?).window(watermark, now)
    {
        let mut record = Record::default();
        (record.space, record.external_id) = (
            stream.space.clone(),
            format!("inspected_{}", window.from.as_second()),
        );
        record.properties.extend([
            ("ruleId".into(), json!("Inspected")),
            ("focusNode".into(), json!("urn:plant:site")),
        ]);
        client.write(&stream, &[record])?;
        watermark = Some(window.to);
    }
    let mut selection = Selection::new(stream);
    selection.filter.rule_ids.push("Inspected".into());
    checkpoint
        .read(client, &selection, 1000, 10_000, now)?
        .items
        .into_iter()
        .map(|item| item.record)
        .for_each(handle);
    fs::write(
        state.with_extension("new"),
        serde_json::to_vec(&(watermark, checkpoint))?,
    )?;
    Ok(fs::rename(state.with_extension("new"), state)?)
}

#[test]
fn each_window_is_written_and_read_once() {
    let (server, folder, mut seen) = (
        plimsoll_standin::StandIn::start().unwrap(),
        tempfile::tempdir().unwrap(),
        Vec::new(),
    );
    let client = HttpRecords::new(&server.url(), Some(plimsoll_standin::TOKEN)).unwrap();
    for time in [
        "2026-01-01T01:10Z",
        "2026-01-01T01:10Z",
        "2026-01-01T02:10Z",
    ] {
        turn(
            &client,
            &folder.path().join("state"),
            time.parse().unwrap(),
            |record| seen.push(record.external_id),
        )
        .unwrap();
    }
    assert_eq!(seen, ["inspected_1767225600", "inspected_1767229200"]);
}

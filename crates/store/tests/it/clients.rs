//! One suite for every records client: the store's, and the one over HTTP with each kind of stream.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Record, Timestamp};
use plimsoll_records::{Checkpoint, HttpRecords, Records, RecordsError, Selection, Source};
use plimsoll_standin::{Fault, StandIn, TOKEN};
use plimsoll_store::StoreRecords;
use serde_json::json;

use crate::database::TestDatabase;

const DAY_MS: i64 = 86_400_000;
const START_MS: i64 = 100 * DAY_MS;
const PAGE_SIZE: u32 = 700;

/// The stream `store` is in a store. The others are the stand-in server's two kinds of stream.
const ALL_STREAMS: &[&str] = &["store", "live", "archive"];
const HTTP_STREAMS: &[&str] = &["live", "archive"];

/// A client of one stream, with a clock that the test moves.
struct Fixture {
    client: Box<dyn Records>,
    selection: Selection,
    server: StandIn,
    database: TestDatabase,
    now_ms: i64,
}

impl Fixture {
    fn new(stream: &str) -> Self {
        let server = StandIn::start().unwrap();
        let database = TestDatabase::new();
        let client: Box<dyn Records> = if stream == "store" {
            let store = Arc::new(database.try_open("a").unwrap());
            Box::new(StoreRecords::new(store, database.clock()))
        } else {
            let client = HttpRecords::new(&server.url(), Some(TOKEN)).unwrap();
            Box::new(client.with_first_wait(Duration::ZERO))
        };

        let mut fixture = Self {
            client,
            selection: Selection::new(Source::new(stream, "dataQuality", "RuleEngineResult")),
            server,
            database,
            now_ms: 0,
        };
        fixture.advance_time(START_MS);
        fixture
    }

    fn advance_time(&mut self, milliseconds: i64) {
        self.now_ms += milliseconds;
        self.server.state().streams.now_ms = self.now_ms;
        self.database.set_process_time(self.now_ms);
    }

    /// Writes a finding of one rule for each id.
    fn write(&self, ids: impl IntoIterator<Item = u32>, rule: &str) {
        let records: Vec<Record> = ids.into_iter().map(|id| finding(id, rule)).collect();
        self.client.write(&self.selection.source, &records).unwrap();
    }

    /// Reads up to `max` records, as one job of a listener would, and returns their sorted ids. The
    /// checkpoint then passes through JSON, as it does between jobs.
    fn read(&self, checkpoint: &mut Checkpoint, max: usize) -> Result<Vec<u32>, RecordsError> {
        let now = Timestamp::from_millisecond(self.now_ms).unwrap();
        let read = checkpoint.read(&*self.client, &self.selection, PAGE_SIZE, max, now)?;
        *checkpoint = serde_json::from_value(json!(checkpoint)).unwrap();

        let mut ids: Vec<u32> = read
            .items
            .iter()
            .map(|item| item.record.external_id[1..].parse().unwrap())
            .collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Makes the server answer its next requests with these faults.
    fn inject(&self, faults: &[Fault]) {
        self.server.state().faults.extend(faults.iter().copied());
    }
}

fn finding(id: u32, rule: &str) -> Record {
    let properties = json!({
        "ruleId": rule,
        "focusNode": format!("urn:{id}"),
        "focusNodeInstance": { "space": "plant", "externalId": id.to_string() },
    });
    let mut record = Record::default();
    record.space = format!("s{}", id % 2);
    record.external_id = format!("r{id}");
    record.properties = serde_json::from_value(properties).unwrap();
    record
}

/// Returns a checkpoint that follows a cursor, from six days before the start.
fn cursor_checkpoint() -> Checkpoint {
    Checkpoint::sync("6d-ago".parse().unwrap())
}

/// Returns a checkpoint that follows the records' times, from six days before the start.
fn watermark_checkpoint() -> Checkpoint {
    Checkpoint::filter(START_MS - 6 * DAY_MS + 1)
}

/// Runs a test on each of the streams, with each kind of checkpoint.
fn for_each_case(streams: &[&str], test: impl Fn(&mut Fixture, &mut Checkpoint)) {
    for stream in streams {
        for mut checkpoint in [cursor_checkpoint(), watermark_checkpoint()] {
            test(&mut Fixture::new(stream), &mut checkpoint);
        }
    }
}

#[test]
fn records_on_one_timestamp_are_read_once_across_pages_and_runs() {
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        fixture.write(100..5100, "a");
        let mut ids = fixture.read(checkpoint, 2222).unwrap();
        assert_eq!(ids.len(), 2222);

        // These sort before what has been read.
        fixture.write(0..100, "a");
        ids.extend(fixture.read(checkpoint, 2222).unwrap());
        ids.extend(fixture.read(checkpoint, 2222).unwrap());
        assert_eq!(ids.len(), 5100);
        assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), 5100);

        fixture.write([9999], "a");
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [9999]);
        assert!(fixture.read(checkpoint, 10).unwrap().is_empty());
    });
}

#[test]
fn a_repeated_write_is_not_read_again_and_a_changed_one_is() {
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        fixture.write([1, 2, 2], "a");
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [1, 2]);

        fixture.advance_time(1);
        fixture.write([1], "a");
        fixture.write([2], "b");
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [2]);
    });
}

#[test]
fn a_checkpoint_starts_where_it_is_told_and_outlasts_a_quiet_month() {
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        fixture.advance_time(-7 * DAY_MS);
        fixture.write([1], "a");
        fixture.advance_time(7 * DAY_MS);
        fixture.write([2], "a");
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [2]);

        for _ in 0..10 {
            fixture.advance_time(3 * DAY_MS);
            assert!(fixture.read(checkpoint, 10).unwrap().is_empty());
        }
        fixture.write([3], "a");
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [3]);
    });
}

#[test]
fn filters_are_joined_by_and() {
    let focus_nodes: Vec<String> = (50..310).map(|id| format!("urn:{id}")).collect();
    let filter = json!({
        "rule_ids": ["b", "c"],
        "focus_nodes": focus_nodes,
        "focus_node_instances": [
            "plant:299",
            "plant:305",
            { "space": "plant", "externalId": "309" },
            "plant:310",
        ],
    });
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        fixture.write(0..300, "a");
        fixture.write(300..600, "b");
        fixture.selection.filter = serde_json::from_value(filter.clone()).unwrap();
        assert_eq!(fixture.read(checkpoint, 10).unwrap(), [305, 309]);
    });
}

#[test]
fn a_filters_one_value_may_have_any_character() {
    let long = "å".repeat(150);
    let rules = ["a%", "a_", "A\\", "a\\", "a\"\n", "ab", &long];
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        for (id, rule) in (0..).zip(rules) {
            fixture.write([id], rule);
        }
        for (id, rule) in (0..).zip(rules) {
            fixture.selection.filter.rule_ids = vec![rule.into()];
            assert_eq!(fixture.read(&mut checkpoint.clone(), 10).unwrap(), [id]);
        }
    });
}

#[test]
fn an_unknown_stream_or_container_is_named() {
    for_each_case(ALL_STREAMS, |fixture, checkpoint| {
        fixture.write([1], "a");

        fixture.selection.source.container = "Nope".into();
        let result = fixture.read(checkpoint, 1);
        assert!(matches!(result, Err(RecordsError::UnknownContainer(_))));

        fixture.selection.source.stream = "no/pe".into();
        let result = fixture.read(checkpoint, 1);
        assert_eq!(result, Err(RecordsError::UnknownStream("no/pe".into())));
    });
}

#[test]
fn a_server_that_stumbles_loses_and_repeats_nothing() {
    let faults = [
        Fault::Status(429),
        Fault::None,
        Fault::Partial,
        Fault::After(503),
        Fault::CutOff,
        Fault::Status(502),
    ];
    for_each_case(HTTP_STREAMS, |fixture, checkpoint| {
        fixture.inject(&faults);
        fixture.write(0..1500, "a");

        fixture.inject(&faults);
        fixture.inject(&[Fault::Status(408)]);
        let expected: Vec<u32> = (0..1500).collect();
        assert_eq!(fixture.read(checkpoint, 9999).unwrap(), expected);

        // These are more failures in a row than the client retries.
        let before = checkpoint.clone();
        fixture.inject(&[Fault::Status(503); 11]);
        let result = fixture.read(checkpoint, 1);
        assert!(matches!(result, Err(RecordsError::Unavailable(_))));
        assert_eq!(*checkpoint, before);
    });
}

#[test]
fn a_refusal_names_its_cause_and_never_the_token() {
    let mut fixture = Fixture::new("archive");
    let mut cursor = cursor_checkpoint();
    fixture.read(&mut cursor, 1).unwrap();

    // A new epoch makes the server forget its cursors.
    fixture.server.state().streams.epoch += 1;
    fixture.advance_time(2 * DAY_MS);
    let result = fixture.read(&mut cursor, 1);
    assert!(matches!(result, Err(RecordsError::CursorExpired(_))));
    let result = fixture.read(&mut watermark_checkpoint(), 1);
    assert!(matches!(result, Err(RecordsError::WindowRefused { .. })));

    let stale_client = HttpRecords::new(&fixture.server.url(), Some("stale-secret")).unwrap();
    fixture.client = Box::new(stale_client);
    let message = "401: Unauthorized: Bearer the token";
    let result = fixture.read(&mut cursor, 1);
    assert_eq!(result, Err(RecordsError::Unauthorized(message.into())));
}

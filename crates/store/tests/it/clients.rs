//! One suite for every records client: the store's, and the one over HTTP with each kind of stream.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use plimsoll_contract::{Clock, Record, Timestamp};
use plimsoll_records::{Checkpoint, HttpRecords, Records, RecordsError, Selection, Source};
use plimsoll_standin::{Fault, StandIn, TOKEN};
use plimsoll_store::StoreRecords;
use serde_json::json;

const DAY: i64 = 86_400_000;

struct Bench {
    client: Box<dyn Records>,
    selection: Selection,
    server: StandIn,
    ms: Arc<AtomicI64>,
    place: crate::Place,
}

impl Bench {
    fn new(stream: &str) -> Self {
        let (server, folder, ms) = (
            StandIn::start().unwrap(),
            crate::Place::new(),
            Arc::new(AtomicI64::new(0)),
        );
        let time = Arc::clone(&ms);
        let clock: Arc<dyn Clock> =
            Arc::new(move || Timestamp::from_millisecond(time.load(Ordering::SeqCst)).unwrap());
        let client: Box<dyn Records> = match stream {
            "store" => Box::new(StoreRecords::new(
                Arc::new(folder.try_open("a").unwrap()),
                clock,
            )),
            _ => Box::new(
                HttpRecords::new(&server.url(), Some(TOKEN))
                    .unwrap()
                    .with_first_wait(Duration::ZERO),
            ),
        };
        let bench = Self {
            client,
            selection: Selection::new(Source::new(stream, "dataQuality", "RuleEngineResult")),
            server,
            ms,
            place: folder,
        };
        bench.wait(100 * DAY);
        bench
    }

    fn wait(&self, ms: i64) {
        self.server.state().streams.now_ms = self.ms.fetch_add(ms, Ordering::SeqCst) + ms;
        self.place.set_own_time(self.ms.load(Ordering::SeqCst));
    }

    fn write(&self, ids: impl IntoIterator<Item = u32>, rule: &str) {
        let record = |id: u32| {
            let mut record = Record::default();
            (record.space, record.external_id) = (format!("s{}", id % 2), format!("r{id}"));
            let properties = json!({ "ruleId": rule, "focusNode": format!("urn:{id}"), "focusNodeInstance": { "space": "plant", "externalId": id.to_string() } });
            record.properties = serde_json::from_value(properties).unwrap();
            record
        };
        self.client
            .write(
                &self.selection.source,
                &Vec::from_iter(ids.into_iter().map(record)),
            )
            .unwrap();
    }

    fn turn(&self, checkpoint: &mut Checkpoint, max: usize) -> Result<Vec<u32>, RecordsError> {
        let now = Timestamp::from_millisecond(self.ms.load(Ordering::SeqCst)).unwrap();
        let items = checkpoint
            .read(&*self.client, &self.selection, 700, max, now)?
            .items;
        *checkpoint = serde_json::from_value(json!(checkpoint)).unwrap();
        let mut ids = Vec::from_iter(
            items
                .iter()
                .map(|item| item.record.external_id[1..].parse().unwrap()),
        );
        ids.sort_unstable();
        Ok(ids)
    }
}

fn checkpoints() -> [Checkpoint; 2] {
    [
        Checkpoint::sync("6d-ago".parse().unwrap()),
        Checkpoint::filter(94 * DAY + 1),
    ]
}

fn each(streams: &[&str], test: impl Fn(&mut Bench, &mut Checkpoint)) {
    for stream in streams {
        checkpoints()
            .iter_mut()
            .for_each(|checkpoint| test(&mut Bench::new(stream), checkpoint));
    }
}

const ALL: [&str; 3] = ["store", "live", "archive"];

#[test]
fn records_on_one_timestamp_are_read_once_across_pages_and_runs() {
    each(&ALL, |bench, checkpoint| {
        bench.write(100..5100, "a");
        let mut read = bench.turn(checkpoint, 2222).unwrap();
        // These sort before what has been read.
        bench.write(0..100, "a");
        assert_eq!(read.len(), 2222);
        read.extend(
            [2222, 2222]
                .into_iter()
                .flat_map(|max| bench.turn(checkpoint, max).unwrap()),
        );
        assert_eq!((read.len(), BTreeSet::from_iter(read).len()), (5100, 5100));
        bench.write([9999], "a");
        assert_eq!(
            [
                bench.turn(checkpoint, 10).unwrap(),
                bench.turn(checkpoint, 10).unwrap()
            ],
            [vec![9999], vec![]]
        );
    });
}

#[test]
fn a_repeated_write_is_no_news_and_a_changed_one_is() {
    each(&ALL, |bench, checkpoint| {
        bench.write([1, 2, 2], "a");
        assert_eq!(bench.turn(checkpoint, 10).unwrap(), [1, 2]);
        bench.wait(1);
        bench.write([1], "a");
        bench.write([2], "b");
        assert_eq!(bench.turn(checkpoint, 10).unwrap(), [2]);
    });
}

#[test]
fn a_checkpoint_starts_where_it_is_told_and_outlasts_a_quiet_month() {
    each(&ALL, |bench, checkpoint| {
        bench.wait(-7 * DAY);
        bench.write([1], "a");
        bench.wait(7 * DAY);
        bench.write([2], "a");
        assert_eq!(bench.turn(checkpoint, 10).unwrap(), [2]);
        for _ in 0..10 {
            bench.wait(3 * DAY);
            assert!(bench.turn(checkpoint, 10).unwrap().is_empty());
        }
        bench.write([3], "a");
        assert_eq!(bench.turn(checkpoint, 10).unwrap(), [3]);
    });
}

#[test]
fn filters_are_joined_by_and() {
    each(&ALL, |bench, checkpoint| {
        bench.write(0..300, "a");
        bench.write(300..600, "b");
        let filter = json!({
            "rule_ids": ["b", "c"],
            "focus_nodes": Vec::from_iter((50..310).map(|id| format!("urn:{id}"))),
            "focus_node_instances": ["plant:299", "plant:305", { "space": "plant", "externalId": "309" }, "plant:310"],
        });
        bench.selection.filter = serde_json::from_value(filter).unwrap();
        assert_eq!(bench.turn(checkpoint, 10).unwrap(), [305, 309]);
    });
}

#[test]
fn a_filters_one_value_may_have_any_character() {
    let long = "å".repeat(150);
    let rules = ["a%", "a_", "A\\", "a\\", "a\"\n", "ab", &long];
    each(&ALL, |bench, checkpoint| {
        (0..)
            .zip(rules)
            .for_each(|(id, rule)| bench.write([id], rule));
        for (id, rule) in (0..).zip(rules) {
            bench.selection.filter.rule_ids = vec![rule.into()];
            assert_eq!(bench.turn(&mut checkpoint.clone(), 10).unwrap(), [id]);
        }
    });
}

#[test]
fn an_unknown_stream_or_container_is_named() {
    each(&ALL, |bench, checkpoint| {
        bench.write([1], "a");
        bench.selection.source.container = "Nope".into();
        assert!(matches!(
            bench.turn(checkpoint, 1),
            Err(RecordsError::UnknownContainer(_))
        ));
        bench.selection.source.stream = "no/pe".into();
        assert_eq!(
            bench.turn(checkpoint, 1),
            Err(RecordsError::UnknownStream("no/pe".into()))
        );
    });
}

#[test]
fn a_server_that_stumbles_loses_and_repeats_nothing() {
    each(&ALL[1..], |bench, checkpoint| {
        let faults = [
            Fault::Status(429),
            Fault::None,
            Fault::Partial,
            Fault::After(503),
            Fault::CutOff,
            Fault::Status(502),
        ];
        bench.server.state().faults.extend(faults);
        bench.write(0..1500, "a");
        bench
            .server
            .state()
            .faults
            .extend(faults.into_iter().chain([Fault::Status(408)]));
        assert_eq!(
            bench.turn(checkpoint, 9999).unwrap(),
            Vec::from_iter(0..1500)
        );
        let before = checkpoint.clone();
        bench.server.state().faults.extend([Fault::Status(503); 11]);
        assert!(
            matches!(bench.turn(checkpoint, 1), Err(RecordsError::Unavailable(_)))
                && *checkpoint == before
        );
    });
}

#[test]
fn a_refusal_names_its_cause_and_never_the_token() {
    let (mut bench, [mut cursor, mut watermark]) = (Bench::new("archive"), checkpoints());
    bench.turn(&mut cursor, 1).unwrap();
    bench.server.state().streams.epoch += 1;
    bench.wait(2 * DAY);
    assert!(matches!(
        bench.turn(&mut cursor, 1),
        Err(RecordsError::CursorExpired(_))
    ));
    assert!(matches!(
        bench.turn(&mut watermark, 1),
        Err(RecordsError::WindowRefused { .. })
    ));
    bench.client = Box::new(HttpRecords::new(&bench.server.url(), Some("stale-secret")).unwrap());
    assert_eq!(
        bench.turn(&mut cursor, 1),
        Err(RecordsError::Unauthorized(
            "401: Unauthorized: Bearer the token".into()
        ))
    );
}

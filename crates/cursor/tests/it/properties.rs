//! Invariants of advancing, on random histories with a fixed seed.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Digest, Period, Timestamp, Window};
use plimsoll_cursor::postgres::ColumnCursor;
use plimsoll_cursor::pull::{PullCursor, Timeline, merge_windows};
use plimsoll_cursor::records::Watermark;
use plimsoll_cursor::{Cursor, Incremental, decode, encode};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn time(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

/// Returns the cursor as the next job would find it.
fn through_store<C: Cursor>(cursor: &C) -> C {
    decode(Some(encode(cursor).unwrap())).unwrap().unwrap()
}

proptest! {
    #![proptest_config(config())]

    /// From job to job the clock jumps either way, and `start` may move back.
    #[test]
    fn a_watermark_never_goes_back_and_leaves_no_gap(
        lag in 0..50_u32,
        lookback in 0..50_u32,
        jobs in vec((0..1000_i64, 0..20_i64), 1..30),
    ) {
        let mut rule = Incremental::starting(time(600));
        rule.lag = Period::seconds(lag);
        rule.lookback = Period::seconds(lookback);
        let mut cursor = PullCursor::default();
        let mut loaded = Vec::new();

        for (now, start_step) in jobs {
            rule.start = time(rule.start.as_second() - start_step);
            let timeline = Timeline {
                rule,
                now: time(now),
                backfill: None,
                backfilled: Vec::new(),
                is_edited: false,
            };
            let previous_watermark = cursor.watermark;

            merge_windows(&mut loaded, timeline.catch_up(&mut cursor, Digest::default()));
            cursor = through_store(&cursor);

            prop_assert!(cursor.watermark >= previous_watermark);
            let expected = cursor.watermark.map(|end| Window::new(rule.start, end));
            prop_assert_eq!(&loaded, expected.as_slice());
        }
    }

    #[test]
    fn merged_windows_cover_all_that_was_added(spans in vec((0..5000_i64, 1..9_i64), 0..150)) {
        let added: Vec<Window> = spans
            .iter()
            .map(|(from, length)| Window::new(time(*from), time(from + length)))
            .collect();
        let mut merged = Vec::new();
        for window in &added {
            merge_windows(&mut merged, [*window]);
        }

        prop_assert!(merged.is_sorted_by(|earlier, later| earlier.to < later.from));
        for window in &added {
            prop_assert!(merged.iter().any(|merged| merged.covers(window)));
        }
    }

    /// The highest value that a job sees is the job's number. A transaction that a job is the first
    /// to see may hold any value from the highest of the job before. The clock jumps either way.
    #[test]
    fn a_column_cursor_stays_below_every_open_transaction(
        jobs in vec((0..100_i64, btree_set("[a-c]", 0..3)), 1..20),
    ) {
        let mut cursor = ColumnCursor::default();
        let mut lowest_values: BTreeMap<String, usize> = BTreeMap::new();

        for (index, (now, open)) in jobs.into_iter().enumerate() {
            let highest = index + 1;
            lowest_values.retain(|id, _| open.contains(id));
            for id in &open {
                lowest_values.entry(id.clone()).or_insert(highest - 1);
            }

            cursor = through_store(&cursor.advance(Some(highest.to_string()), open, time(now)));

            let read_from: usize = cursor.read_from().unwrap_or("0").parse().unwrap();
            let expected = lowest_values.values().min().unwrap_or(&highest);
            prop_assert_eq!(read_from, *expected);
        }
    }

    /// Before each read some time passes, and records appear that are up to 30 seconds old.
    #[test]
    fn a_records_watermark_gives_each_record_once(
        reads in vec((0..60_i64, vec(0..=30_i64, 0..4)), 1..20),
    ) {
        let mut watermark = Watermark::new(0);
        let mut now = 100;
        let mut stream = Vec::new();
        let mut given = BTreeSet::new();

        for (wait, ages) in reads {
            now += wait;
            stream.extend(ages.iter().map(|age| (now - age) * 1000));

            for (id, &updated_ms) in (0..).zip(&stream) {
                if updated_ms >= watermark.since_ms() && watermark.mark_seen(updated_ms, id) {
                    prop_assert!(given.insert(id), "record {} came twice", id);
                }
            }
            let previous_ms = watermark.since_ms();
            watermark.settle_at_end(time(now));

            prop_assert!(watermark.since_ms() >= previous_ms);
            prop_assert_eq!(given.len(), stream.len());
        }
    }
}

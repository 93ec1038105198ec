//! Schedules and ranges, across clock changes.
#![cfg(test)]

use plimsoll_contract::{Timestamp, Window};
use plimsoll_invalidation::{Schedule, Zone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

fn schedule(rule: &str, name: &str) -> Schedule {
    rule.parse()
        .map_or_else(
            |_| Schedule::cron(rule, zone(name)),
            |interval| Schedule::every(interval, None, zone(name)),
        )
        .unwrap()
}

/// The first ticks after `anchor` are these, each written as a day and a time in UTC.
fn check(schedule: &Schedule, anchor: &str, expected: &[&str]) {
    let anchor = anchor.parse().unwrap();
    let ticks =
        std::iter::successors(Some(anchor), |&time| schedule.next_after(time, anchor)).skip(1);
    assert_eq!(
        Vec::from_iter(
            ticks
                .take(expected.len())
                .map(|tick: Timestamp| tick.strftime("%d %H:%M").to_string())
        ),
        expected,
        "{schedule}"
    );
}

#[test]
fn a_skipped_local_time_fires_once_and_late() {
    for rule in ["30 2 * * *", "1 day"] {
        check(
            &schedule(rule, "Europe/Oslo"),
            "2026-03-28T02:30+01:00",
            &["29 01:00", "30 00:30"],
        );
    }
    check(
        &schedule("*/20 * * * *", "Europe/Oslo"),
        "2026-03-29T01:30+01:00",
        &["29 00:40", "29 01:00", "29 01:20"],
    );
}

#[test]
fn a_repeated_local_time_fires_once() {
    for rule in ["30 2 * * *", "1 day"] {
        check(
            &schedule(rule, "Europe/Oslo"),
            "2026-10-24T02:30+02:00",
            &["25 00:30", "26 01:30"],
        );
    }
    check(
        &schedule("30 2 * * *", "Europe/Oslo"),
        "2026-10-25T02:10+01:00",
        &["26 01:30"],
    );
    check(
        &schedule("0 * * * *", "America/New_York"),
        "2026-11-01T00:30-04:00",
        &["01 05:00", "01 07:00"],
    );
}

#[test]
fn a_long_interval_follows_the_local_clock_and_a_short_one_elapsed_time() {
    check(
        &schedule("6 hours", "Europe/Oslo"),
        "2026-03-29T00:00+01:00",
        &["29 04:00", "29 10:00"],
    );
    check(
        &schedule("1 hour", "Europe/Oslo"),
        "2026-10-25T01:00+02:00",
        &["25 00:00", "25 01:00", "25 02:00"],
    );
}

#[test]
fn kolkata_is_half_an_hour_off() {
    check(
        &schedule("0 */6 * * *", "Asia/Kolkata"),
        "2026-06-01T00:00Z",
        &["01 00:30", "01 06:30"],
    );
    check(
        &schedule("0 0 * * MON", "Asia/Kolkata"),
        "2026-06-01T00:00Z",
        &["07 18:30"],
    );
    let kolkata = zone("Asia/Kolkata");
    let daily = Schedule::every(
        "1 day".parse().unwrap(),
        kolkata.start_of("2030-01-01T09:00").ok(),
        kolkata,
    )
    .unwrap();
    check(&daily, "2026-06-01T00:00Z", &["01 03:30", "02 03:30"]);
}

#[test]
fn a_schedule_that_cannot_tick_is_refused() {
    assert!(
        Schedule::cron("0 0 30 2 *", Zone::default())
            .unwrap_err()
            .ends_with("never fires")
    );
    assert!(
        Schedule::cron("61 * * * *", Zone::default())
            .unwrap_err()
            .contains("no cron pattern")
    );
    assert!(Schedule::every("5ms".parse().unwrap(), None, Zone::default()).is_err());
    assert!("Europe/Olso".parse::<Zone>().is_err());
}

#[test]
fn a_range_of_dates_is_cut_into_local_days_or_months() {
    let hours = |from, to, step: &str| {
        let oslo = zone("Europe/Oslo");
        let parts = oslo.cut(
            Window::new(oslo.start_of(from).unwrap(), oslo.end_of(to).unwrap()),
            step.parse().unwrap(),
        );
        Vec::from_iter(parts.map(|part| part.to.duration_since(part.from).as_hours()))
    };
    assert_eq!(hours("2026-03-28", "2026-03-30", "day"), [24, 23, 24]);
    assert_eq!(
        hours("2026-01-01", "2026-03-01T12:00", "1 month"),
        [31 * 24, 28 * 24, 12]
    );
    assert_eq!(hours("2026-01-02", "2026-01-01", "day"), [0; 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// So no restart loses a tick, or makes one up.
    #[test]
    fn the_next_tick_is_the_same_from_any_time_before_it(
        rule in prop::sample::select(&["*/20 * * * *", "15 2 * * *", "45 minutes", "90 minutes", "1 day"][..]),
        (name, change) in prop::sample::select(&[("Europe/Oslo", "2026-03-29T01:00Z"), ("Europe/Oslo", "2026-10-25T01:00Z"), ("Australia/Lord_Howe", "2026-10-03T15:30Z")][..]),
        offset in -20_000..20_000_i64,
        share in 0.0..1.0_f64,
    ) {
        let (schedule, anchor) = (schedule(rule, name), "2026-01-01T01:15Z".parse().unwrap());
        let time = change.parse::<Timestamp>().unwrap().as_second() + offset;
        let next = |second| schedule.next_after(Timestamp::constant(second, 0), anchor).unwrap().as_second();
        prop_assert!(next(time) > time);
        prop_assert_eq!(next(time + ((next(time) - time) as f64 * share) as i64), next(time));
    }
}

#[test]
fn partitions_follow_the_local_calendar() {
    use plimsoll_invalidation::{Calendar, Grain};
    let cases = [
        (
            Grain::Day,
            "Europe/Oslo",
            "2026-03-29 12:00",
            "2026-03-29",
            23 * 60,
        ),
        (
            Grain::Day,
            "Europe/Oslo",
            "2026-10-24T22:00:00Z",
            "2026-10-25",
            25 * 60,
        ),
        (
            Grain::Day,
            "America/Santiago",
            "2026-09-06",
            "2026-09-06",
            23 * 60,
        ),
        (
            Grain::Hour,
            "Europe/Oslo",
            "2026-10-25T01:30:00Z",
            "2026-10-25T02:00+01:00",
            60,
        ),
        (
            Grain::Hour,
            "Asia/Kolkata",
            "2026-01-01T00:00:00Z",
            "2026-01-01T05:00+05:30",
            60,
        ),
        (Grain::Month, "UTC", "2028-02", "2028-02", 29 * 24 * 60),
    ];
    for (grain, zone, cell, name, minutes) in cases {
        let calendar = Calendar::new(grain, zone.parse().unwrap());
        let window = calendar.of_cell(cell).unwrap();
        assert_eq!(
            (
                calendar.name(window.from).as_str(),
                window.to.duration_since(window.from).as_mins()
            ),
            (name, minutes)
        );
        assert_eq!(
            (
                calendar.parse(name),
                calendar.at(window.to).map(|next| next.from)
            ),
            (Ok(window), Some(window.to))
        );
        assert!(
            ["", "20260329", "03/04/2026", "2026-02-30"]
                .iter()
                .all(|cell| calendar.of_cell(cell).is_none())
        );
    }
}

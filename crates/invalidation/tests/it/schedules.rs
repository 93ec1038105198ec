//! When schedules tick. Oslo's clocks go forward on 2026-03-29, and back on 2026-10-25.

use plimsoll_contract::{Period, Timestamp};
use plimsoll_invalidation::{Schedule, Zone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::zone;

/// Makes a schedule from either an interval or a cron pattern.
fn schedule(rule: &str, zone_name: &str) -> Schedule {
    match rule.parse::<Period>() {
        Ok(interval) => Schedule::every(interval, None, zone(zone_name)).unwrap(),
        Err(_) => Schedule::cron(rule, zone(zone_name)).unwrap(),
    }
}

/// Asserts the first ticks after `anchor`. Each is written as a day of the month and a UTC time.
#[track_caller]
fn assert_ticks(schedule: &Schedule, anchor: &str, expected: &[&str]) {
    let anchor: Timestamp = anchor.parse().unwrap();
    let mut time = anchor;
    let mut ticks = Vec::new();
    for _ in expected {
        time = schedule.next_after(time, anchor).unwrap();
        ticks.push(time.strftime("%d %H:%M").to_string());
    }
    assert_eq!(ticks, expected, "{schedule}");
}

#[test]
fn a_skipped_local_time_fires_once_and_late() {
    for rule in ["30 2 * * *", "1 day"] {
        let nightly = schedule(rule, "Europe/Oslo");
        assert_ticks(
            &nightly,
            "2026-03-28T02:30+01:00",
            &["29 01:00", "30 00:30"],
        );
    }

    let frequent = schedule("*/20 * * * *", "Europe/Oslo");
    assert_ticks(
        &frequent,
        "2026-03-29T01:30+01:00",
        &["29 00:40", "29 01:00", "29 01:20"],
    );
}

#[test]
fn a_repeated_local_time_fires_once() {
    for rule in ["30 2 * * *", "1 day"] {
        let nightly = schedule(rule, "Europe/Oslo");
        assert_ticks(
            &nightly,
            "2026-10-24T02:30+02:00",
            &["25 00:30", "26 01:30"],
        );
    }

    // This starts within the repeated hour, after the first 02:30.
    let nightly = schedule("30 2 * * *", "Europe/Oslo");
    assert_ticks(&nightly, "2026-10-25T02:10+01:00", &["26 01:30"]);

    let hourly = schedule("0 * * * *", "America/New_York");
    assert_ticks(&hourly, "2026-11-01T00:30-04:00", &["01 05:00", "01 07:00"]);
}

#[test]
fn a_long_interval_follows_the_local_clock_and_a_short_one_elapsed_time() {
    let long = schedule("6 hours", "Europe/Oslo");
    assert_ticks(&long, "2026-03-29T00:00+01:00", &["29 04:00", "29 10:00"]);

    let short = schedule("1 hour", "Europe/Oslo");
    assert_ticks(
        &short,
        "2026-10-25T01:00+02:00",
        &["25 00:00", "25 01:00", "25 02:00"],
    );
}

#[test]
fn ticks_in_kolkata_are_half_an_hour_off_utc() {
    let six_hourly = schedule("0 */6 * * *", "Asia/Kolkata");
    assert_ticks(&six_hourly, "2026-06-01T00:00Z", &["01 00:30", "01 06:30"]);

    let weekly = schedule("0 0 * * MON", "Asia/Kolkata");
    assert_ticks(&weekly, "2026-06-01T00:00Z", &["07 18:30"]);

    // An anchor only sets the phase, so it may lie in the future.
    let kolkata = zone("Asia/Kolkata");
    let anchor = kolkata.parse_start("2030-01-01T09:00").unwrap();
    let daily = Schedule::every(Period::days(1), Some(anchor), kolkata).unwrap();
    assert_ticks(&daily, "2026-06-01T00:00Z", &["01 03:30", "02 03:30"]);
}

#[test]
fn a_schedule_that_cannot_tick_is_refused() {
    let cron_error = |pattern| {
        Schedule::cron(pattern, Zone::default())
            .unwrap_err()
            .to_string()
    };
    assert!(cron_error("0 0 30 2 *").ends_with("never fires"));
    assert!(cron_error("61 * * * *").contains("not a cron pattern"));

    assert!(Schedule::every("5ms".parse().unwrap(), None, Zone::default()).is_err());
    assert!("Europe/Olso".parse::<Zone>().is_err());
}

const RULES: &[&str] = &[
    "*/20 * * * *",
    "15 2 * * *",
    "45 minutes",
    "90 minutes",
    "1 day",
];

/// Zones, each with an instant at which its clocks change. Lord Howe's move by half an hour.
const CLOCK_CHANGES: &[(&str, &str)] = &[
    ("Europe/Oslo", "2026-03-29T01:00Z"),
    ("Europe/Oslo", "2026-10-25T01:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// This means that a restart neither loses a tick nor makes one up.
    #[test]
    fn the_next_tick_is_the_same_from_any_time_before_it(
        rule in prop::sample::select(RULES),
        (zone_name, clock_change) in prop::sample::select(CLOCK_CHANGES),
        offset_seconds in -20_000..20_000_i64,
        share_of_wait in 0.0..1.0_f64,
    ) {
        let schedule = schedule(rule, zone_name);
        let anchor = "2026-01-01T01:15Z".parse().unwrap();
        let next_tick = |second| {
            let tick = schedule.next_after(Timestamp::constant(second, 0), anchor);
            tick.unwrap().as_second()
        };

        let start = clock_change.parse::<Timestamp>().unwrap().as_second() + offset_seconds;
        let tick = next_tick(start);
        prop_assert!(tick > start);

        let during_wait = start + ((tick - start) as f64 * share_of_wait) as i64;
        prop_assert_eq!(next_tick(during_wait), tick);
    }
}

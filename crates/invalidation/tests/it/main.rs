//! Schedules, calendars and ranges of time, across changes of the clocks.
#![cfg(test)]

mod calendars;
mod schedules;

use plimsoll_invalidation::Zone;

fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

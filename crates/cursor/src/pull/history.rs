//! Which windows a stream has loaded, and in what order.
//!
//! A window is *late* if some time after it has already been loaded, as in a backfill. Its rows
//! must not replace newer ones. A stored row has no time, only the dataset version in which it last
//! changed, and the history tells which windows went into that version.

use plimsoll_contract::{Digest, Timestamp, Version, Window};
use serde::{Deserialize, Serialize};

/// The most entries in a list of loads or windows. A longer list has entries joined, which costs a
/// late window more fetching, and nothing else.
const MAX_ENTRIES: usize = 64;

/// The windows that a stream has loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadHistory {
    /// From this time up to the watermark, routine jobs (those that are not backfills) have loaded
    /// everything.
    pub(super) start: Option<Timestamp>,
    /// A digest of what the source was asked for.
    pub(super) request: Option<Digest>,
    /// The loads, in the order of their jobs.
    loads: Vec<Load>,
    /// The windows that have deleted a key. The dataset keeps no trace of such keys.
    with_deletions: Vec<Window>,
}

/// What one job has loaded, or several jobs in a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Load {
    /// The dataset's version before the first of the jobs.
    base: Version,
    /// The windows, in order, with neighbours joined.
    windows: Vec<Window>,
}

/// Where a stored row came from, as seen from a late window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The row came from a newer window, so it stays.
    Newer,
    /// The row may be older. It stays only if one of the loads from this index on names its key:
    /// see [`LoadHistory::loaded_since`].
    Since(usize),
}

impl LoadHistory {
    /// Notes a window that a job has loaded on top of the dataset version `base`.
    pub fn record(&mut self, base: Version, window: Window, has_deletions: bool) {
        match self.loads.last_mut() {
            Some(last) if last.base == base || last.is_continued_by(window) => {
                merge_windows(&mut last.windows, [window]);
            }
            _ => self.loads.push(Load {
                base,
                windows: vec![window],
            }),
        }

        // The first load usually has most of the rows, so it is never joined with another.
        if self.loads.len() > MAX_ENTRIES {
            let third = self.loads.remove(2);
            merge_windows(&mut self.loads[1].windows, third.windows);
        }
        if has_deletions {
            merge_windows(&mut self.with_deletions, [window]);
        }
    }

    /// Whether any time after the window has been loaded.
    pub fn is_late(&self, window: Window) -> bool {
        self.loads.iter().any(|load| load.end() > Some(window.to))
    }

    /// Returns the origin of a row that last changed in the version `changed_in`.
    pub fn origin(&self, changed_in: Version, late: Window) -> Origin {
        let Some(index) = self.loads.iter().rposition(|load| load.base < changed_in) else {
            // The row is from a snapshot that came before any window. So it is newer than the time
            // before `start`.
            if Some(late.to) <= self.start {
                return Origin::Newer;
            }
            return Origin::Since(0);
        };

        let windows = &self.loads[index].windows;
        if windows.iter().all(|window| late.to <= window.from) {
            Origin::Newer
        } else {
            Origin::Since(index)
        }
    }

    /// Returns the time after the late window that the loads from `index` on have covered.
    pub fn loaded_since(&self, index: usize, late: Window) -> impl Iterator<Item = Window> {
        self.loads
            .iter()
            .skip(index)
            .flat_map(|load| &load.windows)
            .filter_map(move |window| part_after(*window, late))
    }

    /// Returns the time after the late window in which a key may have been deleted.
    pub fn with_deletions_after(&self, late: Window) -> impl Iterator<Item = Window> {
        self.with_deletions
            .iter()
            .filter_map(move |window| part_after(*window, late))
    }
}

impl Load {
    fn end(&self) -> Option<Timestamp> {
        self.windows.last().map(|window| window.to)
    }

    /// Whether `window` goes on from the end of this load, without a gap.
    fn is_continued_by(&self, window: Window) -> bool {
        self.end()
            .is_some_and(|end| window.from <= end && end <= window.to)
    }
}

/// Adds to a sorted list of windows, and joins those that touch.
///
/// If the list grows long, its oldest windows are joined across their gaps. So it may cover more
/// time than was added, but never less.
pub fn merge_windows(windows: &mut Vec<Window>, more: impl IntoIterator<Item = Window>) {
    windows.extend(more);
    Window::merge_adjacent(windows);

    if windows.len() > MAX_ENTRIES {
        let excess = windows.len() - MAX_ENTRIES;
        windows[excess].from = windows[0].from;
        windows.drain(..excess);
    }
}

/// Returns the part of `window` that is after `late`.
fn part_after(window: Window, late: Window) -> Option<Window> {
    if window.to <= late.to {
        return None;
    }
    Some(Window::new(window.from.max(late.to), window.to))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(from: i64, to: i64) -> Window {
        Window::new(Timestamp::constant(from, 0), Timestamp::constant(to, 0))
    }

    #[test]
    fn a_late_window_learns_which_rows_may_be_older_than_itself() {
        // Versions 1 and 2 come from routine jobs, and version 3 from a backfill.
        let mut history = LoadHistory::default();
        history.record(Version(0), window(10, 20), false);
        history.record(Version(1), window(20, 30), true);
        history.record(Version(2), window(0, 8), false);
        let late = window(2, 4);

        assert!(history.is_late(late));
        assert!(!history.is_late(window(25, 30)));
        assert_eq!(history.origin(Version(2), late), Origin::Newer);
        assert_eq!(history.origin(Version(3), late), Origin::Since(1));

        let to_fetch: Vec<Window> = history.loaded_since(1, late).collect();
        assert_eq!(to_fetch, [window(4, 8)]);
        let deleting: Vec<Window> = history.with_deletions_after(late).collect();
        assert_eq!(deleting, [window(20, 30)]);
    }

    #[test]
    fn a_long_history_is_joined_and_keeps_its_first_load_apart() {
        let mut history = LoadHistory::default();
        for job in 0..100 {
            let from = i64::from(job) * 10;
            history.record(Version(job), window(from, from + 5), false);
        }
        assert_eq!(history.loads.len(), MAX_ENTRIES);
        assert_eq!(history.loads[0].windows, [window(0, 5)]);
    }
}

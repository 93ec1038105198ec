//! Which windows a stream has loaded, and in what order. It tells a late window which rows may be newer than
//! it.

use plimsoll_contract::{Digest, Timestamp, Version, Window};
use serde::{Deserialize, Serialize};

/// Lists are kept this short by joining entries, which costs a late window more fetching and nothing else.
const MAX_ENTRIES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    /// From this time up to the watermark, routine jobs have loaded everything.
    pub(super) start: Option<Timestamp>,
    /// Stands for what the source was asked for.
    pub(super) request: Option<Digest>,
    /// In the order of their jobs.
    loads: Vec<Load>,
    /// The windows that have deleted a key, of which the dataset has no trace.
    with_deletions: Vec<Window>,
}

/// One or more jobs in a row.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Load {
    /// The dataset's version before the first of them.
    base: Version,
    /// Sorted, with neighbours joined.
    windows: Vec<Window>,
}

impl Load {
    fn end(&self) -> Option<Timestamp> {
        self.windows.last().map(|window| window.to)
    }
}

/// What has set a stored row, or deleted it, as seen from a late window.
pub(super) enum Origin {
    /// A window that is newer.
    Newer,
    /// One that may not be. The key is still newer if it is in the loads from this one on.
    Since(usize),
}

impl History {
    /// Notes a window that a job has loaded on top of the version `base`.
    pub(super) fn record(&mut self, base: Version, window: Window, has_deletions: bool) {
        let carries_on = |load: &Load| {
            load.end()
                .is_some_and(|end| (window.from..=window.to).contains(&end))
        };
        match self
            .loads
            .last_mut()
            .filter(|last| last.base == base || carries_on(last))
        {
            Some(last) => add(&mut last.windows, [window]),
            None => self.loads.push(Load {
                base,
                windows: vec![window],
            }),
        }
        // The first load has most rows as a rule, so it is kept apart.
        if self.loads.len() > MAX_ENTRIES {
            let third = self.loads.remove(2);
            add(&mut self.loads[1].windows, third.windows);
        }
        if has_deletions {
            add(&mut self.with_deletions, [window]);
        }
    }

    /// Whether any time after the window has been loaded.
    pub(super) fn is_late(&self, window: Window) -> bool {
        self.loads.iter().any(|load| load.end() > Some(window.to))
    }

    /// Of a row that last changed in this version.
    pub(super) fn origin(&self, changed_in: Version, late: Window) -> Origin {
        let Some(index) = self.loads.iter().rposition(|load| load.base < changed_in) else {
            // The row is from a snapshot that came before any window, and so is newer than the time before
            // `start`.
            return if Some(late.to) <= self.start {
                Origin::Newer
            } else {
                Origin::Since(0)
            };
        };
        let is_newer = self.loads[index]
            .windows
            .iter()
            .all(|window| late.to <= window.from);
        if is_newer {
            Origin::Newer
        } else {
            Origin::Since(index)
        }
    }

    /// The time after the late window that the loads from this one on have covered.
    pub(super) fn loaded_since(&self, index: usize, late: Window) -> impl Iterator<Item = Window> {
        self.loads[index..]
            .iter()
            .flat_map(|load| &load.windows)
            .filter_map(move |window| after(*window, late))
    }

    /// The time after the late window in which a key may have been deleted.
    pub(super) fn deleting(&self, late: Window) -> impl Iterator<Item = Window> {
        self.with_deletions
            .iter()
            .filter_map(move |window| after(*window, late))
    }
}

/// The part of a window that is after the other.
fn after(window: Window, late: Window) -> Option<Window> {
    (window.to > late.to).then(|| Window::new(window.from.max(late.to), window.to))
}

/// Adds to a sorted list of windows, and joins those that touch.
pub(super) fn add(windows: &mut Vec<Window>, more: impl IntoIterator<Item = Window>) {
    windows.extend(more);
    windows.sort_unstable();
    windows.dedup_by(|later, earlier| {
        let touches = later.from <= earlier.to;
        if touches {
            earlier.to = earlier.to.max(later.to);
        }
        touches
    });
    if let Some(excess) = windows.len().checked_sub(MAX_ENTRIES) {
        windows[excess].from = windows[0].from;
        windows.drain(..excess);
    }
}

//! Works out which windows a job of an incremental source loads, and moves its cursor past them.
//!
//! A *routine* job loads the time since the watermark, whereas a backfill loads old windows. Time
//! has *settled* once it is further back than the source's `lag`.

use plimsoll_contract::{Digest, Timestamp, Version, Window};

use super::{LoadHistory, PullCursor};
use crate::Incremental;

/// What decides the windows of every stream in one job.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// The source's `start`, `lag` and `lookback`.
    pub rule: Incremental,
    /// When the job started.
    pub now: Timestamp,
    /// The part of a backfill that the job is for, if it is a backfill's.
    pub backfill: Option<Window>,
    /// The windows that earlier backfills of the node have loaded.
    pub backfilled: Vec<Window>,
    /// Whether the node's options differ from those of its last success.
    pub is_edited: bool,
}

impl Timeline {
    /// Returns the windows of a routine job, oldest first, and moves the watermark to their end.
    /// `request` is a digest of what the source is asked for.
    ///
    /// | Case | Window |
    /// |---|---|
    /// | The job is for a backfill | That part of the backfill |
    /// | The stream is new | What backfills loaded before `start` for the other streams |
    /// | `start` is earlier than before | From the new `start` to the old one |
    /// | Time has settled since the watermark | [`Incremental::window`] |
    pub fn catch_up(&self, cursor: &mut PullCursor, request: Digest) -> Vec<Window> {
        let start = self.rule.start;
        let mut windows = self.backfill_windows(cursor);

        let history = cursor.history.get_or_insert_default();
        history.request = Some(request);
        let previous_start = history.start.replace(start);

        // `None` sorts before any time, so this is `None` unless some routine window has been
        // loaded.
        let loaded_from = previous_start.min(cursor.watermark);
        if let Some(loaded_from) = loaded_from
            && start < loaded_from
        {
            windows.push(Window::new(start, loaded_from));
        }
        if let Some(latest) = self.rule.window(cursor.watermark, self.now) {
            cursor.watermark = Some(latest.to);
            windows.push(latest);
        }

        windows.sort_unstable_by_key(|window| window.to);
        windows
    }

    /// Returns the windows of a job that only backfills, oldest first. They are those of the first
    /// two cases of [`catch_up`](Self::catch_up), and the watermark stays where it is.
    pub fn backfill_only(&self, cursor: &mut PullCursor, request: Digest) -> Vec<Window> {
        let mut windows = self.backfill_windows(cursor);

        // A changed request is left for the next routine job to notice.
        let history = cursor.history.get_or_insert_default();
        history.request.get_or_insert(request);

        windows.sort_unstable_by_key(|window| window.to);
        windows
    }

    /// Gives a stored cursor that has no history the one that follows from its watermark.
    pub fn reconstruct_history(&self, cursor: &mut PullCursor) {
        if cursor.history.is_some() {
            return;
        }

        // Nothing says which version a window went into, or whether it deleted a key.
        let mut history = LoadHistory::default();
        let may_have_deletions = true;
        for window in &self.backfilled {
            history.record(Version(0), *window, may_have_deletions);
        }
        if let Some(watermark) = cursor.watermark {
            let routine = Window::new(self.rule.start.min(watermark), watermark);
            history.record(Version(0), routine, may_have_deletions);

            // An edit may have moved `start`, and then only the watermark is sure.
            let start = if self.is_edited {
                watermark
            } else {
                self.rule.start
            };
            history.start = Some(start);
        }
        cursor.history = Some(history);
    }

    fn backfill_windows(&self, cursor: &PullCursor) -> Vec<Window> {
        let mut windows: Vec<Window> = self.backfill.into_iter().collect();

        let is_new_stream = cursor.history.is_none();
        if is_new_stream {
            let start = self.rule.start;
            for window in &self.backfilled {
                if window.from < start {
                    windows.push(Window::new(window.from, window.to.min(start)));
                }
            }
        }
        windows
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_contract::Period;

    use super::*;
    use crate::pull::Restart;

    fn time(second: i64) -> Timestamp {
        Timestamp::constant(second, 0)
    }

    fn window(from: i64, to: i64) -> Window {
        Window::new(time(from), time(to))
    }

    fn request() -> Digest {
        Digest::from_parts(["GET /orders"])
    }

    fn timeline(start: i64, now: i64) -> Timeline {
        let mut rule = Incremental::starting(time(start));
        rule.lag = Period::default();
        Timeline {
            rule,
            now: time(now),
            backfill: None,
            backfilled: Vec::new(),
            is_edited: false,
        }
    }

    /// A cursor that has loaded from 10 to 20.
    fn loaded() -> PullCursor {
        let mut cursor = PullCursor::default();
        let windows = timeline(10, 20).catch_up(&mut cursor, request());
        assert_eq!(windows, [window(10, 20)]);
        cursor
    }

    #[test]
    fn an_earlier_start_loads_the_time_that_it_adds() {
        let windows = timeline(5, 30).catch_up(&mut loaded(), request());
        assert_eq!(windows, [window(5, 10), window(20, 30)]);
    }

    #[test]
    fn a_later_start_or_another_request_outdates_the_rows() {
        let mut cursor = loaded();
        let other = Digest::from_parts(["GET /refunds"]);
        assert_eq!(cursor.outdated_by(time(10), &request()), None);
        assert_eq!(
            cursor.outdated_by(time(11), &request()),
            Some(Restart::LaterStart)
        );
        assert_eq!(
            cursor.outdated_by(time(10), &other),
            Some(Restart::NewRequest)
        );

        cursor.restart();
        let windows = timeline(11, 30).catch_up(&mut cursor, other);
        assert_eq!(windows, [window(11, 30)]);
    }

    #[test]
    fn a_backfill_moves_neither_the_watermark_nor_the_request() {
        let mut cursor = loaded();
        let mut timeline = timeline(10, 30);
        timeline.backfill = Some(window(1, 2));

        let windows = timeline.backfill_only(&mut cursor, Digest::from_parts(["GET /refunds"]));

        assert_eq!(windows, [window(1, 2)]);
        assert_eq!(cursor, loaded());
    }

    #[test]
    fn a_new_stream_gets_what_was_backfilled_for_the_others() {
        let mut timeline = timeline(10, 20);
        timeline.backfilled = vec![window(3, 12)];
        let windows = timeline.catch_up(&mut PullCursor::default(), request());
        assert_eq!(windows, [window(3, 10), window(10, 20)]);
    }

    #[test]
    fn a_cursor_without_history_loads_old_time_again_only_after_an_edit() {
        let cases = [
            (false, vec![window(20, 30)]),
            (true, vec![window(10, 20), window(20, 30)]),
        ];
        for (is_edited, expected) in cases {
            let mut cursor = loaded();
            cursor.history = None;
            let mut timeline = timeline(10, 30);
            timeline.is_edited = is_edited;

            timeline.reconstruct_history(&mut cursor);

            assert_eq!(timeline.catch_up(&mut cursor, request()), expected);
        }
    }
}

//! The rule by which a source reads one window of time after another.

use plimsoll_contract::{Period, Timestamp, Window};

const DEFAULT_LAG: Period = Period::seconds(600);

/// How a source reads by time. Its *watermark* is the end of the last window that it committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incremental {
    /// Where the first window starts.
    pub start: Timestamp,
    /// How much of the latest time is left out, since the other side may still be writing there.
    pub lag: Period,
    /// How much time before the watermark is read again.
    pub lookback: Period,
}

impl Incremental {
    /// Returns a rule that leaves out the last 10 minutes, and reads nothing twice.
    pub fn starting(start: Timestamp) -> Self {
        Self {
            start,
            lag: DEFAULT_LAG,
            lookback: Period::default(),
        }
    }

    /// Returns the window to read now. Its end is the next watermark.
    ///
    /// With `end` for `now - lag`, rounded down to a whole second:
    ///
    /// | Watermark | Window |
    /// |---|---|
    /// | None | From `start` to `end` |
    /// | At or before `end` | From `watermark - lookback`, but not before `start`, to `end` |
    /// | After `end`, because the clock went back | `None` |
    ///
    /// A window that would be empty is `None` too.
    pub fn window(&self, watermark: Option<Timestamp>, now: Timestamp) -> Option<Window> {
        // Dropping the fraction of a valid time cannot fail.
        let end = Timestamp::from_second(self.lag.before(now).as_second()).ok()?;

        let from = match watermark {
            None => self.start,
            Some(watermark) if watermark > end => return None,
            Some(watermark) => self.lookback.before(watermark).max(self.start),
        };
        if from >= end {
            return None;
        }
        Some(Window::new(from, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::constant(minute * 60, 0)
    }

    fn minutes(from: i64, to: i64) -> Option<Window> {
        Some(Window::new(minute(from), minute(to)))
    }

    #[test]
    fn windows_leave_no_gap_and_a_clock_that_goes_back_moves_no_watermark() {
        let mut rule = Incremental::starting(minute(100));
        let watermark = Some(minute(120));
        assert_eq!(rule.window(None, minute(110)), None);
        assert_eq!(rule.window(None, minute(130)), minutes(100, 120));
        assert_eq!(rule.window(watermark, minute(135)), minutes(120, 125));

        rule.lookback = Period::seconds(3600);
        assert_eq!(rule.window(watermark, minute(135)), minutes(100, 125));
        assert_eq!(rule.window(watermark, minute(125)), None);
    }
}

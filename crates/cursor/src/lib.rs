#![doc = include_str!("../README.md")]

use plimsoll_contract::{Period, Timestamp, Window};

/// How a source reads by time. Its watermark is the end of the last window that it committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incremental {
    /// Where the first window starts.
    pub start: Timestamp,
    /// How much of the latest time is left out, since the other side may still be writing there.
    pub lag: Period,
    /// How much before the watermark is read again.
    pub lookback: Period,
}

impl Incremental {
    /// It leaves out the last 10 minutes, and reads nothing again.
    pub fn starting(start: Timestamp) -> Self {
        Self {
            start,
            lag: Period::seconds(600),
            lookback: Period::default(),
        }
    }

    /// What to read now, in whole seconds. `None` if nothing has settled since the watermark.
    pub fn window(&self, watermark: Option<Timestamp>, now: Timestamp) -> Option<Window> {
        let to = Timestamp::from_second(self.lag.before(now).as_second()).ok()?;
        let from = watermark.map_or(self.start, |mark| {
            self.lookback.before(mark).max(self.start)
        });
        (from < to && watermark.is_none_or(|mark| mark <= to)).then(|| Window::new(from, to))
    }
}

#[test]
fn windows_leave_no_gap_and_a_clock_that_goes_back_moves_no_watermark() {
    let at = |minute: i64| Timestamp::constant(minute * 60, 0);
    let mut rule = Incremental::starting(at(100));
    assert_eq!(rule.window(None, at(110)), None);
    assert_eq!(
        rule.window(None, at(130)),
        Some(Window::new(at(100), at(120)))
    );
    assert_eq!(
        rule.window(Some(at(120)), at(135)),
        Some(Window::new(at(120), at(125)))
    );
    rule.lookback = Period::seconds(3600);
    assert_eq!(
        rule.window(Some(at(120)), at(135)),
        Some(Window::new(at(100), at(125)))
    );
    assert_eq!(rule.window(Some(at(120)), at(125)), None);
}

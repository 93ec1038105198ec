//! Invalidation policies, which say when a change to an input makes its reader due.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Time;
use plimsoll_contract::Period;

use crate::Zone;

/// When a change to an input makes its reader due.
///
/// It deserialises from any of these:
///
/// ```yaml
/// - never
/// - always
/// - { cooldown: 2 hours }
/// - { at: ["08:00"], timezone: Europe/London }
/// - { if_older_than: 7 days, then: POLICY, else: POLICY }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// The change is ignored.
    Never,
    /// The reader is due at once.
    Always,
    /// The reader is due this long after the first change that it has not processed.
    Cooldown(Period),
    /// The reader is due at the first of these local times of day, from that change on.
    At(Vec<Time>, Zone),
    /// The first policy applies once the reader's partition has been over for this long. Until
    /// then, and for a reader without partitions, the second applies.
    IfOlderThan(Period, Box<[Policy; 2]>),
}

impl Policy {
    /// Decides when a change that was committed at `changed_at` makes the reader due.
    ///
    /// `partition_end` is the end of the reader's partition, if the reader has partitions.
    pub fn evaluate(
        &self,
        changed_at: Timestamp,
        partition_end: Option<Timestamp>,
        now: Timestamp,
    ) -> PolicyDecision {
        match self {
            Self::Never => PolicyDecision::IGNORE,
            // A change from a clock that runs ahead is due now as well.
            Self::Always => PolicyDecision::due(changed_at.min(now), AppliedRule::Always),
            Self::Cooldown(length) => {
                PolicyDecision::due(length.after(changed_at), AppliedRule::Cooldown(*length))
            }
            Self::At(times, zone) => match next_time_of_day(times, zone, changed_at) {
                Some((instant, time)) => PolicyDecision::due(instant, AppliedRule::At(time)),
                None => PolicyDecision::IGNORE,
            },
            Self::IfOlderThan(age, branches) => {
                let [when_old, when_recent] = &**branches;
                let old_from = partition_end.map(|end| age.after(end));
                if old_from.is_some_and(|time| time <= now) {
                    return when_old.evaluate(changed_at, partition_end, now);
                }
                let mut decision = when_recent.evaluate(changed_at, partition_end, now);
                decision.holds_until = decision.holds_until.into_iter().chain(old_from).min();
                decision
            }
        }
    }

    /// Whether the policy ignores changes, at least for partitions of some age.
    pub fn may_ignore(&self) -> bool {
        match self {
            Self::Never => true,
            Self::Always | Self::Cooldown(_) | Self::At(..) => false,
            Self::IfOlderThan(_, branches) => branches.iter().any(Self::may_ignore),
        }
    }
}

/// Returns the first instant from `start` on at which the local clock shows one of these times,
/// together with that time.
fn next_time_of_day(times: &[Time], zone: &Zone, start: Timestamp) -> Option<(Timestamp, Time)> {
    let today = zone.local_time(start).date();
    // The last date that can be represented has no tomorrow.
    let days = [Some(today), today.tomorrow().ok()].into_iter().flatten();

    let candidates = days.flat_map(|day| times.iter().map(move |&time| day.to_datetime(time)));
    candidates
        .filter_map(|local| Some((zone.first_instant_at(local)?, local.time())))
        .filter(|(instant, _)| *instant >= start)
        .min()
}

/// What a [`Policy`] says about one change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyDecision {
    /// When the reader is due, or `None` if the change is ignored.
    pub due_at: Option<Timestamp>,
    /// The part of the policy that decided.
    pub rule: AppliedRule,
    /// When the partition becomes old enough for another part of the policy to apply.
    pub holds_until: Option<Timestamp>,
}

impl PolicyDecision {
    const IGNORE: Self = Self {
        due_at: None,
        rule: AppliedRule::Never,
        holds_until: None,
    };

    fn due(time: Timestamp, rule: AppliedRule) -> Self {
        Self {
            due_at: Some(time),
            rule,
            holds_until: None,
        }
    }
}

/// The part of a [`Policy`] that decided about a change. It displays as in `cooldown 2 hours`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AppliedRule {
    /// [`Policy::Never`] decided.
    Never,
    /// [`Policy::Always`] decided.
    Always,
    /// [`Policy::Cooldown`] decided, with this length.
    Cooldown(Period),
    /// [`Policy::At`] decided, and this one of its times of day comes first.
    At(Time),
}

impl fmt::Display for AppliedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::Always => f.write_str("always"),
            Self::Cooldown(length) => write!(f, "cooldown {length}"),
            Self::At(time) => write!(f, "at {}", time.strftime("%H:%M")),
        }
    }
}

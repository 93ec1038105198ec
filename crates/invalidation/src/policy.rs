use std::fmt;

use jiff::Timestamp;
use jiff::civil::Time;
use plimsoll_contract::{Parsed, Period};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::Zone;

/// When a change to an input makes its reader due.
///
/// It deserialises from `never`, `always`, `{ cooldown: 2 hours }`, `{ at: ["08:00"], timezone: Europe/London }`, or
/// `{ if_older_than: 7 days, then: POLICY, else: POLICY }`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// It does not.
    Never,
    /// At once.
    Always,
    /// This long after the first change that has not been processed.
    Cooldown(Period),
    /// At the first of these times of day after that change.
    At(Vec<Time>, Zone),
    /// By the first policy once the partition has been over for this long, and until then by the second.
    IfOlderThan(Period, Box<[Policy; 2]>),
}

/// What a policy says of one change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ruling {
    /// When the reader is due. `None` if the change is ignored.
    pub due_at: Option<Timestamp>,
    /// The rule applied.
    pub rule: Rule,
    /// When the partition's age brings in another rule.
    pub holds_until: Option<Timestamp>,
}

/// The part of a policy that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// [`Policy::Never`].
    Never,
    /// [`Policy::Always`].
    Always,
    /// [`Policy::Cooldown`].
    Cooldown(Period),
    /// [`Policy::At`], with the time of day that comes first.
    At(Time),
}

impl Policy {
    /// Whether there is any change that it ignores.
    pub fn may_ignore(&self) -> bool {
        if let Self::IfOlderThan(_, branches) = self {
            branches.iter().any(Self::may_ignore)
        } else {
            *self == Self::Never
        }
    }

    /// Judges a change first made at `since`, to a partition that ends at `end`. Without one, there is no age.
    pub fn judge(&self, since: Timestamp, end: Option<Timestamp>, now: Timestamp) -> Ruling {
        let ruling = |due_at, rule| Ruling {
            due_at,
            rule,
            holds_until: None,
        };
        match self {
            Self::Never => ruling(None, Rule::Never),
            Self::Always => ruling(Some(since.min(now)), Rule::Always),
            Self::Cooldown(length) => ruling(Some(length.after(since)), Rule::Cooldown(*length)),
            Self::At(times, zone) => {
                let today = zone.local(since).date();
                let days = [Some(today), today.tomorrow().ok()].into_iter().flatten();
                let ticks = days.flat_map(|day| {
                    times.iter().filter_map(move |&time| {
                        Some((zone.first_at(day.to_datetime(time))?, time))
                    })
                });
                ticks
                    .filter(|(tick, _)| *tick >= since)
                    .min()
                    .map_or(ruling(None, Rule::Never), |(tick, time)| {
                        ruling(Some(tick), Rule::At(time))
                    })
            }
            Self::IfOlderThan(age, branches) => {
                let old_at = end.map(|end| age.after(end));
                let is_old = old_at.is_some_and(|time| time <= now);
                let mut ruling = branches[usize::from(!is_old)].judge(since, end, now);
                ruling.holds_until = ruling
                    .holds_until
                    .into_iter()
                    .chain(old_at.filter(|_| !is_old))
                    .min();
                ruling
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::Always => f.write_str("always"),
            Self::Cooldown(length) => write!(f, "cooldown {length}"),
            Self::At(time) => write!(f, "at {}", time.strftime("%H:%M")),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    cooldown: Option<Period>,
    at: Option<Vec<String>>,
    timezone: Option<Parsed<Zone>>,
    if_older_than: Option<Period>,
    then: Option<Policy>,
    r#else: Option<Policy>,
}

const FORMS: &str =
    "`never`, `always`, `{ cooldown }`, `{ at, timezone }` or `{ if_older_than, then, else }`";

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Policy;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(FORMS)
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Policy, E> {
                match word {
                    "never" => Ok(Policy::Never),
                    "always" => Ok(Policy::Always),
                    _ => Err(E::custom(format!(
                        "`{word}` is no policy; expected {FORMS}"
                    ))),
                }
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Policy, A::Error> {
                let own = Written::deserialize(de::value::MapAccessDeserializer::new(map))?;
                let time = |text: &String| {
                    text.parse().map_err(|_| {
                        de::Error::custom(format!("`{text}` is no time of day, such as 08:00"))
                    })
                };
                match (
                    own.cooldown,
                    own.at,
                    own.timezone,
                    own.if_older_than,
                    own.then,
                    own.r#else,
                ) {
                    (Some(length), None, None, None, None, None) => Ok(Policy::Cooldown(length)),
                    (None, Some(times), zone, None, None, None) if !times.is_empty() => {
                        Ok(Policy::At(
                            times.iter().map(time).collect::<Result<_, _>>()?,
                            zone.map(|zone| zone.0).unwrap_or_default(),
                        ))
                    }
                    (None, None, None, Some(age), Some(old), Some(young)) => {
                        Ok(Policy::IfOlderThan(age, Box::new([old, young])))
                    }
                    _ => Err(de::Error::custom(format!("expected {FORMS}"))),
                }
            }
        }

        deserializer.deserialize_any(Either)
    }
}

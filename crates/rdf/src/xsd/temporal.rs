//! Parses and compares the dates, times and durations of XML Schema.
//!
//! Their order is partial: a time without a zone may be in any zone, and a month may have any of
//! four lengths. A comparison gives `None` unless its result holds in every such case.

use std::cmp::Ordering;

use super::number::{all_digits, split_leading_digits};

const SECONDS_PER_DAY: i128 = 86_400;
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
/// The largest distance of a time zone from UTC, in seconds.
const MAX_OFFSET: i128 = 14 * 3600;
/// The year of a date that has none. It is a leap year, so that `--02-29` is valid.
const DEFAULT_YEAR: i64 = 1972;
/// This limit and `MAX_MONTHS` keep the day numbers of dates within an `i64`.
const MAX_YEAR_DIGITS: usize = 15;
const MAX_MONTHS: u64 = 1 << 52;
/// The years and months from which XML Schema measures durations in order to compare them.
const REFERENCE_MONTHS: [(i64, i64); 4] = [(1696, 9), (1697, 2), (1903, 3), (1903, 7)];

/// A date, a time or a part of either, as the instant at which it starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment<'a> {
    fields: Fields,
    /// Whole seconds from a fixed origin, in UTC if the moment has a zone.
    seconds: i128,
    /// The digits of the fraction of a second, without trailing zeros.
    fraction: &'a str,
    has_zone: bool,
}

/// Which fields a datatype has. Only moments with the same fields can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Fields {
    year: bool,
    month: bool,
    day: bool,
    time: bool,
}

impl Fields {
    fn for_datatype(datatype: &str) -> Self {
        let is_full = matches!(datatype, "dateTime" | "dateTimeStamp");
        Self {
            year: is_full || matches!(datatype, "date" | "gYear" | "gYearMonth"),
            month: is_full || matches!(datatype, "date" | "gYearMonth" | "gMonth" | "gMonthDay"),
            day: is_full || matches!(datatype, "date" | "gMonthDay" | "gDay"),
            time: is_full || datatype == "time",
        }
    }
}

/// A moment in a form that can be sorted and hashed. A missing zone counts as UTC.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct MomentKey<'a> {
    fields: Fields,
    seconds: i128,
    fraction: &'a str,
}

impl<'a> Moment<'a> {
    /// Parses a literal of the datatype with this local name, such as `gYear`.
    pub(super) fn parse(lexical: &'a str, datatype: &str) -> Option<Self> {
        let fields = Fields::for_datatype(datatype);
        let mut parser = Parser { rest: lexical };
        let mut seconds = 0;
        let mut fraction = "";

        let has_date = fields.year || fields.month || fields.day;
        if has_date {
            seconds = i128::from(parser.date(fields)?) * SECONDS_PER_DAY;
        }
        if fields.time {
            if has_date {
                parser.require("T")?;
            }
            let time = parser.time()?;
            fraction = time.fraction;
            // `24:00:00` is the start of the next day, or plain midnight if there is no date.
            seconds += if has_date {
                time.seconds
            } else {
                time.seconds % SECONDS_PER_DAY
            };
        }

        let has_zone = !parser.rest.is_empty();
        if has_zone {
            seconds -= parser.offset()?;
        } else if datatype == "dateTimeStamp" {
            return None;
        }
        if !parser.rest.is_empty() {
            return None;
        }
        Some(Self {
            fields,
            seconds,
            fraction,
            has_zone,
        })
    }

    pub(super) fn key(&self) -> MomentKey<'a> {
        MomentKey {
            fields: self.fields,
            seconds: self.seconds,
            fraction: self.fraction,
        }
    }

    pub(super) fn compare(&self, other: &Moment<'_>) -> Option<Ordering> {
        if self.fields != other.fields {
            return None;
        }
        let order_if_shifted = |shift: i128| {
            (self.seconds + shift, self.fraction).cmp(&(other.seconds, other.fraction))
        };
        if self.has_zone == other.has_zone {
            return Some(order_if_shifted(0));
        }
        // A time without a zone may be in any, so the order must hold at both extremes.
        let order = order_if_shifted(MAX_OFFSET);
        (order == order_if_shifted(-MAX_OFFSET)).then_some(order)
    }

    /// Compares two moments, taking one without a zone to be in UTC.
    pub(super) fn compare_in_utc(&self, other: &Moment<'_>) -> Option<Ordering> {
        if self.fields != other.fields {
            return None;
        }
        Some(self.key().cmp(&other.key()))
    }
}

/// A length of time. Months are kept apart because they have no fixed length.
#[derive(Clone, Copy, Debug)]
pub(super) struct Duration {
    months: i64,
    nanoseconds: i128,
}

impl Duration {
    /// Parses a literal of the datatype with this local name, such as `dayTimeDuration`.
    pub(super) fn parse(lexical: &str, datatype: &str) -> Option<Self> {
        let mut parser = Parser { rest: lexical };
        let sign = if parser.eat("-") { -1 } else { 1 };
        parser.require("P")?;

        let mut months = 0;
        if datatype != "dayTimeDuration" {
            months += parser.component("Y") * 12;
            months += parser.component("M");
        }
        let mut nanoseconds = 0;
        if datatype != "yearMonthDuration" {
            nanoseconds = parser.day_time_nanoseconds()?;
        }

        // `P` and `T` must each be followed by some component.
        if !parser.rest.is_empty() || lexical.ends_with(['P', 'T']) {
            return None;
        }
        let months = i64::try_from(months * sign).ok()?;
        if months.unsigned_abs() >= MAX_MONTHS {
            return None;
        }
        Some(Self {
            months,
            nanoseconds: nanoseconds * sign,
        })
    }

    /// Compares two durations. Months differ in length, so the order must hold from each of the
    /// [`REFERENCE_MONTHS`].
    pub(super) fn compare(&self, other: &Duration) -> Option<Ordering> {
        let orders = REFERENCE_MONTHS.map(|start| self.end_from(start).cmp(&other.end_from(start)));
        let is_unanimous = orders.iter().all(|&order| order == orders[0]);
        is_unanimous.then_some(orders[0])
    }

    /// Returns a number by which durations can be sorted and hashed.
    pub(super) fn key(&self) -> i128 {
        self.end_from(REFERENCE_MONTHS[0])
    }

    /// Returns when the duration ends if it starts with this month, in nanoseconds from an origin.
    fn end_from(&self, (year, month): (i64, i64)) -> i128 {
        let months = year * 12 + month - 1 + self.months;
        let day = day_number(months.div_euclid(12), months.rem_euclid(12) + 1, 1);
        i128::from(day) * SECONDS_PER_DAY * NANOSECONDS_PER_SECOND + self.nanoseconds
    }
}

struct TimeOfDay<'a> {
    /// Whole seconds since midnight.
    seconds: i128,
    /// The digits of the fraction of a second, without trailing zeros.
    fraction: &'a str,
}

/// Consumes the parts of a lexical form from the left. `None` means that the form is invalid.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn require(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    /// Consumes `prefix` if it comes next, and returns whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        self.require(prefix).is_some()
    }

    fn digits(&mut self) -> &'a str {
        let (digits, rest) = split_leading_digits(self.rest);
        self.rest = rest;
        digits
    }

    fn two_digits(&mut self, min: i64, max: i64) -> Option<i64> {
        let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = self.rest.as_bytes() else {
            return None;
        };
        self.rest = &self.rest[2..];
        let number = i64::from(tens - b'0') * 10 + i64::from(ones - b'0');
        (min..=max).contains(&number).then_some(number)
    }

    /// Consumes a date, and returns its [`day_number`]. A missing month is January, of 31 days.
    fn date(&mut self, fields: Fields) -> Option<i64> {
        let mut year = DEFAULT_YEAR;
        if fields.year {
            year = self.year()?;
        } else {
            // A hyphen stands in for the missing year.
            self.require("-")?;
        }
        let mut month = 1;
        if fields.month {
            self.require("-")?;
            month = self.two_digits(1, 12)?;
        }
        let mut day = 1;
        if fields.day {
            self.require(if fields.month { "-" } else { "--" })?;
            day = self.two_digits(1, days_in_month(year, month))?;
        }
        Some(day_number(year, month, day))
    }

    fn year(&mut self) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let digits = self.digits();
        let has_extra_zero = digits.len() > 4 && digits.starts_with('0');
        if !(4..=MAX_YEAR_DIGITS).contains(&digits.len()) || has_extra_zero {
            return None;
        }
        Some(digits.parse::<i64>().ok()? * sign)
    }

    fn time(&mut self) -> Option<TimeOfDay<'a>> {
        let hour = self.two_digits(0, 24)?;
        self.require(":")?;
        let minute = self.two_digits(0, 59)?;
        self.require(":")?;
        let second = self.two_digits(0, 59)?;
        let seconds = i128::from(hour * 3600 + minute * 60 + second);

        let mut fraction = "";
        if self.eat(".") {
            let digits = self.digits();
            if digits.is_empty() {
                return None;
            }
            fraction = digits.trim_end_matches('0');
        }

        let is_end_of_day = seconds == SECONDS_PER_DAY && fraction.is_empty();
        if hour == 24 && !is_end_of_day {
            return None;
        }
        Some(TimeOfDay { seconds, fraction })
    }

    /// Consumes a time zone, and returns how many seconds it is ahead of UTC.
    fn offset(&mut self) -> Option<i128> {
        if self.eat("Z") {
            return Some(0);
        }
        let sign = if self.eat("+") {
            1
        } else {
            self.require("-")?;
            -1
        };
        let hours = self.two_digits(0, 14)?;
        self.require(":")?;
        let minutes = self.two_digits(0, 59)?;
        let offset = i128::from(hours * 3600 + minutes * 60);
        (offset <= MAX_OFFSET).then_some(sign * offset)
    }

    /// Consumes the days, hours, minutes and seconds of a duration, and returns their total.
    fn day_time_nanoseconds(&mut self) -> Option<i128> {
        let mut nanoseconds = self.component("D") * SECONDS_PER_DAY * NANOSECONDS_PER_SECOND;
        if !self.eat("T") {
            return Some(nanoseconds);
        }
        let hours = self.component("H");
        let minutes = self.component("M");
        nanoseconds += (hours * 60 + minutes) * 60 * NANOSECONDS_PER_SECOND;
        if let Some(seconds) = self.rest.strip_suffix('S') {
            nanoseconds += seconds_as_nanoseconds(seconds)?;
            self.rest = "";
        }
        Some(nanoseconds)
    }

    /// Consumes a count and its unit, as in `12H`. If something else comes next, the count is 0.
    fn component(&mut self, unit: &str) -> i128 {
        let (digits, rest) = split_leading_digits(self.rest);
        let Ok(count) = digits.parse::<u64>() else {
            return 0;
        };
        let Some(rest) = rest.strip_prefix(unit) else {
            return 0;
        };
        self.rest = rest;
        count.into()
    }
}

fn seconds_as_nanoseconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    if fraction.is_empty() || !all_digits(whole) || !all_digits(fraction) {
        return None;
    }
    // The fraction is padded or cut to nine digits.
    let nanoseconds: i128 = format!("{fraction:0<9.9}").parse().ok()?;
    let seconds: u64 = whole.parse().ok()?;
    Some(i128::from(seconds) * NANOSECONDS_PER_SECOND + nanoseconds)
}

fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Returns the number of days from a fixed origin to a date of the Gregorian calendar.
fn day_number(year: i64, month: i64, day: i64) -> i64 {
    // Years are counted from March, so that the leap day comes last.
    let year = if month > 2 { year } else { year - 1 };
    let months_since_march = if month > 2 { month - 3 } else { month + 9 };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    // From March on, the lengths of months repeat after five, which have 153 days.
    let days_before_month = (153 * months_since_march + 2) / 5;
    year * 365 + leap_days + days_before_month + day
}

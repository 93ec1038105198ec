use std::cmp::Ordering;

use super::number::all_digits;

/// Which fields a type has. Only moments with the same fields compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fields {
    year: bool,
    month: bool,
    day: bool,
    time: bool,
}

/// A date, a time or a part of either, as the instant at which it starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment<'a> {
    fields: Fields,
    seconds: i128,
    /// Without trailing zeros.
    fraction: &'a str,
    zoned: bool,
}

const DAY: i128 = 86_400;
const WIDEST_OFFSET: i128 = 14 * 3600;

impl<'a> Moment<'a> {
    pub(super) fn parse(lexical: &'a str, datatype: &str) -> Option<Self> {
        let (year, month, day, time) = match datatype {
            "date" => (true, true, true, false),
            "time" => (false, false, false, true),
            "gYear" => (true, false, false, false),
            "gYearMonth" => (true, true, false, false),
            "gMonth" => (false, true, false, false),
            "gMonthDay" => (false, true, true, false),
            "gDay" => (false, false, true, false),
            _ => (true, true, true, true),
        };
        let fields = Fields {
            year,
            month,
            day,
            time,
        };
        let mut text = Text(lexical);
        let mut seconds = if year || month || day {
            i128::from(text.date(fields)?) * DAY
        } else {
            0
        };
        let mut fraction = "";
        if time {
            if year {
                text.expect("T")?;
            }
            let since_midnight;
            (since_midnight, fraction) = text.time()?;
            seconds += if year {
                since_midnight
            } else {
                since_midnight % DAY
            };
        }
        let zoned = !text.0.is_empty();
        if zoned {
            seconds -= text.offset()?;
        }
        (text.0.is_empty() && (zoned || datatype != "dateTimeStamp")).then_some(Self {
            fields,
            seconds,
            fraction,
            zoned,
        })
    }

    /// For sorting and hashing. A missing zone counts as UTC.
    pub(super) fn key(&self) -> (Fields, i128, &'a str) {
        (self.fields, self.seconds, self.fraction)
    }

    pub(super) fn compare(&self, other: &Moment<'_>) -> Option<Ordering> {
        if self.fields != other.fields {
            return None;
        }
        let shifted =
            |by: i128| (self.seconds + by, self.fraction).cmp(&(other.seconds, other.fraction));
        if self.zoned == other.zoned {
            return Some(shifted(0));
        }
        // A time without a zone may be in any, so the order must hold in all of them.
        Some(shifted(WIDEST_OFFSET)).filter(|&order| order == shifted(-WIDEST_OFFSET))
    }
}

struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn expect(&mut self, prefix: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(prefix)?;
        Some(())
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self
            .0
            .split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    fn two_digits(&mut self, min: i64, max: i64) -> Option<i64> {
        let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = self.0.as_bytes() else {
            return None;
        };
        self.0 = &self.0[2..];
        Some(i64::from((tens - b'0') * 10 + ones - b'0')).filter(|n| (min..=max).contains(n))
    }

    /// Days from a fixed origin. A missing year is a leap year, and a missing month has 31 days.
    fn date(&mut self, fields: Fields) -> Option<i64> {
        let (mut year, mut month, mut day) = (1972, 1, 1);
        let sign = self.expect("-");
        if fields.year {
            let digits = self.digits();
            if !(4..=15).contains(&digits.len()) || digits.len() > 4 && digits.starts_with('0') {
                return None;
            }
            year = digits.parse::<i64>().ok()? * if sign.is_some() { -1 } else { 1 };
        } else {
            sign?;
        }
        if fields.month {
            self.expect("-")?;
            month = self.two_digits(1, 12)?;
        }
        if fields.day {
            self.expect(if fields.month { "-" } else { "--" })?;
            day = self.two_digits(1, days_in_month(year, month))?;
        }
        Some(day_number(year, month, day))
    }

    fn time(&mut self) -> Option<(i128, &'a str)> {
        let hour = self.two_digits(0, 24)?;
        self.expect(":")?;
        let minute = self.two_digits(0, 59)?;
        self.expect(":")?;
        let seconds = i128::from(hour * 3600 + minute * 60 + self.two_digits(0, 59)?);
        let fraction = match self.expect(".") {
            Some(()) => Some(self.digits())
                .filter(|digits| !digits.is_empty())?
                .trim_end_matches('0'),
            None => "",
        };
        (hour < 24 || seconds == DAY && fraction.is_empty()).then_some((seconds, fraction))
    }

    fn offset(&mut self) -> Option<i128> {
        if self.expect("Z").is_some() {
            return Some(0);
        }
        let sign = self
            .expect("+")
            .map(|()| 1)
            .or_else(|| self.expect("-").map(|()| -1))?;
        let hours = self.two_digits(0, 14)?;
        self.expect(":")?;
        let offset = i128::from(hours * 3600 + self.two_digits(0, 59)? * 60);
        (offset <= WIDEST_OFFSET).then_some(sign * offset)
    }

    /// A count followed by its unit, or nothing.
    fn component(&mut self, unit: &str) -> Option<i128> {
        let mut ahead = Text(self.0);
        let count = ahead.digits().parse::<u64>().ok()?;
        ahead.expect(unit)?;
        *self = ahead;
        Some(count.into())
    }
}

fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Counts years from March, so that the leap day comes last.
fn day_number(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    year * 365 + year.div_euclid(4) - year.div_euclid(100)
        + year.div_euclid(400)
        + (153 * month + 2) / 5
        + day
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Duration {
    months: i64,
    nanoseconds: i128,
}

const SECOND: i128 = 1_000_000_000;

impl Duration {
    pub(super) fn parse(lexical: &str, datatype: &str) -> Option<Self> {
        let mut text = Text(lexical);
        let sign = if text.expect("-").is_some() { -1 } else { 1 };
        text.expect("P")?;
        let (mut months, mut nanoseconds) = (0, 0);
        if datatype != "dayTimeDuration" {
            months = text.component("Y").unwrap_or(0) * 12 + text.component("M").unwrap_or(0);
        }
        if datatype != "yearMonthDuration" {
            nanoseconds = text.component("D").unwrap_or(0) * DAY * SECOND;
            if text.expect("T").is_some() {
                nanoseconds += (text.component("H").unwrap_or(0) * 60
                    + text.component("M").unwrap_or(0))
                    * 60
                    * SECOND;
                if let Some(seconds) = text.0.strip_suffix('S') {
                    nanoseconds += parse_seconds(seconds)?;
                    text.0 = "";
                }
            }
        }
        let months = i64::try_from(months * sign)
            .ok()
            .filter(|months| months.abs() < 1 << 52)?;
        (text.0.is_empty() && !lexical.ends_with(['P', 'T'])).then_some(Self {
            months,
            nanoseconds: nanoseconds * sign,
        })
    }

    /// Months differ in length, so the order must hold from each of the four dates that XML Schema names.
    pub(super) fn compare(&self, other: &Duration) -> Option<Ordering> {
        let orders = [(1696, 9), (1697, 2), (1903, 3), (1903, 7)]
            .map(|start| self.after(start).cmp(&other.after(start)));
        orders
            .iter()
            .all(|&order| order == orders[0])
            .then_some(orders[0])
    }

    /// For sorting and hashing.
    pub(super) fn key(&self) -> i128 {
        self.after((1696, 9))
    }

    fn after(&self, (year, month): (i64, i64)) -> i128 {
        let months = year * 12 + month - 1 + self.months;
        i128::from(day_number(
            months.div_euclid(12),
            months.rem_euclid(12) + 1,
            1,
        )) * DAY
            * SECOND
            + self.nanoseconds
    }
}

fn parse_seconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    if fraction.is_empty() || !all_digits(whole) || !all_digits(fraction) {
        return None;
    }
    let nanoseconds: i128 = format!("{fraction:0<9.9}").parse().ok()?;
    Some(i128::from(whole.parse::<u64>().ok()?) * SECOND + nanoseconds)
}

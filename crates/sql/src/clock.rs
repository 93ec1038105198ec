//! Gives a query its job's time in place of the machine's, and notes that the query asked for it.
//!
//! SQLite reads the clock inside its date functions. They are replaced by functions that put the
//! job's time where `'now'` stands, and leave the rest to the originals in a second connection.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::tz::Offset;
use plimsoll_contract::{ClockReading, Timestamp};
use plimsoll_handler::JobContext;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::Value;
use rusqlite::{Connection, Result, params_from_iter};

const ANY_ARITY: i32 = -1;
/// Each date function, with the index of the argument that holds its time.
const FUNCTIONS: [(&str, usize); 6] = [
    ("date", 0),
    ("time", 0),
    ("datetime", 0),
    ("julianday", 0),
    ("unixepoch", 0),
    ("strftime", 1),
];
/// Each keyword for the present, with the function that gives the same.
const KEYWORDS: [(&str, &str); 3] = [
    ("current_date", "date"),
    ("current_time", "time"),
    ("current_timestamp", "datetime"),
];

/// Whether the text of a query asks for the present.
pub(crate) fn may_be_read_by(sql: &str) -> bool {
    let sql: String = sql.to_lowercase().split_whitespace().collect();
    let lacks_time = |after_name: &str| {
        after_name
            .split_once('\'')
            .is_some_and(|(_, rest)| rest.starts_with(')'))
    };
    names_the_present(&sql)
        || KEYWORDS.iter().any(|(keyword, _)| sql.contains(keyword))
        || FUNCTIONS
            .iter()
            .any(|(name, _)| sql.contains(&format!("{name}()")))
        || sql.split("strftime('").skip(1).any(lacks_time)
}

fn names_the_present(lowercase_sql: &str) -> bool {
    lowercase_sql.contains("'now'") || lowercase_sql.contains("'subsec")
}

/// Replaces the date functions that `sql` could read the clock with. Other calls keep their speed.
pub(crate) fn register(db: &Connection, sql: &str, job: &JobContext) -> Result<()> {
    let names_the_present = names_the_present(&sql.to_lowercase());
    let originals = Arc::new(Mutex::new(Connection::open_in_memory()?));
    let replace = |name: &str, arity: i32, original: &'static str, time_index: usize| {
        let function = DateFunction {
            original,
            time_index,
            job: job.clone(),
            originals: Arc::clone(&originals),
        };
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
        db.create_scalar_function(name, arity, flags, move |call| function.call(call))
    };
    for (name, time_index) in FUNCTIONS {
        // A call that leaves its time out means the present.
        let arity = if names_the_present {
            ANY_ARITY
        } else {
            time_index as i32
        };
        replace(name, arity, name, time_index)?;
    }
    for (keyword, original) in KEYWORDS {
        replace(keyword, 0, original, 0)?;
    }
    if names_the_present {
        replace("timediff", 2, "timediff", 0)?;
    }
    Ok(())
}

struct DateFunction {
    original: &'static str,
    time_index: usize,
    job: JobContext,
    originals: Arc<Mutex<Connection>>,
}

impl DateFunction {
    fn call(&self, call: &Context<'_>) -> Result<Value> {
        let mut arguments = (0..call.len())
            .map(|index| call.get::<Value>(index))
            .collect::<Result<Vec<_>>>()?;
        if arguments.len() == self.time_index {
            arguments.push(Value::Text("now".into()));
        }
        if is_one_of(arguments.get(self.time_index), &["subsec", "subsecond"]) {
            arguments.insert(self.time_index, Value::Text("now".into()));
        }
        let times = if self.original == "timediff" { 2 } else { 1 };
        for index in self.time_index..self.time_index + times {
            if is_one_of(arguments.get(index), &["now"]) {
                let now = self.job.details().started_at();
                let holds_until = if self.uses_only_the_date(&arguments) {
                    next_midnight(now)
                } else {
                    None
                };
                let reading = ClockReading::new(now, holds_until);
                self.job.dependencies().note_clock(reading);
                arguments[index] = Value::Text(format!("{now:.3}"));
            }
        }
        let sql = format!(
            "SELECT {}({})",
            self.original,
            vec!["?"; arguments.len()].join(", ")
        );
        let originals = self
            .originals
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        originals
            .prepare_cached(&sql)?
            .query_row(params_from_iter(arguments), |row| row.get(0))
    }

    /// Whether the call gives the same all day: it is `date`, and moves by whole days at most.
    fn uses_only_the_date(&self, arguments: &[Value]) -> bool {
        let moves_by_days = |modifier: &Value| {
            let Value::Text(modifier) = modifier else {
                return false;
            };
            let modifier = modifier.to_lowercase();
            match modifier.split_once(' ') {
                Some(("start" | "weekday", _)) => true,
                Some((count, unit)) => {
                    count.parse::<i64>().is_ok()
                        && ["day", "month", "year"].contains(&unit.trim().trim_end_matches('s'))
                }
                None => false,
            }
        };
        self.original == "date" && arguments.iter().skip(1).all(moves_by_days)
    }
}

fn is_one_of(argument: Option<&Value>, words: &[&str]) -> bool {
    let Some(Value::Text(text)) = argument else {
        return false;
    };
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Returns the next midnight in UTC, which is the zone of SQLite's dates.
fn next_midnight(now: Timestamp) -> Option<Timestamp> {
    let tomorrow = Offset::UTC.to_datetime(now).date().tomorrow().ok()?;
    Offset::UTC.to_timestamp(tomorrow.into()).ok()
}

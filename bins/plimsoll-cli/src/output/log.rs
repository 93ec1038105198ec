//! Messages for the user on standard error, as text or, with `--log-json`, as JSON objects.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use plimsoll::contract::Clock;
use serde_json::json;

use super::text::printable;

/// The clock for the timestamps of JSON messages. While it is not set, messages are text.
static JSON_CLOCK: OnceLock<Arc<dyn Clock>> = OnceLock::new();

/// Makes every later message a JSON object.
pub(crate) fn use_json(clock: Arc<dyn Clock>) {
    JSON_CLOCK.get_or_init(|| clock);
}

pub(crate) fn error(message: impl Display) {
    write_line("ERROR", "error: ", &message.to_string());
}

pub(crate) fn warning(message: impl Display) {
    write_line("WARN", "warning: ", &message.to_string());
}

pub(crate) fn info(message: impl Display) {
    write_line("INFO", "", &message.to_string());
}

fn write_line(json_level: &str, text_prefix: &str, message: &str) {
    let line = match JSON_CLOCK.get() {
        Some(clock) => {
            json!({ "timestamp": clock.now(), "level": json_level, "message": message }).to_string()
        }
        None => format!("{text_prefix}{}", printable(message)),
    };
    // If standard error is closed, there is nowhere to report that.
    let _ = writeln!(io::stderr(), "{line}");
}

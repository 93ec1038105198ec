//! Sets up a process's log, as text or as JSON, and has its child processes use the same format.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use tracing::Level;

const LEVEL_VARIABLE: &str = "PLIMSOLL_LOG";
const FORMAT_VARIABLE: &str = "PLIMSOLL_LOG_FORMAT";
const JSON_FORMAT: &str = "json";

/// Whether this process logs JSON.
static LOGS_JSON: AtomicBool = AtomicBool::new(false);

/// Sends the log to standard error, unless it goes somewhere already. Returns whether it is JSON.
///
/// `PLIMSOLL_LOG` names the level. By default a server logs the end of each job, and any other
/// process only warnings. Each line is a JSON object if `as_json` is set, or if
/// `PLIMSOLL_LOG_FORMAT` is `json`.
pub fn log_to_stderr(is_server: bool, as_json: bool) -> bool {
    let default_level = if is_server { Level::INFO } else { Level::WARN };
    // A level that is misspelt must not keep the program from starting.
    let level = match env::var(LEVEL_VARIABLE) {
        Ok(name) => name.parse().unwrap_or(default_level),
        Err(_) => default_level,
    };
    let as_json = as_json || env::var(FORMAT_VARIABLE).is_ok_and(|format| format == JSON_FORMAT);
    LOGS_JSON.store(as_json, Ordering::Relaxed);

    let builder = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .with_max_level(level);
    // This fails only if the program has set up a log already, which then stays.
    let _ = if as_json {
        builder
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .try_init()
    } else {
        builder.try_init()
    };
    as_json
}

/// Makes a child process log JSON if this process does.
pub(super) fn pass_format_to_child(command: &mut Command) {
    if LOGS_JSON.load(Ordering::Relaxed) {
        command.env(FORMAT_VARIABLE, JSON_FORMAT);
    }
}

//! Turns the exit status of a child process into a job's error.

use std::process::ExitStatus;

use plimsoll_contract::JobError;

/// Returns the error for a process that did not succeed. `program` names it in the message.
///
/// A process that was ended from outside counts as [interrupted](JobError::interrupted). Any
/// other failure is permanent.
pub fn describe_exit(program: &str, status: ExitStatus) -> JobError {
    if was_ended_from_outside(status) {
        JobError::interrupted(format!("{program} was ended by {status}"))
    } else {
        JobError::permanent(format!("{program} ended with {status}"))
    }
}

#[cfg(unix)]
fn was_ended_from_outside(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::Signal;

    let signals = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP];
    signals
        .iter()
        .any(|signal| status.signal() == Some(signal.as_raw()))
}

#[cfg(not(unix))]
fn was_ended_from_outside(_status: ExitStatus) -> bool {
    false
}

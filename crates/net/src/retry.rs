//! Repeats a step that has failed, with a wait before each further try.
//!
//! `backon` supplies the growing waits. The loop is not its `BlockingRetry`, which cannot heed a
//! `Retry-After` or cancel a wait. Its jitter is not used either, because that can lengthen a wait
//! to twice the limit.

use std::ops::RangeInclusive;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use plimsoll_contract::{JobError, Period};
use reqwest::StatusCode;

/// How often a wait calls [`RetryHook::heartbeat`].
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(125);
/// A random wait is at least this long, unless its limit is shorter.
const SHORTEST_RANDOM_WAIT: Duration = Duration::from_millis(100);

/// How often to try a step again, and how long to wait first.
///
/// The default is the policy of HTTP sources and webhooks.
#[derive(Clone, Debug)]
pub struct RetryPolicy {
    /// How many tries may follow the first one. The default is 8.
    pub max_retries: u32,
    /// A lower limit for the tries that get no answer at all. By default there is none.
    pub max_unanswered_retries: Option<u32>,
    /// The wait before the second try. Each further wait is twice as long. The default is 125 ms.
    pub first_wait: Duration,
    /// The limit of any wait. The default is a minute.
    pub longest_wait: Duration,
    /// Whether each wait is shortened at random, so that many clients do not come back together. A
    /// wait that the server asks for is never randomised. The default is `false`.
    pub has_random_waits: bool,
    /// What to do when a server asks for more than `longest_wait`. The default is to give up.
    pub long_retry_after: LongRetryAfter,
    /// The statuses that are worth another try. The default is 408, 425, 429, and all from 500 on
    /// except 501.
    pub statuses: &'static [RangeInclusive<u16>],
}

/// What to do when a server asks for a longer wait than the policy allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongRetryAfter {
    /// Return the error. A job can then give up its worker, and be queued again for later.
    GiveUp,
    /// Wait as long as the policy allows, and try again.
    Shorten,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_retries: 8,
            max_unanswered_retries: None,
            first_wait: Duration::from_millis(125),
            longest_wait: Duration::from_secs(60),
            has_random_waits: false,
            long_retry_after: LongRetryAfter::GiveUp,
            statuses: &[408..=408, 425..=425, 429..=429, 500..=500, 502..=999],
        }
    }
}

impl RetryPolicy {
    /// Calls `attempt` until it succeeds, fails for good, or has used up its tries.
    ///
    /// # Errors
    /// Returns the last error of `attempt`, or the error with which `hook` cancels.
    pub fn run<T, E: Retryable>(
        &self,
        hook: &impl RetryHook<E>,
        mut attempt: impl FnMut() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut tries = 0;
        let mut unanswered_tries = 0;
        loop {
            hook.heartbeat()?;
            let error = match attempt() {
                Err(error) if error.is_temporary() && !hook.is_stopping() => error,
                result => return result,
            };
            tries += 1;
            unanswered_tries += u32::from(error.is_unanswered());

            let is_unreachable = self
                .max_unanswered_retries
                .is_some_and(|limit| unanswered_tries > limit);
            match self.wait_after(tries, error.retry_after()) {
                Some(wait) if !is_unreachable => {
                    hook.before_retry(&error, wait);
                    sleep(wait, hook)?;
                }
                _ => return Err(error.after_last_try(tries, self.max_retries.saturating_add(1))),
            }
        }
    }

    /// Returns how long to wait after `tries` failed tries, or `None` to give up. `retry_after` is
    /// the wait that the server has asked for.
    ///
    /// This is for a loop that [`run`](Self::run) cannot express.
    pub fn wait_after(&self, tries: u32, retry_after: Option<Duration>) -> Option<Duration> {
        debug_assert!(tries > 0, "a wait follows a failed try");
        let mut waits = ExponentialBuilder::new()
            .with_min_delay(self.first_wait)
            .with_max_delay(self.longest_wait)
            .with_max_times(self.max_retries as usize)
            .build();
        let scheduled = waits.nth(tries.saturating_sub(1) as usize)?;

        match retry_after {
            Some(asked) if asked <= self.longest_wait => Some(asked),
            Some(_) => match self.long_retry_after {
                LongRetryAfter::GiveUp => None,
                LongRetryAfter::Shorten => Some(self.longest_wait),
            },
            None if self.has_random_waits => Some(random_wait_up_to(scheduled)),
            None => Some(scheduled),
        }
    }

    /// Returns whether a reply with this status is worth another try.
    pub fn retries_status(&self, status: StatusCode) -> bool {
        let code = status.as_u16();
        self.statuses.iter().any(|range| range.contains(&code))
    }
}

fn random_wait_up_to(longest: Duration) -> Duration {
    let shortest = SHORTEST_RANDOM_WAIT.min(longest);
    shortest + (longest - shortest).mul_f64(fastrand::f64())
}

/// An error that tells a [`RetryPolicy`] whether and when to try again.
pub trait Retryable: Sized {
    /// Returns whether the same step may succeed later.
    fn is_temporary(&self) -> bool;

    /// Returns the wait that the server has asked for.
    fn retry_after(&self) -> Option<Duration>;

    /// Returns whether the server did not answer at all.
    fn is_unanswered(&self) -> bool {
        false
    }

    /// Returns the error to report when the policy gives up after `tries` of its `max_tries`.
    fn after_last_try(self, tries: u32, max_tries: u32) -> Self;
}

impl Retryable for JobError {
    fn is_temporary(&self) -> bool {
        JobError::is_temporary(self)
    }

    fn retry_after(&self) -> Option<Duration> {
        JobError::retry_after(self).map(Period::duration)
    }

    fn after_last_try(self, tries: u32, max_tries: u32) -> Self {
        self.map_message(|cause| format!("{cause} (try {tries} of {max_tries})"))
    }
}

/// Lets the caller of [`RetryPolicy::run`] stay alive during its waits, and cancel them.
pub trait RetryHook<E> {
    /// Is called before each try, and every 125 ms of a wait.
    ///
    /// # Errors
    /// An error cancels the wait and all further tries, and is returned to the caller.
    fn heartbeat(&self) -> Result<(), E> {
        Ok(())
    }

    /// Returns whether the caller is being stopped. A failure is then returned as it is.
    fn is_stopping(&self) -> bool {
        false
    }

    /// Is called with each error that will be tried again, and the wait that starts now.
    fn before_retry(&self, _error: &E, _wait: Duration) {}
}

/// The hook of a caller that needs no heartbeat, and never cancels.
#[derive(Clone, Copy, Debug)]
pub struct NoHook;

impl<E> RetryHook<E> for NoHook {}

/// Sleeps for `wait`, with a heartbeat every 125 ms.
///
/// # Errors
/// Ends early with the error of a heartbeat.
pub fn sleep<E>(wait: Duration, hook: &impl RetryHook<E>) -> Result<(), E> {
    let mut remaining = wait;
    while !remaining.is_zero() {
        hook.heartbeat()?;
        let slice = remaining.min(HEARTBEAT_INTERVAL);
        std::thread::sleep(slice);
        remaining -= slice;
    }
    Ok(())
}

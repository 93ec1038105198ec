//! The retry policy: which failures it repeats, how long it waits, and how it is cancelled.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use plimsoll_contract::{JobError, Period};
use plimsoll_net::{LongRetryAfter, NoHook, Request, RetryHook, RetryPolicy, Retryable};

use crate::server::{Server, answer, answer_with_header};

/// A hook that notes what it is told, and cancels once its heartbeats are used up.
struct Recorder {
    heartbeats_left: Cell<u32>,
    is_stopping: bool,
    waits: RefCell<Vec<Duration>>,
}

impl Recorder {
    fn with_heartbeats(count: u32) -> Self {
        Self {
            heartbeats_left: Cell::new(count),
            is_stopping: false,
            waits: RefCell::default(),
        }
    }
}

impl RetryHook<JobError> for Recorder {
    fn heartbeat(&self) -> Result<(), JobError> {
        let left = self.heartbeats_left.get().checked_sub(1);
        let left = left.ok_or_else(|| JobError::interrupted("canceled"))?;
        self.heartbeats_left.set(left);
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    fn before_retry(&self, _: &JobError, wait: Duration) {
        self.waits.borrow_mut().push(wait);
    }
}

fn quick_policy() -> RetryPolicy {
    RetryPolicy {
        max_retries: 2,
        first_wait: Duration::from_millis(1),
        ..RetryPolicy::default()
    }
}

/// Gets the server's URL under a policy. An error's message is the status code.
fn get(
    server: &Server,
    policy: &RetryPolicy,
    hook: &impl RetryHook<JobError>,
) -> Result<(), JobError> {
    let client = server.client();
    policy.run(hook, || {
        let reply = client.fetch(&Request::get(&server.url)).unwrap();
        if reply.status.is_success() {
            return Ok(());
        }
        if !policy.retries_status(reply.status) {
            return Err(JobError::permanent(reply.status.as_u16()));
        }
        let error = JobError::temporary(reply.status.as_u16());
        match reply.retry_after(None) {
            Some(wait) => Err(error.with_retry_after(wait)),
            None => Err(error),
        }
    })
}

#[test]
fn a_temporary_failure_is_tried_again_after_the_wait_that_the_server_asks_for() {
    let server = Server::start(|number, _| match number {
        0 => answer(503, ""),
        1 => answer_with_header(429, "Retry-After: 0"),
        _ => answer(200, ""),
    });
    let hook = Recorder::with_heartbeats(u32::MAX);

    assert_eq!(get(&server, &quick_policy(), &hook), Ok(()));
    assert_eq!(
        hook.waits.take(),
        [Duration::from_millis(1), Duration::ZERO]
    );
}

#[test]
fn only_the_policys_statuses_are_tried_again_and_only_up_to_its_limit() {
    let cases = [
        (404, "404", 1),
        (501, "501", 1),
        (500, "500 (try 3 of 3)", 3),
    ];
    for (status, message, tries) in cases {
        let server = Server::start(move |_, _| answer(status, ""));
        let error = get(&server, &quick_policy(), &NoHook).unwrap_err();
        assert_eq!(error.to_string(), message);
        assert_eq!(server.received().len(), tries);
    }
}

#[test]
fn a_long_retry_after_is_left_to_the_caller_or_shortened() {
    let server = Server::start(|_, _| answer_with_header(429, "Retry-After: 3600"));

    let error = get(&server, &quick_policy(), &NoHook).unwrap_err();
    assert_eq!(error.to_string(), "429 (try 1 of 3)");
    assert_eq!(error.retry_after(), Some(Period::seconds(3600)));

    let policy = RetryPolicy {
        longest_wait: Duration::from_millis(5),
        long_retry_after: LongRetryAfter::Shorten,
        ..quick_policy()
    };
    let hook = Recorder::with_heartbeats(u32::MAX);
    assert!(get(&server, &policy, &hook).is_err());
    assert_eq!(hook.waits.take(), [policy.longest_wait; 2]);
}

#[test]
fn a_heartbeat_cancels_a_wait() {
    let server = Server::start(|_, _| answer_with_header(429, "Retry-After: 60"));
    let hook = Recorder::with_heartbeats(3);

    let result = get(&server, &quick_policy(), &hook);

    assert_eq!(result, Err(JobError::interrupted("canceled")));
    assert_eq!(server.received().len(), 1);
}

#[test]
fn a_caller_that_is_stopping_gets_the_first_error_as_it_is() {
    let server = Server::start(|_, _| answer(503, ""));
    let mut hook = Recorder::with_heartbeats(u32::MAX);
    hook.is_stopping = true;

    let result = get(&server, &quick_policy(), &hook);

    assert_eq!(result, Err(JobError::temporary(503)));
}

#[test]
fn tries_without_an_answer_have_a_separate_limit() {
    #[derive(Debug, PartialEq)]
    struct Silence {
        tries: u32,
    }

    impl Retryable for Silence {
        fn is_temporary(&self) -> bool {
            true
        }

        fn retry_after(&self) -> Option<Duration> {
            None
        }

        fn is_unanswered(&self) -> bool {
            true
        }

        fn after_last_try(self, tries: u32, _: u32) -> Self {
            Self { tries }
        }
    }

    let policy = RetryPolicy {
        max_retries: 10,
        max_unanswered_retries: Some(3),
        ..quick_policy()
    };
    let result = policy.run(&NoHook, || Err::<(), _>(Silence { tries: 1 }));
    assert_eq!(result, Err(Silence { tries: 4 }));
}

#[test]
fn waits_double_up_to_the_longest() {
    let policy = RetryPolicy {
        max_retries: 11,
        ..RetryPolicy::default()
    };
    let waits: Vec<u128> = (1..)
        .map_while(|tries| policy.wait_after(tries, None))
        .map(|wait| wait.as_millis())
        .collect();
    let expected = [
        125, 250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000,
    ];
    assert_eq!(waits, expected);
}

#[test]
fn random_waits_differ_and_stay_within_their_bounds() {
    let policy = RetryPolicy {
        has_random_waits: true,
        ..RetryPolicy::default()
    };
    let waits: Vec<Duration> = (0..100)
        .filter_map(|_| policy.wait_after(4, None))
        .collect();

    let bounds = Duration::from_millis(100)..=Duration::from_secs(1);
    assert!(waits.iter().all(|wait| bounds.contains(wait)));
    assert!(waits.iter().any(|wait| *wait != waits[0]));
}

//! Runs a handler such as a user would write, with the test kit.

use std::sync::{Arc, Mutex};

use plimsoll_contract::{JobError, JobStatus, Outcome};
use plimsoll_handler::{Description, Handler, JobContext};
use plimsoll_runtime::testing::{Result, TestProject};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    letters: u64,
}

/// A handler that sends numbered letters, and fails once, after the second.
struct Mailer {
    options: Options,
    sent: Arc<Mutex<Vec<u64>>>,
}

impl Handler for Mailer {
    fn describe(&self) -> Description {
        Description::new().reads("rows")
    }

    fn run_blocking(&self, job: &JobContext) -> Result<Outcome, JobError> {
        let total = self.options.letters;
        for letter in job.checkpoint()?.unwrap_or(0)..total {
            self.sent.lock().unwrap().push(letter);
            job.save_checkpoint(&(letter + 1))?;
            job.progress(letter + 1, total);
            job.lease().confirm()?;
            if self.sent.lock().unwrap().len() == 2 {
                return Err(JobError::temporary("the post is closed"));
            }
        }
        Ok(Outcome::default())
    }
}

const PROJECT: &str = "
name: t
nodes:
  rows: { source: { file: in.csv, key: id } }
  post: { mailer: { letters: 5 } }
";

#[test]
fn a_checkpoint_outlasts_a_failure_and_a_cancellation_but_not_a_success() -> Result<()> {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&sent);
    let mut registry = plimsoll_harness::registry();
    registry.register("mailer", move |setup| {
        Ok(Mailer {
            options: setup.options()?,
            sent: Arc::clone(&shared),
        })
    });
    let project = TestProject::new(registry, PROJECT)?;
    project.write("in.csv", "id\na\n")?;

    let job = project.run_and_cancel("post", 4)?.remove(1);
    assert_eq!((job.status, job.attempt), (JobStatus::Canceled, 2));
    assert_eq!(project.run()?[0].status, JobStatus::Completed);
    project.request("post")?.run()?;
    assert_eq!(*sent.lock().unwrap(), [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]);
    Ok(())
}

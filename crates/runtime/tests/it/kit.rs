//! A handler of a user's, under the test kit.

use std::sync::{Arc, Mutex};

use plimsoll_contract::{JobError, JobStatus, Outcome};
use plimsoll_runtime::testing::{Result, TestProject};
use plimsoll_runtime::{Description, Handler, JobContext, async_trait};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    letters: u64,
}

/// It sends letters, and fails once after the second.
struct Mailer(Options, Arc<Mutex<Vec<u64>>>);

#[async_trait]
impl Handler for Mailer {
    fn describe(&self) -> Description {
        Description::new().reads("rows")
    }

    async fn run(self: Arc<Self>, job: JobContext) -> Result<Outcome, JobError> {
        job.blocking(move |job| {
            for letter in job.checkpoint()?.unwrap_or(0)..self.0.letters {
                self.1.lock().unwrap().push(letter);
                job.save_checkpoint(&(letter + 1))?;
                job.progress(letter + 1, self.0.letters);
                job.lease().confirm()?;
                if self.1.lock().unwrap().len() == 2 {
                    return Err(JobError::temporary("the post is closed"));
                }
            }
            Ok(Outcome::default())
        })
        .await
    }
}

#[test]
fn a_checkpoint_outlasts_a_failure_and_a_cancellation_but_not_a_success() -> Result<()> {
    let (sent, mut registry) = (
        Arc::<Mutex<Vec<u64>>>::default(),
        plimsoll_harness::registry(),
    );
    let shared = Arc::clone(&sent);
    registry.register("mailer", move |setup| {
        Ok(Mailer(setup.options()?, Arc::clone(&shared)))
    });
    let project = TestProject::new(
        registry,
        "name: t\nnodes:\n  rows: { source: { file: in.csv, key: id } }\n  post: { mailer: { letters: 5 } }",
    )?;
    let job = project
        .write("in.csv", "id\na\n")?
        .run_and_cancel("post", 4)?
        .remove(1);
    assert_eq!((job.status, job.attempt), (JobStatus::Canceled, 2));
    assert_eq!(project.run()?[0].status, JobStatus::Completed);
    project.request("post")?.run()?;
    assert_eq!(*sent.lock().unwrap(), [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]);
    Ok(())
}

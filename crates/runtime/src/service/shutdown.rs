//! [`Shutdown`], which stops services in two stages: first it drains them, and then it aborts them.

use tokio::sync::watch;

/// A handle that stops services. All of its clones are the same handle.
#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    stage: watch::Sender<Stage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Running,
    Draining,
    Aborting,
}

impl Shutdown {
    /// Creates a handle that has not been asked to stop anything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the services to stop.
    ///
    /// The first call *drains* them: nothing more starts, and running jobs get the time that
    /// `workers.drain` allows. The second stops the jobs at once. Either way, the next process
    /// takes up what was cut short.
    pub fn ask(&self) {
        self.stage.send_modify(|stage| {
            *stage = match stage {
                Stage::Running => Stage::Draining,
                Stage::Draining | Stage::Aborting => Stage::Aborting,
            };
        });
    }

    pub(super) fn is_draining(&self) -> bool {
        *self.stage.borrow() >= Stage::Draining
    }

    /// Waits for the first request to stop.
    pub(super) async fn draining(&self) {
        self.wait_for(Stage::Draining).await;
    }

    /// Waits for the second request to stop.
    pub(super) async fn aborting(&self) {
        self.wait_for(Stage::Aborting).await;
    }

    /// Runs `work`, and drops it at the first request to stop.
    pub(super) async fn run_until_draining(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.draining() => {}
            () = work => {}
        }
    }

    async fn wait_for(&self, awaited: Stage) {
        // This fails only if there is no sender, and `self` is one.
        let _ = self
            .stage
            .subscribe()
            .wait_for(|&stage| stage >= awaited)
            .await;
    }
}

//! A service that takes one step each time that it is told to, so that a simulation can choose how
//! the steps of several processes interleave. It is not part of the stable interface.

use std::future::pending;
use std::sync::Arc;

use plimsoll_contract::Job;
use plimsoll_store::Claim;

use super::Service;
use super::orchestrator::Orchestrator;
use crate::error::on_store;
use crate::job::Supervisor;
use crate::{InProcessLauncher, RunError, SilentObserver};

/// An orchestrator and a worker, without their loops and timers.
pub struct Stepper {
    orchestrator: Orchestrator,
    service: Service,
}

impl Stepper {
    /// Wraps a service that is not running.
    pub fn new(service: Service) -> Self {
        Self {
            orchestrator: Orchestrator::new(&service),
            service,
        }
    }

    /// Fails the jobs that are lost, and queues those that are due.
    ///
    /// # Errors
    /// Fails if the store does.
    pub async fn orchestrate(&mut self) -> Result<(), RunError> {
        on_store(&self.service.store, |store| store.reap()).await?;
        self.orchestrator.step(&self.service).await?;
        Ok(())
    }

    /// Claims a job and does it in this process. Returns `None` if there is no such job to claim.
    ///
    /// # Errors
    /// Fails if the store does.
    pub async fn work(&mut self, claim: Claim) -> Result<Option<Job>, RunError> {
        let project = self.service.project.current();
        let store = Arc::clone(&self.service.store);
        let clock = Arc::clone(&self.service.clock);
        let Some(job) = on_store(&store, move |store| store.claim(claim)).await? else {
            return Ok(None);
        };

        let launcher = InProcessLauncher::new(
            Arc::clone(&project),
            Arc::clone(&store),
            Arc::clone(&clock),
            Arc::new(SilentObserver),
        );
        let supervisor = Supervisor {
            project,
            store,
            clock,
            launcher: Arc::new(launcher),
        };
        supervisor.run_job(job, pending()).await.map(Some)
    }
}

//! A service that does one thing when it is told to, for the simulation. It is no part of the stable interface.
#![allow(missing_docs, clippy::missing_errors_doc, reason = "it is hidden")]

use std::sync::Arc;

use plimsoll_contract::Job;
use plimsoll_store::Claim;

use super::Service;
use super::orchestrator::Orchestrator;
use crate::planner::on_store;
use crate::supervisor::Supervisor;
use crate::{InProcess, RunError, Silent};

pub struct Stepper(Orchestrator, Service);

impl Stepper {
    pub fn new(service: Service) -> Self {
        Self(Orchestrator::new(&service), service)
    }

    pub async fn orchestrate(&mut self) -> Result<(), RunError> {
        on_store(&self.1.store, |store| store.reap()).await?;
        self.0.step(&self.1).await.map(drop)
    }

    pub async fn work(&mut self, claim: Claim) -> Result<Option<Job>, RunError> {
        let (project, store, clock) = (
            self.1.project.current(),
            Arc::clone(&self.1.store),
            Arc::clone(&self.1.clock),
        );
        let Some(job) = on_store(&store, move |store| store.claim(claim)).await? else {
            return Ok(None);
        };
        let launcher = Arc::new(InProcess::new(
            Arc::clone(&project),
            Arc::clone(&store),
            Arc::clone(&clock),
            Arc::new(Silent),
        ));
        Supervisor {
            project,
            store,
            clock,
            launcher,
        }
        .see_through(job, std::future::pending())
        .await
        .map(Some)
    }
}

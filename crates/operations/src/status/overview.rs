//! The state of a whole project: the operations behind `status` and `run --plan`.

use serde::Serialize;

use crate::error::Result;
use crate::{DepartedReport, NodeStatus, PlanReport, Workspace};

/// The status of a project's nodes.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ProjectStatus {
    /// The nodes that were asked about, in dependency order.
    pub nodes: Vec<NodeStatus>,
    /// The nodes that have left the project file, and whose state is still stored.
    pub departed: Vec<DepartedReport>,
}

/// What a run would do now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanOverview {
    /// What is due, what waits, and what is ignored.
    pub report: PlanReport,
    /// Whether nothing is due or waiting, and no node lacks any data.
    pub is_up_to_date: bool,
}

impl Workspace {
    /// Returns the status of one node, or of all nodes if `only` is `None`.
    pub fn status(&self, only: Option<&str>) -> Result<ProjectStatus> {
        if let Some(name) = only {
            self.node(name)?;
        }
        let survey = self.survey()?;

        let mut nodes = Vec::new();
        for name in survey.names() {
            if only.is_none_or(|wanted| wanted == name) {
                nodes.push(survey.status(name)?);
            }
        }
        Ok(ProjectStatus {
            nodes,
            departed: survey.departed(),
        })
    }

    /// Works out what a run would do, and runs nothing.
    pub fn plan(&self) -> Result<PlanOverview> {
        let survey = self.survey_with(async |runner| runner.plan().await)?;
        let report = survey.plan_report();
        for departed in survey.departed() {
            self.host.warn(&departed.advice);
        }

        let is_idle = report.runs.is_empty() && report.waiting.is_empty();
        let mut decisions = survey.plan.decisions.iter();
        let is_up_to_date =
            is_idle && decisions.all(|decision| survey.shortfalls(decision).is_empty());
        Ok(PlanOverview {
            report,
            is_up_to_date,
        })
    }
}

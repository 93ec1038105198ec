//! Looks over a project without running it: the operations behind `lint` and `shapes`.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_handler::{Registry, Review};
use serde::Serialize;

use crate::error::Result;
use crate::{Host, OperationError, Workspace};

/// Looks for problems in the project at `path`, in its shapes and in its SQL.
///
/// A project file that does not load is reported as a problem, unless it cannot even be read.
pub fn lint(
    path: &Path,
    registry: &Registry,
    clock: Arc<dyn Clock>,
    host: Arc<dyn Host>,
) -> Result<LintReport> {
    match Workspace::open(path, registry, clock, host) {
        Ok(workspace) => workspace.lint(),
        Err(OperationError::Project(error)) if error.line.is_some() => {
            let problem = LintProblem {
                level: LintLevel::Error,
                node: None,
                message: error.to_string(),
            };
            Ok(LintReport {
                problems: vec![problem],
            })
        }
        Err(error) => Err(error),
    }
}

/// The problems that [`lint`] has found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LintReport {
    /// The problems of the project as a whole, and then those of each node.
    pub problems: Vec<LintProblem>,
}

impl LintReport {
    /// Returns the number of problems of one level.
    pub fn count(&self, level: LintLevel) -> usize {
        let problems = self.problems.iter();
        problems.filter(|problem| problem.level == level).count()
    }
}

/// A problem in a project.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LintProblem {
    /// How serious the problem is.
    pub level: LintLevel,
    /// The node that has the problem, unless it is about the whole project.
    pub node: Option<String>,
    /// What is wrong.
    pub message: String,
}

/// How serious a problem is. It displays as `error` or `warning`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LintLevel {
    /// The project would not load, or a job would fail.
    Error,
    /// The project would run, but perhaps not as intended.
    Warning,
}

impl fmt::Display for LintLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

impl Workspace {
    /// Returns the SHACL shapes that a check's one-line `checks` become, in Turtle.
    pub fn generated_shapes(&self, check: &str) -> Result<String> {
        self.checked_dataset(check)?;
        let turtle = plimsoll_quality::generated_shapes(&self.project, &self.review()?, check)?;
        turtle.ok_or_else(|| {
            OperationError::Invalid(format!(
                "{check} has no `checks`: its shapes are in the files that it names"
            ))
        })
    }

    fn lint(&self) -> Result<LintReport> {
        let mut problems = Vec::new();
        for warning in self.project.warnings() {
            problems.push(LintProblem {
                level: LintLevel::Warning,
                node: None,
                message: warning.clone(),
            });
        }
        for problem in self.review()?.messages() {
            let level = if problem.is_error {
                LintLevel::Error
            } else {
                LintLevel::Warning
            };
            problems.push(LintProblem {
                level,
                node: Some(problem.node.clone()),
                message: problem.message.clone(),
            });
        }
        Ok(LintReport { problems })
    }

    /// Has each node's handler look over its options against the columns of its inputs.
    fn review(&self) -> Result<Review<'_>> {
        let store = self.existing_store()?;
        Ok(self.project.review(store.as_deref())?)
    }
}

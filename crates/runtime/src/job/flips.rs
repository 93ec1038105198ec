//! Finds the verdicts that a check's job flips, which reach the check's readers under any policy.

use plimsoll_contract::{FlippedPartitions, JobError, Row, Standing, Version};
use plimsoll_graph::{Dag, Node};
use plimsoll_store::Position;

use super::input::PAGE;
use crate::{JobContext, Product};

impl JobContext {
    /// The partitions in which this job flips a verdict. `None` if the node is no check, or no reader needs to know.
    pub(crate) fn flipped_partitions(&self) -> Result<Option<FlippedPartitions>, JobError> {
        let project = &self.0.around.project;
        let Some(Product::Verdicts(dataset)) = project.product(self.node()) else {
            return Ok(None);
        };
        if self.rehearsed().is_some() || !has_selective_reader(project.dag(), self.node()) {
            return Ok(None);
        }
        let state = self.state()?;
        let judged = state
            .last_success
            .as_ref()
            .and_then(|job| job.spec.inputs.get(dataset));
        let Some(&judged) = judged else {
            return Ok(None);
        };
        let versions = [judged, self.store().node(dataset)?.version];

        let mut partitions = FlippedPartitions::new();
        let mut next = Some(Position::default());
        while let Some(after) = next {
            self.carry_on()?;
            let page = self.store().pending(self.lease(), after, PAGE)?;
            next = page.get(PAGE as usize - 1).map(|(position, _)| *position);

            let keys = Vec::from_iter(page.iter().map(|(_, change)| change.key.clone()));
            let old_verdicts = self.store().get(self.node(), state.version, &keys)?;
            let changed = page
                .into_iter()
                .zip(old_verdicts)
                .filter(|((_, change), old)| {
                    standing(change.row.as_ref()) != standing(old.as_ref())
                })
                .map(|((_, change), _)| change.key);
            partitions.extend(self.partitions_of_lasting_rows(
                dataset,
                versions,
                changed.collect(),
            )?);
        }
        Ok(Some(partitions))
    }

    /// Of the keys that have a row at both versions, the partitions at either.
    fn partitions_of_lasting_rows(
        &self,
        dataset: &str,
        versions: [Version; 2],
        mut keys: Vec<String>,
    ) -> Result<FlippedPartitions, JobError> {
        for version in versions {
            let mut rows = self.store().get(dataset, version, &keys)?.into_iter();
            keys.retain(|_| rows.next().flatten().is_some());
        }
        let mut partitions = FlippedPartitions::new();
        for version in versions {
            let locations = self
                .store()
                .locate(dataset, version, &keys)?
                .into_iter()
                .flatten();
            partitions
                .extend(locations.map(|location| location.partition.map(|window| window.from)));
        }
        Ok(partitions)
    }
}

/// A row with no verdict has no findings.
fn standing(verdict: Option<&Row>) -> Standing {
    verdict.map_or(Standing::Passes, Standing::of)
}

/// Whether a node that the check gates may leave some of its work undone when verdicts change.
fn has_selective_reader(dag: &Dag, check: &str) -> bool {
    let is_selective = |node: &Node| {
        let mut gated = node
            .inputs
            .iter()
            .filter(|input| input.gate.as_ref().is_some_and(|gate| gate.check == check));
        gated.any(|input| input.policy.is_some() || node.builds().is_some())
    };
    dag.nodes().iter().any(is_selective)
}

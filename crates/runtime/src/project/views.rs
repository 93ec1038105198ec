//! Makes the readers of a view depend on what it reads.

use std::collections::{BTreeSet, HashMap};

use plimsoll_contract::Digest;
use plimsoll_graph::Input;

use super::node::Declared;
use super::wiring::Blame;
use crate::ProjectError;

pub(super) fn see_through(declared: &mut [Declared], blame: Blame<'_>) -> Result<(), ProjectError> {
    let mut views = HashMap::new();
    for view in declared.iter().filter(|node| node.description.jobs.is_view) {
        if view
            .inputs
            .values()
            .any(|input| *input != Input::new(&input.dataset, None))
        {
            let cause = format!(
                "`{}` never runs, so give these options on the nodes that read it",
                view.name
            );
            return Err(blame(&[&view.name, "inputs"], cause));
        }
        let reads = Vec::from_iter(
            view.description
                .inputs
                .datasets
                .iter()
                .chain(view.inputs.keys())
                .cloned(),
        );
        views.insert(
            view.name.clone(),
            (reads, view.logic.clone(), view.counting.is_asked),
        );
    }
    for node in declared
        .iter_mut()
        .filter(|node| !node.description.jobs.is_view && !views.is_empty())
    {
        let named = node
            .description
            .inputs
            .datasets
            .iter()
            .chain(node.inputs.keys())
            .filter(|&name| views.contains_key(name));
        let (mut waiting, mut seen) = (Vec::from_iter(named.cloned()), BTreeSet::new());
        if let Some(view) = waiting
            .first()
            .filter(|_| node.description.jobs.scans.is_some())
        {
            let cause = format!(
                "`{view}` is a view, which stores no rows to check; take its `view: true` away"
            );
            return Err(blame(&[&node.name, &node.kind], cause));
        }
        while let Some(name) = waiting.pop() {
            let Some((reads, logic, is_asked)) =
                views.get(&name).filter(|_| seen.insert(name.clone()))
            else {
                continue;
            };
            if node
                .inputs
                .get(&name)
                .is_some_and(|input| *input != Input::new(&name, None))
            {
                let cause = format!(
                    "`{name}` is a view, so give these options to what it reads: `{}`",
                    reads.join("`, `")
                );
                return Err(blame(&[&node.name, "inputs", &name], cause));
            }
            waiting.extend(reads.iter().cloned());
            node.description
                .inputs
                .datasets
                .extend(reads.iter().cloned());
            node.logic = Digest::of([node.logic.as_str(), logic.as_str()]);
            node.counting.is_asked |= is_asked;
        }
    }
    Ok(())
}

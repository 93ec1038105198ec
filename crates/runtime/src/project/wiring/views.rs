//! Makes the readers of a view depend on what the view reads.
//!
//! A *view* is a node that never runs and stores nothing. Each of its readers computes its rows
//! afresh, and so needs the view's inputs, and must run again when the view's logic changes.

use std::collections::{HashMap, HashSet};

use plimsoll_contract::Digest;
use plimsoll_graph::Input;
use plimsoll_handler::ProjectError;

use super::{DeclaredNode, Locator};

/// Gives each node the inputs and the logic of every view that it reads, directly or through other
/// views.
pub(super) fn give_inputs_to_readers(
    declared: &mut [DeclaredNode],
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    let views = collect_views(declared, locator)?;
    for node in declared {
        if !node.is_view() {
            inherit_from_views(node, &views, locator)?;
        }
    }
    Ok(())
}

/// What the readers of a view inherit from it.
struct ViewSummary {
    datasets: Vec<String>,
    logic: Digest,
    asks_completeness: bool,
}

fn collect_views(
    declared: &[DeclaredNode],
    locator: Locator<'_>,
) -> Result<HashMap<String, ViewSummary>, ProjectError> {
    let mut views = HashMap::new();
    for view in declared.iter().filter(|node| node.is_view()) {
        let name = &view.name;
        if view.inputs.values().any(has_options) {
            let message =
                format!("`{name}` never runs, so give these options on the nodes that read it");
            return Err(locator.error(name, &["inputs"], message));
        }
        let summary = ViewSummary {
            datasets: view.named_datasets().cloned().collect(),
            logic: view.logic.clone(),
            asks_completeness: view.completeness.is_read_by_jobs,
        };
        views.insert(name.clone(), summary);
    }
    Ok(views)
}

fn inherit_from_views(
    node: &mut DeclaredNode,
    views: &HashMap<String, ViewSummary>,
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    let mut to_visit: Vec<String> = node
        .named_datasets()
        .filter(|&name| views.contains_key(name))
        .cloned()
        .collect();
    if node.traits.jobs.scans.is_some()
        && let Some(view) = to_visit.first()
    {
        let message =
            format!("`{view}` is a view, which stores no rows to check; remove its `view: true`");
        return Err(locator.error(&node.name, &[&node.kind], message));
    }

    // The order of the visits goes into the node's logic, so it must not change.
    let mut visited = HashSet::new();
    while let Some(name) = to_visit.pop() {
        let Some(view) = views.get(&name) else {
            continue;
        };
        if !visited.insert(name.clone()) {
            continue;
        }
        if node.inputs.get(&name).is_some_and(has_options) {
            let message = format!(
                "`{name}` is a view, so give these options to what it reads: `{}`",
                view.datasets.join("`, `")
            );
            return Err(locator.error(&node.name, &["inputs", &name], message));
        }

        to_visit.extend_from_slice(&view.datasets);
        node.traits
            .inputs
            .datasets
            .extend_from_slice(&view.datasets);
        node.logic = Digest::from_parts([node.logic.as_str(), view.logic.as_str()]);
        node.completeness.is_read_by_jobs |= view.asks_completeness;
    }
    Ok(())
}

/// Returns whether an input has a gate, or any other option that is not at its default.
fn has_options(input: &Input) -> bool {
    *input != Input::new(&input.dataset, None)
}

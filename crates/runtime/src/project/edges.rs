//! Refuses options for partitions and completeness that the graph cannot honour.

use std::collections::HashSet;

use plimsoll_contract::{Period, Timestamp};
use plimsoll_graph::{Dag, Input, Node, Trigger};
use plimsoll_invalidation::{Grain, Reach};

use super::wiring::Blame;
use crate::{ProjectError, suggestion};

/// A winter's day and a summer's, on which to compare zones.
const SEASONS: [Timestamp; 2] = [
    Timestamp::constant(1_768_000_000, 0),
    Timestamp::constant(1_784_000_000, 0),
];

/// The keys at fault, and why.
type Objection<'a> = (Vec<&'a str>, String);

pub(super) fn check(dag: &Dag, blame: Blame<'_>) -> Result<(), ProjectError> {
    // Above a fault there may be edges that could not be found.
    let faulty = dag.nodes().iter().filter(|node| {
        node.paused
            .as_ref()
            .is_some_and(|(pause, _)| pause.is_fault())
    });
    let unsure = std::collections::HashSet::<String>::from_iter(
        dag.following_from(&Vec::from_iter(faulty.map(|node| node.name.clone()))),
    );
    for node in dag
        .nodes()
        .iter()
        .filter(|node| !unsure.contains(&node.name))
    {
        let on_input = |input| {
            check_input(dag, node, input)
                .map_err(|(keys, cause)| ([vec!["inputs", &input.dataset], keys].concat(), cause))
        };
        let checked =
            check_node(dag, node).and_then(|()| node.inputs.iter().try_for_each(on_input));
        checked
            .map_err(|(keys, cause)| blame(&[vec![node.name.as_str()], keys].concat(), cause))?;
    }
    Ok(())
}

fn is_ranged(dag: &Dag, node: &Node, input: &Input) -> bool {
    node.builds().is_some()
        && input.reach != Reach::All
        && dag
            .node(&input.dataset)
            .is_some_and(|own| own.partitioning.is_some())
}

fn check_node<'a>(dag: &Dag, node: &Node) -> Result<(), Objection<'a>> {
    let name = &node.name;
    upstream(
        dag,
        name,
        "include_completeness",
        node.counting.include.as_deref().unwrap_or_default(),
    )?;
    upstream(dag, name, "exclude_completeness", &node.counting.exclude)?;
    match node.builds() {
        _ if !node.is_source && node.counting.lag != Period::default() => {
            Err((vec!["settling_lag"], format!("`{name}` brings no data in; give the lag to a source above it")))
        }
        Some(_) if matches!(node.trigger, Trigger::AllUpstreams) => {
            Err((vec!["trigger"], "a partition waits for all of its inputs anyway; to wait until they are complete, give them `open_period: wait`".into()))
        }
        Some(own) if own.start.is_none() && !node.inputs.iter().any(|input| is_ranged(dag, node, input)) => {
            Err((vec!["partition"], format!("`{name}` reads no input by partition; give its inputs a `partition`, or give this one a `start`")))
        }
        _ => Ok(()),
    }
}

fn check_input<'a>(dag: &Dag, node: &Node, input: &Input) -> Result<(), Objection<'a>> {
    let (name, dataset) = (&node.name, &input.dataset);
    for (key, ids) in [
        ("completeness", input.hold.as_deref().unwrap_or_default()),
        ("initial_completeness", &input.initial_hold),
    ] {
        upstream(dag, dataset, key, ids)?;
        if let Some(id) = ids.iter().find(|id| {
            dag.node(id).is_some_and(|own| own.is_source) && is_excluded(dag, dataset, id)
        }) {
            return Err((
                vec![key],
                format!(
                    "`{id}` is excluded from the completeness of `{dataset}`, so no row would ever go out"
                ),
            ));
        }
    }
    let theirs = dag.node(dataset).and_then(|own| own.partitioning.as_ref());
    match (node.builds(), theirs) {
        _ if node.scans.is_some() && (input.holds() || input.policy.is_some()) => Err((
            Vec::new(),
            format!(
                "a check judges every change, so `{name}` can neither hold rows back nor wait to"
            ),
        )),
        (None, _) if input.waits_for_close => Err((
            vec!["open_period"],
            format!("`{name}` does not run once for each partition"),
        )),
        (None, _) | (_, None) if !matches!(input.reach, Reach::All | Reach::Range(0, 0)) => Err((
            vec!["partitions"],
            format!("to read a range, `{name}` and `{dataset}` both need a `partition`"),
        )),
        (Some(own), Some(theirs))
            if input.reach != Reach::All
                && !SEASONS
                    .iter()
                    .all(|&time| own.calendar.nests_with(&theirs.calendar, time)) =>
        {
            let or_hours = if theirs.calendar.grain() == Grain::Hour {
                String::new()
            } else {
                format!(", or cut `{dataset}` by hour")
            };
            let cause = format!(
                "`{name}` is cut by {} and `{dataset}` by {}, so their partitions do not line up; give both one `timezone`{or_hours}",
                own.calendar, theirs.calendar
            );
            Err((vec!["partitions"], cause))
        }
        _ => Ok(()),
    }
}

/// Whether every way from a dataset up to a source passes a node that excludes it.
fn is_excluded(dag: &Dag, dataset: &str, source: &str) -> bool {
    let mut counting = HashSet::from([source]);
    for node in dag
        .nodes()
        .iter()
        .filter(|node| node.counting.exclude.iter().all(|own| own != source))
    {
        let is_counted = |name: &String| {
            counting.contains(name.as_str()) && !node.counting.exclude.contains(name)
        };
        let mut read = node.inputs.iter().flat_map(|input| {
            [&input.dataset]
                .into_iter()
                .chain(input.gate.as_ref().map(|gate| &gate.check))
        });
        if read.any(is_counted) {
            counting.insert(&node.name);
        }
    }
    !counting.contains(dataset)
}

/// Each id must be the dataset itself, or above it.
fn upstream<'a>(
    dag: &Dag,
    dataset: &str,
    key: &'a str,
    ids: &[String],
) -> Result<(), Objection<'a>> {
    if ids.is_empty() {
        return Ok(());
    }
    let above = dag.leading_to(&[dataset.into()]);
    let Some(id) = ids.iter().find(|id| above.node(id).is_none()) else {
        return Ok(());
    };
    let known = above.nodes().iter().map(|node| node.name.as_str());
    Err((
        vec![key],
        format!(
            "`{id}` is not upstream of `{dataset}`; {}",
            suggestion(id, known)
        ),
    ))
}

//! Connects the nodes that read records to those that write them.

use std::collections::{BTreeSet, HashMap};

use plimsoll_contract::Digest;
use plimsoll_graph::{Input, Node};
use plimsoll_handler::host::UniqueOption;
use plimsoll_handler::{Publisher, Topic};

use super::node::Declared;
use super::wiring::Blame;
use crate::{ProjectError, suggestion};

/// All that the other nodes publish on the channel that a node subscribes to, if any does.
pub(super) fn published<'a>(
    all: impl Iterator<Item = &'a Declared>,
    node: &Declared,
) -> Option<Topic> {
    let channel = &node.description.records.subscribes.as_ref()?.channel;
    let topics = all
        .filter(|other| other.name != node.name)
        .flat_map(|other| &other.description.records.publishes)
        .filter(|topic| topic.channel == *channel);
    topics.cloned().reduce(|all, own| {
        Topic::new(
            all.channel,
            &all.rule_ids | &own.rule_ids,
            all.is_open || own.is_open,
        )
    })
}

pub(super) fn connect(
    declared: &[Declared],
    nodes: &mut [Node],
    blame: Blame<'_>,
) -> Result<(), ProjectError> {
    let mut claims = HashMap::new();
    for (node, own) in nodes.iter_mut().zip(declared) {
        if let Some(claim @ UniqueOption { option, value: id }) = &own.description.unique_option
            && let Some(other) = claims.insert(claim, &own.name)
        {
            return Err(blame(
                &[&own.name, &own.kind, option],
                format!("`{other}` has the {option} `{id}` too, and each needs its own"),
            ));
        }
        let Some(wanted) = &own.description.records.subscribes else {
            continue;
        };
        let known = published(declared.iter(), own).unwrap_or_default();
        if let Some(expected) = own
            .description
            .records
            .expected_rules
            .iter()
            .find(|expected| !known.is_open && !known.rule_ids.contains(&expected.rule_id))
        {
            let cause = format!(
                "{}, which no earlier rule or stage produces; {}",
                expected.error_prefix,
                suggestion(&expected.rule_id, known.rule_ids.iter().map(String::as_str))
            );
            return Err(blame(&[&own.name, &own.kind], cause));
        }
        let publishers = declared.iter().filter(|other| {
            other.name != own.name
                && other
                    .description
                    .records
                    .publishes
                    .iter()
                    .any(|topic| topic.overlaps(wanted))
        });
        for other in publishers.filter(|other| !own.inputs.contains_key(&other.name)) {
            node.inputs.push(Input::new(&other.name, None));
        }
        node.is_source = own.description.jobs.is_source;
    }
    add_former_publishers(declared, nodes);
    let tables = super::wiring::tables(declared);
    let publishers = Vec::from_iter(
        declared
            .iter()
            .filter_map(|node| Some((node, node.handler.publisher(&node.name, &tables)?))),
    );
    declared
        .iter()
        .try_for_each(|node| check_rule_sets(node, &publishers, blame))?;
    add_record_ids_to_logic(&publishers, nodes);
    Ok(())
}

/// Refuses a filter that would silently match nothing.
fn check_rule_sets(
    subscriber: &Declared,
    publishers: &[(&Declared, Publisher)],
    blame: Blame<'_>,
) -> Result<(), ProjectError> {
    let description = &subscriber.description;
    let Some(wanted) = description
        .records
        .subscribes
        .as_ref()
        .filter(|_| !description.jobs.is_source)
    else {
        return Ok(());
    };
    let writers = publishers.iter().filter(|(node, _)| {
        node.name != subscriber.name
            && node.description.records.channel.as_ref() == Some(&wanted.channel)
    });
    let known = BTreeSet::from_iter(writers.map(|(_, publisher)| publisher.rule_set.as_str()));
    // A stream that no node writes is filled from outside, by rule sets that the project cannot know.
    if known.is_empty() {
        return Ok(());
    }
    match wanted
        .rule_set_ids
        .iter()
        .find(|id| !known.contains(id.as_str()))
    {
        Some(id) => Err(blame(
            &[&subscriber.name, &subscriber.kind, "filter", "rule_set_ids"],
            format!(
                "`rule_set_ids` names `{id}`, and no node writes that rule set; {}",
                suggestion(id, known)
            ),
        )),
        None => Ok(()),
    }
}

/// The ids of a node's records may depend on its name, and on the nodes whose ids they must differ from. When
/// those change, the node has to state its records again.
fn add_record_ids_to_logic(publishers: &[(&Declared, Publisher)], nodes: &mut [Node]) {
    let mut parts_by_node = HashMap::new();
    for (node, publisher) in publishers {
        let mut parts = BTreeSet::new();
        for (other, rival) in publishers
            .iter()
            .filter(|(other, _)| other.name != node.name)
        {
            if let Some(ids) = rival
                .ids
                .as_ref()
                .filter(|_| publisher.may_share_ids_with(rival))
            {
                parts.insert(format!("{} {} {}", other.name, rival.rule_set, ids.dataset));
            }
        }
        if publisher.rule_set == node.name || !parts.is_empty() {
            parts.insert(node.name.clone());
            parts_by_node.insert(&node.name, parts);
        }
    }
    for node in nodes {
        if let Some(parts) = parts_by_node.get(&node.name) {
            node.logic = Digest::of(
                [node.logic.as_str()]
                    .into_iter()
                    .chain(parts.iter().map(String::as_str)),
            );
        }
    }
}

/// A node whose rule has been removed no longer publishes it, and still retracts its results.
fn add_former_publishers(declared: &[Declared], nodes: &mut [Node]) {
    for (place, own) in declared
        .iter()
        .enumerate()
        .filter(|(_, own)| !own.description.jobs.is_source)
    {
        let Some(wanted) = &own.description.records.subscribes else {
            continue;
        };
        if !wanted.is_open
            && published(declared.iter(), own)
                .is_some_and(|known| wanted.rule_ids.is_subset(&known.rule_ids))
        {
            continue;
        }
        let mut below = BTreeSet::from([own.name.as_str()]);
        while let Some(next) = declared.iter().zip(&*nodes).find(|(other, node)| {
            !below.contains(other.name.as_str())
                && node.upstream().iter().any(|&input| below.contains(input))
        }) {
            below.insert(&next.0.name);
        }
        let others = declared.iter().filter(|other| {
            other.description.records.channel.as_ref() == Some(&wanted.channel)
                && !below.contains(other.name.as_str())
        });
        for other in others {
            if nodes[place]
                .inputs
                .iter()
                .all(|input| input.dataset != other.name)
            {
                nodes[place].inputs.push(Input::new(&other.name, None));
            }
        }
    }
}

//! Connects the nodes that read records to those that write them.

use std::collections::{BTreeSet, HashMap};

use plimsoll_graph::{Input, Node};

use super::node::Declared;
use super::wiring::Blame;
use crate::{ProjectError, suggestion};

/// Some of the records of a channel, such as one container in one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topic {
    /// The channel.
    pub channel: String,
    /// Their rules.
    pub rule_ids: BTreeSet<String>,
    /// Whether they may be of any other rule too.
    pub is_open: bool,
}

impl Topic {
    /// A topic.
    pub fn new(channel: String, rule_ids: BTreeSet<String>, is_open: bool) -> Self {
        Self { channel, rule_ids, is_open }
    }

    fn meets(&self, other: &Self) -> bool {
        self.channel == other.channel
            && (self.is_open || other.is_open || !self.rule_ids.is_disjoint(&other.rule_ids))
    }
}

/// All that the other nodes publish on the channel that a node subscribes to, if any does.
pub(super) fn published<'a>(all: impl Iterator<Item = &'a Declared>, node: &Declared) -> Option<Topic> {
    let channel = &node.description.subscribes.as_ref()?.channel;
    let topics = all
        .filter(|other| other.name != node.name)
        .flat_map(|other| &other.description.publishes)
        .filter(|topic| topic.channel == *channel);
    topics
        .cloned()
        .reduce(|all, own| Topic::new(all.channel, &all.rule_ids | &own.rule_ids, all.is_open || own.is_open))
}

pub(super) fn connect(
    declared: &[Declared],
    nodes: &mut [Node],
    blame: Blame<'_>,
) -> Result<(), ProjectError> {
    let mut claims = HashMap::new();
    for (node, own) in nodes.iter_mut().zip(declared) {
        if let Some(claim @ (option, id)) = &own.description.claim
            && let Some(other) = claims.insert(claim, &own.name)
        {
            return Err(blame(
                &[&own.name, &own.kind, option],
                format!("`{other}` has the {option} `{id}` too, and each needs its own"),
            ));
        }
        let Some(wanted) = &own.description.subscribes else { continue };
        let known = published(declared.iter(), own).unwrap_or_default();
        if let Some((id, place)) =
            own.description.expects.iter().find(|(id, _)| !known.is_open && !known.rule_ids.contains(id))
        {
            let cause = format!(
                "{place}, which no earlier rule or stage produces; {}",
                suggestion(id, known.rule_ids.iter().map(String::as_str))
            );
            return Err(blame(&[&own.name, &own.kind], cause));
        }
        let publishers = declared.iter().filter(|other| {
            other.name != own.name && other.description.publishes.iter().any(|topic| topic.meets(wanted))
        });
        for other in publishers.filter(|other| !own.inputs.contains_key(&other.name)) {
            node.inputs.push(Input::new(&other.name, None));
        }
        node.is_source = own.description.is_source;
    }
    add_former_publishers(declared, nodes);
    Ok(())
}

/// A node whose rule has been removed no longer publishes it, and still retracts its results.
fn add_former_publishers(declared: &[Declared], nodes: &mut [Node]) {
    for (place, own) in declared.iter().enumerate().filter(|(_, own)| !own.description.is_source) {
        let Some(wanted) = &own.description.subscribes else { continue };
        if !wanted.is_open
            && published(declared.iter(), own).is_some_and(|known| wanted.rule_ids.is_subset(&known.rule_ids))
        {
            continue;
        }
        let mut below = BTreeSet::from([own.name.as_str()]);
        while let Some(next) = declared.iter().zip(&*nodes).find(|(other, node)| {
            !below.contains(other.name.as_str()) && node.upstream().iter().any(|&input| below.contains(input))
        }) {
            below.insert(&next.0.name);
        }
        let others = declared.iter().filter(|other| {
            other.description.channel.as_ref() == Some(&wanted.channel)
                && !below.contains(other.name.as_str())
        });
        for other in others {
            if nodes[place].inputs.iter().all(|input| input.dataset != other.name) {
                nodes[place].inputs.push(Input::new(&other.name, None));
            }
        }
    }
}

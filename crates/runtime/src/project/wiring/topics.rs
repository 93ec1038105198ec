//! Connects the nodes that read records to those that write them.
//!
//! A *record* is the result of one rule for one subject, and a *channel* is a place that records go
//! to. A *topic* is the records of some rules on one channel. A *subscriber* names the topic that
//! it reads, and gets every *publisher* of that topic as an input.
//!
//! An *open* topic covers any rule, and not only those that it lists. A *rule set* is the named
//! group of rules that a node's records say they come from.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use plimsoll_contract::{Digest, suggestion};
use plimsoll_graph::{Input, Node};
use plimsoll_handler::host::UniqueOption;
use plimsoll_handler::{ProjectError, RecordPublisher, RecordTopic, Table};

use super::{DeclaredNode, Locator, has_input};

/// Errors about a subscriber's rule sets point to this option of its handler, or to the handler if
/// it has no such option.
const RULE_SETS_OPTION: [&str; 2] = ["filter", "rule_set_ids"];

/// Gives each subscriber its publishers as inputs. `nodes` is in the order of `declared`.
pub(super) fn connect(
    declared: &[DeclaredNode],
    tables: &BTreeMap<String, Table>,
    nodes: &mut [Node],
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    debug_assert_eq!(declared.len(), nodes.len(), "each node is in both lists");

    let mut unique_options = HashMap::new();
    for (graph_node, node) in nodes.iter_mut().zip(declared) {
        if let Some(unique) = &node.traits.unique_option
            && let Some(other) = unique_options.insert(unique, &node.name)
        {
            let UniqueOption { option, value } = unique;
            let message =
                format!("`{other}` has the {option} `{value}` too, and each needs its own");
            return Err(locator.error(&node.name, &[&node.kind, option], message));
        }
        if let Some(topic) = &node.traits.records.subscribes {
            validate_expected_rules(node, declared, locator)?;
            add_publishers(node, topic, declared, graph_node);
        }
    }
    add_former_publishers(declared, nodes);

    let mut writers = Vec::new();
    for node in declared {
        if let Some(publisher) = node.handler.publisher(&node.name, tables) {
            writers.push(RecordWriter { node, publisher });
        }
    }
    for node in declared {
        validate_rule_sets(node, &writers, locator)?;
    }
    add_record_ids_to_logic(&writers, nodes);
    Ok(())
}

/// Merges the topics that the other nodes publish on a subscriber's channel. Returns `None` if
/// there are none.
pub(crate) fn published_for<'a>(
    subscriber: &DeclaredNode,
    nodes: impl IntoIterator<Item = &'a DeclaredNode>,
) -> Option<RecordTopic> {
    let channel = &subscriber.traits.records.subscribes.as_ref()?.channel;
    nodes
        .into_iter()
        .filter(|node| node.name != subscriber.name)
        .filter_map(|node| node.traits.records.publishes.as_ref())
        .filter(|topic| topic.channel == *channel)
        .cloned()
        .reduce(merge_topics)
}

fn merge_topics(first: RecordTopic, second: RecordTopic) -> RecordTopic {
    let rule_ids = &first.rule_ids | &second.rule_ids;
    RecordTopic::new(first.channel, rule_ids, first.is_open || second.is_open)
}

/// A node that writes records, with how it names them.
struct RecordWriter<'a> {
    node: &'a DeclaredNode,
    publisher: RecordPublisher,
}

/// Refuses a subscriber that depends on a rule which no other node publishes.
fn validate_expected_rules(
    subscriber: &DeclaredNode,
    declared: &[DeclaredNode],
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    let published = published_for(subscriber, declared).unwrap_or_default();
    if published.is_open {
        return Ok(());
    }
    for expected in &subscriber.traits.records.expected_rules {
        if published.rule_ids.contains(&expected.rule_id) {
            continue;
        }
        let known = published.rule_ids.iter().map(String::as_str);
        let message = format!(
            "{}, which no earlier rule or stage produces; {}",
            expected.error_prefix,
            suggestion(&expected.rule_id, known)
        );
        return Err(locator.error(&subscriber.name, &[&subscriber.kind], message));
    }
    Ok(())
}

/// Gives a subscriber an input for each other node that publishes part of its topic.
fn add_publishers(
    subscriber: &DeclaredNode,
    topic: &RecordTopic,
    declared: &[DeclaredNode],
    graph_node: &mut Node,
) {
    for other in declared {
        let published = other.traits.records.publishes.as_ref();
        let is_publisher = published.is_some_and(|published| published.overlaps(topic));
        let is_listed = subscriber.inputs.contains_key(&other.name);
        if is_publisher && other.name != subscriber.name && !is_listed {
            graph_node.inputs.push(Input::new(&other.name, None));
        }
    }
    // A node without inputs is marked as a source by default. A subscriber is one only if its
    // handler says so.
    graph_node.is_source = subscriber.traits.jobs.is_source;
}

/// Connects subscribers to the nodes that may have published their rules in the past.
///
/// A node whose rule has been removed does not publish that rule, but still retracts its records.
/// So a subscriber that wants a rule which nobody publishes, or any rule at all, depends on every
/// node on its channel, unless that would make a cycle.
fn add_former_publishers(declared: &[DeclaredNode], nodes: &mut [Node]) {
    for (index, subscriber) in declared.iter().enumerate() {
        let Some(topic) = topic_from_within_project(subscriber) else {
            continue;
        };
        if !topic.is_open
            && let Some(published) = published_for(subscriber, declared)
            && topic.rule_ids.is_subset(&published.rule_ids)
        {
            continue;
        }

        let downstream = downstream_of(&subscriber.name, declared, nodes);
        let graph_node = &mut nodes[index];
        for other in declared {
            if writes_to_channel(other, topic)
                && !downstream.contains(other.name.as_str())
                && !has_input(graph_node, &other.name)
            {
                graph_node.inputs.push(Input::new(&other.name, None));
            }
        }
    }
}

/// Returns the topic that a node subscribes to, unless the node is a source, whose records come
/// from outside the project.
fn topic_from_within_project(node: &DeclaredNode) -> Option<&RecordTopic> {
    if node.traits.jobs.is_source {
        return None;
    }
    node.traits.records.subscribes.as_ref()
}

/// Returns whether a node's records go to a topic's channel, whether or not the node has any rules.
fn writes_to_channel(node: &DeclaredNode, topic: &RecordTopic) -> bool {
    node.traits.records.channel.as_ref() == Some(&topic.channel)
}

/// Returns a node and all that depend on it, by the edges that have been added so far.
fn downstream_of<'a>(
    start: &'a str,
    declared: &'a [DeclaredNode],
    nodes: &[Node],
) -> BTreeSet<&'a str> {
    let mut downstream = BTreeSet::from([start]);
    loop {
        let count_before = downstream.len();
        for (node, graph_node) in declared.iter().zip(nodes) {
            let inputs = graph_node.upstream();
            if inputs.iter().any(|&input| downstream.contains(input)) {
                downstream.insert(&node.name);
            }
        }
        if downstream.len() == count_before {
            return downstream;
        }
    }
}

/// Refuses a filter on rule sets that would silently match nothing.
fn validate_rule_sets(
    subscriber: &DeclaredNode,
    writers: &[RecordWriter<'_>],
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    let Some(topic) = topic_from_within_project(subscriber) else {
        return Ok(());
    };
    let known: BTreeSet<&str> = writers
        .iter()
        .filter(|writer| writer.node.name != subscriber.name)
        .filter(|writer| writes_to_channel(writer.node, topic))
        .map(|writer| writer.publisher.rule_set.as_str())
        .collect();
    // A channel that no node writes is filled from outside, by rule sets that are not known here.
    if known.is_empty() {
        return Ok(());
    }

    let mut wanted = topic.rule_set_ids.iter();
    let Some(id) = wanted.find(|id| !known.contains(id.as_str())) else {
        return Ok(());
    };
    let message = format!(
        "`rule_set_ids` names `{id}`, and no node writes that rule set; {}",
        suggestion(id, known)
    );
    let mut keys = vec![subscriber.kind.as_str()];
    keys.extend(RULE_SETS_OPTION);
    Err(locator.error(&subscriber.name, &keys, message))
}

/// Adds to each writer's logic what the ids of its records depend on, so that it writes them again
/// when that changes.
fn add_record_ids_to_logic(writers: &[RecordWriter<'_>], nodes: &mut [Node]) {
    let parts_by_node: HashMap<&String, BTreeSet<String>> = writers
        .iter()
        .map(|writer| (&writer.node.name, record_id_dependencies(writer, writers)))
        .collect();
    for node in nodes {
        if let Some(added) = parts_by_node.get(&node.name)
            && !added.is_empty()
        {
            let mut parts = vec![node.logic.as_str()];
            parts.extend(added.iter().map(String::as_str));
            node.logic = Digest::from_parts(parts);
        }
    }
}

/// Returns text for what a writer's record ids depend on: each other writer whose ids could collide
/// with them, and the writer's name if the ids depend on that.
fn record_id_dependencies(
    writer: &RecordWriter<'_>,
    writers: &[RecordWriter<'_>],
) -> BTreeSet<String> {
    let name = &writer.node.name;
    let mut parts = BTreeSet::new();
    for other in writers {
        if other.node.name != *name
            && let Some(ids) = &other.publisher.ids
            && writer.publisher.may_share_ids_with(&other.publisher)
        {
            let rule_set = &other.publisher.rule_set;
            parts.insert(format!("{} {rule_set} {}", other.node.name, ids.dataset));
        }
    }
    if writer.publisher.rule_set == *name || !parts.is_empty() {
        parts.insert(name.clone());
    }
    parts
}

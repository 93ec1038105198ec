//! The rules of the plan, tested on a [`World`] that stands in for the store and the workers.
#![cfg(test)]

mod failures;
mod flow;
mod gates;
mod triggers;
mod why;
mod wiring;
mod world;

use plimsoll_contract::{Control, Digest, Timestamp, Window};
use plimsoll_graph::{Gate, Input, Node, OnFailure, Trigger};
use plimsoll_invalidation::{Schedule, Zone};

use crate::world::World;

/// Makes a node. An input written `dataset/check` is behind a blocking gate on that check.
fn node(name: &str, inputs: &[&str]) -> Node {
    let inputs = inputs.iter().map(|text| match text.split_once('/') {
        Some((dataset, check)) => Input::new(dataset, Some(Gate::new(check, OnFailure::Block))),
        None => Input::new(*text, None),
    });
    Node::new(name, Digest::default(), inputs.collect())
}

fn triggered_by(trigger: Trigger, mut node: Node) -> Node {
    node.trigger = trigger;
    node
}

fn every(interval: &str) -> Trigger {
    let schedule = Schedule::every(interval.parse().unwrap(), None, Zone::default());
    Trigger::Schedule(schedule.unwrap())
}

/// Orders a backfill of parts that are one second long, and start at these seconds.
fn backfill_of_seconds(starts: &[i64]) -> Control {
    let part = |&start: &i64| {
        Window::new(
            Timestamp::constant(start, 0),
            Timestamp::constant(start + 1, 0),
        )
    };
    Control::Backfill(starts.iter().map(part).collect())
}

/// The sources `fast` and `slow` feed `both`, which has this trigger and feeds `last`.
fn two_sources(trigger: Trigger) -> World {
    World::settled([
        node("fast", &[]),
        node("slow", &[]),
        triggered_by(trigger, node("both", &["fast", "slow"])),
        node("last", &["both"]),
    ])
}

//! Nodes that are paused, because they cannot be connected or because someone said so.

use plimsoll_contract::{Control, JobId, JobStatus};
use plimsoll_graph::{Action, Dag, Input};

use crate::{World, node};

/// Returns `NODE CODE` for each paused node.
fn pauses(world: &World) -> Vec<String> {
    let mut pauses = Vec::new();
    for decision in world.plan() {
        if let Action::Paused(pause) = decision.action {
            pauses.push(format!("{} {pause}", decision.node));
        }
    }
    pauses
}

#[test]
fn a_node_that_cannot_be_connected_is_paused_with_a_code_while_the_rest_runs() {
    let mut world = World::new([
        node("a", &["b"]),
        node("b", &["a", "fine"]),
        node("below", &["a"]),
        node("selfish", &["selfish"]),
        node("lost", &["nowhere"]),
        node("ungated", &["fine/nothing"]),
        node("twice", &[]),
        node("twice", &[]),
        node("fine", &[]),
    ]);
    let expected = [
        "a cycle",
        "b cycle",
        "below missing_input_producer",
        "selfish cycle",
        "lost unknown_input",
        "twice duplicate_producer",
        "ungated unknown_input",
    ];
    assert_eq!(pauses(&world), expected);
    assert_eq!(world.settle(), ["fine"]);

    assert_eq!(world.reason("a"), "these nodes depend on each other: a, b");
    assert_eq!(world.why("below").chain, "below a");
}

#[test]
fn a_node_comes_back_when_the_cause_is_gone() {
    let mut world = World::settled([node("a", &[]), node("b", &["a", "c"]), node("c", &["b"])]);

    world.dag = Dag::new(vec![node("a", &[]), node("b", &["a"]), node("c", &["b"])]);
    assert_eq!(world.settle(), ["b", "c"]);

    world.edit("a", |node| node.inputs.push(Input::new("c", None)));
    assert_eq!(pauses(&world).len(), 3);
}

#[test]
fn pausing_a_node_pauses_those_below_it_and_withdraws_a_job_that_has_not_started() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"]), node("c", &["b"])]);
    world.change_files("a").run("a");
    world.start("b").control("b", &Control::Pause);
    assert_eq!(world.action("b"), Action::Running);
    assert_eq!(pauses(&world), ["c missing_input_producer"]);

    world.last_job("b").status = JobStatus::Queued;
    assert_eq!(world.action("b"), Action::Withdraw(JobId(5)));

    world.finish("b").change_files("a");
    assert_eq!(world.settle(), ["a"]);
    assert_eq!(pauses(&world), ["b paused", "c missing_input_producer"]);
    assert_eq!(world.why("c").remedy, "plimsoll resume b");

    world.control("b", &Control::Resume);
    assert_eq!(world.settle(), ["b", "c"]);
}

use plimsoll_contract::{Control, JobId, JobStatus};
use plimsoll_graph::{Action, Input, plan};

use crate::{World, node};

fn codes(world: &World) -> Vec<String> {
    let code = |action| {
        if let Action::Paused(pause) = action {
            Some(pause)
        } else {
            None
        }
    };
    plan(&world.dag, &world.state, world.time())
        .into_iter()
        .filter_map(|own| Some(format!("{} {}", own.node, code(own.action)?)))
        .collect()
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
    assert_eq!(
        (codes(&world), world.settle()),
        (expected.map(String::from).into(), vec!["fine".into()])
    );
    assert_eq!(
        (world.reason("a").as_str(), world.why("below").0.as_str()),
        ("these nodes depend on each other: a, b", "below a")
    );
}

#[test]
fn a_node_comes_back_when_the_cause_is_gone() {
    let mut world = World::settled([node("a", &[]), node("b", &["a", "c"]), node("c", &["b"])]);
    world.dag =
        plimsoll_graph::Dag::new(vec![node("a", &[]), node("b", &["a"]), node("c", &["b"])]);
    assert_eq!(world.settle(), ["b", "c"]);
    assert_eq!(
        codes(world.edit("a", |node| node.inputs.push(Input::new("c", None)))).len(),
        3
    );
}

#[test]
fn pausing_a_node_pauses_those_below_it_and_takes_back_a_job_that_has_not_started() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"]), node("c", &["b"])]);
    world
        .deliver("a")
        .run("a")
        .start("b")
        .control("b", &Control::Pause);
    assert_eq!(
        (world.decision("b").action, codes(&world)),
        (Action::Running, vec!["c missing_input_producer".into()])
    );
    world.own("b").last.as_mut().unwrap().status = JobStatus::Queued;
    assert_eq!(world.decision("b").action, Action::Withdraw(JobId(5)));
    assert_eq!(world.finish("b").deliver("a").settle(), ["a"]);
    assert_eq!(
        (codes(&world), world.why("c").1),
        (
            vec!["b paused".into(), "c missing_input_producer".into()],
            "plimsoll resume b".into()
        )
    );
    assert_eq!(world.control("b", &Control::Resume).settle(), ["b", "c"]);
}

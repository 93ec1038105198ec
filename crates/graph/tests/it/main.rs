//! The plan's rules, on a source, a check with context, and a gated export.
#![cfg(test)]

use plimsoll_contract::{Digest, Job, JobError, JobId, JobStatus, Tally, Timestamp};
use plimsoll_graph::{Action, Dag, DagError, Gate, Input, Node, OnFailure, State, plan};

const NOW: Timestamp = Timestamp::constant(1000, 0);

fn node(name: &str, inputs: &[&str]) -> Node {
    Node::new(name, Digest::default(), inputs.iter().map(|&input| Input::new(input, None)).collect())
}

fn pipeline(on_failure: OnFailure) -> Dag {
    let export = Node::new(
        "export",
        Digest::default(),
        vec![Input::new("orders", Some(Gate::new("check", on_failure)))],
    );
    Dag::new(vec![
        export,
        node("check", &["orders", "customers"]),
        node("orders", &[]),
        node("customers", &[]),
    ])
    .unwrap()
}

/// Runs every due node successfully until none is, and returns their names.
fn settle(dag: &Dag, state: &mut State, failing: u64) -> Vec<String> {
    let mut ran = Vec::new();
    while let Some(spec) = plan(dag, state, NOW)
        .into_iter()
        .find_map(|d| if let Action::Run(spec) = d.action { Some(spec) } else { None })
    {
        let own = state.entry(spec.node.clone()).or_default();
        ran.push(spec.node.clone());
        let mut job = Job::start(JobId(7), spec, own.version, NOW);
        job.status = JobStatus::Completed;
        job.outcome.observed = own.observed.clone();
        job.outcome.tally.insert(Tally::default()).failing = failing;
        own.version.0 += 1;
        (own.last, own.last_success) = (Some(job.clone()), Some(job));
    }
    ran
}

fn settled(dag: &Dag) -> State {
    let mut state = State::new();
    assert_eq!(settle(dag, &mut state, 0), ["orders", "customers", "check", "export"]);
    state
}

fn reasons(dag: &Dag, state: &State) -> Vec<String> {
    plan(dag, state, NOW).into_iter().map(|decision| decision.reason).collect()
}

#[test]
fn only_what_a_change_reaches_runs_again() {
    let dag = pipeline(OnFailure::Quarantine);
    let mut state = settled(&dag);
    assert!(settle(&dag, &mut state, 0).is_empty());
    state.get_mut("customers").unwrap().observed = Some(Digest::of(["new"]));
    assert_eq!(
        reasons(&dag, &state),
        ["up to date", "its files changed", "waits for customers", "waits for check"]
    );
    assert_eq!(settle(&dag, &mut state, 0), ["customers", "check", "export"]);
}

#[test]
fn every_gate_stays_closed_on_verdicts_under_other_rules() {
    for on_failure in [OnFailure::Block, OnFailure::Quarantine, OnFailure::Warn] {
        let dag = pipeline(on_failure);
        let mut state = settled(&dag);
        state.get_mut("check").unwrap().last_success.as_mut().unwrap().spec.logic = Digest::of(["old"]);
        assert_eq!(reasons(&dag, &state)[2..], ["its options or rules changed", "waits for check"]);
    }
}

#[test]
fn only_a_block_gate_stops_its_reader() {
    for (on_failure, reason) in [
        (OnFailure::Block, "check fails 2 rows of orders"),
        (OnFailure::Quarantine, "up to date"),
        (OnFailure::Warn, "up to date"),
    ] {
        let (dag, mut state) = (pipeline(on_failure), State::new());
        settle(&dag, &mut state, 2);
        assert_eq!(reasons(&dag, &state)[3], reason);
    }
}

#[test]
fn a_gate_on_a_node_that_gives_no_verdicts_is_closed() {
    let dag = pipeline(OnFailure::Quarantine);
    let mut state = settled(&dag);
    state.get_mut("check").unwrap().last_success.as_mut().unwrap().outcome.tally = None;
    assert_eq!(plan(&dag, &state, NOW)[3].action, Action::Blocked);
}

#[test]
fn nothing_runs_below_a_failure_until_it_is_tried_again() {
    let dag = pipeline(OnFailure::Warn);
    let mut state = settled(&dag);
    let job = state.get_mut("customers").unwrap().last.as_mut().unwrap();
    (job.status, job.error) = (JobStatus::Failed, Some(JobError::permanent("no such file")));
    assert_eq!(
        reasons(&dag, &state)[1..],
        ["no such file", "waits for customers, which failed", "waits for customers, which failed"]
    );
    state.get_mut("customers").unwrap().retry = true;
    assert_eq!(reasons(&dag, &state)[1], "job 7 failed");
}

#[test]
fn a_running_job_is_waited_for_only_while_its_lease_lasts() {
    let dag = pipeline(OnFailure::Block);
    let mut state = settled(&dag);
    for (lease, reason) in [
        (Some(NOW), "job 7 is running"),
        (Some(Timestamp::UNIX_EPOCH), "job 7 was interrupted"),
        (None, "job 7 was interrupted"),
    ] {
        let orders = state.get_mut("orders").unwrap();
        (orders.last.as_mut().unwrap().status, orders.lease_until) = (JobStatus::Running, lease);
        assert_eq!(reasons(&dag, &state)[0], reason);
    }
}

#[test]
fn cycles_and_unknown_inputs_are_named() {
    let error = |nodes| Dag::new(nodes).unwrap_err();
    assert_eq!(
        error(vec![node("a", &["b"]), node("b", &["a"]), node("c", &["a"])]),
        DagError::Cycle(vec!["a".into(), "b".into()])
    );
    assert_eq!(error(vec![node("a", &["a"])]), DagError::Cycle(vec!["a".into()]));
    assert_eq!(error(vec![node("a", &["x"])]).to_string(), "`a` reads `x`, which is not a node");
    assert_eq!(error(vec![node("a", &[]), node("a", &[])]), DagError::Repeated("a".into()));
}

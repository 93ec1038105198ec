//! The root cause and the remedy that `why` gives.

use plimsoll_contract::{Deployment, Digest, JobError};
use plimsoll_graph::{Action, ScanPolicy, Trigger};

use crate::{World, backfill_of_seconds, node, two_sources};

#[test]
fn why_finds_the_stalest_source_when_nothing_is_held_up() {
    let mut world = two_sources(Trigger::AnyUpstream);
    world.at(100).change_files("fast").settle();
    let why = world.why("last");
    assert_eq!(why.chain, "last both slow");
    assert_eq!(why.remedy, "plimsoll sync slow");

    let why = world.change_files("fast").why("last");
    assert_eq!(why.chain, "last both fast");
    assert_eq!(why.remedy, "plimsoll run");

    assert_eq!(world.start("fast").why("last").remedy, "plimsoll jobs 8");
}

#[test]
fn why_names_the_gap_that_a_stopped_backfill_has_left() {
    let mut world = World::settled([node("a", &[]), node("b", &["a"])]);
    let backfill = backfill_of_seconds(&[0, 1, 2]);
    let load_the_rest = "plimsoll backfill a --from 1970-01-01T00:00:01Z --to 1970-01-01T00:00:03Z";

    world.control("a", &backfill).run("a");
    world.start("a").fail("a", JobError::permanent("no"));
    assert_eq!(world.why("b").remedy, load_the_rest);

    // A routine job does not close the gap.
    world.change_files("a").settle();
    assert_eq!(world.why("b").remedy, load_the_rest);

    world.control("a", &backfill).settle();
    assert_eq!(world.why("b").remedy, "plimsoll sync a");
}

#[test]
fn why_gives_the_command_that_the_plan_suggests() {
    let mut check = node("check", &["orders"]);
    let release = Deployment::new("1.0", Digest::from_parts(["edited rules"]));
    check.scan_policy = Some(ScanPolicy::new(true, Some(release), Digest::default()));

    let mut world = World::new([node("orders", &[]), check]);
    world.run("orders");
    let deployed = Deployment::new("1.0", Digest::from_parts(["published rules"]));
    world.node_state("check").scans.deployed = Some(deployed);

    let command = "plimsoll products sync --force";
    let decision = world.decision("check");
    assert_eq!(decision.action, Action::Blocked);
    assert_eq!(decision.suggested_command.as_deref(), Some(command));
    assert_eq!(world.why("check").remedy, command);
}

//! The commands that need no project.
//!
//! `schema` is left out, since another test compares it with the published file, and `completions`
//! prints no JSON.

use serde_json::Value;

use super::normalize::type_placeholder;
use super::scenario::Scenario;

#[test]
fn validating_inferring_and_starting_a_project() {
    let mut files = Scenario::new("standalone", "files");
    files.run("validate data.ttl --shapes shapes.ttl");
    files.run("validate orders.csv --shapes shapes.ttl");
    files.run("infer data.ttl --shapes shapes.ttl");
    files.run("init customers.csv orders.csv");

    // The demo's jobs run side by side and in any order, so only the outline is pinned.
    let mut demo = files.run_unrecorded("demo example");
    let members = demo["output"].as_object().unwrap().iter();
    let outline: Value = members
        .map(|(key, member)| (key.clone(), type_placeholder(member)))
        .collect();
    demo["output"] = outline;
    files.record("cli", "demo example", demo);
    files.finish();
}

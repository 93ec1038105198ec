//! What can be registered, and the defaults of the `Handler` trait.

use std::fs;
use std::path::PathBuf;

use plimsoll_handler::host::registrations;
use plimsoll_handler::{
    Description, Digest, Handler, JobContext, JobError, ObserveContext, OneOrMany, Outcome,
    Registry,
};
use plimsoll_runtime::testing::TestProject;
use schemars::SchemaGenerator;
use serde_json::json;

/// A handler that implements neither way to run.
struct Idle;

impl Handler for Idle {
    fn describe(&self) -> Description {
        Description::new()
    }
}

/// A source that is due whenever a file changes.
struct Watcher(PathBuf);

impl Watcher {
    fn digest(&self) -> Result<Digest, JobError> {
        let content = fs::read(&self.0).map_err(JobError::permanent)?;
        Ok(Digest::from_parts([content]))
    }
}

impl Handler for Watcher {
    fn describe(&self) -> Description {
        Description::new()
    }

    fn run_blocking(&self, _job: &JobContext) -> Result<Outcome, JobError> {
        let mut outcome = Outcome::default();
        outcome.validity.observed = Some(self.digest()?);
        Ok(outcome)
    }

    fn observe_blocking(&self, _context: &ObserveContext) -> Result<Option<Digest>, JobError> {
        self.digest().map(Some)
    }
}

#[test]
fn a_blocking_observation_makes_its_node_due() {
    let mut registry = Registry::new();
    registry.register("watch", |setup| Ok(Watcher(setup.path("flag"))));
    let project = TestProject::new(registry, "name: t\nnodes: { n: { watch: {} } }").unwrap();

    let count_jobs_with = |flag| project.write("flag", flag).unwrap().run().unwrap().len();
    assert_eq!(count_jobs_with("up"), 1);
    assert_eq!(count_jobs_with("up"), 0);
    assert_eq!(count_jobs_with("down"), 1);
}

#[test]
fn a_handler_that_cannot_run_says_what_to_implement() {
    let mut registry = Registry::new();
    registry.register("idle", |_| Ok(Idle));
    let project = TestProject::new(registry, "name: t\nnodes: { n: { idle: {} } }").unwrap();

    let error = project.run().unwrap().remove(0).error.unwrap().to_string();
    assert!(error.contains("`Handler::run_blocking`"), "{error}");
}

#[test]
fn an_unavailable_section_is_refused_with_its_message() {
    let mut registry = Registry::new();
    registry.register_unavailable_section("mail", "this program cannot send mail");
    let project = TestProject::new(registry, "name: t\nmail: {}\nnodes: {}").unwrap();

    let error = project.run().unwrap_err().to_string();
    assert!(
        error.ends_with(":2: this program cannot send mail"),
        "{error}"
    );
}

#[test]
fn a_kind_has_its_schema_until_it_is_registered_again() {
    let mut registry = Registry::new();
    registry
        .register("idle", |_| Ok(Idle))
        .register_options_schema::<OneOrMany<String>>("idle");

    let make_schema = registrations(&registry).options_schemas["idle"];
    let one = json!({ "type": "string" });
    let many = json!({ "type": "array", "items": one });
    assert_eq!(
        make_schema(&mut SchemaGenerator::default()),
        json!({ "anyOf": [one, many] })
    );

    registry.register("idle", |_| Ok(Idle));
    assert!(registrations(&registry).options_schemas.is_empty());
}

//! Holds the JSON Schema that `plimsoll schema` prints to the project files that load.

use std::fs;
use std::path::Path;
use std::process::Command;

use plimsoll::runtime::{Project, read_yaml};
use serde_json::{Value, json};

use super::repository;

const UNKNOWN_KEY: &str = "zzzzzzzzzzzz";

fn printed_schema() -> String {
    let mut plimsoll = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    let output = plimsoll.arg("schema").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn schema() -> Value {
    serde_json::from_str(&printed_schema()).unwrap()
}

/// Validates project files as an editor would.
pub(super) struct SchemaValidator {
    schemas: boon::Schemas,
    root: boon::SchemaIndex,
}

impl SchemaValidator {
    pub(super) fn new() -> Self {
        let mut compiler = boon::Compiler::new();
        compiler
            .add_resource("urn:plimsoll:schema", schema())
            .unwrap();
        let mut schemas = boon::Schemas::new();
        let root = compiler
            .compile("urn:plimsoll:schema", &mut schemas)
            .unwrap();
        Self { schemas, root }
    }

    pub(super) fn first_error(&self, file: &Path) -> Option<String> {
        let project = with_types(read_yaml(file).unwrap());
        let error = self.schemas.validate(&project, self.root).err()?;
        Some(format!("{error:#}"))
    }
}

/// Plimsoll reads every scalar as text, but an editor sees numbers and booleans.
fn with_types(value: Value) -> Value {
    match value {
        Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
        Value::Array(items) => items.into_iter().map(with_types).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, with_types(value)))
            .collect(),
        other => other,
    }
}

#[test]
fn every_example_project_fits_the_schema_and_a_misspelt_key_does_not() {
    let validator = SchemaValidator::new();
    let mut folders = vec![repository().join("bins/plimsoll-cli/demo")];
    for fixture in fs::read_dir(repository().join("fixtures")).unwrap() {
        folders.push(fixture.unwrap().path());
    }
    for file in folders.iter().map(|folder| folder.join("plimsoll.yaml")) {
        if file.exists() {
            assert_eq!(validator.first_error(&file), None, "{file:?}");
        }
    }

    let misspelt = tempfile::NamedTempFile::new().unwrap();
    fs::write(&misspelt, "name: t\nnodes: { a: { source: { fil: a } } }").unwrap();
    assert!(validator.first_error(misspelt.path()).is_some());
}

/// The file is for editors, so it has every feature's keys. `UPDATE_GOLDEN=1` rewrites it.
#[test]
fn the_schema_file_is_what_the_command_prints() {
    let path = repository().join("bins/plimsoll-cli/plimsoll.schema.json");
    if cfg!(feature = "temporal") && std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&path, printed_schema()).unwrap();
    }

    let mut in_file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let mut printed = schema();
    if !cfg!(feature = "temporal") {
        for schema in [&mut in_file, &mut printed] {
            schema["properties"]["temporal"] = Value::Null;
            schema["$defs"]["temporal"] = Value::Null;
        }
    }
    assert!(
        in_file == printed,
        "{path:?} is out of date; run this test with UPDATE_GOLDEN=1 and `--features temporal`"
    );
}

/// An object of the schema, with a project that has an unknown key in that object.
struct Probe {
    keys: Vec<String>,
    project: Value,
}

/// Finds each object at or below `schema`. `wrap` puts a value at that place in a project.
fn collect_probes(
    root: &Value,
    schema: &Value,
    wrap: &dyn Fn(Value) -> Value,
    probes: &mut Vec<Probe>,
) {
    if let Some(reference) = schema["$ref"].as_str() {
        let target = root.pointer(reference.trim_start_matches('#')).unwrap();
        return collect_probes(root, target, wrap, probes);
    }
    for combinator in ["anyOf", "allOf"] {
        for choice in schema[combinator].as_array().into_iter().flatten() {
            collect_probes(root, choice, wrap, probes);
        }
    }

    if let Some(properties) = schema["properties"].as_object() {
        probes.push(Probe {
            keys: properties.keys().cloned().collect(),
            project: wrap(json!({ UNKNOWN_KEY: "" })),
        });
        for (name, property) in properties {
            // These are recursive, or have an error of their own for an unknown key.
            if !["then", "else", "columns", "type"].contains(&name.as_str()) {
                collect_probes(
                    root,
                    property,
                    &|value| wrap(json!({ name: value })),
                    probes,
                );
            }
        }
    } else if schema["additionalProperties"].is_object() {
        let member = &schema["additionalProperties"];
        collect_probes(root, member, &|value| wrap(json!({ "a": value })), probes);
    } else if schema["items"].is_object() {
        collect_probes(
            root,
            &schema["items"],
            &|value| wrap(json!([value])),
            probes,
        );
    }
}

/// Loads a project with an unknown key, and returns the keys that its error offers, sorted.
fn keys_offered_by_error(mut project: Value) -> Vec<String> {
    project["name"] = "t".into();
    // The keys beside a handler are read only if the node has one.
    if let Some(node) = project.pointer_mut("/nodes/a")
        && ["inputs", "trigger", "partition"]
            .iter()
            .any(|key| node.get(key).is_some())
    {
        node["command"] = json!({ "run": "true" });
    }

    let yaml = project.to_string();
    let loaded = Project::parse(
        Path::new("plimsoll.yaml"),
        &yaml,
        &plimsoll::registry(),
        &|_| None,
    );
    let cause = loaded.err().unwrap().cause;
    let (_, list) = cause
        .split_once("expected")
        .unwrap_or_else(|| panic!("{yaml}: {cause}"));
    let mut keys: Vec<String> = list
        .split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect();

    // A command's output takes a source's options, and refuses these by name.
    if project.pointer("/nodes/a/command/output").is_some() {
        keys.retain(|key| !["file", "postgres", "http", "push", "settle"].contains(&key.as_str()));
    }
    keys.sort_unstable();
    keys
}

#[test]
fn the_schema_has_exactly_the_keys_that_the_project_file_takes() {
    let mut schema = schema();
    if !cfg!(feature = "temporal") {
        schema["properties"]
            .as_object_mut()
            .unwrap()
            .remove("temporal");
    }
    let mut probes = Vec::new();
    collect_probes(&schema, &schema, &|value| value, &mut probes);
    assert!(probes.len() > 25);

    for Probe { keys, project } in probes {
        assert_eq!(keys_offered_by_error(project.clone()), keys, "{project}");
    }
}

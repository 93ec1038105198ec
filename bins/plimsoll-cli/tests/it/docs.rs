//! Runs the manual's examples, and holds the JSON Schema to the project file.

use std::fs;
use std::path::{Path, PathBuf};

use plimsoll::runtime::{Project, read_yaml};
use serde_json::{Value, json};

use crate::{fixtures, plimsoll};

/// What the fragments take for granted.
const CONTEXT: [&str; 6] = [
    "customers: { source: { file: customers.csv, key: id } }",
    "orders: { source: { file: orders.csv, key: id }, partition: { by: day, column: placed } }",
    "valves: { source: { file: valves.csv, key: id } }",
    "settled: { model: { key: id, sql: SELECT id FROM orders } }",
    "order_quality: { check: { dataset: orders, shapes: rules.ttl } }",
    "late: { check: { dataset: orders, shapes: late.ttl } }",
];

/// Each fenced block of each page: the page, the words after the fence, and the text.
fn blocks() -> Vec<(PathBuf, String, String)> {
    let pages = fs::read_dir(fixtures().join("../docs"))
        .unwrap()
        .map(|page| page.unwrap().path())
        .filter(|page| page.extension().is_some_and(|own| own == "md"))
        .chain([fixtures().join("../README.md")]);
    let of = |page: PathBuf| {
        let text = fs::read_to_string(&page).unwrap();
        let each = text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'));
        Vec::from_iter(each.map(|(words, text)| (page.clone(), words.into(), text.into())))
    };
    pages.flat_map(of).collect()
}

fn schema() -> Value {
    plimsoll(&fixtures(), "schema").json()
}

/// A project file is read with every value as text, and an editor gives them types.
fn typed(value: Value) -> Value {
    match value {
        Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
        Value::Array(items) => items.into_iter().map(typed).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, typed(value)))
            .collect(),
        other => other,
    }
}

fn check_against_schema(file: &Path) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler
        .add_resource("urn:plimsoll:schema", schema())
        .unwrap();
    let id = compiler
        .compile("urn:plimsoll:schema", &mut schemas)
        .unwrap();
    schemas
        .validate(&typed(read_yaml(file).unwrap()), id)
        .map_err(|error| format!("{error:#}"))
}

/// A whole project file from a fragment: top-level keys, nodes, or one node's keys.
fn completed(fragment: &str) -> String {
    let indented = |text: &str, width: usize| {
        String::from_iter(text.lines().map(|line| format!("{:width$}{line}\n", "")))
    };
    let text = match fragment.split(':').next().unwrap() {
        "name" => return fragment.into(),
        "store" | "temporal" | "workers" | "retention" | "notifications" => {
            format!("{fragment}nodes:\n")
        }
        "data_products" => fragment.into(),
        "destination" => format!("nodes:\n  node:\n{}", indented(fragment, 4)),
        _ => format!("nodes:\n{}", indented(fragment, 2)),
    };
    let missing = CONTEXT
        .iter()
        .filter(|node| !text.contains(&format!("\n  {}:", node.split(':').next().unwrap())));
    format!(
        "name: t\n{text}{}",
        String::from_iter(missing.map(|node| indented(node, 2)))
    )
}

#[test]
fn every_project_in_the_manual_loads_and_fits_the_schema() {
    let folder = crate::example("chain");
    let (path, file) = (folder.path(), folder.path().join("plimsoll.yaml"));
    fs::create_dir(path.join("rules")).unwrap();
    for name in ["rules.ttl", "rules/valves.ttl", "totals.py"] {
        fs::copy(fixtures().join("shop/rules.ttl"), path.join(name)).unwrap();
    }
    let fragments = Vec::from_iter(
        blocks()
            .into_iter()
            .filter(|(page, words, _)| words == "yaml" && !page.ends_with("embedding.md")),
    );
    for (page, _, fragment) in fragments
        .iter()
        .filter(|(.., own)| cfg!(feature = "temporal") || !own.starts_with("temporal:"))
    {
        let text = completed(fragment);
        let project = Project::parse(&file, &text, &plimsoll::registry(), &|name| {
            Some(
                if name.contains("SLACK") {
                    "https://localhost"
                } else {
                    "postgres://localhost/db"
                }
                .into(),
            )
        })
        .unwrap_or_else(|error| panic!("{page:?}: {error}\n{text}"));
        assert_eq!(
            project
                .dag()
                .nodes()
                .iter()
                .find_map(|node| node.paused.as_ref()),
            None,
            "{page:?}"
        );
        assert_eq!(
            fs::write(&file, text)
                .map(|()| check_against_schema(&file))
                .unwrap(),
            Ok(()),
            "{page:?}"
        );
    }
    assert!(fragments.len() > 15);
    let examples = fs::read_dir(fixtures())
        .unwrap()
        .map(|own| own.unwrap().path())
        .chain([Path::new(env!("CARGO_MANIFEST_DIR")).join("demo")]);
    examples
        .map(|own| own.join("plimsoll.yaml"))
        .filter(|file| file.exists())
        .for_each(|file| assert_eq!(check_against_schema(&file), Ok(())));
    assert!(
        fs::write(&file, "name: t\nnodes: { a: { source: { fil: a } } }")
            .map(|()| check_against_schema(&file))
            .unwrap()
            .is_err()
    );
}

#[test]
fn every_shape_in_the_manual_compiles() {
    let prefixes = "@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix dqs: <http://purl.org/cognite/dqs#> . @prefix ex: <urn:t:> .\n";
    for (page, _, text) in blocks()
        .into_iter()
        .filter(|(_, words, _)| words == "turtle")
    {
        assert_eq!(
            plimsoll::shacl::Shapes::read(plimsoll::rdf::Source::turtle(
                "",
                &format!("{prefixes}{text}")
            ))
            .err()
            .map(|error| error.to_string()),
            None,
            "{page:?}"
        );
    }
}

/// A block that names a file is written, and a `console` block is run. A line of its output may leave its end out.
#[test]
fn the_tutorial_prints_what_it_shows() {
    let (folder, mut commands) = (tempfile::tempdir().unwrap(), 0);
    for (_, words, text) in blocks()
        .into_iter()
        .filter(|(page, ..)| page.ends_with("start.md"))
    {
        if let Some((_, name)) = words.split_once(' ') {
            fs::write(folder.path().join(name), &text).unwrap();
        }
        for (command, shown) in text
            .split("$ plimsoll ")
            .skip(1)
            .filter_map(|own| own.split_once('\n'))
        {
            let ran = plimsoll(folder.path(), command);
            let mut printed = ran.out.lines();
            assert!(
                shown.lines().all(|line| printed
                    .any(|own| own.starts_with(line.trim_end_matches('…').trim_end()))),
                "{command}:\n{}{}",
                ran.out,
                ran.err
            );
            commands += 1;
        }
    }
    assert!(commands > 3);
}

/// Each object of the schema, with a project that has an unknown key there.
fn places(
    root: &Value,
    own: &Value,
    wrap: &dyn Fn(Value) -> Value,
    found: &mut Vec<(Vec<String>, Value)>,
) {
    let own = own["$ref"]
        .as_str()
        .map_or(own, |name| root.pointer(&name[1..]).unwrap());
    own["anyOf"]
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|choice| places(root, choice, wrap, found));
    if let Some(properties) = own["properties"].as_object() {
        found.push((
            properties.keys().cloned().collect(),
            wrap(json!({ "zzzzzzzzzzzz": "" })),
        ));
        for (name, inner) in properties
            .iter()
            .filter(|(name, _)| !["then", "else", "columns", "type"].contains(&name.as_str()))
        {
            places(root, inner, &|value| wrap(json!({ name: value })), found);
        }
    } else if own["additionalProperties"].is_object() {
        places(
            root,
            &own["additionalProperties"],
            &|value| wrap(json!({ "a": value })),
            found,
        );
    } else if own["items"].is_object() {
        places(root, &own["items"], &|value| wrap(json!([value])), found);
    }
}

#[test]
fn the_schema_has_exactly_the_keys_that_the_project_file_takes() {
    let (mut schema, mut found) = (schema(), Vec::new());
    schema["properties"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "temporal" || cfg!(feature = "temporal"));
    places(&schema, &schema, &|value| value, &mut found);
    assert!(found.len() > 25);
    for (keys, mut project) in found {
        project["name"] = "t".into();
        if let Some(node) = project.pointer_mut("/nodes/a").filter(|node| {
            ["inputs", "trigger", "partition"]
                .iter()
                .any(|key| node.get(key).is_some())
        }) {
            node["command"] = json!({ "run": "true" });
        }
        let cause = Project::parse(
            Path::new("plimsoll.yaml"),
            &project.to_string(),
            &plimsoll::registry(),
            &|_| None,
        )
        .err()
        .unwrap()
        .cause;
        let mut known = Vec::from_iter(
            cause
                .split_once("expected")
                .map_or("", |(_, list)| list)
                .split('`')
                .skip(1)
                .step_by(2),
        );
        known.retain(|key| {
            project.pointer("/nodes/a/command/output").is_none()
                || !["file", "postgres", "http", "push", "settle"].contains(key)
        });
        known.sort_unstable();
        assert_eq!(known, keys, "{project}: {cause}");
    }
}

//! Loads the parts of project files and of shapes that the manual shows without running them.

use std::fs;

use plimsoll::rdf::Source;
use plimsoll::runtime::Project;
use plimsoll::shacl::Shapes;

use super::schema::SchemaValidator;
use super::{Page, repository};

/// The nodes that a fragment may refer to without defining them.
const ASSUMED_NODES: [&str; 6] = [
    "customers: { source: { file: customers.csv, key: id } }",
    "orders: { source: { file: orders.csv, key: id }, partition: { by: day, column: placed } }",
    "valves: { source: { file: valves.csv, key: id } }",
    "settled: { model: { key: id, sql: SELECT id FROM orders } }",
    "order_quality: { check: { dataset: orders, shapes: rules.ttl } }",
    "late: { check: { dataset: orders, shapes: late.ttl } }",
];

const ASSUMED_PREFIXES: &str = "
    @prefix sh: <http://www.w3.org/ns/shacl#> .
    @prefix dqs: <http://purl.org/cognite/dqs#> .
    @prefix ex: <urn:t:> .
";

#[test]
fn every_project_in_the_manual_loads_and_fits_the_schema() {
    let folder = folder_with_assumed_files();
    let file = folder.path().join("plimsoll.yaml");
    let validator = SchemaValidator::new();

    let mut fragment_count = 0;
    // The fragments of the embedding guide need handlers that are not built in.
    for page in Page::all()
        .iter()
        .filter(|page| page.name() != "embedding.md")
    {
        for block in page
            .blocks()
            .iter()
            .filter(|block| block.language == "yaml")
        {
            let needs_feature = block.text.starts_with("temporal:") && !cfg!(feature = "temporal");
            if needs_feature || block.file.is_some_and(|name| name != "plimsoll.yaml") {
                continue;
            }
            let yaml = whole_project(block.text);
            let context = format!("{}:\n{yaml}", page.name());
            fs::write(&file, &yaml).unwrap();
            assert_eq!(validator.first_error(&file), None, "{context}");

            let project = Project::parse(&file, &yaml, &plimsoll::registry(), &any_variable)
                .unwrap_or_else(|error| panic!("{error}\nin {context}"));
            let pause = project
                .dag()
                .nodes()
                .iter()
                .find_map(|node| node.paused.as_ref());
            assert_eq!(pause, None, "{context}");
            fragment_count += 1;
        }
    }
    assert!(fragment_count > 15);
}

#[test]
fn every_shape_in_the_manual_compiles() {
    for page in Page::all() {
        for block in page
            .blocks()
            .iter()
            .filter(|block| block.language == "turtle")
        {
            let turtle = format!("{ASSUMED_PREFIXES}{}", block.text);
            if let Err(error) = Shapes::read(Source::turtle(page.name(), &turtle)) {
                panic!("{error}");
            }
        }
    }
}

/// Makes a folder with each file that the fragments name as their logic.
fn folder_with_assumed_files() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("rules")).unwrap();
    let files = [
        ("rules.ttl", "shop/rules.ttl"),
        ("rules/valves.ttl", "shop/rules.ttl"),
        ("totals.py", "shop/rules.ttl"),
        ("late.ttl", "chain/late.ttl"),
        ("escalate.ttl", "chain/escalate.ttl"),
    ];
    for (name, fixture) in files {
        let fixture = repository().join("fixtures").join(fixture);
        fs::copy(fixture, folder.path().join(name)).unwrap();
    }
    folder
}

/// Gives every variable a value that its option accepts.
fn any_variable(name: &str) -> Option<String> {
    if name.contains("SLACK") {
        Some("https://localhost".into())
    } else {
        Some("postgres://localhost/db".into())
    }
}

/// Completes a fragment, which has either top-level keys or nodes, to a whole project file.
fn whole_project(fragment: &str) -> String {
    let first_key = fragment.split(':').next().unwrap();
    let mut yaml = match first_key {
        "name" => return fragment.into(),
        "data_products" => format!("name: t\n{fragment}\n"),
        "store" | "temporal" | "workers" | "retention" | "notifications" => {
            format!("name: t\n{fragment}\nnodes:\n")
        }
        _ => format!("name: t\nnodes:\n  {}\n", fragment.replace('\n', "\n  ")),
    };
    for node in ASSUMED_NODES {
        let name = node.split(':').next().unwrap();
        if !yaml.contains(&format!("\n  {name}:")) {
            yaml += &format!("  {node}\n");
        }
    }
    yaml
}

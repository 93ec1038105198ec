//! Tests of how shapes follow `owl:imports`.

use std::fs;

use plimsoll_shacl::ShapesBuilder;
use plimsoll_shacl::rdf::Source;

use crate::{PREFIXES, data, summarize};

#[test]
fn imports_come_from_local_files_and_a_missing_one_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lib")).unwrap();
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), format!("{PREFIXES}{text}")).unwrap()
    };
    write(
        "main.ttl",
        ":main a owl:Ontology ; owl:imports <relative.ttl>, :beside, :library, \
         <https://imports.invalid/gone> .",
    );
    write(
        "relative.ttl",
        "<> owl:imports <main.ttl>, :main . [] sh:targetNode 1 ; sh:in () .",
    );
    write(
        "any-name.ttl",
        ":beside a owl:Ontology . [] sh:targetNode 2 ; sh:in () .",
    );
    write(
        "lib/v2.ttl",
        ":lib a owl:Ontology ; owl:versionIRI :library . [] sh:targetNode 3 ; sh:in () .",
    );
    write(
        "not-imported.ttl",
        ":other a owl:Ontology . [] sh:targetNode 4 ; sh:in () .",
    );
    let build = || {
        let mut builder = ShapesBuilder::new();
        builder
            .import_folder(folder.path().join("lib"))
            .read(Source::file(folder.path().join("main.ttl")))
            .unwrap();
        builder.build()
    };
    let shapes = build().unwrap();
    assert_eq!(
        summarize(&shapes, &shapes.validate(&data("")).unwrap()),
        ["1 In 1", "2 In 2", "3 In 3"]
    );
    let warnings: Vec<_> = shapes
        .warnings()
        .iter()
        .map(|warning| warning.message.as_str())
        .collect();
    assert_eq!(
        warnings,
        ["owl:imports <https://imports.invalid/gone> is in no local file, so it is left out"]
    );

    write("copy.ttl", ":beside a owl:Ontology .");
    assert!(
        build()
            .unwrap_err()
            .to_string()
            .contains("owl:imports <urn:beside> could be ")
    );
}

//! Data products, which version the rules of checks, and the instance spaces that limit them.

use plimsoll_graph::Action;
use plimsoll_harness::{Opened, PREFIXES, Scratch};
use plimsoll_quality::products;
use plimsoll_runtime::Project;

fn plant() -> Scratch {
    let scratch = Scratch::new(
        "valves: { source: { file: valves.csv, key: id, class: Valve, space_column: site } }
         quality: { check: { dataset: valves, data_product: plant } }
         export: { destination: { dataset: valves, file: out.csv }, \
             inputs: { valves: { gate: { check: quality, on_failure: warn } } } }",
    );
    let product = "data_products:
  plant:
    version: 1.0.0
    instance_spaces: [north]
    rule_sets:
      general: { version: 7.0.0, shapes: general.ttl }
      valve_rules: { version: 3.1.0, shapes: rules.ttl }\n";
    scratch
        .write("plimsoll.yaml", scratch.read("plimsoll.yaml") + product)
        .write(
            "valves.csv",
            "id,site,tag\nv1,north,a\nv2,north,\nv3,south,a\nv4,,b\n",
        )
        .write(
            "general.ttl",
            format!(
                "{PREFIXES} :ValveExistenceShape sh:targetClass :Valve ; \
                 sh:nodeKind sh:IRI ."
            ),
        )
        .rules(
            "[] sh:targetClass :Valve ; sh:property [ sh:path :tag ; sh:minCount 1 ] ; \
             dqs:unique [ dqs:property :tag ] .",
        );
    scratch
}

/// Syncs the data product. Returns the sync's reason, and how many scans it asked for.
fn sync(scratch: &Scratch, force: bool) -> (&'static str, usize) {
    let Opened { project, store, .. } = scratch.open();
    let result = products::sync(&project, &*store, force).unwrap().remove(0);
    (result.reason, result.scans.scans.len())
}

#[test]
fn a_sync_deploys_and_enqueues_only_for_a_new_version() {
    let plant = plant();
    assert_eq!(sync(&plant, false), ("new_version", 1));
    assert_eq!(sync(&plant, false), ("up_to_date", 0));
    assert_eq!(plant.validated("quality"), 2);
    assert_eq!(sync(&plant, true), ("forced", 0));
    assert_eq!(plant.validated("quality"), 0);
    // A run syncs too.
    plant.edit("plimsoll.yaml", "1.0.0", "1.1.0");
    assert_eq!(plant.validated("quality"), 2);
    assert_eq!(sync(&plant, false), ("up_to_date", 0));
    assert_eq!(plant.scans().len(), 2);
}

#[test]
fn rules_that_change_under_one_version_close_the_gate_until_they_are_forced() {
    let plant = plant();
    plant.run();
    let run = plant
        .edit("rules.ttl", "sh:minCount 1", "sh:in ('z')")
        .edit("valves.csv", "v1,north,a", "v1,north,c")
        .report();
    assert_eq!(&run.unsettled[0].action, &Action::Blocked);
    assert_eq!(sync(&plant, false), ("changed_without_new_version", 0));
    assert!(plant.read("out.csv").contains("v1,north,a"));

    assert_eq!(sync(&plant, true), ("forced", 0));
    assert_eq!(plant.validated("quality"), 1);
    assert_eq!(
        plant.finding_lines("quality"),
        ["v1 tag In c", "v2 tag MinCount"]
    );
    assert_eq!(plant.scans(), ["quality completed"]);
}

#[test]
fn the_scope_is_read_when_the_scan_starts_and_that_of_the_check_wins() {
    let plant = plant();
    sync(&plant, false);
    plant.edit("plimsoll.yaml", "[north]", "[north, south]");
    assert_eq!(plant.validated("quality"), 3);
    assert_eq!(
        plant.finding_lines("quality"),
        ["v1 unique_tag a", "v2 tag MinCount", "v3 unique_tag a"]
    );

    plant.edit("plimsoll.yaml", "[north, south]", "[north]");
    assert_eq!(plant.validated("quality"), 0);
    assert!(plant.status("quality").notes[0].starts_with("its instance spaces have changed"));
    plant.edit(
        "plimsoll.yaml",
        "data_product: plant",
        "data_product: plant, instance_space: south",
    );
    assert_eq!(plant.validated("quality"), 1);
    assert_eq!(plant.finding_lines("quality").len(), 0);
    assert_eq!(plant.read("out.csv"), "id,site,tag\nv3,south,a\n");
}

#[test]
fn no_gate_passes_a_row_outside_the_instance_spaces() {
    let plant = plant();
    assert_eq!(plant.report().jobs[2].outcome.withheld.quarantined, 2);
    assert_eq!(
        plant.read("out.csv"),
        "id,site,tag\nv1,north,a\nv2,north,\n"
    );
    plant
        .edit("valves.csv", "v1,north", "v1,west")
        .edit("valves.csv", "v4,", "v4,north")
        .run();
    assert_eq!(
        plant.read("out.csv"),
        "id,site,tag\nv2,north,\nv4,north,b\n"
    );
    let run = plant
        .edit("plimsoll.yaml", "warn", "block, tolerate: 100%")
        .report();
    assert_eq!(
        run.unsettled[0].reason,
        "quality has no verdict on 2 rows of valves, outside its instance spaces"
    );

    let run = plant
        .edit(
            "plimsoll.yaml",
            "data_product: plant",
            "data_product: plant, instance_spaces: nort",
        )
        .report();
    assert_eq!(
        run.jobs[0].outcome.warnings,
        ["no row of valves is in the instance spaces `nort`, so none is checked"]
    );
}

#[test]
fn records_name_the_product_and_the_rule_set_that_targets_the_view() {
    let plant = plant();
    plant.run();
    let record = plant.records().remove(0);
    assert_eq!(record.external_id, "dq_valve_rules_north_v2");
    assert_eq!(record.properties["dataDomainExternalId"], "plant");
    assert_eq!(record.properties["ruleSetId"], "valve_rules");
    assert_eq!(record.properties["ruleSetVersion"], "3.1.0");
}

#[test]
fn a_mistake_in_a_product_is_named_with_its_line() {
    let cases = [
        (
            "data_product: plant",
            "data_product: plnt",
            5,
            "there is no data product `plnt`; did you mean `plant`?",
        ),
        (
            "data_product: plant",
            "data_product: plant, shapes: rules.ttl",
            5,
            "either `shapes` or a `data_product`",
        ),
        (
            "data_products",
            "data_product",
            7,
            "unknown key `data_product`; did you mean `data_products`?",
        ),
        ("instance_spaces", "spaces", 10, "unknown key `spaces`"),
        ("general.ttl", "gone.ttl", 5, "gone.ttl"),
        (
            "warn",
            "warn, tolerate: 1",
            6,
            "only a gate with `on_failure: block`",
        ),
        (
            "warn",
            "block, tolerate: 0.5",
            6,
            "`0.5` must be a count of rows",
        ),
        (
            "data_product: plant",
            "data_product: plant, partitions: 0",
            5,
            "1 to 1000 partitions",
        ),
        (
            "data_products:",
            "retention:\n  runs: 3\n  time: soon\ndata_products:",
            9,
            "`soon` is not a length of time",
        ),
    ];
    for (from, to, line, cause) in cases {
        let error = Project::load(
            plant().edit("plimsoll.yaml", from, to).path(""),
            &plimsoll_harness::registry(),
        )
        .err()
        .unwrap();
        assert!(
            error.line == Some(line) && error.cause.contains(cause),
            "{error}"
        );
    }
}

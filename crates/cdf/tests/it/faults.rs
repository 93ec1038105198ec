//! Tests against a server that fails at random, while its instances change.

use plimsoll_standin::Fault;

use super::*;

/// Runs the project, and returns the stream's verdicts by record id.
///
/// Records that only resolve an earlier one are left out, since a new stream would not have them.
fn settled_verdicts(plant: &Plant) -> BTreeMap<String, Value> {
    let mut verdicts = BTreeMap::new();
    for (id, record) in plant.sync().sent() {
        let is_deleted = record["validationReport"]["summary"] == "Deleted";
        let is_resolved_duplicate = id.contains("_unique_") && record["passedValidation"] == true;
        if !is_deleted && !is_resolved_duplicate {
            verdicts.insert(
                id,
                json!([record["passedValidation"], record["failedConstraints"]]),
            );
        }
    }
    verdicts
}

#[test]
fn no_change_goes_unvalidated_and_no_record_is_lost() {
    const FAULTS: [Fault; 10] = [
        Fault::Status(429),
        Fault::Status(503),
        Fault::Status(500),
        Fault::Status(408),
        Fault::After(502),
        Fault::After(500),
        Fault::CutOff,
        Fault::Partial,
        Fault::Expired,
        Fault::Expired,
    ];
    let constraints = format!(
        "{TAGGED} ; {ON_A_LINE} ; {UNIQUE} ; {FEEDS} ; \
         sh:property [ sh:path v:tests ; sh:maxCount 1 ]"
    );
    for seed in 0..6 {
        let plant = Plant::new(&constraints);
        let mut random = fastrand::Rng::with_seed(seed);
        if seed % 2 == 1 {
            plant.edit("settings.yaml", "mutable", "immutable");
        }
        plant.cdf().estate(24, true);
        plant.open();
        plant.cdf().instances.slow_above = Some(10);
        plant.cdf().hook = Some(Box::new(move |cdf, _, _| {
            let valve = format!("valve-{}", random.u32(..28));
            let other = format!("valve-{}", random.u32(..28));
            match random.u32(..40) {
                0..3 => cdf.node(
                    &valve,
                    "Valve",
                    json!({ "tag": random.bool().then(|| random.u32(..6).to_string()) }),
                ),
                3 => cdf.node(
                    &format!("line-{}", random.u32(..5)),
                    "Line",
                    json!({ "name": random.bool().then_some("n") }),
                ),
                4 => cdf.node(
                    &format!("test-{}", random.u32(..24)),
                    "Test",
                    json!({ "valve": id(&valve) }),
                ),
                5 => cdf.flow(
                    &format!("flow-{}", random.u32(..24)),
                    &valve,
                    &other,
                    json!({}),
                ),
                6 if random.u32(..3) == 0 => drop(cdf.instances.delete("node", "site", &valve)),
                7 if random.u32(..8) == 0 => cdf.instances.epoch += 1,
                30.. => cdf.faults.extend(random.choice(FAULTS)),
                _ => {}
            }
        }));
        for _ in 0..6 {
            plant.report();
        }
        plant.cdf().hook = None;
        let after_faults = settled_verdicts(&plant);
        assert!(plant.cdf().tokens > 8 && after_faults.len() > 20);

        // A new store and stream, which have met no fault, must come to the same verdicts.
        fs::remove_dir_all(plant.path(".plimsoll")).unwrap();
        plant.cdf().streams.create("quality", "BasicLiveData");
        assert_eq!(after_faults, settled_verdicts(&plant), "{seed}");
    }
}

#[test]
fn credentials_that_are_refused_are_named_and_never_shown() {
    let plant = Plant::new(TAGGED);
    plant.sync().edit("plimsoll.yaml", SECRET, "stale-secret");
    let error = plant
        .report()
        .jobs
        .into_iter()
        .find_map(|job| job.error)
        .unwrap();
    assert_eq!(
        error.code(),
        Some(plimsoll_contract::ErrorCode::Credentials)
    );
    assert!(
        error
            .to_string()
            .contains("identity provider, 401: Invalid client secret: the secret"),
        "{error}"
    );
}

#[test]
fn a_refused_record_is_named_and_holds_up_the_rest_until_it_is_mended_or_left_out() {
    let plant = Plant::new(TAGGED);
    plant
        .valve("a", json!({}))
        .edit("views/valve.yaml", "rs }", "rs, records_space: nope }");
    assert!(plant.error().contains("`dq_rs_site_a` is refused"));
    plant.edit("views/valve.yaml", ", records_space: nope", "");
    assert_eq!(plant.sync().failing(), ["a"]);

    let refuse = |cdf: &mut State, path: &str, body: &Value| {
        cdf.faults.extend(
            (path.contains("/records") && body.to_string().contains("site_c"))
                .then_some(Fault::Status(400)),
        )
    };
    plant
        .valve("b", json!({}))
        .valve("c", json!({}))
        .valve("d", json!({}))
        .cdf()
        .hook = Some(Box::new(refuse));
    assert!(plant.error().contains("`dq_rs_site_c` is refused"));
    assert!(
        plant
            .control(
                "Valve_quality_records",
                plimsoll_contract::Control::Confirm(1)
            )
            .warnings()
            .contains("left out, such as `dq_rs_site_c`")
    );
    assert_eq!(plant.failing(), ["a", "b", "d"]);
}

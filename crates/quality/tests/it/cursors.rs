//! A check whose cursor or checkpoint is damaged fails, says so, and is mended by a new scan.

use plimsoll_contract::JobError;
use plimsoll_graph::Action;
use plimsoll_harness::{GOOD_ORDERS, Opened, Scratch, block_on, shop, start_job};
use plimsoll_quality::historic::enqueue;
use serde_json::json;

/// Does what `plimsoll historic run` does before it runs the project.
fn force_scan(scratch: &Scratch) {
    let Opened { project, store, .. } = scratch.open();
    enqueue(&project, &*store, &["quality".into()], true).unwrap();
}

/// Returns a shop whose check last succeeded in a sync. A scan's job could not be committed again.
fn synced_shop() -> Scratch {
    let shop = shop("quarantine");
    shop.edit("orders.csv", "1.50", "1.75").run();
    shop.edit("orders.csv", "1.75", "1.50").run();
    shop
}

#[test]
fn a_damaged_sync_cursor_keeps_the_gate_closed_until_a_new_scan() {
    let shop = synced_shop();
    let mut cursor = shop.cursor("quality");
    cursor["inputs"] = json!("orders");
    shop.set_cursor("quality", cursor);

    let error = shop.edit("orders.csv", "1.50", "2.50").error();
    assert!(error.starts_with("the stored cursor `plimsoll.check_sync` is damaged"));
    assert!(error.ends_with("`plimsoll historic run` resets it"));
    assert!(shop.status("quality").notes.contains(&error));
    assert_eq!(shop.read("out.csv"), GOOD_ORDERS);

    force_scan(&shop);
    shop.run();
    assert_eq!(shop.read("out.csv"), GOOD_ORDERS.replace("1.50", "2.50"));
}

#[test]
fn a_sync_does_not_start_afresh_on_the_cursor_of_another_handler() {
    let shop = synced_shop();
    shop.set_cursor("quality", shop.cursor("orders"));

    let error = shop.edit("orders.csv", "1.50", "2.50").error();
    assert!(
        error.contains("is not a `plimsoll.check_sync` cursor"),
        "{error}"
    );
}

#[test]
fn a_damaged_checkpoint_fails_its_scan_and_a_new_scan_replaces_it() {
    let shop = shop("quarantine");
    shop.run();
    force_scan(&shop);

    // A job of the scan stores a damaged checkpoint, and is then interrupted.
    let decisions = block_on(shop.runner().plan()).unwrap().decisions;
    let Action::Run(spec) = &decisions[2].action else {
        panic!("{decisions:?}")
    };
    let store = shop.store();
    let lease = start_job(&*store, spec).lease();
    let damaged = json!({ "$kind": "plimsoll.scan", "$version": 1 });
    store.stage(lease, &[], &damaged).unwrap();
    store.fail(lease, JobError::interrupted("killed")).unwrap();

    let error = shop.error();
    assert!(
        error.starts_with("the stored cursor `plimsoll.scan` is damaged"),
        "{error}"
    );
    assert!(shop.status("quality").notes.contains(&error));

    force_scan(&shop);
    assert_eq!(shop.validated("quality"), 3);
}

//! Projects that live through several days, driven from the command line.

use std::thread;
use std::time::Duration;

use plimsoll_harness::http::{response, serve};
use serde_json::json;

use super::scenario::Scenario;

/// A file's stamp is stored only if the file is some seconds old, which depends on the machine.
const FILE_STAMPS: &str = "stamps";
/// This digest in a destination's cursor covers the time of the destination's first job.
const GENERATION: &str = "generation";

/// Starts a scenario on the shop, whose webhook takes every delivery and whose Slack takes none.
pub(super) fn shop(name: &'static str) -> Scenario {
    let mut shop = Scenario::new(name, "shop");
    shop.set_variable("HOOK_URL", &serve(|_| response(200, "", "")));
    shop.set_variable(
        "SLACK_URL",
        &serve(|_| response(400, "", "no such channel")),
    );
    shop.mask(FILE_STAMPS);
    shop.mask(GENERATION);
    shop.mask_digests("hook", "logic|options|target");
    shop
}

#[test]
fn a_shop_with_checks_gates_and_destinations() {
    let mut shop = shop("shop");
    // A server or a later run tries an undelivered notification again, as time allows.
    shop.mask("value/failures");
    shop.run("lint");
    shop.run("graph");
    shop.run("run --plan");

    // The first delivery has bad values, a malformed row, a missing key and a repeated key.
    shop.run("run");
    shop.record_store("the first run");
    shop.run("status");
    shop.run("shapes order_quality");
    shop.run("violations order_quality");
    shop.run("quarantine clean_orders");
    shop.run("why strict_orders");
    shop.run("why clean_orders o3");
    shop.run("verify order_quality");
    shop.run("records");
    shop.run("historic");

    // A second file mends one order, deletes another and adds a third. The rest is accepted.
    shop.write(
        "orders/2.csv",
        "id,customer,total,placed,status,_deleted\n\
         o3,c1,15.00,2021-03-03,open,\n\
         o2,,,,,true\n\
         o7,c1,500,2021-03-09,open,\n",
    );
    shop.run("run");
    shop.run("accept order_quality --reason legacy --expires 2099-01-01");
    shop.record_store("a correction and a baseline");
    shop.run("violations order_quality --resolved");
    shop.run("violations order_quality");
    shop.run("accept order_quality --revoke --key o4");

    shop.edit("plimsoll.yaml", "min: 0", "min: 20");
    shop.run("preview order_quality");
    shop.run("historic enqueue order_quality");
    shop.run("historic enqueue order_quality");
    shop.record_store("a changed rule");
    shop.finish();
}

#[test]
fn partitions_that_fail_and_that_ignore_late_rows() {
    let mut days = Scenario::new("partitions", "partitions");
    days.mask(FILE_STAMPS);
    days.mask(GENERATION);
    days.run("run");
    days.record_store("the first run");

    // One row comes late for a day that is kept, and a new day has an amount that is no number.
    days.edit(
        "orders.csv",
        "o3,",
        "o4,2021-03-02T20:00:00Z,5\no5,2021-03-04T08:00:00Z,lots\no3,",
    );
    days.run("run");
    days.record_store("a late row and a failure");
    days.run("status");
    days.run("run --plan --now 2099-01-01T00:00:00Z");
    days.run("why report");
    days.run("why revenue o4");
    days.run("jobs --status failed");

    days.edit("orders.csv", "lots", "7");
    days.run("run");
    days.run("backfill revenue --from 2021-03-02 --to 2021-03-02");

    let server = days.serve("worker");
    days.request(
        &server,
        "GET /api/v1/accounts/days/nodes/revenue/partitions",
        "",
    );
    days.request(
        &server,
        "GET /api/v1/accounts/days/nodes/revenue/partitions?limit=1",
        "",
    );
    days.finish();
}

#[test]
fn sources_of_every_kind() {
    let mut sources = Scenario::new("sources", "sources");
    let listing = r#"{"data": [{"id": "t1", "open": true}]}"#;
    sources.set_variable("API_URL", &serve(move |_| response(200, "", listing)));
    sources.mask("inode/[01]");
    sources.mask_digests("tickets", "logic|options|request");

    // The stream `south` fails until the file `south-is-up` exists.
    sources.run("sync events");
    sources.run("status events");
    sources.record_store("a failing stream");
    sources.write("south-is-up", "");
    sources.run("resume events --stream south");
    sources.run("backfill events --from 2020-12-30 --to 2020-12-31");
    sources.run("jobs 1");
    sources.run("sync tickets");
    sources.run("sync report");

    // Once the file is this old, its stamp is sure to be stored.
    thread::sleep(Duration::from_secs(3));
    sources.run("sync prices");
    sources.record_store("a backfill, an API, a command and a file");

    sources.write("prices.csv", "id,price\n");
    sources.run("sync prices");
    sources.run("why prices");
    sources.run("confirm prices --detach");
    sources.run("sync tickets --detach");
    sources.run("backfill events --from 2020-12-01 --to 2020-12-01 --detach");
    sources.run("pause tickets");
    sources.record_store("a held job, and orders that wait");
    sources.run("resume tickets");
    sources.finish();
}

#[test]
fn a_chain_of_rules_and_listeners() {
    let mut chain = Scenario::new("chain", "chain");
    chain.mask(FILE_STAMPS);
    chain.run("run");
    chain.record_store("the first run");
    chain.run("records --lineage re_accounts_AtRisk_urn:risk:o1");
    chain.run("listen escalations --probe");

    // The order is on time after all, so what was derived from it is retracted.
    chain.edit("orders.csv", "o1,c1,250,3", "o1,c1,250,0");
    chain.run("run");
    chain.record_store("a retraction");
    chain.run("listen escalations");
    chain.run("records escalations --history");

    chain.edit("plimsoll.yaml", "  accounts:", "  risks:");
    chain.run("run");
    let resource = json!({
        "node": "accounts",
        "kind": "bucket",
        "name": "b1",
        "system": "s1",
        "address": { "region": "north" },
        "logic": "0123456789abcdef0123456789abcdef",
    });
    chain.insert_document("resources", "s1/b1", &resource);
    chain.run("rename accounts risks");
    chain.edit("plimsoll.yaml", "  risks:", "  # risks:");
    chain.run("drop risks");
    chain.record_store("a dropped node, and a resource that nothing can release");
    chain.finish();
}

#[test]
fn a_data_product_and_the_upkeep_of_its_store() {
    let mut plant = Scenario::new("products", "products");
    plant.mask(FILE_STAMPS);
    plant.run("products sync");
    plant.run("historic run valve_quality");
    plant.record_store("the first scan");
    plant.run("status valve_quality");
    plant.run("products sync");

    plant.run("store check");
    plant.run("store backup backup.db");
    plant.run("store restore backup.db --replace");
    plant.finish();
}

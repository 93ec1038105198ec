//! Living with dirty data: accepting the violations that stand, and gates that tolerate some.

use plimsoll_contract::{Acceptance, Timestamp};
use plimsoll_graph::Action;
use plimsoll_harness::{ALL_ORDERS, GOOD_ORDERS, SHOP_RULES, Scratch, block_on, shop};
use plimsoll_quality::{Order, Selection};
use plimsoll_runtime::RunError;

/// Gives the check an order, and returns how many violations that changed.
fn order(shop: &Scratch, order: &Order) -> Result<u64, RunError> {
    let order = serde_json::to_value(order).unwrap();
    let job = block_on(shop.runner().order("quality", order, "test"))?;
    assert_eq!(job.error, None);
    Ok(job.outcome.read)
}

/// Returns the order to accept every violation, until the given second if there is one.
fn accept(expiry_second: Option<i64>) -> Order {
    let expires_at = expiry_second.map(|second| Timestamp::constant(second, 0));
    Order::Accept(Selection::default(), Acceptance::new("legacy", expires_at))
}

#[test]
fn gates_stop_only_violations_that_came_after_the_baseline() {
    let shop = shop("block");
    shop.run();
    // This violation is loaded but not yet validated, so the order does not cover it.
    shop.edit("orders.csv", "o1,c1", "o1,c7").step("quality");
    assert_eq!(order(&shop, &accept(None)).unwrap(), 1);
    assert_eq!(
        shop.report().unsettled[0].reason,
        "quality fails 1 row of orders"
    );
    shop.write("orders.csv", ALL_ORDERS);
    assert!(shop.report().unsettled.is_empty());
    assert_eq!(shop.read("out.csv"), ALL_ORDERS);
    assert_eq!(shop.finding_lines("quality").len(), 2);

    // The acceptance outlasts an edit to its row and a new scan, and ends with the violation.
    shop.edit("orders.csv", "c2,2", "c2,3")
        .rules(&format!("[] sh:targetClass :Order . {SHOP_RULES}"));
    assert!(shop.report().unsettled.is_empty());
    shop.edit("orders.csv", "c2", "c1");
    assert!(shop.report().unsettled.is_empty());
    shop.write("orders.csv", ALL_ORDERS);
    assert_eq!(shop.report().unsettled[0].action, Action::Blocked);
}

#[test]
fn an_acceptance_ends_at_its_expiry_though_no_row_changes() {
    for edit in ["2", "3"] {
        let shop = shop("quarantine");
        shop.run();
        order(&shop, &accept(Some(1000))).unwrap();
        shop.run();
        assert_eq!(shop.read("out.csv"), ALL_ORDERS);
        assert_eq!(shop.run().len(), 0);
        shop.wait(1000)
            .edit("orders.csv", "c2,2", &format!("c2,{edit}"))
            .run();
        assert_eq!(shop.read("out.csv"), GOOD_ORDERS);
        assert_eq!(shop.status("quality").accepted, 0);
        assert_eq!(shop.run().len(), 0);
    }
}

#[test]
fn an_acceptance_may_be_partial_or_taken_back_and_needs_current_rules() {
    let shop = shop("quarantine");
    assert!(matches!(
        order(&shop, &accept(None)),
        Err(RunError::NotCurrent(_))
    ));
    shop.edit("orders.csv", "o1,c1", "o1,c7").run();
    let mut selection = Selection::default();
    selection.keys = vec!["o1".into()];
    assert_eq!(order(&shop, &accept(None)).unwrap(), 2);
    assert_eq!(order(&shop, &Order::Revoke(selection)).unwrap(), 1);
    shop.run();
    assert_eq!(
        shop.read("out.csv"),
        "id,customer,total\no2,c2,2\no3,c1,999\n"
    );
    assert!(matches!(
        order(shop.rules("[] sh:targetClass :Order ."), &accept(None)),
        Err(RunError::NotCurrent(_))
    ));
}

#[test]
fn a_block_gate_may_tolerate_a_count_or_a_share_and_says_so() {
    for tolerance in ["1", "34%"] {
        let shop = shop(&format!("block, tolerate: {tolerance}"));
        assert_eq!(
            shop.report().jobs[3].outcome.warnings,
            ["passed on 1 of the rows of orders although quality fails them"]
        );
        let run = shop.edit("orders.csv", "o1,c1", "o1,c7").report();
        assert_eq!(
            run.unsettled[0].reason,
            format!("quality fails 2 rows of orders, and the gate tolerates {tolerance}")
        );
        assert_eq!(shop.read("out.csv"), ALL_ORDERS);
    }
}

#[test]
fn an_acceptance_never_moves_to_another_rule_of_the_same_name() {
    let query = |total| {
        format!(
            "sh:sparql [ sh:select 'SELECT $this {{ $this :total ?total \
             FILTER (?total = {total}) }}' ]"
        )
    };
    let negation = |total| {
        format!("sh:not [ sh:path :total ; sh:minInclusive {total} ; sh:maxInclusive {total} ]")
    };
    for rules in [[query(2), query(3)], [negation(2), negation(3)]] {
        let shop = shop("block");
        shop.rules(&format!(
            "[] sh:targetClass :Order ; {} .",
            rules.join(" ; ")
        ))
        .run();
        order(&shop, &accept(None)).unwrap();
        shop.rules(&format!(
            "[] sh:targetClass :Order ; {} ; {} .",
            rules[1], rules[0]
        ));
        assert!(shop.report().unsettled.is_empty());
        shop.edit("orders.csv", "c2,2", "c2,3");
        assert_eq!(shop.report().unsettled[0].action, Action::Blocked);
    }
}

#[test]
fn an_acceptance_ends_when_any_part_of_its_constraint_is_edited() {
    for (rules, from, to) in [
        (
            "sh:node :Q . :Q sh:property [ sh:path :total ; sh:minInclusive 5 ]",
            "Inclusive 5",
            "Inclusive 6",
        ),
        (
            "sh:or ( :Q ) . :Q sh:property :P . :P sh:path :total ; sh:minInclusive 5",
            "Inclusive 5",
            "Inclusive 6",
        ),
        (
            "sh:sparql :Q . :Q sh:select 'SELECT $this { $this :total ?n FILTER (?n < 5) }'",
            "< 5",
            "< 6",
        ),
        (
            "sh:property [ sh:path :id ; sh:pattern 'x' ; sh:flags 'i' ]",
            "'i'",
            "'s'",
        ),
        (
            "sh:property [ sh:path :total ; sh:qualifiedMinCount 1 ; \
             sh:qualifiedValueShape [ sh:minInclusive 5 ] ]",
            "Inclusive 5",
            "Inclusive 6",
        ),
    ] {
        let shop = shop("block");
        shop.rules(&format!("[] sh:targetClass :Order ; {rules} ."))
            .run();
        order(&shop, &accept(None)).unwrap();
        shop.append("rules.ttl", ":Q sh:message 'reworded' .");
        assert!(shop.report().unsettled.is_empty(), "{rules}");
        shop.edit("rules.ttl", from, to);
        assert_eq!(shop.report().unsettled.len(), 1, "{rules}");
    }
}

//! What an acceptance covers: which edits to the data, the rules and the project it survives.

use plimsoll_contract::{Acceptance, Change, Row, Verdict};
use plimsoll_handler::InputReader;
use plimsoll_harness::{Scratch, block_on, start_job};
use plimsoll_quality::{Order, Selection};

const ORDERS: &str = "id,customer,paid,total,status,note\no1,c1,101,100,open,a\no2,c2,1,2,shut,b\n";
const CUSTOMERS: &str = "id,credit,city\nc1,50,Oslo\nc2,50,Bergen\n";

/// Returns a project in which `o1` fails and has been accepted.
///
/// `rules` is an expectation, or else the constraints of a shape.
fn accepted(rules: &str) -> Scratch {
    let is_shape = rules.starts_with("sh:");
    let options = if is_shape {
        "shapes: rules.ttl".into()
    } else {
        format!("checks: [ {rules} ]")
    };
    let scratch = Scratch::new(&format!(
        "customers: {{ source: {{ file: customers.csv, key: id }} }}
         orders: {{ source: {{ file: orders.csv, key: id, class: Order, \
            columns: {{ customer: {{ ref: customers }} }} }} }}
         quality: {{ check: {{ dataset: orders, {options} }} }}"
    ));
    if is_shape {
        scratch.rules(&format!("[] sh:targetClass :Order ; {rules} ."));
    }
    scratch
        .write("orders.csv", ORDERS)
        .write("customers.csv", CUSTOMERS);
    assert_eq!(failing(&scratch), 1, "{rules}");
    accept(&scratch, "quality");
    assert_eq!(failing(&scratch), 0, "{rules}");
    scratch
}

fn accept(scratch: &Scratch, check: &str) {
    let order = Order::Accept(Selection::default(), Acceptance::new("known", None));
    let runner = scratch.runner();
    let job = block_on(runner.order(check, serde_json::to_value(order).unwrap(), "test")).unwrap();
    assert_eq!(job.error, None);
}

/// Runs, and counts the violations that gates stop for. There must be some, accepted or not.
fn failing_in(scratch: &Scratch, check: &str) -> usize {
    let report = scratch.report();
    assert_eq!(report.jobs.iter().find_map(|job| job.error.as_ref()), None);
    assert_eq!(report.unsettled, []);
    let findings = scratch.findings(check);
    assert!(!findings.is_empty(), "the violation is resolved");
    findings
        .iter()
        .filter(|(_, finding)| finding.is_blocking())
        .count()
}

fn failing(scratch: &Scratch) -> usize {
    failing_in(scratch, "quality")
}

fn edit_rules(scratch: &Scratch, from: &str, to: &str) {
    let file = if scratch.path("rules.ttl").exists() {
        "rules.ttl"
    } else {
        "plimsoll.yaml"
    };
    scratch.edit(file, from, to);
}

/// Removes from the stored verdicts and the tally what a store of format 1 lacks.
fn downgrade(scratch: &Scratch) {
    let store = scratch.store();
    let state = store.node("quality").unwrap();
    let verdicts = InputReader::open(store.clone(), "quality", state.version).unwrap();
    let mut changes = Vec::new();
    for entity in verdicts.pages().flat_map(Result::unwrap) {
        let mut verdict = Verdict::from_row(&entity.row).unwrap();
        for finding in &mut verdict.findings {
            finding.accepted_for = None;
            finding.query_rows = None;
        }
        changes.push(Change::new(entity.key, Some(verdict.to_row().unwrap())));
    }

    let last = state.last_success.unwrap();
    let lease = start_job(&*store, &last.spec).lease();
    store.begin(lease).unwrap();
    store.write(lease, &changes).unwrap();
    let mut outcome = last.outcome;
    let mut tally = serde_json::to_value(&outcome.tally).unwrap();
    tally
        .as_object_mut()
        .unwrap()
        .remove("has_old_acceptances")
        .unwrap();
    outcome.tally = serde_json::from_value(tally).unwrap();
    store.commit(lease, outcome).unwrap();
}

/// Rules of every kind that read the column `total` of the failing row.
const READING_TOTAL: [&str; 6] = [
    "compare: paid <= total",
    "{ column: paid, max: 50, when: { total: { max: 1000 } } }",
    "sql: SELECT id FROM orders WHERE paid > total",
    "sh:property [ sh:path :paid ; sh:lessThanOrEquals :total ]",
    "sh:node [ sh:property [ sh:path :paid ; sh:maxInclusive 50 ], [ sh:path :total ; \
     sh:minInclusive 0 ] ]",
    "sh:sparql [ sh:select 'SELECT $this { $this :paid ?paid ; :total ?total \
     FILTER (?paid > ?total) }' ]",
];

#[test]
fn an_acceptance_ends_when_a_cell_that_its_rule_read_changes_and_outlasts_other_edits() {
    for rules in READING_TOTAL {
        let scratch = accepted(rules);
        scratch.edit("orders.csv", "open,a", "open,edited");
        assert_eq!(failing(&scratch), 0, "{rules}");
        scratch.edit("orders.csv", "1,2,shut", "1,2.5,shut");
        assert_eq!(failing(&scratch), 0, "{rules}");
        scratch.edit("orders.csv", "101,100", "101,-9000");
        assert_eq!(failing(&scratch), 1, "{rules}");
        scratch.edit("orders.csv", "101,-9000", "101,100");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_ends_when_a_cell_that_its_rule_read_in_another_row_changes() {
    for rules in [
        "sql: SELECT o.id FROM orders o JOIN customers c ON o.customer = c.id WHERE total > credit",
        "sh:property [ sh:path :total ; sh:lessThan ( :customer :credit ) ]",
        "sh:sparql [ sh:select 'SELECT $this { $this :total ?t ; :customer/:credit ?c \
         FILTER (?t > ?c) }' ]",
    ] {
        let scratch = accepted(rules);
        scratch.edit("customers.csv", "Oslo", "Moss");
        assert_eq!(failing(&scratch), 0, "{rules}");
        scratch.edit("customers.csv", "c2,50", "c2,60");
        assert_eq!(failing(&scratch), 0, "{rules}");
        scratch.edit("customers.csv", "c1,50", "c1,5");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_that_rests_on_a_whole_dataset_ends_when_that_changes() {
    for rules in [
        "sql: 'SELECT id FROM orders WHERE total > (SELECT max(credit) FROM customers)'",
        "sh:sparql [ sh:select 'SELECT $this { $this :total ?t \
         FILTER NOT EXISTS { ?any :credit ?c FILTER (?c > ?t) } }' ]",
    ] {
        let scratch = accepted(rules);
        scratch.edit("customers.csv", "c2,50", "c2,60");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_does_not_pass_to_another_row_on_the_same_line() {
    let scratch = Scratch::new(
        "people: { source: { file: people.csv, key: _line } }
         quality: { check: { dataset: people, checks: [ required: email ] } }
         out: { destination: { dataset: people, file: out.csv }, \
            inputs: { people: { gate: { check: quality, on_failure: quarantine } } } }",
    );
    scratch
        .write("people.csv", "name,email\nAnn,\nBob,b@example.org\n")
        .run();
    accept(&scratch, "quality");
    scratch.edit("people.csv", "Bob", "Rob").run();
    assert!(scratch.read("out.csv").contains("Ann"));
    scratch.edit("people.csv", "Ann", "Zed").run();
    assert!(!scratch.read("out.csv").contains("Zed"));
    assert_eq!(scratch.status("quality").accepted, 0);
}

#[test]
fn an_acceptance_does_not_pass_to_another_row_when_the_key_changes() {
    let scratch = Scratch::new(
        "people: { source: { file: people.csv, key: id } }
         quality: { check: { dataset: people, checks: [ required: email ] } }",
    );
    scratch
        .write("people.csv", "id,badge,email\n1,2,\n2,1,b@example.org\n")
        .run();
    accept(&scratch, "quality");
    scratch.write("people.csv", "id,badge,email\n1,2,a@example.org\n2,1,\n");
    scratch.edit("plimsoll.yaml", "key: id", "key: badge");
    assert_eq!(failing(&scratch), 1);
}

#[test]
fn an_acceptance_survives_a_loosening_of_its_rule_and_no_tightening() {
    let cases = [
        ("{ column: paid, max: 50 }", "max: 50", "max: 60", "max: 55"),
        (
            "{ column: paid, min: 1, max: 50 }",
            "min: 1, max: 50",
            "max: 50.5",
            "min: 0, max: 50.5",
        ),
        (
            "{ column: status, values: [shut] }",
            "[shut]",
            "[shut, lost]",
            "[shut, gone]",
        ),
        (
            "{ column: status, pattern: '^(shut)$' }",
            "(shut)",
            "(shut|lost)",
            "(shut|gone)",
        ),
        (
            "{ column: status, pattern: '^[s|t]hut' }",
            "hut'",
            "hut|^[a|b]x'",
            "hut|^[a|c]x'",
        ),
        (
            "compare: paid < total",
            "paid < total",
            "paid <= total",
            "paid < total",
        ),
        ("row_count: { min: 10 }", "min: 10", "min: 5", "min: 6"),
        (
            "sql: SELECT id FROM orders WHERE paid > 50",
            "> 50",
            "> 60",
            "> 55",
        ),
        (
            "sh:property [ sh:path :paid ; sh:maxExclusive 50 ]",
            "Exclusive 50",
            "Inclusive 50",
            "Inclusive 49",
        ),
        (
            "sh:property [ sh:path :status ; sh:in ( 'shut' ) ]",
            "'shut'",
            "'shut' 'lost'",
            "'shut' 'gone'",
        ),
        (
            "sh:node :Q . :Q sh:property [ sh:path :paid ; sh:maxInclusive 50 ]",
            "e 50",
            "e 60",
            "e 55",
        ),
        (
            "sh:or ( [ sh:path :paid ; sh:maxInclusive 50 ] [ sh:class :X ] )",
            "e 50",
            "e 60",
            "e 55",
        ),
        (
            "sh:sparql [ sh:select 'SELECT $this { $this :paid ?n FILTER (?n > 50) }' ]",
            "> 50",
            "> 60",
            "> 55",
        ),
    ];
    for (rules, first, looser, tighter) in cases {
        let scratch = accepted(rules);
        edit_rules(&scratch, first, looser);
        assert_eq!(failing(&scratch), 0, "{rules}");
        edit_rules(&scratch, looser, tighter);
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn a_looser_rule_takes_no_acceptance_over_for_other_cells_or_beside_the_accepted_rule() {
    let scratch = accepted("compare: paid < total");
    scratch.edit("orders.csv", "101,100", "101,99");
    edit_rules(&scratch, "paid < total", "paid <= total");
    assert_eq!(failing(&scratch), 1);

    let scratch = accepted("{ column: paid, max: 50 }");
    edit_rules(
        &scratch,
        "max: 50 }",
        "max: 50 }, { column: paid, max: 60 }",
    );
    assert_eq!(failing(&scratch), 1);
}

#[test]
fn an_acceptance_of_format_1_holds_until_a_cell_that_its_rule_read_changes() {
    for rules in READING_TOTAL {
        let scratch = accepted(rules);
        downgrade(&scratch);
        scratch.edit("orders.csv", "open,a", "open,edited");
        assert_eq!(failing(&scratch), 0, "{rules}");
        downgrade(&scratch);
        scratch.edit("orders.csv", "101,100", "101,-9000");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_of_format_1_is_renewed_once_and_survives_a_loosening() {
    for rules in [
        "{ column: paid, max: 50 }",
        "sql: SELECT id FROM orders WHERE paid > 50",
        "sh:property [ sh:path :paid ; sh:maxInclusive 50 ]",
    ] {
        let scratch = accepted(rules);
        downgrade(&scratch);
        // Another order must not pass for the renewal.
        accept(&scratch, "quality");
        let jobs = scratch.report().jobs;
        let written: Vec<_> = jobs
            .iter()
            .map(|job| (job.spec.node.as_str(), job.outcome.written))
            .collect();
        assert_eq!(
            written,
            [("quality", u64::from(rules.starts_with("sql")))],
            "{rules}"
        );
        scratch.edit("orders.csv", "shut,b", "shut,edited");
        assert_eq!(failing(&scratch), 0, "{rules}");
        assert_eq!(scratch.run(), [""; 0], "{rules}");
        edit_rules(&scratch, " 50", " 60");
        assert_eq!(failing(&scratch), 0, "{rules}");
        edit_rules(&scratch, " 60", " 55");
        assert_eq!(failing(&scratch), 1, "{rules}");

        let scratch = accepted(rules);
        downgrade(&scratch);
        scratch.run();
        edit_rules(&scratch, " 50", " 40");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_of_format_1_ends_when_a_cell_that_its_rule_read_in_another_row_changes() {
    for rules in [
        "sql: SELECT o.id FROM orders o JOIN customers c ON o.customer = c.id WHERE total > credit",
        "sh:property [ sh:path :total ; sh:lessThan ( :customer :credit ) ]",
        "sh:sparql [ sh:select 'SELECT $this { $this :total ?t ; :customer/:credit ?c \
         FILTER (?t > ?c) }' ]",
    ] {
        let scratch = accepted(rules);
        downgrade(&scratch);
        scratch.edit("customers.csv", "c2,50", "c2,60");
        assert_eq!(failing(&scratch), 0, "{rules}");
        downgrade(&scratch);
        scratch.edit("customers.csv", "c1,50", "c1,5");
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn acceptances_outlast_the_renaming_of_their_check_and_of_its_inputs() {
    let joined = "sql: SELECT orders.id FROM orders JOIN customers ON customer = customers.id \
        WHERE total > credit";
    let averaging = "sql: SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders)";
    let following = "sh:property [ sh:path :total ; sh:lessThan ( :customer :credit ) ]";
    for rules in READING_TOTAL
        .into_iter()
        .chain([joined, following, averaging])
    {
        let scratch = accepted(rules);
        let first_seen = scratch.findings("quality")[0].1.first_seen;
        for (old, new) in [
            ("quality", "audit"),
            ("orders", "sales"),
            ("customers", "clients"),
        ] {
            scratch.store().rename_node(old, new).unwrap();
            let project = scratch.read("plimsoll.yaml").replace(old, new);
            scratch.write(
                "plimsoll.yaml",
                project.replace(&format!("{new}.csv"), &format!("{old}.csv")),
            );
            assert_eq!(
                failing_in(&scratch, "audit"),
                0,
                "{rules}, after renaming {old}"
            );
        }
        assert_eq!(scratch.findings("audit")[0].1.first_seen, first_seen);
        scratch.edit("orders.csv", "101,100", "101,70");
        assert_eq!(failing_in(&scratch, "audit"), 1, "{rules}");
    }
}

#[test]
fn an_acceptance_does_not_follow_its_check_to_another_dataset() {
    let scratch = accepted("compare: paid <= total");
    scratch.append(
        "plimsoll.yaml",
        "  copies: { source: { file: orders.csv, key: id, class: Order } }",
    );
    scratch.edit("plimsoll.yaml", "dataset: orders", "dataset: copies");
    assert_eq!(failing(&scratch), 1);
}

#[test]
fn an_acceptance_of_a_query_ends_when_a_cell_that_it_read_in_the_checked_dataset_changes() {
    for query in [
        "SELECT x.id FROM orders x JOIN orders y ON x.id < y.id WHERE x.total > y.total",
        "SELECT x.id FROM orders x, /* it's another */ orders y WHERE x.total > y.total",
        "SELECT id FROM orders x WHERE total > (SELECT total FROM orders y WHERE y.id > x.id)",
        "SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders)",
        "SELECT id FROM (SELECT id, total - avg(total) OVER () AS excess FROM orders) \
         WHERE excess > 0",
        "WITH o AS (SELECT id, total FROM orders) SELECT x.id FROM o x, o y \
         WHERE x.total > y.total",
        "SELECT id FROM orders ORDER BY total DESC LIMIT 1",
        "SELECT id, max(total) FROM orders",
        "SELECT min(id) AS id FROM orders HAVING sum(total) > 50",
        "SELECT id, max(total) FROM orders GROUP BY length(status)",
        "SELECT 'o1' AS id FROM orders WHERE total < 50",
    ] {
        let scratch = accepted(&format!("sql: \"{query}\""));
        scratch.edit("orders.csv", "shut,b", "shut,edited");
        assert_eq!(failing(&scratch), 0, "{query}");
        scratch.edit("orders.csv", "1,2,shut", "1,3,shut");
        assert_eq!(failing(&scratch), 1, "{query}");
        scratch.edit("orders.csv", "1,3,shut", "1,2,shut");
        assert_eq!(failing(&scratch), 1, "{query}");
    }
}

#[test]
fn an_acceptance_of_a_query_that_validates_each_row_alone_outlasts_changes_to_other_rows() {
    for query in [
        "SELECT * FROM orders WHERE total > 50",
        "SELECT DISTINCT orders.id AS id FROM orders WHERE max(orders.total, paid) > 50",
        "SELECT id FROM orders /* no avg(total) FROM orders */ WHERE total > 50",
        "SELECT id FROM orders WHERE total > 50 UNION SELECT id FROM orders WHERE paid < 0",
        "SELECT id FROM orders WHERE total > (SELECT max(credit) FROM customers)",
        "SELECT o.id FROM orders AS o JOIN customers c ON customer = c.id \
         GROUP BY o.id HAVING total > sum(credit)",
    ] {
        let scratch = accepted(&format!("sql: \"{query}\""));
        scratch.edit("orders.csv", "1,2,shut", "1,3,shut");
        assert_eq!(failing(&scratch), 0, "{query}");
        scratch.append("orders.csv", "o3,c2,1,2,shut,c");
        assert_eq!(failing(&scratch), 0, "{query}");
        scratch.edit("orders.csv", "101,100", "101,99");
        assert_eq!(failing(&scratch), 1, "{query}");
    }
}

#[test]
fn an_acceptance_follows_a_renamed_dataset_in_its_rule_but_not_to_another_dataset() {
    for rule in [
        "{ column: customer, references: known }",
        "sql: SELECT id FROM orders WHERE customer NOT IN (SELECT id FROM known)",
    ] {
        let scratch = Scratch::new(&format!(
            "known: {{ source: {{ file: a.csv, key: id }} }}
             others: {{ source: {{ file: b.csv, key: id }} }}
             orders: {{ source: {{ file: orders.csv, key: id }} }}
             quality: {{ check: {{ dataset: orders, checks: [ {rule} ] }} }}"
        ));
        scratch
            .write("orders.csv", ORDERS)
            .write("a.csv", "id\nc2\n")
            .write("b.csv", "id\nc2\nc3\n")
            .run();
        accept(&scratch, "quality");
        scratch.store().rename_node("known", "vetted").unwrap();
        scratch.write(
            "plimsoll.yaml",
            scratch.read("plimsoll.yaml").replace("known", "vetted"),
        );
        assert_eq!(failing(&scratch), 0, "{rule}");
        let renamed = rule.replace("known", "vetted");
        edit_rules(&scratch, &renamed, &rule.replace("known", "others"));
        assert_eq!(failing(&scratch), 1, "{rule}");
    }
}

#[test]
fn an_acceptance_ends_with_an_edit_that_only_looks_like_a_loosening() {
    let sparql = "sh:sparql [ sh:select 'SELECT $this { $this :status ?s FILTER (?s != \"shut\" \
                  && ?s != \"lost\") }' ]";
    for (rules, from, to) in [
        ("{ column: status, pattern: '^[^o|x]' }", "o|x", "o|c|x"),
        (sparql, "lost", "LOST"),
    ] {
        let scratch = accepted(rules);
        edit_rules(&scratch, from, to);
        assert_eq!(failing(&scratch), 1, "{rules}");
    }
}

#[test]
fn a_damaged_verdict_fails_the_job_and_is_not_overwritten() {
    let scratch = accepted("compare: paid <= total");
    let store = scratch.store();
    let last = store.node("quality").unwrap().last_success.unwrap();
    let lease = start_job(&*store, &last.spec).lease();
    store.begin(lease).unwrap();
    let damaged: Row = [Some("passes"), Some("[{")].into_iter().collect();
    store
        .write(lease, &[Change::new(String::from("o1"), Some(damaged))])
        .unwrap();
    store.commit(lease, last.outcome).unwrap();

    let jobs = scratch
        .edit("orders.csv", "open,a", "open,edited")
        .report()
        .jobs;
    let error = jobs
        .iter()
        .find_map(|job| job.error.as_ref())
        .unwrap()
        .to_string();
    assert!(
        error.contains("for the key `o1`, a stored verdict is damaged"),
        "{error}"
    );
    assert_eq!(
        store.node("quality").unwrap().last_success.unwrap().id,
        lease.job
    );
}

#[test]
fn a_check_does_not_take_the_rows_of_an_earlier_node_of_its_name_for_damaged_verdicts() {
    let orders = "orders: { source: { file: orders.csv, key: id } }";
    let scratch = Scratch::new(&format!(
        "{orders}\nquality: {{ source: {{ file: orders.csv, key: id }} }}"
    ));
    scratch.write("orders.csv", ORDERS).run();
    let check = "quality: { check: { dataset: orders, checks: [ compare: paid <= total ] } }";
    scratch.nodes(&format!("{orders}\n{check}"));
    assert_eq!(failing(&scratch), 1);
}

//! A property test of the invariant that history does not matter.
//!
//! One store lives through rounds of random edits to its files and its project. After each round
//! it must deliver what a new store delivers from the same files and project.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use plimsoll::graph::Action;
use plimsoll_harness::Scratch;
use plimsoll_harness::http::{response, serve};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// In byte order, `10` would come before `2` and `9`.
const FILE_NUMBERS: [u8; 4] = [1, 2, 9, 10];
const DAYS: [&str; 4] = ["2026-03-01", "2026-03-02", "2026-03-03", ""];
const AMOUNTS: [&str; 5] = ["-5", "-1", "7", "20", "1.500"];
const CODES: [&str; 4] = ["1234", "5678", "01234", "+4712345678"];
const GATES: [&str; 4] = [
    "",
    "on_failure: warn",
    "on_failure: quarantine",
    "on_failure: block",
];
const RULES: [&str; 3] = [
    "{ column: amount, min: -10 }",
    "{ column: amount, min: 0 }",
    "{ column: amount, max: 10 }",
];
const TOTALS: [&str; 3] = [
    "sum(amount) AS total",
    "max(amount) AS total",
    "count(*) AS orders, sum(amount) AS total",
];
const EXPORTS: [&str; 3] = ["all.csv", "days.csv", "rejects.csv"];

/// A row's day, amount and code, as indexes into [`DAYS`], [`AMOUNTS`] and [`CODES`].
type Cells = (usize, usize, usize);

#[derive(Clone, Debug)]
struct File {
    rows: BTreeMap<u8, Cells>,
    has_note_column: bool,
}

/// A node that an edit may rename.
#[derive(Clone, Copy, Debug)]
enum Named {
    Source,
    Check,
    Model,
    Webhook,
}

#[derive(Clone, Debug)]
enum Edit {
    /// A new, late or corrected file.
    Write(u8, File),
    /// A file that is sent again under another number.
    Repeat {
        from: u8,
        to: u8,
    },
    Gate(usize),
    Rule(usize),
    Total(usize),
    Rename(Named),
}

/// What the files and the project are today.
struct Today {
    files: BTreeMap<u8, File>,
    gate: usize,
    rule: usize,
    total: usize,
    /// For each [`Named`] node, how often it has been renamed.
    renames: [u8; 4],
}

impl Today {
    fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Write(number, file) => self.files.extend([(number, file)]),
            Edit::Repeat { from, to } => self
                .files
                .extend(self.files.get(&from).map(|file| (to, file.clone()))),
            Edit::Gate(gate) => self.gate = gate,
            Edit::Rule(rule) => self.rule = rule,
            Edit::Total(total) => self.total = total,
            Edit::Rename(node) => self.renames[node as usize] += 1,
        }
    }

    fn names(&self) -> [String; 4] {
        let stems = ["orders", "quality", "daily", "hook"];
        std::array::from_fn(|node| format!("{}{}", stems[node], self.renames[node]))
    }

    fn project(&self, url: &str) -> String {
        let [source, check, model, webhook] = self.names();
        let gated = |mode: &str| {
            format!("inputs: {{ {source}: {{ gate: {{ check: {check}, {mode} }} }} }}")
        };
        let gate = if self.gate == 0 {
            "inputs: {}".into()
        } else {
            gated(GATES[self.gate])
        };
        let quarantine = gated("on_failure: quarantine");
        let query = format!(
            "SELECT :execution_date AS day, {} FROM {source}",
            TOTALS[self.total]
        );
        let files = "file: 'part-*.csv', key: id, mode: changes, columns: { day: date }";
        let rule = RULES[self.rule];
        format!(
            "{source}: {{ source: {{ {files} }}, partition: {{ by: day, column: day }} }}
             {check}: {{ check: {{ dataset: {source}, checks: [ {rule} ] }} }}
             {model}: {{ model: {{ sql: '{query}', key: day }}, partition: {{ by: day }}, {gate} }}
             {webhook}: {{ destination: {{ dataset: {source}, webhook: {{ url: '{url}' }} }}, \
                 {gate} }}
             all: {{ destination: {{ dataset: {source}, file: all.csv }}, {gate} }}
             days: {{ destination: {{ dataset: {model}, file: days.csv }} }}
             rejects: {{ destination: {{ dataset: {source}, file: rejects.csv, \
                 rows: quarantined }}, {quarantine} }}"
        )
    }
}

impl File {
    fn text(&self) -> String {
        let heading = if self.has_note_column { ",note" } else { "" };
        let note = if self.has_note_column { ",urgent" } else { "" };
        let mut text = format!("id,day,amount,code{heading}\n");
        for (id, &(day, amount, code)) in &self.rows {
            text += &format!(
                "k{id},{},{},{}{note}\n",
                DAYS[day], AMOUNTS[amount], CODES[code]
            );
        }
        text
    }
}

/// A project with its store, and the table that its webhook's receiver keeps.
struct Site {
    scratch: Scratch,
    url: String,
    received: Arc<Mutex<BTreeMap<String, Value>>>,
    /// The names that its store has the nodes' state under.
    names: Option<[String; 4]>,
}

impl Site {
    fn new() -> Self {
        let received = Arc::new(Mutex::new(BTreeMap::new()));
        let table = Arc::clone(&received);
        let url = serve(move |request| {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            let mut table = table.lock().unwrap();
            for change in body["changes"].as_array().unwrap() {
                let key = change["key"].as_str().unwrap().to_owned();
                match change["row"].as_object() {
                    // A column that is added has no value in the rows sent before it.
                    Some(row) => {
                        let values = row
                            .clone()
                            .into_iter()
                            .filter(|(_, value)| !value.is_null());
                        table.insert(key, values.collect())
                    }
                    None => table.remove(&key),
                };
            }
            response(200, "", "")
        });
        let scratch = Scratch::new("");
        scratch.set_clock("2026-03-10T12:00Z");
        Self {
            scratch,
            url,
            received,
            names: None,
        }
    }

    /// Runs on today's files, and does what each hold asks for. Returns whether every node is then
    /// up to date.
    fn catch_up(&mut self, today: &Today) -> bool {
        let scratch = self.scratch.nodes(&today.project(&self.url));
        for (number, file) in &today.files {
            scratch.write(&format!("part-{number}.csv"), file.text());
        }
        let mut report = scratch.report();
        let old_names = self.names.replace(today.names()).unwrap_or(today.names());
        for (old, new) in old_names.iter().zip(today.names()) {
            let is_held = |node: &str| {
                report
                    .departed
                    .iter()
                    .any(|left| left.node == node && !left.held_nodes.is_empty())
            };
            if is_held(old) {
                scratch.operations().rename(old, &new).unwrap();
            }
        }
        // A confirmed source can lead to a held destination.
        for _ in 0..3 {
            if report.is_success() {
                break;
            }
            for (node, _) in scratch
                .survey()
                .state
                .nodes
                .iter()
                .filter(|(_, state)| state.held_deletions().is_some())
            {
                scratch.confirm(node);
            }
            report = scratch.report();
        }
        let is_stopped_by_gate =
            |action: &Action| matches!(action, Action::Blocked | Action::Wait | Action::NotDue);
        assert!(
            report
                .unsettled
                .iter()
                .all(|decision| is_stopped_by_gate(&decision.action)),
            "{:?}",
            report.unsettled
        );
        report.is_success()
    }

    /// Returns the text of each export, and the webhook's table.
    fn delivered(&self) -> ([String; 3], BTreeMap<String, Value>) {
        let export = |name| std::fs::read_to_string(self.scratch.path(name)).unwrap_or_default();
        (EXPORTS.map(export), self.received.lock().unwrap().clone())
    }
}

fn file() -> impl Strategy<Value = File> {
    let cells = (
        prop_oneof![9 => 0..3_usize, 1 => Just(3)],
        0..AMOUNTS.len(),
        prop_oneof![3 => 0..2_usize, 1 => 2..4_usize],
    );
    (
        prop::collection::btree_map(0..4_u8, cells, 2..4),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(rows, has_note_column)| File {
            rows,
            has_note_column,
        })
}

fn edit() -> impl Strategy<Value = Edit> {
    let number = || prop::sample::select(&FILE_NUMBERS[..]);
    let node =
        prop::sample::select(&[Named::Source, Named::Check, Named::Model, Named::Webhook][..]);
    prop_oneof![
        6 => (number(), file()).prop_map(|(number, file)| Edit::Write(number, file)),
        1 => (number(), number()).prop_map(|(from, to)| Edit::Repeat { from, to }),
        3 => (0..GATES.len()).prop_map(Edit::Gate),
        2 => (0..RULES.len()).prop_map(Edit::Rule),
        1 => (0..TOTALS.len()).prop_map(Edit::Total),
        2 => node.prop_map(Edit::Rename),
    ]
}

/// The environment variable `HISTORIES` sets how many histories are tried.
fn config() -> ProptestConfig {
    ProptestConfig {
        cases: std::env::var("HISTORIES").map_or(10, |count| count.parse().unwrap()),
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_history_delivers_what_a_new_store_does(
        first in file(),
        rounds in prop::collection::vec(prop::collection::vec(edit(), 1..3), 4..7),
    ) {
        let mut today = Today {
            files: [(9, first)].into(),
            gate: 0,
            rule: 1,
            total: 0,
            renames: [0; 4],
        };
        let mut lived = Site::new();
        lived.catch_up(&today);
        for edits in rounds {
            for edit in edits {
                today.apply(edit);
            }
            let mut fresh = Site::new();
            let is_fine = lived.catch_up(&today);
            prop_assert_eq!(is_fine, fresh.catch_up(&today));
            // Behind a shut gate, a store keeps its last good delivery and a new one has none.
            if is_fine {
                prop_assert_eq!(lived.delivered(), fresh.delivered());
            }
        }
    }
}

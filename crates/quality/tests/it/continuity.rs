//! Invariants 1 to 3, under random shapes, and random changes before, during and after scans that crash and resume.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use plimsoll_contract::Task;
use plimsoll_harness::{Opened, PREFIXES, Scratch, block_on, watched};
use plimsoll_quality::historic::enqueue;
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::{MemoryGraph, Source};
use plimsoll_shacl::Shapes;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{RngSeed, TestRunner};

const CONSTRAINTS: &[&str] = &[
    "sh:property [ sh:path :owner ; sh:class :B ]",
    "sh:property [ sh:path (:owner :n) ; sh:minCount 1 ; sh:lessThan :n ]",
    "sh:property [ sh:path [ sh:inversePath :item ] ; sh:maxCount 1 ]",
    "sh:property [ sh:path [ sh:inversePath :parent ] ; sh:minCount 1 ]",
    "sh:property [ sh:path ([ sh:oneOrMorePath :parent ] :n) ; sh:maxInclusive 1 ]",
    "sh:property [ sh:path (:n [ sh:inversePath :n ]) ; sh:class :A ]",
    "sh:property [ sh:path :parent ; sh:node :S ]",
    "sh:closed true ; sh:ignoredProperties (:id :n)",
    "sh:uniqueValuesFor :n",
    "dqs:unique [ dqs:property :n ]",
    "sh:property [ sh:path :owner ; sh:node [ sh:not [ sh:path (:peer :n) ; sh:hasValue 1 ] ] ]",
    "sh:sparql [ sh:select 'SELECT $this { $this :n 2 . FILTER EXISTS { ?any :n 1 ; :peer ?peer } }' ]",
    "sh:sparql [ sh:select 'SELECT $this ?value { $this :n ?n ; :owner ?o . ?value :n ?n ; :owner ?o . FILTER (?value != $this) }' ]",
    "sh:sparql [ sh:select 'SELECT $this ?value { $this :n ?n . ?value a :B ; :n ?m . FILTER (?m = ?n + 1) }' ]",
    "sh:sparql [ sh:select 'SELECT $this { ?other ?p $this } GROUP BY $this HAVING (COUNT(*) > 1)' ]",
    "sh:nodeKind sh:IRI . [] sh:target [ sh:select 'SELECT ?this { ?this a :A ; :owner/:peer [] }' ] ; sh:class :B",
];

const NODES: &str = "
    a: { source: { file: a.csv, key: id, max_deletions: 100%, class: A, columns: { owner: { ref: b }, parent: { ref: a }, n: integer } } }
    b: { source: { file: b.csv, key: id, max_deletions: 100%, class: B, columns: { item: { ref: a }, peer: { ref: b }, n: integer } } }
    e: { source: { file: e.csv, key: id, max_deletions: 100%, class: E, columns: { from: { ref: a }, to: { ref: a }, kind: text }, edge: { type_column: kind, start: from, end: to } } }
    quality: { check: { dataset: a, shapes: rules.ttl, partitions: 3, max_retries: 0 } }
    export: { destination: { dataset: a, file: out.csv, max_deletions: 100% }, inputs: { a: { gate: { check: quality, on_failure: quarantine } } } }";

/// Each table's name, its two references with their tables, and its third column.
const TABLES: [(&str, [Reference; 2], &str); 3] = [
    ("a", [("owner", "b"), ("parent", "a")], "n"),
    ("b", [("item", "a"), ("peer", "b")], "n"),
    ("e", [("from", "a"), ("to", "a")], "kind"),
];

/// The calls that mark the stages of a scan. A sync makes the first too.
const STAGES: [&str; 5] = ["note_reads", "stage", "set_up_sync", "take_lock", "staged"];

type Reference = (&'static str, &'static str);
type Cells = [Option<u8>; 3];
/// A table, a key, and its new cells or a deletion.
type Edit = (usize, u8, Option<Cells>);
/// A focus node, a component and a value.
type Found = (String, String, Option<String>);

#[derive(Clone, Debug)]
struct Rules {
    constraints: Vec<&'static str>,
    /// Whether the edges come in, and the least and the most of them.
    edges: Option<(bool, usize, usize)>,
}

#[derive(Clone, Debug)]
enum Event {
    /// Another process loads the edits, and may run the sync.
    Change(Vec<Edit>, bool),
    /// From here on no call reaches the store.
    Crash,
}

#[derive(Clone, Debug)]
struct Round {
    edits: Vec<Edit>,
    new_rules: Option<Rules>,
    rescan: bool,
    /// By the number of the stage before which it happens.
    events: BTreeMap<usize, Event>,
}

fn edits(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Edit>> {
    let cells = prop::array::uniform3(prop::option::weighted(0.8, 0..4_u8));
    prop::collection::vec(
        (
            prop::sample::select(&[0, 0, 1, 2][..]),
            0..5_u8,
            prop::option::weighted(0.75, cells),
        ),
        count,
    )
}

fn rules() -> impl Strategy<Value = Rules> {
    let edges = prop::option::of(
        (any::<bool>(), 0..2_usize, 0..2_usize)
            .prop_map(|(inwards, min, more)| (inwards, min, min + more)),
    );
    (subsequence(CONSTRAINTS, 1..3), edges)
        .prop_map(|(constraints, edges)| Rules { constraints, edges })
}

fn round() -> impl Strategy<Value = Round> {
    let event = prop_oneof![4 => (edits(1..4), prop::bool::weighted(0.8)).prop_map(|(edits, syncs)| Event::Change(edits, syncs)), 1 => Just(Event::Crash)];
    (
        edits(0..3),
        prop::option::weighted(0.3, rules()),
        prop::bool::weighted(0.2),
        prop::collection::btree_map(0..8_usize, event, 0..4),
    )
        .prop_map(|(edits, new_rules, rescan, events)| Round {
            edits,
            new_rules,
            rescan,
            events,
        })
}

/// A project, and the same data and rules as plain values.
struct World {
    scratch: Scratch,
    tables: [BTreeMap<u8, Cells>; 3],
    rules: Rules,
    exported: Option<String>,
}

impl World {
    fn cells(table: usize, cells: &Cells) -> [Option<String>; 3] {
        let third = |n| {
            if table == 2 {
                format!("t/{}", n % 2)
            } else {
                format!("{n}")
            }
        };
        [
            cells[0].map(|n| format!("k{n}")),
            cells[1].map(|n| format!("k{n}")),
            cells[2].map(third),
        ]
    }

    fn csv(&self, table: usize, is_wanted: impl Fn(u8) -> bool) -> String {
        let (_, [(first, _), (second, _)], third) = TABLES[table];
        let rows = self.tables[table]
            .iter()
            .filter(|(key, _)| is_wanted(**key));
        let rows = rows.map(|(key, cells)| {
            format!(
                "k{key},{}\n",
                Self::cells(table, cells)
                    .map(Option::unwrap_or_default)
                    .join(",")
            )
        });
        rows.fold(format!("id,{first},{second},{third}\n"), |text, row| {
            text + &row
        })
    }

    fn apply(&mut self, edits: &[Edit]) {
        for &(table, key, cells) in edits {
            self.tables[table].remove(&key);
            self.tables[table].extend(cells.map(|cells| (key, cells)));
        }
        for (table, (name, ..)) in TABLES.iter().enumerate() {
            self.scratch
                .write(&format!("{name}.csv"), self.csv(table, |_| true));
        }
        let edges = self.rules.edges.map(|(inwards, min, max)| {
            let direction = if inwards { "inwards" } else { "outwards" };
            format!("[] sh:targetClass :A ; dqs:edgeExistenceConstraint [ dqs:connectionProperty :link ; dqs:edgeType 't/1' ;
                     dqs:direction '{direction}' ; dqs:minCount {min} ; dqs:maxCount {max} ] .")
        });
        self.scratch
            .rules(&(self.shapes() + &edges.unwrap_or_default()));
    }

    fn shapes(&self) -> String {
        format!(
            ":S sh:targetClass :A ; {} .",
            self.rules.constraints.join(" ; ")
        )
    }

    /// By the engine on a graph in memory, with the edges counted here.
    fn fresh(&self) -> Vec<Found> {
        let mut turtle = PREFIXES.to_owned();
        for (table, (name, references, third)) in TABLES.iter().enumerate() {
            for (key, cells) in &self.tables[table] {
                let [first, second, value] = Self::cells(table, cells);
                let links =
                    references
                        .iter()
                        .zip([first, second])
                        .filter_map(|((column, to), key)| {
                            Some(format!("; :{column} <urn:t:{to}/{}>", key?))
                        });
                let value = value.map(|value| {
                    if table == 2 {
                        format!("; :{third} '{value}'")
                    } else {
                        format!("; :{third} {value}")
                    }
                });
                turtle += &format!(
                    "<urn:t:{name}/k{key}> a :{} ; :id 'k{key}' {} .\n",
                    name.to_uppercase(),
                    String::from_iter(links.chain(value))
                );
            }
        }
        let shapes = Shapes::read(Source::turtle(
            "rules",
            &format!("{PREFIXES}{}", self.shapes()),
        ))
        .unwrap();
        let report = shapes
            .validate(&MemoryGraph::read(Source::turtle("rows", &turtle)).unwrap())
            .unwrap();
        let results = report.results().iter();
        let mut found: Vec<Found> = results
            .map(|own| {
                (
                    own.focus_node().to_string(),
                    own.rule().component_name().into(),
                    own.value().map(|value| value.to_string()),
                )
            })
            .collect();
        for (&key, (inwards, min, max)) in self.tables[0]
            .keys()
            .filter_map(|key| Some((key, self.rules.edges?)))
        {
            let edges = self.tables[2].values().filter(|edge| {
                edge[usize::from(inwards)] == Some(key) && edge[2].is_some_and(|kind| kind % 2 == 1)
            });
            let count = edges.count();
            found.extend((!(min..=max).contains(&count)).then(|| {
                (
                    format!("<urn:t:a/k{key}>"),
                    "EdgeExistenceConstraint".into(),
                    Some(format!("\"{count}\"^^<{}>", xsd::INTEGER)),
                )
            }));
        }
        found.sort();
        found
    }

    fn passing(&self) -> String {
        let fresh = self.fresh();
        self.csv(0, |key| {
            fresh
                .iter()
                .all(|(focus, ..)| *focus != format!("<urn:t:a/k{key}>"))
        })
    }

    /// Whatever has gone out since the last look is just the rows that pass now.
    fn check_gate(&mut self) {
        let exported = std::fs::read_to_string(self.scratch.path("out.csv")).ok();
        assert!(
            exported == self.exported || exported == Some(self.passing()),
            "{exported:?}"
        );
        self.exported = exported;
    }

    fn check_settled(&mut self) {
        let run = self.scratch.report();
        assert!(run.unsettled.is_empty(), "{:?}", run.unsettled);
        let (fresh, findings) = (self.fresh(), self.scratch.findings("quality"));
        let mut standing: Vec<Found> = findings
            .iter()
            .map(|(_, own)| {
                (
                    own.focus_node.clone(),
                    own.component_name().into(),
                    own.value.clone(),
                )
            })
            .collect();
        standing.sort();
        assert_eq!(standing, fresh);
        assert_eq!(self.scratch.read("out.csv"), self.passing());
        self.check_gate();

        let failing = BTreeSet::from_iter(findings.into_iter().map(|(key, _)| key));
        let tally = self
            .scratch
            .store()
            .node("quality")
            .unwrap()
            .last_success
            .unwrap()
            .outcome
            .tally
            .unwrap();
        assert_eq!(
            (tally.failing, tally.by_severity.values().sum()),
            (failing.len() as u64, fresh.len() as u64)
        );
        let records = self
            .scratch
            .records()
            .into_iter()
            .filter(|record| record.properties["passedValidation"] == false);
        assert_eq!(
            BTreeSet::from_iter(records.map(|record| record.subject)),
            failing
        );
    }
}

/// What the cases came across, to show that they test what they claim to.
#[derive(Debug, Default)]
struct Coverage {
    syncs_beside_scans: AtomicUsize,
    resumed_scans: AtomicUsize,
}

fn play(world: &Arc<Mutex<World>>, round: Round, coverage: &Arc<Coverage>) {
    let mut own = world.lock().unwrap();
    own.rules = round.new_rules.unwrap_or(own.rules.clone());
    own.apply(&round.edits);
    let Opened {
        project,
        store,
        clock,
    } = own.scratch.wait(60).open();
    if round.rescan {
        enqueue(&project, &*store, &["quality".into()], true).unwrap();
    }
    drop(own);
    let (stage, has_crashed) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let (shared, seen, crash) = (
        Arc::clone(world),
        Arc::clone(coverage),
        Arc::clone(&has_crashed),
    );
    let store = watched(store, move |call| {
        let is_stage = STAGES.contains(&call) && !crash.load(Ordering::SeqCst);
        match is_stage
            .then(|| round.events.get(&stage.fetch_add(1, Ordering::SeqCst)))
            .flatten()
        {
            Some(Event::Crash) => crash.store(true, Ordering::SeqCst),
            Some(Event::Change(edits, syncs)) => {
                let mut world = shared.lock().unwrap();
                world.apply(edits);
                let jobs = world.scratch.step(if *syncs { "" } else { "quality" });
                seen.syncs_beside_scans.fetch_add(
                    jobs.iter().filter(|job| job.spec.node == "quality").count(),
                    Ordering::SeqCst,
                );
                world.check_gate();
            }
            None => {}
        }
        !crash.load(Ordering::SeqCst)
    });
    let run = block_on(plimsoll_runtime::Runner::new(project, store, clock).run());
    let mut world = world.lock().unwrap();
    world.check_gate();
    if !has_crashed.load(Ordering::SeqCst) {
        let resumed = run.unwrap().jobs.into_iter().filter(|job| {
            matches!(job.spec.task, Task::Scan(_)) && job.spec.reason.contains("interrupted")
        });
        coverage
            .resumed_scans
            .fetch_add(resumed.count(), Ordering::SeqCst);
        world.check_settled();
    }
    // The crashed job's lease lapses.
    world.scratch.wait(60);
}

#[test]
fn standing_findings_are_those_of_a_fresh_validation_and_no_gate_passes_an_unverified_row() {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() {
        config.cases
    } else {
        60
    };
    let coverage = Arc::new(Coverage::default());
    let outcome = TestRunner::new(ProptestConfig {
        cases,
        max_shrink_iters: 200,
        ..config
    })
    .run(
        &(rules(), edits(0..16), prop::collection::vec(round(), 6)),
        |(rules, start, rounds)| {
            let mut world = World {
                scratch: Scratch::new(NODES),
                tables: Default::default(),
                rules,
                exported: None,
            };
            world.apply(&start);
            let world = Arc::new(Mutex::new(world));
            rounds
                .into_iter()
                .for_each(|round| play(&world, round, &coverage));
            world.lock().unwrap().check_settled();
            Ok(())
        },
    );
    outcome.unwrap();
    assert!(
        coverage.syncs_beside_scans.load(Ordering::SeqCst) > 50
            && coverage.resumed_scans.load(Ordering::SeqCst) > 5,
        "{coverage:?}"
    );
}

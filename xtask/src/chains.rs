//! Times chains of rules.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::orchestration::Verdict;
use crate::project::{job_seconds, run_project};
use crate::succeed;

const ROUNDS: usize = 11;
const SHORT_STREAM: u64 = 10_000;
const MODES: [&str; 2] = ["sync", "filter"];
/// Left to itself, the system keeps all of a small store in its cache and only some of a large one. So `dd` puts both
/// in the same state before each round.
const CACHES: [(&str, [&str; 2]); 2] = [
    ("in memory", ["of=/dev/null", "bs=1M"]),
    ("on disk", ["iflag=nocache", "count=0"]),
];

/// A rule that never mentions `$this`. It follows the one named `after`, if there is one.
fn rule(id: &str, after: &str, pattern: &str) -> String {
    let (needs, cause, premise) = match after {
        "" => Default::default(),
        _ => (
            format!("dqs:dependsOn '{after}' ;"),
            "; dqs:causedBy ?up",
            format!("?up a dqs:RuleEngineResult ; dqs:focusNode ?o ; dqs:ruleId '{after}' ."),
        ),
    };
    format!(
        "@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix dqs: <http://purl.org/cognite/dqs#> . @prefix ex: <http://example.org/plant/> .
        ex:{id} sh:targetClass ex:WorkOrder ; sh:rule [ a sh:SPARQLRule ; dqs:ruleId '{id}' ; {needs} sh:construct \"\"\"
          CONSTRUCT {{ ?r a dqs:RuleEngineResult ; dqs:focusNode ?o ; dqs:ruleId '{id}' ; dqs:resultValue 'yes' {cause} }}
          WHERE {{ {premise} ?o a ex:WorkOrder . {pattern} BIND(IRI(CONCAT('urn:{id}:', ENCODE_FOR_URI(STR(?o)))) AS ?r) }}\"\"\" ] ."
    )
}

fn total(jobs: &[Value], node: &str, field: &str) -> u64 {
    jobs.iter()
        .filter(|job| job["node"] == node)
        .filter_map(|job| job[field].as_u64())
        .sum()
}

/// `folder` has the project file and the shapes, and the tables lie beside `data`. It takes the median of three pairs.
pub(crate) fn over_estate(plimsoll: &Path, folder: &Path, data: &Path) -> Result<Vec<Verdict>> {
    let plain = fs::read_to_string(folder.join("plimsoll.yaml"))?;
    let chained = plain.replace(
        "work_orders, shapes: core.ttl",
        "work_orders, shapes: [core.ttl, Urgent.ttl]",
    ) + "\n  second: { listener: { filter: { rule_ids: [Urgent] }, shapes: Critical.ttl } }\n  third: { listener: { filter: { rule_ids: [Critical] }, shapes: Unapproved.ttl } }\n";
    let rules = [
        ("Urgent", "", "?o ex:priority 'High' ; ex:status 'Open' ."),
        (
            "Critical",
            "Urgent",
            "?o ex:asset ?a . ?a ex:criticality ?c FILTER (?c >= 3)",
        ),
        ("Unapproved", "Critical", "?o ex:approved false ."),
    ];
    let mut seconds = Vec::new();
    for (label, nodes) in [("plain", &plain), ("chain", &chained)].repeat(3) {
        let project = tempfile::tempdir()?;
        fs::write(project.path().join("plimsoll.yaml"), nodes)?;
        fs::copy(folder.join("core.ttl"), project.path().join("core.ttl"))?;
        ["Asset.csv", "WorkOrder.csv"].iter().try_for_each(|name| {
            fs::copy(data.with_file_name(name), project.path().join(name)).map(drop)
        })?;
        rules.iter().try_for_each(|(id, after, pattern)| {
            fs::write(
                project.path().join(format!("{id}.ttl")),
                rule(id, after, pattern),
            )
        })?;
        let (run, jobs) = run_project(plimsoll, project.path())?;
        let results = [
            total(&jobs, "second", "read"),
            total(&jobs, "third", "read"),
            total(&jobs, "third", "written"),
        ];
        ensure!(
            label == "plain" || !results.contains(&0),
            "a stage derived nothing"
        );
        println!(
            "  {label:<11}{:>8.2} s{:>7.0} MB, with {results:?} results by stage",
            run.seconds, run.megabytes
        );
        seconds.push(run.seconds);
    }
    let mut shares = Vec::from_iter(seconds.chunks(2).map(|pair| pair[0] / pair[1]));
    let share = *shares.select_nth_unstable_by(1, f64::total_cmp).1;
    Ok(vec![(
        format!("the chain keeps {share:.2} of the plain row rate (at least 0.5)"),
        share >= 0.5,
    )])
}

pub(crate) fn ten_records(plimsoll: &Path, long_stream: u64) -> Result<Vec<Verdict>> {
    let (short, long) = (
        listener_seconds(plimsoll, SHORT_STREAM)?,
        listener_seconds(plimsoll, long_stream)?,
    );
    let cases = CACHES
        .iter()
        .flat_map(|(cache, _)| MODES.map(|mode| format!("{mode}, {cache}")));
    let judge = |(case, (short, long)): (String, (f64, f64))| {
        let [short, long, ratio] = [short * 1000.0, long * 1000.0, long / short];
        (
            format!(
                "{case}: {long:.1} ms against {short:.1} ms, {ratio:.2} times as long (at most 2)"
            ),
            ratio <= 2.0,
        )
    };
    Ok(cases.zip(short.into_iter().zip(long)).map(judge).collect())
}

/// For each state of the cache and each mode, the median time of a job that consumes ten records and derives ten,
/// after a stream of this length.
fn listener_seconds(plimsoll: &Path, length: u64) -> Result<Vec<f64>> {
    let project = tempfile::tempdir()?;
    let mut nodes = "name: t\nnamespace: http://example.org/plant/\nworkers: { routine: 1 }\nnodes:\n  orders: { source: { file: '*.csv', mode: changes, key: id, class: WorkOrder } }\n  first: { check: { dataset: orders, shapes: A.ttl } }\n".to_owned();
    nodes.extend(MODES.map(|mode| format!("  {mode}: {{ listener: {{ filter: {{ rule_ids: [A] }}, shapes: B.ttl, source_mode: {mode}, rule_engine_stream_id: out }} }}\n")));
    for (name, content) in [
        ("plimsoll.yaml", nodes),
        ("A.ttl", rule("A", "", "")),
        ("B.ttl", rule("B", "A", "")),
    ] {
        fs::write(project.path().join(name), content)?;
    }
    let deliver = |ids: Range<u64>| {
        fs::write(
            project.path().join(format!("{:09}.csv", ids.start)),
            ids.clone()
                .fold("id\n".to_owned(), |text, id| text + &format!("o{id}\n")),
        )?;
        let (run, jobs) = run_project(plimsoll, project.path())?;
        ensure!(
            MODES
                .iter()
                .all(|mode| total(&jobs, mode, "written") == ids.end - ids.start),
            "a listener missed or repeated records"
        );
        Ok((run, jobs))
    };
    let (first, mut starts, mut medians) =
        (deliver(0..length)?.0, (length..).step_by(10), Vec::new());
    println!(
        "  {length:<11}{:>8.2} s{:>7.0} MB to fill the stream, and read it twice",
        first.seconds, first.megabytes
    );
    for (_, operands) in CACHES {
        let mut times = [Vec::new(), Vec::new()];
        for start in starts.by_ref().take(ROUNDS) {
            succeed(
                Command::new("dd")
                    .args(["if=.plimsoll/state.db", "status=none"])
                    .args(operands)
                    .current_dir(&project),
            )?;
            let (_, jobs) = deliver(start..start + 10)?;
            for (mode, times) in MODES.iter().zip(&mut times) {
                times.push(
                    jobs.iter()
                        .filter(|job| job["node"] == *mode)
                        .map(job_seconds)
                        .sum::<Result<f64>>()?,
                );
            }
        }
        medians.extend(
            times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1),
        );
    }
    Ok(medians)
}

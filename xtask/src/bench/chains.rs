//! Times chains of rules, in which each listener derives results from those of the stage before.

use std::ops::Range;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::estate::Estate;
use super::measure::{Measurement, measure_run, median};
use super::{Bench, Figure};
use crate::json::{job_seconds, jobs_of, total};
use crate::process;
use crate::project::ScratchProject;

const ROUNDS: usize = 11;
const SHORT_STREAM: u64 = 10_000;
/// The two ways in which a listener can read. Each has a node of that name.
const MODES: [&str; 2] = ["sync", "filter"];

/// The states of the page cache, each with the `dd` operands that put the store in it.
///
/// Left to itself, the system caches all of a small store and only some of a large one.
const CACHE_STATES: [(&str, [&str; 2]); 2] = [
    ("in memory", ["of=/dev/null", "bs=1M"]),
    ("on disk", ["iflag=nocache", "count=0"]),
];

const LATER_STAGES: &str = "
  second: { listener: { filter: { rule_ids: [Urgent] }, shapes: Critical.ttl } }
  third: { listener: { filter: { rule_ids: [Critical] }, shapes: Unapproved.ttl } }";

const TWO_LISTENERS: &str = "
name: t
namespace: http://example.org/plant/
workers: { routine: 1 }
nodes:
  orders: { source: { file: '*.csv', mode: changes, key: id, class: WorkOrder } }
  first: { check: { dataset: orders, shapes: A.ttl } }
  sync:
    listener:
      { filter: { rule_ids: [A] }, shapes: B.ttl, source_mode: sync, rule_engine_stream_id: out }
  filter:
    listener:
      { filter: { rule_ids: [A] }, shapes: B.ttl, source_mode: filter, rule_engine_stream_id: out }
";

/// Compares the estate's first run with and without three stages of rules, three times.
pub(super) fn over_estate(bench: &Bench) -> Result<Vec<Figure>> {
    let estate = Estate::generate(bench, bench.args.instances)?;
    let mut shares = Vec::new();
    for _ in 0..3 {
        let (plain, _) = measure_run(&estate.project(bench, "")?)?;
        println!("{}", plain.row("plain"));

        let (chained, jobs) = measure_run(&chained_project(bench, &estate)?)?;
        let results = [
            total(&jobs, "second", "read"),
            total(&jobs, "third", "read"),
            total(&jobs, "third", "written"),
        ];
        ensure!(!results.contains(&0), "a stage derived nothing");
        println!(
            "{}, with {results:?} results by stage",
            chained.row("chain")
        );
        shares.push(plain.seconds / chained.seconds);
    }

    let share = median(shares);
    let text = format!("the chain keeps {share:.2} of the plain row rate (at least 0.5)");
    Ok(vec![Figure::new(text, share >= 0.5)])
}

fn chained_project(bench: &Bench, estate: &Estate) -> Result<ScratchProject> {
    let project = estate.project(bench, LATER_STAGES)?;
    let yaml = project.read("plimsoll.yaml")?.replace(
        "work_orders, shapes: core.ttl",
        "work_orders, shapes: [core.ttl, Urgent.ttl]",
    );
    project.write("plimsoll.yaml", yaml)?;

    let is_urgent = "?o ex:priority 'High' ; ex:status 'Open' .";
    let is_critical = "?o ex:asset ?a . ?a ex:criticality ?c FILTER (?c >= 3)";
    write_rule(&project, "Urgent", None, is_urgent)?;
    write_rule(&project, "Critical", Some("Urgent"), is_critical)?;
    write_rule(
        &project,
        "Unapproved",
        Some("Critical"),
        "?o ex:approved false .",
    )?;
    Ok(project)
}

/// Writes `ID.ttl`, with a rule that never mentions `$this`. It derives a result for each work
/// order `?o` that matches `pattern`, and that has a result of the rule `upstream` if one is given.
fn write_rule(
    project: &ScratchProject,
    id: &str,
    upstream: Option<&str>,
    pattern: &str,
) -> Result<()> {
    let mut depends_on = String::new();
    let mut caused_by = "";
    let mut premise = String::new();
    if let Some(upstream) = upstream {
        depends_on = format!("dqs:dependsOn '{upstream}' ;");
        caused_by = "; dqs:causedBy ?up";
        premise = format!("?up a dqs:RuleEngineResult; dqs:focusNode ?o; dqs:ruleId '{upstream}'.");
    }
    let turtle = format!(
        r#"
        @prefix sh: <http://www.w3.org/ns/shacl#> .
        @prefix dqs: <http://purl.org/cognite/dqs#> .
        @prefix ex: <http://example.org/plant/> .
        ex:{id} sh:targetClass ex:WorkOrder ; sh:rule [
            a sh:SPARQLRule ; dqs:ruleId '{id}' ; {depends_on}
            sh:construct """
                CONSTRUCT {{
                    ?r a dqs:RuleEngineResult ; dqs:focusNode ?o ; dqs:ruleId '{id}' ;
                       dqs:resultValue 'yes' {caused_by}
                }}
                WHERE {{
                    {premise} ?o a ex:WorkOrder . {pattern}
                    BIND(IRI(CONCAT('urn:{id}:', ENCODE_FOR_URI(STR(?o)))) AS ?r)
                }}"""
        ] ."#
    );
    project.write(&format!("{id}.ttl"), turtle)
}

/// Shows that a listener's time for ten new records does not grow with the stream's length.
pub(super) fn ten_records(bench: &Bench) -> Result<Vec<Figure>> {
    let short_stream = time_listeners(bench, SHORT_STREAM)?;
    let long_stream = time_listeners(bench, bench.args.instances)?;

    let mut figures = Vec::new();
    for (short, long) in short_stream.iter().zip(&long_stream) {
        let ratio = long.milliseconds / short.milliseconds;
        let text = format!(
            "{}: {:.1} ms against {:.1} ms, {ratio:.2} times as long (at most 2)",
            long.case, long.milliseconds, short.milliseconds
        );
        figures.push(Figure::new(text, ratio <= 2.0));
    }
    Ok(figures)
}

/// The median time of a listener's job that reads ten records and derives ten.
struct ListenerTime {
    /// The listener's mode and the state of the page cache.
    case: String,
    milliseconds: f64,
}

fn time_listeners(bench: &Bench, stream_length: u64) -> Result<Vec<ListenerTime>> {
    let project = ScratchProject::new(&bench.plimsoll, TWO_LISTENERS)?;
    write_rule(&project, "A", None, "")?;
    write_rule(&project, "B", Some("A"), "")?;
    let (first_run, _) = deliver_orders(&project, 0..stream_length)?;
    let label = stream_length.to_string();
    println!(
        "{} to fill the stream, and read it twice",
        first_run.row(&label)
    );

    let mut next_id = stream_length;
    let mut times = Vec::new();
    for (cache_state, dd_operands) in CACHE_STATES {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let mut dd = Command::new("dd");
            dd.args(["if=.plimsoll/state.db", "status=none"])
                .args(dd_operands);
            process::run(dd.current_dir(project.path()))?;
            let (_, jobs) = deliver_orders(&project, next_id..next_id + 10)?;
            rounds.push(jobs);
            next_id += 10;
        }
        for mode in MODES {
            let seconds = rounds
                .iter()
                .map(|jobs| jobs_of(jobs, mode).map(job_seconds).sum());
            times.push(ListenerTime {
                case: format!("{mode}, {cache_state}"),
                milliseconds: median(seconds.collect::<Result<_>>()?) * 1000.0,
            });
        }
    }
    Ok(times)
}

/// Adds a file of orders and runs the project. Each listener must write one record an order.
fn deliver_orders(project: &ScratchProject, ids: Range<u64>) -> Result<(Measurement, Vec<Value>)> {
    let rows: String = ids.clone().map(|id| format!("o{id}\n")).collect();
    project.write(&format!("{:09}.csv", ids.start), format!("id\n{rows}"))?;

    let (run, jobs) = measure_run(project)?;
    for mode in MODES {
        let written = total(&jobs, mode, "written");
        ensure!(
            written == ids.end - ids.start,
            "a listener missed or repeated records"
        );
    }
    Ok((run, jobs))
}

//! The benchmarks. Each times whole processes, checks their results, and compares its figures
//! with their targets. `docs/reference/benchmarks.md` has the method and the figures.

mod chains;
mod cognite;
mod console;
mod estate;
mod measure;
mod orchestration;
mod partitions;
mod peers;
mod postgres;
mod project;
mod scaling;
mod validation;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::workspace;

type Benchmark = fn(&Bench) -> Result<Vec<Figure>>;

/// Every benchmark, under the name that `--only` matches.
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("core, Turtle", validation::core_turtle),
    ("core, N-Triples", validation::core_ntriples),
    ("sparql, a fifth of the estate", validation::sparql),
    ("brick, with its ontology", validation::brick),
    ("brick, with its rules too", validation::brick_with_rules),
    (
        "growth of core, from a tenth of the estate to all of it",
        validation::core_growth,
    ),
    (
        "growth of sparql, from a tenth of the estate to all of it",
        validation::sparql_growth,
    ),
    (
        "project, first run and after 100 rows change",
        project::first_run_and_changes,
    ),
    ("orchestration: the plan", orchestration::planning),
    (
        "orchestration: a server, with jobs in pooled children",
        orchestration::serving,
    ),
    (
        "partitions: flights by New York day, with jobs in process",
        partitions::correction,
    ),
    (
        "chains: three stages over the estate, with jobs in process",
        chains::over_estate,
    ),
    (
        "chains: ten new records in a short stream and in a long one",
        chains::ten_records,
    ),
    (
        "postgres: a snapshot over TLS against the same rows from CSV",
        postgres::snapshot,
    ),
    (
        "fleet: the first run of the estate, with its store in PostgreSQL",
        scaling::first_run,
    ),
    ("fleet: the queue", scaling::queue),
    ("fleet: a worker is killed", scaling::resuming),
    ("fleet: more workers", scaling::workers),
    ("cognite: Core rules", cognite::core_rules),
    (
        "cognite: with a SPARQL constraint",
        cognite::sparql_constraint,
    ),
    ("console: a large graph in Chromium", console::drawing),
    ("console: pages of many violations", console::paging),
    (
        "console: batched pushes against the same rows from CSV",
        console::pushing,
    ),
];

#[derive(clap::Args, Clone)]
pub(crate) struct Args {
    /// The folder with estate.py, peer.py, requirements.txt and the shapes
    folder: PathBuf,
    /// Only the benchmarks whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// The engines to compare with
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "shacl,shacl_rust,shifty,rudof,pyshacl"
    )]
    peers: Vec<String>,
    /// Stop a peer after this many seconds
    #[arg(long, default_value_t = 120)]
    limit: u32,
    /// The size of the large estate. The targets are set for the default
    #[arg(long, default_value_t = 1_000_000)]
    instances: u64,
    /// The folder with the Brick shapes and model
    /// [default: FOLDER/../real-world/brick-medium-office]
    #[arg(long)]
    brick: Option<PathBuf>,
    /// Time this `plimsoll`, such as one of an earlier commit, instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
}

/// What every benchmark works with.
struct Bench {
    args: Args,
    /// The binary that is timed.
    plimsoll: PathBuf,
    /// Keeps generated data and the peers' Python environment between runs.
    cache: PathBuf,
}

/// A measured figure, compared with its target.
struct Figure {
    /// The figure and its target, in words.
    text: String,
    is_met: bool,
}

impl Figure {
    fn new(text: String, is_met: bool) -> Self {
        Self { text, is_met }
    }
}

/// Runs `cargo xtask bench`.
pub(crate) fn run(args: &Args) -> Result<()> {
    let plimsoll = match &args.binary {
        Some(binary) => binary.canonicalize()?,
        None => workspace::build_release()?,
    };
    let bench = Bench {
        args: args.clone(),
        plimsoll,
        cache: workspace::target_folder()?.join("bench"),
    };
    println!(
        "{} cores; whole processes; Plimsoll's median of {} runs, one run of each peer",
        std::thread::available_parallelism()?,
        measure::RUNS
    );

    let mut missed = 0;
    for (name, benchmark) in BENCHMARKS {
        if !name.contains(&args.only) {
            continue;
        }
        println!("\n{name}");
        for figure in benchmark(&bench)? {
            if figure.is_met {
                println!("  met: {}", figure.text);
            } else {
                println!("  MISSED: {}", figure.text);
                missed += 1;
            }
        }
    }
    ensure!(missed == 0, "{missed} of the targets were missed");
    Ok(())
}

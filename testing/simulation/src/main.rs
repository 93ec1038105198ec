//! Runs the real planner, runtime and store on an injected clock, through a seeded schedule of faults.
//!
//! One process acts at a time, and no timer ever fires by itself, so a seed replays exactly.
#![allow(clippy::print_stdout, reason = "it is for a terminal")]

mod estate;
mod invariants;
mod process;
mod schedule;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use estate::Defect;
use schedule::simulate;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Cli {
    /// How many seeds to run
    #[arg(long, default_value_t = 300)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Replay this one, and print each step
    #[arg(long)]
    seed: Option<u64>,
    /// Plant a defect, to see it caught
    #[arg(long)]
    defect: Option<Defect>,
}

/// The first seed that fails, and how.
fn first_failure(seeds: std::ops::Range<u64>, defect: Option<Defect>) -> Option<(u64, String)> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let own = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| seeds.contains(seed));
        let failure = own.into_iter().find_map(|seed| {
            Some((
                seed,
                simulate(seed, defect, &mut Vec::new()).err()?.to_string(),
            ))
        });
        failure.inspect(|_| next.store(seeds.end, Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..std::thread::available_parallelism().map_or(1, usize::from))
                .map(|_| scope.spawn(work)),
        );
        threads
            .into_iter()
            .filter_map(|own| {
                own.join()
                    .unwrap_or_else(|_| Some((seeds.end, "a panic".into())))
            })
            .min()
    })
}

fn main() -> ExitCode {
    let (cli, mut trace) = (Cli::parse(), Vec::new());
    let failure = match cli.seed {
        Some(seed) => simulate(seed, cli.defect, &mut trace)
            .err()
            .map(|error| (seed, error.to_string())),
        None => first_failure(cli.from..cli.from.saturating_add(cli.seeds), cli.defect),
    };
    trace.iter().for_each(|line| println!("{line}"));
    match &failure {
        Some((seed, error)) => {
            println!(
                "Seed {seed} failed: {error}\nReplay it with `cargo xtask simulate --seed {seed}`."
            )
        }
        None => println!(
            "{} passed.",
            cli.seed
                .map_or(format!("{} seeds", cli.seeds), |seed| format!(
                    "Seed {seed}"
                ))
        ),
    }
    u8::from(failure.is_some()).into()
}

#[test]
fn the_invariants_hold_and_all_work_finishes() {
    assert_eq!(
        first_failure(
            0..std::env::var("SEEDS").map_or(20, |count| count.parse().unwrap()),
            None
        ),
        None
    );
}

#[test]
fn a_planted_defect_is_caught_and_its_seed_replays() {
    for (defect, expected) in [
        (Defect::NoFence, "its lease had lapsed"),
        (Defect::CursorApart, "its cursor"),
    ] {
        let (seed, error) = first_failure(0..200, Some(defect)).unwrap();
        assert!(error.contains(expected), "{error}");
        let [first, second] = [(); 2].map(|()| {
            let mut trace = Vec::new();
            (
                simulate(seed, Some(defect), &mut trace)
                    .unwrap_err()
                    .to_string(),
                trace,
            )
        });
        assert_eq!((&first.0, &first.1), (&error, &second.1));
    }
}

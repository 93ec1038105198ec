//! Plimsoll against other engines: whole processes, one after another, with every result count checked.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::measure::{Measured, measure};
use crate::project::{Timed, time_project};
use crate::real_world::items;
use crate::{chains, cognite, console, orchestration, partitions, postgres, scaling, succeed};

/// Plimsoll's figure is the median of this many runs. A peer runs once, since some take minutes.
const RUNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder with estate.py, peer.py, requirements.txt and the shapes
    folder: PathBuf,
    /// Only the workloads whose names contain this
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
    /// The folder with the Brick shapes and model [default: FOLDER/../real-world/brick-medium-office]
    #[arg(long)]
    brick: Option<PathBuf>,
}

struct Workload {
    shapes: PathBuf,
    data: PathBuf,

    rules: bool,
    results: u64,
}

/// Plimsoll must be `speed` times as fast as the fastest peer that is right, and use at most
/// the share `memory` of what the leanest does.
struct Target {
    speed: f64,
    memory: Option<f64>,
}

type Figures<'a> = &'a dyn Fn(&Bench<'_>) -> Result<Vec<orchestration::Verdict>>;

struct Bench<'a> {
    args: &'a Args,
    plimsoll: PathBuf,
    scratch: PathBuf,
    missed: usize,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut bench = Bench {
        args,
        plimsoll: crate::build_plimsoll()?,
        scratch: crate::target_folder()?.join("bench"),
        missed: 0,
    };
    println!(
        "{} cores; whole processes; Plimsoll's median of {RUNS} runs, one run of each peer",
        std::thread::available_parallelism()?
    );
    for (name, data) in [("core, Turtle", "data.ttl"), ("core, N-Triples", "data.nt")] {
        if bench.begins(name) {
            bench.compare(
                &bench.estate(args.instances, "core", data)?,
                &Target {
                    speed: 5.0,
                    memory: Some(0.5),
                },
            )?;
        }
    }
    if bench.begins("sparql, a fifth of the estate") {
        bench.compare(
            &bench.estate(args.instances / 5, "sparql", "data.ttl")?,
            &Target {
                speed: 20.0,
                memory: None,
            },
        )?;
    }
    for (name, rules, speed) in [
        ("brick, with its ontology", false, 3.0),
        ("brick, with its rules too", true, 50.0),
    ] {
        if bench.begins(name) {
            bench.compare(
                &bench.brick(rules)?,
                &Target {
                    speed,
                    memory: None,
                },
            )?;
        }
    }
    for shapes in ["core", "sparql"] {
        if bench.begins(&format!(
            "growth of {shapes}, from a tenth of the estate to all of it"
        )) {
            let small =
                bench.time_plimsoll(&bench.estate(args.instances / 10, shapes, "data.ttl")?)?;
            let growth = bench
                .time_plimsoll(&bench.estate(args.instances, shapes, "data.ttl")?)?
                .seconds
                / small.seconds;
            bench.judge(
                &format!("{growth:.1} times the time (at most 12)"),
                growth <= 12.0,
            );
        }
    }
    if bench.begins("project, first run and after 100 rows change") {
        bench.project()?;
    }
    let (plimsoll, rows) = (&bench.plimsoll.clone(), args.instances);
    let others: [(&str, Figures<'_>); 15] = [
        ("orchestration: the plan", &|_| orchestration::planning()),
        (
            "orchestration: a server, with jobs in pooled children",
            &|_| orchestration::serving(plimsoll),
        ),
        (
            "partitions: flights by New York day, with jobs in process",
            &|_| partitions::correction(plimsoll, &args.folder.join("../real-world/nyc-flights")),
        ),
        (
            "chains: three stages over the estate, with jobs in process",
            &|bench| {
                chains::over_estate(
                    plimsoll,
                    &args.folder,
                    &bench.estate(rows, "core", "data.ttl")?.data,
                )
            },
        ),
        (
            "chains: ten new records in a short stream and in a long one",
            &|_| chains::ten_records(plimsoll, rows),
        ),
        (
            "postgres: a snapshot over TLS against the same rows from CSV",
            &|_| postgres::snapshot(plimsoll, rows),
        ),
        (
            "fleet: the first run of the estate, with its store in PostgreSQL",
            &|bench| {
                scaling::first_run(
                    plimsoll,
                    &args.folder,
                    &bench.estate(rows, "core", "data.ttl")?.data,
                )
            },
        ),
        ("fleet: the queue", &|_| scaling::queue()),
        ("fleet: a worker is killed", &|_| {
            scaling::resuming(plimsoll)
        }),
        ("fleet: more workers", &|_| scaling::workers(plimsoll)),
        ("cognite: Core rules", &|_| {
            cognite::bench(plimsoll, "core.ttl", 50_000, 20.0)
        }),
        ("cognite: with a SPARQL constraint", &|_| {
            cognite::bench(plimsoll, "sparql.ttl", 20_000, 100.0)
        }),
        ("console: a large graph in Chromium", &|_| {
            console::drawing(plimsoll)
        }),
        ("console: pages of many violations", &|_| {
            console::paging(plimsoll, rows)
        }),
        (
            "console: batched pushes against the same rows from CSV",
            &|_| console::pushing(plimsoll, rows),
        ),
    ];
    for (name, figures) in others {
        if bench.begins(name) {
            figures(&bench)?
                .iter()
                .for_each(|(figure, is_met)| bench.judge(figure, *is_met));
        }
    }
    ensure!(
        bench.missed == 0,
        "{} of the targets were missed",
        bench.missed
    );
    Ok(())
}

impl Bench<'_> {
    fn begins(&self, name: &str) -> bool {
        let chosen = name.contains(&self.args.only);
        if chosen {
            println!("\n{name}");
        }
        chosen
    }

    /// Generates the estate, unless an earlier run has.
    fn estate(&self, instances: u64, shapes: &str, data: &str) -> Result<Workload> {
        let folder = self.scratch.join(format!("estate-{instances}"));
        if !folder.join("expected.json").exists() {
            let script = self.args.folder.join("estate.py");
            succeed(
                Command::new("python3")
                    .arg(script)
                    .args(["--instances", &instances.to_string(), "--out"])
                    .arg(&folder),
            )?;
        }
        let expected = crate::read_json(&folder.join("expected.json"))?;
        let results = expected[shapes]
            .as_object()
            .context("no expected counts")?
            .values()
            .filter_map(|count| count.as_u64())
            .sum();
        Ok(Workload {
            shapes: self.args.folder.join(format!("{shapes}.ttl")),
            data: folder.join(data),

            rules: false,
            results,
        })
    }

    fn brick(&self, rules: bool) -> Result<Workload> {
        let folder = self
            .args
            .brick
            .clone()
            .unwrap_or_else(|| self.args.folder.join("../real-world/brick-medium-office"));
        let expected = crate::read_json(&folder.join("expected.json"))?;
        let run = items(&expected["runs"])
            .iter()
            .find(|run| run["shacl_af"] == rules);
        let results = run
            .and_then(|run| run["result_count"].as_u64())
            .context("no expected count")?;
        let (shapes, data, merged) = (
            folder.join("shapes.ttl"),
            folder.join("data.ttl"),
            self.scratch.join("brick.ttl"),
        );
        // The shapes are the ontology too, and the peers take one file of data.
        std::fs::create_dir_all(&self.scratch)?;
        std::fs::write(
            &merged,
            [std::fs::read(&data)?, std::fs::read(&shapes)?].join(&b'\n'),
        )?;
        Ok(Workload {
            shapes,
            data: merged,
            rules,
            results,
        })
    }

    /// A Python with the peers installed.
    fn python(&self) -> Result<PathBuf> {
        let (venv, requirements) = (
            self.scratch.join("venv"),
            self.args.folder.join("requirements.txt"),
        );
        let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
        let wanted =
            std::fs::read(&requirements).with_context(|| requirements.display().to_string())?;
        if std::fs::read(&installed).ok().as_ref() != Some(&wanted) {
            succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
            succeed(
                Command::new(&python)
                    .args(["-m", "pip", "install", "--quiet", "--requirement"])
                    .arg(&requirements),
            )?;
            std::fs::write(installed, wanted)?;
        }
        Ok(python)
    }

    fn time_plimsoll(&self, work: &Workload) -> Result<Measured> {
        let mut command = words(&[
            &self.plimsoll,
            &"validate",
            &work.data,
            &"--shapes",
            &work.shapes,
            &"--format",
            &"json",
        ]);
        command.extend(work.rules.then(|| "--rules".into()));
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let run = measure(&command, 3600, 1)?;
            ensure!(!run.stopped, "plimsoll ran for an hour");
            let found = items(&serde_json::from_str::<serde_json::Value>(&run.stdout)?["results"])
                .len() as u64;
            ensure!(
                found == work.results,
                "plimsoll found {found} results, and should find {}",
                work.results
            );
            runs.push(run);
        }
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let median = runs.swap_remove(RUNS / 2);
        println!(
            "  {:<11}{:>8.2} s{:>7.0} MB{:>7} results",
            "plimsoll", median.seconds, median.megabytes, work.results
        );
        Ok(median)
    }

    /// The least time and the least memory of the peers that give the right count.
    fn time_peers(&self, work: &Workload, own: &Measured) -> Result<(f64, f64)> {
        let (python, script) = (self.python()?, self.args.folder.join("peer.py"));
        let mut right = Vec::new();
        let data = &work.data;
        // The runner leaves rules out, so for those pySHACL is run by its own command.
        let with_rules = words(&[
            &python,
            &"-m",
            &"pyshacl",
            &"--advanced",
            &"--max-depth",
            &"100",
            &"--shacl",
            &work.shapes,
            data,
        ]);
        let mut peers = Vec::from_iter(work.rules.then_some((
            "pyshacl",
            with_rules,
            self.args.limit * 5,
        )));
        for peer in self.args.peers.iter().filter(|_| !work.rules) {
            peers.push((
                peer,
                words(&[&python, &script, peer, &work.shapes, data]),
                self.args.limit,
            ));
        }
        for (peer, command, limit) in peers {
            match measure(&command, limit, i32::from(work.rules)) {
                Ok(run) if run.stopped => {
                    println!(
                        "  {peer:<11}stopped after {limit} s, at {:.0} MB",
                        run.megabytes
                    )
                }
                Ok(run) => {
                    let in_report = run
                        .stdout
                        .lines()
                        .find_map(|line| line.strip_prefix("Results (")?.strip_suffix("):"));
                    let found = in_report
                        .or(run.stdout.lines().last())
                        .unwrap_or_default()
                        .to_owned();
                    let is_right = found.parse() == Ok(work.results);
                    let ratios = format!(
                        "{:.1}x the time, {:.1}x the memory",
                        run.seconds / own.seconds,
                        run.megabytes / own.megabytes
                    );
                    let remark = if is_right {
                        &ratios
                    } else {
                        "wrong count, so not compared"
                    };
                    println!(
                        "  {peer:<11}{:>8.2} s{:>7.0} MB{found:>7} results   {remark}",
                        run.seconds, run.megabytes
                    );
                    right.extend(is_right.then_some(run));
                }
                Err(error) => println!("  {peer:<11}failed: {error:#}"),
            }
        }
        let least = |figure: fn(&Measured) -> f64| {
            right
                .iter()
                .map(figure)
                .reduce(f64::min)
                .context("no peer gave the right count")
        };
        Ok((least(|run| run.seconds)?, least(|run| run.megabytes)?))
    }

    fn project(&mut self) -> Result<()> {
        let (large, small) = (
            self.estate(self.args.instances, "core", "data.ttl")?,
            self.estate(self.args.instances / 10, "core", "data.ttl")?,
        );
        let time = |work: &Workload, rounds| {
            time_project(
                &self.plimsoll,
                &self.args.folder,
                &work.data,
                work.results,
                rounds,
            )
        };
        let (
            Timed {
                change: small_change,
                growth,
                ..
            },
            Timed { first, change, .. },
        ) = (time(&small, 100)?, time(&large, RUNS)?);
        let (peer, _) = self.time_peers(&large, &first)?;
        let Timed { first: thrice, .. } = time(
            &self.estate(self.args.instances * 3, "core", "data.ttl")?,
            2,
        )?;
        self.judge(
            &format!(
                "the first run takes {:.2} of the fastest peer's time (at most 1)",
                first.seconds / peer
            ),
            first.seconds <= peer,
        );
        self.judge(
            &format!("it uses {:.0} MB (at most 512)", first.megabytes),
            first.megabytes <= 512.0,
        );
        self.judge(
            &format!(
                "and {:.0} MB on three times the rows (at most 512)",
                thrice.megabytes
            ),
            thrice.megabytes <= 512.0,
        );
        self.judge(
            &format!(
                "a change takes 1/{:.0} of the peer's time (at most 1/100)",
                peer / change
            ),
            change * 100.0 <= peer,
        );
        self.judge(
            &format!(
                "and {:.1} times what it does on a tenth of the rows (at most 2)",
                change / small_change
            ),
            change <= 2.0 * small_change,
        );
        self.judge(
            &format!(
                "from round 50 to 100 the smaller store grows {:.1}% (at most 10)",
                growth * 100.0
            ),
            growth <= 0.1,
        );
        Ok(())
    }

    fn compare(&mut self, work: &Workload, target: &Target) -> Result<()> {
        let own = self.time_plimsoll(work)?;
        let (seconds, megabytes) = self.time_peers(work, &own)?;
        let speed = seconds / own.seconds;
        self.judge(
            &format!(
                "{speed:.1} times the fastest peer's speed (at least {})",
                target.speed
            ),
            speed >= target.speed,
        );
        if let Some(most) = target.memory {
            let share = own.megabytes / megabytes;
            self.judge(
                &format!("{share:.2} of the leanest peer's memory (at most {most})"),
                share <= most,
            );
        }
        Ok(())
    }

    fn judge(&mut self, figure: &str, is_met: bool) {
        self.missed += usize::from(!is_met);
        println!("  {}: {figure}", if is_met { "met" } else { "MISSED" });
    }
}

pub(crate) fn words(parts: &[&dyn AsRef<Path>]) -> Vec<OsString> {
    parts.iter().map(|part| part.as_ref().into()).collect()
}

//! Times the store on PostgreSQL.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::fleet::Site;
use crate::orchestration::Verdict;
use crate::postgres::Server;
use crate::project::run_project;
use crate::real_world::items;

fn site(plimsoll: &Path, server: &Server, schema: &str, rest: &str) -> Result<Site> {
    Site::new(
        plimsoll.parent().context("no folder")?,
        &format!(
            "name: t\nstore: '{}&schema={schema}'\n{rest}",
            server.admin_url
        ),
    )
}

/// `folder` has the project file and the shapes, and the tables lie beside `data`.
pub(crate) fn first_run(plimsoll: &Path, folder: &Path, data: &Path) -> Result<Vec<Verdict>> {
    let server = Server::start()?;
    let time = |store: &str| {
        let project = tempfile::tempdir()?;
        for file in [
            folder.join("core.ttl"),
            data.with_file_name("Asset.csv"),
            data.with_file_name("WorkOrder.csv"),
        ] {
            fs::copy(
                &file,
                project.path().join(file.file_name().unwrap_or_default()),
            )?;
        }
        fs::write(
            project.path().join("plimsoll.yaml"),
            fs::read_to_string(folder.join("plimsoll.yaml"))? + &format!("\nstore: '{store}'\n"),
        )?;
        let (run, jobs) = run_project(plimsoll, project.path())?;
        let found: u64 = jobs
            .iter()
            .filter_map(|job| job["findings"]["Violation"].as_u64())
            .sum();
        anyhow::Ok((
            run.seconds,
            found,
            project
                .path()
                .join("state.db")
                .metadata()
                .map_or(0, |own| own.len() >> 20),
        ))
    };
    let (file, shared) = (time("state.db")?, time(&server.admin_url)?);
    ensure!(
        file.1 == shared.1,
        "the stores give {} and {} results",
        file.1,
        shared.1
    );
    println!(
        "  the stores take {} MiB and {} MiB",
        file.2,
        server.sql("SELECT pg_database_size('postgres') >> 20")?
    );
    Ok(vec![(
        format!(
            "{:.1} s against {:.1} s on SQLite, {:.2} times as long (at most 3)",
            shared.0,
            file.0,
            shared.0 / file.0
        ),
        shared.0 <= 3.0 * file.0,
    )])
}

pub(crate) fn queue() -> Result<Vec<Verdict>> {
    let server = Server::start()?;
    let output = crate::cargo()
        .args([
            "bench",
            "--quiet",
            "--package",
            "plimsoll-store",
            "--bench",
            "queue",
        ])
        .env("PLIMSOLL_ADMIN_URL", &server.admin_url)
        .stderr(Stdio::inherit())
        .output()?;
    let rate: f64 = String::from_utf8(output.stdout)?
        .trim()
        .parse()
        .context("the queue's benchmark failed")?;
    Ok(vec![(
        format!("{rate:.0} empty jobs a second (at least 1,000)"),
        rate >= 1000.0,
    )])
}

pub(crate) fn resuming(plimsoll: &Path) -> Result<Vec<Verdict>> {
    let server = Server::start()?;
    let site = site(
        plimsoll,
        &server,
        "resuming",
        "nodes: { past: { trigger: manual, command: { run: [sleep, '600'], incremental: { start: 2020-01-01 } } } }",
    )?;
    let running = || anyhow::Ok(site.ask("jobs --status running")?["jobs"][0]["id"].as_i64());
    let (_orchestrator, doomed) = (
        site.start("plimsoll serve --only orchestrator")?,
        site.start("plimsoll serve --only worker")?,
    );
    site.ask("backfill past --from 2020-01-01 --to 2020-01-01 --detach")?;
    site.until("the part starts", || Ok(running()?.is_some()))?;
    let (first, _other, start) = (
        running()?,
        site.start("plimsoll serve --only worker")?,
        Instant::now(),
    );
    drop(doomed);
    site.until("the part starts again", || Ok(running()? > first))?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(vec![(
        format!("a killed worker's part is running again after {seconds:.1} s (at most 15)"),
        seconds <= 15.0,
    )])
}

/// Each worker does one job at a time, and each job waits for a quarter of a second.
pub(crate) fn workers(plimsoll: &Path) -> Result<Vec<Verdict>> {
    const JOBS: usize = 96;
    let (server, nodes) = (
        Server::start()?,
        String::from_iter(
            (0..JOBS).map(|n| format!("\n  n{n}: {{ command: {{ run: [sleep, '0.25'] }} }}")),
        ),
    );
    let time = |count: usize| {
        let site = site(
            plimsoll,
            &server,
            &format!("workers{count}"),
            &format!("workers: {{ routine: 1 }}\nnodes:{nodes}"),
        )?;
        let _fleet = [vec!["worker"; count], vec!["orchestrator"]]
            .concat()
            .iter()
            .map(|role| site.start(&format!("plimsoll serve --only {role}")))
            .collect::<Result<Vec<_>>>()?;
        site.until("the jobs end", || {
            Ok(server
                .sql(&format!(
                    "SELECT count(*) FROM workers{count}.jobs WHERE status = 'completed'"
                ))
                .is_ok_and(|own| own == JOBS.to_string()))
        })?;
        let jobs = site.ask("jobs")?;
        let times = |field: &'static str| {
            items(&jobs["jobs"])
                .iter()
                .filter_map(move |job| job[field].as_str()?.parse::<jiff::Timestamp>().ok())
        };
        anyhow::Ok(
            times("ended_at")
                .max()
                .zip(times("queued_at").min())
                .map(|(end, start)| end.duration_since(start).as_secs_f64())
                .context("no jobs")?,
        )
    };
    let (one, eight) = (time(1)?, time(8)?);
    Ok(vec![(
        format!(
            "8 workers take {eight:.2} s and one takes {one:.2} s, which is {:.1} times as fast (at least 6)",
            one / eight
        ),
        one / eight >= 6.0,
    )])
}

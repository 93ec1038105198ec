//! Times the console and the API.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::Running;
use crate::orchestration::Verdict;
use crate::real_world::items;

const BATCH: usize = 10_000;

struct Server {
    _process: Running,
    url: String,
    client: Client,
}

impl Server {
    fn start(plimsoll: &Path, folder: &Path) -> Result<Self> {
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut process = Command::new(plimsoll)
            .args(["serve", "--listen", "0"])
            .current_dir(folder)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(process.stderr.take().context("no log")?)
            .lines()
            .map_while(Result::ok);
        let url = lines
            .find_map(|line| Some(line.split_once("console is at ")?.1.to_owned()))
            .context("the server did not start")?;
        std::thread::spawn(|| lines.count());
        Ok(Self {
            _process: Running(process),
            url: format!("{url}/api/v1/accounts/t/nodes"),
            client: Client::builder().no_proxy().build()?,
        })
    }

    fn get(&self, path: &str) -> Result<Value> {
        answer(self.client.get(format!("{}/{path}", self.url)))
    }
}

fn answer(request: RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(
        &request.send()?.error_for_status()?.bytes()?,
    )?)
}

fn project(nodes: &str) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    Ok(fs::write(
        folder.path().join("plimsoll.yaml"),
        format!("name: t\nnodes: {{ {nodes} }}"),
    )
    .map(|()| folder)?)
}

fn run(plimsoll: &Path, folder: &Path) -> Result<f64> {
    let start = Instant::now();
    crate::succeed(
        Command::new(plimsoll)
            .arg("run")
            .current_dir(folder)
            .stdout(Stdio::null()),
    )
    .map(|()| start.elapsed().as_secs_f64())
}

pub(crate) fn drawing(plimsoll: &Path) -> Result<Vec<Verdict>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/server");
    crate::succeed(
        Command::new("npm")
            .args(["ci", "--silent"])
            .current_dir(&folder),
    )?;
    let output = Command::new("node")
        .arg("browser/draw.bench.js")
        .env("PLIMSOLL", plimsoll)
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()?;
    let ms: f64 = String::from_utf8(output.stdout)?
        .trim()
        .parse()
        .context("the graph was not drawn")?;
    Ok(vec![(
        format!("500 nodes are drawn in {ms:.0} ms (under 1,000)"),
        ms < 1000.0,
    )])
}

pub(crate) fn paging(plimsoll: &Path, rows: u64) -> Result<Vec<Verdict>> {
    let folder = project(
        "rows: { source: { file: in.csv, key: id } }, quality: { check: { dataset: rows, checks: [{ column: n, max: 0 }] } }",
    )?;
    fs::write(
        folder.path().join("in.csv"),
        String::from_iter(
            ["id,n\n".into()]
                .into_iter()
                .chain((0..rows).map(|n| format!("k{n},{}\n", n + 1))),
        ),
    )?;
    let server =
        run(plimsoll, folder.path()).and_then(|_| Server::start(plimsoll, folder.path()))?;
    ensure!(
        server.get("quality")?["last_success"]["failing_rows"] == rows,
        "not every row fails"
    );
    let slowest = |query: &str, size: usize| {
        (1..=9).try_fold(0.0_f64, |slowest, digit| {
            let (start, page) = (
                Instant::now(),
                server.get(&format!("quality/violations?{query}&cursor=0:k{digit}"))?,
            );
            ensure!(
                items(&page["results"]).len() == size && page["next"].is_string(),
                "a page is wrong"
            );
            Ok(slowest.max(start.elapsed().as_secs_f64() * 1000.0))
        })
    };
    let figure = |(what, query, size)| {
        slowest(query, size).map(|ms| {
            (
                format!("the slowest of nine {what} takes {ms:.1} ms (under 100)"),
                ms < 100.0,
            )
        })
    };
    [
        ("pages of 100", "", 100),
        ("pages of 1,000", "limit=1000", 1000),
        ("pages of a search that finds nothing", "search=zzz", 0),
    ]
    .into_iter()
    .map(figure)
    .collect()
}

/// Until every row is in the dataset, three times each in turn.
pub(crate) fn pushing(plimsoll: &Path, rows: u64) -> Result<Vec<Verdict>> {
    let cells = |n: u64| {
        (
            format!("order-{n:07}"),
            n % 50_000,
            n * 7919 % 100_000,
            n % 28 + 1,
            n.is_multiple_of(3),
        )
    };
    let csv = String::from_iter(
        (0..rows)
            .map(cells)
            .map(|(id, customer, total, day, paid)| {
                format!("{id},customer-{customer},{total}.25,2026-03-{day:02},{paid}\n")
            }),
    );
    let json = Vec::from_iter((0..rows).map(cells).map(|(id, customer, total, day, paid)| {
        format!("{{\"id\":\"{id}\",\"customer\":\"customer-{customer}\",\"total\":{total}.25,\"due\":\"2026-03-{day:02}\",\"paid\":{paid}}}")
    }));
    let (mut files, mut pushes) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let folder = project("rows: { source: { file: in.csv, key: id } }")?;
        fs::write(
            folder.path().join("in.csv"),
            format!("id,customer,total,due,paid\n{csv}"),
        )?;
        files.push(run(plimsoll, folder.path())?);

        let (folder, bodies) = (
            project("rows: { source: { push: true, key: id } }")?,
            Vec::from_iter(
                json.chunks(BATCH)
                    .map(|batch| format!("[{}]", batch.join(","))),
            ),
        );
        let (server, start) = (Server::start(plimsoll, folder.path())?, Instant::now());
        for (key, body) in bodies.into_iter().enumerate() {
            answer(
                server
                    .client
                    .post(format!("{}/rows/entities", server.url))
                    .header("idempotency-key", key)
                    .body(body),
            )?;
        }
        while server.get("rows")?["rows"] != rows {
            ensure!(
                start.elapsed() < Duration::from_secs(600),
                "the pushes were not loaded"
            );
            sleep(Duration::from_millis(20));
        }
        pushes.push(start.elapsed().as_secs_f64());
    }
    let [file, push] = [files, pushes]
        .map(|mut all| rows as f64 / *all.select_nth_unstable_by(1, f64::total_cmp).1);
    Ok(vec![(
        format!(
            "{push:.0} rows a second against {file:.0} from CSV, which is {:.2} (at least 0.5)",
            push / file
        ),
        push / file >= 0.5,
    )])
}

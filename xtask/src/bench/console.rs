//! Times the web console and the HTTP API.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::measure::{measure_run, median};
use super::{Bench, Figure};
use crate::json::items;
use crate::process::{self, Running};
use crate::project::ScratchProject;
use crate::workspace;

const ROWS_PER_PUSH: usize = 10_000;

const FILE_PROJECT: &str = "
name: t
nodes:
  rows: { source: { file: in.csv, key: id } }
";
const FAILING_CHECK: &str =
    "  quality: { check: { dataset: rows, checks: [{ column: n, max: 0 }] } }";
const PUSH_PROJECT: &str = "
name: t
nodes:
  rows: { source: { push: true, key: id } }
";

/// Times the console's first drawing of a graph of 500 nodes.
pub(super) fn drawing(bench: &Bench) -> Result<Vec<Figure>> {
    let folder = workspace::root().join("crates/server");
    process::run(
        Command::new("npm")
            .args(["ci", "--silent"])
            .current_dir(&folder),
    )?;

    let mut node = Command::new("node");
    node.arg("browser/draw.bench.js")
        .env("PLIMSOLL", &bench.plimsoll)
        .current_dir(folder)
        .stderr(Stdio::inherit());
    let output = process::capture(&mut node)?;
    let milliseconds: f64 = output.parse().context("the graph was not drawn")?;

    let text = format!("500 nodes are drawn in {milliseconds:.0} ms (under 1,000)");
    Ok(vec![Figure::new(text, milliseconds < 1000.0)])
}

/// Times pages of the violations of a check that every row fails.
pub(super) fn paging(bench: &Bench) -> Result<Vec<Figure>> {
    let row_count = bench.args.instances;
    let project = ScratchProject::new(&bench.plimsoll, &[FILE_PROJECT, FAILING_CHECK].concat())?;
    let rows: String = (0..row_count)
        .map(|n| format!("k{n},{}\n", n + 1))
        .collect();
    project.write("in.csv", format!("id,n\n{rows}"))?;
    project.json("run")?;

    let api = Api::start(&project)?;
    let check = api.get("quality")?;
    ensure!(
        check["last_success"]["failing_rows"] == row_count,
        "not every row fails"
    );

    let cases = [
        ("pages of 100", "", 100),
        ("pages of 1,000", "limit=1000", 1000),
        ("pages of a search that finds nothing", "search=zzz", 0),
    ];
    let mut figures = Vec::new();
    for (description, query, page_size) in cases {
        let slowest = slowest_page_ms(&api, query, page_size)?;
        let text = format!("the slowest of nine {description} takes {slowest:.1} ms (under 100)");
        figures.push(Figure::new(text, slowest < 100.0));
    }
    Ok(figures)
}

/// Fetches nine pages that are spread over the keys.
fn slowest_page_ms(api: &Api, query: &str, page_size: usize) -> Result<f64> {
    let mut slowest = Duration::ZERO;
    for digit in 1..=9 {
        let start = Instant::now();
        let page = api.get(&format!("quality/violations?{query}&cursor=0:k{digit}"))?;
        slowest = slowest.max(start.elapsed());
        let is_right = items(&page["results"]).len() == page_size && page["next"].is_string();
        ensure!(is_right, "a page is wrong");
    }
    Ok(slowest.as_secs_f64() * 1000.0)
}

/// Times the same rows from a file and as pushes, until all are in the dataset.
pub(super) fn pushing(bench: &Bench) -> Result<Vec<Figure>> {
    let row_count = bench.args.instances;
    let orders: Vec<Order> = (0..row_count).map(Order::new).collect();
    let csv_rows: String = orders.iter().map(Order::csv_line).collect();
    let bodies: Vec<String> = orders.chunks(ROWS_PER_PUSH).map(json_array).collect();

    let mut file_seconds = Vec::new();
    let mut push_seconds = Vec::new();
    for _ in 0..3 {
        let project = ScratchProject::new(&bench.plimsoll, FILE_PROJECT)?;
        project.write("in.csv", format!("id,customer,total,due,paid\n{csv_rows}"))?;
        let (run, _) = measure_run(&project)?;
        file_seconds.push(run.seconds);
        push_seconds.push(time_pushes(bench, bodies.clone(), row_count)?);
    }

    let file_rate = row_count as f64 / median(file_seconds);
    let push_rate = row_count as f64 / median(push_seconds);
    let share = push_rate / file_rate;
    let text = format!(
        "{push_rate:.0} rows a second against {file_rate:.0} from CSV, \
         which is {share:.2} (at least 0.5)"
    );
    Ok(vec![Figure::new(text, share >= 0.5)])
}

fn time_pushes(bench: &Bench, bodies: Vec<String>, row_count: u64) -> Result<f64> {
    let project = ScratchProject::new(&bench.plimsoll, PUSH_PROJECT)?;
    let api = Api::start(&project)?;

    let start = Instant::now();
    for (index, body) in bodies.into_iter().enumerate() {
        let request = api.client.post(format!("{}/rows/entities", api.nodes_url));
        send(request.header("idempotency-key", index).body(body))?;
    }
    while api.get("rows")?["rows"] != row_count {
        ensure!(
            start.elapsed() < Duration::from_secs(600),
            "the pushes were not loaded"
        );
        sleep(Duration::from_millis(20));
    }
    Ok(start.elapsed().as_secs_f64())
}

/// A generated row, which can be written as CSV or as JSON.
struct Order {
    id: String,
    customer: String,
    total: String,
    due: String,
    paid: bool,
}

impl Order {
    fn new(number: u64) -> Self {
        Self {
            id: format!("order-{number:07}"),
            customer: format!("customer-{}", number % 50_000),
            total: format!("{}.25", number * 7919 % 100_000),
            due: format!("2026-03-{:02}", number % 28 + 1),
            paid: number.is_multiple_of(3),
        }
    }

    fn csv_line(&self) -> String {
        format!(
            "{},{},{},{},{}\n",
            self.id, self.customer, self.total, self.due, self.paid
        )
    }

    fn json_object(&self) -> String {
        format!(
            r#"{{"id":"{}","customer":"{}","total":{},"due":"{}","paid":{}}}"#,
            self.id, self.customer, self.total, self.due, self.paid
        )
    }
}

fn json_array(orders: &[Order]) -> String {
    let objects: Vec<String> = orders.iter().map(Order::json_object).collect();
    format!("[{}]", objects.join(","))
}

/// A running `plimsoll serve`, with a client for its API.
struct Api {
    _process: Running,
    nodes_url: String,
    client: Client,
}

impl Api {
    fn start(project: &ScratchProject) -> Result<Self> {
        // It fails only if a provider has been installed already.
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let mut serve = project.command("serve --listen 0");
        let mut process = Running(serve.stderr(Stdio::piped()).spawn()?);
        let stderr = process.0.stderr.take().context("no log")?;
        let mut log = BufReader::new(stderr).lines().map_while(Result::ok);
        let url = log
            .find_map(|line| Some(line.split_once("console is at ")?.1.to_owned()))
            .context("the server did not start")?;
        // The server would block once the pipe was full.
        std::thread::spawn(|| log.count());

        Ok(Self {
            _process: process,
            nodes_url: format!("{url}/api/v1/accounts/t/nodes"),
            client: Client::builder().no_proxy().build()?,
        })
    }

    fn get(&self, path: &str) -> Result<Value> {
        send(self.client.get(format!("{}/{path}", self.nodes_url)))
    }
}

fn send(request: RequestBuilder) -> Result<Value> {
    let body = request.send()?.error_for_status()?.bytes()?;
    Ok(serde_json::from_slice(&body)?)
}

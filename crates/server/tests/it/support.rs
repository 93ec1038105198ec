//! What the tests share: a project in a scratch folder, and a server for it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread::{self, JoinHandle};

use plimsoll_contract::{Clock, Timestamp};
use plimsoll_handler::Registry;
use plimsoll_runtime::{LiveProject, Runner};
use plimsoll_server::{Account, Api};
use plimsoll_store::Store;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

/// The time at which the clock of every project starts.
pub(crate) const START: &str = "2026-03-10T12:00:00Z";

const SHOP: &str = "
name: shop
nodes:
  orders:
    source: { file: orders.csv, key: id }
    partition: { by: day, column: day }
  events:
    source: { push: true, key: id, columns: { n: integer, later: date } }
  quality:
    check: { dataset: orders, checks: [{ column: total, min: 0 }, required: note] }
  daily:
    model: { key: id, sql: SELECT id FROM orders }
    partition: { by: day }
    inputs: { orders: { gate: { check: quality, on_failure: quarantine } } }
  export:
    destination: { dataset: orders, file: out/orders.csv }
";

/// The orders of [`TestProject::shop`]. The first and the last break both rules of its check.
pub(crate) const ORDERS: &str = "\
id,day,total,note
=a,2026-03-01,-1,
b,2026-03-02,5,x
c,2026-03-03,-2,
";

/// A project in a scratch folder, with a clock that only the test moves.
pub(crate) struct TestProject {
    pub(crate) folder: TempDir,
    pub(crate) live: Arc<LiveProject>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    unix_seconds: Arc<AtomicI64>,
}

impl TestProject {
    /// Writes the project file and `files`, each a name and its text, and loads the project.
    pub(crate) fn new(project_file: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("plimsoll.yaml"), project_file).unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }

        let mut registry = Registry::new();
        plimsoll_connectors::register(&mut registry);
        plimsoll_quality::register(&mut registry);
        plimsoll_sql::register(&mut registry);
        plimsoll_server::register(&mut registry);
        let live = Arc::new(LiveProject::load(folder.path(), registry).unwrap());

        let start: Timestamp = START.parse().unwrap();
        let unix_seconds = Arc::new(AtomicI64::new(start.as_second()));
        let seconds = Arc::clone(&unix_seconds);
        let clock: Arc<dyn Clock> =
            Arc::new(move || Timestamp::from_second(seconds.load(Ordering::SeqCst)).unwrap());

        Self {
            store: live.current().open_store(Arc::clone(&clock)).unwrap(),
            folder,
            live,
            clock,
            unix_seconds,
        }
    }

    /// Creates a project as [`new`](Self::new) does, and runs it once.
    pub(crate) fn after_run(project_file: &str, files: &[(&str, &str)]) -> Self {
        let project = Self::new(project_file, files);
        project.run();
        project
    }

    /// Creates the project that most tests use, and runs it once.
    pub(crate) fn shop() -> Self {
        Self::after_run(SHOP, &[("orders.csv", ORDERS)])
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.folder.path().join(name), text).unwrap();
        self
    }

    pub(crate) fn advance_clock(&self, seconds: i64) -> &Self {
        self.unix_seconds.fetch_add(seconds, Ordering::SeqCst);
        self
    }

    pub(crate) fn runner(&self) -> Runner {
        let store = Arc::clone(&self.store);
        Runner::new(self.live.current(), store, Arc::clone(&self.clock))
    }

    pub(crate) fn run(&self) -> &Self {
        runtime().block_on(self.runner().run()).unwrap();
        self
    }

    pub(crate) fn account(&self) -> Arc<Account> {
        Arc::new(Account::new(
            Arc::clone(&self.live),
            Arc::clone(&self.store),
            Arc::clone(&self.clock),
        ))
    }
}

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(64 << 20)
        .build()
        .unwrap()
}

/// Runs a future on a separate thread, until this is dropped.
pub(crate) struct Background {
    /// Dropping the sender stops the future.
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    pub(crate) fn start(work: impl Future + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel();
        let work_until_stopped = async {
            tokio::select! {
                _ = work => {}
                _ = stopped => {}
            }
        };
        Self {
            stop: Some(stop),
            thread: Some(thread::spawn(|| runtime().block_on(work_until_stopped))),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            // A panic has been printed already, and a second one here could abort the tests.
            let _ = thread.join();
        }
    }
}

/// The API on a free loopback port, with a client for it.
pub(crate) struct TestServer {
    pub(crate) url: String,
    client: Client,
    _running: Background,
}

impl TestServer {
    pub(crate) fn start(projects: &[&TestProject]) -> Self {
        plimsoll_net::install_tls_provider();
        let accounts = projects.iter().map(|project| project.account()).collect();
        let api = Api::bind(accounts, "127.0.0.1:0".parse().unwrap()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([]);
        Self {
            url: format!("http://{}", api.address()),
            client: client.build().unwrap(),
            _running: Background::start(api.run()),
        }
    }

    /// Builds a request. `line` is a method and a path, which is under the account `shop` unless
    /// it starts with `/`.
    pub(crate) fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let url = if path.starts_with('/') {
            format!("{}{path}", self.url)
        } else {
            format!("{}/api/v1/accounts/shop/{path}", self.url)
        };
        self.client.request(method.parse().unwrap(), url)
    }

    #[track_caller]
    pub(crate) fn send(&self, line: &str, body: &str) -> Reply {
        send(self.request(line).body(body.to_owned()))
    }

    /// Sends a request that must succeed, and returns the body of the reply.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> Value {
        let reply = send(self.request(line));
        assert_eq!(reply.status, 200, "{line}: {}", reply.body);
        reply.body
    }

    /// Returns what the graph says about one node.
    pub(crate) fn node_summary(&self, name: &str) -> Value {
        let graph = self.ok("GET graph");
        let mut nodes = graph["nodes"].as_array().unwrap().iter();
        nodes.find(|node| node["node"] == name).unwrap().clone()
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    /// A body that is not JSON becomes a string.
    pub(crate) body: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn assert_error(&self, status: u16, phrase: &str) {
        assert_eq!(self.status, status, "expected `{phrase}`: {}", self.body);
        let message = self.body["error"]["message"].as_str().unwrap();
        assert!(message.contains(phrase), "expected `{phrase}`: {message}");
    }
}

/// Sends a request. It checks that the reply has the security headers, and that an error has the
/// standard form.
#[track_caller]
pub(crate) fn send(request: RequestBuilder) -> Reply {
    let response = request.send().unwrap();
    let headers = response.headers();
    assert!(!headers.contains_key("access-control-allow-origin"));
    assert!(headers.contains_key("content-security-policy"));

    let status = response.status().as_u16();
    let text = response.text().unwrap();
    let body = serde_json::from_str(&text).unwrap_or(Value::from(text));
    if status != 200 {
        assert_eq!(body["error"]["code"], status, "{body}");
        assert!(body["error"]["message"].is_string(), "{body}");
    }
    Reply { status, body }
}

/// Returns one field of each item in a list, as text.
pub(crate) fn pluck(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    let texts = items.map(|item| match &item[field] {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    texts.collect()
}

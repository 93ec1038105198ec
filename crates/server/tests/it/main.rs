//! The API and notifications, over real sockets.
#![cfg(test)]

mod access;
mod notifications;
mod pushes;
mod reports;
mod routes;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use plimsoll_contract::{Clock, Timestamp};
use plimsoll_runtime::{LiveProject, Registry, Runner};
use plimsoll_server::{Account, Api};
use plimsoll_store::Store;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const START: &str = "2026-03-10T12:00:00Z";

/// A project in a scratch folder, with a clock that only the test moves.
struct Site {
    folder: tempfile::TempDir,
    project: Arc<LiveProject>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    seconds: Arc<AtomicI64>,
}

fn runtime() -> Runtime {
    Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(64 << 20)
        .build()
        .unwrap()
}

impl Site {
    /// `nodes` has each on a line of its own.
    fn new(header: &str, nodes: &str, files: &[(&str, &str)]) -> Self {
        let (folder, mut registry) = (tempfile::tempdir().unwrap(), Registry::new());
        let text = format!(
            "{header}\nnodes:\n{}",
            String::from_iter(nodes.lines().map(|line| format!("  {}\n", line.trim())))
        );
        files
            .iter()
            .chain([&("plimsoll.yaml", text.as_str())])
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        [
            plimsoll_connectors::register,
            plimsoll_quality::register,
            plimsoll_sql::register,
            plimsoll_server::register,
        ]
        .iter()
        .for_each(|register| register(&mut registry));
        let (project, seconds) = (
            Arc::new(LiveProject::load(folder.path(), registry).unwrap()),
            Arc::new(AtomicI64::new(
                START.parse::<Timestamp>().unwrap().as_second(),
            )),
        );
        let own = Arc::clone(&seconds);
        let clock: Arc<dyn Clock> =
            Arc::new(move || Timestamp::from_second(own.load(Ordering::SeqCst)).unwrap());
        Self {
            store: project.current().open_store(Arc::clone(&clock)).unwrap(),
            folder,
            project,
            clock,
            seconds,
        }
    }

    fn shop(name: &str) -> Self {
        let nodes = "orders: { source: { file: orders.csv, key: id }, partition: { by: day, column: day } }
            events: { source: { push: true, key: id, columns: { n: integer, later: date } } }
            quality: { check: { dataset: orders, checks: [{ column: total, min: 0 }, required: note] } }
            daily: { model: { key: id, sql: SELECT id FROM orders }, partition: { by: day }, inputs: { orders: { gate: { check: quality, on_failure: quarantine } } } }
            export: { destination: { dataset: orders, file: out/orders.csv } }";
        Self::new(
            &format!("name: {name}"),
            nodes,
            &[(
                "orders.csv",
                "id,day,total,note\n=a,2026-03-01,-1,\nb,2026-03-02,5,x\nc,2026-03-03,-2,\n",
            )],
        )
        .ran()
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        std::fs::write(self.folder.path().join(name), text)
            .map(|()| self)
            .unwrap()
    }

    fn wait(&self, seconds: i64) -> &Self {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
        self
    }

    fn run(&self) -> &Self {
        runtime()
            .block_on(
                Runner::new(
                    self.project.current(),
                    Arc::clone(&self.store),
                    Arc::clone(&self.clock),
                )
                .run(),
            )
            .map(|_| self)
            .unwrap()
    }

    fn ran(self) -> Self {
        self.run();
        self
    }

    fn account(&self) -> Arc<Account> {
        Arc::new(Account::new(
            Arc::clone(&self.project),
            Arc::clone(&self.store),
            Arc::clone(&self.clock),
        ))
    }
}

/// Work on a thread of its own, until this is dropped.
struct Background(
    Option<(
        tokio::sync::oneshot::Sender<()>,
        std::thread::JoinHandle<()>,
    )>,
);

impl Background {
    fn start(work: impl Future + Send + 'static) -> Self {
        let (stop, stopped) = tokio::sync::oneshot::channel();
        Self(Some((
            stop,
            std::thread::spawn(|| {
                runtime().block_on(async {
                    tokio::select! { _ = work => {}, _ = stopped => {} }
                })
            }),
        )))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            drop(thread.join());
        }
    }
}

struct Served {
    url: String,
    client: Client,
    _running: Background,
}

impl Served {
    fn new(sites: &[&Site]) -> Self {
        plimsoll_net::install_tls_provider();
        let api = Api::bind(
            sites.iter().map(|site| site.account()).collect(),
            "127.0.0.1:0".parse().unwrap(),
        )
        .unwrap();
        Self {
            url: format!("http://{}", api.address()),
            client: Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            _running: Background::start(api.run()),
        }
    }

    /// `line` is a method and a path, which is under the account `shop` unless it starts with `/`.
    fn to(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let root = if path.starts_with('/') {
            ""
        } else {
            "/api/v1/accounts/shop/"
        };
        self.client
            .request(method.parse().unwrap(), format!("{}{root}{path}", self.url))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Value {
        let (status, body) = answer(self.to(line));
        assert_eq!(status, 200, "{line}: {body}");
        body
    }
}

/// It holds every error to the one form.
#[track_caller]
fn answer(request: RequestBuilder) -> (u16, Value) {
    let reply = request.send().unwrap();
    assert!(
        !reply.headers().contains_key("access-control-allow-origin")
            && reply.headers().contains_key("content-security-policy")
    );
    let (status, text) = (reply.status().as_u16(), reply.text().unwrap());
    let body = serde_json::from_str(&text).unwrap_or(Value::from(text));
    assert!(
        status == 200 || body["error"]["code"] == status && body["error"]["message"].is_string(),
        "{body}"
    );
    (status, body)
}

/// One field of each item, as text.
fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| {
            item[field]
                .as_str()
                .map_or_else(|| item[field].to_string(), String::from)
        })
        .collect()
}

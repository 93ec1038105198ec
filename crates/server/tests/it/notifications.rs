//! Notifications, against real SMTP and HTTP servers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use plimsoll_server::notify;
use serde_json::Value;

use crate::{Background, Served, Site, each};

type Inbox = Arc<Mutex<Vec<String>>>;

/// Returns its port. Each message is all that the client said.
fn mail_server(inbox: Inbox) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut said, mut is_data) = (String::new(), false);
            write!(stream, "220 test\r\n").unwrap();
            for line in BufReader::new(stream.try_clone().unwrap())
                .lines()
                .map_while(Result::ok)
            {
                said += &format!("{line}\n");
                let reply = match line.split(' ').next().unwrap() {
                    "." if std::mem::take(&mut is_data) => {
                        (
                            inbox.lock().unwrap().push(said.replace("=\n", "")),
                            "250 taken",
                        )
                            .1
                    }
                    _ if is_data => continue,
                    "EHLO" => "250-test\r\n250 AUTH PLAIN",
                    "AUTH" => "235 welcome",
                    "DATA" => (is_data = true, "354 go on").1,
                    _ => "250 fine",
                };
                drop(write!(stream, "{reply}\r\n"));
            }
        }
    });
    port
}

struct World {
    site: Site,
    served: Served,
    mail: Inbox,
    slack: Inbox,
    /// What the HTTP server answers Slack's messages with.
    status: Arc<AtomicU16>,
}

impl World {
    fn new(nodes: &str, files: &[(&str, &str)]) -> Self {
        let (mail, slack, status) = (
            Inbox::default(),
            Inbox::default(),
            Arc::new(AtomicU16::new(200)),
        );
        let (http, inbox, own) = (
            tiny_http::Server::http("127.0.0.1:0").unwrap(),
            Arc::clone(&slack),
            Arc::clone(&status),
        );
        let url = format!("http://{}", http.server_addr());
        std::thread::spawn(move || {
            for mut request in http.incoming_requests() {
                let status = if request.url() == "/hook-secret" {
                    own.load(Ordering::SeqCst)
                } else {
                    401
                };
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                inbox.lock().unwrap().extend(
                    body["text"]
                        .as_str()
                        .filter(|_| status == 200 && body["mrkdwn"] == false)
                        .map(String::from),
                );
                drop(request.respond(tiny_http::Response::empty(status)));
            }
        });
        let header = format!(
            "name: shop\nnotifications:
  console_url: https://console.example.org/
  daily_summary: '07:30'
  timezone: Europe/Oslo
  email: [{{ server: 'smtp://ana@127.0.0.1:{}', password: pw, from: p@example.org, to: [a@example.org, b@example.org], on: [node_unhealthy, daily_summary] }}]
  slack: [{{ webhook: '{url}/hook-secret' }}]",
            mail_server(Arc::clone(&mail))
        );
        let site = Site::new(&header, &nodes.replace("URL", &url), files).ran();
        Self {
            served: Served::new(&[&site]),
            site,
            mail,
            slack,
            status,
        }
    }

    /// Has two new notifiers run until something holds.
    #[track_caller]
    fn until(&self, holds: impl Fn() -> bool) {
        let _running = [(); 2].map(|()| Background::start(notify(self.site.account())));
        assert!(
            (0..600).any(|_| (std::thread::sleep(Duration::from_millis(50)), holds()).1),
            "{}",
            self.served.ok("GET notifications")
        );
    }

    /// The first line of each message, once there are so many.
    #[track_caller]
    fn told(&self, count: usize) -> Vec<String> {
        self.until(|| {
            self.slack.lock().unwrap().len() >= count
                && self
                    .site
                    .store
                    .documents("outbox", "", 1)
                    .unwrap()
                    .is_empty()
        });
        self.slack
            .lock()
            .unwrap()
            .drain(..)
            .map(|text| text.lines().next().unwrap().replace("[shop] ", ""))
            .collect()
    }
}

const CHAIN: &str = "rows: { source: { file: in.csv, key: id } }
    quality: { check: { dataset: rows, checks: [required: n] } }
    export: { destination: { dataset: rows, file: out.csv }, inputs: { rows: { gate: { check: quality, on_failure: block } } } }";

#[test]
fn each_incident_is_told_once_at_its_root_through_restarts() {
    let world = World::new(CHAIN, &[("in.csv", "<!channel>,n\n1,1\n")]);
    world.until(|| !world.slack.lock().unwrap().is_empty());
    let text = world.slack.lock().unwrap()[0].clone();
    assert!(
        text.contains("`&lt;!channel&gt;`")
            && text.ends_with(
                "It holds up quality, export.\n\nhttps://console.example.org/#/shop/jobs/1"
            ),
        "{text}"
    );
    assert_eq!(world.told(1), ["rows is unhealthy"]);
    let mail = world.mail.lock().unwrap().remove(0);
    for part in [
        "AUTH PLAIN AGFuYQBwdw",
        "RCPT TO:<b@example.org>",
        "Subject: [shop] rows is unhealthy",
        "Content-Type: text/plain",
        "`<!channel>`",
    ] {
        assert!(mail.contains(part), "{part}: {mail}");
    }
    world.site.run().write("in.csv", "id,n\n1,\n2,2\n").run();
    assert_eq!(
        world.told(2),
        ["rows has recovered", "The check quality is failing"]
    );
    world
        .site
        .write("in.csv", "id,n\n1,\n2,\n")
        .run()
        .wait(18 * 3600 + 1800);
    assert_eq!(world.told(1), ["Daily summary: 2 of 3 nodes with issues"]);
    world.site.write("in.csv", "id,n\n1,1\n2,2\n").run();
    assert_eq!(world.told(1), ["quality passes again"]);
    assert_eq!(
        each(
            &world.served.ok("GET notifications")["notifications"],
            "kind"
        ),
        [
            "node_recovered",
            "daily_summary",
            "check_failing",
            "node_recovered",
            "node_unhealthy"
        ]
    );
    assert_eq!(world.mail.lock().unwrap().len(), 1);
}

#[test]
fn a_failed_delivery_shows_fails_no_job_and_is_made_later_in_order() {
    let nodes = "api: { source: { http: { url: 'URL/rows' }, key: id } }
        rows: { source: { file: in.csv, key: id } }
        export: { destination: { dataset: rows, file: in.csv/out.csv } }";
    let world = World::new(nodes, &[("in.csv", "id\n1\n")]);
    world.status.store(500, Ordering::SeqCst);
    world.until(|| {
        each(
            &world.served.ok("GET notifications")["undelivered"],
            "error",
        ) == ["Slack answered 500 Internal Server Error"]
    });
    assert!(
        !world
            .served
            .ok("GET notifications")
            .to_string()
            .contains("hook-secret")
    );
    assert!(
        world
            .site
            .write("in.csv", "id\n1\n2\n")
            .run()
            .store
            .node("rows")
            .unwrap()
            .last
            .unwrap()
            .status
            .is_success()
    );
    world.status.store(200, Ordering::SeqCst);
    world.site.wait(5);
    assert_eq!(
        world.told(2),
        [
            "The credentials of api have expired",
            "The destination export is failing"
        ]
    );
}

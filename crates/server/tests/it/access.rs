//! Tokens, requests from other sites, and limits.

use std::fs;
use std::io::Cursor;

use plimsoll_operations::tokens::{self, Access};
use plimsoll_server::Api;
use reqwest::blocking::Body;
use serde_json::{Value, json};

use crate::support::{Reply, TestProject, TestServer, pluck, send};

fn create_token(project: &TestProject, name: &str, access: Access) -> String {
    tokens::create(&*project.store, name, access, project.clock.now()).unwrap()
}

/// A valid request for one route of the OpenAPI document.
struct Example {
    /// The method and the path.
    line: String,
    body: String,
    /// What the document says about the route.
    operation: Value,
}

impl Example {
    fn new(path: &str, method: &str, operation: &Value) -> Self {
        let last_segment = path.rsplit('/').next().unwrap();
        let node = match last_segment {
            "entities" => "events",
            "backfill" | "partitions" => "daily",
            "pause" | "resume" => "export",
            "ready" => "orders",
            _ => "quality",
        };
        let query = match last_segment {
            "ready" => "?through=2026-01-01T00:00Z",
            "lineage" => "?id=r",
            _ => "",
        };

        let source = json!({ "space": "s", "externalId": "C" });
        let body = match last_segment {
            "entities" => json!([{ "id": 1 }]),
            "backfill" => json!({ "from": "2026-03-01", "to": "2026-03-02" }),
            "records" | "upsert" => json!({
                "items": [{
                    "space": "s",
                    "externalId": "r",
                    "sources": [{ "source": source, "properties": {} }],
                }],
            }),
            "sync" | "filter" if path.contains("streams") => json!({
                "sources": [{ "source": source }],
                "initializeCursor": "1d-ago",
                "lastUpdatedTime": { "gte": 0 },
            }),
            _ => json!({}),
        };

        let path = path
            .replace("{account}", "shop")
            .replace("{node}", node)
            .replace("{job}", "1")
            .replace("{stream}", "s");
        Self {
            line: format!("{} {path}{query}", method.to_uppercase()),
            body: if method == "get" {
                String::new()
            } else {
                body.to_string()
            },
            operation: operation.clone(),
        }
    }

    fn send(&self, server: &TestServer, token: Option<&str>) -> Reply {
        let mut request = server.request(&self.line).body(self.body.clone());
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        send(request)
    }

    /// Returns the statuses for no token, an unknown one, another account's, and a read-only one.
    fn statuses_for_weaker_tokens(&self) -> [u16; 4] {
        let line = self.line.as_str();
        if ["GET /healthz", "GET /openapi.json"].contains(&line) {
            return [200; 4];
        }
        let only_reads = line.starts_with("GET")
            || line.ends_with("records/sync")
            || line.ends_with("records/filter");
        let for_other_account = if line.contains("/shop/") { 403 } else { 200 };
        let for_read_only = if only_reads { 200 } else { 403 };
        [401, 401, for_other_account, for_read_only]
    }

    fn assert_reply_is_as_documented(&self, reply: &Reply, document: &Value) {
        let response = if reply.status == 200 {
            "200"
        } else {
            "default"
        };
        let content = &self.operation["responses"][response]["content"];
        let media_type = content.as_object().unwrap().values().next().unwrap();
        let schema = json!({
            "allOf": [media_type["schema"]],
            "components": document["components"],
        });

        let mut compiler = boon::Compiler::new();
        let mut schemas = boon::Schemas::new();
        compiler.add_resource("urn:t", schema).unwrap();
        let id = compiler.compile("urn:t", &mut schemas).unwrap();
        if let Err(error) = schemas.validate(&reply.body, id) {
            panic!("{}: {error:#}", self.line);
        }
    }
}

fn example_for_every_route(document: &Value) -> Vec<Example> {
    let mut examples = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            examples.push(Example::new(path, method, operation));
        }
    }
    // The upsert comes first, because it writes the record that other routes read.
    examples.sort_by_key(|example| !example.line.ends_with("upsert"));
    examples
}

#[test]
fn every_route_turns_away_all_but_the_right_token_and_answers_as_documented() {
    let shop = TestProject::shop();
    let other = TestProject::new(
        "name: other\nnodes: { a: { command: { run: 'true' } } }",
        &[],
    );
    let operator_token = create_token(&shop, "a", Access::Operator);
    let read_only_token = create_token(&shop, "b", Access::ReadOnly);
    let foreign_token = create_token(&other, "a", Access::Operator);

    let server = TestServer::start(&[&shop, &other]);
    let document = server.ok("GET /openapi.json");
    let examples = example_for_every_route(&document);
    assert!(examples.len() >= 30);

    for example in examples {
        let line = &example.line;
        // A new second resets the limit on wrong tokens.
        shop.advance_clock(1);
        let revision = shop.store.revision().unwrap();

        let anonymous = example.send(&server, None);
        let unknown = example.send(&server, Some("plm_0"));
        let foreign = example.send(&server, Some(&foreign_token));
        let read_only = example.send(&server, Some(&read_only_token));
        assert_eq!(
            [
                anonymous.status,
                unknown.status,
                foreign.status,
                read_only.status
            ],
            example.statuses_for_weaker_tokens(),
            "{line}"
        );
        assert!(!foreign.body.to_string().contains("shop"), "{line}");
        assert_eq!(shop.store.revision().unwrap(), revision, "{line}");

        let reply = example.send(&server, Some(&operator_token));
        let expected_status = match line.rsplit('/').next() {
            Some("cancel" | "confirm") => 409,
            Some("invoke") => 400,
            _ => 200,
        };
        assert_eq!(reply.status, expected_status, "{line}: {}", reply.body);
        example.assert_reply_is_as_documented(&reply, &document);
    }
}

#[test]
fn a_token_locks_a_running_server_for_good_and_only_its_hash_is_stored() {
    let shop = TestProject::shop();
    let exposed = Api::bind(vec![shop.account()], "0.0.0.0:0".parse().unwrap());
    let error = exposed.err().unwrap();
    assert!(error.to_string().contains("plimsoll token create"));

    let server = TestServer::start(&[&shop]);
    let accounts = server.ok("GET /api/v1/accounts");
    assert_eq!(pluck(&accounts["accounts"], "access"), ["operator"]);

    let secret = create_token(&shop, "ana", Access::ReadOnly);
    let status_without_token = || send(server.request("GET graph")).status;
    let status_with_token = || send(server.request("GET graph").bearer_auth(&secret)).status;
    assert_eq!(status_without_token(), 401);
    assert_eq!(status_with_token(), 200);

    let random_part = secret.strip_prefix("plm_").unwrap();
    for entry in fs::read_dir(shop.folder.path().join(".plimsoll")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let bytes = fs::read(path).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(random_part));
        }
    }

    assert!(tokens::create(&*shop.store, "ana", Access::Operator, shop.clock.now()).is_err());
    tokens::revoke(&*shop.store, "ana").unwrap();
    assert_eq!(status_without_token(), 401);
    assert_eq!(status_with_token(), 401);
}

#[test]
fn the_pages_of_other_sites_can_neither_read_nor_act() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    for (name, value) in [
        ("origin", "https://example.org"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "localhost.example.org"),
    ] {
        for line in ["GET graph", "GET /metrics", "POST nodes/orders/pause"] {
            let reply = send(server.request(line).header(name, value));
            assert_eq!(reply.status, 403, "{name}: {value}");
        }
    }
    assert!(!shop.store.node("orders").unwrap().agenda.paused);

    let pause = server.request("POST nodes/orders/pause");
    assert_eq!(send(pause.header("origin", &server.url)).status, 200);
}

#[test]
fn an_invalid_request_is_refused_with_the_reason() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    for (line, status, phrase) in [
        ("GET jobs?limit=1001", 400, "from 1 to 1000"),
        ("GET jobs?stats=failed", 400, "unknown field `stats`"),
        ("GET jobs?status=broken", 400, "`broken`"),
        ("GET jobs/x", 400, "not a job id"),
        ("GET jobs/999", 404, "no job 999"),
        ("GET nodes/order", 404, "`orders`"),
        ("GET nodes/%FF", 400, "UTF-8"),
        ("GET nodes/orders/violations", 404, "no check"),
        ("GET nodes/quality/violations?cursor=x", 400, "cursor"),
        (
            "GET nodes/quality/violations?severity=error",
            400,
            "there is no severity `error`",
        ),
        ("GET nodes/orders/ready?through=today", 400, "`through`"),
        (
            "GET nodes/orders/ready?through=2026-01-01T00:00Z&wait=301",
            400,
            "at most 300",
        ),
        ("DELETE graph", 405, "another method"),
        ("GET nothing", 404, "no such route"),
    ] {
        server.send(line, "").assert_error(status, phrase);
    }

    let range = r#"{"from": "2026-01-01", "to": "2026-01-02"}"#;
    let deep_filter = format!("{{\"filter\": {}", "{\"not\":".repeat(200));
    for (line, body, phrase) in [
        ("POST nodes/daily/backfill", "{", "line 1"),
        ("POST nodes/orders/backfill", range, "cannot load a range"),
        ("POST streams/s/records/sync", &deep_filter, "recursion"),
    ] {
        server.send(line, body).assert_error(400, phrase);
    }
}

#[test]
fn the_size_of_a_body_and_the_rate_of_requests_are_limited() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);

    // The body is a stream, so its length is not declared in advance.
    let large_body = Body::new(Cursor::new(vec![b' '; (1 << 20) + 1]));
    let reply = send(server.request("POST nodes/orders/sync").body(large_body));
    assert_eq!(reply.status, 413);

    shop.advance_clock(1);
    let mut statuses = (0..1001).map(|_| send(server.request("GET /api/v1/accounts")).status);
    assert_eq!(statuses.position(|status| status == 429), Some(1000));
    shop.advance_clock(1);
    server.ok("GET graph");
}

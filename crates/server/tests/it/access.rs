//! Tokens, other sites, and limits.

use plimsoll_operations::tokens::{self, Access};
use plimsoll_server::Api;
use serde_json::{Value, json};

use crate::{Served, Site, answer, each};

fn token(site: &Site, name: &str, access: Access) -> String {
    tokens::create(&*site.store, name, access, site.clock.now()).unwrap()
}

/// A sound request for each route of the document, with its body and what the document says of it.
fn every_route(document: &Value) -> Vec<(String, String, Value)> {
    let source = json!({ "space": "s", "externalId": "C" });
    let of = |path: &str, method: &str, about: &Value| {
        let read = json!({ "sources": [{ "source": source }], "initializeCursor": "1d-ago", "lastUpdatedTime": { "gte": 0 } });
        let (node, query, body) = match path.rsplit('/').next().unwrap() {
            "entities" => ("events", "", json!([{ "id": 1 }])),
            "backfill" => (
                "daily",
                "",
                json!({ "from": "2026-03-01", "to": "2026-03-02" }),
            ),
            "partitions" => ("daily", "", json!({})),
            "pause" | "resume" => ("export", "", json!({})),
            "ready" => ("orders", "?through=2026-01-01T00:00Z", json!({})),
            "lineage" => ("", "?id=r", json!({})),
            "records" | "upsert" => (
                "",
                "",
                json!({ "items": [{ "space": "s", "externalId": "r", "sources": [{ "source": source, "properties": {} }] }] }),
            ),
            "sync" | "filter" if path.contains("streams") => ("", "", read),
            _ => ("quality", "", json!({})),
        };
        let path = path
            .replace("{account}", "shop")
            .replace("{node}", node)
            .replace("{job}", "1")
            .replace("{stream}", "s");
        (
            format!("{} {path}{query}", method.to_uppercase()),
            if method == "get" {
                String::new()
            } else {
                body.to_string()
            },
            about.clone(),
        )
    };
    let paths = document["paths"].as_object().unwrap();
    let mut all = Vec::from_iter(paths.iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .iter()
            .map(|(method, about)| of(path, method, about))
    }));
    all.sort_by_key(|(line, ..)| !line.ends_with("upsert"));
    all
}

#[test]
fn every_route_turns_away_all_but_the_right_token_and_answers_as_documented() {
    let (shop, other) = (
        Site::shop("shop"),
        Site::new("name: other", "own: { command: { run: 'true' } }", &[]),
    );
    let [operator, reader, stranger] = [
        token(&shop, "a", Access::Operator),
        token(&shop, "b", Access::ReadOnly),
        token(&other, "a", Access::Operator),
    ];
    let served = Served::new(&[&shop, &other]);
    let document = served.ok("GET /openapi.json");
    let routes = every_route(&document);
    assert!(routes.len() >= 30);
    for (line, body, about) in routes {
        let ask = |token: Option<&str>| {
            answer(
                token
                    .into_iter()
                    .fold(served.to(&line), |own, token| own.bearer_auth(token))
                    .body(body.clone()),
            )
        };
        let (revision, is_open, is_shared) = (
            shop.wait(1).store.revision().unwrap(),
            ["GET /healthz", "GET /openapi.json"].contains(&line.as_str()),
            !line.contains("/shop/"),
        );
        let only_looks = line.starts_with("GET")
            || line.ends_with("records/sync")
            || line.ends_with("records/filter");
        let [none, unknown, foreign, read_only] =
            [None, Some("plm_0"), Some(&stranger), Some(&reader)].map(ask);
        let expected = if is_open {
            [200; 4]
        } else {
            [
                401,
                401,
                if is_shared { 200 } else { 403 },
                if only_looks { 200 } else { 403 },
            ]
        };
        assert_eq!(
            [none.0, unknown.0, foreign.0, read_only.0],
            expected,
            "{line}"
        );
        assert!(
            !foreign.1.to_string().contains("shop") && shop.store.revision().unwrap() == revision,
            "{line}"
        );

        let (status, reply) = ask(Some(&operator));
        assert_eq!(
            status,
            match line.rsplit('/').next() {
                Some("cancel" | "confirm") => 409,
                Some("invoke") => 400,
                _ => 200,
            },
            "{line}: {reply}"
        );
        let content = about["responses"][if status == 200 { "200" } else { "default" }]["content"]
            .as_object()
            .unwrap();
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.add_resource("urn:t", json!({ "allOf": [content.values().next().unwrap()["schema"]], "components": document["components"] })).unwrap();
        let id = compiler.compile("urn:t", &mut schemas).unwrap();
        assert_eq!(
            schemas
                .validate(&reply, id)
                .map_err(|error| format!("{error:#}")),
            Ok(()),
            "{line}"
        );
    }
}

#[test]
fn a_token_locks_a_running_server_for_good_and_only_its_hash_is_stored() {
    let site = Site::shop("shop");
    let refusal = Api::bind(vec![site.account()], "0.0.0.0:0".parse().unwrap())
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("plimsoll token create"));
    let served = Served::new(&[&site]);
    assert_eq!(
        each(&served.ok("GET /api/v1/accounts")["accounts"], "access"),
        ["operator"]
    );
    let secret = token(&site, "ana", Access::ReadOnly);
    let statuses = || {
        [
            served.to("GET graph"),
            served.to("GET graph").bearer_auth(&secret),
        ]
        .map(|request| answer(request).0)
    };
    assert_eq!(statuses(), [401, 200]);
    for file in std::fs::read_dir(site.folder.path().join(".plimsoll"))
        .unwrap()
        .flatten()
        .filter(|own| own.path().is_file())
    {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(&secret[4..])
        );
    }
    assert!(tokens::create(&*site.store, "ana", Access::Operator, site.clock.now()).is_err());
    tokens::revoke(&*site.store, "ana").unwrap();
    assert_eq!(statuses(), [401, 401]);
}

#[test]
fn the_pages_of_other_sites_can_neither_read_nor_act() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    for header in [
        ("origin", "https://example.org"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "localhost.example.org"),
    ] {
        for line in ["GET graph", "GET /metrics", "POST nodes/orders/pause"] {
            assert_eq!(
                answer(served.to(line).header(header.0, header.1)).0,
                403,
                "{header:?}"
            );
        }
    }
    assert!(!site.store.node("orders").unwrap().agenda.paused);
    assert_eq!(
        answer(
            served
                .to("POST nodes/orders/pause")
                .header("origin", &served.url)
        )
        .0,
        200
    );
}

#[test]
fn what_is_past_a_limit_or_makes_no_sense_is_refused_by_name() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    for (line, body, status, words) in [
        ("GET jobs?limit=1001", "", 400, "from 1 to 1000"),
        ("GET jobs?stats=failed", "", 400, "unknown field `stats`"),
        ("GET jobs?status=broken", "", 400, "`broken`"),
        ("GET jobs/x", "", 400, "no job's id"),
        ("GET jobs/999", "", 404, "no job 999"),
        ("GET nodes/order", "", 404, "`orders`"),
        ("GET nodes/%FF", "", 400, "UTF-8"),
        ("GET nodes/orders/violations", "", 404, "no check"),
        ("GET nodes/quality/violations?cursor=x", "", 400, "cursor"),
        (
            "GET nodes/quality/violations?severity=error",
            "",
            400,
            "there is no severity `error`",
        ),
        ("GET nodes/orders/ready?through=today", "", 400, "`through`"),
        (
            "GET nodes/orders/ready?through=2026-01-01T00:00Z&wait=301",
            "",
            400,
            "at most 300",
        ),
        ("POST nodes/daily/backfill", "{", 400, "line 1"),
        (
            "POST nodes/orders/backfill",
            r#"{"from": "2026-01-01", "to": "2026-01-02"}"#,
            400,
            "cannot load a range",
        ),
        (
            "POST streams/s/records/sync",
            &format!("{{\"filter\": {}", "{\"not\":".repeat(200)),
            400,
            "recursion",
        ),
        ("DELETE graph", "", 405, "another method"),
        ("GET nothing", "", 404, "no such route"),
    ] {
        let (own, reply) = answer(served.to(line).body(body.to_owned()));
        assert!(
            own == status && reply["error"]["message"].as_str().unwrap().contains(words),
            "{line}: {reply}"
        );
    }
    let unsized_body =
        reqwest::blocking::Body::new(std::io::Cursor::new(vec![b' '; (1 << 20) + 1]));
    assert_eq!(
        answer(served.to("POST nodes/orders/sync").body(unsized_body)).0,
        413
    );
    site.wait(1);
    assert_eq!(
        (0..1001).position(|_| answer(served.to("GET /api/v1/accounts")).0 == 429),
        Some(1000)
    );
    assert_eq!((site.wait(1), answer(served.to("GET graph")).0).1, 200);
}

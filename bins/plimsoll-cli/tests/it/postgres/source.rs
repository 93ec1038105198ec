//! A PostgreSQL table as a source: types, keys, TLS and credentials.

use super::Database;
use crate::{assert_has, plimsoll};

#[test]
fn types_map_exactly_in_a_snapshot_and_in_the_stream() {
    let mut db = Database::new(
        "types",
        r#"CREATE DOMAIN amount AS numeric;
           CREATE TYPE mood AS ENUM ('ok');
           CREATE TABLE "All of them" (
               id int8 PRIMARY KEY, n amount, x float8, ok bool, day date, at timestamptz,
               local timestamp, doc jsonb, "a ""b""" text, empty text, code varchar(5),
               span interval, raw bytea, list int[], feel mood, nothing int
           );
           CREATE PUBLICATION "Every thing" FOR ALL TABLES;
           ALTER DATABASE types SET DateStyle = German;
           ALTER DATABASE types SET TimeZone = 'Asia/Tokyo'"#,
        "rows: { source: { \
             postgres: { url: READER, table: '\"All of them\"', publication: Every thing } } }
         export: { destination: { dataset: rows, file: out.jsonl } }",
    );
    let insert = |id| {
        format!(
            r#"INSERT INTO "All of them" VALUES (
                {id}, 12345678901234567890.1230, 0.1::float8 + 0.2, true, '2026-03-01',
                '2026-03-01 12:00:00.000001+02', 'infinity', '{{"a": 1.0}}',
                E'\\N\t\n\\é', '', '007', '1 day 2 hours', '\x00ff', '{{1,2}}', 'ok', NULL
            )"#
        )
    };
    db.sql(&insert(1)).run();
    db.sql(&insert(2)).run();
    let cells = concat!(
        r#""n":12345678901234567890.1230,"x":0.30000000000000004,"ok":true,"day":"2026-03-01","#,
        r#""at":"2026-03-01T10:00:00.000001Z","local":"infinity","doc":{"a":1.0},"#,
        r#""a \"b\"":"\\N\t\n\\é","empty":"","code":"007","span":"P1DT2H","raw":"\\x00ff","#,
        r#""list":"{1,2}","feel":"ok","nothing":null"#,
    );
    let expected = |id| format!(r#"{{"id":{id},{cells}}}"#);
    assert_eq!(
        db.read("out.jsonl"),
        format!("{}\n{}\n", expected(1), expected(2))
    );
    let change_columns = r#"ALTER TABLE "All of them"
        DROP raw, ADD more int DEFAULT 7, ALTER code TYPE int USING code::int"#;
    let warnings = db.sql(change_columns).error();
    for expected in [
        "`raw` has vanished",
        "`more` has appeared",
        "`code` has changed type, from text to integer",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    // The export is held, since it would lose a column.
    assert_eq!(plimsoll(db.path(), "confirm export").status, 0);
    assert_eq!(db.read("out.jsonl").matches(r#""code":7,"#).count(), 2);
}

#[test]
fn a_foreign_key_is_a_reference_that_a_check_can_follow() {
    let mut db = Database::new(
        "refs",
        "CREATE TABLE customers (id int PRIMARY KEY, active bool);
         CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers);
         INSERT INTO customers VALUES (1, true), (2, true);
         INSERT INTO orders VALUES (10, 1), (20, 2)",
        "people: { source: { postgres: { url: READER, table: public.customers }, class: Customer } }
         orders: { source: { postgres: { url: READER }, class: Order } }
         quality: { check: { dataset: orders, shapes: rules.ttl } }",
    );
    let rules = "@prefix : <urn:refs:> . @prefix sh: <http://www.w3.org/ns/shacl#> . \
        [] sh:targetClass :Order ; \
        sh:property [ sh:path (:customer :active) ; sh:hasValue true ] .";
    db.write("rules.ttl", rules).run();
    db.sql("UPDATE customers SET active = false WHERE id = 2")
        .run();
    assert_eq!(
        plimsoll(db.path(), "violations quality --format json").fields("results", &["key"]),
        ["20"]
    );
    assert_has(&db.sql("TRUNCATE orders").error(), "the snapshot is empty");
}

#[test]
fn a_refusal_names_its_cause_and_no_password() {
    let db = Database::new(
        "refusals",
        "CREATE TABLE things (id int);
         CREATE TABLE secret (id int);
         REVOKE ALL ON secret FROM reader",
        "rows: { source: { postgres: { url: READER, table: thing } } }",
    );
    assert_has(
        &db.error(),
        "there is no table `thing`; did you mean `things`?",
    );
    assert_has(
        &db.edit("thing", "secret").error(),
        "GRANT SELECT ON public.secret",
    );
    assert_has(
        &db.edit("table: secret", "table: things").error(),
        "has no primary key",
    );
    db.edit("things }", "things }, key: id").run();
    // The server takes this role only over TLS.
    assert_has(
        &db.edit("sslmode=verify-full", "sslmode=disable").error(),
        "no encryption",
    );
    assert_has(
        &db.edit(
            "sslmode=disable&sslrootcert",
            "sslmode=verify-full&application_name",
        )
        .error(),
        "give the certificate authority's file as `sslrootcert`",
    );
    db.edit("verify-full", "require").run();
    let failed = plimsoll(
        db.edit("table:", "password: wrong-one, table:").path(),
        "run --format json",
    );
    assert_eq!(
        failed.fields("jobs", &["error_kind", "error_code"]),
        ["permanent credentials"]
    );
    assert!(!(failed.out + &failed.err).contains("wrong-one"));
}

#[test]
fn init_takes_keys_and_references_from_the_database_and_writes_no_password() {
    let sql = "CREATE TABLE customers (id int PRIMARY KEY);
        CREATE TABLE orders (id int PRIMARY KEY, buyer int REFERENCES customers, customer_id int);
        CREATE TABLE log (n int);
        INSERT INTO customers VALUES (1), (2);
        INSERT INTO orders VALUES (1, 1, 1), (2, 2, 2), (3, 2, 9);
        INSERT INTO log VALUES (1), (1)";
    let db = Database::new("starter", sql, "");
    let url = super::url("PLIMSOLL_READER_URL", "starter");
    let password = url.split([':', '@']).nth(2).unwrap();

    let init = plimsoll(db.path(), &format!("init {url} --force"));
    assert_has(&init.out, "buyer -> customers, customer_id -> customers");
    assert_has(&init.err, "log: nothing identifies its rows");
    assert!(!(db.read("plimsoll.yaml") + &init.out + &init.err).contains(password));
    let run = crate::command(db.path(), "run")
        .env("PGPASSWORD", password)
        .output()
        .unwrap();
    assert!(run.status.success());
    assert_eq!(
        plimsoll(db.path(), "violations orders_quality --format json")
            .fields("results", &["key", "rule"]),
        ["3 customer_id reference"]
    );
}

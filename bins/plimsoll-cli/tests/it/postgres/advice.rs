//! What a source tells the table's owner to run never fails the application's writes.

use super::Database;
use crate::plimsoll;

const WRITES: &str = "INSERT INTO things (id, code) VALUES (7, 7);
    UPDATE things SET v = 1;
    DELETE FROM things WHERE id = 7";

fn source(name: &'static str, sql: &str) -> Database {
    let nodes = "rows: { source: { \
        postgres: { url: READER, table: things, publication: Ours }, key: code } }";
    let mut db = Database::new(name, sql, nodes);
    db.sql("INSERT INTO things (id, code) VALUES (1, 1)");
    db
}

/// Returns the statements that an error quotes, in order.
fn statements(error: &str) -> Vec<&str> {
    let line = error
        .lines()
        .find(|line| line.contains(" `"))
        .unwrap_or_default();
    let quoted = line.split('`').skip(1).step_by(2);
    quoted
        .filter(|text| text.starts_with("ALTER ") || text.starts_with("CREATE "))
        .collect()
}

#[test]
fn the_advice_keeps_the_table_writable_at_each_step_and_then_the_source_runs() {
    const INDEX: &str = "ALTER TABLE things REPLICA IDENTITY USING INDEX things_code_key";
    const FULL: &str = "ALTER TABLE things REPLICA IDENTITY FULL";
    const CREATE: &str = r#"CREATE PUBLICATION "Ours" FOR TABLE public.things"#;
    let cases: [(_, _, &[_]); 5] = [
        (
            "no_primary_key",
            "CREATE TABLE things (id int, code int NOT NULL UNIQUE, v int)",
            &[INDEX, CREATE],
        ),
        (
            "nullable_key",
            "CREATE TABLE things (id int, code int UNIQUE, v int)",
            &[FULL, CREATE],
        ),
        (
            "generated",
            r#"CREATE TABLE things (id int PRIMARY KEY, code int NOT NULL UNIQUE, v int,
               twice int GENERATED ALWAYS AS (v * 2) STORED);
               CREATE PUBLICATION "Ours" FOR TABLE things"#,
            &[INDEX],
        ),
        (
            "not_a_member",
            r#"CREATE TABLE things (id int, code int NOT NULL UNIQUE, v int);
               CREATE PUBLICATION "Ours""#,
            &[INDEX, r#"ALTER PUBLICATION "Ours" ADD TABLE public.things"#],
        ),
        (
            "partitioned",
            "CREATE TABLE things (id int, code int NOT NULL UNIQUE, v int)
                 PARTITION BY RANGE (code);
             CREATE TABLE rest PARTITION OF things DEFAULT",
            &[
                "ALTER TABLE rest REPLICA IDENTITY USING INDEX rest_code_key",
                INDEX,
                &format!("{CREATE} WITH (publish_via_partition_root = true)"),
            ],
        ),
    ];
    for (name, table, expected) in cases {
        let mut db = source(name, table);
        let error = db.error();
        assert_eq!(statements(&error), expected, "{error}");
        for statement in expected {
            db.sql(statement).sql(WRITES);
        }
        assert_eq!(db.run().fields("jobs", &["written"]), ["1"], "{name}");
        db.sql(WRITES).run();
    }
}

#[test]
fn where_no_identity_is_safe_none_is_advised() {
    const KEYED: &str = "CREATE TABLE things (id int PRIMARY KEY, code int UNIQUE, v int";
    for (name, rest, reason) in [
        (
            "column_list",
            r#"); CREATE PUBLICATION "Ours" FOR TABLE things (id, code)"#,
            "a column list",
        ),
        (
            "their_filter",
            "); CREATE PUBLICATION theirs FOR TABLE things WHERE (id > 0)",
            "a row filter",
        ),
        (
            "their_readers",
            "); CREATE PUBLICATION theirs FOR ALL TABLES",
            "another publication",
        ),
        (
            "computed",
            ", twice int GENERATED ALWAYS AS (v * 2) STORED)",
            "a generated column",
        ),
    ] {
        let db = source(name, &format!("{KEYED}{rest}"));
        let error = plimsoll(db.path(), "run").err;
        assert!(
            error.contains(reason) && error.contains("set `key: [id]`"),
            "{error}"
        );
        assert_eq!(statements(&error), [""; 0]);
    }
}

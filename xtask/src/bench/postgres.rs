//! Times a PostgreSQL source against a CSV file with the same rows.

use std::path::Path;

use anyhow::{Result, ensure};

use super::measure::{Measurement, measure_run, median};
use super::{Bench, Figure};
use crate::json::total;
use crate::project::ScratchProject;
use crate::servers::postgres::Postgres;

/// The file's types are declared, so that it is spared inference, as the table is.
const COLUMNS: &str = "{ id: integer, customer: text, note: text, total: decimal, \
    items: integer, paid: boolean, due: date, placed: timestamp }";

/// Loads the file and the table in turn, three times.
pub(super) fn snapshot(bench: &Bench) -> Result<Vec<Figure>> {
    let server = Postgres::start()?;
    let folder = tempfile::tempdir()?;
    let csv = folder.path().join("orders.csv");
    create_orders(&server, bench.args.instances, &csv)?;

    let file_source = format!("file: '{}', key: id, columns: {COLUMNS}", csv.display());
    let table_source = format!("postgres: {{ url: '{}' }}", server.reader_url());
    let mut file_seconds = Vec::new();
    let mut table_seconds = Vec::new();
    let mut megabytes: f64 = 0.0;
    for _ in 0..3 {
        file_seconds.push(load(bench, &file_source)?.seconds);
        let table_run = load(bench, &table_source)?;
        table_seconds.push(table_run.seconds);
        megabytes = megabytes.max(table_run.megabytes);
    }

    let file = median(file_seconds);
    let table = median(table_seconds);
    let ratio = table / file;
    let text = format!(
        "{table:.2} s against {file:.2} s from CSV, {ratio:.2} times as long (at most 1.5)"
    );
    Ok(vec![
        Figure::new(text, ratio <= 1.5),
        Figure::new(
            format!("{megabytes:.0} MB (at most 512)"),
            megabytes <= 512.0,
        ),
    ])
}

/// Fills the table `orders`, and copies it to a CSV file.
fn create_orders(server: &Postgres, row_count: u64, csv: &Path) -> Result<()> {
    server.sql(&format!(
        "CREATE TABLE orders AS
         SELECT n::int8 AS id,
                'customer-' || n % 50000 AS customer,
                md5(n::text) AS note,
                round(n * 7919::numeric % 100000 / 100, 2) AS total,
                n % 9 AS items,
                n % 3 = 0 AS paid,
                '2025-01-01'::date + n % 365 AS due,
                '2025-01-01'::timestamptz + n * '7 seconds'::interval AS placed
         FROM generate_series(1, {row_count}) n;
         ALTER TABLE orders ADD PRIMARY KEY (id);
         GRANT SELECT ON orders TO reader"
    ))?;
    let query = "SELECT id, customer, note, total, items, paid::text, due, placed FROM orders";
    server.sql(&format!(
        "\\copy ({query}) TO '{}' CSV HEADER",
        csv.display()
    ))?;
    server.sql("VACUUM ANALYZE orders")?;
    Ok(())
}

/// Times the first run of a project whose one source has these options.
fn load(bench: &Bench, options: &str) -> Result<Measurement> {
    let yaml = format!("name: t\nnodes:\n  orders: {{ source: {{ {options} }} }}\n");
    let (run, jobs) = measure_run(&ScratchProject::new(&bench.plimsoll, &yaml)?)?;
    let written = total(&jobs, "orders", "written");
    ensure!(written == bench.args.instances, "not every row was loaded");
    Ok(run)
}

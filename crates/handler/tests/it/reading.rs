//! Reading rows one by one, with cells by name and type.

use plimsoll_handler::{ColumnType, Columns, Date, InputRow, JobError, Outcome, Timestamp};

use crate::support::{READS_ORDERS, project, rows, run, run_to_failure};

#[test]
fn cells_are_read_by_type_and_local_times_are_in_the_nodes_zone() {
    let project = project(READS_ORDERS, |job| {
        let columns = Columns::new()
            .key("id", ColumnType::Text)
            .column("count", ColumnType::Integer)
            .column("price", ColumnType::Float)
            .column("paid", ColumnType::Boolean)
            .column("day", ColumnType::Date)
            .column("time", ColumnType::Timestamp);
        let mut table = job.table_writer(&columns)?;
        for row in job.input("orders")?.rows() {
            let row = row?;
            table
                .row()
                .set("id", row.require::<&str>("id")?)
                .set("count", row.get::<i64>("item_count")?)
                .set("price", row.get::<f64>("price")?)
                .set("paid", row.get::<bool>("paid")?)
                .set("day", row.get::<Date>("day")?)
                .set("time", row.get::<Timestamp>("time")?)
                .write()?;
        }
        table.replace_all()
    });
    let csv = "id,Item Count,price,paid,day,time\n\
               a,3,2.50,TRUE,2026-01-31,2026-01-31 12:00\n\
               b,,,,,\n";
    project.write("orders.csv", csv).unwrap();

    assert_eq!(run(&project).unwrap().read, 2);
    assert_eq!(
        rows(&project),
        [
            "a: count=3 day=2026-01-31 id=a paid=true price=2.5 time=2026-01-31T11:00:00Z",
            "b: id=b",
        ]
    );
}

#[test]
fn rows_go_on_across_pages() {
    let project = project(READS_ORDERS, |job| {
        let mut outcome = Outcome::default();
        for row in job.input("orders")?.rows() {
            outcome.read += row?.require::<u64>("id")?;
        }
        Ok(outcome)
    });
    let lines: String = (1..=5000).map(|id| format!("{id}\n")).collect();
    project.write("orders.csv", format!("id\n{lines}")).unwrap();

    assert_eq!(run(&project).unwrap().read, 5000 * 5001 / 2);
}

/// Returns the error of a job that calls `read` on an order with a bad and a missing cell.
fn error_of(read: fn(&InputRow<'_>) -> Result<i64, JobError>) -> String {
    let project = project(READS_ORDERS, move |job| {
        for row in job.input("orders")?.rows() {
            read(&row?)?;
        }
        Ok(Outcome::default())
    });
    let csv = "id,quantity,discount\no1,many,\n";
    project.write("orders.csv", csv).unwrap();
    run_to_failure(&project)
}

#[test]
fn an_error_names_the_dataset_the_key_the_column_and_the_value() {
    assert_eq!(
        error_of(|row| row.require("quantity")),
        "row `o1` of orders has `many` in the column `quantity`, which is not a whole number of \
         at most 64 bits; correct the row, or hold it back with a check and a gate"
    );
    assert_eq!(
        error_of(|row| row.require("quantty")),
        "row `o1` of orders has no column `quantty`; did you mean `quantity`?"
    );
    assert_eq!(
        error_of(|row| row.require("discount")),
        "row `o1` of orders has no value in the column `discount`; correct the row, or hold it \
         back with a check and a gate"
    );
}

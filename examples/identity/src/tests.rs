//! Tests the handler through whole projects, as any handler's author can.

use std::fs;
use std::path::Path;

use plimsoll::runtime::testing::{Result, TestProject};

use crate::handler::LastId;

const PROJECT: &str = "
name: t
nodes:
  crm: { source: { file: crm.csv, key: id } }
  web: { source: { file: web.csv, key: id } }
  people:
    identity:
      mappings: { crm: { email: mail }, web: { email: login, device: device } }
      ignore: [none]
";

fn run_successfully(project: &TestProject) -> Result<()> {
    assert!(project.run()?.iter().all(|job| job.status.is_success()));
    Ok(())
}

/// Runs the project with these rows in `web.csv`, and returns `RECORD=ID` for each record.
fn ids_after(project: &TestProject, web_rows: &str) -> Result<String> {
    project.write("web.csv", format!("id,login,device\n{web_rows}"))?;
    run_successfully(project)?;

    let people = project.rows("people")?;
    let ids: Vec<_> = people
        .values()
        .map(|row| format!("{}={}", row["record"], row["id"]))
        .collect();
    Ok(ids.join(" "))
}

#[test]
fn records_merge_transitively_and_their_ids_are_stable() -> Result<()> {
    let project = TestProject::new(crate::registry(), PROJECT)?;
    project.write("crm.csv", "id,mail\na,A@x.org\nb,b@x.org\nc,none\n")?;

    // `w` reaches `a` through the device of `v`. An email in another kind's column is no match.
    let first = ids_after(&project, "v,a@x.org,d1\nw,,d1\nx,None,a@x.org\n")?;
    assert_eq!(first, "a=1 b=2 c=3 v=1 w=1 x=4");

    let merged = ids_after(&project, "v,a@x.org,d1\nw,b@x.org,d1\n")?;
    assert_eq!(merged, "a=1 b=1 c=3 v=1 w=1");

    // `a` splits off, and gets neither of the ids that have gone.
    let split = ids_after(&project, "v,b@x.org,d1\nw,b@x.org,d1\n")?;
    assert_eq!(split, "a=5 b=1 c=3 v=1 w=1");
    Ok(())
}

#[test]
fn a_cursor_that_was_stored_as_a_bare_number_is_read() -> Result<()> {
    let cursor = plimsoll::cursor::decode::<LastId>(Some(7.into()))?;
    assert!(matches!(cursor, Some(LastId(7))));
    Ok(())
}

#[test]
fn the_example_project_credits_campaigns_and_finds_an_audience() -> Result<()> {
    let project = TestProject::new(crate::registry(), "")?;
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("project");
    for name in ["plimsoll.yaml", "customers.csv", "visits.csv", "orders.csv"] {
        project.write(name, fs::read(example.join(name))?)?;
    }
    run_successfully(&project)?;

    let output = project.path().join("out");
    assert_eq!(
        fs::read_to_string(output.join("attribution.csv"))?,
        "day,campaign,revenue\n\
         2025-11-03,search,80\n\
         2025-11-04,direct,15.5\n\
         2025-11-04,newsletter,42\n"
    );
    assert_eq!(
        fs::read_to_string(output.join("audience.jsonl"))?,
        "{\"person\":4,\"email\":\"dev@example.org\"}\n"
    );
    Ok(())
}

use plimsoll::runtime::testing::{Result, TestProject};

const PROJECT: &str = "
name: t
nodes:
  crm: { source: { file: crm.csv, key: id } }
  web: { source: { file: web.csv, key: id } }
  people: { identity: { mappings: { crm: { email: mail }, web: { email: login, device: device } }, ignore: [none] } }";

/// Runs on this web data, and returns each record's id.
fn ids(project: &TestProject, web: &str) -> Result<String> {
    assert!(
        project
            .write("web.csv", format!("id,login,device\n{web}"))?
            .run()?
            .iter()
            .all(|job| job.status.is_success())
    );
    Ok(Vec::from_iter(
        project
            .rows("people")?
            .values()
            .map(|row| format!("{}={}", row["record"], row["id"])),
    )
    .join(" "))
}

#[test]
fn records_merge_transitively_and_their_ids_are_stable() -> Result<()> {
    let project = TestProject::new(crate::registry(), PROJECT)?;
    project.write("crm.csv", "id,mail\na,A@x.org\nb,b@x.org\nc,none\n")?;
    assert_eq!(
        ids(&project, "v,a@x.org,d1\nw,,d1\nx,None,a@x.org\n")?,
        "a=1 b=2 c=3 v=1 w=1 x=4"
    );
    assert_eq!(
        ids(&project, "v,a@x.org,d1\nw,b@x.org,d1\n")?,
        "a=1 b=1 c=3 v=1 w=1"
    );
    assert_eq!(
        ids(&project, "v,b@x.org,d1\nw,b@x.org,d1\n")?,
        "a=5 b=1 c=3 v=1 w=1"
    );
    Ok(())
}

#[test]
fn the_example_project_credits_campaigns_and_finds_an_audience() -> Result<()> {
    let project = TestProject::new(crate::registry(), "")?;
    for name in ["plimsoll.yaml", "customers.csv", "visits.csv", "orders.csv"] {
        project.write(
            name,
            std::fs::read(format!("{}/project/{name}", env!("CARGO_MANIFEST_DIR")))?,
        )?;
    }
    assert!(project.run()?.iter().all(|job| job.status.is_success()));
    let read = |name: &str| std::fs::read_to_string(project.path().join("out").join(name));
    assert_eq!(
        read("attribution.csv")?,
        "day,campaign,revenue\n2025-11-03,search,80\n2025-11-04,direct,15.5\n2025-11-04,newsletter,42\n"
    );
    assert_eq!(
        read("audience.jsonl")?,
        "{\"person\":4,\"email\":\"dev@example.org\"}\n"
    );
    Ok(())
}

//! A new user's first minutes, on public data.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::real_world::items;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder with the four files of nycflights13
    folder: PathBuf,
}

/// From those files alone, `init` and `run` must find each flight to an airport that is not listed.
pub(crate) fn run(args: &Args) -> Result<()> {
    let (plimsoll, project) = (crate::build_plimsoll()?, tempfile::tempdir()?);
    for name in [
        "airlines.csv",
        "airports.csv",
        "planes.csv",
        "flights.csv.gz",
    ] {
        fs::copy(args.folder.join(name), project.path().join(name))?;
    }
    let command = |words: &str| {
        let mut command = Command::new(&plimsoll);
        command.args(words.split(' ')).current_dir(&project);
        command
    };
    ["init", "lint", "run"]
        .into_iter()
        .try_for_each(|words| crate::succeed(&mut command(words)))?;
    let found: Value = serde_json::from_slice(
        &command("violations flights_quality --format json")
            .output()?
            .stdout,
    )?;
    let found = items(&found["results"])
        .iter()
        .filter(|own| own["rule"] == "dest reference")
        .count();

    let (airports, flights) = (
        fs::read_to_string(args.folder.join("airports.csv"))?,
        Command::new("gzip")
            .arg("-dc")
            .arg(args.folder.join("flights.csv.gz"))
            .output()?
            .stdout,
    );
    let (known, flights) = (
        std::collections::HashSet::<&str>::from_iter(
            airports.lines().filter_map(|line| line.split(',').next()),
        ),
        String::from_utf8(flights)?,
    );
    let dest = flights
        .lines()
        .next()
        .unwrap_or_default()
        .split(',')
        .take_while(|&name| name != "dest")
        .count();
    let expected = flights
        .lines()
        .skip(1)
        .filter_map(|line| line.split(',').nth(dest))
        .filter(|code| !known.contains(code))
        .count();
    ensure!(
        found == expected && found > 0,
        "{found} flights to unknown airports were found, of {expected}"
    );
    println!("All {found} flights to unknown airports were found.");
    Ok(())
}

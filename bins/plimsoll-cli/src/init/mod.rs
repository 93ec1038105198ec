//! `init`: looks at data, and writes its first project.

mod dbt;
mod header;
mod inputs;
mod keys;
mod profile;
mod starter;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plimsoll::runtime::{Project, Registry};
use serde_json::json;

use crate::Exit;
use crate::output::{self, Format, Listing, Out, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files, folders, or a postgres:// URL [default: the project's folder]
    data: Vec<String>,
    /// A dbt schema.yml whose tests to take; give it once for each [default: any in the project's folder]
    #[arg(long, value_name = "FILE")]
    dbt: Vec<PathBuf>,
    /// Replace the project file if there is one
    #[arg(long)]
    force: bool,
}

pub(crate) fn init(
    args: &Args,
    project: &Path,
    registry: &Registry,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let is_file = project
        .extension()
        .is_some_and(|own| own == "yaml" || own == "yml");
    let file = if is_file {
        project.into()
    } else {
        project.join("plimsoll.yaml")
    };
    let (folder, shown) = (
        plimsoll::runtime::resolve(&file.with_file_name(".")),
        file.strip_prefix(".").unwrap_or(&file).display(),
    );
    ensure!(
        args.force || !file.exists(),
        "{shown} exists; --force replaces it"
    );
    let mut tables = inputs::read(&args.data, &folder)?;
    keys::find_references(&mut tables);
    tables.iter_mut().for_each(keys::find_key);
    let usual = ["schema.yml", "schema.yaml"]
        .map(|name| folder.join(name))
        .into_iter()
        .filter(|own| args.dbt.is_empty() && own.exists());
    args.dbt
        .iter()
        .cloned()
        .chain(usual)
        .try_for_each(|path| dbt::take(&path, &mut tables))?;
    let text = starter::project(
        &folder
            .file_name()
            .unwrap_or("project".as_ref())
            .to_string_lossy(),
        &tables,
    );
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(&file, text))
        .with_context(|| shown.to_string())?;
    Project::load(&file, registry)?;
    tables
        .iter()
        .flat_map(|table| table.notes.iter().map(move |note| (table, note)))
        .for_each(|(table, note)| say(format_args!("warning: {}: {note}", table.name)));
    let describe = |table: &profile::Table| {
        let references = table.references.iter().map(|own| {
            format!(
                "{} -> {}",
                table.columns[own.column].name,
                own.target(&tables)
            )
        });
        (
            Vec::from_iter(table.key.iter().map(|&at| table.columns[at].name.clone())),
            Vec::from_iter(references),
        )
    };
    if format == Format::Json {
        let each = tables.iter().map(|table| (table, describe(table))).map(|(table, (key, references))| json!({ "node": table.name, "rows": table.rows, "key": key, "references": references }));
        return output::json(
            out,
            &json!({ "file": shown.to_string(), "sources": Vec::from_iter(each) }),
        )
        .map(|()| Exit::Fine);
    }
    let mut listing = Listing::new(
        out,
        format,
        "",
        &["source", "rows seen", "key", "references"],
    )?;
    for (table, (key, references)) in tables.iter().map(|table| (table, describe(table))) {
        let key = if key.is_empty() {
            "its line".into()
        } else {
            key.join(", ")
        };
        listing.row(
            &[
                &table.name,
                &indicatif::HumanCount(table.rows as u64).to_string(),
                &key,
                &references.join(", "),
            ],
            &(),
        )?;
    }
    listing.finish()?;
    writeln!(
        out,
        "\nWrote {shown}, with starter checks. Next: plimsoll run"
    )?;
    Ok(Exit::Fine)
}

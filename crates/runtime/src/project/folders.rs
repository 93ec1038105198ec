//! Nodes that have a file each.

use std::path::{Path, PathBuf};

use plimsoll_handler::decode;
use plimsoll_handler::host::yaml::{Variables, Yaml};
use plimsoll_handler::host::{ExtraNode, ProjectFiles, registrations};

use super::Gatherer;
use crate::{ProjectError, Registry};

const DAILY: &str = "cron: 0 6 * * *";

pub(super) fn read(
    root: &Yaml,
    project: &Path,
    registry: &Registry,
    gatherer: &Gatherer,
    variables: Variables<'_>,
) -> Result<Vec<ExtraNode>, ProjectError> {
    let mut filed = Vec::<ExtraNode>::new();
    for (key, kind, folder) in registrations(registry)
        .folders
        .iter()
        .filter_map(|(key, kind)| Some((key, kind, root.get(key)?)))
    {
        let folder = project.with_file_name("").join(
            folder
                .read::<PathBuf>()
                .map_err(|fault| fault.in_file(project))?,
        );
        let unreadable = |path: &Path, cause| {
            root.error_at(&[key], format!("{}: {cause}", path.display()))
                .in_file(project)
        };
        for file in gatherer
            .yaml_files(&folder)
            .map_err(|cause| unreadable(&folder, cause))?
        {
            let text = decode(
                &file,
                &gatherer
                    .read(&file)
                    .map_err(|cause| unreadable(&file, cause))?,
            )?;
            let node = || {
                let own = Yaml::parse(&text, &|name| gatherer.variable(name, variables))?;
                let name: String = own
                    .get("name")
                    .ok_or_else(|| own.error_at(&[], "the key `name` is missing".into()))?
                    .read()?;
                let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
                if name.is_empty()
                    || root
                        .get("nodes")
                        .is_some_and(|nodes| nodes.get(&name).is_some())
                    || filed.iter().any(|other| other.name == name)
                {
                    return Err(own.error_at(
                        &["name"],
                        format!("the name `{name}` is empty, or another node's"),
                    ));
                }
                let trigger = own
                    .get("schedule")
                    .cloned()
                    .map_or_else(|| Yaml::parse(DAILY, variables), Ok)?;
                Ok((
                    name,
                    Yaml::map([
                        (
                            kind.as_str(),
                            own.without(&["name", "description", "schedule"]),
                        ),
                        ("trigger", trigger),
                    ]),
                ))
            };
            let (name, node) = node().map_err(|fault| fault.in_file(&file))?;
            filed.push(ExtraNode {
                name,
                file,
                node,
                handler: None,
            });
        }
    }
    Ok(filed)
}

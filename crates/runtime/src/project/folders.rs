//! Nodes that have a file each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Gatherer, decode};
use crate::yaml::{Variables, Yaml};
use crate::{Handler, ProjectError, Registry};

const DAILY: &str = "cron: 0 6 * * *";

pub(super) struct Filed {
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) node: Yaml,
    /// Its kind and its handler, if those are not among its keys.
    pub(super) given: Option<(String, Arc<dyn Handler>)>,
}

pub(super) fn yaml_files(gatherer: &Gatherer, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let is_yaml = |name: &String| {
        !name.starts_with('.')
            && [".yaml", ".yml"]
                .iter()
                .any(|end| name.to_lowercase().ends_with(end))
    };
    Ok(gatherer
        .list(folder)?
        .into_iter()
        .filter(is_yaml)
        .map(|name| folder.join(name))
        .collect())
}

pub(super) fn read(
    root: &Yaml,
    project: &Path,
    registry: &Registry,
    gatherer: &Gatherer,
    variables: Variables<'_>,
) -> Result<Vec<Filed>, ProjectError> {
    let mut filed = Vec::<Filed>::new();
    for (key, kind, folder) in registry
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
            root.fault_at(&[key], format!("{}: {cause}", path.display()))
                .in_file(project)
        };
        for file in yaml_files(gatherer, &folder).map_err(|cause| unreadable(&folder, cause))? {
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
                    .ok_or_else(|| own.fault_at(&[], "the key `name` is missing".into()))?
                    .read()?;
                let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
                if name.is_empty()
                    || root
                        .get("nodes")
                        .is_some_and(|nodes| nodes.get(&name).is_some())
                    || filed.iter().any(|other| other.name == name)
                {
                    return Err(own.fault_at(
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
            filed.push(Filed {
                name,
                file,
                node,
                given: None,
            });
        }
    }
    Ok(filed)
}

//! Reads the nodes that have a file each, in a folder that the project file names.
//!
//! [`Registry::register_folder`] says which top-level key names such a folder, and what kind its
//! nodes are. Each file has a `name`, perhaps a `description` and a `schedule`, and the handler's
//! options.

use std::io;
use std::path::{Path, PathBuf};

use plimsoll_handler::host::yaml::{Variables, Yaml, YamlError};
use plimsoll_handler::host::{ExtraNode, ProjectFiles, registrations};
use plimsoll_handler::{ProjectError, Registry, decode_text};

/// The trigger of a node whose file has no `schedule`.
const DEFAULT_SCHEDULE: &str = "cron: 0 6 * * *";

/// Returns a node for each YAML file in each registered folder that the project file names.
pub(crate) fn read_folders(
    root: &Yaml,
    project_file: &Path,
    registry: &Registry,
    files: &dyn ProjectFiles,
    variables: Variables<'_>,
) -> Result<Vec<ExtraNode>, ProjectError> {
    let mut nodes = Vec::new();
    for (key, kind) in &registrations(registry).folders {
        let Some(folder) = root.get(key) else {
            continue;
        };
        let folder: PathBuf = folder.read().map_err(|error| error.in_file(project_file))?;
        let folder = project_file.with_file_name("").join(folder);
        let unreadable = |path: &Path, cause: io::Error| {
            let message = format!("{}: {cause}", path.display());
            root.error_at(&[key], message).in_file(project_file)
        };

        let paths = files.yaml_files(&folder);
        for file in paths.map_err(|cause| unreadable(&folder, cause))? {
            let bytes = files
                .read(&file)
                .map_err(|cause| unreadable(&file, cause))?;
            let text = decode_text(&file, &bytes)?;

            let in_file = |error: YamlError| error.in_file(&file);
            let document = Yaml::parse(&text, variables).map_err(in_file)?;
            let name = read_name(&document, root, &nodes).map_err(in_file)?;
            let node = to_node_keys(&document, kind).map_err(in_file)?;
            nodes.push(ExtraNode {
                name,
                file,
                node,
                handler: None,
            });
        }
    }
    Ok(nodes)
}

/// Returns a file's `name`, with `_` for each character that a node's name cannot have.
fn read_name(document: &Yaml, root: &Yaml, earlier: &[ExtraNode]) -> Result<String, YamlError> {
    let Some(name) = document.get("name") else {
        return Err(document.error_at(&[], "the key `name` is missing".into()));
    };
    let name: String = name.read()?;
    let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");

    let is_under_nodes = root.get("nodes").and_then(|all| all.get(&name)).is_some();
    let is_in_other_file = earlier.iter().any(|node| node.name == name);
    if name.is_empty() || is_under_nodes || is_in_other_file {
        let message = format!("the name `{name}` is empty, or another node's");
        return Err(document.error_at(&["name"], message));
    }
    Ok(name)
}

/// Rearranges a file into the keys that its node would have under `nodes`.
fn to_node_keys(document: &Yaml, kind: &str) -> Result<Yaml, YamlError> {
    let trigger = match document.get("schedule") {
        Some(schedule) => schedule.clone(),
        None => Yaml::parse(DEFAULT_SCHEDULE, &|_| None)?,
    };
    let options = document.without(&["name", "description", "schedule"]);
    Ok(Yaml::map([(kind, options), ("trigger", trigger)]))
}

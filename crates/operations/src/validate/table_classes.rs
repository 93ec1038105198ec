//! Chooses the class of each table's rows, from what the user gave and what the shapes name.

use std::collections::BTreeSet;
use std::path::Path;

use plimsoll_contract::fold_name;
use plimsoll_rdf::Term;
use plimsoll_shacl::Shapes;

use super::ValidateError;
use super::columns::{SH, local_name};

/// Returns the IRI of a class for each of `paths`.
///
/// `given` has no name, one for all tables, or one for each. A name is an IRI, a prefixed name,
/// or the local name of a class in the shapes.
pub(super) fn choose_classes(
    paths: &[&Path],
    given: &[String],
    shapes: &Shapes,
) -> Result<Vec<String>, ValidateError> {
    if given.len() > 1 && given.len() != paths.len() {
        return Err(ValidateError::WrongClassCount);
    }
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let known = KnownClasses::new(shapes);

    let mut classes = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let class = match given.get(index).or(given.first()) {
            Some(name) if name.contains(':') => Some(shapes.prefixes().expand(name)),
            Some(name) => known.find(name),
            None => known.guess(path, paths),
        };
        let Some(class) = class else {
            let targets = known.targets.iter().map(|class| local_name(class).into());
            return Err(ValidateError::UnknownClass {
                path: path.into(),
                targets: targets.collect(),
            });
        };
        classes.push(class);
    }
    Ok(classes)
}

/// Returns a file's name without its extensions, in characters that are safe in an IRI.
pub(super) fn dataset_name(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file_name.split('.').next().unwrap_or_default();
    let is_unsafe = |character: char| !character.is_alphanumeric() && character != '-';
    stem.replace(is_unsafe, "_")
}

/// The IRIs of the classes that the shapes mention.
struct KnownClasses {
    /// The classes that the shapes target.
    targets: BTreeSet<String>,
    /// The classes that an `sh:class` constraint names.
    referenced: Vec<String>,
}

impl KnownClasses {
    fn new(shapes: &Shapes) -> Self {
        let graph = shapes.graph();
        let dictionary = graph.dictionary();
        let mut referenced = Vec::new();
        if let Some(sh_class) = dictionary.get(Term::Iri(&format!("{SH}class"))) {
            for [_, _, class] in graph.triples([None, Some(sh_class), None]) {
                referenced.push(dictionary.term(class).text().to_owned());
            }
        }
        Self {
            targets: shapes.target_classes(),
            referenced,
        }
    }

    /// Returns the class that a file is named after. If none of `all_paths` is named after a
    /// class and the shapes have a single target, it returns that.
    fn guess(&self, path: &Path, all_paths: &[&Path]) -> Option<String> {
        let class_by_name = |path: &Path| self.find(&dataset_name(path));
        let none_is_named = all_paths.iter().all(|path| class_by_name(path).is_none());
        if self.targets.len() == 1 && none_is_named {
            return self.targets.first().cloned();
        }
        class_by_name(path)
    }

    /// Returns the class whose local name is `name`, or is the singular of `name`.
    fn find(&self, name: &str) -> Option<String> {
        let wanted = fold_name(name);
        for class in self.targets.iter().chain(&self.referenced) {
            let singular = fold_name(local_name(class));
            let plurals = [
                format!("{singular}s"),
                format!("{singular}es"),
                format!("{}ies", singular.trim_end_matches('y')),
            ];
            if wanted == singular || plurals.contains(&wanted) {
                return Some(class.clone());
            }
        }
        None
    }
}

//! Infers the graph from what handlers say they read, and refuses wiring that could pass bad rows or lose data.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use plimsoll_contract::Digest;
use plimsoll_graph::{Dag, DagError, Gate, Input, Node, OnFailure};

use crate::{Description, Handler, Product, Table, suggestion};

/// A node as the project file declares it.
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) logic: Digest,
    pub(crate) inputs: BTreeMap<String, Option<Gate>>,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) description: Description,
}

pub(crate) struct Miswired {
    /// Where, under `nodes`.
    pub(crate) keys: Vec<String>,
    pub(crate) cause: String,
}

fn miswired<T>(keys: &[&str], cause: String) -> Result<T, Miswired> {
    Err(Miswired { keys: keys.iter().map(|&key| key.into()).collect(), cause })
}

pub(crate) fn tables(declared: &[Declared]) -> BTreeMap<String, Table> {
    let table = |node: &Declared| {
        if let Product::Table(table) = &node.description.product {
            Some((node.name.clone(), table.clone()))
        } else {
            None
        }
    };
    declared.iter().filter_map(table).collect()
}

pub(crate) fn connect(declared: &[Declared], tables: &BTreeMap<String, Table>) -> Result<Dag, Miswired> {
    let products: BTreeMap<&str, &Product> =
        declared.iter().map(|node| (node.name.as_str(), &node.description.product)).collect();

    let mut nodes = Vec::new();
    for node in declared {
        check_names(node, &products, tables)?;
        if let Some((option, cause)) = node.handler.objection(tables) {
            return miswired(&[&node.name, &node.kind, option], cause);
        }
        let mut inputs = node.inputs.clone();
        for dataset in &node.description.reads {
            inputs.entry(dataset.clone()).or_default();
        }
        let inputs = inputs.into_iter().map(|(dataset, gate)| Input::new(dataset, gate)).collect();
        let mut wired = Node::new(&node.name, node.logic.clone(), inputs);
        wired.scans.clone_from(&node.description.scans);
        nodes.push(wired);
    }
    check_files(declared)?;
    add_context(declared, tables, &mut nodes);
    for node in &mut nodes {
        let datasets = node.inputs.iter().map(|input| input.dataset.as_str());
        node.logic = Digest::of([node.logic.as_str()].into_iter().chain(datasets));
    }
    Dag::new(nodes).or_else(|error| match &error {
        DagError::Cycle(names) => miswired(&[&names[0]], error.to_string()),
        _ => miswired(&[], error.to_string()),
    })
}

fn check_names(
    node: &Declared,
    products: &BTreeMap<&str, &Product>,
    tables: &BTreeMap<String, Table>,
) -> Result<(), Miswired> {
    let name = node.name.as_str();
    let references = tables.get(name).into_iter().flat_map(|table| table.references.values());
    let named = node.description.reads.iter().chain(references).map(|dataset| (dataset, node.kind.as_str()));
    for (dataset, key) in named.chain(node.inputs.keys().map(|dataset| (dataset, "inputs"))) {
        if !tables.contains_key(dataset) {
            let cause = match products.get(dataset.as_str()) {
                Some(Product::Verdicts(_)) => format!(
                    "`{dataset}` is a check, not a dataset of rows; to use its verdicts, name it in a `gate`"
                ),
                Some(_) => format!("`{dataset}` makes no dataset"),
                None => format!(
                    "there is no dataset `{dataset}`; {}",
                    suggestion(dataset, tables.keys().map(String::as_str))
                ),
            };
            return miswired(&[name, key, dataset], cause);
        }
    }
    for (dataset, gate) in node.inputs.iter().filter_map(|(dataset, gate)| Some((dataset, gate.as_ref()?))) {
        let check = gate.check.as_str();
        let cause = match products.get(check) {
            Some(Product::Verdicts(judged)) if judged != dataset => {
                format!("`{check}` judges `{judged}`, so it cannot gate `{dataset}`")
            }
            Some(Product::Verdicts(_)) if gate.on_failure != OnFailure::Quarantine => continue,
            Some(Product::Verdicts(_)) if node.description.product == Product::Verdicts(dataset.clone()) => {
                format!(
                    "a check must judge every row, so `{name}` cannot read `{dataset}` through a quarantine"
                )
            }
            // The rows that it does read would go out unguarded, behind a gate that looks shut.
            Some(Product::Verdicts(_))
                if node.description.product == Product::Nothing
                    && !node.description.reads.contains(dataset) =>
            {
                format!(
                    "`{name}` does not read the rows of `{dataset}`, so a quarantine there would hold nothing back"
                )
            }
            Some(Product::Verdicts(_)) => continue,
            _ => {
                let checks = products.iter().filter(|(_, product)| matches!(product, Product::Verdicts(_)));
                format!("there is no check `{check}`; {}", suggestion(check, checks.map(|(&name, _)| name)))
            }
        };
        return miswired(&[name, "inputs", dataset, "gate", "check"], cause);
    }
    Ok(())
}

fn check_files(declared: &[Declared]) -> Result<(), Miswired> {
    let mut writers = HashMap::new();
    for node in declared {
        let Some(file) = node.description.writes_file.as_deref().map(resolve) else { continue };
        let reader =
            declared.iter().find(|other| other.handler.reads_file(&file)).map(|other| (&other.name, "reads"));
        if let Some((other, verb)) =
            reader.or(writers.insert(file, &node.name).map(|other| (other, "writes too")))
        {
            return miswired(
                &[&node.name, &node.kind, "file"],
                format!("`{}` would replace a file that `{other}` {verb}", node.name),
            );
        }
    }
    Ok(())
}

/// The absolute path without `..`, and without links as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

fn add_context(declared: &[Declared], tables: &BTreeMap<String, Table>, nodes: &mut [Node]) {
    let mut readers: HashMap<String, Vec<&str>> = HashMap::new();
    for (node, declared) in nodes.iter().zip(declared) {
        node.upstream()
            .into_iter()
            .for_each(|input| readers.entry(input.into()).or_default().push(&declared.name));
    }
    for (node, declared) in nodes.iter_mut().zip(declared) {
        let wanted = declared.handler.context(tables);
        let (mut downstream, mut waiting) = (HashSet::new(), vec![declared.name.as_str()]);
        while let Some(name) = waiting.pop().filter(|_| !wanted.is_empty()) {
            if downstream.insert(name) {
                waiting.extend(readers.get(name).into_iter().flatten());
            }
        }
        for dataset in wanted.into_iter().filter(|dataset| !downstream.contains(dataset.as_str())) {
            if !node.inputs.iter().any(|input| input.dataset == dataset) {
                readers.entry(dataset.clone()).or_default().push(&declared.name);
                node.inputs.push(Input::new(dataset, None));
            }
        }
    }
}

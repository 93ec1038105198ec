//! Infers the graph from what handlers say they read, and refuses wiring that could pass bad rows or lose data.

use std::collections::{BTreeMap, HashMap, HashSet};

use plimsoll_contract::Digest;
use plimsoll_graph::{Dag, Input, Node, OnFailure, Pause, Trigger};
use plimsoll_handler::resolve;

use super::node::Declared;
use crate::{Product, ProjectError, Table, suggestion};

/// Makes an error at some nested keys under `nodes`.
pub(super) type Blame<'a> = &'a dyn Fn(&[&str], String) -> ProjectError;

pub(super) fn tables(declared: &[Declared]) -> BTreeMap<String, Table> {
    let mut tables = BTreeMap::new();
    for node in declared {
        if let Product::Table(table) = &node.description.output.product {
            tables.insert(node.name.clone(), table.clone());
        }
    }
    for node in declared {
        if let Product::Verdicts(dataset) = &node.description.output.product
            && let Some(table) = tables.get_mut(dataset)
        {
            table.checks.push(node.name.clone());
        }
    }
    tables
}

pub(super) fn connect(
    declared: &[Declared],
    tables: &BTreeMap<String, Table>,
    blame: Blame<'_>,
) -> Result<Dag, ProjectError> {
    let products: BTreeMap<&str, &Product> = declared
        .iter()
        .map(|node| (node.name.as_str(), &node.description.output.product))
        .collect();
    let (mut clashes, mut nodes) = (check_files(declared, blame)?, Vec::new());
    for node in declared {
        let unknown = check_names(node, &products, tables, blame)?;
        check_quarantines(node, blame)?;
        if let Some((option, cause)) = node.handler.objection(tables) {
            return Err(blame(&[&node.name, &node.kind, option], cause));
        }
        let mut inputs = node.inputs.clone();
        for dataset in node
            .description
            .inputs
            .datasets
            .iter()
            .chain(&node.description.records.followed_nodes)
        {
            inputs
                .entry(dataset.clone())
                .or_insert_with(|| Input::new(dataset, None));
        }
        if inputs.is_empty() && matches!(node.trigger, Trigger::AllUpstreams) {
            return Err(blame(
                &[&node.name, "trigger"],
                format!("`{}` has no inputs to wait for", node.name),
            ));
        }
        let inputs = inputs.into_values().collect();
        let mut wired = Node::new(&node.name, node.logic.clone(), inputs);
        (wired.scans, wired.trigger) = (node.description.jobs.scans.clone(), node.trigger.clone());
        wired.takes_pushes = node.description.jobs.takes_pushes;
        (wired.partitioning, wired.counting, wired.is_view) = (
            node.partitioning.clone(),
            node.counting.clone(),
            node.description.jobs.is_view,
        );
        wired.is_source |= node.description.jobs.is_source;
        let faults = [
            (Pause::DuplicateProducer, clashes.remove(node.name.as_str())),
            (Pause::UnknownInput, unknown),
        ];
        let invalid = node
            .description
            .logic
            .error
            .clone()
            .map(|cause| (Pause::InvalidLogic, cause));
        let fault = invalid.or(faults
            .into_iter()
            .find_map(|(pause, error)| Some((pause, error?.to_string()))));
        wired.paused = fault.or(node.paused.then(|| {
            (
                Pause::Declared,
                "the project file says `paused: true`".into(),
            )
        }));
        nodes.push(wired);
    }
    super::topics::connect(declared, &mut nodes, blame)?;
    add_context(declared, tables, &mut nodes);
    let stamps = HashMap::<&String, _>::from_iter(
        declared
            .iter()
            .filter_map(|node| Some((&node.name, node.partitioning.as_ref()?.stamp()))),
    );
    for node in &mut nodes {
        let datasets = node.inputs.iter().map(|input| &input.dataset);
        // How an input is cut decides what a partition reads of it.
        let cuts = datasets
            .clone()
            .filter(|_| node.builds().is_some())
            .filter_map(|dataset| stamps.get(dataset));
        node.logic = Digest::of(
            [node.logic.as_str()]
                .into_iter()
                .chain(datasets.chain(cuts).map(String::as_str)),
        );
    }
    Ok(Dag::new(nodes))
}

/// An input that no node writes is no error, since that node may come. It is returned.
fn check_names(
    node: &Declared,
    products: &BTreeMap<&str, &Product>,
    tables: &BTreeMap<String, Table>,
    blame: Blame<'_>,
) -> Result<Option<ProjectError>, ProjectError> {
    let (name, mut unknown) = (node.name.as_str(), None);
    let crossing =
        |other: &str| format!("`{other}` names another account's data, and accounts share nothing");
    let references = tables
        .get(name)
        .into_iter()
        .flat_map(|table| table.references.values());
    let inputs = node
        .description
        .inputs
        .datasets
        .iter()
        .map(|dataset| (dataset, node.kind.as_str()))
        .chain(node.inputs.keys().map(|dataset| (dataset, "inputs")));
    let named = inputs
        .map(|(dataset, key)| (dataset, key, true))
        .chain(references.map(|dataset| (dataset, node.kind.as_str(), false)));
    for (dataset, key, is_input) in named.filter(|(dataset, ..)| !tables.contains_key(*dataset)) {
        let error = |cause| blame(&[name, key, dataset], cause);
        match products.get(dataset.as_str()) {
            Some(Product::Verdicts(_)) => {
                return Err(error(format!(
                    "`{dataset}` is a check, not a dataset of rows; to use its verdicts, name it in a `gate`"
                )));
            }
            // Such an input only puts the two in order.
            Some(_) if key == "inputs" && !node.description.inputs.datasets.contains(dataset) => {}
            Some(_) => return Err(error(format!("`{dataset}` makes no dataset"))),
            None if dataset.contains('/') => return Err(error(crossing(dataset))),
            None => {
                let error = error(format!(
                    "there is no dataset `{dataset}`; {}",
                    suggestion(dataset, tables.keys().map(String::as_str))
                ));
                if !is_input {
                    return Err(error);
                }
                unknown.get_or_insert(error);
            }
        }
    }
    for (dataset, gate) in node
        .inputs
        .iter()
        .filter_map(|(dataset, input)| Some((dataset, input.gate.as_ref()?)))
    {
        let check = gate.check.as_str();
        let error = |cause| blame(&[name, "inputs", dataset, "gate", "check"], cause);
        let cause = match products.get(check) {
            None if check.contains('/') => crossing(check),
            Some(Product::Verdicts(judged)) if judged != dataset => {
                format!("`{check}` judges `{judged}`, so it cannot gate `{dataset}`")
            }
            Some(Product::Verdicts(_)) if gate.on_failure != OnFailure::Quarantine => continue,
            Some(Product::Verdicts(_))
                if node.description.output.product == Product::Verdicts(dataset.clone()) =>
            {
                format!(
                    "a check must judge every row, so `{name}` cannot read `{dataset}` through a quarantine"
                )
            }
            // The rows that it does read would go out unguarded, behind a gate that looks shut.
            Some(Product::Verdicts(_))
                if !matches!(node.description.output.product, Product::Verdicts(_))
                    && !node.description.inputs.reads_all
                    && !node.description.inputs.datasets.contains(dataset) =>
            {
                format!(
                    "`{name}` does not read the rows of `{dataset}`, so a quarantine there would hold nothing back"
                )
            }
            Some(Product::Verdicts(_)) => continue,
            other => {
                let checks = products
                    .iter()
                    .filter(|(_, product)| matches!(product, Product::Verdicts(_)));
                let cause = format!(
                    "there is no check `{check}`; {}",
                    suggestion(check, checks.map(|(&name, _)| name))
                );
                if other.is_none() {
                    unknown.get_or_insert(error(cause));
                    continue;
                }
                cause
            }
        };
        return Err(error(cause));
    }
    Ok(unknown)
}

fn check_quarantines(node: &Declared, blame: Blame<'_>) -> Result<(), ProjectError> {
    let (name, description) = (node.name.as_str(), &node.description);
    let gate = |dataset: &String| node.inputs.get(dataset)?.gate.as_ref();
    if let Some(dataset) = node.inputs.keys().find(|own| {
        !description.inputs.keeps_last_good && gate(own).is_some_and(|gate| gate.keeps_last_good)
    }) {
        let cause =
            format!("`{name}` sends no checked rows anywhere, so it has no last good ones to keep");
        return Err(blame(
            &[name, "inputs", dataset, "gate", "keep_last_good"],
            cause,
        ));
    }
    match description
        .inputs
        .quarantine
        .as_ref()
        .filter(|own| gate(own).is_none_or(|gate| gate.on_failure != OnFailure::Quarantine))
    {
        Some(dataset) => Err(blame(
            &[name],
            format!(
                "`{name}` reads quarantined rows, so under `inputs` it needs `{dataset}: {{ gate: {{ check: CHECK, on_failure: quarantine }} }}`"
            ),
        )),
        None => Ok(()),
    }
}

/// Refuses to replace a file that is read. Returns the nodes that write the same file as another.
fn check_files<'d>(
    declared: &'d [Declared],
    blame: Blame<'_>,
) -> Result<HashMap<&'d str, ProjectError>, ProjectError> {
    let (mut writers, mut clashes) = (HashMap::new(), HashMap::new());
    let error = |node: &Declared, other: &Declared, verb: &str| {
        blame(
            &[&node.name, &node.kind, "file"],
            format!(
                "`{}` would replace a file that `{}` {verb}",
                node.name, other.name
            ),
        )
    };
    for node in declared {
        let Some(file) = node.description.output.file.as_deref().map(resolve) else {
            continue;
        };
        if let Some(reader) = declared
            .iter()
            .find(|other| other.handler.reads_file(&file))
        {
            return Err(error(node, reader, "reads"));
        }
        if let Some(other) = writers.insert(file, node) {
            clashes.extend(
                [(node, other), (other, node)]
                    .map(|(own, other)| (own.name.as_str(), error(own, other, "writes too"))),
            );
        }
    }
    Ok(clashes)
}

fn add_context(declared: &[Declared], tables: &BTreeMap<String, Table>, nodes: &mut [Node]) {
    let mut readers: HashMap<String, Vec<&str>> = HashMap::new();
    for (node, declared) in nodes.iter().zip(declared) {
        node.upstream().into_iter().for_each(|input| {
            readers
                .entry(input.into())
                .or_default()
                .push(&declared.name)
        });
    }
    let views = HashSet::<&String>::from_iter(
        declared
            .iter()
            .filter(|node| node.description.jobs.is_view)
            .map(|node| &node.name),
    );
    for (node, declared) in nodes.iter_mut().zip(declared) {
        let mut wanted = declared.handler.context(tables);
        wanted.retain(|dataset| !views.contains(dataset));
        let (mut downstream, mut waiting) = (HashSet::new(), vec![declared.name.as_str()]);
        while let Some(name) = waiting.pop().filter(|_| !wanted.is_empty()) {
            if downstream.insert(name) {
                waiting.extend(readers.get(name).into_iter().flatten());
            }
        }
        for dataset in wanted
            .into_iter()
            .filter(|dataset| !downstream.contains(dataset.as_str()))
        {
            if !node.inputs.iter().any(|input| input.dataset == dataset) {
                readers
                    .entry(dataset.clone())
                    .or_default()
                    .push(&declared.name);
                node.inputs.push(Input::new(dataset, None));
            }
        }
    }
}

//! Validates the names by which a node refers to others: the datasets that it reads or refers to,
//! and the checks of its gates.
//!
//! An input or a check that does not exist only pauses the node, since it may be added later. A
//! name that stands for the wrong sort of node makes the project invalid.

use std::collections::BTreeMap;

use plimsoll_contract::suggestion;
use plimsoll_graph::{Gate, OnFailure};
use plimsoll_handler::{Product, ProjectError, Table};

use super::{DeclaredNode, Locator};

/// Validates each node's names against the rest of the project.
pub(super) struct NameValidator<'a> {
    /// What each node's dataset holds.
    products: BTreeMap<&'a str, &'a Product>,
    tables: &'a BTreeMap<String, Table>,
    locator: Locator<'a>,
}

/// How a node names a dataset.
#[derive(Clone, Copy, PartialEq)]
enum Mention {
    /// The handler reads the dataset.
    ReadByHandler,
    /// The dataset is listed under `inputs`.
    Listed,
    /// A column of the node's table holds keys of the dataset.
    Reference,
}

impl<'a> NameValidator<'a> {
    pub(super) fn new(
        declared: &'a [DeclaredNode],
        tables: &'a BTreeMap<String, Table>,
        locator: Locator<'a>,
    ) -> Self {
        let products = declared
            .iter()
            .map(|node| (node.name.as_str(), &node.traits.output.product))
            .collect();
        Self {
            products,
            tables,
            locator,
        }
    }

    /// Validates a node. Returns the reason to pause it, if an input or a check does not exist.
    pub(super) fn validate(
        &self,
        node: &DeclaredNode,
    ) -> Result<Option<ProjectError>, ProjectError> {
        let mut missing = Vec::new();
        for dataset in &node.traits.inputs.datasets {
            missing.extend(self.validate_dataset(node, dataset, Mention::ReadByHandler)?);
        }
        for dataset in node.inputs.keys() {
            missing.extend(self.validate_dataset(node, dataset, Mention::Listed)?);
        }
        if let Some(table) = self.tables.get(&node.name) {
            for dataset in table.references.values() {
                missing.extend(self.validate_dataset(node, dataset, Mention::Reference)?);
            }
        }
        for (dataset, input) in &node.inputs {
            if let Some(gate) = &input.gate {
                missing.extend(self.validate_gate(node, dataset, gate)?);
            }
        }
        self.validate_keep_last_good(node)?;
        self.validate_quarantine_reader(node)?;
        Ok(missing.into_iter().next())
    }

    /// Returns the reason to pause the node, if the dataset is an input that does not exist.
    fn validate_dataset(
        &self,
        node: &DeclaredNode,
        dataset: &str,
        mention: Mention,
    ) -> Result<Option<ProjectError>, ProjectError> {
        if self.tables.contains_key(dataset) {
            return Ok(None);
        }
        let key = match mention {
            Mention::Listed => "inputs",
            Mention::ReadByHandler | Mention::Reference => &node.kind,
        };
        let error = |message| self.locator.error(&node.name, &[key, dataset], message);

        match self.products.get(dataset) {
            Some(Product::Verdicts(_)) => Err(error(format!(
                "`{dataset}` is a check, not a dataset of rows; to use its verdicts, name it in a \
                 `gate`"
            ))),
            // Such an input is not read. It only makes this node wait for the other.
            Some(_) if mention == Mention::Listed && !node.handler_reads(dataset) => Ok(None),
            Some(_) => Err(error(format!("`{dataset}` makes no dataset"))),
            None if dataset.contains('/') => Err(error(other_account_message(dataset))),
            None => {
                let hint = suggestion(dataset, self.tables.keys().map(String::as_str));
                let missing = error(format!("there is no dataset `{dataset}`; {hint}"));
                if mention == Mention::Reference {
                    return Err(missing);
                }
                Ok(Some(missing))
            }
        }
    }

    /// Returns the reason to pause the node, if the gate's check does not exist.
    fn validate_gate(
        &self,
        node: &DeclaredNode,
        dataset: &str,
        gate: &Gate,
    ) -> Result<Option<ProjectError>, ProjectError> {
        let name = &node.name;
        let check = gate.check.as_str();
        let keys = ["inputs", dataset, "gate", "check"];
        let error = |message| self.locator.error(name, &keys, message);

        let validated = match self.products.get(check) {
            Some(Product::Verdicts(validated)) => validated,
            Some(_) => return Err(error(self.no_such_check_message(check))),
            None if check.contains('/') => return Err(error(other_account_message(check))),
            None => return Ok(Some(error(self.no_such_check_message(check)))),
        };
        if validated != dataset {
            return Err(error(format!(
                "`{check}` validates `{validated}`, so it cannot gate `{dataset}`"
            )));
        }
        if gate.on_failure != OnFailure::Quarantine {
            return Ok(None);
        }

        if node.traits.output.product == Product::Verdicts(dataset.into()) {
            return Err(error(format!(
                "a check must validate every row, so `{name}` cannot read `{dataset}` through a \
                 quarantine"
            )));
        }
        // A quarantine on a dataset that the node does not read would look like protection, while
        // the rows that it does read go out unfiltered.
        if !node.is_check() && !node.traits.inputs.reads_all && !node.handler_reads(dataset) {
            return Err(error(format!(
                "`{name}` does not read the rows of `{dataset}`, so a quarantine there would hold \
                 nothing back"
            )));
        }
        Ok(None)
    }

    /// Refuses `keep_last_good` on a node whose handler would ignore it.
    fn validate_keep_last_good(&self, node: &DeclaredNode) -> Result<(), ProjectError> {
        if node.traits.inputs.keeps_last_good {
            return Ok(());
        }
        let name = &node.name;
        for (dataset, input) in &node.inputs {
            if input.gate.as_ref().is_some_and(|gate| gate.keeps_last_good) {
                let message = format!(
                    "`{name}` sends no checked rows anywhere, so it has no last good ones to keep"
                );
                let keys = ["inputs", dataset, "gate", "keep_last_good"];
                return Err(self.locator.error(name, &keys, message));
            }
        }
        Ok(())
    }

    /// Refuses a node that reads quarantined rows, but has no gate that quarantines any.
    fn validate_quarantine_reader(&self, node: &DeclaredNode) -> Result<(), ProjectError> {
        let Some(dataset) = &node.traits.inputs.quarantine else {
            return Ok(());
        };
        let gate = node
            .inputs
            .get(dataset)
            .and_then(|input| input.gate.as_ref());
        if gate.is_some_and(|gate| gate.on_failure == OnFailure::Quarantine) {
            return Ok(());
        }
        let message = format!(
            "`{}` reads quarantined rows, so under `inputs` it needs \
             `{dataset}: {{ gate: {{ check: CHECK, on_failure: quarantine }} }}`",
            node.name
        );
        Err(self.locator.error(&node.name, &[], message))
    }

    fn no_such_check_message(&self, check: &str) -> String {
        let checks = self
            .products
            .iter()
            .filter(|(_, product)| matches!(product, Product::Verdicts(_)))
            .map(|(&name, _)| name);
        format!("there is no check `{check}`; {}", suggestion(check, checks))
    }
}

fn other_account_message(name: &str) -> String {
    format!("`{name}` names another account's data, and accounts share nothing")
}

//! Why a node is late, or why one row has not reached it.

use plimsoll_runtime::{Fate, Passage};
use schemars::JsonSchema;
use serde::Serialize;

use crate::survey::Result;
use crate::{DecisionReport, OperationError, Survey};

/// Why a node's data is as old as it is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Why {
    /// From the node to the root of the matter.
    pub chain: Vec<DecisionReport>,
    /// The last of those.
    pub root: Option<String>,
    /// What is the matter there.
    pub cause: String,
    /// The command that mends it, or shows what to mend.
    pub fix: String,
}

/// Why a row has, or has not, reached a node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WhyRow {
    /// The node.
    pub node: String,
    /// The row's key.
    pub key: String,
    /// For each edge above whose dataset has it: `dataset`, `reader`, `fate` and `reason`.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub chain: Vec<Passage>,
    /// What has become of it where it stopped.
    #[schemars(with = "Option<String>")]
    pub fate: Option<Fate>,
    /// The same in words.
    pub cause: String,
}

impl Survey {
    /// Follows the plan from a node to the root cause.
    pub fn why(&self, name: &str) -> Result<Why> {
        self.node(name)?;
        let why = plimsoll_graph::why(&self.plan.dag, &self.plan.state, &self.plan.decisions, name);
        let why = why.ok_or_else(|| OperationError::NotFound(format!("{name} is not in the plan")))?;
        let root = why.chain.last().map(|decision| decision.node.clone());
        Ok(Why {
            chain: why.chain.into_iter().map(DecisionReport::of).collect(),
            root,
            cause: why.cause,
            fix: why.remedy,
        })
    }

    /// Follows one key over the edges above a node.
    pub fn why_row(&self, name: &str, key: &str) -> Result<WhyRow> {
        self.node(name)?;
        let (mut passages, mut is_present) = (Vec::new(), false);
        if let Some(store) = self.store.as_deref() {
            passages = self.plan.trace(store, name, key)?;
            is_present = self.project.tables().contains_key(name)
                && store.get(name, self.state(name).version, &[key.into()])?.pop().flatten().is_some();
        }
        let root =
            passages.iter().find(|own| !matches!(own.fate, Fate::Read | Fate::Deleted)).or(passages.first());
        let cause = match root {
            _ if is_present && root.is_none_or(|own| own.fate == Fate::Read) => {
                format!("{name} has the row, and nothing holds it up")
            }
            Some(own)
                if own.fate == Fate::Read
                    && own.reader == name
                    && !self.project.tables().contains_key(name) =>
            {
                "the row has gone out".into()
            }
            Some(own) if own.fate == Fate::Read => {
                let is_prefixed = self.plan.dag.node(&own.reader).is_some_and(|node| node.builds().is_some());
                let hint = if is_prefixed { "; its own keys start with their partition" } else { "" };
                format!("{}, and made no row of that key from it{hint}", own.reason)
            }
            Some(own) => own.reason.clone(),
            None => format!(
                "no dataset at or above {name} has the key `{key}`; in a partitioned model a key starts with its partition"
            ),
        };

        Ok(WhyRow {
            node: name.into(),
            key: key.into(),
            fate: root.map(|own| own.fate),
            chain: passages,
            cause,
        })
    }
}

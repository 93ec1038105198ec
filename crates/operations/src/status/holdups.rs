//! Every node that holds another up. The plan names only the first that it meets.

use std::collections::BTreeSet;

use plimsoll_graph::{Action, Decision, Need, Node, Pause};

use crate::Survey;

/// A reason why the nodes below cannot go on. Nodes are named by their place in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holdup {
    /// The node has stopped, in these words.
    Node(usize, &'static str),
    /// The check shuts a gate of the reader.
    Gate { check: usize, reader: usize },
}

impl Holdup {
    /// The node where the matter starts.
    pub(crate) fn root(self) -> usize {
        match self {
            Self::Node(place, _) | Self::Gate { check: place, .. } => place,
        }
    }
}

impl Survey {
    /// What holds a node up, at any distance above it.
    pub(crate) fn holdups(&self, name: &str) -> impl Iterator<Item = Holdup> {
        let all = self.holdups.get_or_init(|| self.find_holdups());
        self.plan
            .dag
            .place(name)
            .and_then(|place| all.get(place))
            .into_iter()
            .flatten()
            .copied()
    }

    /// A holdup in words that follow the name of the node that it holds up.
    pub(crate) fn describe_holdup(&self, name: &str, holdup: Holdup) -> String {
        let nodes = self.plan.dag.nodes();
        match holdup {
            Holdup::Node(place, words) => format!("waits for {}, which {words}", nodes[place].name),
            Holdup::Gate { check, reader } if nodes[reader].name == name => {
                format!("its gate on {} is shut", nodes[check].name)
            }
            Holdup::Gate { check, reader } => {
                format!(
                    "waits for {}, whose gate on {} is shut",
                    nodes[reader].name, nodes[check].name
                )
            }
        }
    }

    /// One pass will do, since each node comes after its inputs.
    fn find_holdups(&self) -> Vec<BTreeSet<Holdup>> {
        let dag = &self.plan.dag;
        let mut all = Vec::<BTreeSet<Holdup>>::new();
        for (place, (node, decision)) in dag.nodes().iter().zip(&self.plan.decisions).enumerate() {
            let mut found = BTreeSet::new();
            if is_held(decision) {
                let inputs = node
                    .upstream()
                    .into_iter()
                    .filter_map(|input| dag.place(input));
                for input in inputs.filter(|&input| input < place) {
                    found.extend(&all[input]);
                    found.extend(
                        self.stop(&self.plan.decisions[input])
                            .map(|words| Holdup::Node(input, words)),
                    );
                }
                let checks = self
                    .shut_gates(node, decision)
                    .into_iter()
                    .filter_map(|check| dag.place(check));
                found.extend(checks.map(|check| Holdup::Gate {
                    check,
                    reader: place,
                }));
            }
            all.push(found);
        }
        all
    }

    /// How a node has stopped for a reason of its own, if it has.
    fn stop(&self, decision: &Decision) -> Option<&'static str> {
        let state = self.state(&decision.node);
        let has_failed = state.latest().is_some_and(|job| job.failure().is_some());
        match decision.action {
            Action::Paused(pause) if pause != Pause::MissingInputProducer => Some("is paused"),
            Action::Blocked if decision.waits_for.is_none() => Some("is blocked"),
            Action::NotDue if state.last_success.is_none() => Some("has not run yet"),
            _ => (has_failed && (decision.action == Action::Failed || is_held(decision)))
                .then_some("failed"),
        }
    }

    /// The checks whose findings shut a gate of the node.
    fn shut_gates<'n>(&self, node: &'n Node, decision: &Decision) -> BTreeSet<&'n str> {
        let is_shut_for_a_partition = |input: usize| {
            decision
                .partitions
                .iter()
                .any(|pending| pending.need == Need::Gate(input))
        };
        let shut = node
            .inputs
            .iter()
            .enumerate()
            .filter(|(place, input)| match node.builds() {
                Some(_) => is_shut_for_a_partition(*place),
                None => input.is_shut(&self.plan.state),
            });
        shut.filter_map(|(_, input)| Some(input.gate.as_ref()?.check.as_str()))
            .collect()
    }
}

fn is_held(decision: &Decision) -> bool {
    matches!(
        decision.action,
        Action::Wait | Action::Blocked | Action::Paused(Pause::MissingInputProducer)
    )
}

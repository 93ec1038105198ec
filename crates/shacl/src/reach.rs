//! What can be told about a validation from the shapes alone.

use std::collections::BTreeSet;

use foldhash::HashSet;
use plimsoll_rdf::TermRef;

use crate::compile::Reader;
use crate::model::{Const, Shape, ShapeId, Target, Test};
use crate::path::{Route, Step};
use crate::rules::About;
use crate::{Diagnostic, Rule, Shapes};

/// How far validation may read from a focus node that is not a literal. It errs on the side of more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reach {
    /// The predicates that it may follow from subject to object.
    pub forward: BTreeSet<String>,
    /// Those of them that it reads from the focus node itself.
    pub direct: BTreeSet<String>,
    /// Those of them that it may read from a node other than the focus, or as part of a longer path.
    pub indirect: BTreeSet<String>,
    /// The predicates that `sh:targetSubjectsOf` selects focus nodes by.
    pub selecting: BTreeSet<String>,
    /// Those of the forward ones whose values it compares with other values.
    pub compared: BTreeSet<String>,
    /// The predicates that it may follow from object to subject, where the object is no literal.
    pub backward: BTreeSet<String>,
    /// The classes among whose instances it may look for duplicates.
    pub twins: BTreeSet<String>,
    /// The types of the edges that it may count.
    pub edge_types: BTreeSet<String>,
    /// Whether it may read anything at all: through a query, or backwards from what may be a literal.
    pub anything: bool,
}

/// What a shape is applied to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Focus,
    /// The subject of some triple, and so no literal.
    Resource,
    Any,
}

impl Shapes {
    /// How far validation may read from a node whose only class is `class`, in data without subclasses.
    /// `None` stands for a node of any class.
    pub fn reach(&self, class: Option<&str>) -> Reach {
        let (mut reach, mut seen, mut waiting) = (Reach::default(), HashSet::default(), Vec::new());
        for (root, target) in self.targets() {
            match target {
                Target::Class(own) if class.is_some_and(|class| self.iri(own) != class) => continue,
                Target::ObjectsOf(predicate) => {
                    reach.forward.insert(self.iri(predicate));
                    reach.backward.insert(self.iri(predicate));
                    waiting.push((root, Subject::Any));
                    continue;
                }
                Target::Query(_) => reach.anything = true,
                Target::Where(condition) => waiting.push((*condition, Subject::Focus)),
                Target::SubjectsOf(predicate) => reach.selecting.extend([self.iri(predicate)]),
                Target::Nodes(_) | Target::Class(_) => {}
            }
            waiting.push((root, Subject::Focus));
        }
        reach.anything |= self.rules().unwrap_or_default().iter().any(|rule| {
            let applies = |target: &Target| !matches!(target, Target::Class(own) if class.is_some_and(|class| self.iri(own) != class));
            self.shape(rule.shape).targets.iter().any(applies) || self.outputs(rule).iter().any(|output| output.about != About::Result)
        });
        while let Some((id, subject)) = waiting.pop() {
            if seen.insert((id, subject)) {
                self.add_shape(self.shape(id), subject, &mut reach, &mut waiting);
            }
        }
        reach
    }

    /// The rules that a node of `class` may be reported for, as [`reach`](Self::reach) understands `class`.
    pub fn rules_for(&self, class: Option<&str>) -> Vec<&Rule> {
        let applies = |target: &Target| !matches!(target, Target::Class(own) if class.is_some_and(|class| self.iri(own) != class));
        let mut waiting: Vec<_> = self
            .targets()
            .filter(|(_, target)| applies(target))
            .map(|(root, _)| root)
            .collect();
        let (mut rules, mut seen) = (Vec::new(), HashSet::default());
        while let Some(id) = waiting.pop() {
            if seen.insert(id) {
                rules.extend(
                    self.shape(id)
                        .constraints
                        .iter()
                        .map(|constraint| &*constraint.rule),
                );
                waiting.extend(&self.shape(id).properties);
            }
        }
        rules.sort_by_key(|rule| rule.number);
        rules
    }

    /// Whether a constraint or a rule asks for `NOW()`, so that its results may change as time passes.
    pub fn reads_clock(&self) -> bool {
        self.constants.reads_clock
    }

    /// The IRIs that the shapes and their queries name, other than as the class of a target.
    pub fn vocabulary(&self) -> impl Iterator<Item = &str> {
        let (terms, classes) = (&self.constants.terms, self.target_classes());
        terms
            .ids()
            .map(|id| terms.term(id))
            .filter(TermRef::is_iri)
            .map(TermRef::text)
            .filter(move |&iri| !classes.contains(iri))
    }

    /// Whether any shape could target a node whose only class is `class`.
    pub fn may_target(&self, class: &str) -> bool {
        self.targets()
            .any(|(_, target)| !matches!(target, Target::Class(own) if self.iri(own) != class))
    }

    /// The classes whose instances are targets.
    pub fn target_classes(&self) -> BTreeSet<String> {
        self.targets()
            .filter_map(|(_, target)| {
                if let Target::Class(class) = target {
                    Some(self.iri(class))
                } else {
                    None
                }
            })
            .collect()
    }

    /// The nodes that `sh:targetNode` names.
    pub fn target_nodes(&self) -> impl Iterator<Item = TermRef<'_>> {
        let sets = self.targets().filter_map(|(_, target)| {
            if let Target::Nodes(set) = target {
                Some(&self.constants.sets[set.0])
            } else {
                None
            }
        });
        sets.flatten().map(|&node| self.constants.term(node))
    }

    /// A warning for each shape that can never apply, in data that has only these classes.
    pub fn idle(&self, classes: &BTreeSet<String>) -> Vec<Diagnostic> {
        let reader = Reader::new(&self.source);
        let absent = reader
            .uses("targetClass")
            .into_iter()
            .filter(|triple| !classes.contains(reader.term(triple[2]).text()));
        let absent = absent.map(|triple| {
            reader.remark(
                triple,
                &format!(
                    "names {}, which nothing is an instance of",
                    reader.show(triple[2])
                ),
            )
        });
        let declared = ["NodeShape", "PropertyShape"]
            .into_iter()
            .flat_map(|class| reader.instances(class));
        let targeted: HashSet<_> = self
            .roots
            .iter()
            .map(|&root| self.shape(root).node.as_ref().as_ref())
            .collect();
        let unused = declared.filter(|&[node, ..]| {
            let is_named = !reader.graph.triples([None, None, Some(node)]).is_empty();
            !is_named
                && !targeted.contains(&reader.term(node))
                && !reader.flag(node, "deactivated").unwrap_or(false)
        });
        let unused = unused.map(|triple| {
            self.source.diagnostic(
                triple,
                format!(
                    "{} has no target, and no shape names it",
                    reader.show(triple[0])
                ),
            )
        });
        absent.chain(unused).collect()
    }

    fn targets(&self) -> impl Iterator<Item = (ShapeId, &Target)> {
        self.roots.iter().flat_map(|&root| {
            self.shape(root)
                .targets
                .iter()
                .map(move |target| (root, target))
        })
    }

    fn iri(&self, constant: &Const) -> String {
        self.constants.term(*constant).text().into()
    }

    fn add_shape(
        &self,
        shape: &Shape,
        subject: Subject,
        reach: &mut Reach,
        named: &mut Vec<(ShapeId, Subject)>,
    ) {
        let values = shape
            .route
            .as_ref()
            .map_or(subject, |route| self.add_route(route, subject, reach));
        named.extend(shape.properties.iter().map(|&property| (property, values)));
        for test in shape.constraints.iter().map(|constraint| &constraint.test) {
            named.extend(
                test.references()
                    .into_iter()
                    .map(|(other, _)| (other, values)),
            );
            match test {
                Test::Equals(other) | Test::Disjoint(other) | Test::LessThan { other, .. } => {
                    self.add_route(other, subject, reach);
                }
                Test::UniqueValuesFor(properties) => self.add_unique(shape, properties, reach),
                Test::Unique(property) => self.add_unique(shape, &[*property], reach),
                Test::Edges { edge_type, .. } => reach.edge_types.extend([edge_type.clone()]),
                Test::Query(_) | Test::Expression(_) => reach.anything = true,
                _ => {}
            }
            if let (Test::LessThan { .. }, Some(Route::Step(Step::Forward(predicate)))) =
                (test, &shape.route)
            {
                reach.compared.insert(self.iri(predicate));
            }
        }
    }

    fn add_unique(&self, shape: &Shape, properties: &[Const], reach: &mut Reach) {
        reach
            .forward
            .extend(properties.iter().map(|property| self.iri(property)));
        for target in &shape.targets {
            match target {
                Target::Class(class) => reach.twins.extend([self.iri(class)]),
                _ => reach.anything = true,
            }
        }
    }

    /// Returns what the route leads to.
    fn add_route(&self, route: &Route, from: Subject, reach: &mut Reach) -> Subject {
        let steps = route.steps();
        let meets_no_literal =
            from != Subject::Any && steps.iter().all(|step| matches!(step, Step::Backward(_)));
        for step in steps {
            match step {
                Step::Forward(predicate) => {
                    reach.forward.insert(self.iri(predicate));
                    if from == Subject::Focus && matches!(route, Route::Step(_)) {
                        reach.direct.insert(self.iri(predicate));
                    } else {
                        reach.indirect.insert(self.iri(predicate));
                    }
                }
                Step::Backward(predicate) if meets_no_literal => {
                    reach.backward.extend([self.iri(predicate)])
                }
                Step::Backward(_) | Step::Except { .. } => reach.anything = true,
            }
        }
        if meets_no_literal {
            Subject::Resource
        } else {
            Subject::Any
        }
    }
}

//! The constraints of Cognite's data-quality vocabulary.

use std::sync::Arc;

use plimsoll_rdf::{Term, Triple};

use super::{Compiler, Draft};
use crate::Path;
use crate::error::Result;
use crate::model::{Constraint, Test};
use crate::report::local_name;

const DQS: &str = "http://purl.org/cognite/dqs#";

impl Compiler<'_, '_> {
    /// Adds the constraint that the triple declares, if it is one of these.
    pub(super) fn dqs_constraint(&mut self, draft: &mut Draft, triple: Triple) -> Result<()> {
        match self.reader.term(triple[1]).text().strip_prefix(DQS) {
            Some("uniquenessConstraint" | "unique") => self.uniqueness(draft, triple),
            Some("edgeExistenceConstraint") => {
                Err(self.reader.ill_formed(triple, "is not supported, so it cannot be evaluated"))
            }
            _ => Ok(()),
        }
    }

    fn uniqueness(&mut self, draft: &mut Draft, origin: Triple) -> Result<()> {
        let (reader, node) = (self.reader, origin[2]);
        let field = |name: &str| reader.optional(node, &format!("{DQS}{name}"));
        let property = field("property")?.ok_or_else(|| reader.ill_formed(origin, "needs a dqs:property"))?;
        let classes = reader.objects(draft.node, "targetClass");
        if classes.is_empty() && !self.classes.contains(&draft.node) || draft.path.is_some() {
            return Err(reader.ill_formed(origin, "must be on a node shape that targets a class"));
        }
        let iri = match reader.term(property[2]) {
            Term::Iri(iri) => iri.to_owned(),
            // A bare name is in the namespace of the class.
            _ => {
                let class = reader.term(classes.first().copied().unwrap_or(draft.node)).text();
                format!(
                    "{}{}",
                    class.strip_suffix(local_name(class)).unwrap_or(class),
                    reader.string(property)?
                )
            }
        };
        let mut rule =
            self.rule(draft, origin, format!("{DQS}UniquenessConstraint"), "must be unique".into())?;
        rule.name = Some(match (field("ruleId")?, reader.term(node)) {
            (Some(id), _) => reader.string(id)?.into(),
            (None, Term::Iri(own)) => local_name(own).into(),
            (None, _) => format!("unique_{}", local_name(&iri)),
        });
        let test = Test::Unique(self.constants.iri(&iri));
        rule.path = Some(Path::Predicate(iri));
        draft.constraints.push(Constraint { test, rule: Arc::new(rule), origin });
        Ok(())
    }
}

//! The constraints of Cognite's data-quality vocabulary.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Term, TermId, Triple};

use super::{Compiler, Draft};
use crate::error::Result;
use crate::model::{Constraint, Test};
use crate::report::{local_name, preferred};
use crate::vocab::DQS;
use crate::{Dialect, Path, Rule, Severity};

const DIMENSION: &str = "http://purl.org/cognite/cdf_dq/DataQuality/dimension";
const UNIQUENESS: &[&str] = &[
    "property",
    "ruleId",
    "schedule",
    "aggregateLimit",
    "detailLimit",
];
const EDGES: &[&str] = &[
    "connectionProperty",
    "edgeType",
    "direction",
    "minCount",
    "maxCount",
    "ruleId",
];

/// The one rewrite of [`Dialect::Cognite`]. It keeps the query's lines.
pub(super) fn require_referrer(query: &str) -> Cow<'_, str> {
    static CHECK: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
        let (name, is_a) = (
            r"(?:[\w.-]*:[\w.-]+|<[^>]+>)",
            format!("(?:a|rdf:type|<{}>)", rdf::TYPE),
        );
        regex::Regex::new(&format!(r"(?i)\?(\w+)\s+({name})\s+\$this\s*\.\s*FILTER\s+NOT\s+EXISTS\s*\{{\s*\?(\w+)\s+{is_a}\s+{name}\s*\.?\s*\}}")).ok()
    });
    CHECK.as_ref().map_or(query.into(), |check| {
        check.replace_all(query, |found: &regex::Captures<'_>| {
            match found[1] == found[3] {
                true => format!(
                    "{{ {} }} UNION {{ FILTER NOT EXISTS {{ ?{} {} $this }} }}",
                    &found[0], &found[1], &found[2]
                ),
                false => found[0].into(),
            }
        })
    })
}

impl Compiler<'_, '_> {
    /// Adds the constraint that the triple declares, if it is one of these.
    pub(super) fn dqs_constraint(&mut self, draft: &mut Draft, origin: Triple) -> Result<()> {
        let (test, rule) = match self.reader.term(origin[1]).text().strip_prefix(DQS) {
            _ if self.dialect == Dialect::CogniteBatch => return Ok(()),
            Some("uniquenessConstraint" | "unique") => self.uniqueness(draft, origin)?,
            Some("edgeExistenceConstraint") => self.edge_existence(draft, origin)?,
            // A misspelt constraint would pass everything.
            Some(_) if !self.reader.term(origin[2]).is_literal() => {
                let complaint = "is not a constraint; expected dqs:uniquenessConstraint or dqs:edgeExistenceConstraint";
                return Err(self.reader.ill_formed(origin, complaint));
            }
            _ => return Ok(()),
        };
        if !self.reader.flag(origin[2], "deactivated")? {
            draft.constraints.push(Constraint {
                test,
                rule: Arc::new(rule),
                origin,
            });
        }
        Ok(())
    }

    /// Of the constraint that the triple declares.
    pub(super) fn dimension(&self, draft: &Draft, origin: Triple) -> Option<String> {
        let is_block = self
            .reader
            .local(origin[1])
            .is_none_or(|parameter| parameter == "sparql");
        let parent = <[TermId; 1]>::try_from(self.reader.subjects("property", draft.node)).ok();
        let mut holders = is_block
            .then_some(origin[2])
            .into_iter()
            .chain([draft.node])
            .chain(parent.into_iter().flatten());
        holders.find_map(|node| self.dimension_of(node))
    }

    fn dimension_of(&self, node: TermId) -> Option<String> {
        preferred(&self.reader.texts(node, DIMENSION)).map(String::from)
    }

    fn uniqueness(&mut self, draft: &Draft, origin: Triple) -> Result<(Test, Rule)> {
        let property = self.property_of(draft, origin, "property", UNIQUENESS)?;
        let unnamed = match self.reader.term(origin[2]) {
            Term::Iri(own) => local_name(own).into(),
            _ => format!("unique_{}", local_name(&property)),
        };
        let mut rule = self.dqs_rule(
            draft,
            origin,
            "UniquenessConstraint",
            unnamed,
            "must be unique".into(),
        )?;
        rule.dimension = self
            .dimension_of(draft.node)
            .or(rule.dimension)
            .or(Some("Uniqueness".into()));
        let test = Test::Unique(self.constants.iri(&property));
        rule.path = Some(Path::Predicate(property));
        Ok((test, rule))
    }

    fn edge_existence(&mut self, draft: &Draft, origin: Triple) -> Result<(Test, Rule)> {
        let reader = self.reader;
        let property = self.property_of(draft, origin, "connectionProperty", EDGES)?;
        let field = |name: &str| reader.optional(origin[2], &format!("{DQS}{name}"));
        let typing =
            field("edgeType")?.ok_or_else(|| reader.ill_formed(origin, "needs a dqs:edgeType"))?;
        let edge_type = reader.string(typing)?;
        if edge_type
            .split_once('/')
            .is_none_or(|(space, id)| space.is_empty() || id.is_empty())
        {
            return Err(reader.must_be(typing, "`space/externalId`"));
        }
        let inwards = match field("direction")? {
            None => false,
            Some(triple) => match reader.string(triple)? {
                "outwards" => false,
                "inwards" => true,
                _ => return Err(reader.must_be(triple, "`outwards` or `inwards`")),
            },
        };
        let [min, max] = ["minCount", "maxCount"].map(|name| {
            match (field(name)?, reader.optional(origin[2], name)?) {
                (Some(_), Some(twice)) => {
                    Err(reader.ill_formed(twice, &format!("repeats dqs:{name}")))
                }
                (own, standard) => own
                    .or(standard)
                    .map(|triple| reader.count(triple))
                    .transpose(),
            }
        });
        let (min, max) = (min?.unwrap_or(0), max?);
        let amount = match max {
            Some(max) if max < min => {
                return Err(reader.ill_formed(origin, "has a maxCount below its minCount"));
            }
            Some(max) if max == min => format!("exactly {max}"),
            Some(max) if min == 0 => format!("at most {max}"),
            Some(max) => format!("{min} to {max}"),
            None => format!("at least {min}"),
        };
        if min == 0 && max.is_none() {
            self.warnings.push(reader.remark(
                origin,
                "has no minCount or maxCount, so every node passes it",
            ));
        }
        let description = format!(
            "must have {amount} {} {} of type {edge_type}",
            if inwards { "incoming" } else { "outgoing" },
            if max.unwrap_or(min) == 1 {
                "edge"
            } else {
                "edges"
            },
        );
        let unnamed = format!("edge_exists_{}", local_name(&property));
        let mut rule = self.dqs_rule(
            draft,
            origin,
            "EdgeExistenceConstraint",
            unnamed,
            description,
        )?;
        rule.path = Some(Path::Predicate(property));
        Ok((
            Test::Edges {
                edge_type: edge_type.into(),
                inwards,
                count: min..=max.unwrap_or(usize::MAX),
            },
            rule,
        ))
    }

    /// Checks the block's place and terms, and returns the IRI that its `field` names.
    fn property_of(
        &self,
        draft: &Draft,
        origin: Triple,
        field: &str,
        terms: &[&str],
    ) -> Result<String> {
        let reader = self.reader;
        for triple in reader.graph.triples([Some(origin[2]), None, None]) {
            if reader
                .term(triple[1])
                .text()
                .strip_prefix(DQS)
                .is_some_and(|term| !terms.contains(&term))
            {
                return Err(reader.ill_formed(
                    triple,
                    &format!("is unknown here; expected dqs:{}", terms.join(", dqs:")),
                ));
            }
        }
        let property = reader.optional(origin[2], &format!("{DQS}{field}"))?;
        let property =
            property.ok_or_else(|| reader.ill_formed(origin, &format!("needs a dqs:{field}")))?;
        let classes = reader.objects(draft.node, "targetClass");
        if classes.is_empty() && !self.classes.contains(&draft.node) || draft.path.is_some() {
            return Err(reader.ill_formed(origin, "must be on a node shape that targets a class"));
        }
        let name = match reader.term(property[2]) {
            Term::Iri(iri) if self.dialect == Dialect::Standard => return Ok(iri.into()),
            Term::Iri(iri) => local_name(iri),
            _ => reader.string(property)?,
        };
        // A bare name is in the namespace of the class.
        let class = reader
            .term(classes.first().copied().unwrap_or(draft.node))
            .text();
        Ok(format!(
            "{}{name}",
            class.strip_suffix(local_name(class)).unwrap_or(class)
        ))
    }

    /// The block's own id, severity and messages win over its shape's.
    fn dqs_rule(
        &mut self,
        draft: &Draft,
        origin: Triple,
        component: &str,
        unnamed: String,
        description: String,
    ) -> Result<Rule> {
        let (reader, block) = (self.reader, origin[2]);
        let mut rule = self.rule(draft, origin, format!("{DQS}{component}"), description)?;
        let id = reader
            .optional(block, &format!("{DQS}ruleId"))?
            .map(|id| reader.string(id))
            .transpose()?;
        rule.name = Some(id.map_or(unnamed, String::from));
        if let Some(severity) = reader.optional(block, "severity")? {
            rule.severity = Severity::from_iri(reader.iri(severity)?);
        }
        let messages = reader.texts(block, "message");
        if !messages.is_empty() {
            rule.messages = messages;
        }
        Ok(rule)
    }
}

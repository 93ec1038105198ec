//! The constraint components of SHACL Core.

use std::cmp::Ordering::{Greater, Less};

use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{TermId, Triple};

use super::{Compiler, Described, Draft, closure};
use crate::Path;
use crate::error::Result;
use crate::model::{Const, ShapeId, Test, ValueTest};
use crate::path::Route;
use crate::pattern::Pattern;

/// The properties that each declare a constraint.
pub(super) const PARAMETERS: &[&str] = &[
    "property",
    "class",
    "datatype",
    "nodeKind",
    "minCount",
    "maxCount",
    "minExclusive",
    "minInclusive",
    "maxExclusive",
    "maxInclusive",
    "minLength",
    "maxLength",
    "pattern",
    "languageIn",
    "uniqueLang",
    "equals",
    "disjoint",
    "lessThan",
    "lessThanOrEquals",
    "not",
    "and",
    "or",
    "xone",
    "node",
    "qualifiedMinCount",
    "qualifiedMaxCount",
    "closed",
    "hasValue",
    "in",
    "singleLine",
    "rootClass",
    "someValue",
    "memberShape",
    "uniqueValuesFor",
    "reifierShape",
    "reificationRequired",
    "nodeByExpression",
    "sparql",
    "expression",
];

const NEED_A_PATH: &[&str] = &[
    "minCount",
    "maxCount",
    "uniqueLang",
    "lessThan",
    "lessThanOrEquals",
];
const SINGLE_VALUED: &[&str] = &[
    "datatype",
    "nodeKind",
    "minCount",
    "maxCount",
    "minLength",
    "maxLength",
    "in",
    "languageIn",
];

impl Compiler<'_, '_> {
    /// `None` where the parameter asks for nothing, as `sh:closed false` does.
    pub(super) fn core_test(
        &mut self,
        parameter: &str,
        triple: Triple,
        draft: &Draft,
    ) -> Result<Option<Described>> {
        let reader = self.reader;
        if draft.path.is_none() && NEED_A_PATH.contains(&parameter) {
            return Err(reader.ill_formed(triple, "needs a sh:path on the same shape"));
        }
        if SINGLE_VALUED.contains(&parameter)
            && reader.all(draft.node, parameter).get(1) == Some(&triple)
        {
            self.warnings
                .push(reader.remark(triple, "should have only one value; all of them apply"));
        }
        let values = |count: usize| format!("{count} value{}", if count == 1 { "" } else { "s" });
        Ok(Some(match parameter {
            "uniqueLang" | "singleLine" | "reificationRequired" if !reader.boolean(triple)? => {
                return Ok(None);
            }
            "minCount" => match reader.count(triple)? {
                1 => (Test::MinCount(1), "must have a value".into()),
                min => (
                    Test::MinCount(min),
                    format!("must have at least {}", values(min)),
                ),
            },
            "maxCount" => reader.count(triple).map(|max| {
                (
                    Test::MaxCount(max),
                    format!("must have at most {}", values(max)),
                )
            })?,
            "uniqueLang" => (
                Test::UniqueLang,
                "must have one value in each language at most".into(),
            ),
            "hasValue" => (
                Test::HasValue(self.constant(triple[2])),
                format!("must have the value {}", reader.show(triple[2])),
            ),
            "equals" | "disjoint" | "lessThan" | "lessThanOrEquals" => {
                self.pair(parameter, triple)?
            }
            "qualifiedMinCount" | "qualifiedMaxCount" => return self.qualified(parameter, triple),
            "someValue" => {
                let test = Test::Qualified {
                    shape: self.mention(triple[2], triple)?,
                    siblings: Vec::new(),
                    min: 1,
                    max: None,
                };
                (
                    test,
                    format!(
                        "must have a value that conforms to {}",
                        self.shape_name(triple[2])
                    ),
                )
            }
            "closed" => return self.closed(triple),
            "uniqueValuesFor" => {
                let (properties, names) = self.iris(triple, " and ")?;
                (
                    Test::UniqueValuesFor(properties),
                    format!("must not share its {names} with another node"),
                )
            }
            "reificationRequired" if !reader.all(draft.node, "reifierShape").is_empty() => {
                return Ok(None);
            }
            "reifierShape" | "reificationRequired" => {
                let Some(Path::Predicate(predicate)) = &draft.path else {
                    return Err(reader.ill_formed(triple, "needs a sh:path that is one IRI"));
                };
                let shape = (parameter == "reifierShape")
                    .then(|| self.mention(triple[2], triple))
                    .transpose()?;
                let required = reader.flag(draft.node, "reificationRequired")?;
                (
                    Test::Reifier {
                        predicate: self.constants.iri(predicate),
                        shape,
                        required,
                    },
                    "must have conforming annotations".into(),
                )
            }
            "expression" => (
                Test::Expression(self.node_expression(triple)?),
                "must make its expression true".into(),
            ),
            _ => self
                .value_test(parameter, triple)
                .map(|(test, description)| (Test::Each(test), description))?,
        }))
    }

    fn value_test(&mut self, parameter: &str, triple: Triple) -> Result<(ValueTest, String)> {
        let reader = self.reader;
        let [shape, _, object] = triple;
        Ok(match parameter {
            "class" => self.iris(triple, " or ").map(|(classes, names)| {
                (
                    ValueTest::Class(classes),
                    format!("must be an instance of {names}"),
                )
            })?,
            "rootClass" => self.iris(triple, " or ").map(|(roots, names)| {
                (
                    ValueTest::RootClass(roots),
                    format!("must be {names}, or a subclass"),
                )
            })?,
            "datatype" => {
                let (datatypes, names) = self.iris(triple, " or ")?;
                let iris = datatypes
                    .into_iter()
                    .map(|datatype| self.constants.term(datatype).text().into());
                (
                    ValueTest::Datatype(iris.collect()),
                    format!("must be a valid {names}"),
                )
            }
            "nodeKind" => self.node_kind(triple)?,
            "minExclusive" | "minInclusive" | "maxExclusive" | "maxInclusive" => {
                if Value::of(reader.term(object))
                    .is_none_or(|bound| bound.compare(&bound).is_none())
                {
                    return Err(reader.must_be(
                        triple,
                        "a valid number, date, time, duration, string or boolean",
                    ));
                }
                let (side, inclusive, words) = match parameter {
                    "minExclusive" => (Greater, false, "greater than"),
                    "minInclusive" => (Greater, true, "at least"),
                    "maxExclusive" => (Less, false, "less than"),
                    _ => (Less, true, "at most"),
                };
                (
                    ValueTest::Range {
                        bound: self.constant(object),
                        side,
                        inclusive,
                    },
                    format!("must be {words} {}", reader.show(object)),
                )
            }
            "minLength" => reader.count(triple).map(|n| {
                (
                    ValueTest::MinLength(n),
                    format!("must have a length of at least {n}"),
                )
            })?,
            "maxLength" => reader.count(triple).map(|n| {
                (
                    ValueTest::MaxLength(n),
                    format!("must have a length of at most {n}"),
                )
            })?,
            "pattern" => {
                let text = reader.string(triple)?;
                let flags = reader
                    .optional(shape, "flags")?
                    .map_or(Ok(""), |flags| reader.string(flags))?;
                let pattern = Pattern::new(text, flags).map_err(|cause| {
                    reader.ill_formed(triple, &format!("is not valid: {cause}"))
                })?;
                (ValueTest::Pattern(pattern), format!("must match {text}"))
            }
            "singleLine" => (ValueTest::SingleLine, "must be a single line".into()),
            "languageIn" => {
                let members = reader.list(triple)?;
                if !members
                    .iter()
                    .all(|&member| reader.term(member).is_literal())
                {
                    return Err(reader.must_be(triple, "a list of strings"));
                }
                let ranges = members
                    .iter()
                    .map(|&member| reader.term(member).text().to_ascii_lowercase());
                (
                    ValueTest::LanguageIn(ranges.collect()),
                    format!(
                        "must be in one of the languages {}",
                        self.listing(&members, ", ")
                    ),
                )
            }
            "in" => {
                let members = reader.list(triple)?;
                let set = members
                    .iter()
                    .map(|&member| self.constant(member))
                    .collect();
                (
                    ValueTest::In(self.constants.set(set)),
                    format!("must be one of {}", self.listing(&members, ", ")),
                )
            }
            "and" => (
                ValueTest::And(self.shapes(triple)?),
                "must conform to all of the listed shapes".into(),
            ),
            "or" => (
                ValueTest::Or(self.shapes(triple)?),
                "must conform to at least one of the listed shapes".into(),
            ),
            "xone" => (
                ValueTest::Xone(self.shapes(triple)?),
                "must conform to exactly one of the listed shapes".into(),
            ),
            "not" => (
                ValueTest::Not(self.mention(object, triple)?),
                format!("must not conform to {}", self.shape_name(object)),
            ),
            "memberShape" => (
                ValueTest::Members(self.mention(object, triple)?),
                format!(
                    "must be a list whose members conform to {}",
                    self.shape_name(object)
                ),
            ),
            _ => {
                if parameter == "nodeByExpression" && reader.local(object) == Some("this")
                    || parameter != "node" && reader.term(object).is_blank()
                {
                    return Err(reader.must_be(triple, "the IRI of a shape"));
                }
                (
                    ValueTest::And(vec![self.mention(object, triple)?]),
                    format!("must conform to {}", self.shape_name(object)),
                )
            }
        })
    }

    fn node_kind(&self, triple: Triple) -> Result<(ValueTest, String)> {
        let reader = self.reader;
        let mut kinds = String::new();
        for member in reader.one_or_list(triple)? {
            let known = [
                "IRI",
                "BlankNode",
                "Literal",
                "BlankNodeOrIRI",
                "BlankNodeOrLiteral",
                "IRIOrLiteral",
            ];
            let kind = reader.local(member).filter(|kind| known.contains(kind));
            kinds += kind.ok_or_else(|| {
                reader.must_be(triple, &format!("one of sh:{}", known.join(", sh:")))
            })?;
        }
        let [iri, blank, literal] =
            ["IRI", "BlankNode", "Literal"].map(|kind| kinds.contains(kind));
        let words = [
            (iri, "an IRI"),
            (blank, "a blank node"),
            (literal, "a literal"),
        ];
        let words: Vec<_> = words
            .into_iter()
            .filter_map(|(allowed, words)| allowed.then_some(words))
            .collect();
        Ok((
            ValueTest::NodeKind {
                iri,
                blank,
                literal,
            },
            format!("must be {}", words.join(" or ")),
        ))
    }

    fn pair(&mut self, parameter: &str, triple: Triple) -> Result<Described> {
        let path = self.reader.path(triple)?;
        let (other, name) = (
            Route::new(&path, true, &mut self.constants),
            path.shorten(&self.reader.source.prefixes),
        );
        Ok(match parameter {
            "equals" => (
                Test::Equals(other),
                format!("must have the same values as {name}"),
            ),
            "disjoint" => (
                Test::Disjoint(other),
                format!("must share no value with {name}"),
            ),
            "lessThan" => (
                Test::LessThan {
                    other,
                    or_equal: false,
                },
                format!("must be less than {name}"),
            ),
            _ => (
                Test::LessThan {
                    other,
                    or_equal: true,
                },
                format!("must be at most {name}"),
            ),
        })
    }

    fn qualified(&mut self, parameter: &str, triple: Triple) -> Result<Option<Described>> {
        let reader = self.reader;
        let (node, count) = (triple[0], reader.count(triple)?);
        let Some(qualifier) = reader.optional(node, "qualifiedValueShape")? else {
            self.warnings
                .push(reader.remark(triple, "has no effect without a sh:qualifiedValueShape"));
            return Ok(None);
        };
        let mut siblings = Vec::new();
        if reader.flag(node, "qualifiedValueShapesDisjoint")? {
            let beside = reader
                .subjects("property", node)
                .into_iter()
                .flat_map(|parent| reader.objects(parent, "property"));
            for other in beside
                .flat_map(|sibling| reader.all(sibling, "qualifiedValueShape"))
                .filter(|other| other[2] != qualifier[2])
            {
                siblings.push(self.mention(other[2], other)?);
            }
        }
        let (min, max, words) = if parameter == "qualifiedMinCount" {
            (count, None, "least")
        } else {
            (0, Some(count), "most")
        };
        let test = Test::Qualified {
            shape: self.mention(qualifier[2], qualifier)?,
            siblings,
            min,
            max,
        };
        Ok(Some((
            test,
            format!(
                "must have at {words} {count} of its values conform to {}",
                self.shape_name(qualifier[2])
            ),
        )))
    }

    fn closed(&mut self, triple: Triple) -> Result<Option<Described>> {
        let reader = self.reader;
        let by_types = reader.local(triple[2]) == Some("ByTypes");
        if !by_types && !reader.boolean(triple)? {
            return Ok(None);
        }
        let mut allowed = if by_types {
            vec![self.constants.iri(rdf::TYPE)]
        } else {
            self.own_properties(triple[0])
        };
        for ignored in reader.all(triple[0], "ignoredProperties") {
            allowed.extend(
                reader
                    .list(ignored)?
                    .into_iter()
                    .map(|property| self.constant(property)),
            );
        }
        if by_types && self.properties_by_class.is_empty() {
            self.collect_properties_by_class();
        }
        Ok(Some((
            Test::Closed {
                allowed: self.constants.set(allowed),
                by_types,
            },
            "is not a property that the shape allows".into(),
        )))
    }

    fn own_properties(&mut self, shape: TermId) -> Vec<Const> {
        let reader = self.reader;
        let paths = reader
            .objects(shape, "property")
            .into_iter()
            .flat_map(|property| reader.objects(property, "path"));
        paths
            .filter(|&path| reader.term(path).is_iri())
            .map(|path| self.constant(path))
            .collect()
    }

    fn collect_properties_by_class(&mut self) {
        let reader = self.reader;
        let mut classes: Vec<_> = self
            .classes
            .iter()
            .copied()
            .chain(reader.uses("targetClass").iter().map(|t| t[2]))
            .collect();
        classes.sort_unstable();
        for class in classes {
            let related = |node| {
                [
                    reader.objects(node, rdfs::SUB_CLASS_OF),
                    reader.subjects("targetClass", node),
                    reader.objects(node, "node"),
                ]
                .concat()
            };
            let properties = closure(class, related)
                .into_iter()
                .flat_map(|shape| self.own_properties(shape))
                .collect();
            let class = self.constant(class);
            self.properties_by_class.insert(class, properties);
        }
    }

    /// One IRI or a list of them, and their names.
    fn iris(&mut self, triple: Triple, separator: &str) -> Result<(Vec<Const>, String)> {
        let members = self.reader.one_or_list(triple)?;
        if !members
            .iter()
            .all(|&member| self.reader.term(member).is_iri())
        {
            return Err(self.reader.must_be(triple, "an IRI, or a list of IRIs"));
        }
        Ok((
            members
                .iter()
                .map(|&member| self.constant(member))
                .collect(),
            self.listing(&members, separator),
        ))
    }

    fn shapes(&mut self, triple: Triple) -> Result<Vec<ShapeId>> {
        self.reader
            .list(triple)?
            .into_iter()
            .map(|member| self.mention(member, triple))
            .collect()
    }

    fn shape_name(&self, shape: TermId) -> String {
        if self.reader.term(shape).is_iri() {
            self.reader.show(shape)
        } else {
            "the nested shape".into()
        }
    }

    fn listing(&self, members: &[TermId], separator: &str) -> String {
        const SHOWN: usize = 10;
        let shown = members
            .iter()
            .take(SHOWN)
            .map(|&member| self.reader.show(member))
            .collect::<Vec<_>>()
            .join(separator);
        if members.len() > SHOWN {
            format!("{shown} and {} more", members.len() - SHOWN)
        } else {
            shown
        }
    }
}

//! Writes the lines about rows as SHACL, for the columns as they are.
//!
//! One bad cell makes an undeclared column text, and then every cell would fail a range. So a line that needs another
//! type reads the column through a property of its own, which nothing else sees.

use std::collections::BTreeMap;

use plimsoll_contract::{ColumnType, JobError, Schema, fold_name};
use plimsoll_invalidation::Zone;
use plimsoll_rdf::{Source, Term};
use plimsoll_runtime::{Namespace, datatype, fits};
use plimsoll_shacl::Shapes;

use super::options::{Condition, Severity, Test, ValueTest};
use super::{Entry, Expectations, Manner, Reading, Schemas, value_form};
use crate::spec::{PredicateNames, class_of};

const PREFIXES: &str = "@prefix sh:  <http://www.w3.org/ns/shacl#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix dqs: <http://purl.org/cognite/dqs#> .
@prefix dq:  <http://purl.org/cognite/cdf_dq/DataQuality/> .
";
/// A message lists no more values.
const LISTED: usize = 8;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Generated {
    pub(crate) turtle: String,
    /// By predicate.
    pub(crate) readings: BTreeMap<String, Reading>,
}

struct Writer<'a> {
    namespace: &'a Namespace,
    spellings: &'a PredicateNames,
    own: (&'a str, &'a Schema),
    schemas: &'a Schemas<'a>,
    lines: &'a Expectations,
    readings: BTreeMap<String, Reading>,
}

impl Expectations {
    /// `spellings` are those of the shapes beside them.
    pub(crate) fn generate(
        &self,
        namespace: &Namespace,
        spellings: &PredicateNames,
        schemas: &Schemas<'_>,
    ) -> Result<Generated, JobError> {
        let own = *schemas
            .iter()
            .find(|(name, _)| *name == self.dataset)
            .ok_or_else(|| JobError::permanent("the check's dataset is not among its inputs"))?;
        let mut writer = Writer {
            namespace,
            spellings,
            own,
            schemas,
            lines: self,
            readings: BTreeMap::new(),
        };
        let mut turtle = format!(
            "{PREFIXES}\n[] a sh:NodeShape ; sh:targetClass {} .\n",
            writer.class(own)
        );
        // Without any column no table has come yet.
        for (entry, test) in self.tests().filter(|_| !own.1.columns.is_empty()) {
            if let Some(constraint) = writer.constraint(entry, test)? {
                turtle += &format!(
                    "\n[] a sh:NodeShape ; {} ;\n    {constraint} .\n",
                    writer.target(entry)?
                );
            }
        }
        Ok(Generated {
            turtle,
            readings: writer.readings,
        })
    }
}

fn text(own: &str) -> String {
    Term::string(own).to_string()
}

fn literal(kind: &ColumnType, cell: &str) -> String {
    format!(
        "{}^^xsd:{}",
        text(&kind.standard_form(cell)),
        datatype(kind).rsplit('#').next().unwrap_or_default()
    )
}

fn is_number(kind: &ColumnType) -> bool {
    matches!(
        kind,
        ColumnType::Integer | ColumnType::Decimal | ColumnType::Float
    )
}

fn is_time(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Date | ColumnType::Timestamp)
}

pub(super) fn between<T: std::fmt::Display>(bounds: &[Option<T>; 2]) -> String {
    match bounds {
        [Some(min), Some(max)] => format!("from {min} to {max}"),
        [Some(min), None] => format!("at least {min}"),
        [None, max] => format!(
            "at most {}",
            max.as_ref().map(T::to_string).unwrap_or_default()
        ),
    }
}

/// A query's expression for a term, with a date as its first instant.
fn instant(term: &str) -> String {
    format!(
        "IF(DATATYPE({term}) = xsd:date, STRDT(CONCAT(SUBSTR(STR({term}), 1, 10), 'T00:00:00', SUBSTR(STR({term}), 11)), xsd:dateTime), {term})"
    )
}

/// A query's condition that `variable` is a time within the bounds. A day includes all of its times. A bound without
/// an offset is in `local`, or else in UTC.
fn within(
    variable: &str,
    bounds: &[Option<String>; 2],
    given: &ColumnType,
    local: Option<&Zone>,
) -> String {
    let side = |bound: &String, is_end: bool| {
        let (day, zone) = bound.split_at_checked(10).unwrap_or((bound, ""));
        let (operator, time) = match (given, is_end) {
            (ColumnType::Date, false) => (">=", format!("{day}T00:00:00{zone}")),
            (ColumnType::Date, true) => ("<", format!("{day}T24:00:00{zone}")),
            (_, false) => (">=", bound.clone()),
            (_, true) => ("<=", bound.clone()),
        };
        let in_zone = local.and_then(|local| match (given, is_end) {
            (ColumnType::Date, _) if !zone.is_empty() => None,
            (ColumnType::Date, true) => local.end_of(day).ok(),
            _ => local.instant(bound),
        });
        let time = in_zone.map_or(time, |instant| instant.to_string());
        format!(
            "{} {operator} {}",
            instant(variable),
            literal(&ColumnType::Timestamp, &time)
        )
    };
    Vec::from_iter(
        bounds
            .iter()
            .zip([false, true])
            .filter_map(|(own, is_end)| Some(side(own.as_ref()?, is_end))),
    )
    .join(" && ")
}

/// What cannot be evaluated fails too.
fn unless(pattern: &str, condition: &str) -> String {
    format!(
        "sh:sparql [ sh:select {} ]",
        text(&format!(
            "SELECT $this ?value {{ $this $PATH ?value {pattern}FILTER (!COALESCE({condition}, false)) }}"
        ))
    )
}

/// In XPath, `\w` has symbols and lacks `_`.
fn usual_pattern(pattern: &str) -> String {
    let (mut usual, mut chars, mut depth) = (String::new(), pattern.chars(), 0_usize);
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('w')) => {
                usual += if depth > 0 {
                    r"\p{L}\p{N}_"
                } else {
                    r"[\p{L}\p{N}_]"
                }
            }
            (_, Some('W')) if depth == 0 => usual += r"[^\p{L}\p{N}_]",
            (_, escaped) => {
                depth = depth.saturating_add_signed(isize::from(c == '[') - isize::from(c == ']'));
                usual.extend([c].into_iter().chain(escaped));
            }
        }
    }
    usual
}

impl Writer<'_> {
    fn class(&self, (name, schema): (&str, &Schema)) -> String {
        Term::Iri(self.namespace.iri(class_of(name, schema))).to_string()
    }

    /// A column's place, and its type: its own, or if that was only inferred to be text, one that a line gives it.
    fn column(&self, entry: &Entry, name: &str) -> Result<(usize, ColumnType), JobError> {
        let place = entry.column(self.own, name)?;
        let column = &self.own.1.columns[place];
        let stated = self.lines.tests().find_map(|(_, test)| match test {
            Test::Value(own, ValueTest::Type(kind))
                if column.inferred && self.own.1.place(own) == Some(place) =>
            {
                Some(kind.clone())
            }
            _ => None,
        });
        Ok((
            place,
            column
                .kind
                .clone()
                .filter(|kind| *kind != ColumnType::Text)
                .or(stated)
                .unwrap_or(ColumnType::Text),
        ))
    }

    /// The predicate that gives a column's cells as this type, or as their own.
    fn path(&mut self, place: usize, kind: Option<&ColumnType>) -> String {
        let mut predicate = self.spellings.predicate(self.namespace, self.own.1, place);
        if let Some(kind) = kind.filter(|&kind| {
            kind != self.own.1.columns[place]
                .kind
                .as_ref()
                .unwrap_or(&ColumnType::Text)
        }) {
            predicate += &if let ColumnType::Ref(dataset) = kind {
                format!("?ref={dataset}")
            } else {
                format!("?as={kind}")
            };
            self.readings.insert(
                predicate.clone(),
                Reading::new(place, kind.clone(), Manner::Strict),
            );
        }
        Term::Iri(predicate).to_string()
    }

    /// The predicate that gives a column's cells as text that equal values share.
    fn value_path(&mut self, place: usize) -> String {
        let predicate = self.spellings.predicate(self.namespace, self.own.1, place) + "?as=value";
        let zone = self.lines.local_zone().cloned();
        let reading = Reading {
            zone,
            ..Reading::new(place, ColumnType::Text, Manner::ByValue)
        };
        self.readings.insert(predicate.clone(), reading);
        Term::Iri(predicate).to_string()
    }

    /// As [`path`](Self::path), for ordering. A type that was only inferred says nothing of the cells that came later.
    fn ordered_path(&mut self, place: usize, kind: &ColumnType) -> String {
        if !self.own.1.columns[place].inferred {
            return self.path(place, Some(kind));
        }
        let predicate =
            self.spellings.predicate(self.namespace, self.own.1, place) + &format!("?like={kind}");
        self.readings.insert(
            predicate.clone(),
            Reading::new(place, kind.clone(), Manner::Loose),
        );
        Term::Iri(predicate).to_string()
    }

    /// The predicate that gives a column's dates and times as instants in the node's zone, unless that is UTC.
    /// A finding still has the cell as it is written, from the constraint's own path.
    fn zoned_path(
        &mut self,
        place: usize,
        kind: &ColumnType,
        may_be_loose: bool,
    ) -> Option<String> {
        let zone = self.lines.local_zone()?.clone();
        let is_loose = may_be_loose && self.own.1.columns[place].inferred;
        let (word, manner) = if is_loose {
            ("like", Manner::Loose)
        } else {
            ("as", Manner::Strict)
        };
        let column = self.spellings.predicate(self.namespace, self.own.1, place);
        let predicate = format!("{column}?{word}={kind}&in={zone}");
        let reading = Reading {
            zone: Some(zone),
            ..Reading::new(place, kind.clone(), manner)
        };
        self.readings.insert(predicate.clone(), reading);
        Some(Term::Iri(predicate).to_string())
    }

    fn target(&mut self, entry: &Entry) -> Result<String, JobError> {
        let conditions = entry
            .line
            .when
            .iter()
            .map(|(column, condition)| self.condition(entry, column, condition));
        Ok(match conditions.collect::<Result<String, _>>()? {
            none if none.is_empty() => format!("sh:targetClass {}", self.class(self.own)),
            all => format!("sh:targetWhere [ sh:class {}{all} ]", self.class(self.own)),
        })
    }

    fn condition(
        &mut self,
        entry: &Entry,
        column: &str,
        condition: &Condition,
    ) -> Result<String, JobError> {
        let count = if condition.present == Some(false) {
            "sh:maxCount 0"
        } else {
            "sh:minCount 1"
        };
        let mut parts = vec![(
            self.path(entry.column(self.own, column)?, None),
            count.into(),
        )];
        for test in condition.tests().map_err(|cause| entry.error(cause))? {
            parts.push(
                self.value(entry, column, &test)
                    .map(|(path, body, _)| (path, body))?,
            );
        }
        if !condition.not.0.is_empty() {
            let (path, body, _) =
                self.value(entry, column, &ValueTest::Values(condition.not.0.clone()))?;
            parts.push((path, format!("sh:not [ {body} ]")));
        }
        Ok(parts
            .iter()
            .map(|(path, body)| format!(" ; sh:property [ sh:path {path} ; {body} ]"))
            .collect())
    }

    /// `None` for a test of the whole dataset.
    fn constraint(&mut self, entry: &Entry, test: &Test) -> Result<Option<String>, JobError> {
        let (line, name) = (&entry.line, text(&entry.name(test)));
        let severity = if line.severity == Severity::Violation {
            String::new()
        } else {
            format!(" ; sh:severity sh:{:?}", line.severity)
        };
        let labels = |message: &str| {
            let message = text(line.message.as_deref().unwrap_or(message));
            format!(
                "sh:message {message} ; dq:dimension {}{severity}",
                text(&entry.dimension(test))
            )
        };
        let (path, body, message) = match test {
            Test::Required(column) => (
                self.path(entry.column(self.own, column)?, None),
                "sh:minCount 1".into(),
                "must have a value".into(),
            ),
            Test::Value(column, test) => self.value(entry, column, test)?,
            Test::Compare(columns, operator) => self.comparison(entry, columns, operator)?,
            Test::Unique(columns) => {
                let paths = columns
                    .iter()
                    .map(|name| {
                        Ok(match self.column(entry, name)? {
                            (
                                place,
                                ColumnType::Decimal | ColumnType::Float | ColumnType::Timestamp,
                            ) => self.value_path(place),
                            (place, ColumnType::Integer | ColumnType::Date)
                                if self.own.1.columns[place].inferred =>
                            {
                                self.value_path(place)
                            }
                            (place, _) if self.own.1.columns[place].is_mixed => {
                                self.value_path(place)
                            }
                            (place, _) => self.path(place, None),
                        })
                    })
                    .collect::<Result<Vec<_>, JobError>>()?;
                return Ok(Some(match &paths[..] {
                    [only] if line.when.is_empty() => format!(
                        "dqs:uniquenessConstraint [ dqs:property {only} ; dqs:ruleId {name} ; {} ]",
                        labels("must be unique")
                    ),
                    _ => format!(
                        "sh:uniqueValuesFor ( {} ) ; sh:name {name} ; {}",
                        paths.join(" "),
                        labels(&format!(
                            "must not have the same {} as this other row",
                            columns.join(", ")
                        ))
                    ),
                }));
            }
            Test::Freshness(column, _) => return entry.column(self.own, column).map(|_| None),
            Test::RowCount(_) | Test::VolumeChange(_) | Test::Query => return Ok(None),
        };
        Ok(Some(format!(
            "sh:property [ sh:path {path} ; {body} ;\n        sh:name {name} ; {} ]",
            labels(&message)
        )))
    }

    /// A path, the constraints on it, and what they ask in words.
    fn value(
        &mut self,
        entry: &Entry,
        column: &str,
        test: &ValueTest,
    ) -> Result<(String, String, String), JobError> {
        let (place, own) = self.column(entry, column)?;
        let parameters = |names: [&str; 2], values: [Option<String>; 2]| {
            Vec::from_iter(
                names
                    .iter()
                    .zip(values)
                    .filter_map(|(name, value)| Some(format!("sh:{name} {}", value?))),
            )
            .join(" ; ")
        };
        let (kind, body, message) = match test {
            ValueTest::Type(kind) => (
                kind.clone(),
                format!("sh:datatype <{}>", datatype(kind)),
                format!("must be of the type {kind}"),
            ),
            ValueTest::Range(bounds, given) => {
                let kind = if is_number(&own) && is_number(given) || is_time(&own) && is_time(given)
                {
                    own
                } else {
                    given.clone()
                };
                let is_open = self.own.1.columns[place].inferred;
                let body = if [&kind, given].contains(&&ColumnType::Timestamp)
                    || is_open && is_time(given)
                {
                    match self.zoned_path(place, &kind, true) {
                        Some(zoned) => unless(
                            &format!("; {zoned} ?time "),
                            &within("?time", bounds, given, self.lines.local_zone()),
                        ),
                        None => unless("", &within("?value", bounds, given, None)),
                    }
                } else {
                    // As one constraint, so that a cell of the wrong type is one finding.
                    let terms = bounds.clone().map(|bound| Some(literal(given, &bound?)));
                    let both = parameters(["minInclusive", "maxInclusive"], terms);
                    if bounds.contains(&None) {
                        both
                    } else {
                        format!("sh:node [ {both} ]")
                    }
                };
                return Ok((
                    self.ordered_path(place, &kind),
                    body,
                    format!("must be {}", between(bounds)),
                ));
            }
            ValueTest::Length(bounds) => (
                ColumnType::Text,
                parameters(
                    ["minLength", "maxLength"],
                    bounds.map(|own| Some(own?.to_string())),
                ),
                format!("must have {} characters", between(bounds)),
            ),
            ValueTest::Pattern(pattern) => {
                // Alone, so that an error has the line's place and not one in the shapes.
                let body = format!("sh:pattern {}", text(&usual_pattern(pattern)));
                let tried = Shapes::read(Source::turtle(
                    "",
                    &format!("{PREFIXES}[] sh:targetNode 1 ; {body} ."),
                ));
                tried.map_err(|error| {
                    entry.error(format!(
                        "`pattern` is no regular expression: {}",
                        error.to_string().rsplit(": ").next().unwrap_or_default()
                    ))
                })?;
                (ColumnType::Text, body, format!("must match {pattern}"))
            }
            ValueTest::Values(values) => {
                let all = |show: &dyn Fn(&str) -> String| {
                    Vec::from_iter(values.iter().map(|value| show(value))).join(" ")
                };
                let fit = |kind: &ColumnType| {
                    values.iter().all(|value| {
                        fits(kind, value) && !matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..])
                    })
                };
                let is_open = own == ColumnType::Text && self.own.1.columns[place].inferred;
                // Words need no second reading.
                let has_spellings = values.iter().any(|value| {
                    [
                        ColumnType::Decimal,
                        ColumnType::Boolean,
                        ColumnType::Timestamp,
                    ]
                    .iter()
                    .any(|kind| fits(kind, value))
                });
                let (path, body) = match own {
                    // 1.0 is 1.
                    _ if is_number(&own) && fit(&ColumnType::Decimal) => {
                        let each = all(&|value| {
                            format!(
                                "[ sh:minInclusive {0} ; sh:maxInclusive {0} ]",
                                literal(&ColumnType::Decimal, value)
                            )
                        });
                        (self.ordered_path(place, &own), format!("sh:or ( {each} )"))
                    }
                    ColumnType::Boolean if fit(&own) => (
                        self.path(place, Some(&own)),
                        format!("sh:in ( {} )", all(&|value| literal(&own, value))),
                    ),
                    _ if has_spellings
                        && (is_open || is_number(&own) || own == ColumnType::Timestamp) =>
                    {
                        (
                            self.value_path(place),
                            format!(
                                "sh:in ( {} )",
                                all(&|value| text(&value_form(value, self.lines.local_zone())))
                            ),
                        )
                    }
                    _ => (
                        self.path(place, Some(&ColumnType::Text)),
                        format!("sh:in ( {} )", all(&text)),
                    ),
                };
                let more = if values.len() > LISTED {
                    format!(" and {} more", values.len() - LISTED)
                } else {
                    String::new()
                };
                return Ok((
                    path,
                    body,
                    format!(
                        "must be one of {}{more}",
                        values[..values.len().min(LISTED)].join(", ")
                    ),
                ));
            }
            ValueTest::Reference(dataset, column) => {
                self.reference(entry, dataset, column.as_deref())?
            }
        };
        Ok((self.path(place, Some(&kind)), body, message))
    }

    fn reference(
        &self,
        entry: &Entry,
        dataset: &str,
        column: Option<&str>,
    ) -> Result<(ColumnType, String, String), JobError> {
        let target = *self
            .schemas
            .iter()
            .find(|(name, _)| *name == dataset)
            .ok_or_else(|| {
                entry.error(format!("`{dataset}` is a view, which nothing can refer to"))
            })?;
        let is_key = |name: &&str| {
            matches!(&target.1.key[..], [only] if fold_name(only) == fold_name(name))
                || target.1.columns.is_empty()
        };
        let Some(name) = column.filter(|name| !is_key(name)) else {
            return Ok((
                ColumnType::Ref(dataset.into()),
                format!("sh:class {}", self.class(target)),
                format!("must be a key of {dataset}"),
            ));
        };
        let place = entry.column(target, name)?;
        let predicate = Term::Iri(self.spellings.predicate(self.namespace, target.1, place));
        let body = unless(
            "",
            &format!(
                "EXISTS {{ ?other {predicate} ?value ; a {} }}",
                self.class(target)
            ),
        );
        Ok((
            target.1.columns[place]
                .kind
                .clone()
                .unwrap_or(ColumnType::Text),
            body,
            format!("must be the {name} of a row of {dataset}"),
        ))
    }

    fn comparison(
        &mut self,
        entry: &Entry,
        names: &[String; 2],
        operator: &str,
    ) -> Result<(String, String, String), JobError> {
        let [(left, a), (right, b)] = [
            self.column(entry, &names[0])?,
            self.column(entry, &names[1])?,
        ];
        let widened = |kind: &ColumnType| {
            if *kind == ColumnType::Integer {
                ColumnType::Decimal
            } else {
                kind.clone()
            }
        };
        let is_open = |place: usize| self.own.1.columns[place].inferred;
        let (a, b) = match (&a, &b) {
            (ColumnType::Ref(_), _) | (_, ColumnType::Ref(_)) => {
                (ColumnType::Text, ColumnType::Text)
            }
            _ if a == b || is_number(&a) && is_number(&b) || is_time(&a) && is_time(&b) => (a, b),
            (ColumnType::Text, _) if is_open(left) => (widened(&b), b),
            (_, ColumnType::Text) if is_open(right) => (a.clone(), widened(&a)),
            _ => {
                return Err(entry.error(format!(
                    "`{}` is {a} and `{}` is {b}, which cannot be compared",
                    names[0], names[1]
                )));
            }
        };
        // Beside a column that is declared to be text, another is text too.
        let has_open = if a == ColumnType::Text {
            is_open(left) && is_open(right)
        } else {
            is_open(left) || is_open(right)
        };
        let [path, other] = [(left, &a), (right, &b)].map(|(place, kind)| {
            if has_open {
                self.ordered_path(place, kind)
            } else {
                self.path(place, Some(kind))
            }
        });
        let (core, words) = match operator {
            "<" => (Some("lessThan"), "less than"),
            "<=" => (Some("lessThanOrEquals"), "at most"),
            ">" => (None, "more than"),
            ">=" => (None, "at least"),
            "=" => (None, "equal to"),
            _ => (None, "different from"),
        };
        // Values of different types have no order, but they do differ.
        let are_mixed = has_open && a == ColumnType::Text && operator == "!=";
        let condition = |side: &str| {
            format!(
                "COALESCE({} {operator} {}, {are_mixed})",
                instant(side),
                instant("?other")
            )
        };
        let has_times = [&a, &b].contains(&&ColumnType::Timestamp) || has_open && !is_number(&a);
        let body = match core.filter(|_| !has_times) {
            Some(parameter) => format!("sh:{parameter} {other}"),
            None if has_times
                && let Some(zoned) = self.zoned_path(left, &a, has_open)
                && let Some(other) = self.zoned_path(right, &b, has_open) =>
            {
                unless(
                    &format!("; {zoned} ?time ; {other} ?other "),
                    &condition("?time"),
                )
            }
            None => unless(&format!("; {other} ?other "), &condition("?value")),
        };
        Ok((path, body, format!("must be {words} {}", names[1])))
    }
}

//! Function calls. Most standard ones go to `spareval`; those that must see a literal as written, or XPath's
//! patterns, or the injected time, are done here.

use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use oxrdf::{BlankNode, Literal, NamedNode, Variable};
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId, TermRef};
use spareval::QueryEvaluator;
use spargebra::algebra::Function as Standard;
use sparopt::algebra::Expression;

use super::Query;
use super::run::{Flow, Row, Stop};
use crate::FunctionError;
use crate::eval::Evaluator;
use crate::pattern::Pattern;

const MAX_TEXT_BYTES: usize = 16 << 20;
/// As many as `spareval` keeps.
const DECIMAL_PLACES: usize = 18;
/// A call costs about as much as this many triples.
const CALL_STEPS: usize = 20;

/// The casts that `spareval` has.
const CASTS: &[&str] = &[
    "string",
    "boolean",
    "integer",
    "decimal",
    "float",
    "double",
    "dateTime",
    "date",
    "time",
    "duration",
    "yearMonthDuration",
    "dayTimeDuration",
    "gYear",
    "gYearMonth",
    "gMonth",
    "gMonthDay",
    "gDay",
];

type Native = dyn Fn(&[TermRef<'_>]) -> Result<Option<Term>, FunctionError> + Send + Sync;

/// A function written in Rust.
#[derive(Clone)]
pub(crate) struct NativeFunction(pub(crate) Arc<Native>);

impl fmt::Debug for NativeFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NativeFunction")
    }
}

/// A `sh:SPARQLFunction`. Its parameters are its query's pre-bound variables.
#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) query: Query,
    /// Where a solution has the result. `None` for `ASK`.
    pub(crate) result: Option<usize>,
    /// For each parameter, whether it must have a value.
    pub(crate) required: Vec<bool>,
}

#[derive(Clone, Debug)]
pub(crate) enum Callee {
    Own(Standard),
    Arithmetic(Arithmetic),
    /// A call whose arguments are [`parameter`]s.
    Library(Arc<Expression>),
    /// As a library call, for a datatype whose forms may have spaces around them.
    Cast(Arc<Expression>),
    /// With the query's base.
    Iri(Option<Arc<oxiri::Iri<String>>>),
    /// By its place in the shapes' functions.
    Declared(usize),
    Native(NativeFunction),
}

impl Callee {
    pub(super) fn standard(function: &Standard, arguments: usize) -> Self {
        use Standard::{
            BNode, Datatype, IsBlank, IsIri, IsLiteral, IsNumeric, Now, Regex, Replace, Str, StrDt,
        };
        match function {
            Str | StrDt | Datatype | IsIri | IsBlank | IsLiteral | IsNumeric | Regex | Replace
            | BNode | Now => Self::Own(function.clone()),
            _ => Self::Library(Arc::new(Expression::call(
                function.clone(),
                (0..arguments).map(|n| parameter(n).into()).collect(),
            ))),
        }
    }

    pub(crate) fn cast(iri: &str, arguments: usize) -> Option<Self> {
        let is_cast = arguments == 1
            && iri
                .strip_prefix(xsd::NAMESPACE)
                .is_some_and(|name| CASTS.contains(&name));
        is_cast.then(
            || match Self::standard(&Standard::Custom(NamedNode::new_unchecked(iri)), 1) {
                Self::Library(call) if iri != xsd::STRING => Self::Cast(call),
                other => other,
            },
        )
    }
}

fn parameter(n: usize) -> Variable {
    Variable::new_unchecked(n.to_string())
}

fn library(call: &Expression, arguments: &[TermRef<'_>]) -> Option<Term> {
    static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(QueryEvaluator::new);
    let parameters: Vec<_> = (0..arguments.len()).map(parameter).collect();
    let result = EVALUATOR.evaluate_expression(
        call,
        parameters
            .iter()
            .zip(arguments.iter().map(|&term| to_oxrdf(term))),
    )?;
    Some(from_oxrdf(result.as_ref()).into_owned())
}

/// A number too large for the library would be an error that makes a filter false, and so hide a result.
fn within_range(
    call: &Expression,
    arguments: &[TermRef<'_>],
    reads_text: bool,
) -> Flow<Option<Term>> {
    let is_huge = |term: &&TermRef<'_>| {
        let digits = term
            .text()
            .split('.')
            .next()
            .unwrap_or_default()
            .trim_start_matches(['+', '-', '0']);
        digits.len() > 18
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && (reads_text || Value::of(**term).is_some_and(|value| value.is_numeric()))
    };
    match (library(call, arguments), arguments.iter().find(is_huge)) {
        (None, Some(huge)) => Err(out_of_range(&[*huge])),
        (result, _) => Ok(result),
    }
}

fn out_of_range(numbers: &[TermRef<'_>]) -> Stop {
    Stop::Failed(format!(
        "{} is beyond the range of exact arithmetic",
        Vec::from_iter(numbers.iter().map(|term| term.text())).join(" with ")
    ))
}

fn to_oxrdf(term: TermRef<'_>) -> oxrdf::Term {
    match term {
        Term::Literal {
            lexical,
            language: Some(language),
            ..
        } => Literal::new_language_tagged_literal_unchecked(lexical, language).into(),
        Term::Literal {
            lexical,
            datatype: xsd::DECIMAL,
            ..
        } if Value::of(term).is_some() => {
            let end = lexical.find('.').map_or(lexical.len(), |point| {
                lexical.len().min(point + 1 + DECIMAL_PLACES)
            });
            Literal::new_typed_literal(&lexical[..end], oxrdf::vocab::xsd::DECIMAL).into()
        }
        Term::Literal {
            lexical, datatype, ..
        } => Literal::new_typed_literal(lexical, NamedNode::new_unchecked(datatype)).into(),
        Term::Blank(label) => BlankNode::new_unchecked(label).into(),
        iri => NamedNode::new_unchecked(iri.text()).into(),
    }
}

pub(super) fn from_oxrdf(term: oxrdf::TermRef<'_>) -> TermRef<'_> {
    match term {
        oxrdf::TermRef::NamedNode(node) => Term::Iri(node.as_str()),
        oxrdf::TermRef::BlankNode(node) => Term::Blank(node.as_str()),
        oxrdf::TermRef::Literal(literal) => Term::Literal {
            lexical: literal.value(),
            datatype: literal.datatype().as_str(),
            language: literal.language(),
        },
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Plus,
    Minus,
}

impl Arithmetic {
    pub(super) fn apply(self, arguments: &[TermRef<'_>]) -> Flow<Option<Term>> {
        static CALLS: LazyLock<[Expression; 6]> = LazyLock::new(|| {
            let [a, b] = [0, 1].map(|n| move || Box::new(Expression::from(parameter(n))));
            use Expression::{Add, Divide, Multiply, Subtract, UnaryMinus, UnaryPlus};
            [
                Add(a(), b()),
                Subtract(a(), b()),
                Multiply(a(), b()),
                Divide(a(), b()),
                UnaryPlus(a()),
                UnaryMinus(a()),
            ]
        });
        let result = library(&CALLS[self as usize], arguments);
        let numbers = || {
            arguments
                .iter()
                .map(|&term| Value::of(term).filter(Value::is_numeric))
                .collect::<Option<Vec<_>>>()
        };
        let Some(numbers) = result.is_none().then(numbers).flatten() else {
            return Ok(result);
        };
        // Numbers gave no number. Unless that is a division by zero, an error here would hide a result.
        let approximate = || {
            Some((
                arguments[0].text().parse::<f64>().ok()?,
                arguments[1].text().parse::<f64>().ok()?,
            ))
        };
        let rounded = match self {
            Self::Divide if numbers[1].truth() == Some(false) => return Ok(None),
            Self::Divide => approximate().map(|(a, b)| a / b),
            Self::Multiply => approximate().map(|(a, b)| a * b),
            _ => None,
        };
        // Too many decimal places are rounded, while too many digits before the point are refused.
        match rounded.filter(|number| number.abs() < 1e15) {
            Some(number) => Ok(Some(
                Term::typed(
                    format!("{number:.18}")
                        .trim_end_matches('0')
                        .trim_end_matches('.'),
                    xsd::DECIMAL,
                )
                .into_owned(),
            )),
            None => Err(out_of_range(arguments)),
        }
    }
}

impl<'a> Evaluator<'a> {
    pub(crate) fn call(&mut self, callee: &Callee, arguments: &Row) -> Flow<Option<TermId>> {
        let term = |id| match self.data.term(id) {
            Term::Literal {
                lexical,
                datatype: plimsoll_rdf::vocab::UNTYPED,
                ..
            } => Term::string(lexical),
            other => other,
        };
        let terms = arguments
            .iter()
            .map(|id| id.map(term))
            .collect::<Option<Vec<_>>>();
        self.spend(
            CALL_STEPS
                + terms
                    .iter()
                    .flatten()
                    .map(|term| term.text().len() / 16)
                    .sum::<usize>(),
        )?;
        let result = match (callee, terms) {
            (Callee::Declared(index), _) => {
                return self.call_declared(&self.shapes.functions[*index], arguments);
            }
            (_, None) => None,
            (Callee::Own(function), Some(terms)) => {
                return self.call_own(function, arguments, &terms);
            }
            (Callee::Arithmetic(operation), Some(terms)) => operation.apply(&terms)?,
            (Callee::Library(call), Some(terms)) => within_range(call, &terms, false)?,
            (Callee::Cast(call), Some(terms)) => match terms[..] {
                [
                    Term::Literal {
                        lexical,
                        datatype: xsd::STRING,
                        ..
                    },
                ] => within_range(call, &[Term::string(lexical.trim_ascii())], true)?,
                _ => within_range(call, &terms, false)?,
            },
            (Callee::Iri(base), Some(terms)) => match terms[..] {
                [Term::Iri(_)] => return Ok(arguments[0]),
                [
                    Term::Literal {
                        lexical,
                        datatype: xsd::STRING,
                        ..
                    },
                ] => {
                    let iri = base.as_ref().map_or_else(
                        || oxiri::Iri::parse(lexical.to_owned()),
                        |base| base.resolve(lexical),
                    );
                    iri.ok().map(|iri| Term::Iri(iri.into_inner()))
                }
                _ => None,
            },
            (Callee::Native(function), Some(terms)) => {
                function.0(&terms).map_err(|error| Stop::Failed(error.to_string()))?
            }
        };
        result
            .map(|term| {
                self.check_length(term.as_ref().text().len())
                    .map(|()| self.data.terms.intern(term.as_ref()))
            })
            .transpose()
    }

    /// Computed text is kept, so it counts as work.
    pub(super) fn check_length(&mut self, bytes: usize) -> Flow {
        if bytes > MAX_TEXT_BYTES {
            return Err(Stop::Failed(format!(
                "the query makes a text of more than {} MiB",
                MAX_TEXT_BYTES >> 20
            )));
        }
        self.spend(bytes / 8)
    }

    fn call_declared(&mut self, function: &'a Function, arguments: &Row) -> Flow<Option<TermId>> {
        if function
            .required
            .iter()
            .zip(arguments)
            .any(|(&required, argument)| required && argument.is_none())
        {
            return Ok(None);
        }
        let Some(slot) = function.result else {
            return self
                .ask(&function.query, arguments)
                .map(|truth| Some(self.boolean(truth)))
                .map_err(Stop::Failed);
        };
        let mut result = None;
        let mut first = |_: &mut Self, row: &Row| {
            result = row[slot];
            Err(Stop::Enough)
        };
        self.query(&function.query, arguments, &mut first)
            .map(|()| result)
            .map_err(Stop::Failed)
    }

    fn call_own(
        &mut self,
        function: &Standard,
        ids: &Row,
        arguments: &[TermRef<'a>],
    ) -> Flow<Option<TermId>> {
        let terms = self.data.terms;
        Ok(match (function, arguments) {
            (Standard::Str, [term]) if !term.is_blank() => {
                Some(terms.intern(Term::string(term.text())))
            }
            (
                Standard::StrDt,
                [
                    Term::Literal {
                        lexical,
                        datatype: xsd::STRING,
                        ..
                    },
                    Term::Iri(datatype),
                ],
            ) => Some(terms.intern(Term::typed(lexical, datatype))),
            (Standard::Datatype, [Term::Literal { datatype, .. }]) => Some(terms.iri(datatype)),
            (Standard::IsIri, [term]) => Some(self.boolean(term.is_iri())),
            (Standard::IsBlank, [term]) => Some(self.boolean(term.is_blank())),
            (Standard::IsLiteral, [term]) => Some(self.boolean(term.is_literal())),
            (Standard::IsNumeric, [term]) => {
                Some(self.boolean(Value::of(*term).is_some_and(|value| value.is_numeric())))
            }
            (Standard::BNode, []) => Some(self.new_blank_node(None)),
            (Standard::BNode, [_]) => Some(self.new_blank_node(ids[0])),
            (Standard::Now, []) => {
                let now = self
                    .settings
                    .now
                    .ok_or_else(|| Stop::Failed("NOW() needs a time, and none was given".into()))?;
                Some(terms.intern(Term::typed(now, xsd::DATE_TIME)))
            }
            (Standard::Regex, [text, ..]) if arguments.iter().all(is_text) => {
                let matches = self
                    .pattern(ids[1], ids.get(2))?
                    .is_match(text.text())
                    .map_err(|error| Stop::Failed(error.to_string()))?;
                Some(self.boolean(matches))
            }
            (
                Standard::Replace,
                [
                    Term::Literal {
                        lexical,
                        datatype,
                        language,
                    },
                    _,
                    with,
                    ..,
                ],
            ) if arguments.iter().all(is_text) => {
                let is_literal = arguments
                    .get(3)
                    .is_some_and(|flags| flags.text().contains('q'));
                let with = if is_literal {
                    with.text().replace('\\', "\\\\").replace('$', "\\$")
                } else {
                    with.text().into()
                };
                let replaced = self
                    .pattern(ids[1], ids.get(3))?
                    .replace(lexical, &with, MAX_TEXT_BYTES)
                    .map_err(|error| Stop::Failed(error.to_string()))?;
                self.check_length(replaced.len())?;
                Some(terms.intern(Term::Literal {
                    lexical: &replaced,
                    datatype,
                    language: *language,
                }))
            }
            _ => None,
        })
    }

    fn pattern(
        &mut self,
        pattern: Option<TermId>,
        flags: Option<&Option<TermId>>,
    ) -> Flow<Rc<Pattern>> {
        const KEPT: usize = 1000;
        let key = (pattern, flags.copied().flatten());
        if let Some(known) = self.queries.patterns.get(&key) {
            return Ok(Rc::clone(known));
        }
        let [pattern, flags] =
            [key.0, key.1].map(|id| id.map_or("", |id| self.data.term(id).text()));
        let compiled = Pattern::new(pattern, flags).map_err(|cause| {
            Stop::Failed(format!("the pattern {pattern} is not valid: {cause}"))
        })?;
        if self.queries.patterns.len() == KEPT {
            self.queries.patterns.clear();
        }
        self.spend(1000).map(|()| {
            Rc::clone(
                self.queries
                    .patterns
                    .entry(key)
                    .or_insert(Rc::new(compiled)),
            )
        })
    }

    /// Named after the focus node and a count, or else `name`, so that it does not depend on the thread.
    pub(crate) fn new_blank_node(&mut self, name: Option<TermId>) -> TermId {
        let (focus, count) = &mut self.queries.blank_nodes;
        *count += 1;
        let own = match name {
            Some(name) => plimsoll_rdf::annotation_node([self.data.term(name); 3])
                .as_ref()
                .text()
                .into(),
            None => count.to_string(),
        };
        let label = format!(
            "new{}-{}-{own}",
            self.settings.round,
            focus.map_or(0, TermId::index)
        );
        self.data.terms.intern(Term::Blank(&label))
    }
}

fn is_text(term: &TermRef<'_>) -> bool {
    matches!(
        term,
        Term::Literal {
            datatype: xsd::STRING,
            ..
        } | Term::Literal {
            language: Some(_),
            ..
        }
    )
}

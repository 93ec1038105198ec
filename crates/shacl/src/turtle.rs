//! The W3C validation report, as Turtle.

use std::io::{self, Write};

use plimsoll_rdf::Term;

use crate::vocab::SH;
use crate::{Path, Report, ValidationResult};

impl Report {
    /// Writes the report that the SHACL specification defines, as Turtle.
    ///
    /// # Errors
    /// If `out` does.
    pub fn write_turtle(&self, mut out: impl Write) -> io::Result<()> {
        write!(
            out,
            "@prefix sh: <{SH}> .\n\n[] a sh:ValidationReport ;\n  sh:conforms {}",
            self.conforms()
        )?;
        for result in self.results() {
            write_result(&mut out, "sh:result", result, "  ")?;
        }
        writeln!(out, " .")
    }
}

fn write_result(
    out: &mut dyn Write,
    property: &str,
    result: &ValidationResult,
    outer: &str,
) -> io::Result<()> {
    let (rule, indent) = (result.rule(), format!("{outer}  "));
    write!(
        out,
        " ;\n{outer}{property} [\n{indent}a sh:ValidationResult"
    )?;
    let described = result
        .messages()
        .is_empty()
        .then(|| Term::string(result.message()));
    let messages = result.messages().iter().map(Term::as_ref).chain(described);
    let fields = [
        ("focusNode", Some(result.focus_node().to_string())),
        ("resultPath", result.path().map(path)),
        ("value", result.value().map(|value| value.to_string())),
        ("resultSeverity", Some(iri(&rule.severity().iri()))),
        ("sourceConstraintComponent", Some(iri(rule.component()))),
        (
            "sourceConstraint",
            rule.source_constraint().map(|node| node.to_string()),
        ),
        ("sourceShape", Some(rule.shape().to_string())),
    ];
    for (name, value) in fields
        .into_iter()
        .chain(messages.map(|message| ("resultMessage", Some(message.to_string()))))
    {
        if let Some(value) = value {
            write!(out, " ;\n{indent}sh:{name} {value}")?;
        }
    }
    for (property, value) in result.annotations() {
        write!(out, " ;\n{indent}{} {value}", iri(property))?;
    }
    for detail in result.details() {
        write_result(out, "sh:detail", detail, &indent)?;
    }
    write!(out, "\n{outer}]")
}

fn iri(iri: &str) -> String {
    match iri
        .strip_prefix(SH)
        .filter(|local| local.bytes().all(|b| b.is_ascii_alphabetic()))
    {
        Some(local) => format!("sh:{local}"),
        None => Term::Iri(iri).to_string(),
    }
}

fn path(of: &Path) -> String {
    let list = |paths: &[Path]| {
        format!(
            "( {} )",
            paths.iter().map(path).collect::<Vec<_>>().join(" ")
        )
    };
    match of {
        Path::Predicate(predicate) => iri(predicate),
        Path::Sequence(paths) => list(paths),
        Path::Alternative(paths) => format!("[ sh:alternativePath {} ]", list(paths)),
        Path::Inverse(inner) => format!("[ sh:inversePath {} ]", path(inner)),
        Path::ZeroOrMore(inner) => format!("[ sh:zeroOrMorePath {} ]", path(inner)),
        Path::OneOrMore(inner) => format!("[ sh:oneOrMorePath {} ]", path(inner)),
        Path::ZeroOrOne(inner) => format!("[ sh:zeroOrOnePath {} ]", path(inner)),
        // No shape has such a path.
        Path::Except(_) => "[]".into(),
    }
}

//! Writes a report as the validation report graph of the SHACL specification, in Turtle.

use std::fmt::Display;
use std::io::{self, Write};

use plimsoll_rdf::Term;

use crate::vocab::SH;
use crate::{Path, Report, ValidationResult};

const INDENT: &str = "  ";

impl Report {
    /// Writes the validation report that the SHACL specification defines, as Turtle.
    ///
    /// # Errors
    /// Fails if writing to `out` fails.
    pub fn write_turtle(&self, mut out: impl Write) -> io::Result<()> {
        write!(out, "@prefix sh: <{SH}> .\n\n[] a sh:ValidationReport")?;
        let mut report = PropertyWriter {
            out: &mut out,
            indent: INDENT,
        };
        report.write("sh:conforms", self.conforms())?;
        for result in self.results() {
            report.write_result("sh:result", result)?;
        }
        writeln!(out, " .")
    }
}

/// Writes further properties of a subject whose first property has been written.
struct PropertyWriter<'a> {
    out: &'a mut dyn Write,
    indent: &'a str,
}

impl PropertyWriter<'_> {
    fn write(&mut self, property: &str, value: impl Display) -> io::Result<()> {
        write!(self.out, " ;\n{}{property} {value}", self.indent)
    }

    /// Writes a property whose value is a blank node that describes `result`.
    fn write_result(&mut self, property: &str, result: &ValidationResult) -> io::Result<()> {
        let indent = format!("{}{INDENT}", self.indent);
        self.write(property, format_args!("[\n{indent}a sh:ValidationResult"))?;

        let mut nested = PropertyWriter {
            out: &mut *self.out,
            indent: &indent,
        };
        nested.write_result_properties(result)?;
        write!(self.out, "\n{}]", self.indent)
    }

    fn write_result_properties(&mut self, result: &ValidationResult) -> io::Result<()> {
        self.write("sh:focusNode", result.focus_node())?;
        if let Some(path) = result.path() {
            self.write("sh:resultPath", format_path(path))?;
        }
        if let Some(value) = result.value() {
            self.write("sh:value", value)?;
        }

        let rule = result.rule();
        self.write("sh:resultSeverity", format_iri(&rule.severity().iri()))?;
        self.write("sh:sourceConstraintComponent", format_iri(rule.component()))?;
        if let Some(constraint) = rule.source_constraint() {
            self.write("sh:sourceConstraint", constraint)?;
        }
        self.write("sh:sourceShape", rule.shape())?;

        if result.messages().is_empty() {
            self.write("sh:resultMessage", Term::string(rule.description()))?;
        }
        for message in result.messages() {
            self.write("sh:resultMessage", message)?;
        }
        for (property, value) in result.annotations() {
            self.write(&format_iri(property), value)?;
        }
        for detail in result.details() {
            self.write_result("sh:detail", detail)?;
        }
        Ok(())
    }
}

/// Formats an IRI, with the prefix `sh:` if it is a SHACL term.
fn format_iri(iri: &str) -> String {
    match iri.strip_prefix(SH) {
        Some(name) if name.bytes().all(|byte| byte.is_ascii_alphabetic()) => format!("sh:{name}"),
        _ => Term::Iri(iri).to_string(),
    }
}

/// Formats a path as it would be written in a shape.
fn format_path(path: &Path) -> String {
    match path {
        Path::Predicate(predicate) => format_iri(predicate),
        Path::Sequence(paths) => format_path_list(paths),
        Path::Alternative(paths) => format!("[ sh:alternativePath {} ]", format_path_list(paths)),
        Path::Inverse(inner) => format!("[ sh:inversePath {} ]", format_path(inner)),
        Path::ZeroOrMore(inner) => format!("[ sh:zeroOrMorePath {} ]", format_path(inner)),
        Path::OneOrMore(inner) => format!("[ sh:oneOrMorePath {} ]", format_path(inner)),
        Path::ZeroOrOne(inner) => format!("[ sh:zeroOrOnePath {} ]", format_path(inner)),
        // SHACL has no syntax for this path, and no result has one.
        Path::Except(_) => "[]".into(),
    }
}

fn format_path_list(paths: &[Path]) -> String {
    let members: Vec<String> = paths.iter().map(format_path).collect();
    format!("( {} )", members.join(" "))
}

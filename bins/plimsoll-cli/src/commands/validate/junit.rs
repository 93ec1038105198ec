//! A validation report as JUnit XML, for CI systems.
//!
//! Each shape that had focus nodes is a test case. It fails if one of its results reaches the
//! threshold of `--fail-on`. Its other results are the test case's output.

use std::collections::HashMap;
use std::io::{self, Write};

use plimsoll::operations::validate::Validation;
use plimsoll::shacl::{Prefixes, Severity, ValidationResult};

use super::summary::describe_result;
use crate::output::Output;
use crate::output::text::{counted, printable};

/// The results of one shape.
#[derive(Default)]
struct TestCase<'a> {
    failures: Vec<&'a ValidationResult>,
    below_threshold: Vec<&'a ValidationResult>,
}

pub(super) fn write_report(
    validation: &Validation,
    threshold: &Severity,
    out: &mut Output,
) -> io::Result<()> {
    let report = &validation.report;
    let mut cases_by_shape: HashMap<_, TestCase<'_>> = HashMap::new();
    for result in report.results() {
        let case = cases_by_shape.entry(result.targeting_shape()).or_default();
        if result.rule().severity().is_at_least(threshold) {
            case.failures.push(result);
        } else {
            case.below_threshold.push(result);
        }
    }

    let shapes: Vec<_> = report
        .focus_node_counts()
        .filter(|&(_, node_count)| node_count > 0)
        .map(|(shape, _)| shape)
        .collect();
    let cases = cases_by_shape.values();
    let failed_count = cases.filter(|case| !case.failures.is_empty()).count();
    let counts = format!(
        r#"tests="{}" failures="{failed_count}" errors="0""#,
        shapes.len()
    );

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {counts}>")?;
    writeln!(out, r#"  <testsuite name="SHACL" {counts}>"#)?;
    for shape in shapes {
        let case = cases_by_shape.remove(&shape).unwrap_or_default();
        let name = validation.prefixes.shorten(shape);
        write_test_case(&name, &case, &validation.prefixes, out)?;
    }
    writeln!(out, "  </testsuite>")?;
    writeln!(out, "</testsuites>")
}

fn write_test_case(
    name: &str,
    case: &TestCase<'_>,
    prefixes: &Prefixes,
    out: &mut Output,
) -> io::Result<()> {
    let name = escape_xml(name);
    writeln!(out, r#"    <testcase classname="SHACL" name="{name}">"#)?;
    if !case.failures.is_empty() {
        let message = counted(case.failures.len() as u64, "result");
        writeln!(out, r#"      <failure message="{message}">"#)?;
        write_results(&case.failures, prefixes, out)?;
        writeln!(out, "      </failure>")?;
    }
    if !case.below_threshold.is_empty() {
        writeln!(out, "      <system-out>")?;
        write_results(&case.below_threshold, prefixes, out)?;
        writeln!(out, "      </system-out>")?;
    }
    writeln!(out, "    </testcase>")
}

fn write_results(
    results: &[&ValidationResult],
    prefixes: &Prefixes,
    out: &mut Output,
) -> io::Result<()> {
    for result in results {
        let rule = result.rule();
        let path = match rule.path() {
            Some(path) => format!("{} ", path.shorten(prefixes)),
            None => String::new(),
        };
        let line = format!(
            "{}: {path}{}: {}",
            rule.severity(),
            rule.description(),
            describe_result(result, prefixes)
        );
        writeln!(out, "{}", escape_xml(&line))?;
    }
    Ok(())
}

/// Escapes text for XML. XML cannot hold most control characters, U+FFFE or U+FFFF at all, so those
/// are replaced.
fn escape_xml(text: &str) -> String {
    printable(text)
        .replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
